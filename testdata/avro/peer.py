"""Writes and reads seeded books with Confluent's serializers, which are built on fastavro.

peer.py write URL   prints a JSON line for each book: its record, and the plain JSON it stands for
peer.py read URL    takes a value in base64 for each book, and fails unless it decodes to that book
"""

import base64
import datetime
import decimal
import json
import random
import sys
import uuid

from confluent_kafka.schema_registry import (
    SchemaRegistryClient,
    header_schema_id_serializer,
)
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)


def logical(base, meaning, **more):
    return {"type": base, "logicalType": meaning, **more}


FIELDS = {
    "id": "long",
    "pages": "int",
    "title": "string",
    "lent": "boolean",
    "weight": "double",
    "rating": "float",
    "cover": "bytes",
    "uid": logical("string", "uuid"),
    "price": logical("bytes", "decimal", precision=28, scale=4),
    "fee": logical("fixed", "decimal", name="Fee", size=8, precision=18, scale=2),
    "printed": logical("int", "date"),
    "opens": logical("long", "time-micros"),
    "added": [logical("long", "timestamp-millis"), "null"],
    "seen": logical("long", "local-timestamp-micros"),
    "state": {"type": "enum", "name": "State", "symbols": ["IN", "OUT"]},
    "tags": {"type": "array", "items": ["null", "string"]},
    "counts": {"type": "map", "values": "long"},
    "sequel": ["null", "Book"],
}
SCHEMA = {
    "type": "record",
    "name": "Book",
    "namespace": "lib",
    "fields": [{"name": name, "type": of} for name, of in FIELDS.items()],
}


def book(r):
    def signed(bits):
        limit = 2 ** r.randrange(bits)
        return r.choice([-limit, limit - 1, r.randrange(-limit, limit)])

    def text():
        return "".join(r.choices('ab "\\\n\x01é書📚', k=r.randrange(9)))

    def moment(**unit):
        return EPOCH + datetime.timedelta(**unit)

    return {
        "id": signed(64),
        "pages": signed(32),
        "title": text(),
        "lent": r.random() < 0.5,
        "weight": r.uniform(-1, 1) * 10 ** r.randrange(-30, 30),
        "rating": r.randrange(-40, 40) / 8,
        "cover": r.randbytes(r.randrange(6)),
        "uid": uuid.UUID(int=r.getrandbits(128)),
        "price": decimal.Decimal(signed(92)).scaleb(-4),
        "fee": decimal.Decimal(signed(59)).scaleb(-2),
        "printed": moment(days=signed(19)).date(),
        "opens": moment(microseconds=signed(40)).time(),
        "added": r.choice([None, moment(milliseconds=signed(44))]),
        "seen": moment(microseconds=signed(53)).replace(tzinfo=None),
        "state": r.choice(["IN", "OUT"]),
        "tags": [r.choice([None, text()]) for _ in range(r.randrange(4))],
        "counts": {text(): signed(64) for _ in range(r.randrange(4))},
        "sequel": book(r) if r.random() < 0.3 else None,
    }


def b64(data):
    return base64.b64encode(data).decode()


def plain(v):
    """Returns JSON text, since the json module cannot write a decimal's digits."""
    if isinstance(v, dict):
        return "{" + ",".join(f"{plain(k)}:{plain(x)}" for k, x in v.items()) + "}"
    if isinstance(v, list):
        return "[" + ",".join(map(plain, v)) + "]"
    if isinstance(v, decimal.Decimal):
        return format(v, "f")
    if isinstance(v, (datetime.datetime, datetime.time)):
        clock = v.replace(tzinfo=None).isoformat(timespec="microseconds")
        v = clock.rstrip("0").rstrip(".") + ("Z" if v.tzinfo else "")
    return json.dumps(b64(v) if isinstance(v, bytes) else v, default=str)


def context():
    return SerializationContext("books", MessageField.VALUE, [])


def write(registry, books):
    in_header = {
        "schema.id.serializer": header_schema_id_serializer,
        # The test's registry gives a GUID with a version, but not on registering.
        "auto.register.schemas": False,
        "use.latest.version": True,
    }
    serializers = [
        AvroSerializer(registry, json.dumps(SCHEMA), conf=conf)
        for conf in [{}, in_header]
    ]
    for i, value in enumerate(books):
        ctx = context()
        data = serializers[i % 2](value, ctx)
        headers = [{"Key": name, "Value": b64(raw)} for name, raw in ctx.headers]
        line = {"Value": b64(data), "Headers": headers, "Plain": plain(value)}
        print(json.dumps(line))


def read(registry, books):
    deserialize = AvroDeserializer(registry)
    for line, want in zip(sys.stdin, books, strict=True):
        got = deserialize(base64.b64decode(line), context())
        if got != want:
            sys.exit(f"got {got}, want {want}")


if __name__ == "__main__":
    seeded = random.Random(1)
    {"write": write, "read": read}[sys.argv[1]](
        SchemaRegistryClient({"url": sys.argv[2]}), [book(seeded) for _ in range(500)]
    )
