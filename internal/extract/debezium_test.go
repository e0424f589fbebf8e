package extract_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/viewfold/viewfold/internal/extract"
)

const placeholder = "__debezium_unavailable_value"

var debezium = extract.Spec{Debezium: true}

func envelope(fields ...string) string {
	return record("db.books.Envelope", `before ["null", `+record("Value", fields...)+`], "default": null`, `after ["null", "Value"], "default": null`,
		"source "+record("Source", "lsn long")+`, "default": {"lsn": 9}`, "op string")
}

func TestChangeEventsAreUnwrapped(t *testing.T) {
	w := newWorld(t)
	changes, keys := w.values(envelope(`id ["null", "int"]`, `title ["null", "string"]`)), w.register("books-key", record("Key", "id int"))
	change := func(text string) *extract.Message {
		return &extract.Message{Key: keys.raw(5), Value: changes.json(text)}
	}
	r := w.readAs(debezium, row("id int key", "title text", "$source.lsn bigint"),
		on(extract.Delete, "id int key", "$source.lsn bigint optional"), on(extract.Truncate))
	for _, op := range []string{"c", "r", "u"} {
		r.gives(change(`{"op": "`+op+`", "before": {"id": 2}, "after": {"id": 1, "title": "Emma"}}`), "#0|1|Emma|9")
	}
	r.gives(change(`{"op": "d", "before": {"id": 1}}`), "#1|1|9")
	r.gives(change(`{"op": "d", "before": {}}`), "#1|5|9")
	r.gives(change(`{"op": "d"}`), "#1|5|9")
	r.gives(&extract.Message{Key: keys.raw(5)}, "#1|5|NULL")
	r.gives(valued(changes.json(`{"op": "t"}`)), "#2")
	r.gives(change(`{"op": "m"}`), "")
	r.refuses(change(`{"op": "u"}`), "no row in `after`")
	r.refuses(change(`{"op": "x"}`), `unknown op "x"`)
	r.refuses(valued(changes.json(`{"op": "d"}`)), "the record has no key")
}

func TestWrongEnvelopeSettingIsNamed(t *testing.T) {
	w := newWorld(t)
	change := valued(w.values(envelope("id int")).json(`{"op": "c", "after": {"id": 1}}`))
	w.read(row("id int")).refuses(change, "set `envelope: debezium`")
	w.readAs(debezium, row("id int")).refuses(valued(w.values(record("Book", "id int")).raw(1)), "not a Debezium change event")
}

func TestColumnAddedAtTheSourceHasItsDefaultInOlderRows(t *testing.T) {
	w := newWorld(t)
	change := valued(w.values(envelope("id int")).json(`{"op": "c", "after": {"id": 1}}`))
	w.values(envelope("id int", `copies "int", "default": 7`))
	w.readAs(debezium, row("copies int")).gives(change, "7")
}

func TestPlaceholderIsNeverAValue(t *testing.T) {
	w := newWorld(t)
	changes := w.values(envelope("text string", `blob ["null", "bytes"]`, "tags "+array(`["null", "string"]`), "counts "+array(`"int"`),
		"doc "+connect("string", "io.debezium.data.Json"), `store {"type": "map", "values": "string"}`))
	counts := []any{len(placeholder)}
	for _, c := range placeholder {
		counts = append(counts, int(c))
	}
	parts := append([]any{0, 1, placeholder, 1, placeholder, 1, 1, placeholder, 0}, counts...)
	update := valued(changes.raw(append(parts, 0, placeholder, 1, placeholder, placeholder, 0, 9, "u")...))
	for _, column := range []string{"text text", "blob bytea", "tags text[]", "tags jsonb", "counts int[]", "doc jsonb", "store jsonb", "store.colour text"} {
		w.readAs(debezium, row(column)).gives(update, "UNCHANGED")
	}
	for _, route := range []extract.Route{row("text text key"), row("$value jsonb"), each("tags", row("$item text"))} {
		w.readAs(debezium, route).refuses(update, "REPLICA IDENTITY FULL")
	}
	assert.ErrorContains(t, w.readAs(debezium).Into(t.Context(), update, new(struct{ Text string })), "REPLICA IDENTITY FULL")

	const flat = `{"type": "record", "name": "Value", %s "fields": [{"name": "text", "type": "string"}]}`
	r := w.read(row("text text"))
	r.gives(valued(w.values(fmt.Sprintf(flat, `"connect.name": "db.books.Value",`)).raw(placeholder)), "UNCHANGED")
	r.gives(valued(w.values(fmt.Sprintf(flat, "")).raw(placeholder)), placeholder)
}

func TestChangeEventsAsEvents(t *testing.T) {
	w := newWorld(t)
	changes := w.values(envelope("id int", "type string"))
	insert := valued(changes.json(`{"op": "c", "after": {"id": 1, "type": "Lent"}}`))
	removal := valued(changes.json(`{"op": "d", "before": {"id": 1, "type": "Lent"}}`))

	byOp := w.readAs(debezium, event("c", "id int key"), event("d", "id int key"), event("insert"))
	byOp.gives(insert, "#0|1")
	byOp.gives(removal, "#1|1")
	assert.Equal(t, []string{"insert"}, must(byOp.Unknown(t.Context())))

	outbox := w.readAs(extract.Spec{Debezium: true, EventType: path("type"), EventID: path("id")}, event("Lent", "id int"), on(extract.Delete))
	outbox.gives(insert, "#0|1")
	outbox.gives(removal, "#1")
	assert.Nil(t, outbox.result(removal).ID, "the id in a deleted row is that of the insert")

	var inserted struct{ ID int }
	require.NoError(t, outbox.Into(t.Context(), insert, &inserted))
	assert.Equal(t, 1, inserted.ID)
}
