package schema_test

import (
	"encoding/json"
	"math/big"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/viewfold/viewfold/internal/testenv"
	"github.com/viewfold/viewfold/schema"
)

const bookSchema = `{"type": "record", "name": "lib.Book", "fields": [
	{"name": "bookId", "type": {"type": "string", "logicalType": "uuid"}},
	{"name": "pages", "type": "long", "default": 9007199254740993},
	{"name": "price", "type": {"type": "bytes", "logicalType": "decimal", "precision": 5, "scale": 2}, "default": "\u0000"},
	{"name": "added", "type": ["null", {"type": "long", "logicalType": "timestamp-micros"}]},
	{"name": "opens", "type": {"type": "int", "logicalType": "time-millis"}, "default": 0},
	{"name": "cover", "type": "bytes", "default": "\u00ff"},
	{"name": "state", "type": {"type": "enum", "name": "State", "symbols": ["IN", "OUT"]}, "default": "IN"},
	{"name": "tags", "type": {"type": "array", "items": "string"}, "default": []},
	{"name": "scores", "type": {"type": "map", "values": "float"}, "default": {}},
	{"name": "sequel", "type": ["null", "Book"], "default": null}]}`

const bookID = `"bookId":"a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"`

type book struct {
	ID     uuid.UUID `avro:"book_id"`
	Pages  uint64
	Price  *big.Rat
	Added  *time.Time
	Opens  time.Duration
	Cover  []byte
	State  string
	Tags   []string
	Scores map[string]float32
	Sequel *book
	Note   string `avro:"note,optional"`
	Local  int    `avro:"-"`
}

func registered(t *testing.T, text string) (*schema.Registry, *schema.Writer) {
	t.Helper()
	r := open(t, schema.Config{URL: testenv.Registry(t)})
	w, err := r.Register(t.Context(), "books-value", text)
	require.NoError(t, err)
	return r, w
}

func TestStructSurvivesARoundTrip(t *testing.T) {
	r, w := registered(t, bookSchema)
	sequel := book{
		ID: uuid.New(), Pages: 1 << 62, Price: big.NewRat(-3, 2), Opens: 9 * time.Hour, Cover: []byte{0, 255}, State: "OUT",
		Tags: []string{"é", "\x00"}, Scores: map[string]float32{"a": 0.1},
	}
	want := sequel
	want.Sequel, want.Added = &sequel, new(time.Date(1969, 1, 2, 3, 4, 5, 6000, time.UTC))
	value, err := w.Encode(want)
	require.NoError(t, err)

	got := book{Note: "stale"}
	require.NoError(t, r.Decode(t.Context(), value, &got))
	assert.Equal(t, want, got)
	name, err := r.Name(t.Context(), value)
	require.NoError(t, err)
	assert.Equal(t, "Book", name)
}

func TestJSONTakesDefaultsAndKeepsEveryDigit(t *testing.T) {
	r, w := registered(t, bookSchema)
	value, err := w.EncodeJSON([]byte("\uFEFF{" + bookID + `, "price": 1.5, "added": "2026-01-02T03:04:05+01:00"}` + "\r\n"))
	require.NoError(t, err)
	text, err := r.JSON(t.Context(), value)
	require.NoError(t, err)
	assert.Equal(t, "{"+bookID+`,"pages":9007199254740993,"price":1.50,"added":"2026-01-02T02:04:05Z","opens":"00:00:00",`+
		`"cover":"/w==","state":"IN","tags":[],"scores":{},"sequel":null}`, string(text))

	var loose struct {
		Pages any
		Price string
		Tags  json.RawMessage
	}
	require.NoError(t, r.Decode(t.Context(), value, &loose))
	assert.Equal(t, []any{int64(9007199254740993), "1.50", "[]"}, []any{loose.Pages, loose.Price, string(loose.Tags)})
}

func TestEncodingLosesNothingInSilence(t *testing.T) {
	_, w := registered(t, bookSchema)
	for members, want := range map[string]string{
		`"price": 1.234`: "does not fit a decimal", `"price": 1000`: "precision 5", `"pages": 1.5`: "does not fit bigint",
		`"prise": 1`: `did you mean "price"`, `"state": "OUt"`: `did you mean "OUT"`, `"tags": [1]`: "field tags.0",
		`"book_id": "x"`: "given twice", `"sequel": {}`: "sequel.bookId: it is missing", `"cover": "!"`: "base64", `"pages": null`: "null does not fit",
	} {
		_, err := w.EncodeJSON([]byte("{" + bookID + ", " + members + "}"))
		assert.ErrorContains(t, err, want, members)
	}
}

func TestDecodingNamesWhatDoesNotFit(t *testing.T) {
	r, w := registered(t, bookSchema)
	value, err := w.EncodeJSON([]byte("{" + bookID + "}"))
	require.NoError(t, err)
	for want, into := range map[string]any{
		"does not fit a Go int32": new(struct{ Pages int32 }), `did you mean "pages"`: new(struct{ Page int }),
		"does not convert to a Go int": new(struct{ Tags int }), "needs a pointer": book{},
	} {
		assert.ErrorContains(t, r.Decode(t.Context(), value, into), want)
	}
	assert.ErrorContains(t, r.Decode(t.Context(), value[:len(value)-1], new(book)), "cut off")
	assert.ErrorContains(t, r.Decode(t.Context(), append(value, 0), new(book)), "left over")
}

func TestUnionTakesTheBranchThatFitsOrIsNamed(t *testing.T) {
	r, w := registered(t, `[{"type": "record", "name": "In", "fields": [{"name": "n", "type": "int"}]},
		{"type": "record", "name": "Out", "fields": [{"name": "n", "type": "int"}]},
		{"type": "record", "name": "Note", "fields": [{"name": "text", "type": "string"}]}, "null"]`)
	for text, want := range map[string]string{`{"Out": {"n": 1}}`: "Out", `{"text": "a"}`: "Note", `null`: "null"} {
		value, err := w.EncodeJSON([]byte(text))
		require.NoError(t, err)
		name, err := r.Name(t.Context(), value)
		require.NoError(t, err)
		assert.Equal(t, want, name)
	}
	_, err := w.EncodeJSON([]byte(`{"n": 1}`))
	assert.ErrorContains(t, err, "fits both")
}

func TestLongStringsAndBareBytes(t *testing.T) {
	for text, prefix := range map[string]int{`"string"`: 9, `"bytes"`: 5} {
		r, w := registered(t, text)
		want, got := strings.Repeat("x", 3<<20), ""
		value, err := w.Encode(want)
		require.NoError(t, err)
		assert.Equal(t, prefix, len(value)-len(want))
		require.NoError(t, r.Decode(t.Context(), value, &got))
		assert.Equal(t, want, got)
	}
}
