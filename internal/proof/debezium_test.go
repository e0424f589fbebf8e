//go:build proof

package proof

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"

	"github.com/viewfold/viewfold/internal/testenv"
	"github.com/viewfold/viewfold/schema"
)

// A sourceColumn has a type at the source and one in the view. If they differ, the source's value
// is cast, or goes through the expression as.
type sourceColumn struct {
	source, view, as string
	values           []string
	// unmarked is a large value for which Debezium has no placeholder. It writes NULL.
	unmarked string
}

// Large values are 4,000 bytes or more that do not compress, so PostgreSQL keeps them out of the row.
const series = " FROM generate_series(1, 1000) n)"

var sourceColumns = []sourceColumn{
	{source: "boolean", values: []string{"true", "false"}},
	{source: "smallint", values: []string{"-32768", "32767"}},
	{source: "integer", values: []string{"-2147483648", "2147483647"}},
	{source: "bigint", values: []string{"-9223372036854775808", "9007199254740993"}},
	{source: "oid", view: "bigint", values: []string{"4294967295"}},
	{source: "real", values: []string{"0.1", "'NaN'", "'-Infinity'", "3.4028235e38", "1e-45"}},
	{source: "double precision", values: []string{"0.1", "'NaN'", "'Infinity'", "1.7976931348623157e308", "5e-324"}},
	{source: "numeric(12,2)", view: "numeric", values: []string{"-1.50", "1.28", "0", "9999999999.99"}},
	{source: "numeric(60)", view: "numeric", values: []string{"-1e59", "7"}},
	{source: "numeric", as: "trim_scale(%s)" /* as Debezium does */, values: []string{"1.10", "-1e-30", "1e40", "0"}},
	{source: "money", view: "numeric", values: []string{"12.34", "-0.05", "1234567.89"}},
	{source: "text", values: []string{"''", `'é書📚 "\'`, "(SELECT string_agg(md5(n::text), '')" + series}},
	{source: "varchar(20)", view: "text", values: []string{"'tea'"}},
	{source: "char(5)", view: "text", as: "concat(%s)", values: []string{"'ab'"}},
	{source: "citext", view: "text", values: []string{"'Tea'", "(SELECT string_agg(md5(n::text), '')" + series}},
	{source: "bytea", values: []string{"''", `'\x00ff'`, "(SELECT string_agg(sha256(int4send(n)), '')" + series}},
	{source: "uuid", values: []string{"'A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11'"}},
	{source: "json", view: "jsonb", values: []string{`'{"b": 1.10, "a": [9007199254740993], "b": 2}'`, "(SELECT json_agg(md5(n::text))" + series}},
	{source: "jsonb", values: []string{`'"tea"'`, `'{"a": 1e30}'`, "(SELECT jsonb_agg(md5(n::text))" + series}},
	{source: "hstore", view: "jsonb", values: []string{"'a=>1, b=>NULL'", "(SELECT hstore(array_agg(md5(n::text)))" + series}},
	{source: "xml", view: "text", values: []string{"'<a>1</a>'", "(SELECT xmlelement(name a, string_agg(md5(n::text), ''))" + series}},
	{source: "mood", view: "text", values: []string{"'so, so'"}},
	{source: "pages", view: "integer", values: []string{"7"}},
	{source: "date", values: []string{"'1970-01-02'", "'0001-01-01'", "'1582-10-10'", "'9999-12-31'", "'infinity'", "'-infinity'", "'0044-03-15 BC'", "'12345-06-07'"}},
	{source: "time", values: []string{"'00:00'", "'23:59:59.999999'", "'24:00'"}},
	{source: "time(3)", view: "time", values: []string{"'12:34:56.789'"}},
	{source: "timetz", view: "time", as: "(%s AT TIME ZONE 'UTC')::time", values: []string{"'12:34:56.789+02'"}},
	{source: "timestamp", values: []string{"'1969-12-31 23:59:59.999999'", "'0001-01-01'", "'infinity'", "'-infinity'", "'9999-12-31 23:59:59'", "'0044-03-15 BC'", "'12345-06-07'"}},
	{source: "timestamp(3)", view: "timestamp", values: []string{"'2026-01-02 03:04:05.678'", "'infinity'", "'-infinity'"}},
	{source: "timestamptz", values: []string{"'2026-01-02 03:04:05.678901-08'", "'0001-01-01Z'", "'infinity'", "'-infinity'", "'9999-12-31 23:59:59-08'", "'0044-03-15 12:00Z BC'"}},
	{source: "interval", view: "bigint", as: "(extract(epoch FROM %s) * 1e6)::bigint", values: []string{"'1 day 02:03:04.5'", "'-1 second'"}},
	{source: "bit(1)", view: "boolean", as: "%s = B'1'", values: []string{"B'1'", "B'0'"}},
	{source: "bit(8)", view: "bytea", as: "substr(varbit_send(%s), 5)", values: []string{"B'10100101'"}},
	{source: "inet", view: "text", as: "abbrev(%s)", values: []string{"'192.0.2.1'", "'2001:db8::/32'"}},
	{source: "macaddr", view: "text", values: []string{"'08:00:2b:01:02:03'"}},
	{source: "int4range", view: "text", values: []string{"'[1,5]'", "'empty'"}},
	{source: "text[]", values: []string{"'{}'", `'{a,NULL,"b,c",""}'`, "(SELECT array_agg(md5(n::text))" + series}},
	{source: "mood[]", view: "text[]", values: []string{"'{glad}'"}},
	{source: "boolean[]", values: []string{"'{t,f,NULL}'"}},
	{source: "smallint[]", values: []string{"'{-1,NULL}'"}, unmarked: "(SELECT array_agg(hashint4(n) % 30000) FROM generate_series(1, 3000) n)"},
	{source: "integer[]", values: []string{"'{1,NULL}'", "(SELECT array_agg(hashint4(n))" + series}},
	{source: "bigint[]", values: []string{"'{9007199254740993}'", "(SELECT array_agg(hashint8extended(n, 0))" + series}},
	{source: "double precision[]", values: []string{"'{0.1,NaN}'"}, unmarked: "(SELECT array_agg(sin(n))" + series},
	{source: "numeric(6,2)[]", view: "numeric[]", values: []string{"'{1.5,-2}'"}, unmarked: "(SELECT array_agg(sin(n) * 9999)" + series},
	{source: "uuid[]", values: []string{"'{a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11}'", "(SELECT array_agg(md5(n::text)::uuid)" + series}},
	{source: "date[]", values: []string{"'{2026-01-02}'", "(SELECT array_agg(date '5000-01-01' + hashint4(n) % 1000000)" + series}},
	{source: "timestamptz[]", values: []string{"'{2026-01-02 03:04:05Z}'"}, unmarked: "(SELECT array_agg(to_timestamp(hashint4(n)))" + series},
	{source: "jsonb[]", values: []string{`ARRAY['{"a": 1}']`, "(SELECT array_agg(to_jsonb(md5(n::text)))" + series}},
}

const sourceSchema = `
CREATE EXTENSION hstore;
CREATE EXTENSION citext;
CREATE TYPE mood AS ENUM ('glad', 'so, so');
CREATE DOMAIN pages AS integer;
CREATE TABLE shelves (room text, id uuid, label text DEFAULT 'none', PRIMARY KEY (room, id));
INSERT INTO shelves SELECT 'hall', md5(n::text)::uuid, 'shelf ' || n FROM generate_series(0, 2) n;
CREATE TABLE books (id bigint PRIMARY KEY, room text DEFAULT 'hall', shelf uuid, loans integer NOT NULL DEFAULT 0);`

const libraryDefinition = `
projection: library
topics:
  library.public.books: {envelope: debezium}
  library.public.shelves: {envelope: debezium}
tables:
  shelves: {topic: library.public.shelves, key: [room, id], columns: {room: text, id: uuid, label: text}}
  books: {topic: library.public.books, key: [id], columns: {id: bigint, room: text, shelf: uuid, loans: integer, %s}}
views:
  books:
    type: Book
    from: books
    join:
      place: {table: shelves, match: {room: books.room, id: books.shelf}}
    fields: {id: books.id, loans: books.loans, label: place.label, %s}
`

// A library is a service's own database, with a column of books for each of its sourceColumns.
type library struct {
	t       *testing.T
	db      *pgxpool.Pool
	columns []sourceColumn
}

func (l *library) exec(sql string) {
	l.t.Helper()
	_, err := l.db.Exec(l.t.Context(), sql)
	require.NoError(l.t, err)
}

func (l *library) addColumn(c sourceColumn, options string) {
	l.exec(fmt.Sprintf("ALTER TABLE books ADD c%d %s %s", len(l.columns), c.source, options))
	if c.view == "" {
		c.view = c.source
	}
	if c.as == "" {
		c.as = "%s::" + c.view
	}
	l.columns = append(l.columns, c)
}

// addBooks inserts ten books, which have every value among them. The last has only NULLs.
func (l *library) addBooks(first int) {
	for n := range 10 {
		values := ""
		for _, c := range l.columns {
			if n < 9 {
				values += fmt.Sprintf(", (%s)::%s", c.values[n%len(c.values)], c.source)
			}
		}
		l.exec(fmt.Sprintf("INSERT INTO books VALUES (%d, 'hall', md5('%d')::uuid, 0 %s)", first+n, n%4, values))
	}
}

func (l *library) definition() string {
	var columns, fields []string
	for i, c := range l.columns {
		columns, fields = append(columns, fmt.Sprintf("c%d: %q", i, c.view)), append(fields, fmt.Sprintf("c%d: books.c%[1]d", i))
	}
	return writeFile(l.t, "library.yaml", fmt.Sprintf(libraryDefinition, strings.Join(columns, ", "), strings.Join(fields, ", ")))
}

// mirroredIn waits until each cell of the view equals that of the same join at the source.
func (l *library) mirroredIn(s *site) {
	l.t.Helper()
	const cells = "SELECT concat_ws(' ', r.id, key, value) FROM (%s) r, jsonb_each(to_jsonb(r))"
	join := "SELECT b.id, loans, label"
	for i, c := range l.columns {
		join += fmt.Sprintf(", CASE WHEN c%d IS NOT NULL THEN %s END AS c%[1]d", i, fmt.Sprintf(c.as, fmt.Sprint("c", i)))
	}
	want, err := lines(l.t, l.db, fmt.Sprintf(cells, join+" FROM books b LEFT JOIN shelves s ON (s.room, s.id) = (b.room, b.shelf)"))
	require.NoError(l.t, err)
	s.holds(fmt.Sprintf(cells, "TABLE library.books"), want)
}

// connect starts Kafka Connect with one connector, which writes to the broker and the registry of a site.
func connect(t *testing.T, connector, sourceURL string, s *site) {
	t.Helper()
	source, err := url.Parse(sourceURL)
	require.NoError(t, err)
	values := map[string]string{"brokers": s.brokers[0], "registry": s.registry, "dir": t.TempDir(), "port": source.Port(), "database": source.Path[1:]}
	start(t, nil, java(t, "org.apache.kafka.connect.cli.ConnectStandalone", fill(t, "debezium/worker.properties", values), fill(t, connector, values))...)
}

func TestAViewOfDebeziumsTopicsEqualsTheJoinAtTheSource(t *testing.T) {
	sourceURL := testenv.EmptyDatabaseURL(t)
	l := &library{t: t, db: testenv.Open(t, sourceURL+inUTC)}
	l.exec(sourceSchema)
	for _, c := range sourceColumns {
		l.addColumn(c, "")
	}
	l.addBooks(0)
	kafka := startCluster(t, 1)
	kafka.createTopics(nil, "library.public.books", "library.public.shelves")
	s := newSite(t, kafka.brokers, testenv.Registry(t))
	connect(t, "debezium/library.properties", sourceURL, s)
	s.projector("run", "--views", l.definition())
	t.Log("the snapshot")
	l.mirroredIn(s)

	t.Log("inserts, and updates that leave the large values out")
	l.addBooks(100)
	l.exec("UPDATE books SET loans = loans + 1")
	l.mirroredIn(s)

	t.Log("key changes, deletes, a NULL over a default, and a late parent")
	l.exec(`UPDATE books SET id = id + 1000 WHERE id IN (0, 9, 100);
		UPDATE shelves SET id = md5('3')::uuid WHERE label = 'shelf 0';
		UPDATE shelves SET label = NULL WHERE label = 'shelf 1';
		DELETE FROM shelves WHERE label = 'shelf 2';
		DELETE FROM books WHERE id IN (1, 102)`)
	l.mirroredIn(s)

	t.Log("what needs REPLICA IDENTITY FULL: some large arrays, and a new key for a row with large values")
	l.exec("ALTER TABLE books REPLICA IDENTITY FULL")
	for i, c := range l.columns {
		if c.unmarked != "" {
			l.exec(fmt.Sprintf("UPDATE books SET c%d = %s WHERE id = 5", i, c.unmarked))
		}
	}
	l.exec("UPDATE books SET id = 1005 WHERE id = 5")
	l.mirroredIn(s)

	t.Log("added columns, whose defaults reach old rows with no event, and a wider one")
	l.addColumn(sourceColumn{source: "integer", values: []string{"1"}}, "NOT NULL DEFAULT 7")
	l.addColumn(sourceColumn{source: "numeric(6,2)", view: "numeric", values: []string{"1"}}, "DEFAULT -1.5")
	l.addColumn(sourceColumn{source: "text", values: []string{"'new'"}}, "")
	l.exec("ALTER TABLE books ALTER c1 TYPE integer")
	l.addBooks(200)
	l.exec("UPDATE books SET loans = loans + 1 WHERE id % 2 = 0")
	s.holds("SELECT count(*)::text FROM library.books WHERE id BETWEEN 200 AND 299", []string{"10"})
	wider := l.definition()
	s.succeeds("check", "--views", wider)
	s.projector("run", "--views", wider)
	l.mirroredIn(s)
	s.succeeds("verify", "library")
}

func TestDebeziumsOutboxRouterPublishesTheOutboxTable(t *testing.T) {
	kafka := startCluster(t, 1)
	kafka.createTopics(nil, "outbox.event.loan")
	s := newSite(t, kafka.brokers, testenv.Registry(t))
	registry, err := schema.NewRegistry(schema.Config{URL: s.registry})
	require.NoError(t, err)
	writer, err := registry.Register(t.Context(), "outbox.event.loan-value", `{"type": "record", "name": "Lent", "fields": [{"name": "days", "type": "int"}]}`)
	require.NoError(t, err)
	payload, err := writer.EncodeJSON([]byte(`{"days": 7}`))
	require.NoError(t, err)

	sourceURL := testenv.DatabaseURL(t)
	source := testenv.Open(t, sourceURL)
	lend := func() {
		_, err := source.Exec(t.Context(), `INSERT INTO viewfold.outbox (id, aggregatetype, aggregateid, type, payload)
			SELECT gen_random_uuid(), 'loan', n % 2, 'Lent', $1 FROM generate_series(1, 10) n`, payload)
		require.NoError(t, err)
	}
	lend()
	connect(t, "debezium/outbox.properties", sourceURL, s)
	s.projector("run", "--views", "testdata/debezium/loans.yaml")
	const sums = "SELECT book || ' ' || days FROM loans.books"
	s.holds(sums, []string{"0 35", "1 35"})

	_, err = source.Exec(t.Context(), "DELETE FROM viewfold.outbox")
	require.NoError(t, err)
	lend()
	s.holds(sums, []string{"0 70", "1 70"})
}
