package sqlexpr

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// spell writes nodes out as a view does, with mark applied to each name.
func spell(nodes []Node, mark func(Node) string) (sql string) {
	for i, n := range nodes {
		if n.Spaced && i > 0 {
			sql += " "
		}
		switch n.Kind {
		case Name:
			sql += mark(n)
		case Brackets:
			sql += n.SQL + spell(n.Inner, mark) + map[string]string{"(": ")", "[": "]"}[n.SQL]
		case Call:
			sql += n.SQL + "(" + spell(n.Inner, mark) + ")"
		default:
			sql += n.SQL
		}
		if n.Within != nil {
			sql += " WITHIN GROUP (" + spell(n.Within, mark) + ")"
		}
		if n.Filter != nil {
			sql += " FILTER (WHERE " + spell(n.Filter, mark) + ")"
		}
	}
	return sql
}

var expressions = map[string]string{
	`a.b + "c.d"."e""f"`:                       `<a|b> + <c.d|e"f>`,
	`'a.b' || E'\'c' /* d */ || e -- f`:        `'a.b' || E'\'c' || <e>`,
	`a::double precision`:                      `<a>::double precision`,
	`cast(a AS numeric(4, 2))`:                 `cast(<a> AS numeric(4, 2))`,
	`interval '1' day + a`:                     `interval '1' day + <a>`,
	`extract(year from a)`:                     `extract('year' from <a>)`,
	`a AT TIME ZONE b`:                         `<a> AT TIME ZONE <b>`,
	`a IS NOT unknown AND NOT b`:               `<a> IS NOT unknown AND NOT <b>`,
	`CASE a WHEN b THEN t.end ELSE null END`:   `CASE <a> WHEN <b> THEN <t|end> ELSE null END`,
	`make_interval(days => days)`:              `make_interval(days => <days>)`,
	`ARRAY[a][b:c]`:                            `ARRAY[<a>][<b>:<c>]`,
	`f(a ORDER BY b DESC) filter (where c)`:    `f(<a> ORDER BY <b> DESC) FILTER (WHERE <c>)`,
	`mode() within group (order by a)`:         `mode() WITHIN GROUP (order by <a>)`,
	`a COLLATE "C" NOT BETWEEN 1e3 AND t.user`: `<a> COLLATE "C" NOT BETWEEN 1e3 AND <t|user>`,
}

func TestNamesAreFoundWhereValuesStand(t *testing.T) {
	for sql, want := range expressions {
		nodes, err := Parse(sql)
		require.NoError(t, err, sql)
		assert.Equal(t, want, spell(nodes, func(n Node) string { return "<" + strings.Join(n.Parts, "|") + ">" }))
	}
}

func TestWhatIsNotOneSteadyExpressionIsRefused(t *testing.T) {
	for sql, want := range map[string]string{
		" -- nothing":                "empty",
		"a, b":                       "comma",
		"a; b":                       "no place",
		"$1":                         "no place",
		"$$a$$":                      "no place",
		"'a":                         "not closed",
		`E'a\'`:                      "not closed",
		`E'a''b\'`:                   "not closed",
		"a /* b":                     "not closed",
		"a\x00":                      "U+0000",
		"(a":                         "missing",
		"a]":                         "too many",
		"exists (table t)":           "subqueries",
		"sum(a) over ()":             "window",
		"current_user":               "different answer",
		"a operator(pg_catalog.+) b": "OPERATOR()",
		strings.Repeat("(", 100):     "nest 64 deep",
		strings.Repeat("a", 20_001):  "the limit is 20000",
	} {
		_, err := Parse(sql)
		assert.ErrorContains(t, err, want, "%.40s", sql)
	}
}

// What is accepted must mean the same once it is written out, comments gone, inside brackets.
func FuzzParse(f *testing.F) {
	for sql := range expressions {
		f.Add(sql)
	}
	written := func(n Node) string { return n.SQL }
	f.Fuzz(func(t *testing.T, sql string) {
		nodes, err := Parse(sql)
		if err != nil || len(sql) > longest/2 || strings.Count(sql, "(")+strings.Count(sql, "[") >= deepest {
			return
		}
		wrapped := "(" + spell(nodes, written) + ")"
		again, err := Parse(wrapped)
		require.NoError(t, err, wrapped)
		require.Len(t, again, 1, wrapped)
		require.Equal(t, wrapped, spell(again, written))
	})
}
