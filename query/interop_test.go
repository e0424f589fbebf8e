//go:build interop

package query_test

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/viewfold/viewfold/query"
)

// node prepares a script of testdata/graphql, which needs `npm install` there.
func (c client) node(script string, args ...string) *exec.Cmd {
	ctx, _ := c.bounded()
	cmd := exec.CommandContext(ctx, "node", append([]string{"../testdata/graphql/" + script, c.base + "/graphql"}, args...)...)
	cmd.Env, cmd.Stderr = append(os.Environ(), "APOLLO_TELEMETRY_DISABLED=true"), c.t.Output()
	return cmd
}

func (c client) nodeOutput(script string, args ...string) []byte {
	c.t.Helper()
	output, err := c.node(script, args...).Output()
	require.NoError(c.t, err)
	return bytes.TrimSpace(output)
}

func TestTheGraphQLOverHTTPAuditPasses(t *testing.T) {
	t.Parallel()
	_, c := serveFewBooks(t, query.Config{})
	var results []struct{ Name, Status, Reason string }
	require.NoError(t, json.Unmarshal(c.nodeOutput("audit.js"), &results))
	require.Greater(t, len(results), 50)
	for _, result := range results {
		assert.Equal(t, "ok", result.Status, "%s: %s", result.Name, result.Reason)
	}
}

func TestGraphQLJSBuildsTheSDLsSchemaFromIntrospection(t *testing.T) {
	t.Parallel()
	everyType := view("samples", "Sample", "id", fields("id integer!"))
	for _, value := range values {
		name := strings.Fields(value.sql)[0]
		everyType.Fields = append(everyType.Fields, fields(name+" "+value.sql+", many_"+name+" "+value.sql+"[]")...)
	}
	c := newDatabase(t).deploy(nil, append(library(), alone(everyType))...).serve(query.Config{})
	var printed []string
	require.NoError(t, json.Unmarshal(c.nodeOutput("introspect.js", c.api.SDL(false)), &printed))
	assert.Equal(t, printed[1], printed[0])
	assert.Contains(t, printed[0], "type Book {")
}

func TestTheGraphQLWSAndSSEClientsSubscribe(t *testing.T) {
	t.Parallel()
	for _, library := range []string{"graphql-ws", "graphql-sse"} {
		db, c := serveFewBooks(t, withTokens)
		cmd := c.node("subscribe.js", library, "subscription"+firstBook, sign(t, row{"tenant": "acme"}))
		output, err := cmd.StdoutPipe()
		require.NoError(t, err)
		require.NoError(t, cmd.Start())
		lines := bufio.NewReader(output)
		s := stream{t: t, read: func() (string, error) { return lines.ReadString('\n') }}
		s.expect(redTea)
		db.commit(retitle)
		s.expect(newTitle)
		assert.Equal(t, io.EOF.Error(), s.end())
		require.NoError(t, cmd.Wait())
	}
}

func TestApollosGatewayJoinsViewsWithAnotherSubgraph(t *testing.T) {
	t.Parallel()
	_, c := serveFewBooks(t, query.Config{})
	assert.JSONEq(t, `{"data": {
		"basket": [{"title": "100% Rye", "shelf": {"label": "grains"}}, {"title": "Red Tea", "shelf": {"label": "drinks"}}],
		"books": {"nodes": [{"title": "Zebra Tea", "delivery": "in 4 days"}]}}}`,
		string(c.nodeOutput("gateway.js", `{ basket { title shelf { label } } books(last: 1) { nodes { title delivery } } }`)))
}
