package query_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/viewfold/viewfold/query"
)

func TestAnswersFollowTheOrderOfTheQuery(t *testing.T) {
	t.Parallel()
	_, c := serveFewBooks(t, query.Config{})
	c.expect(`{"book":{"title":"Red Tea","n":"1","copies":[{"loans":[{"days":3}],"grade":5},{"loans":[],"grade":2}],"shelf":{"label":"drinks"}},"none":null,"__typename":"Query"}`,
		`{ book(id: 1) { title n: id copies { loans { days } } ...F title } none: book(id: 9) { id } __typename } fragment F on Book { shelf { label } copies { grade } }`)
	c.expect(`{"book":{}}`, `{ book(id: 1) { id @skip(if: true) } }`)
	c.expect(`{"books":{"totalCount":4,"aggregate":{"sum":{"price":"15.50","shelfId":"5"},"max":{"title":"Zebra Tea"}}}}`,
		`{ books(first: 1) { totalCount aggregate { sum { price shelfId } max { title } } } }`)
}

func TestANullInWhereIsAnError(t *testing.T) {
	t.Parallel()
	_, c := serveFewBooks(t, query.Config{})
	const byPrice = `query($p: Decimal) { books(where: {price: {eq: $p}}) { nodes { id } } }`
	assert.Equal(t, "3", c.ids(byPrice, `{"p": 9}`))
	assert.Equal(t, "1 2 3 4", c.ids(byPrice, `{}`), "a variable that is not supplied leaves its condition out")
	c.refuses("BAD_USER_INPUT", "where.price.eq is null", byPrice, `{"p": null}`)
	c.refuses("BAD_USER_INPUT", "where.price.eq is null", strings.Replace(byPrice, "Decimal", "Decimal = null", 1))
	for literal, asJSON := range map[string]string{
		`{price: {eq: null}}`: `{"price": {"eq": null}}`, `{price: null}`: `{"price": null}`, `{or: null}`: `{"or": null}`,
		`{not: null}`: `{"not": null}`, `{copies: {some: null}}`: `{"copies": {"some": null}}`, `{id: {in: null}}`: `{"id": {"in": null}}`,
		`{shelf: {label: {isNull: null}}}`: `{"shelf": {"label": {"isNull": null}}}`,
	} {
		c.refuses("BAD_USER_INPUT", "is null", `{ books(where: `+literal+`) { totalCount } }`)
		c.refuses("BAD_USER_INPUT", "is null", `query($w: BookFilter) { books(where: $w) { totalCount } }`, `{"w": `+asJSON+`}`)
	}
	assert.Equal(t, "1 2 3 4", c.ids(`{ books(where: null, orderBy: null, first: null, after: null, search: null) { nodes { id } } }`))
}

func TestFiltersAtTheirEdges(t *testing.T) {
	t.Parallel()
	_, c := serveFewBooks(t, query.Config{})
	for where, want := range map[string]string{
		`{id: {in: []}}`:                           "",
		`{or: []}`:                                 "",
		`{and: []}`:                                "1 2 3 4",
		`{id: {in: 2}, or: {shelfId: {eq: 1}}}`:    "2",
		`{price: {neq: 9}}`:                        "1 4",
		`{not: {price: {eq: 9}}}`:                  "1 2 4",
		`{price: {lt: 123456789012345678901234}}`:  "1 3 4",
		`{title: {startsWith: "100%"}}`:            "3",
		`{title: {startsWith: "%"}}`:               "",
		`{title: {like: "%\\%%"}}`:                 "3",
		`{title: {in: ["a\",\"Red Tea", "NULL"]}}`: "",
		`{title: {eq: "' OR '1' = '1"}}`:           "",
		`{shelf: {floor: {lt: 100000}}}`:           "",
		`{copies: {every: {grade: {gt: 3}}}}`:      "2 3 4",
	} {
		assert.Equal(t, want, c.ids(`{ books(where: `+where+`) { nodes { id } } }`), where)
	}
	c.refuses("BAD_USER_INPUT", "lone backslash", `{ books(where: {title: {like: "Red\\"}}) { totalCount } }`)
}

func TestSearchTakesWebSyntax(t *testing.T) {
	t.Parallel()
	_, c := serveFewBooks(t, query.Config{})
	for words, want := range map[string]string{`TEA`: "1 2 4", `tea -red`: "2 4", `green or rye`: "2 3", `"red tea"`: "1", `'&(!`: "", ``: ""} {
		assert.Equal(t, want, c.ids(`query($s: String) { books(search: $s) { nodes { id } } }`, toJSON(t, row{"s": words})), words)
	}
}

func TestAGroupIsFoundByANullKey(t *testing.T) {
	t.Parallel()
	_, c := serveFewBooks(t, query.Config{})
	const text = `query($s: Int, $p: Boolean) { stock(shelfId: $s, inPrint: $p) { titles } }`
	c.expect(`{"stock":{"titles":"3"}}`, text, `{"s": 1, "p": true}`)
	c.expect(`{"stock":{"titles":"1"}}`, text, `{"s": null}`)
	c.expect(`{"stock":null}`, text, `{"s": 1}`)
}

func TestPagesOfOnePassTiesAndNulls(t *testing.T) {
	t.Parallel()
	books := view("books", "Book", "id", fields("id integer!, price numeric"))
	c := newDatabase(t).deploy(contents{"books": {{"id": 1, "price": 2}, {"id": 2}, {"id": 3, "price": 2}, {"id": 4}, {"id": 5, "price": 9}}}, alone(books)).serve(query.Config{})
	for direction, want := range map[symbol]string{
		"ASC": "[1 3 5 2 4]", "DESC": "[4 2 5 3 1]", "ASC_NULLS_FIRST": "[2 4 1 3 5]", "DESC_NULLS_LAST": "[5 3 1 4 2]",
	} {
		for _, backward := range []bool{false, true} {
			nodes := c.pager(&books, row{"orderBy": row{"price": direction}}).walk(1, 5, backward)
			assert.Equal(t, want, fmt.Sprint(each(nodes, func(r row) any { return r["id"] })), direction)
		}
	}
}

func TestACursorOutlivesItsRowAndARebuild(t *testing.T) {
	t.Parallel()
	db, c := serveFewBooks(t, query.Config{})
	p := c.pager(&library()[0].Views[0], row{})
	cursor := p.read(row{"first": 2}).PageInfo.EndCursor
	db.deploy(fewBooks(), library()[0]).exec(`DELETE FROM v3.books WHERE id <= 2`)
	rest := p.read(row{"after": cursor})
	assert.Equal(t, []row{{"id": "3"}, {"id": "4"}}, rest.nodes())
	assert.False(t, rest.PageInfo.HasPreviousPage)
	c.refuses("BAD_USER_INPUT", "after is not a cursor of books with this orderBy", `{ books(orderBy: {id: DESC}, after: "`+*cursor+`") { totalCount } }`)
	c.refuses("BAD_USER_INPUT", "before is not a cursor of shelves", `{ shelves(before: "`+*cursor+`") { totalCount } }`)
}

func TestAPageHoldsFiftyRowsUnlessAsked(t *testing.T) {
	t.Parallel()
	db, c := serveFewBooks(t, query.Config{})
	db.exec(`INSERT INTO v1.shelves (id) SELECT generate_series(3, 1100)`)
	assert.Len(t, strings.Fields(c.ids(`{ shelves { nodes { id } } }`)), 50)
	assert.Len(t, strings.Fields(c.ids(`{ shelves(last: 1000) { nodes { id } } }`)), 1000)
	c.refuses("LIMIT_EXCEEDED", "1000 rows at most", `{ shelves(first: 1001) { nodes { id } } }`)
}

func TestMistakesNameTheirCause(t *testing.T) {
	t.Parallel()
	_, c := serveFewBooks(t, query.Config{})
	const filtered = `query($w: BookFilter) { books(where: $w) { totalCount } }`
	for _, test := range [][4]string{
		{"GRAPHQL_PARSE_FAILED", "Expected Name", `{ books {`},
		{"GRAPHQL_PARSE_FAILED", "no operation", ` `},
		{"GRAPHQL_VALIDATION_FAILED", `Did you mean "title"`, `{ book(id: 1) { titel } }`},
		{"GRAPHQL_VALIDATION_FAILED", `Cannot query field "tenant"`, `{ book(id: 1) { tenant } }`},
		{"GRAPHQL_VALIDATION_FAILED", `"tenant" is not defined`, `{ books(where: {copies: {some: {tenant: {eq: "a"}}}}) { totalCount } }`},
		{"GRAPHQL_VALIDATION_FAILED", "within itself", `{ book(id: 1) { ...A } } fragment A on Book { ...B } fragment B on Book { ...A }`},
		{"GRAPHQL_VALIDATION_FAILED", "conflict", `{ book(id: 1) { id } book(id: 2) { id } }`},
		{"GRAPHQL_VALIDATION_FAILED", "conflict", `{ books(where: {id: {eq: 1}}) { totalCount } books(where: {id: {eq: 2}}) { totalCount } }`},
		{"GRAPHQL_VALIDATION_FAILED", "conflict", `{ book(id: 1) { x: id } ...F } fragment F on Query { book(id: 1) { x: title } }`},
		{"GRAPHQL_VALIDATION_FAILED", "mutation", `mutation { erase }`},
		{"GRAPHQL_VALIDATION_FAILED", "defer", `{ book(id: 1) { ... @defer { id } } }`},
		{"BAD_USER_INPUT", "set operationName to one of A, B", `query A { __typename } query B { __typename }`},
		{"BAD_USER_INPUT", `id: expected a 64-bit integer, got "x"`, `{ book(id: "x") { id } }`},
		{"BAD_USER_INPUT", "variable $id: a value of type BigInt! is required", `query($id: BigInt!) { book(id: $id) { id } }`},
		{"BAD_USER_INPUT", `has no field "titel"`, filtered, `{"w": {"titel": {}}}`},
		{"BAD_USER_INPUT", "variable $w.or[0].addedAt.gt: expected an RFC 3339 time", filtered, `{"w": {"or": [{"addedAt": {"gt": "yesterday"}}]}}`},
		{"BAD_USER_INPUT", "variable $w.shelfId.eq: expected a 32-bit integer", filtered, `{"w": {"shelfId": {"eq": 2147483648}}}`},
		{"BAD_USER_INPUT", "outside the range", filtered, `{"w": {"addedAt": {"gt": "+999999-01-01T00:00:00Z"}}}`},
		{"BAD_USER_INPUT", "give each its own item", `{ books(orderBy: {title: ASC, id: DESC}) { totalCount } }`},
		{"BAD_USER_INPUT", "first or last, not both", `{ books(first: 1, last: 1) { totalCount } }`},
		{"BAD_USER_INPUT", "must not be negative", `{ books(last: -1) { totalCount } }`},
		{"BAD_USER_INPUT", "is not a cursor", `{ books(after: "?") { totalCount } }`},
	} {
		c.refuses(test[0], test[1], test[2], test[3])
	}
	located := c.ask("{\r\n  nothing\r\n}").Errors[0].Locations
	assert.Equal(t, 2, located[0].Line)
}

func TestPostgreSQLsWordsStayInTheLog(t *testing.T) {
	t.Parallel()
	db, c := serveFewBooks(t, query.Config{})
	db.exec(`ALTER TABLE v1.books DROP COLUMN title; ALTER TABLE v1.shelves ALTER floor TYPE text`)
	for _, text := range []string{`{ book(id: 1) { title } }`, `{ shelf(id: 1) { floor } }`} {
		r := c.ask(text)
		assert.Equal(t, 500, r.status)
		assert.JSONEq(t, `{"errors":[{"message":"the query failed; the server's log says why","extensions":{"code":"INTERNAL_SERVER_ERROR"}}]}`, r.body)
	}
	assert.Equal(t, "1", c.ids(`{ book(id: 1) { id } }`))
}

func TestRequestsOfOneShapeShareAPlan(t *testing.T) {
	t.Parallel()
	_, c := serveFewBooks(t, query.Config{})
	for ids, want := range map[string]string{`[1]`: "1", `[3, "2"]`: "2 3", `[]`: ""} {
		assert.Equal(t, want, c.ids(`query($w: BookFilter) { books(where: $w) { nodes { id } } }`, `{"w": {"id": {"in": `+ids+`}}}`))
	}
	assert.Equal(t, 1, c.metric("plans_compiled_total"))
}

func TestEntitiesComeInTheOrderOfTheirRepresentations(t *testing.T) {
	t.Parallel()
	_, c := serveFewBooks(t, query.Config{})
	c.expect(`{"_entities":[{"title":"100% Rye"},{"stars":4},null,{"title":"Red Tea"},{"titles":"1"},{"title":"100% Rye"}]}`, entities,
		`{"r": [{"__typename": "Book", "id": "3"}, {"__typename": "Review", "bookId": 1, "reader": "ann"}, {"__typename": "Book", "id": 9},
			{"__typename": "Book", "id": 1}, {"__typename": "Stock", "shelfId": null, "inPrint": null}, {"__typename": "Book", "id": 3}]}`)
	c.expect(`{"_entities":[]}`, entities, `{"r": []}`)
	c.refuses("BAD_USER_INPUT", `"Copy", which is no entity`, entities, `{"r": [{"__typename": "Copy"}]}`)
	c.refuses("BAD_USER_INPUT", "the id of a Book representation", entities, `{"r": [{"__typename": "Book"}]}`)
	require.Contains(t, c.data(`{ _service { sdl } }`), `type Review @key(fields: \"bookId reader\")`)
}

const entities = `query($r: [_Any!]!) { _entities(representations: $r) { ... on Book { title } ... on Review { stars } ... on Stock { titles } } }`

func TestIntrospectionGivesDescriptionsAndNewerFields(t *testing.T) {
	t.Parallel()
	_, c := serveFewBooks(t, query.Config{})
	const named = `query($n: String!) { __type(name: $n) { description specifiedByURL } }`
	c.expect(`{"__type":{"description":"A book, with its copies.","specifiedByURL":null}}`, named, `{"n": "Book"}`)
	c.expect(`{"__type":null}`, named, `{"n": "Nothing"}`)
	assert.Contains(t, c.data(`{ __type(name: "Book") { fields { name description } } }`), `{"name":"title","description":"As on the \"spine\"."}`)
	assert.Contains(t, c.data(`{ __schema { directives { name isRepeatable } } }`), `{"name":"skip","isRepeatable":false}`)
}
