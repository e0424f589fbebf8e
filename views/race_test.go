package views_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/viewfold/viewfold/projector"
	"github.com/viewfold/viewfold/views/internal/rig"
)

const racing = `
projection: race
on_error: park
tables:
  shelves: {topic: shelves, key: id, columns: {id: integer, label: text}}
  books: {topic: books, key: id, columns: {id: integer, shelf_id: integer}}
  counts: {topic: counts, key: id, columns: {id: integer, n: integer}, events: {Any: {add: {n: {const: 1}}}}}
  notes:
    topic: [notes, erasures]
    key: id
    version: at
    columns: {id: integer, at: integer}
    events: {Any: {}, Erased: {delete: true}}
views:
  books:
    type: Book
    from: books
    join: {shelf: {table: shelves, match: {id: books.shelf_id}}}
    fields: {id: books.id, label: shelf.label}
  labels:
    type: Label
    from: books
    join: {shelf: {table: shelves, match: {id: books.shelf_id}}}
    group_by: {label: shelf.label}
    fields: {books: count(*)}`

// A race commits two batches so that the first has done all but COMMIT when the second starts.
type race struct {
	*rig.Rig
	t       *testing.T
	history rig.History
}

func newRace(t *testing.T, edits ...string) *race {
	t.Parallel()
	r, err := rig.Live(t.Context(), newEnv(t), parse(t, strings.NewReplacer(edits...).Replace(racing)))
	require.NoError(t, err)
	return &race{Rig: r, t: t}
}

func (r *race) batch(topic string, partition int32, kind string, values ...string) (records []projector.Record) {
	writer, err := r.Registry.Register(r.t.Context(), kind, record(kind, "id", "int", "label?", "string", "shelfId?", "int", "at?", "int"))
	require.NoError(r.t, err)
	for _, text := range values {
		value, err := writer.EncodeJSON([]byte(text))
		require.NoError(r.t, err)
		records = append(records, r.history.Append(projector.Record{Topic: topic, Partition: partition, Value: value}))
	}
	return records
}

type pausing struct {
	projector.Handler
	pause func()
}

func (p pausing) Apply(ctx context.Context, b *projector.Batch) error {
	defer p.pause()
	return p.Handler.Apply(ctx, b)
}

func (r *race) run(first, second []projector.Record) {
	ctx := r.t.Context()
	var other errgroup.Group
	slow := *r.Consumer
	slow.Handler = pausing{r.Handler, sync.OnceFunc(func() {
		done := make(chan struct{})
		other.Go(func() error {
			defer close(done)
			return r.Commit(ctx, second)
		})
		for blocked := false; !blocked; {
			select {
			case <-done:
				return
			case <-time.After(5 * time.Millisecond):
				require.NoError(r.t, r.DB.QueryRow(ctx, `SELECT EXISTS (SELECT FROM pg_stat_activity
					WHERE datname = current_database() AND wait_event_type = 'Lock')`).Scan(&blocked))
			}
		}
	})}
	require.NoError(r.t, slow.Commit(ctx, first))
	require.NoError(r.t, other.Wait())
}

func (r *race) expect(read func(context.Context, string) ([]string, error), name string, want ...string) {
	r.t.Helper()
	rows, err := read(r.t.Context(), name)
	require.NoError(r.t, err)
	assert.ElementsMatch(r.t, want, rows)
}

func TestBothSidesOfAJoinWrittenAtOnceMeet(t *testing.T) {
	t.Run("through the root's table", func(t *testing.T) { newRace(t).meet() })
	t.Run("through the view's own field", func(t *testing.T) {
		newRace(t, "{id: books.id,", "{id: books.id, shelf_id: {value: books.shelf_id, hidden: true},").meet()
	})
}

func (r *race) meet() {
	r.run(r.batch("books", 0, "Any", `{"id": 1, "shelfId": 1}`), r.batch("shelves", 0, "Any", `{"id": 1, "label": "a"}`))
	r.run(r.batch("shelves", 0, "Any", `{"id": 2, "label": "b"}`), r.batch("books", 0, "Any", `{"id": 2, "shelfId": 2}`))
	r.expect(r.View, "books", `{"id": 1, "label": "a"}`, `{"id": 2, "label": "b"}`)

	// A book moves to a shelf while that shelf is renamed.
	r.run(r.batch("books", 0, "Any", `{"id": 1, "shelfId": 2}`), r.batch("shelves", 0, "Any", `{"id": 2, "label": "c"}`))
	r.expect(r.View, "books", `{"id": 1, "label": "c"}`, `{"id": 2, "label": "c"}`)
	r.expect(r.View, "labels", `{"books": 2, "label": "c"}`)
}

func TestTwoWritersOfTheSameKeysBothLand(t *testing.T) {
	for _, large := range []bool{false, true} {
		t.Run(fmt.Sprint("large=", large), func(t *testing.T) {
			r := newRace(t)
			if large { // such batches read without a lock
				r.Tables = nil
			}
			for range 3 { // the rows are new, then stored, and then known to be shared
				r.run(r.batch("counts", 0, "Any", `{"id": 1}`, `{"id": 2}`), r.batch("counts", 1, "Any", `{"id": 2}`, `{"id": 1}`))
			}
			r.expect(r.Table, "counts", `{"n": 6, "id": 1}`, `{"n": 6, "id": 2}`)
		})
	}
}

func TestAnErasureStopsAnOlderWriteOfTheSameMoment(t *testing.T) {
	r := newRace(t)
	r.run(r.batch("erasures", 0, "Erased", `{"id": 1, "at": 2}`), r.batch("notes", 0, "Any", `{"id": 1, "at": 1}`))
	r.run(r.batch("notes", 0, "Any", `{"id": 2, "at": 1}`), r.batch("erasures", 0, "Erased", `{"id": 2, "at": 2}`))
	r.expect(r.Table, "notes")
}
