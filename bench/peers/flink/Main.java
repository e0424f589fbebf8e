package peers;

import java.io.IOException;
import java.io.InputStream;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ExecutionException;
import java.util.stream.Collectors;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.table.api.StatementSet;
import org.apache.flink.table.api.bridge.java.StreamTableEnvironment;

/** Keeps a view with Flink SQL on a local cluster, until it is killed. */
public final class Main {
  private final Settings settings;
  private final StreamTableEnvironment tables;
  private final Sources sources;
  private final StatementSet inserts;

  private Main(Settings settings) {
    this.settings = settings;
    StreamExecutionEnvironment cluster = StreamExecutionEnvironment.createLocalEnvironment(settings.threads(), config());
    tables = StreamTableEnvironment.create(cluster);
    sources = new Sources(cluster, tables);
    inserts = tables.createStatementSet();
  }

  /** Takes the arguments of {@link Settings}. */
  public static void main(String[] args) throws IOException, InterruptedException, ExecutionException {
    Main job = new Main(Settings.parse(args));
    List<String> topics = job.settings.topics();
    switch (job.settings.view()) {
      case "shop" -> {
        job.sources.shop(topics.get(0), topics.get(1), topics.get(2));
        job.tables.createTemporarySystemFunction("item", Items.Item.class);
        job.tables.createTemporarySystemFunction("items", Items.class);
        job.script("shop.sql");
      }
      case "family" -> {
        job.sources.upserts("parents", topics.get(0));
        job.sources.upserts("children", topics.get(1));
        job.script("family.sql");
      }
      case "rows" -> topics.forEach(job::rows);
      default -> throw new IllegalArgumentException("there is no view " + job.settings.view());
    }
    job.inserts.execute().await();
  }

  private Configuration config() {
    Map<String, String> config = new HashMap<>();
    config.put("table.exec.mini-batch.enabled", "true");
    config.put("table.exec.mini-batch.allow-latency", settings.lingerMs() + " ms");
    config.put("table.exec.mini-batch.size", Integer.toString(Settings.BATCH_ROWS));
    // The shop's groups are tiny, so a local step would add work. A family has one hot key, which it is made for.
    config.put("table.optimizer.agg-phase-strategy", settings.view().equals("shop") ? "ONE_PHASE" : "TWO_PHASE");
    // The changes of one key never take two routes, so the sink needs no state to put them in order.
    config.put("table.exec.sink.upsert-materialize", "NONE");
    config.put("table.local-time-zone", "UTC");
    config.put("pipeline.object-reuse", "true");
    config.put("execution.buffer-timeout.interval", Math.max(1, settings.lingerMs() / 4) + " ms");
    config.put("taskmanager.memory.network.min", "256 mb");
    config.put("taskmanager.memory.network.max", "256 mb");
    config.put("state.backend.type", "hashmap");
    config.put("execution.checkpointing.interval", "3 min");
    config.put("execution.checkpointing.mode", "AT_LEAST_ONCE");
    config.put("execution.checkpointing.dir", Path.of(System.getProperty("java.io.tmpdir"), "checkpoints").toUri().toString());
    config.put("restart-strategy.type", "none");
    config.put("rest.bind-address", "127.0.0.1");
    config.put("jobmanager.bind-host", "127.0.0.1");
    config.put("taskmanager.bind-host", "127.0.0.1");
    return Configuration.fromMap(config);
  }

  private String jdbc(String table) {
    return "'connector' = 'jdbc', 'url' = '%s', 'table-name' = '%s', 'sink.buffer-flush.max-rows' = '%d', 'sink.buffer-flush.interval' = '%d ms'"
        .formatted(Settings.jdbcUrl(), table, Settings.BATCH_ROWS, settings.lingerMs());
  }

  /** Runs a file whose last statement is its INSERT. In it, jdbc(TABLE) stands for the options of a sink. */
  private void script(String name) throws IOException {
    try (InputStream file = Main.class.getResourceAsStream("/" + name)) {
      String text = new String(file.readAllBytes(), StandardCharsets.UTF_8);
      List<String> statements = List.of(text.replaceAll("jdbc\\((.*?)\\)", jdbc("$1")).strip().split(";"));
      statements.subList(0, statements.size() - 1).forEach(tables::executeSql);
      inserts.addInsertSql(statements.get(statements.size() - 1));
    }
  }

  /** The sink's key makes upserts of plain inserts, with no state. */
  private void rows(String topic) {
    String table = Settings.rowsTable(topic);
    String name = table.replace('.', '_');
    sources.appends(name, topic);
    String columns = tables.from(name).getResolvedSchema().getColumns().stream()
        .map(column -> column.getName() + " " + column.getDataType())
        .collect(Collectors.joining(", "));
    tables.executeSql("CREATE TABLE %s_view (%s, PRIMARY KEY (id) NOT ENFORCED) WITH (%s)".formatted(name, columns, jdbc(table)));
    inserts.addInsertSql("INSERT INTO %s_view SELECT * FROM %s".formatted(name, name));
  }
}
