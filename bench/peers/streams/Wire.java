package peers;

import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.math.BigDecimal;
import java.util.function.BiConsumer;
import java.util.function.Function;
import org.apache.avro.io.BinaryDecoder;
import org.apache.avro.io.BinaryEncoder;
import org.apache.avro.io.DecoderFactory;
import org.apache.avro.io.EncoderFactory;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;

/** Avro's primitives, with no schema to look up, for the values in stores and internal topics. */
final class Wire {
  private interface Step<T> {
    T run() throws IOException;
  }

  private static final ThreadLocal<Wire> OF_THREAD = ThreadLocal.withInitial(Wire::new);

  private final ByteArrayOutputStream written = new ByteArrayOutputStream();
  private final BinaryEncoder out = EncoderFactory.get().binaryEncoder(written, null);
  private BinaryDecoder in;

  private Wire() {}

  static <T> Serde<T> serde(BiConsumer<T, Wire> write, Function<Wire, T> read) {
    return Serdes.serdeFrom(
        (topic, value) -> {
          if (value == null) {
            return null;
          }
          Wire wire = OF_THREAD.get();
          write.accept(value, wire);
          return wire.take();
        },
        (topic, data) -> data == null ? null : read.apply(OF_THREAD.get().open(data)));
  }

  private static <T> T inMemory(Step<T> step) {
    try {
      return step.run();
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  private byte[] take() {
    return inMemory(() -> {
      out.flush();
      byte[] data = written.toByteArray();
      written.reset();
      return data;
    });
  }

  private Wire open(byte[] data) {
    in = DecoderFactory.get().binaryDecoder(data, in);
    return this;
  }

  Wire number(long value) {
    return inMemory(() -> {
      out.writeLong(value);
      return this;
    });
  }

  long number() {
    return inMemory(in::readLong);
  }

  Wire money(BigDecimal amount) {
    return number(amount.movePointRight(2).longValueExact());
  }

  BigDecimal money() {
    return BigDecimal.valueOf(number(), 2);
  }

  Wire text(String value) {
    return inMemory(() -> {
      out.writeBoolean(value != null);
      if (value != null) {
        out.writeString(value);
      }
      return this;
    });
  }

  String text() {
    return inMemory(() -> in.readBoolean() ? in.readString() : null);
  }
}
