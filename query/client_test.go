package query_test

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/viewfold/viewfold/query"
)

const (
	// patience bounds waits for what must happen. No test rests on something being quick.
	patience = 30 * time.Second
	secret   = "a secret of thirty-two bytes or more"
)

// client talks to one server, with a set of headers.
type client struct {
	t      testing.TB
	api    *query.Server
	base   string
	header http.Header
	// drain ends the context that the server was made with.
	drain func()
}

func (d *database) serve(config query.Config) client {
	d.t.Helper()
	config.DatabaseURL = cmp.Or(config.DatabaseURL, d.url)
	config.Logger = cmp.Or(config.Logger, slog.New(slog.NewTextHandler(d.t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn})))
	ctx, drain := context.WithCancel(d.t.Context())
	api, err := query.New(ctx, config)
	require.NoError(d.t, err)
	server := httptest.NewServer(api)
	d.t.Cleanup(func() {
		drain()
		server.Close()
		api.Close()
	})
	return client{t: d.t, api: api, base: server.URL, header: http.Header{"Content-Type": {"application/json"}}, drain: drain}
}

func serveFewBooks(t testing.TB, config query.Config) (*database, client) {
	t.Helper()
	projections := library()
	if config.Auth.Enabled() {
		projections = guardedLibrary()
	}
	db := newDatabase(t).deploy(fewBooks(), projections...)
	return db, db.serve(config)
}

func (c client) with(name, value string) client {
	c.header = c.header.Clone()
	c.header.Set(name, value)
	return c
}

func (c client) as(claims jwt.MapClaims) client {
	return c.with("Authorization", "Bearer "+sign(c.t, claims))
}

func sign(t testing.TB, claims jwt.MapClaims) string {
	t.Helper()
	claims["exp"] = cmp.Or[any](claims["exp"], time.Now().Add(time.Hour).Unix())
	token, err := jwt.NewWithClaims(jwt.SigningMethodHS256, claims).SignedString([]byte(secret))
	require.NoError(t, err)
	return token
}

type response struct {
	Data   json.RawMessage
	Errors []struct {
		Message    string
		Locations  []struct{ Line, Column int }
		Extensions struct{ Code, Reason string }
	}
	status int
	header http.Header
	body   string
}

func (c client) open(ctx context.Context, method, path, body string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, c.base+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header = c.header.Clone()
	return http.DefaultClient.Do(request)
}

// do may be called from any goroutine.
func (c client) do(method, path, body string) (r response) {
	c.t.Helper()
	answer, err := c.open(c.t.Context(), method, path, body)
	if !assert.NoError(c.t, err) {
		return r
	}
	defer answer.Body.Close()
	text, err := io.ReadAll(answer.Body)
	assert.NoError(c.t, err)
	r.status, r.header, r.body = answer.StatusCode, answer.Header, string(text)
	if strings.Contains(r.header.Get("Content-Type"), "json") && r.header.Get("Content-Encoding") == "" {
		assert.NoError(c.t, json.Unmarshal(text, &r), r.body)
	}
	return r
}

// payload takes variables as JSON text, so that numbers keep their digits.
func payload(text string, variables ...string) string {
	quoted, _ := json.Marshal(text)
	return `{"query":` + string(quoted) + `,"variables":` + cmp.Or(append(variables, "null")...) + `}`
}

func (c client) ask(text string, variables ...string) response {
	c.t.Helper()
	return c.do(http.MethodPost, "/graphql", payload(text, variables...))
}

func (c client) data(text string, variables ...string) string {
	c.t.Helper()
	r := c.ask(text, variables...)
	require.Empty(c.t, r.Errors, "%s %s", text, variables)
	return string(r.Data)
}

// expect compares text, so the order of keys and each digit count.
func (c client) expect(want, text string, variables ...string) {
	c.t.Helper()
	assert.Equal(c.t, want, c.data(text, variables...), "%s %s", text, variables)
}

func (c client) refuses(code, words, text string, variables ...string) {
	c.t.Helper()
	c.ask(text, variables...).failed(c.t, code, words)
}

func (r response) failed(t testing.TB, code, words string) {
	t.Helper()
	if assert.NotEmpty(t, r.Errors, "expected %q, got %.200s", words, r.body) {
		assert.Equal(t, code, r.Errors[0].Extensions.Code, r.body)
		assert.Contains(t, r.Errors[0].Message, words)
		assert.Nil(t, r.Data)
	}
}

var idValue = regexp.MustCompile(`"id":"?([^",}]*)`)

// ids lists the values of the id fields in an answer.
func (c client) ids(text string, variables ...string) string {
	c.t.Helper()
	var ids []string
	for _, match := range idValue.FindAllStringSubmatch(c.data(text, variables...), -1) {
		ids = append(ids, match[1])
	}
	return strings.Join(ids, " ")
}

func (c client) metric(name string) int {
	c.t.Helper()
	match := regexp.MustCompile(`(?m)^viewfold_query_` + regexp.QuoteMeta(name) + ` (\d+)$`).FindStringSubmatch(c.do(http.MethodGet, "/metrics", "").body)
	require.NotNil(c.t, match, name)
	value, err := strconv.Atoi(match[1])
	require.NoError(c.t, err)
	return value
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(5 * time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "waited in vain until "+what)
	}
}
