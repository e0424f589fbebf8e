package peers;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.apache.flink.table.api.DataTypes.ARRAY;
import static org.apache.flink.table.api.DataTypes.BIGINT;
import static org.apache.flink.table.api.DataTypes.DECIMAL;
import static org.apache.flink.table.api.DataTypes.FIELD;
import static org.apache.flink.table.api.DataTypes.INT;
import static org.apache.flink.table.api.DataTypes.ROW;
import static org.apache.flink.table.api.DataTypes.STRING;

import java.io.Serializable;
import org.apache.avro.Schema.Type;
import org.apache.avro.generic.GenericRecord;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.connector.kafka.source.KafkaSource;
import org.apache.flink.connector.kafka.source.reader.deserializer.KafkaRecordDeserializationSchema;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.table.api.DataTypes;
import org.apache.flink.table.api.Schema;
import org.apache.flink.table.api.bridge.java.StreamTableEnvironment;
import org.apache.flink.table.connector.ChangelogMode;
import org.apache.flink.table.runtime.typeutils.ExternalTypeInfo;
import org.apache.flink.table.types.DataType;
import org.apache.flink.types.Row;
import org.apache.flink.types.RowKind;
import org.apache.flink.util.Collector;
import org.apache.kafka.clients.consumer.ConsumerRecord;

/** Makes tables of topics. Flink's own Avro formats cannot read several record types from one topic. */
record Sources(StreamExecutionEnvironment cluster, StreamTableEnvironment tables) {
  private interface Decode extends Serializable {
    Row row(ConsumerRecord<byte[], byte[]> record);
  }

  private record Format(Decode decode, TypeInformation<Row> type) implements KafkaRecordDeserializationSchema<Row> {
    @Override
    public void deserialize(ConsumerRecord<byte[], byte[]> record, Collector<Row> out) {
      out.collect(decode.row(record));
    }

    @Override
    public TypeInformation<Row> getProducedType() {
      return type;
    }
  }

  private static final DataType MONEY = DECIMAL(10, 2);
  private static final DataType ORDER_EVENT = ROW(
      FIELD("event_id", STRING()), FIELD("kind", STRING()), FIELD("order_id", BIGINT().notNull()),
      FIELD("customer_id", BIGINT()), FIELD("placed_at", BIGINT()), FIELD("amount", MONEY),
      FIELD("lines", ARRAY(ROW(FIELD("line", INT()), FIELD("sku", STRING()), FIELD("quantity", INT()), FIELD("price", MONEY)))));

  void shop(String customers, String products, String orders) {
    keyed("customers", read(customers, named(BIGINT()), record ->
        change(Avro.decode(record.key()).get("id"), Shop.customerName(Avro.decode(record.value())))));
    keyed("products", read(products, named(STRING()), record ->
        change(new String(record.key(), UTF_8), Shop.productName(Avro.decode(record.value())))));
    tables.createTemporaryView("events", read(orders, ORDER_EVENT, Sources::orderEvent),
        Schema.newBuilder().columnByExpression("arrived", "PROCTIME()").build());
  }

  /** Makes a row of each flat record. */
  void appends(String name, String topic) {
    tables.createTemporaryView(name, flat(topic));
  }

  /** Keeps the last flat record of each id. */
  void upserts(String name, String topic) {
    keyed(name, flat(topic));
  }

  private static DataType named(DataType id) {
    return ROW(FIELD("id", id.notNull()), FIELD("name", STRING()));
  }

  private static Row change(Object id, String name) {
    return Row.ofKind(name == null ? RowKind.DELETE : RowKind.UPDATE_AFTER, id, name);
  }

  private static Row orderEvent(ConsumerRecord<byte[], byte[]> record) {
    GenericRecord event = Avro.decode(record.value());
    String kind = event.getSchema().getName();
    Row row = Row.of(new String(record.headers().lastHeader("id").value(), UTF_8), kind, event.get("orderId"), null, null, null, null);
    if (kind.equals("OrderPlaced")) {
      row.setField(3, event.get("customerId"));
      row.setField(4, event.get("placedAt"));
      row.setField(6, Shop.lines(event).stream()
          .map(line -> Row.of(line.index(), line.sku(), line.quantity(), line.price())).toArray(Row[]::new));
    } else if (kind.equals("OrderRefunded")) {
      row.setField(5, Avro.money(event.get("amount")));
    }
    return row;
  }

  private DataStream<Row> flat(String topic) {
    DataType type = ROW(Avro.latestSchema(topic + "-value").getFields().stream()
        .map(field -> FIELD(field.name(), (field.schema().getType() == Type.LONG ? BIGINT() : STRING()).notNull()))
        .toArray(DataTypes.Field[]::new));
    return read(topic, type, record -> Row.of(Avro.values(Avro.decode(record.value()))));
  }

  private void keyed(String name, DataStream<Row> changes) {
    tables.createTemporaryView(
        name, tables.fromChangelogStream(changes, Schema.newBuilder().primaryKey("id").build(), ChangelogMode.upsert()));
  }

  private DataStream<Row> read(String topic, DataType type, Decode decode) {
    KafkaSource<Row> source = KafkaSource.<Row>builder()
        .setBootstrapServers(Settings.environment("KAFKA_BROKERS"))
        .setTopics(topic)
        .setProperty("isolation.level", "read_committed")
        .setProperty("max.poll.records", Integer.toString(Settings.BATCH_ROWS))
        .setDeserializer(new Format(decode, ExternalTypeInfo.of(type)))
        .build();
    return cluster.fromSource(source, WatermarkStrategy.noWatermarks(), topic);
  }
}
