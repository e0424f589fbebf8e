package proof;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.io.BufferedReader;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import org.apache.avro.NameValidator;
import org.apache.avro.Schema;
import org.apache.avro.generic.GenericData;
import org.apache.avro.generic.GenericDatumReader;
import org.apache.avro.generic.GenericDatumWriter;
import org.apache.avro.io.BinaryEncoder;
import org.apache.avro.io.DecoderFactory;
import org.apache.avro.io.EncoderFactory;

/**
 * Writes the cases of cases.py again with Apache Avro, in small blocks that carry their sizes. Every second
 * record is first resolved to the latest schema, so that Avro's own rules stand beside Viewfold's.
 */
final class Rewrite {
  private static final ObjectMapper JSON = new ObjectMapper();
  private static final GenericData DATA = new GenericData().setFastReaderEnabled(false);

  private Rewrite() {}

  public static void main(String[] args) throws IOException {
    BufferedReader lines = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line = lines.readLine(); line != null; line = lines.readLine()) {
      JsonNode topic = JSON.readTree(line);
      List<Schema> keys = parse(topic.get("keys"));
      List<Schema> values = parse(topic.get("values"));
      int n = 0;
      for (JsonNode node : topic.get("rows")) {
        ObjectNode row = (ObjectNode) node;
        int from = row.path("version").asInt();
        int to = n++ % 2 == 0 ? from : values.size() - 1;
        row.put("version", to).put("key", rewrite(row.get("key"), keys.get(from), keys.get(to)));
        row.put("value", rewrite(row.get("value"), values.get(from), values.get(to))).remove("want");
      }
      System.out.println(topic.get("rows"));
    }
  }

  /** Like Confluent's registry by default, this checks no defaults. Older ones check few names. */
  private static List<Schema> parse(JsonNode versions) {
    List<Schema> schemas = new ArrayList<>();
    versions.forEach(v -> schemas.add(new Schema.Parser(NameValidator.NO_VALIDATION).setValidateDefaults(false).parse(v.toString())));
    return schemas;
  }

  private static byte[] rewrite(JsonNode bytes, Schema from, Schema to) throws IOException {
    if (bytes.isNull()) {
      return null;
    }
    Object value = new GenericDatumReader<>(from, to, DATA).read(null, DecoderFactory.get().binaryDecoder(bytes.binaryValue(), null));
    ByteArrayOutputStream out = new ByteArrayOutputStream();
    BinaryEncoder encoder = new EncoderFactory().configureBlockSize(64).blockingBinaryEncoder(out, null);
    new GenericDatumWriter<>(to, DATA).write(value, encoder);
    encoder.flush();
    return out.toByteArray();
  }
}
