package viewsql_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/viewfold/viewfold/views"
	"github.com/viewfold/viewfold/views/internal/viewsql"
	"github.com/viewfold/viewfold/views/viewtest"
)

func TestAChangeReachesMoreRowsThanAreHeldInMemory(t *testing.T) {
	defer func(usual int) { *viewsql.MostRoots = usual }(*viewsql.MostRoots)
	*viewsql.MostRoots = 3
	projections, err := views.Parse("flood.yaml", []byte(`
projection: flood
tables:
  shelves: {topic: shelves, key: id, columns: {id: integer, label: text}}
  books: {topic: books, key: id, columns: {id: integer, label: text}}
views:
  books: &books
    type: Book
    from: books
    join: {shelf: {table: shelves, match: {id: books.id % 2}}}
    fields: {label: books.label || shelf.label}
  shown: {<<: *books, type: ShownBook, where: "shelf.label <> 'b'"}
  labels: {<<: *books, type: Label, group_by: {label: shelf.label}, fields: {books: count(*)}}`))
	require.NoError(t, err)
	v := viewtest.New(t, projections[0])
	event := func(topic string, id int, label string) viewtest.Event {
		return viewtest.Event{Topic: topic, Value: fmt.Sprintf(`{"id": %d, "label": %q}`, id, label)}
	}
	for _, topic := range []string{"shelves", "books"} {
		v.Schema(topic, `{"type": "record", "name": "Any", "fields": [{"name": "id", "type": "int"}, {"name": "label", "type": "string"}]}`)
	}
	for id := range 20 {
		v.Send(event("books", id, "x"))
	}
	v.Send(event("shelves", 0, "a"), event("shelves", 1, "a"))
	v.Send(event("shelves", 0, "b"), event("books", 20, "y"), event("books", 2, "z"), viewtest.Event{Topic: "books", Key: "4"})
	assert.JSONEq(t, `[{"label": "a", "books": 10}, {"label": "b", "books": 10}]`, v.View("labels"))
	v.Check()
}
