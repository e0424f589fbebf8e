package cli_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/viewfold/viewfold/examples/shop"
	"github.com/viewfold/viewfold/internal/testenv"
	"github.com/viewfold/viewfold/views/versions"
)

// awkwardView has a keyword for a name, a tab and brackets inside a string, and a group.
const awkwardView = `
  tiers:
    type: Tier
    from: customers
    group_by: {group: "customers.tier || '\t(, FROM \"x\"'"}
    fields: {Size: count(*), newest: max(customers.id)}
`

func shopObjects(t *testing.T, db *pgxpool.Pool) []string {
	t.Helper()
	rows, _ := db.Query(t.Context(), `
		SELECT concat_ws(' ', c.oid::regclass, relkind, reloptions, relreplident, pg_get_indexdef(c.oid), pg_get_viewdef(c.oid),
		       (SELECT string_agg(concat_ws(' ', attname, atttypid::regtype, attnotnull), ', ' ORDER BY attnum) FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0))
		FROM pg_class c WHERE relnamespace::regnamespace::text IN ('shop', 'viewfold_shop_1') ORDER BY 1`)
	objects, err := pgx.CollectRows(rows, pgx.RowTo[string])
	require.NoError(t, err)
	return objects
}

func TestExplainPrintsAScriptThatMakesWhatAWorkerMakes(t *testing.T) {
	t.Parallel()
	c, file := newCluster(t), tempFile(t, "shop.yaml", shop.Definition("")+awkwardView)
	byHandURL, builtURL := testenv.EmptyDatabaseURL(t), testenv.DatabaseURL(t)
	byHand, built := testenv.Open(t, byHandURL), testenv.Open(t, builtURL)
	c.sendTraffic(t, 300)
	c.succeeds(t, "", "run", "--views", file, "--until-caught-up", "--database-url", builtURL)

	script := program{}.succeeds(t, "", "explain", "--views", file, "--database-url", byHandURL)
	t.Log("\n" + script)
	require.Empty(t, shopObjects(t, byHand), "explain changes nothing")
	_, err := byHand.Exec(t.Context(), script)
	require.NoError(t, err)
	require.NotEmpty(t, shopObjects(t, built))
	assert.Equal(t, shopObjects(t, built), shopObjects(t, byHand))
	assert.Contains(t, script, "'\t(, FROM \"x\"'")
	for line := range strings.Lines(script) {
		assert.LessOrEqual(t, len(line), 120, line)
	}

	var report []versions.Explanation
	require.NoError(t, json.Unmarshal([]byte(program{}.succeeds(t, "", "explain", "--views", file, "--database-url", builtURL, "--json")), &report))
	require.Len(t, report[0].Views, 3)
	for _, v := range report[0].Views {
		var stored, same int
		table := "TABLE viewfold_shop_1.v_" + v.Name
		require.NoError(t, built.QueryRow(t.Context(),
			"SELECT (SELECT count(*) FROM ("+table+") a), (SELECT count(*) FROM ("+table+" INTERSECT "+v.Select+") b)").Scan(&stored, &same))
		assert.Positive(t, stored, v.Name)
		assert.Equal(t, stored, same, v.Name)
	}
}

func TestExplainGivesTheLineOfAMistake(t *testing.T) {
	t.Parallel()
	file := tempFile(t, "shop.yaml", strings.Replace(shop.Definition(""), "orders.status", "orders.state", 1))
	assert.Regexp(t, `shop.yaml:\d+: .*"state"`, program{}.fails(t, "", "explain", "--views", file, "--database-url", testenv.EmptyDatabaseURL(t)))
}
