package versions_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/viewfold/viewfold/migrations"
	"github.com/viewfold/viewfold/projector"
	"github.com/viewfold/viewfold/views/versions"
)

const (
	backlogEvents = 60_000
	totalsSQL     = `SELECT concat_ws(' ', count(*), sum(price), sum(id::bigint * price)) FROM library.books`
)

// backlog returns updates and tombstones of more books than one part of a compaction holds.
func (l *library) backlog() []projector.Record {
	random, records := rand.New(rand.NewPCG(1, 2)), make([]projector.Record, backlogEvents)
	for i := range records {
		if records[i] = l.bookRecord(1+random.IntN(40_000), "Emma", 1); random.IntN(10) == 0 {
			records[i].Value = nil
		}
	}
	return records
}

// totals is totalsSQL after records of books that all cost 1.
func totals(records []projector.Record) []string {
	shelved := map[int]bool{}
	for _, r := range records {
		id, _ := strconv.Atoi(string(r.Key))
		if shelved[id] = true; r.Value == nil {
			delete(shelved, id)
		}
	}
	sum := 0
	for id := range shelved {
		sum += id
	}
	return []string{fmt.Sprint(len(shelved), len(shelved), sum)}
}

// runBehind keeps batches waiting for a table until a backlog is being compacted.
func (l *library) runBehind(table string, edits ...string) (err error) {
	tx, err := l.DB.Begin(l.ctx())
	require.NoError(l, err)
	var run sync.WaitGroup
	defer run.Wait()
	defer tx.Rollback(l.ctx()) //nolint:errcheck // the run would then fail
	_, lockErr := tx.Exec(l.ctx(), "LOCK "+table)
	require.NoError(l, lockErr)
	run.Go(func() { err = l.tryRun(edits...) })
	l.awaitLog("compacting a backlog")
	return nil
}

func TestACompactedBacklogEndsAsItsEventsSay(t *testing.T) {
	l := newLibrary(t)
	l.run(parking...)
	records := l.backlog()
	l.send(records...)
	require.NoError(t, l.runBehind("viewfold_library_1.t_books", parking...))
	assert.Equal(t, totals(records), l.column(totalsSQL))
	assert.NotContains(t, l.log.String(), "fetched again")
	verdicts, err := versions.Verify(l.ctx(), l.Env, "library", false)
	require.NoError(t, err)
	assert.Equal(t, []versions.Verdict{{View: "books"}}, verdicts)
}

func TestAReplayCompactsToo(t *testing.T) {
	l := newLibrary(t)
	require.NoError(t, migrations.Apply(l.ctx(), l.DB))
	records := l.backlog()
	l.send(records...)
	require.NoError(t, l.runBehind("viewfold.dead_letters", parking...))
	assert.Equal(t, totals(records), l.column(totalsSQL))
	assert.NotContains(t, l.log.String(), "fetched again")
}

func TestABadEventAfterCompactedOnesStopsThePartitionAtItsOffset(t *testing.T) {
	l := newLibrary(t)
	l.run()
	records := l.backlog()
	records[20_000] = l.bookRecord(1, "Kim", tooDear)
	l.send(records...)
	require.ErrorContains(t, l.runBehind("viewfold_library_1.t_books"), "partition 0, offset 20000")
	assert.Equal(t, totals(records[:20_000]), l.column(totalsSQL))
}

func TestARowThatAViewRefusesInACompactionIsParkedAndItsKeyWaits(t *testing.T) {
	l := newLibrary(t)
	edits := slices.Concat(parking, []string{"price: books.price", "price: 1 / books.price"})
	l.run(edits...)
	records := l.backlog()
	l.send(slices.Concat(records[:12_000], []projector.Record{l.bookRecord(0, "Kim", 0)}, records[12_000:])...)
	require.NoError(t, l.runBehind("viewfold_library_1.t_books", edits...))
	assert.Equal(t, totals(records), l.column(totalsSQL))
	assert.Equal(t, []string{"12000"}, l.column(lettersSQL))

	l.log.reset()
	l.send(slices.Concat(records[:12_000], []projector.Record{l.bookRecord(0, "Kim", 1)}, records[12_000:])...)
	require.NoError(t, l.runBehind("viewfold_library_1.t_books", edits...))
	assert.Equal(t, totals(records), l.column(totalsSQL))
	assert.Equal(t, []string{"12000", strconv.Itoa(backlogEvents + 12_001)}, l.column(lettersSQL))
}
