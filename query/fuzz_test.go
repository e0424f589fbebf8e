package query_test

import (
	"encoding/base64"
	"encoding/json"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/viewfold/viewfold/query"
)

// soundly checks that whatever a client sends, it gets JSON, and no error that blames the server.
func soundly(t *testing.T, api *query.Server, body, after string) {
	t.Helper()
	request := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/graphql", strings.NewReader(body))
	request.Header = http.Header{"Content-Type": {"application/json"}, "Viewfold-After": {after}}
	answer := httptest.NewRecorder()
	api.ServeHTTP(answer, request)
	require.True(t, json.Valid(answer.Body.Bytes()), answer.Body.String())
	require.Less(t, answer.Code, 500, answer.Body.String())
}

var fuzzed = query.Config{Logger: slog.New(slog.DiscardHandler), Limits: query.Limits{Wait: time.Microsecond}}

func FuzzRequest(f *testing.F) {
	_, c := serveFewBooks(f, fuzzed)
	o := newOracle(f, c.api.SDL(false), nil)
	for seed := range uint64(20) {
		g := newGenerator(o, seed, seed)
		f.Add(g.query(), toJSON(f, g.variables), "")
	}
	f.Add(entities, `{"r": [{"__typename": "Review", "bookId": 1, "reader": "ann"}]}`, "")
	f.Add(`{ _entities(representations: {__typename: "Book", id: 1}) { ... on _Entity { __typename } } }`, `{}`, "")
	f.Add(`query($n: String! = "Book") { __type(name: $n) { fields(includeDeprecated: true) { args { type { name } } } } }`, `null`, "")
	f.Add(`query($n: Int = 1) { books(first: $n, where: {id: {in: [$n]}}) { totalCount } }`, `{"n": null}`, "")
	f.Add(firstBook, `{}`, "books:0:1, event:\x00")
	f.Fuzz(func(t *testing.T, text, variables, after string) { soundly(t, c.api, payload(text, variables), after) })
}

func FuzzCursor(f *testing.F) {
	_, c := serveFewBooks(f, fuzzed)
	p := c.pager(&library()[0].Views[0], row{"orderBy": symbol("[{price: DESC}, {addedAt: ASC}, {cover: {color: ASC}}]")})
	for _, edge := range p.read(row{}).Edges {
		inside, err := base64.RawURLEncoding.DecodeString(edge.Cursor)
		require.NoError(f, err)
		f.Add(inside)
	}
	f.Fuzz(func(t *testing.T, inside []byte) {
		soundly(t, c.api, payload(p.text, toJSON(t, row{"after": base64.RawURLEncoding.EncodeToString(inside)})), "")
	})
}
