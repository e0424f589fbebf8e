package extract_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/viewfold/viewfold/internal/extract"
)

var (
	lent     = record("lib.BookLent", "id int", "reader string")
	returned = record("lib.BookReturned", "id int")
	wrapper  = record("Event", "account int", `payload ["null", `+record("Deposit", "amount int")+", "+record("Closed")+`]`)
)

func TestEventsAreRoutedByNameUnderEachSubjectStrategy(t *testing.T) {
	for name, subjects := range map[string][2]string{
		"topic": {"books-value", "books-value"}, "record": {"lib.BookLent", "lib.BookReturned"},
		"topic and record": {"books-lib.BookLent", "books-lib.BookReturned"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			a, b := w.register(subjects[0], lent), w.register(subjects[1], returned)
			w.register("books-old-value", record("BookLost"))
			r := w.read(event("BookLent", "reader text"), event("lib.BookReturned", "id int"), event("BookLent", "id int"), event("BookLost"))
			r.gives(valued(a.raw(1, "Ann")), "#0|Ann; #2|1")
			r.gives(valued(b.raw(2)), "#1|2")
			assert.Equal(t, []string{"BookLost"}, must(r.Unknown(t.Context())))

			other := r.result(valued(w.register("x", record("lib.Other")).raw()))
			assert.Equal(t, extract.Result{Type: "Other", FullType: "lib.Other", Matches: []extract.Match{}}, *other)
		})
	}
}

func TestTopLevelUnionIsRoutedByItsBranch(t *testing.T) {
	w := newWorld(t)
	events := w.values("[" + lent + ", " + returned + "]")
	r := w.read(event("book_lent", "reader text"), event("BookReturned", "reader text"))
	r.gives(valued(events.raw(0, 1, "Ann")), "#0|Ann")
	r.refuses(valued(events.raw(1, 1)), `record BookReturned has no field "reader"`)
}

func TestRenamedRecordIsFoundByItsAlias(t *testing.T) {
	w := newWorld(t)
	renamed := w.values(`{"type": "record", "name": "Loan", "aliases": ["lib.BookLent"], "fields": []}`)
	assert.Len(t, w.read(event("BookLent")).result(valued(renamed.raw())).Matches, 1)
}

func TestWrapperIsRoutedByItsUnion(t *testing.T) {
	w := newWorld(t)
	events, spec := w.values(wrapper), extract.Spec{EventType: path("payload")}
	deposit, closed := valued(events.raw(7, 1, 50)), valued(events.raw(7, 2))
	r := w.readAs(spec, event("Deposit", "account int", "payload.amount int"), event("Closed", "account int"), event("Opened"))
	r.gives(deposit, "#0|7|50")
	r.gives(closed, "#1|7")
	assert.Equal(t, "null", r.result(valued(events.raw(7, 0))).Type)
	assert.Equal(t, []string{"Opened"}, must(r.Unknown(t.Context())))

	w.readAs(spec, event("Closed", "payload.amount int")).refuses(closed, `record Closed has no field "amount"`)
	w.read(row("payload.amount int")).gives(closed, "NULL")
	w.read(row("payload.amont int")).refuses(deposit, `did you mean "amount"`)
}

func TestEnumStringOrHeaderNamesTheEvent(t *testing.T) {
	w := newWorld(t)
	events := w.values(record("Event", `kind {"type": "enum", "name": "Kind", "symbols": ["BOOK_LENT", "LOST"]}`, "type string"))
	for from, unknown := range map[string][]string{"kind": {"Sold"}, "type": {}, "$header.type": {}} {
		r := w.readAs(extract.Spec{EventType: path(from)}, event("BookLent"), event("Sold"))
		r.gives(valued(events.raw(0, "com.lib.BookLent"), "type=book_lent"), "#0")
		r.gives(valued(events.raw(1, "Lost"), "type=lost"), "")
		assert.Equal(t, unknown, must(r.Unknown(t.Context())), from)
	}
	r := w.readAs(extract.Spec{EventType: path("$header.type")}, event("paid"), event("PAID"))
	r.gives(valued(events.raw(0, ""), "type=PAID"), "#1")
	r.refuses(valued(events.raw(0, ""), "typ=paid"), "event_type", `no header "type"; did you mean "typ"?`)
}

func TestEventID(t *testing.T) {
	w := newWorld(t)
	events := w.values(record("Lent", "n long", "text string", "pair "+record("Pair", "a int")))
	m := valued(events.raw(12, "a\x00", 3), "id=\xff1")
	for from, want := range map[string]string{"n": "12", "text": "a\x00", "pair": "\x01{\"a\": 3}", "$header.id": "\xff1", "$offset": "0"} {
		result := w.readAs(extract.Spec{EventID: path(from)}, event("Lent")).result(m)
		assert.Equal(t, want, string(result.ID))
		assert.Zero(t, result.Replaced)
	}

	spec := extract.Spec{EventID: path("$header.id")}
	result, err := w.readAs(spec, event("Lent", "text int")).Extract(t.Context(), m)
	require.Error(t, err)
	assert.Equal(t, "\xff1", string(result.ID), "a bad event keeps its id")

	r := w.readAs(spec, event("Lent"), on(extract.Delete))
	r.refuses(valued(m.Value), "event_id ($header.id)", `no header "id"`)
	r.refuses(valued(m.Value, "id="), "it is empty")
	assert.Nil(t, r.result(valued(nil)).ID)
	assert.Equal(t, "9", string(r.result(valued(nil, "id=9")).ID))
	w.readAs(spec, event("Other")).gives(valued(m.Value), "")
}

func TestSpecWithNoRoutesGivesTheIDAndTheName(t *testing.T) {
	w := newWorld(t)
	m := valued(w.values(wrapper).raw(7, 2), "id=9")
	for from, name := range map[string]string{"": "Event", "payload": "Closed"} {
		result := w.readAs(extract.Spec{EventID: path("$header.id"), EventType: path(from)}).result(m)
		assert.Equal(t, extract.Result{ID: []byte("9"), Type: name, FullType: name}, *result)
		assert.Equal(t, name, w.readAs(extract.Spec{EventType: path(from)}, row()).result(m).Type)
	}
}

func TestTombstoneTakesItsKeyColumnsFromTheRecordsKey(t *testing.T) {
	w := newWorld(t)
	tombstone := func(key []byte) *extract.Message { return &extract.Message{Key: key, Time: 5} }
	long, pair := w.register("books-key", `"long"`), w.register("books-key", record("Key", "shelf string", "id int"))
	one := w.read(on(extract.Delete, "book.id int key", "$timestamp bigint optional", "$source.lsn bigint optional"))
	for _, key := range [][]byte{[]byte("7"), long.raw(7), pair.raw("a", 7)} {
		one.gives(tombstone(key), "7|5|NULL")
	}
	one.refuses(tombstone(nil), "the record has no key")
	one.refuses(tombstone([]byte{0, 0, 0, 0, 0, 0, 0, 7}), "the key, which is not text and so must be Avro")

	two := w.read(on(extract.Delete, "shelfCode text key as=shelf", "id int key"))
	two.gives(tombstone(pair.raw("a", 7)), "a|7")
	two.refuses(tombstone([]byte("a-7")), "cannot fill several")
	two.refuses(tombstone(long.raw(7)), "cannot fill several")
	w.read(on(extract.Delete, "isbn text key")).refuses(tombstone(pair.raw("a", 7)), `record Key has no field "isbn"`)

	w.read(row("id int"), event("Key"), event("")).gives(tombstone([]byte("7")), "")
}

func TestIntoDecodesTheEventAndLeavesTheResult(t *testing.T) {
	w := newWorld(t)
	m := valued(w.values("["+lent+", "+returned+"]").raw(0, 1, "Ann"))
	w.values(record("lib.BookLent", `days "int", "default": 14`))
	r := w.read(event("BookLent", "id int"))
	result := r.result(m)
	var loan struct {
		Reader string
		Days   int
	}
	require.NoError(t, r.Into(t.Context(), m, &loan))
	assert.Equal(t, "Ann", loan.Reader)
	assert.Equal(t, 14, loan.Days)
	assert.Equal(t, "1", r.show(result.Matches))
	assert.ErrorContains(t, r.Into(t.Context(), valued(nil), &loan), "no value to decode")
}
