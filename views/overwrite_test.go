package views_test

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/viewfold/viewfold/projector"
	"github.com/viewfold/viewfold/views/internal/rig"
	"github.com/viewfold/viewfold/views/viewtest"
)

const mirrored = `
projection: p
topics: {t: {envelope: debezium}}
tables: {t: {topic: t, key: [r, t], columns: {r: integer, t: text, title: text, price: numeric}}}
views: {ts: {type: T, from: t, fields: {r: t.r, title: t.title, price: t.price}}}`

var mirroredSchema = envelope(record("Value", "r", "int", "t", "string", "title?", "string", "price?", "string"))

func mirror(op string, key int, title, price any) row {
	side := map[bool]string{false: "after", true: "before"}[op == "d"]
	return row{"op": op, side: row{"r": key, "t": "k", "title": title, "price": price}}
}

// startMerging returns a table whose last batch found all its rows, so that the next ones do not read it.
func startMerging(t *testing.T) *viewtest.Tester {
	v := start(t, mirrored, mirroredSchema)
	for range 2 {
		v.Send(events(mirror("c", 1, "a", "1.0"), mirror("c", 2, "b", "2"), mirror("c", 3, "c", "3"))...)
	}
	return v
}

func TestATableThatIsNotReadTakesInsertsUpdatesAndDeletes(t *testing.T) {
	v := startMerging(t)
	v.Send(events(mirror("u", 1, "a", "1.00"), mirror("u", 2, "x", "9"), mirror("u", 2, nil, "2"), mirror("d", 3, nil, nil),
		mirror("c", 4, "gone", nil), mirror("d", 4, nil, nil), mirror("c", 4, "d", nil), mirror("c", 5, "e", nil), mirror("d", 5, nil, nil))...)
	assert.JSONEq(t, `[{"r": 1, "t": "k", "title": "a", "price": 1}, {"r": 2, "t": "k", "title": null, "price": 2},
		{"r": 4, "t": "k", "title": "d", "price": null}]`, v.View("ts"))
	assert.Contains(t, v.View("ts"), "1.00", "a change of scale alone is written")
}

func TestAValueThatDebeziumLeftOutStaysThoughEarlierBatchesWereNotRead(t *testing.T) {
	const gap = "__debezium_unavailable_value"
	v := startMerging(t)
	v.Send(events(mirror("u", 1, gap, "7"), mirror("u", 2, "x", "2"), mirror("u", 2, gap, "8"))...)
	assert.JSONEq(t, `[{"r": 1, "t": "k", "title": "a", "price": 7}, {"r": 2, "t": "k", "title": "x", "price": 8},
		{"r": 3, "t": "k", "title": "c", "price": 3}]`, v.View("ts"))
}

func TestARowThatComesAgainUnchangedIsNotWritten(t *testing.T) {
	t.Parallel()
	ctx, c := t.Context(), &crowd{t: t, env: newEnv(t)}
	tables, _, _ := strings.Cut(crowded, "views:")
	r, err := rig.Live(ctx, c.env, parse(t, tables+"views: {books: {type: Book, from: books, fields: {id: books.id}}}"))
	require.NoError(t, err)
	var writers [3]string
	for i := range writers {
		require.NoError(t, r.Commit(ctx, c.records("books", 1, func(int) row { return row{"id": 1, "price": 5} })))
		require.NoError(t, r.DB.QueryRow(ctx, "SELECT xmin::text FROM "+r.Schema+".t_books").Scan(&writers[i]))
	}
	assert.Equal(t, [3]string{writers[0], writers[0], writers[0]}, writers)
}

func TestAWriteCountsIfTheLaterOneOfItsKeyIsLeftOutOfThePreparedBatch(t *testing.T) {
	t.Parallel()
	ctx, c := t.Context(), &crowd{t: t, env: newEnv(t)}
	r, err := rig.Live(ctx, c.env, parse(t, crowded))
	require.NoError(t, err)
	r.Handler = withoutLast{r.Handler}
	require.NoError(t, r.Commit(ctx, c.records("shelves", 2, func(i int) row { return row{"id": 1, "label": []string{"first", "repeat"}[i]} })))
	rows, err := r.Table(ctx, "shelves")
	require.NoError(t, err)
	assert.Equal(t, []string{`{"id": 1, "label": "first"}`}, rows)
}

// withoutLast drops a batch's last event after Prepare, as a load does a duplicate.
type withoutLast struct{ projector.Handler }

func (h withoutLast) Apply(ctx context.Context, b *projector.Batch) error {
	b.Prepared, b.Events = h.Handler.(projector.Preparer).Prepare(b.Events), b.Events[:len(b.Events)-1]
	return h.Handler.Apply(ctx, b)
}
