package peers;

import static java.nio.charset.StandardCharsets.UTF_8;

import org.apache.avro.generic.GenericRecord;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.common.utils.Bytes;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.KGroupedStream;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.KTable;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.processor.api.ContextualFixedKeyProcessor;
import org.apache.kafka.streams.processor.api.FixedKeyRecord;

/**
 * The shop's orders. Only OrderPlaced feeds the foreign-key joins, so a change of status crosses
 * no topic. One cogroup gathers their answers and the order's events in a single store.
 */
final class Orders {
  private record Event(String id, GenericRecord body) {}

  private record Item(int index, String json) {}

  private record Name(String text) {}

  private static final Serde<String> TEXT = Serdes.String();
  private static final Serde<Shop.Line> LINE = Wire.serde(
      (line, out) -> out.number(line.index()).text(line.sku()).number(line.quantity()).money(line.price()),
      in -> new Shop.Line((int) in.number(), in.text(), (int) in.number(), in.money()));
  private static final Serde<Item> ITEM =
      Wire.serde((item, out) -> out.number(item.index).text(item.json), in -> new Item((int) in.number(), in.text()));

  private Orders() {}

  static void define(StreamsBuilder builder, Settings settings) {
    KStream<String, Event> events = Main.read(builder, settings.topics().get(2)).processValues(Decode::new);
    KStream<String, GenericRecord> placed =
        events.mapValues(Event::body).filter((order, event) -> event.getSchema().getName().equals("OrderPlaced"));
    events.groupByKey()
        .<Order>cogroup((id, event, order) -> order.apply(event.id, event.body))
        .cogroup(names(builder, settings.topics().get(0), placed), (id, name, order) -> order.name(name.text))
        .cogroup(items(builder, settings.topics().get(1), placed), (id, item, order) -> order.item(item.index, item.json))
        .aggregate(Order::new, Materialized.with(TEXT, Order.SERDE))
        .toStream()
        .filter((id, order) -> order.complete())
        .process(Upserts.into("shop.orders", Order.COLUMNS, settings, Order::row));
  }

  private static KGroupedStream<String, Name> names(
      StreamsBuilder builder, String topic, KStream<String, GenericRecord> placed) {
    // A foreign key finds its partition by its bytes, so it is written as Debezium writes the key.
    int keySchema = Avro.latestId(topic + "-key");
    KTable<Bytes, String> customers = builder.stream(topic, Consumed.with(Serdes.Bytes(), Serdes.ByteArray()))
        .mapValues(change -> Shop.customerName(Avro.decode(change)))
        .toTable(Materialized.with(Serdes.Bytes(), TEXT));
    return placed.mapValues(event -> (Long) event.get("customerId"))
        .toTable(Materialized.with(TEXT, Serdes.Long()))
        .leftJoin(customers, (Long id) -> Bytes.wrap(Avro.encode(keySchema, id)), (id, name) -> new Name(name))
        .toStream()
        .groupByKey();
  }

  private static KGroupedStream<String, Item> items(
      StreamsBuilder builder, String topic, KStream<String, GenericRecord> placed) {
    KTable<String, String> products = Main.read(builder, topic)
        .mapValues(product -> Shop.productName(Avro.decode(product)))
        .toTable(Materialized.with(TEXT, TEXT));
    return placed
        .flatMap((order, event) ->
            Shop.lines(event).stream().map(line -> KeyValue.pair(order + "/" + line.index(), line)).toList())
        .toTable(Materialized.with(TEXT, LINE))
        .leftJoin(products, Shop.Line::sku, (line, name) ->
            new Item(line.index(), Shop.itemJson(line.sku(), name, line.quantity(), line.price())))
        .toStream()
        .groupBy((key, item) -> key.substring(0, key.indexOf('/')), Grouped.with(TEXT, ITEM));
  }

  private static final class Decode extends ContextualFixedKeyProcessor<String, byte[], Event> {
    @Override
    public void process(FixedKeyRecord<String, byte[]> record) {
      String id = new String(record.headers().lastHeader("id").value(), UTF_8);
      record.headers().remove("id"); // or every internal record would carry it
      context().forward(record.withValue(new Event(id, Avro.decode(record.value()))));
    }
  }
}
