package query_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/viewfold/viewfold/query"
)

func numbered(count int, format string) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, format, i, i+1)
	}
	return text.String()
}

func TestLimitsHoldByDefault(t *testing.T) {
	t.Parallel()
	_, c := serveFewBooks(t, query.Config{})
	wrap := func(open, core, end string, n int) string {
		return strings.Repeat(open, n) + core + strings.Repeat(end, n)
	}
	doubling := func(typeName, body string) string {
		return numbered(40, " fragment F%d on "+typeName+" "+body) + " fragment F40 on " + typeName + " { __typename }"
	}
	const filtered = `query($w: BookFilter) { books(where: $w) { totalCount } }`
	for _, test := range [][3]string{
		{"larger than 1048576 bytes", strings.Repeat(" ", 1<<20) + firstBook},
		{"more than 10000 tokens", wrap("{ a", "", "}", 100_000)},
		{"nested more than 15 deep", "{ book(id: 1) " + wrap("{ shelf { books(first: 1) { nodes ", "{ id }", "}}}", 5) + "}"},
		{"where is nested more than 15 deep", "{ books(where: " + wrap("{not: ", "{}", "}", 15) + ") { totalCount } }"},
		{"nested more than 15 deep", filtered, `{"w": ` + wrap(`{"not": `, "{}", "}", 5000) + "}"},
		{"more than 10000 objects", filtered, `{"w": {"or": [{}` + strings.Repeat(",{}", 10_000) + "]}}"},
		{"more than 10000 fields", "{" + numbered(50, "a%d: book(id: %d) { ...F } ") + "} fragment F on Book {" + strings.Repeat(" id", 300) + "}"},
		{"refer to each other too often", numbered(700, "query Q%d_%d { ...F } ") + "fragment F on Query {" + strings.Repeat(" nothing", 5000) + "}"},
		{"longer than 256 characters", "{" + strings.Repeat("a", 900_000) + "}"},
		{"more than 100 aliases", "{" + numbered(101, "a%d: book(id: %d) { id } ") + "}"},
		{"more than 100000 rows", `{ shelves(first: 1000) { nodes { books(first: 100) { nodes { id } } } } }`},
		{"more than 100000 rows", `query($r: [_Any!]!) { _entities(representations: $r) { ... on Shelf { books(first: 1000) { nodes { id } } } } }`,
			`{"r": [{"__typename": "Shelf", "id": 1}` + strings.Repeat(`, {"__typename": "Shelf", "id": 1}`, 100) + "]}"},
		{"nested more than 15 deep", "{ book(id: 1) { ...F0 } }" + doubling("Book", "{ reviews(first: 1) { nodes { book { ...F%[2]d } } edges { node { book { ...F%[2]d } } } } }")},
		{"more than 100 aliases", `{ __type(name: "Book") { ...F0 } }` + doubling("__Type", "{ ofType { ...F%[2]d } of: ofType { ...F%[2]d } }")},
	} {
		c.refuses("LIMIT_EXCEEDED", test[0], test[1], test[2])
	}
	assert.Equal(t, "1", c.ids("{ book(id: 1) {"+strings.Repeat(" id", 9000)+" } }"))
}

func TestAliasesCannotBlowUpAnAnswer(t *testing.T) {
	t.Parallel()
	_, c := serveFewBooks(t, query.Config{Limits: query.Limits{ResponseBytes: 1000}})
	repeated := func(times int) string { return "{ books {" + numbered(times, " a%d_%d: nodes { title }") + " } }" }
	c.data(repeated(2))
	c.refuses("LIMIT_EXCEEDED", "larger than 1000 bytes", repeated(50))
}

func TestThePlanCacheIsBounded(t *testing.T) {
	t.Parallel()
	_, c := serveFewBooks(t, query.Config{Limits: query.Limits{Plans: 5}})
	// More statements than one connection keeps prepared, and then the same ones again.
	for n := range 400 {
		assert.Equal(t, "1 2", c.ids(fmt.Sprintf(`{ shelves(first: %d) { nodes { id } } }`, 2+n%200)))
	}
	assert.Equal(t, 5, c.metric("plans"))
}

func TestASlowStatementTimesOut(t *testing.T) {
	t.Parallel()
	db, c := serveFewBooks(t, query.Config{Limits: query.Limits{Statement: 300 * time.Millisecond}})
	db.lock("v1.books")
	c.refuses("TIMEOUT", "longer than 300ms", firstBook)
	eventually(t, "the statement has ended", func() bool { return db.waitingForLocks() == 0 })
}

func TestAClientThatLeavesCancelsItsStatement(t *testing.T) {
	t.Parallel()
	db, c := serveFewBooks(t, query.Config{Limits: query.Limits{Statement: time.Hour}})
	db.lock("v1.books")
	ctx, leave := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() {
		_, err := c.open(ctx, http.MethodPost, "/graphql", payload(firstBook))
		ended <- err
	}()
	eventually(t, "the statement waits", func() bool { return db.waitingForLocks() == 1 })
	leave()
	require.ErrorIs(t, <-ended, context.Canceled)
	eventually(t, "the statement has ended", func() bool { return db.waitingForLocks() == 0 })
}
