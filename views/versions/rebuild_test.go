package versions_test

import (
	"fmt"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/viewfold/viewfold/projector"
	"github.com/viewfold/viewfold/views/versions"
)

var plainly = versions.RebuildOptions{}

func TestARebuildReplaysSwapsAndCountsRows(t *testing.T) {
	l := newLibrary(t)
	l.send(l.bookRecord(1, "Emma", 5), l.bookRecord(2, "Kim", 7), l.loanRecord(1, 3))
	l.run()
	outcome, err := l.rebuild(plainly, "type: Book", "type: Book\n    where: books.price < 6")
	require.NoError(t, err)
	assert.Equal(t, []versions.Size{{View: "books", Table: `"viewfold_library_2"."v_books"`, Before: new(int64(2)), After: new(int64(1))}}, outcome.Views)
	assert.Equal(t, []string{"1 Emma 5 3"}, l.shelf())

	// A view's name will do, and so will the stored definition. The oldest version goes.
	_, err = versions.Rebuild(l.ctx(), l.Env, "books", nil, plainly)
	require.NoError(t, err)
	assert.Equal(t, []string{"1 Emma 5 3"}, l.shelf())
	assert.Equal(t, []string{"2 previous", "3 live"}, l.roles())
	assert.Empty(t, l.column(`SELECT nspname FROM pg_namespace WHERE nspname = 'viewfold_library_1'`))

	_, err = versions.Rebuild(l.ctx(), l.Env, "librari", nil, plainly)
	require.ErrorContains(t, err, `"library"`)
}

func TestARollbackCatchesThePreviousVersionUp(t *testing.T) {
	l := newLibrary(t)
	l.shelve(1, "Emma", 5)
	l.run()
	_, err := versions.Rollback(l.ctx(), l.Env, "library", nil, plainly)
	require.ErrorContains(t, err, "no previous version")

	l.run(shouting...)
	l.send(l.bookRecord(2, "Kim", 7), l.loanRecord(1, 3))
	l.run(shouting...)
	_, err = versions.Rollback(l.ctx(), l.Env, "library", nil, plainly)
	require.NoError(t, err)
	assert.Equal(t, []string{"1 Emma 5 3", "2 Kim 7"}, l.shelf())

	l.run(shouting...)
	assert.Equal(t, []string{"1 live", "2 previous"}, l.roles())
}

func TestNoSwapLeavesAFreshVersionUntilTheNextRebuild(t *testing.T) {
	l := newLibrary(t)
	l.shelve(1, "Emma", 5)
	l.run()
	l.worker()
	outcome, err := l.rebuild(versions.RebuildOptions{NoSwap: true}, shouting...)
	require.NoError(t, err)
	l.shelve(2, "Kim", 7)
	l.await("SELECT title FROM "+outcome.Views[0].Table+" ORDER BY id", "EMMA", "KIM")
	l.await(shelfSQL, "1 Emma 5", "2 Kim 7")

	_, err = l.rebuild(plainly, shouting...)
	require.NoError(t, err)
	l.await(shelfSQL, "1 EMMA 5", "2 KIM 7")
	assert.Equal(t, []string{"1 previous", "2 live"}, l.roles())
}

func TestACancelledRebuildLeavesNoTrace(t *testing.T) {
	l := newLibrary(t)
	l.send(l.bookRecord(1, "Emma", 5), l.loanRecord(1, 3))
	l.run()
	const everything = `SELECT oid::regclass::text FROM pg_class WHERE relnamespace::regnamespace::text ~ '^(viewfold|library)'
		UNION ALL SELECT digest FROM viewfold.definitions UNION ALL SELECT kafka_group FROM viewfold.consumers
		UNION ALL SELECT p::text FROM viewfold.projections p ORDER BY 1`
	before := l.column(everything)
	_, err := l.rebuild(versions.RebuildOptions{NoSwap: true}, shouting...)
	require.NoError(t, err)
	require.NotEqual(t, before, l.column(everything))
	require.NoError(t, versions.Cancel(l.ctx(), l.Env, "library"))
	assert.Equal(t, before, l.column(everything))
	require.ErrorContains(t, versions.Cancel(l.ctx(), l.Env, "library"), "no build")
}

func TestARebuildRefusesToLoseWhatRetentionRemoved(t *testing.T) {
	l := newLibrary(t)
	l.send(l.bookRecord(1, "Emma", 5), l.bookRecord(2, "Kim", 7), l.bookRecord(3, "Ulysses", 2))
	l.run()
	l.expire(2)
	_, err := l.rebuild(plainly)
	require.ErrorContains(t, err, "topic "+l.books+", partition 0: offsets 0 to 1 are deleted")
	require.ErrorContains(t, err, "--accept-lost-history")
	assert.Equal(t, []string{"1 live"}, l.roles())

	require.ErrorContains(t, l.tryRun(widePrices...), "offsets 0 to 1 are deleted")
	assert.Len(t, l.shelf(), 3)

	_, err = l.rebuild(versions.RebuildOptions{AcceptLostHistory: true}, widePrices...)
	require.NoError(t, err)
	assert.Equal(t, []string{"3 Ulysses 2"}, l.shelf())
}

func TestOnlyWholeRowTablesSurviveCompaction(t *testing.T) {
	l := newLibrary(t, "cleanup.policy=compact")
	l.send(l.bookRecord(1, "Emma", 5), l.bookRecord(2, "Kim", 7), projector.Record{Topic: l.books, Key: []byte("2")})
	l.run()
	assert.Equal(t, []string{"1 Emma 5"}, l.shelf())
	_, err := l.rebuild(plainly, "price: integer}", "price: integer}\n    events: {Book: {set: {title: title}, add: {price: price}}}")
	require.ErrorContains(t, err, "is compacted, and table books needs every event")
}

func TestAVersionThatHasBeenBehindForLongerThanTombstonesLastIsRefused(t *testing.T) {
	l := newLibrary(t, "cleanup.policy=compact", "delete.retention.ms=3600000")
	l.shelve(1, "Emma", 5)
	l.run()
	l.run(shouting...)
	l.exec(`UPDATE viewfold.projections SET swapped_at = now() - interval '2 hours'`)
	_, err := versions.Rollback(l.ctx(), l.Env, "library", nil, plainly)
	require.ErrorContains(t, err, "keeps tombstones for 1h0m0s")

	_, err = l.rebuild(versions.RebuildOptions{NoSwap: true})
	require.NoError(t, err)
	l.exec(`UPDATE viewfold.consumers SET state = 'loading' WHERE id = (SELECT wanted FROM viewfold.projections);
		UPDATE viewfold.versions SET created_at = now() - interval '2 hours'`)
	_, err = l.rebuild(plainly)
	require.ErrorContains(t, err, "keeps tombstones for 1h0m0s")
	_, err = l.rebuild(versions.RebuildOptions{AcceptLostHistory: true})
	require.NoError(t, err)
	assert.Equal(t, []string{"1 Emma 5"}, l.shelf())
}

func TestVerifyFindsAndMendsEachKindOfDifference(t *testing.T) {
	l := newLibrary(t)
	l.send(l.bookRecord(1, "Emma", 5), l.bookRecord(2, "Kim", 7))
	l.run()
	l.exec(`UPDATE library.books SET price = 0 WHERE id = 1; UPDATE library.books SET id = 3 WHERE id = 2`)
	verdicts, err := versions.Verify(l.ctx(), l.Env, "library", true)
	require.NoError(t, err)
	assert.Equal(t, []versions.Verdict{{View: "books", Differences: 3, Repaired: true,
		First: []versions.Difference{{Key: "1", Kind: "wrong"}, {Key: "2", Kind: "missing"}, {Key: "3", Kind: "extra"}}}}, verdicts)
	assert.Equal(t, []string{"1 Emma 5", "2 Kim 7"}, l.shelf())

	verdicts, err = versions.Verify(l.ctx(), l.Env, "library", false)
	require.NoError(t, err)
	assert.Equal(t, []versions.Verdict{{View: "books"}}, verdicts)
}

func TestAReplayOfManyBatchesEqualsTheLiveVersion(t *testing.T) {
	for name, days := range map[string]int64{"with good events": 1, "with a sum that overflows": math.MaxInt32} {
		t.Run(name, func(t *testing.T) {
			l := newLibrary(t)
			l.run(parking...)
			var records []projector.Record
			for i := range 30_000 {
				if records = append(records, l.loanRecord(i%7000, 1)); i%7000 == 100 {
					records = append(records, records[len(records)/2], l.bookRecord(i/7000, "Emma", 5))
				}
			}
			l.send(append(records, l.loanRecord(2, days))...)
			l.run(parking...)
			const sums = `SELECT concat_ws(' ', count(*), sum(days), sum(days * book)) FROM viewfold_library_%d.t_loans`
			want := l.shelf()
			require.Contains(t, want, "1 Emma 5 5")

			_, err := l.rebuild(versions.RebuildOptions{}, parking...)
			require.NoError(t, err)
			assert.Equal(t, want, l.shelf())
			assert.Equal(t, l.column(fmt.Sprintf(sums, 1)), l.column(fmt.Sprintf(sums, 2)))
			assert.Equal(t, l.column(`SELECT count(*)::text FROM viewfold.inbox_1`), l.column(`SELECT count(*)::text FROM viewfold.inbox_2`))
		})
	}
}
