package query_test

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/viewfold/viewfold/internal/catalog"
	"github.com/viewfold/viewfold/query"
)

const retitle = `UPDATE v1.books SET title = 'New' WHERE id = 1`

func (c client) after(events string) client { return c.with("Viewfold-After", events) }

func inboxID(topic, id string) string { return fmt.Sprintf("'%x'", catalog.InboxID(topic, []byte(id))) }

func remember(id string) string {
	return "INSERT INTO viewfold.inbox_1 VALUES (" + inboxID("books", id) + ", 0)"
}

// holdsUntil checks that requests wait, with no connection, until release brings their event.
func holdsUntil(t *testing.T, c client, release func(), headers ...string) {
	t.Helper()
	var waiting sync.WaitGroup
	compiled := c.metric("plans_compiled_total")
	// Each has a text of its own, so the count of plans tells when all have arrived.
	const each = 15
	for i := range each * len(headers) {
		waiting.Go(func() {
			got := c.after(headers[i%len(headers)]).ask(fmt.Sprint(firstBook, "#", i))
			assert.JSONEq(t, `{"data":{"book":{"title":"New"}}}`, got.body, headers[i%len(headers)])
		})
	}
	eventually(t, "all wait", func() bool { return c.metric("plans_compiled_total") >= compiled+each*len(headers) })
	eventually(t, "none holds a connection", func() bool { return c.metric("connections_in_use") == 0 })
	c.expect(`{"book":{"title":"Red Tea"}}`, firstBook)
	release()
	waiting.Wait()
}

var patient = query.Config{Limits: query.Limits{Wait: patience}}

func TestAQueryWaitsForItsWrite(t *testing.T) {
	t.Parallel()
	db, c := serveFewBooks(t, patient)
	db.commit()
	holdsUntil(t, c, func() { db.commit(retitle, remember("a:1")) }, "books:0:1", "event:a:1", "shelves:0:0, books:0:1")
}

func TestAWaitEndsWhenItsEventChangedNoRow(t *testing.T) {
	t.Parallel()
	db, c := serveFewBooks(t, patient)
	db.commit(remember("idle"))
	c.after("books:0:0, event:idle").expect(`{"book":{"title":"Red Tea"}}`, firstBook)
}

func TestAWaitOutlastsASwap(t *testing.T) {
	t.Parallel()
	db, c := serveFewBooks(t, patient)
	next := db.build(library()[0], fewBooks())
	db.exec(`UPDATE v3.books SET title = 'New'; UPDATE viewfold.offsets SET next_offset = 1 WHERE consumer = 3`)
	holdsUntil(t, c, func() { db.swap("library", next) }, "books:0:0")
}

func TestStaleSaysWhy(t *testing.T) {
	t.Parallel()
	db, c := serveFewBooks(t, query.Config{Limits: query.Limits{Wait: 20 * time.Millisecond}})
	db.commit(`UPDATE viewfold.offsets SET error = 'bad' WHERE topic = 'shelves'`,
		`INSERT INTO viewfold.dead_letters (consumer, topic, partition, "offset", record_time, headers, event_id, cause)
		VALUES (1, 'books', 0, 0, now(), '[]', `+inboxID("books", "bad")+`, 'private words')`)
	for header, reason := range map[string]string{
		"books:0:1": "BEHIND", "books:7:0": "BEHIND", "event:unseen": "BEHIND", "shelves:0:1": "STOPPED",
		"books:0:0": "PARKED", "event:bad": "PARKED", "boks:0:0": "NOT_TRACKED",
	} {
		got := c.after(header).ask(firstBook)
		got.failed(t, "STALE", header)
		assert.Contains(t, got.body, `"reason":"`+reason+`"`)
		assert.NotContains(t, got.body, "private")
	}
	for _, header := range []string{"books", "books:0:-1", "event:", ":0:0"} {
		c.after(header).refuses("BAD_REQUEST", "TOPIC:PARTITION:OFFSET or event:ID", firstBook)
	}
	c.after(numbered(17, "books:%d:%d,")).refuses("LIMIT_EXCEEDED", "more than 16", firstBook)

	// Only the projections that a query reads hold it up.
	c.after("reviews:0:5").data(firstBook)
	c.after("reviews:0:5").refuses("STALE", "not reached", `{ book(id: 1) { reviews { totalCount } } }`)
	for _, subscribe := range transports {
		subscribe(c.after("books:0:1"), "subscription"+firstBook).next().failed(t, "STALE", "not reached")
	}
}
