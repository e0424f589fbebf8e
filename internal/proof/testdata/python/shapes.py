"""Random Avro types. Each makes values for fastavro, and says what GraphQL must show for them."""

import base64
import datetime
import json
import math
import struct
import sys
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

DAY = 86_400_000_000
MIDNIGHT = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
# PostgreSQL's first day, and the days after its last timestamp and its last date.
FIRST_DAY, END_OF_STAMPS, END_OF_DATES = -2_440_588, 106_762_940, 2_145_042_906


class Number(str):
    """The digits of a JSON number."""


def dumps(v):
    if isinstance(v, dict):
        return "{" + ",".join(f"{dumps(k)}:{dumps(x)}" for k, x in v.items()) + "}"
    if isinstance(v, list):
        return "[" + ",".join(map(dumps, v)) + "]"
    return v if isinstance(v, Number) else json.dumps(v)


@dataclass
class Shape:
    schema: Any
    make: Callable[[], Any]
    # How a value shows inside jsonb, and in a column of its own where that differs.
    nested: Callable[[Any], Any]
    column: str = "jsonb"
    own: Callable[[Any], Any] | None = None

    def served(self, v):
        return (self.own or self.nested)(v)

    def branch(self):
        """Returns the name by which a union knows the type."""
        s = self.schema
        return s if isinstance(s, str) else s.get("name", s["type"])


def same(v):
    return v


def b64(data):
    return base64.b64encode(data).decode()


def storable(text):
    return text.replace("\0", "\ufffd")


def single(x):
    return struct.unpack("f", struct.pack("f", x))[0]


def show_double(x):
    return Number(repr(float(x))) if math.isfinite(x) else json.dumps(x)


def show_float(x):
    if not math.isfinite(x):
        return json.dumps(x)
    forms = (f"{x:.{digits}e}" for digits in range(9))
    fits = (f for f in forms if abs(float(f)) < 3.40282356e38)
    return Number(next(f for f in fits if single(float(f)) == x))


def show_date(days):
    eras, rest = divmod(days, 146_097)  # the calendar repeats every 400 years
    day = datetime.date(1970, 1, 1) + datetime.timedelta(rest)
    year = day.year + 400 * eras
    return (f"{year:04}" if 0 <= year <= 9999 else f"{year:+07}") + f"-{day:%m-%d}"


def show_clock(micros):
    at = MIDNIGHT + datetime.timedelta(microseconds=micros)
    return f"{at:%H:%M:%S.%f}".rstrip("0").rstrip(".")


def show_decimal(raw, scale):
    n = int.from_bytes(raw, signed=True)
    whole, part = divmod(abs(n), 10**scale)
    return "-" * (n < 0) + str(whole) + (f".{part:0{scale}}" if scale else "")


def logical(base, meaning, **more):
    return {"type": base, "logicalType": meaning, **more}


class Shapes:
    def __init__(self, r):
        self.r, self.names = r, 0

    def name(self):
        """Registries hold names that the specification forbids, such as those of a table's columns."""
        self.names += 1
        return self.r.choice(["n", "n", "é", "a-b", "9", "a b", "$"]) + str(self.names)

    def between(self, low, high):
        near = self.r.randint(-1, 1) * self.r.getrandbits(self.r.randrange(1, 64))
        pick = self.r.choice([low, high, self.r.randint(low, high), near, near])
        return min(max(pick, low), high)

    def signed(self, bits):
        return self.between(-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)

    def text(self, more="\0"):
        letters = "ab \"'\\\n\x01\x7f{,}é\u2028書\uffff📚\U0010ffff" + more
        some = "".join(self.r.choices(letters, k=self.r.randrange(9)))
        return self.r.choice([some, some, "NULL", "\\u0000", "\\x41"])

    def real(self, code, *extremes):
        bits = struct.unpack(code, self.r.randbytes(struct.calcsize(code)))[0]
        edge = self.r.choice([0.0, 0.5, math.inf, math.nan, *extremes])
        return self.r.choice([bits, edge, -edge])

    def plain(self, kind):
        r = self.r
        return {
            "boolean": Shape(kind, lambda: r.random() < 0.5, same, "boolean"),
            "int": Shape(kind, lambda: self.signed(32), same, "integer"),
            "long": Shape(kind, lambda: self.signed(64), same, "bigint", str),
            "float": Shape(
                kind,
                lambda: self.real("f", single(1e-45), single(3.4028235e38)),
                show_float,
                "real",
            ),
            "double": Shape(
                kind,
                lambda: self.real("d", 5e-324, sys.float_info.max),
                show_double,
                "double precision",
            ),
            "string": Shape(kind, self.text, storable, "text"),
            "bytes": Shape(kind, lambda: r.randbytes(r.randrange(6)), b64, "bytea"),
        }[kind]

    def primitive(self):
        kinds = ["boolean", "int", "long", "float", "double", "string", "bytes"]
        shape = self.plain(self.r.choice(kinds))
        if self.r.random() < 0.3:  # a logical type that is unknown, or does not suit
            meaning = "date" if shape.schema == "string" else "sku"
            shape.schema = logical(shape.schema, meaning)
        return shape

    def fixed(self):
        size = self.r.choice([1, 12, 16])
        schema = {"type": "fixed", "name": self.name(), "size": size}
        return Shape(schema, lambda: self.r.randbytes(size), b64, "bytea")

    def enum(self):
        symbols = [self.name() for _ in range(self.r.choice([1, 3, 70]))]
        schema = {"type": "enum", "name": self.name(), "symbols": symbols}
        for i, symbol in enumerate(symbols):  # fastavro does check these
            symbols[i] = "S" + "".join(filter(str.isdigit, symbol))
        return Shape(schema, lambda: self.r.choice(symbols), same, "text")

    def uuid(self):
        def make():
            return str(uuid.UUID(int=self.between(0, 2**128 - 1)))

        if self.r.random() < 0.5:
            return Shape(logical("string", "uuid"), make, same, "uuid")
        schema = logical("fixed", "uuid", name=self.name(), size=16)
        return Shape(
            schema,
            lambda: uuid.UUID(make()).bytes,
            lambda raw: str(uuid.UUID(bytes=raw)),
            "uuid",
        )

    def decimal(self):
        precision = self.r.choice([1, 9, 18, 19, 38, 300])
        scale, most = self.r.randint(0, precision), 10**precision - 1
        size = most.bit_length() // 8 + 1
        schema = logical("bytes", "decimal", precision=precision, scale=scale)
        if fixed := self.r.random() < 0.5:
            schema |= {"type": "fixed", "name": self.name(), "size": size}

        def make():
            n = self.between(-most, most)
            return n.to_bytes(size if fixed else n.bit_length() // 8 + 1, signed=True)

        def show(raw):
            return show_decimal(raw, scale)

        return Shape(schema, make, lambda raw: Number(show(raw)), "numeric", show)

    def date(self, nested):
        low, high = (-(2**31), 2**31 - 1) if nested else (FIRST_DAY, END_OF_DATES - 1)
        schema = logical("int", "date")
        return Shape(schema, lambda: self.between(low, high), show_date, "date")

    def time(self):
        base, unit, micros = self.r.choice(
            [("int", "millis", 1000), ("long", "micros", 1)]
        )
        return Shape(
            logical(base, f"time-{unit}"),
            lambda: self.between(0, DAY // micros - 1),
            lambda n: show_clock(n * micros),
            "time",
        )

    def timestamp(self, nested):
        unit, nanos = self.r.choice([("millis", 10**6), ("micros", 1000), ("nanos", 1)])
        local = self.r.choice(["", "local-"])
        low, high = -(2**63), 2**63 - 1
        if not nested:
            low = max(low, FIRST_DAY * DAY * 1000 // nanos)
            high = min(high, END_OF_STAMPS * DAY * 1000 // nanos - 1)

        def show(n):
            days, micros = divmod(n * nanos // 1000, DAY)
            return f"{show_date(days)}T{show_clock(micros)}"

        return Shape(
            logical("long", f"{local}timestamp-{unit}"),
            lambda: self.between(low, high),
            lambda n: show(n) + ("" if local else "Z"),
            "timestamp" if local else "timestamptz",
            lambda n: show(n) + "Z",
        )

    def scalar(self, nested):
        """A time in jsonb may be any that Avro has; one in a column must be in PostgreSQL's range."""
        makers = [self.primitive] * 6 + [self.fixed, self.enum, self.uuid, self.time]
        makers += [self.decimal, lambda: self.timestamp(nested)] * 2
        return self.r.choice([*makers, lambda: self.date(nested)])()

    def union(self, *shapes):
        null = Shape("null", lambda: None, same)
        branches = {
            s.branch(): s for s in self.r.sample([*shapes, null], len(shapes) + 1)
        }

        def make():
            name = self.r.choice(list(branches))
            return name, branches[name].make()

        return Shape(
            [s.schema for s in branches.values()],
            make,
            lambda v: branches[v[0]].nested(v[1]),
            shapes[0].column if len(shapes) == 1 else "jsonb",
            (lambda v: branches[v[0]].served(v[1])) if len(shapes) == 1 else None,
        )

    def array(self, item):
        shape = Shape(
            {"type": "array", "items": item.schema},
            lambda: [item.make() for _ in range(self.r.choice([0, 1, 2, 9]))],
            lambda items: [item.nested(v) for v in items],
        )
        if item.column != "jsonb":
            shape.column = item.column + "[]"
            shape.own = lambda items: [item.served(v) for v in items]
        return shape

    def map(self, item):
        return Shape(
            {"type": "map", "values": item.schema},
            lambda: {self.text(): item.make() for _ in range(self.r.randrange(4))},
            lambda v: {storable(k): item.nested(x) for k, x in v.items()},
        )

    def record(self, fields, name=None):
        listed = [{"name": n, "type": s.schema} for n, s in fields.items()]
        return Shape(
            {"type": "record", "name": name or self.name(), "fields": listed},
            lambda: {n: s.make() for n, s in fields.items()},
            lambda v: {n: s.nested(v[n]) for n, s in fields.items()},
        )

    def chain(self, item):
        """Returns a record that holds itself."""
        name, fields = self.name(), {"item": item}
        again = Shape(name, lambda: shape.make(), lambda v: shape.nested(v))
        fields["next"] = self.union(again)
        shape = self.record(fields, name)
        return shape

    def nested(self, depth, in_union=False):
        def part(in_union=False):
            return self.nested(depth - 1, in_union)

        def count():
            return range(self.r.randrange(4))

        makers = [lambda: self.scalar(nested=True)]
        if depth:
            makers += [
                lambda: self.array(part()),
                lambda: self.map(part()),
                lambda: self.record({self.name(): part() for _ in count()}),
                lambda: self.chain(part()),
            ]
            if not in_union:
                makers.append(lambda: self.union(*(part(True) for _ in count())))
        shape = self.r.choice(makers)()
        shape.column, shape.own = "jsonb", None
        return shape

    def field(self):
        def sometimes(wrap, shape):
            return wrap(shape) if self.r.random() < 0.35 else shape

        if self.r.random() < 0.3:
            return self.nested(3)
        shape = sometimes(self.union, self.scalar(nested=False))
        if self.r.random() < 0.3:
            shape = sometimes(self.union, self.array(shape))
        return shape
