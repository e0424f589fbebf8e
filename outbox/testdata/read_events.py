"""Print the first record of a topic as JSON, read with Confluent's consumer and deserializer."""

import json
import sys

from confluent_kafka import Consumer
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.serialization import MessageField, SerializationContext


def main(brokers: str, registry: str, topic: str) -> None:
    deserialize = AvroDeserializer(SchemaRegistryClient({"url": registry}))
    consumer = Consumer(
        {
            "bootstrap.servers": brokers,
            "group.id": topic,
            "auto.offset.reset": "earliest",
            "check.crcs": True,
        }
    )
    consumer.subscribe([topic])
    record = consumer.poll(60)
    consumer.close()
    if record is None or record.error():
        sys.exit(f"no record: {record and record.error()}")
    context = SerializationContext(topic, MessageField.VALUE, record.headers())
    event = {
        "key": record.key().decode(),
        "headers": {name: value.decode() for name, value in record.headers()},
        "value": deserialize(record.value(), context),
    }
    print(json.dumps(event, default=str))


if __name__ == "__main__":
    main(*sys.argv[1:])
