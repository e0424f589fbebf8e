package query_test

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/viewfold/viewfold/internal/catalog"
	"github.com/viewfold/viewfold/internal/sqltext"
	"github.com/viewfold/viewfold/query"
	"github.com/viewfold/viewfold/query/internal/auth"
	"github.com/viewfold/viewfold/query/internal/document"
	"github.com/viewfold/viewfold/query/internal/model"
	"github.com/viewfold/viewfold/query/internal/plan"
)

// blocks counts the pages that PostgreSQL touches for a query, under the worse of the two plans
// that a prepared statement may get. Unlike time, that is the same on every run.
func (d *database) blocks(p catalog.Projection, text string) (most int) {
	d.t.Helper()
	schema, err := model.New([]*model.Projection{{Projection: p, Version: 1}})
	require.NoError(d.t, err)
	doc, err := document.Parse(schema.AST, text, "", document.Limits{Tokens: 1000, Depth: 10, Aliases: 10, Rows: 1000})
	require.NoError(d.t, err)
	grants := new(auth.Caller).Grants(schema)
	compiled, err := plan.Compile(schema, doc, nil, grants)
	require.NoError(d.t, err)
	params, err := compiled.Bind(nil, grants)
	require.NoError(d.t, err)
	arguments := ""
	if len(params) > 0 {
		arguments = "(" + sqltext.Join(params, ", ", func(param []byte) string { return sqltext.Literal(string(param)) }) + ")"
	}

	pooled, err := d.pool.Acquire(d.t.Context())
	require.NoError(d.t, err)
	defer pooled.Release()
	conn := pooled.Conn().PgConn()
	_, err = conn.Prepare(d.t.Context(), "measured", compiled.Statement.SQL, compiled.Statement.Types)
	require.NoError(d.t, err)
	for _, mode := range []string{"force_custom_plan", "force_generic_plan"} {
		results, err := conn.Exec(d.t.Context(), "SET plan_cache_mode = "+mode+"; EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) EXECUTE measured"+arguments).ReadAll()
		require.NoError(d.t, err)
		var explained []struct{ Plan map[string]any }
		require.NoError(d.t, json.Unmarshal(results[1].Rows[0][0], &explained))
		most = max(most, int(as[float64](explained[0].Plan["Shared Hit Blocks"])+as[float64](explained[0].Plan["Shared Read Blocks"])))
	}
	require.NoError(d.t, conn.Deallocate(d.t.Context(), "measured"))
	require.Positive(d.t, most)
	return most
}

func TestPageTenThousandCostsAboutWhatPageOneDoes(t *testing.T) {
	t.Parallel()
	const size, depth = 20, 10_000 * 20
	loans := view("loans", "Loan", "id", fields("id integer!, due integer, note text"))
	loans.Search = []string{"note"}
	p := alone(loans)
	db := newDatabase(t).deploy(nil, p)
	// Ties run for many pages, a tenth of the rows are NULL, and the table is in neither order.
	db.exec(`INSERT INTO v1.loans SELECT n, nullif(n % 10, 0), CASE WHEN n = 5 THEN 'lost' END FROM generate_series(1, 250000) n ORDER BY hashint4(n);
		CREATE INDEX ON v1.loans (due, id); CREATE INDEX ON v1.loans USING gin (` + catalog.SearchDocument("", loans.Search) + `); ANALYZE`)
	c := db.serve(query.Config{})

	const selection = `{ nodes { id note } pageInfo { hasNextPage hasPreviousPage endCursor } }`
	for orderBy, sql := range map[string]string{
		"id: ASC": "id", "due: ASC": "due, id", "due: DESC": "due DESC, id DESC",
		"due: ASC_NULLS_FIRST": "due NULLS FIRST, id", "due: DESC_NULLS_LAST": "due DESC NULLS LAST, id DESC",
	} {
		id := db.number(fmt.Sprintf(`SELECT id FROM v1.loans ORDER BY %s OFFSET %d LIMIT 1`, sql, depth))
		cursor := *pageOf(t, c.data(fmt.Sprintf(`{ page: loans(orderBy: {%s}, where: {id: {eq: %d}}) %s }`, orderBy, id, selection))).PageInfo.EndCursor
		first := db.blocks(p, fmt.Sprintf(`{ loans(orderBy: {%s}, first: %d) %s }`, orderBy, size, selection))
		assert.Less(t, first, 4*size, orderBy)
		for _, window := range []string{"first: %d, after: %q", "last: %d, before: %q"} {
			deep := db.blocks(p, fmt.Sprintf(`{ loans(orderBy: {%s}, `+window+`) %s }`, orderBy, size, cursor, selection))
			assert.Less(t, deep, 3*first, "%s, %s", orderBy, window)
		}
	}
	assert.Less(t, db.blocks(p, `{ loans(search: "lost") { totalCount nodes { id } } }`), 4*size, "search uses its index")
}

func TestASortReadsLongValuesOnlyForThePage(t *testing.T) {
	t.Parallel()
	p := alone(view("notes", "Note", "id", fields("id integer!, rank integer, body text")))
	db := newDatabase(t).deploy(nil, p)
	db.exec(`ALTER TABLE v1.notes ALTER body SET STORAGE EXTERNAL;
		INSERT INTO v1.notes SELECT n, hashint4(n), repeat('x', 10000) FROM generate_series(1, 1000) n; ANALYZE`)
	assert.Less(t, db.blocks(p, `{ notes(orderBy: {rank: ASC}, first: 2) { nodes { body } } }`), 100)
}
