package peers;

import java.util.Arrays;
import java.util.List;
import java.util.Properties;
import org.apache.avro.Schema;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.errors.StreamsUncaughtExceptionHandler.StreamThreadExceptionResponse;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.KTable;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.state.BuiltInDslStoreSuppliers.InMemoryDslStoreSuppliers;

/** Keeps a view with Kafka Streams, until it is killed. */
public final class Main {
  private record Child(long parent, long amount) {}

  private record Totals(long children, long total) {}

  private static final Serde<Child> CHILD = Wire.serde(
      (child, out) -> out.number(child.parent).number(child.amount), in -> new Child(in.number(), in.number()));
  private static final Serde<Totals> TOTALS = Wire.serde(
      (totals, out) -> out.number(totals.children).number(totals.total), in -> new Totals(in.number(), in.number()));

  private Main() {}

  /** Takes the arguments of {@link Settings}. */
  public static void main(String[] args) {
    Settings settings = Settings.parse(args);
    StreamsBuilder builder = new StreamsBuilder();
    switch (settings.view()) {
      case "shop" -> Orders.define(builder, settings);
      case "rows" -> settings.topics().forEach(topic -> rows(builder, topic, settings));
      case "family" -> family(builder, settings);
      default -> throw new IllegalArgumentException("there is no view " + settings.view());
    }
    Properties config = config(settings);
    KafkaStreams streams = new KafkaStreams(builder.build(config), config);
    streams.setUncaughtExceptionHandler(error -> {
      error.printStackTrace();
      Runtime.getRuntime().halt(1);
      return StreamThreadExceptionResponse.SHUTDOWN_CLIENT;
    });
    streams.start();
  }

  private static Properties config(Settings settings) {
    Properties config = new Properties();
    config.put("application.id", settings.topics().get(0) + "-streams");
    config.put("bootstrap.servers", Settings.environment("KAFKA_BROKERS"));
    config.put("state.dir", System.getProperty("java.io.tmpdir"));
    config.put("num.stream.threads", settings.threads());
    config.put("topology.optimization", "all");
    config.put("dsl.store.suppliers.class", InMemoryDslStoreSuppliers.class);
    config.put("statestore.cache.max.bytes", 256L << 20);
    // A commit is what flushes the caches, at each step of the topology.
    config.put("commit.interval.ms", settings.lingerMs());
    config.put("poll.ms", Math.max(1, settings.lingerMs() / 4));
    // The joins converge in any order, so no task waits for its other inputs.
    config.put("max.task.idle.ms", -1);
    config.put("buffered.records.per.partition", Settings.BATCH_ROWS);
    config.put("consumer.isolation.level", "read_committed");
    config.put("consumer.max.poll.records", Settings.BATCH_ROWS);
    // A fetch that waits on empty partitions holds up the paused ones that resume meanwhile.
    config.put("consumer.fetch.max.wait.ms", settings.lingerMs());
    config.put("producer.acks", "1");
    config.put("producer.batch.size", 200_000);
    config.put("producer.linger.ms", settings.lingerMs() / 4);
    return config;
  }

  static KStream<String, byte[]> read(StreamsBuilder builder, String topic) {
    return builder.stream(topic, Consumed.with(Serdes.String(), Serdes.ByteArray()));
  }

  private static void rows(StreamsBuilder builder, String topic, Settings settings) {
    List<String> columns = Avro.latestSchema(topic + "-value").getFields().stream().map(Schema.Field::name).toList();
    read(builder, topic)
        .mapValues(value -> Avro.values(Avro.decode(value)))
        .process(Upserts.into(Settings.rowsTable(topic), columns, settings, row -> row));
  }

  private static void family(StreamsBuilder builder, Settings settings) {
    KTable<String, Totals> totals = read(builder, settings.topics().get(1))
        .mapValues(Avro::decode)
        .mapValues(child -> new Child((Long) child.get("parent"), (Long) child.get("amount")))
        .toTable(Materialized.with(Serdes.String(), CHILD))
        .groupBy(
            (id, child) -> KeyValue.pair(Long.toString(child.parent), child.amount),
            Grouped.with(Serdes.String(), Serdes.Long()))
        .aggregate(
            () -> new Totals(0, 0),
            (parent, amount, sum) -> new Totals(sum.children + 1, sum.total + amount),
            (parent, amount, sum) -> new Totals(sum.children - 1, sum.total - amount),
            Materialized.with(Serdes.String(), TOTALS));
    read(builder, settings.topics().get(0))
        .mapValues(Avro::decode)
        .mapValues(parent -> parent.get("name").toString())
        .toTable(Materialized.with(Serdes.String(), Serdes.String()))
        .leftJoin(totals, (name, sum) -> Arrays.<Object>asList(
            name, sum == null ? 0 : sum.children, sum == null ? 0 : sum.total))
        .toStream()
        .mapValues((id, row) -> new Object[] {Long.valueOf(id), row.get(0), row.get(1), row.get(2)})
        .process(Upserts.into("family.parents", List.of("id", "name", "children", "total"), settings, row -> row));
  }
}
