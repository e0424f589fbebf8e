package extract_test

import (
	"encoding/binary"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/viewfold/viewfold/internal/extract"
)

func logical(base, name string) string {
	return `{"type": "` + base + `", "logicalType": "` + name + `"}`
}
func connect(base, name string) string {
	return `{"type": "` + base + `", "connect.name": "` + name + `"}`
}

func double(f float64) []byte { return binary.LittleEndian.AppendUint64(nil, math.Float64bits(f)) }

const (
	money      = `{"type": "bytes", "logicalType": "decimal", "precision": 18, "scale": 2}`
	fixedMoney = `{"type": "fixed", "name": "Money", "size": 8, "logicalType": "decimal", "precision": 18, "scale": 2}`
	colour     = `{"type": "enum", "name": "Colour", "symbols": ["RED", "GREY"]}`
)

func TestValuesConvertByTheWritersType(t *testing.T) {
	// No zone but UTC may play a part.
	west := time.Date(1970, 1, 2, 0, 0, 0, 0, time.UTC).In(time.FixedZone("", -8*3600))
	for _, c := range []struct {
		avro   string
		raw    []any
		column string
		want   string
	}{
		{money, []any{"\xff\x6a"}, "numeric", "-1.50"},
		{money, []any{"\x00\x80"}, "numeric", "1.28"},
		{money, []any{"\xfb"}, "numeric", "-0.05"},
		{money, []any{"\xff\x00\x00\x00\x00\x00\x00\x00\x00"}, "numeric", "-184467440737095516.16"},
		{money, []any{"\x04\xb0"}, "integer", "12"},
		{fixedMoney, []any{[]byte("\xff\xff\xff\xff\xff\xff\xff\x6a")}, "numeric", "-1.50"},
		{fixedMoney, []any{[]byte("\x00\x00\x00\x00\x00\x00\x00\x80")}, "numeric", "1.28"},
		{fixedMoney, []any{[]byte("\xff\xff\xff\xff\xff\xff\xff\xfb")}, "text", "-0.05"},
		{logical("bytes", "big-decimal"), []any{"\x04\x04\xe2\x06"}, "numeric", "1.250"},
		{`"long"`, []any{9007199254740993}, "bigint", "9007199254740993"},
		{`"long"`, []any{9007199254740993}, "numeric", "9007199254740993"},
		{record("N", "id long"), []any{9007199254740993}, "jsonb", `{"id": 9007199254740993}`},
		{`"double"`, []any{double(math.NaN())}, "float8", "NaN"},
		{`"double"`, []any{double(math.Inf(1))}, "numeric", "Infinity"},
		{array(`"double"`), []any{2, double(math.NaN()), double(math.Inf(1)), 0}, "jsonb", `["NaN", "Infinity"]`},
		{array(`["null", "int"]`), []any{-2, 3, 1, 7, 0, 0}, "bigint[]", "{7,NULL}"},
		{`{"type": "map", "values": "int"}`, []any{2, "bb", 1, "c", 2, 0}, "jsonb", `{"c": 2, "bb": 1}`},
		{logical("int", "date"), []any{1}, "date", "1970-01-02"},
		{logical("int", "date"), []any{-1}, "timestamptz", "1969-12-31T00:00:00Z"},
		{logical("int", "time-millis"), []any{1500}, "time", "00:00:01.5"},
		{logical("long", "timestamp-nanos"), []any{-1}, "timestamptz", "1969-12-31T23:59:59.999999Z"},
		{logical("long", "local-timestamp-millis"), []any{86400000}, "timestamp", "1970-01-02T00:00:00"},
		{logical("long", "made-up"), []any{5}, "bigint", "5"},
		{`"string"`, []any{west.Format(time.RFC3339)}, "timestamptz", "1970-01-02T00:00:00Z"},
		{logical("string", "uuid"), []any{"A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11"}, "uuid", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"},
		{`"string"`, []any{""}, "text", ""},
		{`["string", "null"], "default": "grey"`, []any{1}, "text", "NULL"},
		{`["null", ` + money + `]`, []any{1, "\xfb"}, "numeric", "-0.05"},
		{`[` + money + `, "null"]`, []any{0, "\xfb"}, "jsonb", "-0.05"},
		{`["null", ` + colour + `]`, []any{1, 1}, "text", "GREY"},
		{`[` + colour + `, "null"]`, []any{0, 1}, "text", "GREY"},
		{`["null", ` + logical("long", "timestamp-millis") + `]`, []any{1, 1000}, "timestamptz", "1970-01-01T00:00:01Z"},
		{`[` + logical("long", "timestamp-micros") + `, "null"]`, []any{0, 1000}, "timestamptz", "1970-01-01T00:00:00.001Z"},
		{`["null", ` + record("Shelf", "id int") + `]`, []any{1, 4}, "jsonb", `{"id": 4}`},
		{`[` + record("Shelf", "id int") + `, "null"]`, []any{0, 4}, "jsonb", `{"id": 4}`},
		{`["int", "string"]`, []any{1, "12"}, "integer", "12"},
		{connect("long", "io.debezium.time.MicroTimestamp"), []any{86400000000}, "timestamp", "1970-01-02T00:00:00"},
		{connect("long", "io.debezium.time.Timestamp"), []any{86400000}, "timestamp", "1970-01-02T00:00:00"},
		{connect("long", "io.debezium.time.MicroTimestamp"), []any{9223372036825200000}, "timestamptz", "infinity"},
		{connect("long", "io.debezium.time.MicroTimestamp"), []any{-9223372036832400000}, "timestamp", "-infinity"},
		{connect("string", "io.debezium.time.ZonedTimestamp"), []any{"infinity"}, "timestamptz", "infinity"},
		{connect("int", "io.debezium.time.Date"), []any{1}, "date", "1970-01-02"},
		{connect("long", "io.debezium.time.MicroTime"), []any{86400000000}, "time", "24:00:00"},
		{connect("string", "io.debezium.data.Json"), []any{`{"b":1e2,"a":[]}`}, "jsonb", `{"a": [], "b": 100}`},
		{record("io.debezium.data.VariableScaleDecimal", "scale int", "value bytes"), []any{3, "\x04\xe2"}, "numeric", "1.250"},
		{`{"type": "bytes", "connect.name": "org.apache.kafka.connect.data.Decimal", "connect.parameters": {"scale": "1"}}`, []any{"\x0f"}, "numeric", "1.5"},
	} {
		t.Run(c.want, func(t *testing.T) {
			w := newWorld(t)
			w.read(row("v "+c.column)).gives(valued(w.values(record("Book", "v "+c.avro)).raw(c.raw...)), c.want)
		})
	}
}

func TestValueThatDoesNotFitNamesItsColumn(t *testing.T) {
	for _, c := range []struct {
		avro         string
		raw          any
		column, want string
	}{
		{`"long"`, 1 << 40, "integer", "does not fit integer"},
		{money, "\x7d", "bigint", "1.25 does not fit bigint"},
		{`"long"`, 5, "timestamptz", "its unit is unknown"},
		{`"string"`, "soon", "date", `"soon" is not a valid date`},
		{`"string"`, "\xff", "text", "not valid UTF-8"},
		{logical("long", "timestamp-millis"), 1, "date", "has a time of day"},
		{logical("long", "timestamp-millis"), math.MaxInt64, "timestamptz", "does not fit timestamptz"},
		{record("Shelf", "id int"), 1, "text", "use jsonb"},
	} {
		w := newWorld(t)
		w.read(row("v "+c.column+" as=price")).refuses(valued(w.values(record("Book", "v "+c.avro)).raw(c.raw)), "column books.price (from v)", c.want)
	}
}

func TestNulIsReplacedAndCountedExceptInAKey(t *testing.T) {
	w := newWorld(t)
	book := w.values(record("Book", "title string", "notes "+array(`"string"`))).json(`{"title": "a\u0000b", "notes": ["\u0000", "\\u0000"]}`)
	r := w.read(row("title text", "notes jsonb"))
	r.gives(valued(book), "a\uFFFDb|[\"\uFFFD\", \"\\\\u0000\"]")
	assert.Equal(t, 2, r.result(valued(book)).Replaced)
	w.read(row("title text key")).refuses(valued(book), "U+0000")
	w.read(row("$key text key")).refuses(&extract.Message{Key: []byte("a\x00"), Value: book}, "U+0000")
}

func TestKeyMustBePresentAndFitAnIndex(t *testing.T) {
	w := newWorld(t)
	books := w.values(record("Book", `a ["null", "string"]`, "b string"))
	r := w.read(row("a text key", "b text key"))
	half := strings.Repeat("x", extract.MaxKeySize/2)
	r.gives(valued(books.raw(1, half, half)), half+"|"+half)
	r.refuses(valued(books.raw(1, half, half+"x")), "the limit is 2048")
	r.refuses(valued(books.raw(0, "b")), "a key column needs a value: it is null")
}

func TestRecursiveRecordWorksMappedOrNot(t *testing.T) {
	w := newWorld(t)
	books := w.values(record("Book", `sequel ["null", "Book"]`, "id int"))
	book := valued(books.json(`{"id": 1, "sequel": {"id": 2, "sequel": {"id": 3}}}`))
	w.read(row("id int")).gives(book, "1")
	w.read(row("sequel.sequel.id int", "sequel.sequel.sequel.id int", "sequel jsonb")).gives(book, `3|NULL|{"id": 2, "sequel": {"id": 3, "sequel": null}}`)
	w.read(row("id int")).refuses(valued(books.raw([]byte(strings.Repeat("\x02", 100_000)))), "nested more than 1000 deep")
}

func TestBadBytesSayWhatTheyAre(t *testing.T) {
	w := newWorld(t)
	books := w.values(record("Book", "id int", "tags "+array(`"null"`), "title string"))
	r := w.read(row("id int"))
	good := books.raw(1, 0, "Emma")
	for want, value := range map[string][]byte{
		"plain JSON":                       []byte("\uFEFF {\"id\": 1}"),
		"it is empty":                      {},
		"cut off inside the schema id":     good[:3],
		"the record is cut off":            good[:len(good)-1],
		"1 bytes are left over":            books.raw(1, 0, "Emma", 0),
		"claims more items":                books.raw(1, 1<<40),
		"container file":                   []byte("Obj\x01"),
		"starts with the byte 0x03":        []byte("\x03abcdef"),
		"not found in the schema registry": {0, 0, 0, 0, 99, 0},
	} {
		r.refuses(valued(value), "the value", want)
		r.gives(valued(good), "1")
	}
}

func TestPathsReachEveryPartOfARecord(t *testing.T) {
	w := newWorld(t)
	value := w.values(record("Book", "shelfId int", `extra {"type": "map", "values": ["null", "string"]}`)).json(`{"shelfId": 3, "extra": {"a": "x", "b": null}}`)
	m := valued(value, "trace.id=first", "trace.id=last", "n=12", "raw=0123456789abcdef")
	m.Key, m.Time, m.Partition, m.Offset = []byte("42"), 86400001, 5, 77
	for column, want := range map[string]string{
		"shelf_id int": "3", "$value.SHELFID int": "3", "$value jsonb": `{"extra": {"a": "x", "b": null}, "shelfId": 3}`,
		"extra.a text": "x", "extra.b text default=d": "NULL", "extra.c text default=d": "d", "extra.c text": "NULL",
		"$key bigint": "42", "$key bytea": `\x3432`, "$partition int": "5", "$offset text": "77",
		"$timestamp timestamptz": "1970-01-02T00:00:00.001Z", "$timestamp bigint": "86400001", "$timestamp text": "1970-01-02T00:00:00.001Z",
		"$header.trace.id text": "last", "$header.n int": "12", "$header.none text": "NULL", "$header.none int default=4": "4",
		"$header.raw uuid": "30313233-3435-3637-3839-616263646566", "$source.lsn bigint optional": "NULL",
	} {
		w.read(row(column)).gives(m, want)
	}
	for column, want := range map[string]string{
		"$key.id int": "the key is plain text", "$source.lsn bigint": "Debezium", "shelfId.x int": `an Avro int has no field "x"`,
		"$header.trace text key": `no header "trace"`, "$timestamp boolean": "use timestamptz", "$item int": "outside `each`",
	} {
		w.read(row(column)).refuses(m, want)
	}
	m.Time = -1
	w.read(row("$timestamp timestamptz")).gives(m, "NULL")
}

func TestConstantsAreCopiedAsTheyAre(t *testing.T) {
	w := newWorld(t)
	route := row("x text", "x text", "x text")
	for i, c := range [][]byte{[]byte("paid"), {}, nil} {
		route.Fields[i].Path, route.Fields[i].Const = extract.Path{}, c
	}
	w.read(route).gives(valued(w.values(`"int"`).raw(1)), "paid||NULL")
}

func TestValueMayBeAScalarOrBareBytes(t *testing.T) {
	w := newWorld(t)
	r := w.read(row("$value text"))
	r.gives(valued(w.values(`"string"`).raw("Emma")), "Emma")
	r.gives(valued(w.values(`"bytes"`).raw([]byte("Emma"))), "Emma")
}

func TestExactNameWinsAndAnUnclearOneIsRefused(t *testing.T) {
	w := newWorld(t)
	book := valued(w.values(record("Book", "shelfId int", "shelf_id int")).raw(1, 2))
	w.read(row("shelf_id int", "shelfId int")).gives(book, "2|1")
	w.read(row("shelfid int")).refuses(book, `could mean "shelfId" or "shelf_id"`)
}

func TestEachGivesATuplePerElementInRouteOrder(t *testing.T) {
	w := newWorld(t)
	books := w.values(record("Book", `copies ["null", `+array(`["null", `+record("Copy", "code string")+`]`)+`]`, "tags "+array(`"string"`), "id int"))
	r := w.read(row("id int key"), each("copies", row("id int", "$index int", "$item.code text")), each("tags", row("$item text")))
	r.gives(valued(books.raw(1, 2, 1, "a", 0, -1, 3, 1, "c", 0, 1, "new", 0, 7)), "#0|7; #1|7|0|a; #1|7|1|NULL; #1|7|2|c; #2|new")
	r.gives(valued(books.raw(0, 0, 8)), "#0|8")

	book := valued(books.json(`{"id": 1, "copies": [{"code": "1"}, {"code": "x"}], "tags": []}`))
	w.read(each("copies", row("$item.code int"))).refuses(book, "element 1 of copies", `"x" is not a valid integer`)
	w.read(each("id", row("$item int"))).refuses(book, "not an array")
	w.read(each("$offset", row("$item int"))).refuses(book, "not an array")
	w.read(row("copies.code text")).refuses(book, "use `each` and $item.code")
}

func TestTuplesOutliveLaterRecordsAndTheirInput(t *testing.T) {
	w := newWorld(t)
	books, r := w.values(record("Book", "title string")), w.read(row("title text"))
	var kept []extract.Match
	var want []string
	for i := range 300 {
		title := strings.Repeat(string(rune('a'+i%26)), i*i)
		value := books.raw(title)
		kept, want = append(kept, r.result(valued(value)).Matches...), append(want, title)
		clear(value)
	}
	require.Equal(t, strings.Join(want, "; "), r.show(kept))
}

func TestParsePath(t *testing.T) {
	for _, text := range []string{"a", "a.b-c.é", "$value", "$key", "$key.a", "$item.a", "$source.lsn", "$header.a..b c", "$timestamp", "$index"} {
		assert.Equal(t, text, path(text).String())
	}
	assert.True(t, path("$index").IsIndex() && path("$index").FromItem() && path("$item.a").FromItem() && path("a").FromValue())
	assert.False(t, path("$key").FromValue() || path("$item").IsIndex() || path("a").IsZero())
	for text, want := range map[string]string{
		"": "empty", "a..b": "empty", "$key.": "empty", "$heder.id": `did you mean "$header"`, "$header": "name the header",
		"$offset.x": "has no fields", "items[0]": "use `each`", "a + b": "in a view", "'paid'": "{const: X}", strings.Repeat("a.", 40) + "a": "more than 32",
	} {
		_, err := extract.ParsePath(text)
		assert.ErrorContains(t, err, want, text)
	}
}
