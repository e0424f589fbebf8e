package views_test

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/viewfold/viewfold/views/viewtest"
)

// oneTable is a projection of the topic t into the table t, with the view ts that shows id and v.
// Each of more is a line to add to the view.
func oneTable(id, v string, more ...string) string {
	return fmt.Sprintf(`
projection: p
tables:
  t: {topic: t, key: [id], columns: {id: %q, v: %q}}
views:
  ts:
    type: T
    from: t
    fields:
      id: t.id
      v: t.v
%s`, id, v, strings.Join(more, "\n"))
}

func start(t *testing.T, definition string, schemas ...string) *viewtest.Tester {
	t.Parallel()
	v := viewtest.New(t, parse(t, definition))
	v.Schema("t", schemas...)
	return v
}

// events are for the topic t.
func events(values ...any) (all []viewtest.Event) {
	for _, value := range values {
		all = append(all, viewtest.Event{Topic: "t", Value: value})
	}
	return all
}

func randomText(n int) string {
	text := make([]byte, n)
	rand.Read(text)
	return base64.StdEncoding.EncodeToString(text)[:n]
}

func TestEveryTypeIsStoredChangedAndNested(t *testing.T) {
	t.Parallel()
	logical := func(base, name string) string { return fmt.Sprintf(`{"type": %q, "logicalType": %q}`, base, name) }
	connect := func(name string) string {
		return fmt.Sprintf(`{"type": "long", "connect.name": "io.debezium.time.%s"}`, name)
	}
	cases := []struct {
		column, avro string
		value        any
		want         string
	}{
		{"text", "string", "a\x00b \\u0000", `"a�b \\u0000"`},
		{"text", "string", "", `""`},
		{"boolean", "boolean", false, `false`},
		{"smallint", "int", -32768, `-32768`},
		{"integer", "long", 7, `7`},
		{"bigint", "long", 9007199254740993, `9007199254740993`},
		{"real", "float", 0.5, `0.5`},
		{"double precision", "double", math.NaN(), `"NaN"`},
		{"double precision", "double", math.Inf(1), `"Infinity"`},
		{"numeric", money, "-1.5", `-1.50`},
		{"numeric", `{"type": "fixed", "name": "F", "size": 8, "logicalType": "decimal", "precision": 9, "scale": 2}`, "-0.05", `-0.05`},
		{"uuid", "string", "A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11", `"a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"`},
		{"date", logical("int", "date"), 1, `"1970-01-02"`},
		{"time", logical("long", "time-micros"), 1, `"00:00:00.000001"`},
		{"timestamp", connect("MicroTimestamp"), 86400000000, `"1970-01-02T00:00:00"`},
		{"timestamp", connect("Timestamp"), 86400000, `"1970-01-02T00:00:00"`},
		{"timestamp", connect("MicroTimestamp"), 9223372036825200000, `"infinity"`},
		{"timestamptz", logical("long", "timestamp-millis"), 1, `"1970-01-01T00:00:00.001+00:00"`},
		{"bytea", "bytes", []byte{0, 255}, `"\\x00ff"`},
		{"bytea", "bytes", []byte{}, `"\\x"`},
		{"jsonb", record("J", "s", "string", "d", "double", "n", "long"), row{"s": "\x00", "d": math.NaN(), "n": 9007199254740993}, `{"d": "NaN", "n": 9007199254740993, "s": "�"}`},
		{"text[]", array(`["null", "string"]`), []any{"a", nil}, `["a", null]`},
		{"bigint[]", array(`"int"`), []int{}, `[]`},
		{"jsonb[]", array(record("K", "n", "int")), []row{{"n": 1}}, `[{"n": 1}]`},
	}
	columns, fields, pairs, full := "", "", []string{"id", "int"}, row{"id": 1}
	for i, c := range cases {
		name := fmt.Sprintf("c%02d", i)
		columns, fields = columns+fmt.Sprintf(", %s: %q", name, c.column), fields+fmt.Sprintf(", %s: t.%[1]s", name)
		pairs, full[name] = append(pairs, name+"?", c.avro), c.value
	}
	v := viewtest.New(t, parse(t, fmt.Sprintf(`
projection: p
tables: {t: {topic: t, key: id, columns: {id: integer%s}}}
views:
  flats: {type: Flat, from: t, fields: {id: t.id%s}}
  nests: {type: Nest, from: t, fields: {all: {type: Inner, from: t, match: {id: t.id}, fields: {id: t.id%[2]s}}}}`, columns, fields)))
	v.Schema("t", record("T", pairs...))
	for _, value := range []row{full, {"id": 1}, full, full} {
		v.Send(events(value)...)
	}
	for _, rows := range []string{v.Table("t"), v.View("flats"), v.View("nests")} {
		for i, c := range cases {
			assert.Regexp(t, fmt.Sprintf(`\Q"c%02d": %s\E[,}]`, i, c.want), rows, c.column)
		}
	}
	v.Check()
}

func TestKeysAreEqualExactlyWhenPostgreSQLSaysSo(t *testing.T) {
	t.Parallel()
	const uuid = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
	for typ, c := range map[string]struct{ first, second, want string }{
		"uuid":             {uuid, strings.ToUpper(uuid), `[{"v": 2, "id": "` + uuid + `"}]`},
		"numeric":          {"1.0", "1.00", `[{"v": 2, "id": 1.00}]`},
		"double precision": {"-0", "0", `[{"v": 2, "id": 0}]`},
		"timestamptz":      {"2026-01-01T01:00:00+01:00", "2026-01-01T00:00:00Z", `[{"v": 2, "id": "2026-01-01T00:00:00+00:00"}]`},
		"bigint":           {"9007199254740992", "9007199254740993", "[{\"v\": 1, \"id\": 9007199254740992},\n {\"v\": 2, \"id\": 9007199254740993}]"},
		"text":             {"a", "a ", "[{\"v\": 1, \"id\": \"a\"},\n {\"v\": 2, \"id\": \"a \"}]"},
	} {
		t.Run(typ, func(t *testing.T) {
			v := start(t, oneTable(typ, "integer"), record("T", "id", "string", "v", "int"))
			v.Send(events(row{"id": c.first, "v": 1})...)
			v.Send(events(row{"id": c.second, "v": 2})...)
			assert.Equal(t, c.want, v.View("ts"))
			v.Check()
		})
	}
}

func TestAKeyThatCannotBeStoredNamesItsEvent(t *testing.T) {
	v := start(t, oneTable("text", "integer"), record("T", "id?", "string", "v", "int"))
	for key, want := range map[any]string{"a\x00": "U+0000", randomText(10_000): "the limit is 2048", nil: "it is null"} {
		err := v.Try(events(row{"id": key, "v": 1})...)
		assert.ErrorContains(t, err, "topic t, partition 0, offset 0")
		assert.ErrorContains(t, err, want)
	}
	v.Send(events(row{"id": randomText(2048), "v": 1})...)
	v.Check()
}

func TestGoodEventsLandAroundABadOne(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ typ, view, bad, want string }{
		"it overflows its column":      {"smallint", "", "40000", "t.v"},
		"a field fails":                {"integer", "      w: 10 / t.v", "0", "view ts, key (2): ERROR: division by zero"},
		"a condition fails":            {"integer", "    where: 10 / t.v > 0", "0", "view ts, key (2)"},
		"an aggregate fails":           {"integer", "      w: {from: t, as: u, match: {v: t.v}, value: sum(10 / u.v)}", "0", "view ts, row (2) of t"},
		"an extreme fails":             {"integer", "      w: {from: t, as: u, match: {v: t.v}, value: max(10 / u.v)}", "0", "view ts, key (2)"},
		"it is too long for an index":  {"text", "      w: upper(t.v)\n    indexes: [[w]]", randomText(10_000), "view ts, key (2)"},
		"its table's index refuses it": {"text", "    indexes: [[v]]", randomText(10_000), "index row"},
		"it is too long to be matched": {"text", "      w: {from: t, as: u, match: {v: t.v}, value: count(*)}", randomText(10_000), "index row"},
	} {
		batch := events(row{"id": 1, "v": "1"}, row{"id": 2, "v": c.bad}, row{"id": 3, "v": "1"})
		schema := record("T", "id", "int", "v", "string")
		t.Run(name+"/stop", func(t *testing.T) {
			v := start(t, oneTable("integer", c.typ, c.view), schema)
			err := v.Try(batch...)
			assert.ErrorContains(t, err, "topic t, partition 0, offset 1")
			assert.ErrorContains(t, err, c.want)
			assert.Equal(t, 1, strings.Count(v.View("ts"), `"id"`))
		})
		t.Run(name+"/park", func(t *testing.T) {
			v := start(t, "on_error: park"+oneTable("integer", c.typ, c.view), schema)
			v.Send(batch...)
			letters := v.DeadLetters()
			require.Len(t, letters, 1)
			assert.EqualValues(t, 1, letters[0].Offset)
			assert.Contains(t, letters[0].Cause, c.want)
			assert.Regexp(t, `^\[.*"id": 1.*\n.*"id": 3.*\]$`, v.View("ts"))
			v.Check()
		})
	}
}

func TestALongValueWithNoIndexIsStored(t *testing.T) {
	v := start(t, oneTable("integer", "text"), record("T", "id", "int", "v", "string"))
	for range 2 {
		long := randomText(100_000)
		v.Send(events(row{"id": 1, "v": long})...)
		assert.JSONEq(t, `[{"id": 1, "v": "`+long+`"}]`, v.View("ts"))
	}
}

func TestASumForgetsTheValuesThatHaveLeft(t *testing.T) {
	v := start(t, `
projection: p
tables: {t: {topic: t, key: id, columns: {id: integer, n: {type: numeric, from: v}, f: {type: double precision, from: v}}}}
views: {sums: {type: Sum, from: t, group_by: {g: "0"}, fields: {n: sum(t.n), f: sum(t.f)}}}`, record("T", "id", "int", "v?", "string"))
	for _, step := range []struct {
		id    int
		value any
		n, f  string
	}{
		{1, "0.1", "0.1", "0.1"},
		{2, "0.200", "0.300", "0.3"},
		{2, "NaN", `"NaN"`, `"NaN"`},
		{2, "Infinity", `"Infinity"`, `"Infinity"`},
		{3, "-Infinity", `"NaN"`, `"NaN"`},
		{2, "1e20", `"-Infinity"`, `"-Infinity"`},
		{3, nil, "100000000000000000000.1", "100000000000000000000"},
		{2, nil, "0.1", "0.1"},
		{1, nil, "null", "null"},
	} {
		v.Send(events(row{"id": step.id, "v": step.value})...)
		assert.Equal(t, fmt.Sprintf(`[{"f": %s, "g": 0, "n": %s}]`, step.f, step.n), v.View("sums"))
	}
	v.Check()
}

func TestASumThatOverflowsNamesItsEvent(t *testing.T) {
	v := start(t, strings.Replace(oneTable("integer", "smallint"), "key: [id]", "key: [id], events: {T: {add: {v: v}}}", 1), record("T", "id", "int", "v", "int"))
	err := v.Try(events(`{"id": 1, "v": 30000}`, `{"id": 1, "v": 30000}`)...)
	assert.ErrorContains(t, err, "offset 1: table t: column v")
	assert.JSONEq(t, `[{"id": 1, "v": 30000}]`, v.View("ts"))
}

func TestOldRecordsTakeTheDefaultOfANewField(t *testing.T) {
	old, grown := record("T", "id", "int"), `{"type": "record", "name": "T", "fields": [{"name": "id", "type": "int"}, {"name": "v", "type": "int", "default": 7}]}`
	v := start(t, oneTable("integer", "integer"), old)
	assert.ErrorContains(t, v.Try(events(`{"id": 0}`)...), `"v"`)
	v.Schema("t", grown)
	v.Send(events(`{"id": 1, "v": 1}`)...)
	v.Schema("t", old)
	v.Send(events(`{"id": 2}`)...)
	assert.JSONEq(t, `[{"id": 1, "v": 1}, {"id": 2, "v": 7}]`, v.View("ts"))
	v.Check()
}

func TestExpressionsMeanWhatTheyDoInSQL(t *testing.T) {
	cases := [][2]string{
		{`date_trunc('day', t.v)`, `"2026-03-01T00:00:00+00:00"`},
		{`t.v::date`, `"2026-03-01"`},
		{`extract(year from v)`, `2026`},
		{`to_char(v AT TIME ZONE 'Asia/Tokyo', 'DD HH24')`, `"02 08"`},
		{`t.v - interval '1 day' > timestamp with time zone '2026-01-01'`, `true`},
		{`age(t.v, date '2026-02-01')`, `"1 mon 23:30:00"`},
		{`CASE WHEN id BETWEEN 1 AND 2 THEN 'it''s 100%' ELSE E'\\' END`, `"it's 100%"`},
		{`cast(id AS double precision) / 2 -- half`, `0.5`},
		{`id::numeric(4, 2)`, `1.00`},
		{`ARRAY[id, 2]::varchar[]`, `["1", "2"]`},
		{`f09[2]`, `"2"`},
		{`jsonb_build_object('t.id', id) ? 't.id'`, `true`},
		{`format('%s;$1', "T"."ID")`, `"1;$1"`},
		{`id IS NOT DISTINCT FROM 1 AND id NOT IN (2, 3) AND (id > 0) IS NOT UNKNOWN`, `true`},
		{`substring('abc' from id for 1) || trim(both 'x' from 'xy') || position('b' in 'ab')`, `"ay2"`},
		{`make_interval(days => id)`, `"1 day"`},
		{`'now'`, `"now"`},
		{`NULL::integer`, `null`},
		{`-id - -1`, `0`},
	}
	var lines []string
	for i, c := range cases {
		lines = append(lines, fmt.Sprintf("      f%02d: %q", i, c[0]))
	}
	v := start(t, oneTable("integer", "timestamptz", lines...), record("T", "id", "int", "v", "string"))
	v.Send(events(`{"id": 1, "v": "2026-03-01T23:30:00Z"}`)...)
	for i, c := range cases {
		assert.Contains(t, v.View("ts"), fmt.Sprintf(`"f%02d": %s`, i, c[1]), c[0])
	}
	v.Check()
}

func TestAwkwardNamesWork(t *testing.T) {
	long, longer := strings.Repeat("n", 47), strings.Repeat("c", 62)
	v := start(t, strings.NewReplacer("LONGER", longer, "LONG", long).Replace(`
projection: Select
tables:
  LONGa: &table
    topic: t
    key: [order]
    columns: {order: integer, end: integer, Title: text, t: {type: integer, from: end}, user: {type: integer, from: end}, LONGERa: {type: text, from: title}}
  table: *table
views:
  LONGa: &view
    type: A
    from: LONGa
    join: {excluded: {table: table, match: {order: LONGa.end}}}
    fields:
      order: LONGa.order
      end: excluded.end
      user: excluded.user
      Title: LONGa.title
      LONGERa: {from: table, match: {end: LONGa.order}, value: min(LONGERa)}
      LONGERb: {from: table, match: {end: LONGa.order}, value: max(table.t)}
    indexes: [[LONGERa], [LONGERb], [end, Title]]
  LONGb: {<<: *view, type: B}`), record("T", "order", "int", "end", "int", "title", "string"))
	v.Send(events(`{"order": 1, "end": 2, "title": "x"}`)...)
	v.Send(events(`{"order": 1, "end": 1, "title": "y"}`)...)
	for _, view := range []string{long + "a", long + "b"} {
		assert.JSONEq(t, `[{"order": 1, "end": 1, "user": 1, "Title": "y", "`+longer+`a": "y", "`+longer+`b": 1}]`, v.View(view))
	}
	v.Check()
}

func TestDefaultsAndConstantsOfEveryShape(t *testing.T) {
	v := start(t, `
projection: p
tables:
  t:
    topic: t
    key: id
    columns:
      id: integer
      text: {type: text, default: ""}
      zip: {type: text, default: 007}
      big: {type: numeric, default: 12345678901234567890.10}
      day: {type: date, default: 2026-01-31}
      tags: {type: "text[]", default: [a, "b,c", 1.10, null]}
      days: {type: "date[]", default: [2026-01-31]}
      doc: {type: jsonb, default: {n: 12345678901234567890.10, 1: [true, null, "2", 0x10]}}
      flag: boolean
    events: {T: {set: {flag: {const: true}}}}
views: {ts: {type: T, from: t, fields: {id: id}}}`, record("T", "id", "int"))
	v.Send(events(`{"id": 1}`)...)
	assert.Equal(t, `[{"id": 1, "big": 12345678901234567890.10, "day": "2026-01-31", "doc": {"1": [true, null, "2", 16], "n": 12345678901234567890.10}, `+
		`"zip": "007", "days": ["2026-01-31"], "flag": true, "tags": ["a", "b,c", "1.10", null], "text": ""}]`, v.Table("t"))
}
