package views_test

import (
	"context"
	"math/rand/v2"
	"strconv"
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

func TestACompactedBatchGivesWhatItsEventsWouldHave(t *testing.T) {
	t.Parallel()
	ctx, env := t.Context(), newEnv(t)
	writer, err := env.Registry.Register(ctx, "t-value", envelope(record("Value", "r", "string", "title", "string")))
	require.NoError(t, err)
	const definition = `
projection: p
topics: {t: {envelope: debezium}}
tables: {t: {topic: t, key: [r], columns: {r: numeric, title: text}}}
views: {sizes: {type: Size, from: t, group_by: {size: length(t.title)}, fields: {n: count(*), sum: sum(t.r)}}}`
	plain, err := rig.Live(ctx, env, parse(t, definition))
	require.NoError(t, err)
	compacted, err := rig.Live(ctx, env, parse(t, definition))
	require.NoError(t, err)
	handler := &compacting{Handler: compacted.Handler}
	compacted.Handler = handler

	random, offset := rand.New(rand.NewPCG(1, 2)), int64(0)
	// A key in another spelling is refused. After a value that Debezium left out, so is all of its table.
	for round, last := range []row{nil, nil, {"r": "7.00", "title": "scaled"}, {"r": "7", "title": "__debezium_unavailable_value"}} {
		var changes []row
		for range 300 {
			value := row{"r": strconv.Itoa(random.IntN(60)), "title": strings.Repeat("x", random.IntN(40))}
			changes = append(changes, []row{{"op": "u", "after": value}, {"op": "d", "before": value}}[random.IntN(4)/3])
		}
		if last != nil {
			changes = append(changes, row{"op": "u", "after": row{"r": "7", "title": "kept"}}, row{"op": "u", "after": last})
		}
		var records []projector.Record
		for _, change := range changes {
			value, err := writer.Encode(change)
			require.NoError(t, err)
			records, offset = append(records, projector.Record{Topic: "t", Offset: offset, Value: value}), offset+1
		}
		require.NoError(t, plain.Commit(ctx, records))
		require.NoError(t, compacted.Commit(ctx, records))
		require.NoError(t, plain.Equal(ctx, compacted))
		require.NoError(t, compacted.Verify(ctx))
		if last == nil {
			assert.LessOrEqual(t, handler.rows, 60)
			assert.Greater(t, handler.parts, 2)
		}
		assert.Equal(t, []int{0, 0, 1, len(records)}[round], handler.refused)
	}
}

// compacting takes a batch as far as it can through a compaction of small parts.
type compacting struct {
	projector.Handler
	rows, parts int
	refused     int
}

func (h *compacting) Apply(ctx context.Context, b *projector.Batch) error {
	c := h.Handler.(projector.Compactor).NewCompaction()
	rest := b.Events[c.Add(b.Events):]
	h.rows, _ = c.Size()
	h.parts, h.refused = 0, len(rest)
	for part := range c.Parts(8 << 10) {
		h.parts++
		if err := h.Handler.Apply(ctx, &projector.Batch{Tx: b.Tx, Events: []*projector.Event{part}, More: true}); err != nil {
			return err
		}
	}
	b.Events = rest
	return h.Handler.Apply(ctx, b)
}

// withoutLast drops a batch's last event after Prepare, as a load does a duplicate.
type withoutLast struct{ projector.Handler }

func (h withoutLast) Apply(ctx context.Context, b *projector.Batch) error {
	b.Prepared, b.Events = h.Handler.(projector.Preparer).Prepare(b.Events), b.Events[:len(b.Events)-1]
	return h.Handler.Apply(ctx, b)
}
