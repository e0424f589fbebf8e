package proof;

import java.math.BigDecimal;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import org.apache.avro.JsonProperties;
import org.apache.avro.Schema;
import org.apache.avro.Schema.Type;
import org.apache.avro.generic.GenericData;
import org.apache.kafka.connect.data.Decimal;
import org.apache.kafka.connect.data.Field;
import org.apache.kafka.connect.data.SchemaAndValue;
import org.apache.kafka.connect.data.Struct;
import org.apache.kafka.connect.storage.Converter;

/**
 * Stands in for Confluent's converter, which is not in Maven's central repository. It maps Connect's
 * schemas as that does with ignore.default.for.nullables=true, for the types that Debezium uses by default.
 */
public final class AvroConverter implements Converter {
  private final Map<org.apache.kafka.connect.data.Schema, Schema> schemas = new HashMap<>();
  private Registry registry;
  private String suffix;

  @Override
  public void configure(Map<String, ?> settings, boolean isKey) {
    registry = new Registry((String) settings.get("schema.registry.url"));
    suffix = isKey ? "-key" : "-value";
  }

  @Override
  public byte[] fromConnectData(String topic, org.apache.kafka.connect.data.Schema from, Object value) {
    if (value == null) {
      return null;
    }
    Schema schema = schemas.computeIfAbsent(from, s -> required(s, new HashMap<>()));
    return registry.serialize(topic + suffix, schema, value(schema, value));
  }

  @Override
  public SchemaAndValue toConnectData(String topic, byte[] value) {
    throw new UnsupportedOperationException("this converter is for sources");
  }

  /** A union's default belongs to its first branch, so null comes second where there is one. */
  private static Schema schema(org.apache.kafka.connect.data.Schema from, Map<String, Schema> records) {
    Schema type = required(from, records);
    if (!from.isOptional()) {
      return type;
    }
    Schema none = Schema.create(Type.NULL);
    return from.defaultValue() == null ? Schema.createUnion(none, type) : Schema.createUnion(type, none);
  }

  private static Schema required(org.apache.kafka.connect.data.Schema from, Map<String, Schema> records) {
    if (records.containsKey(from.name())) {
      return records.get(from.name());
    }
    Schema type =
        switch (from.type()) {
          case INT8, INT16 -> {
            Schema narrow = Schema.create(Type.INT);
            narrow.addProp("connect.type", from.type().name().toLowerCase(Locale.ROOT));
            yield narrow;
          }
          case INT32 -> Schema.create(Type.INT);
          case INT64 -> Schema.create(Type.LONG);
          case FLOAT32 -> Schema.create(Type.FLOAT);
          case FLOAT64 -> Schema.create(Type.DOUBLE);
          case BOOLEAN -> Schema.create(Type.BOOLEAN);
          case STRING -> Schema.create(Type.STRING);
          case BYTES -> Schema.create(Type.BYTES);
          case ARRAY -> Schema.createArray(schema(from.valueSchema(), records));
          case MAP -> Schema.createMap(schema(from.valueSchema(), records));
          case STRUCT -> record(from, records);
        };
    if (from.name() != null) {
      type.addProp("connect.name", from.name());
    }
    if (from.version() != null) {
      type.addProp("connect.version", from.version());
    }
    if (from.parameters() != null) {
      type.addProp("connect.parameters", from.parameters());
    }
    if (from.defaultValue() != null) {
      type.addProp("connect.default", fallback(type, from.defaultValue()));
    }
    if (Decimal.LOGICAL_NAME.equals(from.name())) {
      type.addProp("logicalType", "decimal");
      type.addProp("scale", Integer.valueOf(from.parameters().get(Decimal.SCALE_FIELD)));
      type.addProp("precision", Integer.valueOf(from.parameters().getOrDefault("connect.decimal.precision", "64")));
    }
    return type;
  }

  private static Schema record(org.apache.kafka.connect.data.Schema from, Map<String, Schema> records) {
    List<Schema.Field> fields = new ArrayList<>();
    for (Field field : from.fields()) {
      Schema type = schema(field.schema(), records);
      Object fallback = field.schema().isOptional() ? JsonProperties.NULL_VALUE : null;
      if (field.schema().defaultValue() != null) {
        fallback = fallback(type, field.schema().defaultValue());
      }
      fields.add(new Schema.Field(field.name(), type, null, fallback));
    }
    Schema record = Schema.createRecord(from.name(), null, null, false, fields);
    records.put(from.name(), record);
    return record;
  }

  private static Object fallback(Schema type, Object value) {
    Object converted = value(type, value);
    return converted instanceof ByteBuffer bytes ? bytes.array() : converted;
  }

  private static Object value(Schema schema, Object value) {
    Schema type = schema.isUnion() ? schema.getTypes().stream().filter(t -> !t.isNullable()).findFirst().orElseThrow() : schema;
    if (value instanceof Struct struct) {
      GenericData.Record record = new GenericData.Record(type);
      type.getFields().forEach(f -> record.put(f.pos(), value(f.schema(), struct.getWithoutDefault(f.name()))));
      return record;
    } else if (value instanceof List<?> items) {
      return items.stream().map(item -> value(type.getElementType(), item)).toList();
    } else if (value instanceof BigDecimal number) {
      return ByteBuffer.wrap(number.unscaledValue().toByteArray());
    } else if (value instanceof byte[] bytes) {
      return ByteBuffer.wrap(bytes);
    } else if (value instanceof Short || value instanceof Byte) {
      return ((Number) value).intValue();
    }
    return value;
  }
}
