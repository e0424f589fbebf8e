package extract_test

import (
	"math"
	"testing"

	"github.com/viewfold/viewfold/internal/extract"
)

func TestKeysOfKafkasNumberSerializersAreReadWhenAskedFor(t *testing.T) {
	w := newWorld(t)
	r := w.read(on(extract.Delete, "$key_number bigint key"))
	for key, want := range map[string]string{
		"\x00\x00\x00\x00\x00\x00\x00\x07": "7", "\x80\x00\x00\x00\x00\x00\x00\x00": "-9223372036854775808",
		"\xff\xff\xff\xfe": "-2", "1234": "825373492", "\x01\x00": "256",
	} {
		r.gives(&extract.Message{Key: []byte(key)}, want)
	}
	r.refuses(&extract.Message{Key: []byte("123")}, "the key has 3 bytes", "use $key")
	r.refuses(&extract.Message{}, "a key column needs a value")

	for _, column := range []string{"$key bigint key", "id bigint key"} {
		for _, key := range []string{"\x00\x00\x00\x00\x00\x00\x00\x07", "\x00\x00\x00\x07", "\xff\xff\xff\xfe"} {
			w.read(on(extract.Delete, column)).refuses(&extract.Message{Key: []byte(key)}, "LongSerializer", "$key_number")
		}
	}
}

func TestYearsWithASignAreReadAndWritten(t *testing.T) {
	w := newWorld(t)
	book := w.values(record("Book", "at string"))
	r := w.read(row("at timestamptz"))
	r.gives(valued(book.raw("+10000-01-01T07:59:59.000000Z")), "+010000-01-01T07:59:59Z")
	r.gives(valued(book.raw("-0043-03-15T12:00:00+01:00")), "-000043-03-15T11:00:00Z")
	r.gives(valued(book.raw("-0004-02-29")), "-000004-02-29T00:00:00Z")
	r.refuses(valued(book.raw("+10100-02-29")), "not a valid timestamptz")
	r.refuses(valued(book.raw("+999999999-01-01")), "does not fit timestamptz")
}

func TestATimePastPostgreSQLsRangeFitsTextAndJSON(t *testing.T) {
	w := newWorld(t)
	book := w.values(record("Book", `at {"type": "long", "logicalType": "timestamp-millis"}`, `day {"type": "int", "logicalType": "date"}`))
	const plain = `{"at": "+292278994-08-17T07:12:55.807Z", "day": "-5877641-06-23"}`
	for _, value := range [][]byte{book.raw(math.MaxInt64, math.MinInt32), book.json(plain)} {
		w.read(row("at text", "$value jsonb")).gives(valued(value), "+292278994-08-17T07:12:55.807Z|"+plain)
		w.read(row("at timestamptz")).refuses(valued(value), "the year 292278994 does not fit", "a text column")
	}
}

func TestTheInfinitiesOfDebeziumsSnapshotsAreRead(t *testing.T) {
	w := newWorld(t)
	book := w.values(record("Book", `at {"type": "long", "connect.name": "io.debezium.time.MicroTimestamp"}`))
	r := w.read(row("at timestamp", "at text"))
	r.gives(valued(book.raw(math.MinInt64)), "-infinity|-infinity")
	r.gives(valued(book.raw(math.MaxInt64)), "infinity|infinity")
}

func TestASchemaIDOfEightBytesIsNamed(t *testing.T) {
	w := newWorld(t)
	value := append([]byte{0, 0, 0, 0}, w.values(record("Book", "id int")).raw(1)...)
	w.read(row("id int")).refuses(valued(value), "an id of 8 bytes")
}
