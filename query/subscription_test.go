package query_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/viewfold/viewfold/query"
)

const (
	redTea   = `{"book":{"title":"Red Tea"}}`
	newTitle = `{"book":{"title":"New"}}`
)

func onEachTransport(t *testing.T, config query.Config, test func(t *testing.T, db *database, c client, subscribe func(string) stream)) {
	t.Helper()
	for name, subscribe := range transports {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db, c := serveFewBooks(t, config)
			test(t, db, c, func(text string) stream { return subscribe(c, text) })
		})
	}
}

func TestASubscriptionSendsOnlyChangedResults(t *testing.T) {
	t.Parallel()
	onEachTransport(t, query.Config{}, func(t *testing.T, db *database, c client, subscribe func(string) stream) {
		s := subscribe("subscription" + firstBook)
		s.expect(redTea)
		before := c.metric("subscription_statements_total")
		db.commit(`UPDATE v1.books SET price = 1`)
		eventually(t, "it has looked again", func() bool { return c.metric("subscription_statements_total") > before })
		db.commit(retitle)
		s.expect(newTitle)
		db.commit(`DELETE FROM v1.books`)
		s.expect(`{"book":null}`)
		s.close()
		eventually(t, "it is forgotten", func() bool { return c.metric("subscriptions") == 0 })
	})
}

func TestASubscriptionFollowsTheProjectionsThatItLinksTo(t *testing.T) {
	t.Parallel()
	db, c := serveFewBooks(t, query.Config{})
	s := overSSE(c, `subscription { books(where: {reviews: {some: {stars: {eq: 5}}}}) { nodes { id } } }`)
	s.expect(`{"books":{"nodes":[]}}`)
	db.exec(`UPDATE v2.reviews SET stars = 5; UPDATE viewfold.offsets SET commits = 1 WHERE consumer = 2`)
	s.expect(`{"books":{"nodes":[{"id":"1"}]}}`)
}

func TestASubscriptionSurvivesASwapAndALostConnection(t *testing.T) {
	t.Parallel()
	onEachTransport(t, query.Config{}, func(t *testing.T, db *database, _ client, subscribe func(string) stream) {
		s, doomed := subscribe("subscription"+firstBook), subscribe(`subscription { book(id: 1) { weight } }`)
		s.expect(redTea)
		doomed.next()
		db.cutConnections()
		db.commit(retitle)
		s.expect(newTitle)

		next := library()[0]
		next.Views[0].Fields[5].Name = "grams"
		db.deploy(fewBooks(), next).exec(`DROP SCHEMA v1 CASCADE`)
		s.expect(redTea)
		doomed.next().failed(t, "GRAPHQL_VALIDATION_FAILED", "weight")
		db.commit(`DELETE FROM v3.books`)
		s.expect(`{"book":null}`)
	})
}

func TestASlowSubscriberIsDroppedAndStallsNoOne(t *testing.T) {
	t.Parallel()
	onEachTransport(t, query.Config{Limits: query.Limits{SlowClient: 2 * time.Second}}, func(t *testing.T, db *database, c client, subscribe func(string) stream) {
		subscribe("subscription" + firstBook)
		reader := subscribe("subscription" + firstBook)
		reader.expect(redTea)
		n := 0
		eventually(t, "the one that does not read is dropped", func() bool {
			n++
			db.commit(fmt.Sprintf(`UPDATE v1.books SET title = %d || repeat('x', 500000) WHERE id = 1`, n))
			text, err := reader.read()
			require.NoError(t, err)
			require.Contains(t, text[:40], fmt.Sprintf(`"%dx`, n))
			return c.metric("slow_clients_dropped_total") == 1
		})
		eventually(t, "one is left", func() bool { return c.metric("subscriptions") == 1 })
	})
}

func TestAThousandSubscribersKeepUpAndShareTheirWork(t *testing.T) {
	t.Parallel()
	const subscribers, results, commits = 1000, 50, 100
	db, c := serveFewBooks(t, query.Config{})
	db.exec(`DELETE FROM v1.shelves; INSERT INTO v1.shelves (id, floor) SELECT generate_series(0, 49), 0`)
	var reading sync.WaitGroup
	for i := range subscribers {
		s := transports[[]string{"SSE", "WebSocket"}[i/results%2]](c, fmt.Sprintf(`subscription { shelf(id: %d) { floor } }`, i%results))
		reading.Go(func() {
			for last := -1; last < commits; {
				text, err := s.read()
				var floor int
				if err == nil {
					_, err = fmt.Sscanf(text, `{"data":{"shelf":{"floor":%d`, &floor)
				}
				if !assert.NoError(t, err, text) || !assert.Greater(t, floor, last) {
					return
				}
				last = floor
			}
		})
	}
	eventually(t, "all have subscribed", func() bool { return c.metric("subscriptions") == subscribers })
	before := c.metric("subscription_statements_total")
	traffic := time.NewTicker(10 * time.Millisecond)
	defer traffic.Stop()
	for range commits {
		<-traffic.C
		db.commit(`UPDATE v1.shelves SET floor = floor + 1`)
	}
	reading.Wait()
	assert.LessOrEqual(t, c.metric("subscription_statements_total")-before, results*(commits+2))
	assert.Zero(t, c.metric("slow_clients_dropped_total"))
}

func TestSubscriptionsAreCounted(t *testing.T) {
	t.Parallel()
	_, c := serveFewBooks(t, query.Config{Limits: query.Limits{Subscriptions: 1}})
	overWebSocket(c, "subscription"+firstBook).expect(redTea)
	overSSE(c, "subscription"+firstBook).next().failed(t, "LIMIT_EXCEEDED", "limit of 1 subscriptions")
	_, err := c.dial()
	require.ErrorContains(t, err, "503")
	c.expect(redTea, firstBook)
}

func TestShuttingDownEndsStreamsAndStillAnswersQueries(t *testing.T) {
	t.Parallel()
	_, c := serveFewBooks(t, query.Config{})
	socket, events := overWebSocket(c, "subscription"+firstBook), overSSE(c, "subscription"+firstBook)
	socket.expect(redTea)
	events.expect(redTea)
	c.drain()
	assert.Contains(t, socket.end(), "StatusGoingAway")
	assert.Equal(t, "EOF", events.end())
	assert.Equal(t, 503, c.do(http.MethodGet, "/readyz", "").status)
	c.expect(redTea, firstBook)
}

func TestOneSocketCarriesManyOperations(t *testing.T) {
	t.Parallel()
	db, c := serveFewBooks(t, query.Config{})
	s := c.connect()
	next := func(id, data string) string {
		return `{"type":"next","id":"` + id + `","payload":{"data":` + data + `}}`
	}
	s.send(subscribeMessage("query", firstBook))
	assert.Equal(t, next("query", redTea), s.receive())
	assert.JSONEq(t, `{"type":"complete","id":"query"}`, s.receive())
	s.send(subscribeMessage("bad", `subscription { book(id: 1) { id } shelf(id: 1) { id } }`))
	assert.Contains(t, s.receive(), "only one top level field")

	for i := range 100 {
		s.send(subscribeMessage(fmt.Sprint(i), "subscription"+firstBook))
	}
	s.send(subscribeMessage("one too many", "subscription"+firstBook))
	var answers strings.Builder
	for range 101 {
		answers.WriteString(s.receive())
	}
	assert.Contains(t, answers.String(), "100 operations at once")
	for i := range 99 {
		s.send(fmt.Sprintf(`{"type":"complete","id":"%d"}`, i))
	}
	s.send(`{"type":"ping"}`)
	assert.JSONEq(t, `{"type":"pong"}`, s.receive())
	db.commit(retitle)
	assert.Equal(t, next("99", newTitle), s.receive())
}

func TestBreakingTheProtocolClosesTheSocket(t *testing.T) {
	t.Parallel()
	db, c := serveFewBooks(t, withTokens)
	hello := `{"type":"connection_init","payload":{"headers":{"authorization":"Bearer ` + sign(t, row{}) + `"}}}`
	closes := func(c client, want websocket.StatusCode, messages ...string) {
		s, err := c.dial()
		require.NoError(t, err)
		for _, message := range messages {
			s.send(message)
		}
		for err == nil {
			_, err = s.read()
		}
		assert.Equal(t, want, websocket.CloseStatus(err), "%.80s: %v", messages, err)
	}
	longID := subscribeMessage(strings.Repeat("é", 200), "subscription"+firstBook)
	closes(c, 4400, `not JSON`)
	closes(c, 4400, `{"type":"start"}`)
	closes(c, 4400, hello, `{"type":"subscribe","id":"1"}`)
	closes(c, 4401, subscribeMessage("1", firstBook))
	closes(c, 4403, `{"type":"connection_init","payload":{"Authorization":"Bearer words"}}`)
	closes(c, 4409, hello, longID, longID)
	closes(c, 4429, hello, hello)
	closes(db.serve(query.Config{Limits: query.Limits{BodyBytes: 10}}), websocket.StatusMessageTooBig, hello)
	closes(db.serve(query.Config{Limits: query.Limits{SlowClient: time.Millisecond}}), 4408)
}
