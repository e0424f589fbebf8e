package peers;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.math.BigDecimal;
import java.math.BigInteger;
import java.net.URI;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.avro.Schema;
import org.apache.avro.generic.GenericData;
import org.apache.avro.generic.GenericDatumReader;
import org.apache.avro.generic.GenericRecord;
import org.apache.avro.io.BinaryData;
import org.apache.avro.io.BinaryDecoder;
import org.apache.avro.io.DecoderFactory;

/** Avro in the schema registry's framing: a zero, a schema id of four bytes, and the value. */
final class Avro {
  private static final int FRAME = 5;
  private static final int LONGEST_LONG = 10;
  private static final GenericData FAST = new GenericData().setFastReaderEnabled(true);
  private static final Map<Integer, Schema> SCHEMAS = new ConcurrentHashMap<>();
  private static final ThreadLocal<Avro> OF_THREAD = ThreadLocal.withInitial(Avro::new);

  private final Map<Integer, GenericDatumReader<GenericRecord>> readers = new ConcurrentHashMap<>();
  private BinaryDecoder decoder;

  private Avro() {}

  /** Returns null for a tombstone. */
  static GenericRecord decode(byte[] framed) {
    return framed == null ? null : OF_THREAD.get().read(framed);
  }

  private GenericRecord read(byte[] framed) {
    GenericDatumReader<GenericRecord> reader = readers.computeIfAbsent(ByteBuffer.wrap(framed).getInt(1), id -> {
      Schema schema = SCHEMAS.computeIfAbsent(id, missing -> schema(ask("/schemas/ids/" + missing)));
      return new GenericDatumReader<>(schema, schema, FAST);
    });
    decoder = DecoderFactory.get().binaryDecoder(framed, FRAME, framed.length - FRAME, decoder);
    try {
      return reader.read(null, decoder);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  /** Frames a record whose one field is a long. */
  static byte[] encode(int schemaId, long value) {
    byte[] framed = ByteBuffer.allocate(FRAME + LONGEST_LONG).putInt(1, schemaId).array();
    return Arrays.copyOf(framed, FRAME + BinaryData.encodeLong(value, framed, FRAME));
  }

  static int latestId(String subject) {
    return latest(subject).get("id").asInt();
  }

  static Schema latestSchema(String subject) {
    return schema(latest(subject));
  }

  /** Returns the fields of a flat record, with text as String. */
  static Object[] values(GenericRecord record) {
    Object[] values = new Object[record.getSchema().getFields().size()];
    Arrays.setAll(values, i -> record.get(i) instanceof CharSequence text ? text.toString() : record.get(i));
    return values;
  }

  /** Reads a decimal of scale 2. */
  static BigDecimal money(Object field) {
    ByteBuffer bytes = (ByteBuffer) field;
    return new BigDecimal(new BigInteger(bytes.array(), bytes.position(), bytes.remaining()), 2);
  }

  private static JsonNode latest(String subject) {
    return ask("/subjects/" + subject + "/versions/latest");
  }

  private static Schema schema(JsonNode answer) {
    return new Schema.Parser().parse(answer.get("schema").asText());
  }

  private static JsonNode ask(String path) {
    try (InputStream body = URI.create(Settings.environment("SCHEMA_REGISTRY_URL") + path).toURL().openStream()) {
      return new ObjectMapper().readTree(body);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }
}
