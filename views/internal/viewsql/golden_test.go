package viewsql

import (
	"flag"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/viewfold/viewfold/internal/testenv"
	"github.com/viewfold/viewfold/views"
	"github.com/viewfold/viewfold/views/internal/fold"
)

var update = flag.Bool("update", false, "rewrite the golden file")

func TestMain(m *testing.M) { testenv.Main(m) }

func TestTheShopsSQL(t *testing.T) {
	projections, err := views.Load("../../../examples/shop/shop.yaml")
	require.NoError(t, err)
	f, err := fold.Compile(projections[0], "shop")
	require.NoError(t, err)
	conn, err := testenv.Database(t).Acquire(t.Context())
	require.NoError(t, err)
	defer conn.Release()
	vs, err := Compile(t.Context(), conn.Conn(), projections[0], f, "shop")
	require.NoError(t, err)

	var text string
	clause := regexp.MustCompile(` (FROM|LEFT JOIN|JOIN|WHERE|LATERAL|GROUP BY|ORDER BY|ARRAY\(SELECT) `)
	section := func(title string, statements ...string) {
		if len(statements) > 0 {
			text += "-- " + title + "\n" + clause.ReplaceAllString(strings.Join(statements, ";\n"), "\n    $1 ") + ";\n\n"
		}
	}
	section("Tables", f.DDL()...)
	section("Views", vs.DDL...)
	section("Indexes", each(vs.Indexes, func(i Index) string { return i.Create(false) })...)
	for _, v := range vs.All {
		keys := keysFrom(v.relation, "unnest($1)")
		section(v.Name+": its meaning", v.Select())
		section(v.Name+": in bulk", append(v.FillHelpers(), v.insertAll())...)
		if v.FillsByKey() {
			grouped, _ := v.FillByKey([]string{"1", "2"}, 1)
			section(v.Name+": in bulk, by key", grouped)
		}
		for _, r := range v.routes {
			if r.copy != nil {
				section(v.Name+": a change to "+r.name, r.copy(v.marker(r.source)(&fold.Change{})))
			} else if r.direct == nil {
				section(v.Name+": the rows that show a change to "+r.name, r.sql)
			}
		}
		section(v.Name+": new, changed and deleted rows", v.insert(keys), v.update(keys, v.fields[1:2]), deleteKeys(v.relation, keys))
	}
	const golden = "testdata/shop.sql"
	if *update {
		require.NoError(t, os.WriteFile(golden, []byte(text), 0o600))
	}
	want, err := os.ReadFile(golden)
	require.NoError(t, err)
	assert.Equal(t, string(want), text, "if the change is meant, run this test with -update")
}
