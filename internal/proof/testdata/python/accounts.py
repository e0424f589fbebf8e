"""accounts.py BROKERS REGISTRY renames and deletes accounts until its input closes.

It uses Confluent's serializer, and each codec in turn. It then prints the accounts that are left.
"""

import json
import random
import select
import sys

from confluent_kafka import KafkaException, Producer
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext


def delivered(error, _):
    if error:
        raise KafkaException(error)


def main(brokers, url):
    registry = SchemaRegistryClient({"url": url})

    def serializer(part, name, *fields):
        listed = [{"name": field, "type": "string"} for field in fields]
        schema = json.dumps({"type": "record", "name": name, "fields": listed})
        serialize = AvroSerializer(registry, schema)
        return lambda value: serialize(value, SerializationContext("accounts", part))

    key = serializer(MessageField.KEY, "Key", "id")
    value = serializer(MessageField.VALUE, "Account", "id", "name")
    settings = {"bootstrap.servers": brokers, "enable.idempotence": True}
    producers = [
        Producer(settings | {"compression.type": codec})
        for codec in ["none", "gzip", "snappy", "lz4", "zstd"]
    ]
    r, names = random.Random(1), {}
    while not select.select([sys.stdin], [], [], 0.2)[0]:
        for producer in producers:
            for _ in range(20):
                account = {"id": f"a{r.randrange(100)}", "name": f"é{r.random()}"}
                names[account["id"]] = account["name"]
                if deleted := r.random() < 0.2:
                    del names[account["id"]]
                data = None if deleted else value(account)
                producer.produce("accounts", data, key(account), on_delivery=delivered)
            producer.flush()  # or the next producer could overtake this one
    for account_id, name in names.items():
        print(account_id, name)


if __name__ == "__main__":
    main(*sys.argv[1:])
