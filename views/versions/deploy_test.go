package versions_test

import (
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/viewfold/viewfold/internal/catalog"
	"github.com/viewfold/viewfold/internal/testenv"
	"github.com/viewfold/viewfold/views"
	"github.com/viewfold/viewfold/views/versions"
)

func TestAFirstRunBuildsTheViewsAndALaterOneGoesOn(t *testing.T) {
	l := newLibrary(t)
	l.lend(1, 3)
	l.shelve(1, "Emma", 5)
	l.run()
	assert.Equal(t, []string{"1 Emma 5 3"}, l.shelf())
	assert.Empty(t, l.column(`SELECT relname FROM pg_class WHERE reloptions::text LIKE '%autovacuum%' AND relname LIKE 'v\_%'`))

	again := l.loanRecord(1, 4)
	l.send(again, again, l.bookRecord(2, "Kim", 7))
	l.run()
	assert.Equal(t, []string{"1 Emma 5 7", "2 Kim 7"}, l.shelf())
	assert.Equal(t, []string{"1 live"}, l.roles())
}

func TestEmptyTopicsGiveEmptyViews(t *testing.T) {
	l := newLibrary(t)
	l.run()
	assert.Empty(t, l.shelf())
}

func TestOrderCommentsAndDescriptionsBuildNothing(t *testing.T) {
	l := newLibrary(t)
	l.shelve(1, "Emma", 5)
	l.run()
	l.shelve(2, "Kim", 7)
	l.run("      title: books.title\n      price: books.price", "      price: books.price # net\n      title: books.title",
		"type: Book", "type: Book\n    description: On our shelves", "title: text, price: integer", "price: INTEGER, title: text")
	assert.Equal(t, []string{"1 live"}, l.roles())
	assert.Equal(t, []string{"1 Emma 5", "2 Kim 7"}, l.shelf())
	assert.Equal(t, []string{"On our shelves"}, l.column(`SELECT catalog #>> '{views,0,description}' FROM viewfold.versions`))
}

func TestAnIndexChangeOnlyChangesTheIndex(t *testing.T) {
	l := newLibrary(t)
	const indexes = `SELECT substring(indexdef FROM '\(.*\)') FROM pg_indexes WHERE indexname LIKE 'x\_%'`
	l.run("type: Book", "type: Book\n    indexes: [[title]]")
	assert.Equal(t, []string{"(title, id)"}, l.column(indexes))
	l.run("type: Book", "type: Book\n    indexes: [[price]]")
	assert.Equal(t, []string{"(price, id)"}, l.column(indexes))
	assert.Equal(t, []string{"1 live"}, l.roles())
}

func TestAChangeOfViewsIsBuiltFromTheTablesAfterRetention(t *testing.T) {
	l := newLibrary(t)
	loan := l.loanRecord(1, 3)
	l.send(l.bookRecord(1, "Emma", 5), loan)
	l.run()
	l.expire(1)
	l.send(l.bookRecord(2, "Kim", 7), loan)
	l.run(shouting...)
	assert.Equal(t, []string{"1 EMMA 5 3", "2 KIM 7"}, l.shelf())
	assert.Equal(t, []string{"1 previous", "2 live"}, l.roles())
}

func TestAViewThatFailsOnAStoredRowNamesItsKeyAndTheOldVersionStays(t *testing.T) {
	l := newLibrary(t)
	l.send(l.bookRecord(1, "Emma", 5), l.bookRecord(2, "Kim", 0), l.bookRecord(3, "Ulysses", 2))
	l.run()
	err := l.tryRun("price: books.price", "price: 10 / books.price")
	require.ErrorContains(t, err, "view books, key (2)")
	require.ErrorContains(t, err, "division by zero")
	assert.Equal(t, []string{"1 live", "2 building"}, l.roles())

	l.run("price: books.price", "price: 10 / nullif(books.price, 0)")
	assert.Equal(t, []string{"1 Emma 2", "2 Kim", "3 Ulysses 5"}, l.shelf())
	assert.Equal(t, []string{"1 previous", "3 live"}, l.roles())
}

func TestAnOldWorkerThatRestartsUndoesNothingAndNamesTheCommand(t *testing.T) {
	l := newLibrary(t)
	l.shelve(1, "Emma", 5)
	l.run()
	l.run(shouting...)
	l.shelve(2, "Kim", 7)
	l.run()
	assert.Equal(t, []string{"1 EMMA 5", "2 KIM 7"}, l.shelf())
	assert.Contains(t, l.log.String(), "projector deploy")

	require.NoError(t, versions.Deploy(l.ctx(), l.Env, l.define(), false))
	l.run(shouting...)
	assert.Equal(t, []string{"1 Emma 5", "2 Kim 7"}, l.shelf())
	assert.Equal(t, []string{"2 previous", "3 live"}, l.roles())
}

func TestWorkersOfTwoDefinitionsSettleOnTheNewOne(t *testing.T) {
	l := newLibrary(t)
	l.shelve(1, "Emma", 5)
	l.worker()
	l.await(shelfSQL, "1 Emma 5")
	stop := l.worker(slices.Concat(shouting, widePrices)...)
	l.await(shelfSQL, "1 EMMA 5")
	stop()
	l.shelve(2, "Kim", 1<<40)
	l.await(shelfSQL, "1 EMMA 5", "2 KIM 1099511627776")
	assert.Equal(t, []string{"1 previous", "2 live"}, l.roles())
}

func TestWorkersThatStartTogetherMakeOneVersion(t *testing.T) {
	l := newLibrary(t)
	l.send(l.bookRecord(1, "Emma", 5), l.loanRecord(1, 3))
	for range 3 {
		l.worker()
	}
	l.await(shelfSQL, "1 Emma 5 3")
	assert.Equal(t, []string{"1 live"}, l.roles())
}

func TestAMistakeInAViewDeploysNothing(t *testing.T) {
	l := newLibrary(t)
	require.ErrorContains(t, l.tryRun("books.title", "books.titel"), "library.yaml:24")
	assert.Empty(t, l.roles())
}

func TestAMissingTopicIsNamedAndAWorkerWaitsForIt(t *testing.T) {
	l := newLibrary(t)
	l.books += "-later"
	require.ErrorContains(t, l.tryRun(), l.books)
	l.worker()
	l.awaitLog("does not exist")
	require.NoError(t, l.Kafka.CreateTopic(l.ctx(), l.books, 1, nil))
	l.shelve(1, "Emma", 5)
	l.await(shelfSQL, "1 Emma 5")
}

func TestAVersionWithGoHandlersNeedsItsOwnProgram(t *testing.T) {
	l := newLibrary(t)
	handled := func(revision string, factor int64) []*views.Projection {
		projections := l.define()
		loans := &projections[0].Tables[1]
		projections[0].Revision, loans.Events = revision, nil
		loans.Handlers = []views.Handler{views.On("Lent", func(e struct{ Book, Days int64 }, rows views.Rows) error {
			rows.Add(views.Row{"book": e.Book, "days": e.Days * factor})
			return nil
		})}
		return projections
	}
	l.send(l.bookRecord(1, "Emma", 5), l.loanRecord(1, 3))
	once := versions.RunOptions{UntilCaughtUp: true}
	require.NoError(t, versions.Run(l.ctx(), l.Env, handled("a", 1), once))
	require.NoError(t, versions.Run(l.ctx(), l.Env, handled("b", 10), once))
	assert.Equal(t, []string{"1 Emma 5 30"}, l.shelf())

	l.lend(1, 1)
	_, err := versions.Rollback(l.ctx(), l.Env, "library", handled("b", 10), versions.RebuildOptions{})
	require.ErrorContains(t, err, `Go handlers of revision "a"`)
	_, err = versions.Rollback(l.ctx(), l.Env, "library", handled("a", 1), versions.RebuildOptions{})
	require.NoError(t, err)
	assert.Equal(t, []string{"1 Emma 5 4"}, l.shelf())
}

func TestAWorkerBuildsMoreProjectionsThanItHasConnections(t *testing.T) {
	t.Parallel()
	l := openLibrary(t, testenv.EmptyDatabaseURL(t)+"&pool_max_conns=5")
	l.shelve(1, "Emma", 5)
	var all []*views.Projection
	for i := range 12 {
		all = append(all, l.define("projection: library", "projection: branch"+strconv.Itoa(i))...)
	}
	require.NoError(t, versions.Run(l.ctx(), l.Env, all, versions.RunOptions{UntilCaughtUp: true}))
	assert.Equal(t, []string{"Emma"}, l.column(`SELECT title FROM branch11.books`))
}

func TestAViewOfPlainColumnsIsReadFromItsTableThroughItsIndexes(t *testing.T) {
	l := newLibrary(t)
	plain := []string{
		"    join:\n      loan: {table: loans, match: {book: books.id}}\n", "    indexes: [[cost]]\n    search: [name]\n",
		"title: books.title", "name: books.title", "price: books.price", "cost: books.price", "      days: loan.days\n", "",
	}
	l.shelve(1, "Emma", 5)
	l.run(plain...)
	l.shelve(2, "Sanditon", 3)
	l.run(plain...)
	assert.Equal(t, []string{"Sanditon", "Emma"}, l.column(`SELECT name FROM library.books ORDER BY cost`))
	assert.Equal(t, []string{"t_books", "t_loans"}, l.column(`SELECT tablename::text FROM pg_tables WHERE schemaname = 'viewfold_library_1' ORDER BY 1`))

	for _, clause := range []string{"ORDER BY cost, id", "WHERE " + catalog.SearchDocument("", []string{"name"}) + " @@ 'emma'"} {
		conn, err := l.DB.Acquire(l.ctx())
		require.NoError(t, err)
		plan, err := conn.Conn().PgConn().Exec(l.ctx(), "SET LOCAL enable_seqscan = off; EXPLAIN (FORMAT json) SELECT * FROM library.books "+clause).ReadAll()
		conn.Release()
		require.NoError(t, err)
		assert.Contains(t, string(plan[1].Rows[0][0]), `"Index Name": "x_books`, clause)
	}
	_, err := l.DB.Exec(l.ctx(), `DELETE FROM library.books`)
	assert.ErrorContains(t, err, "cannot delete from view")
}
