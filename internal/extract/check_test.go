package extract_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/viewfold/viewfold/internal/extract"
	"github.com/viewfold/viewfold/internal/testenv"
	"github.com/viewfold/viewfold/schema"
)

// finds takes one pattern for each problem, which starts with "error" or "warning".
func finds(t *testing.T, problems []extract.Problem, patterns ...string) {
	t.Helper()
	require.Len(t, problems, len(patterns))
	for i, p := range problems {
		assert.Regexp(t, patterns[i], map[bool]string{false: "error ", true: "warning "}[p.Warning]+p.String())
	}
}

func TestCheckTriesEveryVersionAndStoresNothing(t *testing.T) {
	w := newWorld(t)
	w.db = testenv.Database(t)
	w.values(record("Book", "id long", "at long", "copies "+array(record("Copy", "cod string"))))
	w.values(record("Book", "id long", "at "+logical("long", "timestamp-millis"), `n "int", "default": 1`, "copies "+array(record("Copy", "code string"))))
	finds(t, must(w.read(row("id bigint", "n int")).Check(t.Context())))
	finds(t, must(w.read(row("at timestamptz", "typo int default=0", "$offset uuid"), each("copies", row("$item.code text"))).Check(t.Context())),
		`^error column books.c \(from \$offset\).*uuid`,
		`^error books-value, version 1: .*from at.*unit is unknown`,
		`^error books-value, version 1: .*did you mean "cod"`,
		`^warning column books.c \(from typo\): no version`)

	var stored int
	require.NoError(t, w.db.QueryRow(t.Context(), `SELECT count(*) FROM viewfold.schema_choices`).Scan(&stored))
	assert.Zero(t, stored)
}

func TestProblemNamesItsColumnOrTable(t *testing.T) {
	w := newWorld(t)
	w.values(record("Book", "id long"))
	var columns []string
	for _, p := range must(w.readAs(extract.Spec{EventID: path("uid")}, row("isbn text as=isbn"), each("id", row("$index int"))).Check(t.Context())) {
		columns = append(columns, p.Column)
	}
	assert.Equal(t, []string{"", "books.isbn", "books"}, columns)
}

func TestCheckTriesEachEventOnItsOwnSchema(t *testing.T) {
	w := newWorld(t)
	w.values(lent)
	w.values(returned)
	finds(t, must(w.read(event("BookLent", "reader text"), event("BookReturned", "id int")).Check(t.Context())))
	finds(t, must(w.readAs(extract.Spec{EventID: path("uid")}, event("BookLent"), event("BookReturnd")).Check(t.Context())),
		`^error books-value, version 1: event_id \(uid\)`, `^error no schema of topic books has the event "BookReturnd"; did you mean "BookReturned"`)

	byHeader := extract.Spec{EventType: path("$header.type")}
	finds(t, must(w.readAs(byHeader, event("BookLent", "reader text"), event("BookReturned")).Check(t.Context())))
	finds(t, must(w.readAs(byHeader, event("lent", "reader text")).Check(t.Context())), `^warning books-value, version 2`)
}

func TestCheckFollowsWrappersEnvelopesAndKeys(t *testing.T) {
	w := newWorld(t)
	w.values(wrapper)
	finds(t, must(w.readAs(extract.Spec{EventType: path("payload")}, event("Deposit", "payload.amount int"), event("Closed", "payload.amount int")).Check(t.Context())),
		`^error .*record Closed has no field "amount"`)
	finds(t, must(w.readAs(debezium, row("account int")).Check(t.Context())), `^error .*not a Debezium change event`)

	w = newWorld(t)
	w.values(envelope("id int", "isbn string"))
	w.register("books-key", record("Key", "id int"))
	finds(t, must(w.readAs(debezium, row("id int key", "$source.lsn bigint"), on(extract.Delete, "id int key")).Check(t.Context())))
	finds(t, must(w.readAs(debezium, row("$source.pos bigint", "$key.shelf text"), on(extract.Delete, "isbn text key")).Check(t.Context())),
		`^error books-value.*"pos"`, `^error books-key.*"shelf"`, `^warning books-key.*"isbn"`)
}

func TestCheckOfATopicWithNoAvroSchemas(t *testing.T) {
	w := newWorld(t)
	r := w.read(event("BookLent"))
	finds(t, must(r.Check(t.Context())), `^warning the registry has no schema for topic books`)
	w.fake.SeedSchema("books-value", 1, 1, sr.Schema{Schema: `syntax = "proto3";`, Type: sr.TypeProtobuf})
	finds(t, must(r.Check(t.Context())), `^error .*PROTOBUF`, `^error no schema`)

	w.fake.Intercept(func(response http.ResponseWriter, _ *http.Request) bool {
		response.WriteHeader(http.StatusServiceUnavailable)
		return true
	})
	_, err := r.Check(t.Context())
	assert.ErrorIs(t, err, schema.ErrUnavailable)
}

func TestCheckTextTriesAProposedVersion(t *testing.T) {
	w := newWorld(t)
	w.values(record("Book", "title string", `copies "int", "default": 7`))
	r := w.read(row("title text", "copies int"))
	finds(t, must(r.CheckText(t.Context(), record("Book", `name "string", "aliases": ["title"]`))))
	finds(t, must(r.CheckText(t.Context(), record("Book", "name string"))), `^error books-value, as proposed: .*no field "title"`)
	finds(t, must(r.CheckText(t.Context(), "{")), `^error .*not a valid Avro schema`)
}

func summary(columns []extract.Column) (lines []string) {
	for _, c := range columns {
		lines = append(lines, fmt.Sprint(c.Name, " ", c.Type, " ", c.Path, map[bool]string{true: "?"}[c.Nullable]))
		lines = append(lines, summary(c.Items)...)
	}
	return lines
}

func TestDescribeSuggestsColumnsThatCheckAccepts(t *testing.T) {
	w := newWorld(t)
	w.values(record("Book", "gone int"))
	w.values(record("Book", "bookID "+logical("string", "uuid"), "price "+money, `shelf ["null", `+record("Shelf", "HTMLLabel string")+`]`,
		"shelf_html_label int", `sequel ["null", "Book"]`, "tags "+array(`"string"`), "copies "+array(record("Copy", "dueOn "+logical("int", "date"))), "2nd boolean"))
	w.register("books-key", `"long"`)
	outline := must(extract.Describe(t.Context(), w.registry(), "books"))
	require.Len(t, outline.Records, 1)
	assert.Equal(t, []string{
		"book_id uuid bookID", "price numeric price", "shelf_html_label text shelf.HTMLLabel?", "shelf_html_label_2 integer shelf_html_label",
		"sequel jsonb sequel?", "tags text[] tags", "copies jsonb copies", "due_on date $item.dueOn", "field_2nd boolean 2nd",
	}, summary(outline.Records[0].Columns))
	assert.Equal(t, []string{"key bigint $key"}, summary(outline.Key))

	var columns []string
	for _, c := range outline.Records[0].Columns {
		columns = append(columns, c.Path+" "+c.Type.String())
	}
	for _, p := range must(w.read(row(columns...)).Check(t.Context())) {
		assert.Equal(t, 1, p.Version, p.Message)
	}
}

func TestDescribeUnwrapsDebeziumAndNamesAMissingSubject(t *testing.T) {
	w := newWorld(t)
	_, err := extract.Describe(t.Context(), w.registry(), "books")
	require.ErrorIs(t, err, schema.ErrNotFound)
	require.ErrorContains(t, err, "books-value")

	w.values(envelope("id int", "at "+connect("string", "io.debezium.time.ZonedTimestamp")))
	w.register("books-key", record("Key", "id int"))
	outline := must(extract.Describe(t.Context(), w.registry(), "books"))
	assert.True(t, outline.Debezium)
	assert.Equal(t, []string{"id integer id", "at timestamptz at"}, summary(outline.Records[0].Columns))
	assert.Equal(t, []string{"id integer $key.id"}, summary(outline.Key))
}
