package peers;

import java.net.URI;
import java.util.List;

/**
 * What the harness asks of a peer.
 *
 * @param lingerMs how long any one buffer may hold a record
 * @param view shop, rows or family
 */
record Settings(int threads, int lingerMs, String view, List<String> topics) {
  /** The most rows in one write to PostgreSQL. */
  static final int BATCH_ROWS = 10_000;

  static Settings parse(String... args) {
    if (args.length < 4) {
      throw new IllegalArgumentException("the arguments are THREADS LINGER_MS VIEW TOPIC...");
    }
    return new Settings(
        Integer.parseInt(args[0]), Integer.parseInt(args[1]), args[2], List.of(args).subList(3, args.length));
  }

  static String environment(String name) {
    String value = System.getenv(name);
    if (value == null) {
      throw new IllegalStateException("set " + name);
    }
    return value;
  }

  /** The driver joins a batch into statements of many rows, and lets text stand for jsonb. */
  static String jdbcUrl() {
    URI url = URI.create(environment("DATABASE_URL"));
    String[] user = url.getRawUserInfo().split(":", 2);
    return "jdbc:postgresql://" + url.getHost() + ":" + url.getPort() + url.getPath()
        + "?user=" + user[0] + "&password=" + user[1]
        + "&sslmode=disable&reWriteBatchedInserts=true&stringtype=unspecified";
  }

  /** In the view rows, the last part of a topic's name is the schema of its table. */
  static String rowsTable(String topic) {
    return topic.substring(topic.lastIndexOf('.') + 1) + ".things";
  }
}
