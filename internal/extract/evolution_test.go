package extract_test

import (
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/viewfold/viewfold/internal/extract"
	"github.com/viewfold/viewfold/internal/testenv"
	"github.com/viewfold/viewfold/schema"
)

func TestEachRecordIsReadWithItsOwnSchema(t *testing.T) {
	w := newWorld(t)
	v1 := w.values(record("Book", "price "+money, "id int"))
	v2 := w.values(record("Book", "id long", `price {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 3}`))
	r := w.read(row("id int", "price numeric"))
	r.gives(valued(v1.raw("\x04\xe2", 1)), "1|12.50")
	r.gives(valued(v2.raw(2, "\x30\xd4")), "2|12.500")
	r.gives(valued(v1.raw("\x04\xe2", 3)), "3|12.50")
}

func TestMissingFieldTakesAnAliasThenTheColumnsDefaultThenAnotherVersions(t *testing.T) {
	w := newWorld(t)
	v1 := w.values(record("Book", "name string"))
	v2 := w.values(record("Book", `title "string", "aliases": ["name"], "default": "?"`, `copies "int", "default": 7`,
		"shelf "+record("Shelf", "label string")+`, "default": {"label": "new"}`, "tags "+array(`"string"`)+`, "default": ["a", "b"]`,
		`note ["null", "string"], "default": null`))
	v3 := w.values(record("Book", `heading "string", "aliases": ["title"]`, `copies "int", "default": 9`))
	old := valued(v1.raw("Emma"))

	r := w.read(row("title text default=x", "name text", "heading text", "copies int", "copies int default=1", "shelf.label text", "note text"))
	r.gives(old, "Emma|Emma|Emma|7|1|new|NULL")
	r.gives(valued(v2.json(`{"title": "Kim", "copies": 2}`)), "Kim|Kim|Kim|2|2|new|NULL")
	r.gives(old, "Emma|Emma|Emma|7|1|new|NULL")
	w.read(row("title text")).gives(valued(v3.raw("Ada", 1)), "Ada")
	w.read(each("tags", row("$item text"))).gives(old, "a; b")
}

func TestMissingFieldIsAnErrorUntilAVersionMendsIt(t *testing.T) {
	w := newWorld(t)
	book := valued(w.values(record("Book", "copied int")).raw(1))
	r := w.read(row("copies int"))
	r.refuses(book, `record Book has no field "copies"`, `did you mean "copied"?`)
	w.read(row("copies int optional")).gives(book, "NULL")
	w.values(record("Book", `copies "int", "default": 7`))
	r.gives(book, "7")
}

func TestOtherEventTypesLendNoDefault(t *testing.T) {
	w := newWorld(t)
	book := valued(w.values(record("Lent", "id int")).raw(1))
	w.values(record("Bought", `copies "int", "default": 7`))
	w.read(row("copies int")).refuses(book, `no field "copies"`)
}

func TestReplayGivesWhatTheLiveRunGaveAfterTheRegistryForgets(t *testing.T) {
	w := newWorld(t)
	w.db = testenv.Database(t)
	book := valued(w.values(record("Book", "name string")).raw("Emma"))
	w.values(record("Book", `title "string", "aliases": ["name"]`, `copies "int", "default": 7`))
	columns := row("title text", "copies int")
	w.read(columns).gives(book, "Emma|7")

	w.fake.Reset()
	w.read(columns).gives(book, "Emma|7")
}

func TestReferencesResolveAtTheirPinnedVersions(t *testing.T) {
	w := newWorld(t)
	ref := func(name, subject string) sr.SchemaReference {
		return sr.SchemaReference{Name: name, Subject: subject, Version: 1}
	}
	seed := func(subject, text string, refs ...sr.SchemaReference) byte {
		id, _, err := w.fake.RegisterSchema(subject, sr.Schema{Schema: text, References: refs})
		require.NoError(t, err)
		return byte(id)
	}
	seed("common/tag", record("lib.Tag", "n int"))
	seed("common/tag", record("lib.Tag", "text string", "n int"))
	seed("left", record("lib.Left", "tag Tag"), ref("lib.Tag", "common/tag"))
	seed("right", record("lib.Right", "tag lib.Tag"), ref("lib.Tag", "common/tag"))
	id := seed("books-value", record("Book", "l lib.Left", "r lib.Right"), ref("lib.Left", "left"), ref("lib.Right", "right"))
	w.read(row("l.tag.n int", "r.tag.n int")).gives(valued([]byte{0, 0, 0, 0, id, 2, 4}), "1|2")
}

// The outage starts at each request of a first read in turn, so that no step may blame the record or
// keep half a plan.
func TestOutageAtAnyRequestIsNotTheRecordsFault(t *testing.T) {
	w := newWorld(t)
	m := valued(w.values(record("Book", "name string")).raw("Emma"))
	m.Key = w.register("books-key", `"long"`).raw(4)
	w.values(record("Book", `title "string", "aliases": ["name"]`, `copies "int", "default": 7`))
	var left, status atomic.Int32
	w.fake.Intercept(func(response http.ResponseWriter, _ *http.Request) bool {
		down := left.Add(-1) < 0
		if down {
			response.WriteHeader(int(status.Load()))
		}
		return down
	})
	for _, code := range []int32{503, 429, 401, 404} {
		status.Store(code)
		for good := int32(0); ; good++ {
			left.Store(good)
			r := w.read(row("$key int", "title text default=x", "copies int"))
			_, err := r.Extract(t.Context(), m)
			left.Store(1000)
			r.gives(m, "4|Emma|7")
			if err == nil {
				assert.Greater(t, good, int32(5))
				break
			}
			require.ErrorIs(t, err, schema.ErrUnavailable)
		}
	}
}

func TestDatabaseOutageIsNotTheRecordsFault(t *testing.T) {
	w := newWorld(t)
	book := valued(w.values(record("Book", "id int")).raw(1))
	w.db = testenv.Database(t)
	w.db.Close()
	_, err := w.read(row("id int")).Extract(t.Context(), book)
	require.ErrorIs(t, err, schema.ErrUnavailable)
}

func TestSchemaMayBeNamedInAHeader(t *testing.T) {
	w := newWorld(t)
	books, keys := w.values(record("Book", "title string")), w.register("books-key", `"long"`)
	const guid = "30313233-3435-3637-3839-616263646566"
	w.fake.Intercept(func(response http.ResponseWriter, request *http.Request) bool {
		known := request.URL.Path == "/schemas/guids/"+guid+"/ids"
		if known {
			_, _ = response.Write([]byte(`[{"context": ".other", "id": 2}, {"context": ".", "id": 1}]`))
		}
		return known
	})
	r := w.read(row("$key int", "title text"))
	m := valued(books.raw("Emma")[5:], "__value_schema_id=\x010123456789abcdef", "__key_schema_id="+string(keys.raw()))
	m.Key = keys.raw(4)[5:]
	r.gives(m, "4|Emma")
	r.gives(&extract.Message{Value: []byte("\x010123456789abcdef\x06Kim")}, "NULL|Kim")
	r.refuses(valued(m.Value, "__value_schema_id=1"), "neither an id nor a GUID")
	r.refuses(valued(m.Value, "__value_schema_id=\x01ffffffffffffffff"), "not found")
}
