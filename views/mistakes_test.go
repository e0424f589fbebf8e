package views_test

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/viewfold/viewfold/views"
	"github.com/viewfold/viewfold/views/internal/engine"
	"github.com/viewfold/viewfold/views/internal/fold"
)

const sound = `projection: library
topics:
  books: {event_id: $header.id}
tables:
  shelves:
    topic: shelves
    key: [id]
    columns:
      id: integer
      label: text
  books:
    topic: books
    key: [id]
    columns:
      id: bigint
      shelf_id: integer
      price: numeric
      weight: real
      at: timestamptz
    events:
      Priced: {set: {price: price}}
views:
  books:
    type: Book
    from: books
    join:
      shelf: {table: shelves, match: {id: books.shelf_id}}
    fields:
      id: books.id
      label: shelf.label
    indexes: [[label]]
`

func TestMistakesAreReportedWithFileLineAndCause(t *testing.T) {
	t.Parallel()
	env := newEnv(t)
	const field, event, child = "label: shelf.label", "Priced: {set: {price: price}}", "n: {from: books, as: b, match: {shelf_id: shelf.id}, "
	// Each case replaces the first text with the second. Its last line is to blame, unless a # marks another.
	for _, c := range [][3]string{
		{"projection: library", "projection: pg_library", "reserved"},
		{"projection: library", "projection: my-library", "must start with a letter"},
		{"topics:", "on_error: prak #\ntopics:", `did you mean "park"?`},
		{"books: {event_id", "book: {event_id", `no table reads the topic book; did you mean "books"?`},
		{"event_id: $header.id", "eventid: $header.id", `did you mean "event_id"?`},
		{"event_id: $header.id", "event_id: $heder.id", `did you mean "$header"?`},
		{"event_id: $header.id", "event_id: id, keep_ids: 0d", "such as 36h or 30d"},
		{"topic: shelves", "topic: ${VIEWFOLD_TEST_UNSET}", "VIEWFOLD_TEST_UNSET is not set"},
		{"topic: shelves", "topic: [shelves, racks]", "needs a `version`"},
		{"topic: shelves", "topic: two words", "not a name that a Kafka topic can have"},
		{"key: [id]", "key: [idd]", `did you mean "id"?`},
		{"key: [id]", "key: [id]\n    version: lable", `did you mean "label"?`},
		{"label: text", "label: txet", `did you mean "text"?`},
		{"label: text", "label:", "a value is missing"},
		{"label: text", "label: text\n      label: text", "already given on line 10"},
		{"label: text", "label: text\n      Label: text", "label and Label are the same name"},
		{"label: text", "xmin: text", "PostgreSQL keeps the name xmin"},
		{"label: text", "label: {type: text[]}", "quote this"},
		{"label: text", "label: {type: integer, default: none}", "none"},
		{"      label: text", "\tlabel: text", "tab"},
		{event, "Priced: {set: {prize: price}}", `did you mean "price"?`},
		{event, "Priced: {sett: {price: price}}", `did you mean "set"?`},
		{event, "Priced: {set: {price: {const: free}}}", "free"},
		{event, "Priced: {set: {id: bookId}}", "give its path under `key`"},
		{event, "Priced: {set: {price: $item.price}}", "needs `each`"},
		{event, "Priced: {add: {weight: grams}}", "weight is real"},
		{event, "Priced: {delete: true, set: {price: price}}", "either deletes or writes"},
		{event, "Priced: {delete: [price]}", "price is not a key column"},
		{event, "Priced: {delete: maybe}", "expected true or false"},
		{event, "Priced: {replace: true}", "`replace` needs `each`"},
		{"events:", "version: at\n    events: #\n      Raised: {add: {price: by}}", "both set and added to"},
		{"  books:\n    type", "  " + strings.Repeat("v", 62) + ": #\n    type", "the limit is 48"},
		{"  books:\n    type: Book", "  books: #\n    type: Query", "built-in type"},
		{"from: books", "from: boks", `did you mean "books"?`},
		{"table: shelves", "table: shelvs", `did you mean "shelves"?`},
		{"{id: books.shelf_id}", "{label: books.shelf_id::text}", "the whole key"},
		{"{id: books.shelf_id}", "{id: books.at}", "operator does not exist"},
		{field, "label: shelf.lable", `did you mean "label"?`},
		{field, "label: shelv.label", `did you mean "shelf"?`},
		{field, "label: upper(lable)", `did you mean "label"?`},
		{field, "label: {value: coalesce(shelf.label, '')}", "quote this"},
		{field, "label: {value: coalesce(books.price, 0)}", `leaves "coalesce(books.price"; quote this`},
		{field, "label: uper(shelf.label)", "function uper(text) does not exist"},
		{field, "label: shelf.label +", "syntax error"},
		{field, "label: now()", "different answer"},
		{field, "label: random()", "different answer"},
		{field, "label: current_date", "different answer"},
		{field, "label: age(books.at)", "different answer"},
		{field, "label: books.at > 'yesterday'", "different time each day"},
		{field, "label: (SELECT 1)", "subqueries are not allowed"},
		{field, "label: 1; DROP TABLE x", "has no place in an expression"},
		{field, "label: 1) FROM x WHERE (true", "too many"},
		{field, "label: rank() OVER ()", "window functions"},
		{field, "label: unnest(ARRAY[1])", "many rows"},
		{field, "label: count(*)", "is an aggregate"},
		{field, "label: point(1, 2)", "cast it"},
		{field, "label: twice * 2 #\n      twice: books.price", "comes later"},
		{field, field + "\n      size_1_2: books.price\n      size_12: books.price", "field size_1_2 and field size_12"},
		{field, child + "value: b.price}", "inside an aggregate"},
		{field, child + "value: max(books.price)}", "must use a column of b"},
		{field, child + "value: count(*), limit: 1}", "takes no type"},
		{field, child + "value: count(*), where: b.price}", "expected a condition"},
		{field, child + "value: array_agg(DISTINCT b.shelf_id ORDER BY shelf.id)}", "DISTINCT"},
		{field, child + "type: B, fields: {id: b.id}, order_by: [b.prize DESC]}", `did you mean "price"?`},
		{field, child + "type: B, fields: {id: b.id}}\n      first: n.id", "only a field with `one: true`"},
		{field, child + "type: B, fields: {id: b.id}}\n      again: n", "holds objects"},
		{"      id: books.id", "      id: books.id + 1", "one field must be just that column"},
		{"    fields:\n      id: books.id", "    group_by: {day: books.at::date}\n    fields:\n      id: books.id", "named in group_by"},
		{"[[label]]", "[[lable]]", `did you mean "label"?`},
		{"indexes: [[label]]", "search: [id]", "only text can be searched"},
		{"indexes: [[label]]", "links: {same: {view: book, match: {id: id}}}", `did you mean "books"?`},
		{"indexes: [[label]]", "access: [{fields: {lable: sub}}]", `did you mean "label"?`},
		{"indexes: [[label]]", "access: everyone", `expected "public"`},
	} {
		before, after, found := strings.Cut(sound, c[0])
		require.True(t, found, c[0])
		lines := strings.Split(before+c[1], "\n")
		line := len(lines)
		if marked := slices.IndexFunc(lines, func(l string) bool { return strings.HasSuffix(l, "#") }); marked >= 0 {
			line = marked + 1
		}
		projections, err := views.Parse("library.yaml", []byte(before+c[1]+after))
		if err == nil {
			_, err = engine.Compile(t.Context(), env, projections[0], "unused")
		}
		if mistake := (*views.Mistake)(nil); assert.ErrorAs(t, err, &mistake, c[1]) {
			assert.Equal(t, "library.yaml", mistake.File)
			assert.Equal(t, line, mistake.Line, "%s: %v", c[1], err)
			assert.Contains(t, mistake.Message, c[2], c[1])
		}
	}
	_, err := engine.Compile(t.Context(), env, parse(t, sound), "unused")
	assert.NoError(t, err)
}

func TestAMistakeInAGoValueGivesItsPath(t *testing.T) {
	p := parse(t, sound)
	built := &views.Projection{Name: p.Name, Tables: p.Tables, Views: p.Views}
	built.Tables[0].Handlers = []views.Handler{{Event: "Shelved"}}
	assert.EqualError(t, built.Validate(),
		"projection library: tables.shelves: a projection with Go handlers needs a Revision, to be changed when their code does")
}

func TestAListedEventMustBeInOneOfItsTablesTopics(t *testing.T) {
	t.Parallel()
	registry := newEnv(t).Registry
	for topic, name := range map[string]string{"a": "Opened", "b": "Closed"} {
		_, err := registry.Register(t.Context(), topic+"-value", record(name, "id", "int", "at", "int"))
		require.NoError(t, err)
	}
	f, err := fold.Compile(parse(t, `
projection: p
tables:
  t: {topic: [a, b], key: id, version: at, columns: {id: integer, at: integer}, events: {Opened: {}, Closed: {}, Opend: {}}}
views: {ts: {type: T, from: t, fields: {id: id}}}`), "unused")
	require.NoError(t, err)
	problems, err := f.Check(t.Context(), registry, "a")
	require.NoError(t, err)
	require.Len(t, problems, 1)
	assert.Contains(t, problems[0].Message, `"Opend"; did you mean "Opened"?`)
}

func TestTheReferenceStartsWithASoundDefinition(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../docs/definitions.md")
	require.NoError(t, err)
	_, err = engine.Compile(t.Context(), newEnv(t), parse(t, strings.TrimPrefix(strings.Split(string(page), "```")[1], "yaml")), "unused")
	assert.NoError(t, err)
}
