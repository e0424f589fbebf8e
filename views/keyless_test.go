package views_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/viewfold/viewfold/internal/postgres"
	"github.com/viewfold/viewfold/projector"
	"github.com/viewfold/viewfold/views/internal/engine"
	"github.com/viewfold/viewfold/views/internal/fold"
	"github.com/viewfold/viewfold/views/internal/rig"
)

const ledger = `
projection: ledger
topics: {entries: {event_id: eventId}}
tables:
  lines:
    topic: entries
    key: [id, line]
    columns: {id: integer, book: text, line: {type: integer, from: $index}, amount: integer, at: {type: integer, from: eventId}}
    events:
      Entered: {each: amounts, set: {amount: $item}}
      Erased: {delete: [id]}
views:
  lines: {type: Line, from: lines, fields: {id: lines.id, book: lines.book, line: lines.line}}`

var versioned = strings.NewReplacer("    events:", "    version: at\n    events:")

// A loader applies each commit as a load's transaction of several batches.
type loader struct {
	projector.Handler
	load  *fold.Load
	batch int
	// undo has the next transaction fail at its end, and so be tried again.
	undo bool
}

func (l *loader) Apply(ctx context.Context, b *projector.Batch) error {
	b.Loading, b.More = true, true
	for events := range slices.Chunk(b.Events, l.batch) {
		// A batch is prepared before its duplicates and skipped events are known.
		b.Events, b.Prepared = events, l.load.Prepare(events)
		b.Events = slices.DeleteFunc(slices.Clone(events), skipped)
		if err := l.load.Apply(ctx, b); err != nil {
			return err
		}
	}
	b.Events, b.Prepared, b.More = nil, nil, false
	if err := l.load.Apply(ctx, b); err != nil || !l.undo {
		return err
	}
	l.undo = false
	return postgres.ErrRace
}

func skipped(e *projector.Event) bool { return e.Key != nil }

// A keylessLoad is a projection that is being loaded, beside one that gets the same events live.
type keylessLoad struct {
	*crowd
	*loader
	loaded, live *rig.Rig
	events       int
}

func newKeylessLoad(t *testing.T, env projector.Env, definition string) *keylessLoad {
	k := &keylessLoad{crowd: &crowd{t: t, env: env}}
	var err error
	k.live, err = rig.Live(t.Context(), env, parse(t, definition))
	require.NoError(t, err)
	k.loaded, err = rig.Live(t.Context(), env, parse(t, definition))
	require.NoError(t, err)
	k.exec(k.loaded.Fold.DropKeys())
	k.loader = &loader{Handler: k.loaded.Handler, load: k.loaded.Fold.NewLoad(), batch: 1}
	k.loaded.Handler, k.loaded.Tables = k.loader, nil
	return k
}

func (k *keylessLoad) exec(statements []string) {
	ctx := k.t.Context()
	require.NoError(k.t, k.loaded.Transact(ctx, func(tx pgx.Tx) error { return engine.Exec(ctx, tx, statements...) }))
}

// event erases an entry if it has no amounts.
func (k *keylessLoad) event(id int, amounts ...any) projector.Record {
	name := map[bool]string{true: "Entered", false: "Erased"}[amounts != nil]
	writer, err := k.env.Registry.Register(k.t.Context(), name, record(name, "eventId", "int", "id", "int", "book", "string", "amounts", array(`"int"`)))
	require.NoError(k.t, err)
	k.events++
	value, err := writer.Encode(row{"eventId": k.events, "id": id, "book": strconv.Itoa(id % 7), "amounts": append([]any{}, amounts...)})
	require.NoError(k.t, err)
	return k.history.Append(projector.Record{Topic: "entries", Value: value})
}

func (k *keylessLoad) commit(records ...projector.Record) {
	require.NoError(k.t, k.loaded.Commit(k.t.Context(), records))
	if records = slices.DeleteFunc(records, func(r projector.Record) bool { return r.Key != nil }); len(records) > 0 {
		require.NoError(k.t, k.live.Commit(k.t.Context(), records))
	}
	want, err := k.live.Table(k.t.Context(), "lines")
	require.NoError(k.t, err)
	got, err := k.loaded.Table(k.t.Context(), "lines")
	require.NoError(k.t, err)
	require.Equal(k.t, want, got)
}

func (k *keylessLoad) hasKey() (has bool) {
	require.NoError(k.t, k.env.DB.QueryRow(k.t.Context(),
		`SELECT EXISTS (SELECT FROM pg_index WHERE indisprimary AND indrelid = $1::text::regclass)`, k.loaded.Fold.Tables[0].SQL).Scan(&has))
	return has
}

func TestALoadLeavesATableWithoutItsKeyUntilAStoredRowIsWritten(t *testing.T) {
	t.Parallel()
	for name, edit := range map[string]*strings.Replacer{
		"by one column":  strings.NewReplacer(),
		"by two columns": strings.NewReplacer("[id", "[book, id"),
	} {
		t.Run(name, func(t *testing.T) {
			k := newKeylessLoad(t, newEnv(t), edit.Replace(ledger))
			k.exec([]string{"CREATE PUBLICATION everything FOR ALL TABLES"})
			k.commit(k.event(1, 10, 11), k.event(1, 12), k.event(2, 20), k.event(3, 30), k.event(4, 40), k.event(2))
			spared := k.event(3)
			spared.Key = []byte("skipped")
			k.commit(k.event(1), spared, k.event(5, 50), k.event(9))
			assert.False(t, k.hasKey())

			k.undo = true
			k.commit(k.event(4), k.event(4, 41), k.event(3, 31, 32))
			assert.True(t, k.hasKey())
			k.commit(k.event(3))
		})
	}
}

func TestAKeylessLoadFindsEveryRowThatItNoLongerHolds(t *testing.T) {
	t.Parallel()
	env := newEnv(t)
	for name, story := range map[string]func(k *keylessLoad){
		"at the start of the next transaction": func(k *keylessLoad) { k.commit(k.event(1, 12)) },
		"just after its delete":                func(k *keylessLoad) { k.commit(k.event(1), k.event(1, 12)) },
		"after a batch for other tables":       func(k *keylessLoad) { k.commit(k.event(2, 20), k.event(3, []any{}...), k.event(2, 21)) },
	} {
		t.Run(name, func(t *testing.T) {
			k := newKeylessLoad(t, env, ledger)
			k.commit(k.event(1, 10, 11))
			story(k)
			assert.True(t, k.hasKey())
		})
	}
	t.Run("when it is newer than its delete", func(t *testing.T) {
		k := newKeylessLoad(t, env, versioned.Replace(ledger))
		k.commit(k.event(1, 10, 11))
		k.events = -1
		k.commit(k.event(1))
		assert.True(t, k.hasKey())
	})
}

func TestALoadThatResumesGivesItsTablesTheirKeys(t *testing.T) {
	t.Parallel()
	k := newKeylessLoad(t, newEnv(t), ledger)
	k.commit(k.event(1, 10, 11))
	require.False(t, k.hasKey())
	k.exec(k.loaded.Fold.DropKeys())
	k.load = k.loaded.Fold.NewLoad()
	k.commit(k.event(1, 12))
	assert.True(t, k.hasKey())
}

func TestAKeyThatCannotBeAddedIsNotBlamedOnEvents(t *testing.T) {
	t.Parallel()
	k := newKeylessLoad(t, newEnv(t), ledger)
	k.commit(k.event(1, 10))
	k.exec([]string{fmt.Sprintf("INSERT INTO %s TABLE %[1]s", k.loaded.Fold.Tables[0].SQL)})
	err := k.loaded.Transact(t.Context(), func(tx pgx.Tx) error { return k.load.Apply(t.Context(), &projector.Batch{Tx: tx}) })
	require.ErrorContains(t, err, "something else has written")
	assert.False(t, postgres.BadData(err))
}

func TestAKeylessLoadEqualsTheLivePathWhateverItsBatches(t *testing.T) {
	t.Parallel()
	for name, edit := range map[string]*strings.Replacer{
		"of children":            strings.NewReplacer(),
		"of children, replaced":  strings.NewReplacer("each: amounts", "each: amounts, replace: true"),
		"of single rows":         strings.NewReplacer("[id, line]", "[id]", ", from: $index", ", default: 0", "each: amounts, set: {amount: $item}", "add: {amount: eventId}"),
		"under a version":        versioned,
		"deleted by another key": strings.NewReplacer("[id, line]", "[id, book, line]", "delete: [id]", "delete: [book]"),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			env := newEnv(t)
			for seed := range uint64(6) {
				t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
					random, k, last := rand.New(rand.NewPCG(seed, 0)), newKeylessLoad(t, env, edit.Replace(ledger)), 0
					for range 4 {
						var records []projector.Record
						for range 12 {
							switch id, amounts := random.IntN(last+3), []any{last, 1, 2}[:1+random.IntN(3)]; random.IntN(16) {
							case 0:
								records = append(records, k.event(max(last-random.IntN(4), 0), amounts...))
							case 1, 2, 3:
								records = append(records, k.event(id))
							default:
								last++
								records = append(records, k.event(last, amounts...))
							}
						}
						k.batch, k.undo = 1+random.IntN(5), random.IntN(8) == 0
						k.commit(records...)
					}
				})
			}
		})
	}
}
