package peers;

import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.SQLException;
import java.time.Duration;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Function;
import java.util.stream.Collectors;
import org.apache.kafka.streams.processor.PunctuationType;
import org.apache.kafka.streams.processor.api.Processor;
import org.apache.kafka.streams.processor.api.ProcessorContext;
import org.apache.kafka.streams.processor.api.ProcessorSupplier;
import org.apache.kafka.streams.processor.api.Record;

/**
 * Keeps the last row of each key, and writes them with JDBC in one transaction. A null deletes.
 * The tasks of a thread share one buffer and one connection.
 */
final class Upserts<V> {
  private final Map<String, V> pending = new LinkedHashMap<>();
  private final Function<V, Object[]> row;
  private final Connection connection;
  private final PreparedStatement upsert;
  private final PreparedStatement delete;
  private long oldest;

  /** The first column is the bigint that the records have as their key. */
  static <V> ProcessorSupplier<String, V, Void, Void> into(
      String table, List<String> columns, Settings settings, Function<V, Object[]> row) {
    ThreadLocal<Upserts<V>> ofThread = ThreadLocal.withInitial(() -> new Upserts<>(table, columns, row));
    Duration linger = Duration.ofMillis(settings.lingerMs());
    return () -> new Processor<>() {
      @Override
      public void init(ProcessorContext<Void, Void> context) {
        context.schedule(linger.dividedBy(2), PunctuationType.WALL_CLOCK_TIME, now -> {
          if (now - ofThread.get().oldest >= linger.toMillis() / 2) {
            ofThread.get().flush();
          }
        });
      }

      @Override
      public void process(Record<String, V> record) {
        ofThread.get().add(record.key(), record.value());
      }

      @Override
      public void close() {
        ofThread.get().flush();
      }
    };
  }

  private Upserts(String table, List<String> columns, Function<V, Object[]> row) {
    this.row = row;
    String key = columns.get(0);
    try {
      connection = DriverManager.getConnection(Settings.jdbcUrl());
      connection.setAutoCommit(false);
      upsert = connection.prepareStatement("INSERT INTO " + table + " (" + String.join(", ", columns) + ") VALUES ("
          + String.join(", ", Collections.nCopies(columns.size(), "?")) + ") ON CONFLICT (" + key + ") DO UPDATE SET "
          + columns.stream().skip(1).map(c -> c + " = EXCLUDED." + c).collect(Collectors.joining(", ")));
      delete = connection.prepareStatement("DELETE FROM " + table + " WHERE " + key + " = ?");
    } catch (SQLException e) {
      throw new IllegalStateException("connect to PostgreSQL", e);
    }
  }

  private void add(String key, V value) {
    if (pending.isEmpty()) {
      oldest = System.currentTimeMillis();
    }
    pending.put(key, value);
    if (pending.size() >= Settings.BATCH_ROWS) {
      flush();
    }
  }

  private void flush() {
    if (pending.isEmpty()) {
      return;
    }
    try {
      for (Map.Entry<String, V> change : pending.entrySet()) {
        Object[] values = change.getValue() == null ? null : row.apply(change.getValue());
        if (values == null) {
          delete.setLong(1, Long.parseLong(change.getKey()));
          delete.addBatch();
          continue;
        }
        for (int i = 0; i < values.length; i++) {
          upsert.setObject(i + 1, values[i]);
        }
        upsert.addBatch();
      }
      upsert.executeBatch();
      delete.executeBatch();
      connection.commit();
    } catch (SQLException e) {
      throw new IllegalStateException("write to PostgreSQL", e);
    }
    pending.clear();
  }
}
