package query_test

import (
	"fmt"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/viewfold/viewfold/internal/testenv"
	"github.com/viewfold/viewfold/query"
)

func TestTheAPIMayStartBeforeTheFirstBuild(t *testing.T) {
	t.Parallel()
	unmigrated := openDatabase(t, testenv.EmptyDatabaseURL(t)).serve(query.Config{})
	unmigrated.refuses("UNAVAILABLE", "no view is live yet", firstBook)

	db := newDatabase(t)
	c := db.serve(query.Config{})
	assert.Equal(t, 200, c.do(http.MethodGet, "/healthz", "").status)
	assert.Equal(t, 503, c.do(http.MethodGet, "/readyz", "").status)
	db.deploy(fewBooks(), library()[0])
	c.expect(redTea, firstBook)
	assert.Equal(t, 200, c.do(http.MethodGet, "/readyz", "").status)

	const linked = `{ book(id: 1) { reviews { totalCount } } }`
	c.refuses("GRAPHQL_VALIDATION_FAILED", "reviews", linked)
	db.deploy(fewBooks(), library()[1])
	c.expect(`{"book":{"reviews":{"totalCount":2}}}`, linked)
}

func TestAViewWhoseNameIsTakenIsLeftOut(t *testing.T) {
	t.Parallel()
	db := newDatabase(t).deploy(fewBooks(), library()[0], alone(view("tomes", "Book", "id", fields("id integer!"))))
	assert.Equal(t, []string{"library.books", "library.shelves", "library.stocks"}, db.serve(query.Config{}).api.Views())
}

// during calls check from several clients, over and over, while change is called some number of times.
func during(t *testing.T, changes int, change func(n int), check func()) {
	t.Helper()
	var done atomic.Bool
	var checks atomic.Int64
	var clients sync.WaitGroup
	defer clients.Wait()
	defer done.Store(true)
	for range 3 {
		clients.Go(func() {
			for !done.Load() && !t.Failed() {
				check()
				checks.Add(1)
			}
		})
	}
	for n := range changes {
		change(n)
		goal := checks.Load() + 10
		eventually(t, "the clients have asked again", func() bool { return checks.Load() > goal || t.Failed() })
	}
}

// swapsUnderLoad turns a field from integer to bigint and back. Each old version is emptied, and then dropped.
func swapsUnderLoad(t *testing.T, db *database, c client) {
	t.Helper()
	deploy := func(n int) {
		counters := alone(view("counters", "Counter", "id", fields("id "+[]string{"integer!", "bigint!"}[n%2])))
		version := db.build(counters, contents{"counters": {{"id": 7}}})
		db.swap("test", version)
		if n > 0 {
			db.exec(fmt.Sprintf("DELETE FROM v%d.counters", version-1))
			db.exec(fmt.Sprintf("DROP SCHEMA v%d CASCADE", version-1))
		}
	}
	deploy(0)
	during(t, 8, func(n int) { deploy(n + 1) }, func() {
		assert.Regexp(t, `^{"data":{"counter":{"id":"?7"?}}}$`, c.ask(`query($id: Int!) { counter(id: $id) { id } }`, `{"id": 7}`).body)
	})
}

func TestNoClientNoticesASwap(t *testing.T) {
	t.Parallel()
	db := newDatabase(t)
	swapsUnderLoad(t, db, db.serve(query.Config{}))
}

func TestAnAnswerComesFromOneSnapshot(t *testing.T) {
	t.Parallel()
	db, c := serveFewBooks(t, query.Config{})
	step := func(n int) {
		db.commit(fmt.Sprintf(`UPDATE v1.shelves SET floor = %d; UPDATE v1.books SET weight = %[1]d`, n))
	}
	step(0)
	during(t, 40, step, func() {
		got := c.ask(`{ shelf(id: 1) { n: floor } book(id: 3) { n: weight shelf { n: floor } } }`).body
		var a, b, linked int
		_, err := fmt.Sscanf(got, `{"data":{"shelf":{"n":%d},"book":{"n":%d,"shelf":{"n":%d}}}}`, &a, &b, &linked)
		assert.True(t, err == nil && a == b && b == linked, got)
	})
}

func TestAQueryOutlivesALostConnection(t *testing.T) {
	t.Parallel()
	db, c := serveFewBooks(t, query.Config{})
	c.expect(redTea, firstBook)
	db.cutConnections()
	c.expect(redTea, firstBook)
}

func TestAReplicaServesAReadOnlyRole(t *testing.T) {
	t.Parallel()
	primaryURL, replicaURL := testenv.Replica(t)
	db, replica := openDatabase(t, primaryURL).deploy(fewBooks(), library()...), openDatabase(t, replicaURL)
	change := func(sql string) {
		db.exec(sql)
		written := db.number(`SELECT (pg_current_wal_lsn() - '0/0')::bigint`)
		eventually(t, "the replica has it", func() bool { return replica.number(`SELECT (pg_last_wal_replay_lsn() - '0/0')::bigint`) >= written })
	}
	change(`CREATE ROLE reader LOGIN`)
	address, err := url.Parse(replicaURL)
	require.NoError(t, err)
	address.User = url.User("reader")
	config := patient
	config.DatabaseURL = address.String()
	_, err = query.New(t.Context(), config)
	require.ErrorContains(t, err, "viewfold.grant_reader")

	change(`SELECT viewfold.grant_reader('reader')`)
	c := db.serve(config)
	s := overWebSocket(c, "subscription"+firstBook)
	s.expect(redTea)
	replica.exec(`SELECT pg_wal_replay_pause()`)
	eventually(t, "replay has paused", func() bool {
		return replica.number(`SELECT (pg_get_wal_replay_pause_state() = 'paused')::integer`) == 1
	})
	db.commit(retitle, remember("1"))
	holdsUntil(t, c, func() { replica.exec(`SELECT pg_wal_replay_resume()`) }, "books:0:0", "event:1")
	s.expect(newTitle)
}
