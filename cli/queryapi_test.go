package cli_test

import (
	"io"
	"net/http"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/viewfold/viewfold/internal/testenv"
)

// queryAPI is the command `query-api`, in the program's environment.
func (p program) queryAPI(t *testing.T, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), testenv.Binary(t, "cmd/query-api"), args...)
	cmd.Env = p
	return cmd
}

// servedAPI is a running `query-api`.
type servedAPI struct {
	*background
	url string
}

func (p program) serveAPI(t *testing.T, args ...string) servedAPI {
	t.Helper()
	running := start(t, p.queryAPI(t, append(args, "--listen", "127.0.0.1:0")...))
	running.awaitOutput(t, "url=http://")
	return servedAPI{running, regexp.MustCompile(`url=(\S+)`).FindStringSubmatch(running.String())[1] + "/graphql"}
}

func (s servedAPI) post(t *testing.T, query, header, value string) *http.Response {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, s.url, strings.NewReader(`{"query": "`+query+`"}`))
	require.NoError(t, err)
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set(header, value)
	request.Host = request.Header.Get("Host")
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	return response
}

func (s servedAPI) ask(t *testing.T, query, header, value string) string {
	t.Helper()
	response := s.post(t, query, header, value)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return string(body)
}

// notesProgram has a database with one view, whose rows belong to the tenants 7 and 007.
func notesProgram(t *testing.T) program {
	t.Helper()
	url := testenv.DatabaseURL(t)
	_, err := testenv.Open(t, url).Exec(t.Context(), `
		CREATE TABLE notes AS SELECT * FROM (VALUES (1, '7'), (2, '007')) v (id, tenant);
		INSERT INTO viewfold.consumers (name, kafka_group, state) VALUES ('desk', 'desk', 'running');
		INSERT INTO viewfold.versions (id, projection, number, definition, schema_name, catalog) VALUES (1, 'desk', 1, '{}', 'public',
			'{"name": "desk", "views": [{"name": "notes", "type": "Note", "table": "notes", "key": ["id"],
				"fields": [{"name": "id", "type": "integer", "notNull": true}, {"name": "tenant", "type": "text"}],
				"access": {"alternatives": [[{"field": "tenant", "claim": "org.id"}]]}}]}');
		INSERT INTO viewfold.projections (name, live) VALUES ('desk', 1)`)
	require.NoError(t, err)
	return program{"DATABASE_URL=" + url}
}

func TestQueryAPIServesEachKeyItsRows(t *testing.T) {
	t.Parallel()
	keys := tempFile(t, "keys.yaml", "\uFEFF# who may read\r\n\r\n- key: first-key-0123456789\r\n  claims: {org: {id: 007}}\r\n"+
		"- {key: other-key-0123456789, claims: {org.id: [7, 8]}}\r\n- key: blank-key-0123456789\r\n")
	api := notesProgram(t).serveAPI(t, "--api-keys", keys, "--max-depth", "3")
	for key, want := range map[string]string{"first": `[{"id":2}]`, "other": `[{"id":1}]`, "blank": `[]`, "wrong": "UNAUTHENTICATED"} {
		assert.Contains(t, api.ask(t, `{ notes { nodes { id } } }`, "X-API-Key", key+"-key-0123456789"), want)
	}
	assert.Contains(t, api.ask(t, `{ notes { edges { node { id } } } }`, "X-API-Key", "first-key-0123456789"), "more than 3 deep")
	assert.NotContains(t, api.String(), "0123456789")
}

func TestQueryAPIWithNoAuthenticationAnswersOnlyAsLocalhost(t *testing.T) {
	t.Parallel()
	p := notesProgram(t)
	private := p.serveAPI(t)
	for host, want := range map[string]string{"localhost:8080": "Query", "[::1]:8080": "Query", "api.example.com": "pass --public"} {
		assert.Contains(t, private.ask(t, `{ __typename }`, "Host", host), want)
	}
	private.awaitOutput(t, "shows no rows")
	assert.Contains(t, p.serveAPI(t, "--public").ask(t, `{ __typename }`, "Host", "api.example.com"), "Query")
}

func TestQueryAPIStopsCleanlyWithASubscriptionOpen(t *testing.T) {
	t.Parallel()
	api := notesProgram(t).serveAPI(t)
	events := api.post(t, `subscription { notes { totalCount } }`, "Accept", "text/event-stream")
	defer events.Body.Close()
	require.NoError(t, api.Process.Signal(syscall.SIGTERM))
	require.NoError(t, api.Wait(), api.String())
	assert.NotContains(t, api.String(), "dropping")
}

func TestQueryAPIPrintsTheSchema(t *testing.T) {
	t.Parallel()
	p := notesProgram(t)
	sdl, err := p.queryAPI(t, "schema").Output()
	require.NoError(t, err)
	assert.Contains(t, string(sdl), "type Note {\n  id: Int!\n")
	sdl, err = p.queryAPI(t, "schema", "--subgraph").Output()
	require.NoError(t, err)
	assert.Contains(t, string(sdl), `type Note @key(fields: "id")`)
}

func TestQueryAPIRefusesUnsafeOrWrongSettings(t *testing.T) {
	t.Parallel()
	p := program{"DATABASE_URL=" + testenv.DatabaseURL(t)}
	keys := func(text string) []string { return []string{"--api-keys", tempFile(t, "keys.yaml", text)} }
	for words, args := range map[string][]string{
		"or pass --public":                 {"--listen", ":0"},
		"--listen must be HOST:PORT":       {"--listen", "8080"},
		"--public means no authentication": {"--public", "--jwt-secret", "hush"},
		"use at least 32":                  {"--jwt-secret", "hush"},
		"set DATABASE_URL":                 {"--database-url", " "},
		"no view is live":                  {"schema"},
		"keys.yaml: expected a list":       keys("\n"),
		"line 2: expected a list":          keys("- key: a\n- hush\n"),
		"entry 2 repeats an earlier key":   keys("- key: hush\n- key: hush\n"),
		"an API key has 4 characters":      keys("- key: hush\n"),
		"the claim a cannot be read":       keys("- {key: hush, claims: {a: &a [*a]}}\n"),
	} {
		output, err := p.queryAPI(t, append([]string{"--listen", "127.0.0.1:0"}, args...)...).CombinedOutput()
		require.Error(t, err, words)
		assert.Contains(t, string(output), words)
		assert.NotContains(t, string(output), "hush")
	}
}
