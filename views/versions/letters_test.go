package versions_test

import (
	"crypto/rand"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/viewfold/viewfold/projector"
	"github.com/viewfold/viewfold/views/versions"
)

const (
	tooDear    = 1 << 40
	lettersSQL = `SELECT "offset"::text FROM viewfold.dead_letters WHERE consumer = (SELECT live FROM viewfold.projections) ORDER BY "offset"`
)

var dividing = []string{"price: books.price", "price: 10 / books.price"}

func (l *library) consumer() *projector.Consumer {
	l.Helper()
	consumers, err := versions.Consumers(l.ctx(), l.Env, "library", nil)
	require.NoError(l, err)
	return consumers[len(consumers)-1]
}

// bothWays runs a test once where its events meet a running projection, and once where they meet a build.
func bothWays(t *testing.T, edits []string, test func(l *library)) {
	t.Helper()
	t.Parallel()
	t.Run("live", func(t *testing.T) {
		l := newLibrary(t)
		l.run(edits...)
		test(l)
	})
	t.Run("build", func(t *testing.T) { test(newLibrary(t)) })
}

func TestABadEventStopsOnlyItsPartitionUntilItIsSkipped(t *testing.T) {
	bothWays(t, nil, func(l *library) {
		l.send(l.bookRecord(1, "Emma", 5), l.bookRecord(2, "Kim", tooDear), l.bookRecord(3, "Ulysses", 2), l.loanRecord(1, 3))
		err := l.tryRun()
		require.ErrorContains(l, err, "topic "+l.books+", partition 0, offset 1")
		require.ErrorContains(l, err, "projector skip library "+l.books+":0:1")
		assert.Equal(l, []string{"1 Emma 5 3"}, l.shelf())

		all, err := versions.Statuses(l.ctx(), l.Env, "books")
		require.NoError(l, err)
		assert.False(l, all[0].Healthy())
		assert.EqualValues(l, 2, all[0].Partitions[0].Events)
		assert.Positive(l, all[0].Partitions[0].Seconds)

		require.Len(l, l.skip(l.books), 1)
		l.run()
		assert.Equal(l, []string{"1 Emma 5 3", "3 Ulysses 2"}, l.shelf())
		_, err = l.rebuild(plainly, widePrices...)
		require.NoError(l, err)
		assert.Equal(l, []string{"1 Emma 5 3", "3 Ulysses 2"}, l.shelf(), "a rebuild honours the skip")
	})
}

func TestARunningWorkerGoesOnAfterASkip(t *testing.T) {
	l := newLibrary(t)
	l.run()
	l.worker()
	l.send(l.bookRecord(2, "Kim", tooDear), l.bookRecord(3, "Ulysses", 2))
	l.awaitLog("a partition has stopped")
	l.skip(l.books)
	l.await(shelfSQL, "3 Ulysses 2")
}

func TestADefinitionThatTakesTheEventGetsPastAStop(t *testing.T) {
	l := newLibrary(t)
	l.send(l.bookRecord(1, "Emma", 0), l.bookRecord(2, "Kim", tooDear))
	require.ErrorContains(t, l.tryRun(dividing...), "view books, key (1)")
	require.ErrorContains(t, l.tryRun(), "offset 1")
	l.run(widePrices...)
	assert.Equal(t, []string{"1 Emma 0", "2 Kim 1099511627776"}, l.shelf())
}

func TestParkingKeepsAKeysOrderAndLetsOtherKeysGoOn(t *testing.T) {
	edits := slices.Concat(parking, dividing)
	bothWays(t, edits, func(l *library) {
		l.send(l.bookRecord(1, "Emma", 5), l.bookRecord(2, "Kim", tooDear), l.bookRecord(3, "Ulysses", 0),
			l.bookRecord(2, "Kim, revised", 2), l.bookRecord(4, "Beloved", 1))
		l.run(edits...)
		assert.Equal(l, []string{"1 Emma 2", "4 Beloved 10"}, l.shelf())
		assert.Equal(l, []string{"1", "2", "3"}, l.column(lettersSQL))

		c := l.consumer()
		tried, err := c.Retry(l.ctx(), projector.Selection{Topic: l.books, Offset: new(int64(3))})
		require.NoError(l, err)
		assert.Equal(l, 2, tried)
		assert.Equal(l, []string{"1", "2", "3"}, l.column(lettersSQL), "a letter does not overtake the one before it")

		discarded, err := c.Discard(l.ctx(), projector.Selection{Topic: l.books, Offset: new(int64(1))})
		require.NoError(l, err)
		_, err = c.Release(l.ctx(), discarded)
		require.NoError(l, err)
		want := []string{"1 Emma 2", "2 Kim, revised 5", "4 Beloved 10"}
		assert.Equal(l, want, l.shelf())

		_, err = l.rebuild(plainly, edits...)
		require.NoError(l, err)
		assert.Equal(l, want, l.shelf(), "a rebuild honours the discard")
		assert.Equal(l, []string{"2"}, l.column(lettersSQL))

		l.run(parking...)
		_, err = l.consumer().Retry(l.ctx(), projector.Selection{})
		require.NoError(l, err)
		assert.Contains(l, l.shelf(), "3 Ulysses 0")
		assert.Empty(l, l.column(lettersSQL))
	})
}

func TestAValueTooLargeForAnIndexIsOneBadEvent(t *testing.T) {
	edits := slices.Concat(parking, []string{"type: Book", "type: Book\n    indexes: [[title]]"})
	bothWays(t, edits, func(l *library) {
		var title strings.Builder
		for title.Len() < 10_000 {
			title.WriteString(rand.Text())
		}
		l.send(l.bookRecord(1, "Emma", 5), l.bookRecord(2, title.String(), 7), l.bookRecord(3, "Ulysses", 2))
		l.run(edits...)
		assert.Equal(l, []string{"1 Emma 5", "3 Ulysses 2"}, l.shelf())
		assert.Equal(l, []string{"1"}, l.column(lettersSQL))
	})
}

func TestOneBadEventInALargeBatchIsFoundInFewTransactions(t *testing.T) {
	l := newLibrary(t)
	edits := slices.Concat(parking, dividing)
	l.run(edits...)
	records := make([]projector.Record, 4000)
	for i := range records {
		records[i] = l.bookRecord(i, "Emma", int64(i-2345))
	}
	l.send(records...)
	l.run(edits...)
	assert.Equal(t, []string{"2345"}, l.column(lettersSQL))
	assert.Len(t, l.shelf(), 3999)
	assert.Equal(t, []string{"true"}, l.column(`SELECT (sum(commits) < 40)::text FROM viewfold.offsets`))
}

func TestAVersionThatFailsOnWhatTheLiveOneAppliedIsNotSwappedIn(t *testing.T) {
	l := newLibrary(t)
	l.send(l.bookRecord(1, "Emma", 5), l.bookRecord(2, "Kim", 70_000))
	l.run()
	narrow := []string{"price: integer", "price: smallint"}
	_, err := l.rebuild(plainly, narrow...)
	require.ErrorContains(t, err, "version 2 has stopped, so version 1 stays live")
	_, err = l.rebuild(plainly, slices.Concat(narrow, parking)...)
	require.ErrorContains(t, err, "version 3 has parked 1 events that version 1 applied")
	assert.Len(t, l.shelf(), 2)

	_, err = l.consumer().Discard(l.ctx(), projector.Selection{})
	require.NoError(t, err)
	_, err = l.rebuild(plainly, slices.Concat(narrow, parking)...)
	require.NoError(t, err)
	assert.Equal(t, []string{"1 Emma 5"}, l.shelf())
}

func TestOldEventIDsArePruned(t *testing.T) {
	l := newLibrary(t)
	old, recent := l.loanRecord(1, 3), l.loanRecord(1, 4)
	old.Time = time.Now().Add(-72 * time.Hour).UnixMilli()
	l.send(old, recent)
	l.run("$header.id}", "$header.id, keep_ids: 1d}")
	const count = `SELECT count(*)::text FROM viewfold.inbox_1`
	require.Equal(t, []string{"2"}, l.column(count))
	require.NoError(t, l.consumer().Prune(l.ctx()))
	assert.Equal(t, []string{"1"}, l.column(count))
}
