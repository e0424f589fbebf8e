package cli_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/viewfold/viewfold/examples/shop"
	"github.com/viewfold/viewfold/internal/kafka"
	"github.com/viewfold/viewfold/internal/testenv"
	"github.com/viewfold/viewfold/views"
)

func (c *cluster) sendTraffic(t *testing.T, n int) {
	t.Helper()
	traffic, err := shop.NewTraffic(t.Context(), c.registry, shop.Options{})
	require.NoError(t, err)
	require.NoError(t, traffic.Send(t.Context(), c.client, n))
}

// initAndRun builds what init writes for some topics, and returns it with a way to query the result.
func (c *cluster) initAndRun(t *testing.T, topics ...string) (definition string, query func(sql string) []string) {
	t.Helper()
	dir, url := t.TempDir(), testenv.DatabaseURL(t)
	file := filepath.Join(dir, "app.yaml")
	c.succeeds(t, "", append([]string{"init", "--output", file}, topics...)...)
	text, err := os.ReadFile(file)
	require.NoError(t, err)
	t.Log("\n" + string(text))

	pointer, _, _ := strings.Cut(strings.TrimPrefix(string(text), "# yaml-language-server: $schema="), "\n")
	schema, err := jsonschema.NewCompiler().Compile(filepath.Join(dir, pointer))
	require.NoError(t, err)
	var document any
	require.NoError(t, yaml.Unmarshal(text, &document))
	require.NoError(t, schema.Validate(document))

	c.succeeds(t, "", "run", "--views", dir, "--until-caught-up", "--database-url", url)
	db := testenv.Open(t, url)
	return string(text), func(sql string) []string {
		rows, _ := db.Query(t.Context(), "SELECT r::text FROM ("+sql+") r ORDER BY 1")
		texts, err := pgx.CollectRows(rows, pgx.RowTo[string])
		require.NoError(t, err)
		return texts
	}
}

// publish creates a topic, and writes JSON values to it. Each pair is a key, where "" is none, and a value.
func (c *cluster) publish(t *testing.T, topic, subject, schema string, pairs ...string) {
	t.Helper()
	require.NoError(t, c.client.CreateTopic(t.Context(), topic, 1, nil))
	writer, err := c.registry.Register(t.Context(), subject, schema)
	require.NoError(t, err)
	for i := 0; i < len(pairs); i += 2 {
		r := kafka.Record{Topic: topic}
		if pairs[i] != "" {
			r.Key = []byte(pairs[i])
		}
		r.Value, err = writer.EncodeJSON([]byte(pairs[i+1]))
		require.NoError(t, err)
		require.NoError(t, c.client.Produce(t.Context(), []kafka.Record{r}))
	}
}

func avroRecord(name string, namesAndTypes ...string) string {
	var fields []string
	for i := 0; i < len(namesAndTypes); i += 2 {
		fields = append(fields, fmt.Sprintf(`{"name": %q, "type": %s}`, namesAndTypes[i], namesAndTypes[i+1]))
	}
	return fmt.Sprintf(`{"type": "record", "name": %q, "fields": [%s]}`, name, strings.Join(fields, ", "))
}

func TestInitOnTheShopWritesADefinitionThatRunsUnchanged(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.sendTraffic(t, 600)
	definition, query := c.initAndRun(t, shop.Topics("")...)

	assert.Contains(t, definition, "crm.public.customers: {envelope: debezium}")
	for _, key := range []string{"id", "sku", "order_id"} {
		assert.Contains(t, definition, "key: ["+key+"]")
	}
	placed := map[string]bool{}
	for _, r := range c.records(t, shop.OrdersTopic) {
		placed[string(r.Key)] = true
	}
	require.NotEmpty(t, placed)
	assert.Len(t, query(`SELECT order_id FROM app.orders WHERE customer_name IS NOT NULL AND items -> 0 ? 'unit_price'`), len(placed))
	assert.NotEmpty(t, query(`SELECT order_id FROM app.orders WHERE items -> 0 ->> 'product_details_title' <> ''`))
}

func TestInitWorksOnTopicsThatHaveNoRecordsYet(t *testing.T) {
	t.Parallel()
	definition, query := newCluster(t).initAndRun(t, shop.Topics("")...)
	assert.Contains(t, definition, "key: [order_id]  # a guess")
	assert.Empty(t, query(`SELECT * FROM app.orders`))
}

func TestInitChoosesKeysThatMergeNoRows(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	visit := avroRecord("Visit", "id", `"long"`, "page", `"string"`)
	c.publish(t, "by-page", "by-page-value", visit, "a", `{"id": 1, "page": "a"}`, "b", `{"id": 1, "page": "b"}`)
	c.publish(t, "by-user", "by-user-value", visit, "ann", `{"id": 1, "page": "a"}`, "bob", `{"id": 1, "page": "a"}`)
	c.publish(t, "by-bytes", "by-bytes-value", visit, "\x00\x00\x00\x01", `{"id": 1, "page": "a"}`, "\x00\x00\x00\xff", `{"id": 1, "page": "a"}`)
	c.publish(t, "by-id", "by-id-value", visit, "", `{"id": 1, "page": "a"}`, "", `{"id": 2, "page": "a"}`)
	c.publish(t, "by-place", "by-place-value", `"string"`, "", `"a"`, "", `"a"`)
	key, err := c.registry.Register(t.Context(), "by-record-key", avroRecord("Key", "site", `"string"`, "id", `"long"`))
	require.NoError(t, err)
	for _, site := range []string{"x", "y"} {
		encoded, err := key.Encode(map[string]any{"site": site, "id": 1})
		require.NoError(t, err)
		c.publish(t, "by-record", "by-record-value", visit, string(encoded), `{"id": 1, "page": "a"}`)
	}

	_, query := c.initAndRun(t, "by-page", "by-user", "by-bytes", "by-id", "by-place", "by-record")
	assert.Equal(t, []string{"(a,1)", "(b,1)"}, query(`SELECT * FROM app.all_by_page`))
	assert.Equal(t, []string{"(ann,1,a)", "(bob,1,a)"}, query(`SELECT * FROM app.all_by_user`))
	assert.Len(t, query(`SELECT * FROM app.by_bytes`), 2)
	assert.Equal(t, []string{"(1,a)", "(2,a)"}, query(`SELECT * FROM app.all_by_id`))
	assert.Equal(t, []string{"(0,0,a)", "(0,1,a)"}, query(`SELECT * FROM app.all_by_place`))
	assert.Equal(t, []string{"(x,1,a)", "(y,1,a)"}, query(`SELECT * FROM app.all_by_record`))
}

func TestInitCopesWithAwkwardNamesAndShapes(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	const text, number = `"string"`, `"int"`
	lines := `{"type": "array", "items": ` + avroRecord("Line", "id", number, "position", text, "tags", `{"type": "array", "items": `+avroRecord("Tag", "n", number)+`}`) + `}`
	c.publish(t, "eu.order", "eu.order-value",
		avroRecord("Order", "id", number, "null", text, "or", text, "xmin", number, "select", text, "a_1", number, "a1", number,
			"words", `{"type": "array", "items": "string"}`, "ratio", `"double"`, strings.Repeat("long", 30), number, "lines", lines),
		"1", `{"id": 1, "null": "n", "or": "o", "xmin": 2, "select": "s", "a_1": 3, "a1": 4, "words": ["w"], "ratio": 0.5,
			"`+strings.Repeat("long", 30)+`": 5, "lines": [{"id": 6, "position": "top", "tags": [{"n": 7}]}]}`)
	c.publish(t, "us.order", "us.order-value", avroRecord("Order", "id", number), "1", `{"id": 1}`)
	// Subjects that are named after their records alone, and a field whose type differs between them.
	c.publish(t, "queries.v2", "Asked", avroRecord("Asked", "id", number, "by", text), "1", `{"id": 1, "by": "ann"}`)
	c.publish(t, "queries.v2", "Answered", avroRecord("Answered", "id", number, "by", number), "1", `{"id": 1, "by": 9}`)
	wide := []string{"id", number}
	for i := range 300 {
		wide = append(wide, fmt.Sprint("f", i), number)
	}
	c.publish(t, "2024", "2024-value", avroRecord("Wide", wide...))

	definition, query := c.initAndRun(t, "eu.order", "us.order", "queries.v2", "2024")
	assert.Equal(t, []string{"(n,o,2,s,3,4,{w},0.5,top,7)"}, query(`SELECT "null", or_2, xmin_2, "select", a_1, a1_2, words, ratio,
		lines -> 0 ->> 'position_2', lines #>> '{0,tags,0,n}' FROM app.all_order`))
	assert.Equal(t, []string{"(1,Answered,9,ann)"}, query(`SELECT * FROM app.queries1`))
	assert.Contains(t, definition, "there was no room for 101 more fields")
}

func TestInitExplainsWhatItCannotDo(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	require.NoError(t, c.client.CreateTopic(t.Context(), "plain", 1, nil))
	mine := tempFile(t, "mine.yaml", "# mine")
	for want, args := range map[string][]string{
		"name at least one topic":     {},
		"orders.evnts":                {"orders.evnts", "--output", "-"},
		"needs the Avro schema":       {"plain", "--output", "-"},
		"is named twice":              {shop.OrdersTopic, shop.OrdersTopic, "--output", "-"},
		"--name: the name \"my app\"": {shop.OrdersTopic, "--name", "my app", "--output", "-"},
		"exists already":              {shop.OrdersTopic, "--output", mine},
	} {
		assert.Contains(t, c.fails(t, "", append([]string{"init"}, args...)...), want)
	}
	kept, err := os.ReadFile(mine)
	require.NoError(t, err)
	assert.Equal(t, "# mine", string(kept))
}

func TestInitPrintsToStandardOutput(t *testing.T) {
	t.Parallel()
	text := newCluster(t).succeeds(t, "", "init", shop.ProductsTopic, "--output", "-")
	_, err := views.Parse("stdout", []byte(text))
	require.NoError(t, err)
	assert.NotContains(t, text, "$schema", "no file was written to point to")
	assert.Equal(t, views.JSONSchema, program{}.succeeds(t, "", "init", "--json-schema"))
}
