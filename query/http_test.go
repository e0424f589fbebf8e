package query_test

import (
	"bufio"
	"compress/gzip"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/viewfold/viewfold/query"
)

const firstBook = `{ book(id: 1) { title } }`

func TestRequestsComeByGetAndPost(t *testing.T) {
	t.Parallel()
	_, c := serveFewBooks(t, query.Config{})
	const want = `{"data":{"book":{"title":"Red Tea"}}}`
	got := c.do(http.MethodGet, "/graphql?"+url.Values{
		"query": {`query A { __typename } query B($id: BigInt!) { book(id: $id) { title } }`}, "operationName": {"B"}, "variables": {`{"id": 1}`},
	}.Encode(), "")
	assert.JSONEq(t, want, got.body)
	assert.Equal(t, "no-store", got.header.Get("Cache-Control"))
	assert.JSONEq(t, want, c.do(http.MethodPost, "/graphql", "\uFEFF"+payload("\uFEFF# 茶\r\n\r\n"+firstBook)+"\r\n").body)
}

func TestMalformedRequestsGetTheirStatus(t *testing.T) {
	t.Parallel()
	_, c := serveFewBooks(t, query.Config{})
	post := func(c client, body string) response { return c.do(http.MethodPost, "/graphql", body) }
	for _, test := range []struct {
		response
		want  int
		words string
	}{
		{post(c, `{"query"`), 400, "the body is not JSON"},
		{post(c, `[]`), 400, "must be one JSON object"},
		{post(c, `{} {}`), 400, "goes on after"},
		{post(c, `{}`), 400, "has no query"},
		{post(c, `{"query": "{a}", "variables": "{}"}`), 400, "variables cannot be a JSON string"},
		{post(c, `{"extensions": {"persistedQuery": {}}}`), 200, "PersistedQueryNotSupported"},
		{post(c.with("Content-Type", "text/plain"), payload(firstBook)), 415, "Content-Type: application/json"},
		{post(c.with("Accept", "text/csv"), payload(firstBook)), 406, "accept application/"},
		{post(c, payload("subscription"+firstBook)), 400, "needs a WebSocket"},
		{c.do(http.MethodPut, "/graphql", ""), 405, "use GET or POST"},
		{c.do(http.MethodGet, "/graphql?query=%zz", ""), 400, "not URL-encoded"},
	} {
		assert.Equal(t, test.want, test.status, test.words)
		test.failed(t, "BAD_REQUEST", test.words)
	}
	assert.Equal(t, 200, c.ask(`{ nothing }`).status)
	assert.Equal(t, 400, c.with("Accept", "application/graphql-response+json").ask(`{ nothing }`).status)
	assert.Equal(t, 2, c.metric(`errors_total{code="GRAPHQL_VALIDATION_FAILED"}`))
}

func TestLargeAnswersAreCompressed(t *testing.T) {
	t.Parallel()
	_, c := serveFewBooks(t, query.Config{})
	const text = `{ _service { sdl } }`
	packed := c.with("Accept-Encoding", "gzip").ask(text)
	require.Equal(t, "gzip", packed.header.Get("Content-Encoding"))
	reader, err := gzip.NewReader(strings.NewReader(packed.body))
	require.NoError(t, err)
	unpacked, err := io.ReadAll(reader)
	require.NoError(t, err)
	assert.Equal(t, c.with("Accept-Encoding", "identity").ask(text).body, string(unpacked))
}

func TestOtherSitesAreKeptOutUnlessListed(t *testing.T) {
	t.Parallel()
	db, closed := serveFewBooks(t, query.Config{})
	listed := db.serve(query.Config{Origins: []string{"https://*.example.com"}})
	for _, test := range []struct {
		client
		origin  string
		allowed bool
	}{
		{closed, "https://app.example.com", false}, {listed, "https://app.example.com", true},
		{listed, "http://app.example.com", false}, {listed, "https://example.org", false},
	} {
		c := test.with("Origin", test.origin)
		preflight := c.with("Access-Control-Request-Method", "POST").with("Access-Control-Request-Headers", "authorization,viewfold-after").do(http.MethodOptions, "/graphql", "")
		assert.Equal(t, test.allowed, preflight.header.Get("Access-Control-Allow-Origin") != "", test.origin)
		assert.Equal(t, test.allowed, c.ask(firstBook).header.Get("Access-Control-Allow-Origin") != "", test.origin)
		_, err := c.dial()
		assert.Equal(t, test.allowed, err == nil, "WebSocket from %s: %v", test.origin, err)
	}
}

func TestGraphiQLIsShownOnlyWhenAskedFor(t *testing.T) {
	t.Parallel()
	db, plain := serveFewBooks(t, query.Config{})
	browse := func(c client) string {
		return c.with("Accept", "text/html,*/*;q=0.8").do(http.MethodGet, "/graphql", "").body
	}
	assert.Contains(t, browse(plain), "has no query")
	page := browse(db.serve(query.Config{GraphiQL: true}))
	assert.Contains(t, page, "GraphiQL")
	assert.Equal(t, strings.Count(page, `"https://`), strings.Count(page, `integrity="sha384-`), "each file is pinned")
}

func TestABodyThatStallsIsGivenUp(t *testing.T) {
	t.Parallel()
	_, c := serveFewBooks(t, query.Config{Limits: query.Limits{SlowClient: 50 * time.Millisecond}})
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", strings.TrimPrefix(c.base, "http://"))
	require.NoError(t, err)
	defer conn.Close()
	require.NoError(t, conn.SetDeadline(time.Now().Add(patience)))
	_, err = fmt.Fprint(conn, "POST /graphql HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: 99\r\n\r\n{")
	require.NoError(t, err)
	status, err := bufio.NewReader(conn).ReadString('\n')
	require.NoError(t, err)
	assert.Contains(t, status, "408")
}

func TestBadSettingsAreRefusedAtStart(t *testing.T) {
	t.Parallel()
	db := newDatabase(t)
	for words, config := range map[string]query.Config{
		"the limit Rows is -1":        {Limits: query.Limits{Rows: -1}},
		"no path or final slash":      {Origins: []string{"https://app.example.com/"}},
		"use at least 32":             {Auth: query.Auth{JWTSecret: "short"}},
		"use at least 16":             {Auth: query.Auth{APIKeys: map[string]map[string]any{"short": nil}}},
		"an issuer and an audience":   {Auth: query.Auth{JWKSURL: "unused"}},
		"either a JWKS URL or a secr": {Auth: query.Auth{Issuer: "someone"}},
	} {
		config.DatabaseURL = db.url
		_, err := query.New(t.Context(), config)
		require.ErrorContains(t, err, words)
	}
}
