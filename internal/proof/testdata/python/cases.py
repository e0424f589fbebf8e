"""cases.py SEED COUNT prints a JSON line for each of COUNT topics of each kind.

A case has the versions of its key's and its value's schemas, its columns, and its records as
fastavro writes them, each with the row that GraphQL must show.
"""

import copy
import io
import random
import sys

import fastavro
from shapes import Shape, Shapes, b64, dumps, same, single


def encode(schema, value):
    out = io.BytesIO()
    fastavro.schemaless_writer(out, schema, value)
    return b64(out.getvalue())


def record(name, fields, **more):
    return {"type": "record", "name": name, "fields": copy.deepcopy(fields), **more}


def values(shapes):
    """Has one schema, with fields of any type."""
    fields = {f"f{i}": shapes.field() for i in range(40)}
    schema = shapes.record(fields).schema
    for field in shapes.r.sample(schema["fields"], 5):
        if not isinstance(
            field["type"], list
        ):  # registries hold defaults of the wrong type
            field["unchecked"] = shapes.r.choice([None, "1", 0, {}])
    rows = []
    for n in range(30):
        value = {name: s.make() for name, s in fields.items()}
        want = {name: s.served(value[name]) for name, s in fields.items()}
        key, body = encode("long", n), encode(schema, value)
        rows.append({"key": key, "value": body, "want": {"id": str(n), **want}})
    for field in schema["fields"]:
        if "unchecked" in field:
            field["default"] = field.pop("unchecked")
    columns = {name: {"type": s.column} for name, s in fields.items()}
    columns["id"] = {"type": "bigint", "from": "$key"}
    return {"keys": ["long"], "values": [schema], "columns": columns, "rows": rows}


PROMOTIONS = {
    "boolean": ["boolean"],
    "int": ["long", "float", "double"],
    "long": ["float", "double"],
    "float": ["double"],
    "double": ["double"],
    "string": ["bytes"],
    "bytes": ["string"],
}
# A field keeps its default. Were it to change, Avro would take the latest, and Viewfold the nearest.
DEFAULTS = {"boolean": True, "string": "é", "bytes": "\xc3\xa9"}


def retype(field, kind, nullable):
    branches = ["null", kind] if field["default"] is None else [kind, "null"]
    field["type"] = branches if nullable else kind


class Lineage:
    """A record that changes in the ways that let its latest version read all earlier ones."""

    def __init__(self, shapes, prefix):
        self.shapes, self.r, self.prefix = shapes, shapes.r, prefix
        self.names, self.fields = [f"lib.{prefix}0"], []
        for _ in range(6):
            self.add()

    def new_name(self):
        self.shapes.names += 1
        return f"{self.prefix}{self.shapes.names}"

    def make(self, kind):
        """Bytes hold UTF-8, so that they may become a string."""
        if kind == "bytes":
            return self.shapes.text("").encode()
        if kind == "long":  # Python cannot round a longer one to a float in one step
            return self.shapes.signed(53)
        return None if kind == "null" else self.shapes.plain(kind).make()

    def add(self):
        kind = self.r.choice(list(PROMOTIONS))
        default = DEFAULTS.get(kind, self.shapes.signed(24) << 39 * (kind == "long"))
        field = {"name": self.new_name(), "type": kind, "default": default}
        if self.r.random() < 0.3:
            field |= {"type": ["null", kind], "default": None}
        self.fields.append(field)

    def change(self):
        field = self.r.choice(self.fields)
        union = isinstance(field["type"], list)
        match self.r.choice(["add", "drop", "rename", "promote", "null", "move"]):
            case "add":
                self.add()
            case "drop" if len(self.fields) > 3:
                self.fields.remove(field)
            case "rename":
                field["aliases"] = [*field.get("aliases", []), field["name"]]
                field["name"] = self.new_name()
            case "promote":
                kind = self.r.choice(PROMOTIONS[kind_of(field)])
                if field["default"] is not None:
                    field["default"] = DEFAULTS.get(kind, field["default"])
                retype(field, kind, union)
            case "null":
                retype(field, kind_of(field), nullable=True)
            case "move":
                self.r.shuffle(self.fields)
                self.names.append(f"lib{len(self.names)}.{self.new_name()}")

    def schema(self, *more):
        return record(self.names[-1], [*self.fields, *more], aliases=self.names[:-1])

    def value(self):
        def make(of):
            kind = self.r.choice(of) if isinstance(of, list) else None
            return (kind, self.make(kind)) if kind else self.make(of)

        return {f["name"]: make(f["type"]) for f in self.fields}


def kind_of(field):
    of = field["type"]
    return next(t for t in of if t != "null") if isinstance(of, list) else of


def resolved(shapes, field, written):
    """Returns what a reader with this field sees, by the specification's rules."""
    kind, names = kind_of(field), [field["name"], *field.get("aliases", [])]
    v = field["default"]
    if kind == "bytes" and v is not None:
        v = v.encode("latin-1")
    v = next((written[name] for name in names if name in written), v)
    if (v := v[1] if isinstance(v, tuple) else v) is None:
        return None
    if kind == "float":
        v = single(v)
    elif kind == "bytes" and isinstance(v, str):
        v = v.encode()
    elif kind == "string" and isinstance(v, bytes):
        v = v.decode()
    return shapes.plain(kind).served(v)


def growing(shapes, version):
    """Returns fields that gain a symbol or a branch with each version, or whose items widen."""
    symbols = shapes.r.sample("ABCDEF"[: version + 1], version + 1)
    state = {"type": "enum", "name": "lib.State", "symbols": symbols}
    kinds = ["boolean", "string", "double"][: version // 2 + 1]
    either = shapes.union(*map(shapes.plain, kinds))
    count = shapes.plain("long" if version > 2 else "int")
    count.own = str
    return {
        "state": Shape(state, lambda: shapes.r.choice(symbols), same, "text"),
        "either": either,
        "counts": shapes.array(count),
        "totals": shapes.map(count),
    }


def evolution(shapes):
    """Has six versions. The columns are those of the last, and later keys delete earlier rows."""
    r, outer, inner = shapes.r, Lineage(shapes, "a"), Lineage(shapes, "b")
    key_fields: list[dict] = [{"name": "id0", "type": "int"}]
    keys, schemas, written, rows = [], [], [], []
    for version in range(6):
        keys.append(record("lib.Key", key_fields))
        id_field = next(f for f in key_fields if f["name"].startswith("id"))
        more, part = growing(shapes, version), {"name": "part", "type": inner.schema()}
        schemas.append(
            outer.schema(id_field, part, *shapes.record(more).schema["fields"])
        )
        for n in range(version * 10, version * 10 + 10):
            key = dict.fromkeys((f["name"] for f in key_fields), n)
            value = outer.value() | {id_field["name"]: n, "part": inner.value()}
            value |= {name: s.make() for name, s in more.items()}
            rows.append(
                {
                    "version": version,
                    "key": encode(keys[-1], key),
                    "value": encode(schemas[-1], value),
                }
            )
            written.append(value)
        gone = dict.fromkeys((f["name"] for f in key_fields), r.randrange(len(written)))
        rows.append({"version": version, "key": encode(keys[-1], gone), "value": None})
        written[gone[id_field["name"]]] = None
        if version == 5:
            break
        for lineage in [outer, inner] * 4:
            lineage.change()
        match r.choice(["promote", "rename", "add"]):
            case "promote":
                id_field["type"] = "long"
            case "rename":
                id_field["aliases"] = [*id_field.get("aliases", []), id_field["name"]]
                id_field["name"] = f"id{version + 1}"
            case "add":
                key_fields.insert(
                    0, {"name": f"k{version}", "type": "int", "default": 0}
                )

    columns = {"id": {"type": "bigint", "from": id_field["name"]}}
    columns |= {name: {"type": s.column} for name, s in more.items()}
    for path, lineage in [("", outer), ("part.", inner)]:
        for f in lineage.fields:
            of = shapes.plain(kind_of(f)).column
            columns[f["name"]] = {"type": of, "from": path + f["name"]}
    for n, row in enumerate(row for row in rows if row["value"] is not None):
        if value := written[n]:
            parts = [(outer, value), (inner, value["part"])]
            want = {
                f["name"]: resolved(shapes, f, v) for p, v in parts for f in p.fields
            }
            want |= {name: s.served(value[name]) for name, s in more.items()}
            row["want"] = {"id": str(n), **want}
    return {"keys": keys, "values": schemas, "columns": columns, "rows": rows}


if __name__ == "__main__":
    seeded = Shapes(random.Random(int(sys.argv[1])))
    for _ in range(int(sys.argv[2])):
        print(dumps(values(seeded)))
        print(dumps(evolution(seeded)))
