package query_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/viewfold/viewfold/internal/sqltext"
	"github.com/viewfold/viewfold/query"
)

// values lists, in ascending order, PostgreSQL's text for a value and the JSON that is served for it.
var values = []struct {
	sql, graphQL string
	pairs        []string
}{
	{"text", "String", []string{``, `""`, "a\t\"b\\\n", `"a\u0009\"b\\\n"`, `n\u0000`, `"n\\u0000"`, `null`, `"null"`, `z茶😀`, `"z茶😀"`}},
	{"boolean", "Boolean", []string{`f`, `false`, `t`, `true`}},
	{"smallint", "Int", []string{`-32768`, `-32768`, `32767`, `32767`}},
	{"integer", "Int", []string{`-2147483648`, `-2147483648`, `0`, `0`}},
	{"bigint", "BigInt", []string{`-9223372036854775808`, `"-9223372036854775808"`, `9007199254740992`, `"9007199254740992"`, `9007199254740993`, `"9007199254740993"`}},
	{"real", "Float", []string{`0.1`, `0.1`, `3.4e38`, `3.4e+38`, `NaN`, `"NaN"`}},
	{"double precision", "Float", []string{`-Infinity`, `"-Infinity"`, `5e-324`, `5e-324`, `0.30000000000000004`, `0.30000000000000004`, `Infinity`, `"Infinity"`, `NaN`, `"NaN"`}},
	{"numeric", "Decimal", []string{`-1.50`, `"-1.50"`, `-0.05`, `"-0.05"`, `0.000`, `"0.000"`, `1e-9`, `"0.000000001"`, `1e20`, `"100000000000000000000"`,
		`123456789012345678901.00012`, `"123456789012345678901.00012"`, `Infinity`, `"Infinity"`, `NaN`, `"NaN"`}},
	{"uuid", "UUID", []string{`A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11`, `"a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"`}},
	{"date", "Date", []string{`-infinity`, `"-infinity"`, `0044-03-15 BC`, `"-000043-03-15"`, `0001-02-29 BC`, `"0000-02-29"`, `1970-01-02`, `"1970-01-02"`, `12345-01-01`, `"+012345-01-01"`}},
	{"time", "Time", []string{`00:00:00.000001`, `"00:00:00.000001"`, `09:30`, `"09:30:00"`, `24:00`, `"24:00:00"`}},
	{"timestamp", "DateTime", []string{`1969-12-31 23:59:59.5`, `"1969-12-31T23:59:59.5Z"`, `infinity`, `"infinity"`}},
	{"timestamptz", "DateTime", []string{`-infinity`, `"-infinity"`, `2026-01-31 09:30:00.123456+02`, `"2026-01-31T07:30:00.123456Z"`, `infinity`, `"infinity"`}},
	{"interval", "Duration", []string{`-1.5 seconds`, `"PT-1.5S"`, `0`, `"PT0S"`, `1 day -2 hours`, `"P1DT-2H"`, `14 months 3 days 04:05:06`, `"P1Y2M3DT4H5M6S"`}},
	{"bytea", "Bytes", []string{``, `""`, `\x00ff`, `"AP8="`}},
	{"jsonb", "JSON", []string{`"\\u0000"`, `"\\u0000"`, `{"n": [9007199254740993, 1.10, null]}`, `{"n": [9007199254740993, 1.10, null]}`}},
}

func TestEachValueLeavesAndComesBackUnchanged(t *testing.T) {
	t.Parallel()
	db := newDatabase(t)
	db.exec(`DO $$ BEGIN EXECUTE format('ALTER DATABASE %I SET TimeZone = ''America/Los_Angeles''; ALTER DATABASE %1$I SET DateStyle = ''German, DMY'';
		ALTER DATABASE %1$I SET IntervalStyle = sql_standard', current_database()); END $$`)
	c := db.serve(query.Config{})
	for _, test := range values {
		samples := view("samples", "Sample", "id", fields("id integer!, v "+test.sql+", vs "+test.sql+"[]", nested("inner", "Inner", true, fields("v "+test.sql))))
		version := db.build(alone(samples), nil)
		count := len(test.pairs) / 2
		for i := range count {
			db.exec(fmt.Sprintf(`INSERT INTO v%d.samples SELECT %d, v, ARRAY[v, NULL], ARRAY[ROW(v)::v%[1]d."Inner"] FROM CAST(%[3]s AS %s) v`,
				version, i, sqltext.Literal(test.pairs[2*i]), test.sql))
		}
		db.swap("test", version)

		var ascending []row
		for i := range count {
			want := test.pairs[2*i+1]
			c.expect(fmt.Sprintf(`{"sample":{"v":%s,"vs":[%[1]s,null],"inner":[{"v":%[1]s}]}}`, want), fmt.Sprintf(`{ sample(id: %d) { v vs inner { v } } }`, i))
			found := c.ids(`query($v: `+test.graphQL+`!) { samples(where: {v: {eq: $v, in: [$v]}, vs: {contains: [$v]}, inner: {some: {v: {eq: $v}}}}) { nodes { id } } }`, `{"v": `+want+`}`)
			assert.Equal(t, fmt.Sprint(i), found, want)
			ascending = append(ascending, row{"id": float64(i)})
		}
		if test.sql != "jsonb" {
			assert.Equal(t, ascending, c.pager(&samples, row{"orderBy": row{"v": symbol("ASC")}}).walk(1, count, false), test.sql)
		}
		for function, suffix := range map[string]string{"sum": "Sum", "avg": "Avg", "min": "MinMax"} {
			if _, block, _ := strings.Cut(c.api.SDL(false), "type SampleAggregate"+suffix+" {\n"); strings.Contains(strings.Split(block, "}")[0], " v:") {
				assert.NotContains(t, c.data(`{ samples { aggregate { `+function+` { v } } } }`), `:null`)
			}
		}
	}
}

func TestBigNumbersNeverPassThroughAFloat(t *testing.T) {
	t.Parallel()
	db, c := serveFewBooks(t, query.Config{})
	db.exec(`INSERT INTO v1.books (id, copies) VALUES (9007199254740992, '{}'), (9007199254740993, '{}')`)
	for _, id := range []string{"9007199254740992", "9007199254740993"} {
		for _, written := range []string{id, `"` + id + `"`} {
			assert.Equal(t, id, c.ids(`{ book(id: `+written+`) { id } }`))
			assert.Equal(t, id, c.ids(`query($id: BigInt!) { book(id: $id) { id } }`, `{"id": `+written+`}`))
		}
	}
	c.refuses("BAD_USER_INPUT", "64-bit integer", `{ book(id: 9223372036854775808) { id } }`)
}

func TestAFilterFindsTheStoredFormOfU0000(t *testing.T) {
	t.Parallel()
	notes := view("notes", "Note", "id", fields("id integer!, text text, more jsonb"))
	c := newDatabase(t).deploy(contents{"notes": {{"id": 1, "text": "a\uFFFDb", "more": row{"k": "\uFFFD", "n": 1}}}}, alone(notes)).serve(query.Config{})
	assert.Equal(t, "1", c.ids(`{ notes(where: {text: {eq: "a\u0000b"}, more: {contains: {k: "\u0000"}}}) { nodes { id } } }`))
}

func TestSQLsOwnWordsAreFineAsNames(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("v", 62)
	odd := view(long, "Odd", "order", fields("order integer!, end text, Title text, t1 text", nested("select", "Inner", true, fields("n integer, t2 text"))))
	c := newDatabase(t).deploy(contents{long: {{"order": 1, "end": "e", "Title": "T", "t1": "x", "select": []row{{"t2": "y"}}}}}, alone(odd)).serve(query.Config{})
	c.expect(`{"all":{"nodes":[{"order":1,"end":"e","Title":"T","t1":"x"}]}}`,
		`{ all: `+long+`(where: {Title: {eq: "T"}, select: {some: {t2: {eq: "y"}}}}, orderBy: {end: DESC_NULLS_LAST}) { nodes { order end Title t1 } } }`)
}
