package cli_test

import (
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/viewfold/viewfold/examples/shop"
	"github.com/viewfold/viewfold/internal/kafka"
	"github.com/viewfold/viewfold/internal/testenv"
	"github.com/viewfold/viewfold/schema"
)

const bookSchema = `{"type": "record", "name": "Book", "fields": [
	{"name": "isbn", "type": "string"}, {"name": "copies", "type": "long", "default": 1}]}`

// cluster is a broker and a registry that hold the shop's topics and schemas, and no records.
type cluster struct {
	program
	client   *kafka.Client
	registry *schema.Registry
}

func newCluster(t *testing.T) *cluster {
	t.Helper()
	brokers, url := testenv.FakeKafka(t).ListenAddrs(), testenv.Registry(t)
	client, err := kafka.New(kafka.Config{Brokers: brokers})
	require.NoError(t, err)
	t.Cleanup(client.Close)
	registry, err := schema.NewRegistry(schema.Config{URL: url})
	require.NoError(t, err)
	require.NoError(t, shop.CreateTopics(t.Context(), client, "", 1))
	_, err = shop.NewTraffic(t.Context(), registry, shop.Options{})
	require.NoError(t, err)
	return &cluster{program{"KAFKA_BROKERS=" + strings.Join(brokers, ","), "SCHEMA_REGISTRY_URL=" + url}, client, registry}
}

func (c *cluster) records(t *testing.T, topic string) (records []kafka.Record) {
	t.Helper()
	for at := (kafka.Position{Partition: kafka.Partition{Topic: topic}, Epoch: -1}); ; {
		chunks, err := c.client.Fetch(t.Context(), []kafka.Position{at}, 1<<20)
		require.NoError(t, err)
		if len(chunks) == 0 {
			return records
		}
		records, at = append(records, chunks[0].Records...), chunks[0].Next
	}
}

func (c *cluster) json(t *testing.T, value []byte) string {
	t.Helper()
	text, err := c.registry.JSON(t.Context(), value)
	require.NoError(t, err)
	return string(text)
}

func (c *cluster) name(t *testing.T, value []byte) string {
	t.Helper()
	name, err := c.registry.Name(t.Context(), value)
	require.NoError(t, err)
	return name
}

func TestProduceCreatesATopicAndWritesAFileInOrder(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	lines := "\ufeff"
	for i := range 3000 {
		lines += fmt.Sprintf("{\"isbn\": \"b%d\"}\r\n\r\n", i)
	}
	args := []string{"produce", "books", tempFile(t, "books.jsonl", lines), "--schema", tempFile(t, "a,b.avsc", "\ufeff"+bookSchema), "--key", "isbn"}
	assert.Contains(t, c.fails(t, "", args...), "add --partitions N")
	assert.JSONEq(t, `{"topic": "books", "records": 3000, "offsets": {"0": 2999}}`, c.succeeds(t, "", append(args, "--partitions", "1", "--json")...))

	records := c.records(t, "books")
	require.Len(t, records, 3000)
	for i, r := range records {
		require.Equal(t, fmt.Sprint("b", i), string(r.Key))
	}
	assert.JSONEq(t, `{"isbn": "b0", "copies": 1}`, c.json(t, records[0].Value))
	assert.Equal(t, "Records written: 1\nViewfold-After: books:0:3000\n", c.succeeds(t, `{"isbn": "later"}`, "produce", "books"))
}

func TestProduceWritesWholeRecords(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.succeeds(t, `{"type": "OrderShipped", "value": {"orderId": 9007199254740993}, "headers": {"id": "e1"}, "time": 1234}
		{"value": {"orderId": 2}}
		{"key": "gone", "value": null}`, "produce", shop.OrdersTopic, "--records", "--key", "orderId", "--type", "shop.orders.OrderPaid")
	records := c.records(t, shop.OrdersTopic)
	require.Len(t, records, 3)
	assert.Equal(t, "OrderShipped", c.name(t, records[0].Value))
	assert.Equal(t, "9007199254740993", string(records[0].Key))
	assert.Equal(t, []kafka.Header{{Key: "id", Value: []byte("e1")}}, records[0].Headers)
	assert.EqualValues(t, 1234, records[0].Time)
	assert.Equal(t, "OrderPaid", c.name(t, records[1].Value))
	assert.Nil(t, records[2].Value)
}

func TestProduceWritesAvroKeysWhereTheTopicHasThem(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.succeeds(t, `{"op": "c", "after": {"id": 7, "name": "Ada", "email": "", "tier": ""}}`, "produce", shop.CustomersTopic, "--key", "after.id")
	c.succeeds(t, `{"key": {"id": 7}, "value": null}`, "produce", shop.CustomersTopic, "--records")
	records := c.records(t, shop.CustomersTopic)
	require.Len(t, records, 2)
	assert.JSONEq(t, `{"id": 7}`, c.json(t, records[0].Key))
	assert.Equal(t, records[0].Key, records[1].Key)
}

func TestProduceFindsATypeInSeveralSchemasOrInAUnion(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	filmSchema := strings.Replace(bookSchema, "Book", "Film", 1)
	for topic, schemas := range map[string][]string{
		"several": {"--schema", tempFile(t, "book.avsc", bookSchema), "--schema", tempFile(t, "film.avsc", filmSchema)},
		"union":   {"--schema", tempFile(t, "both.avsc", "["+bookSchema+","+filmSchema+"]")},
	} {
		c.succeeds(t, `{"isbn": "a"}`, append([]string{"produce", topic, "--partitions", "1", "--type", "Film"}, schemas...)...)
		c.succeeds(t, `{"isbn": "a"}`, "produce", topic, "--type", "Book")
		records := c.records(t, topic)
		assert.Equal(t, []string{"Film", "Book"}, []string{c.name(t, records[0].Value), c.name(t, records[1].Value)})
	}
}

func TestABadLineWritesNothingOfAFileAndEndsAStream(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	lines, args := "{\"orderId\": 1}\n\n{\"orderId\": true}\n{\"orderId\": 3}\n", []string{"produce", "--type", "OrderPaid", shop.OrdersTopic}
	assert.Regexp(t, `line 3: .*orderId.*\nNothing was written`, c.fails(t, "", append(args, tempFile(t, "paid.jsonl", lines))...))
	assert.Empty(t, c.records(t, shop.OrdersTopic))
	assert.Regexp(t, `line 3: .*orderId.*\nRecords written: 1`, c.fails(t, lines, args...))
	assert.Len(t, c.records(t, shop.OrdersTopic), 1)
}

func TestProduceSaysWhatToChange(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	for _, mistake := range []struct{ line, args, hint string }{
		{`{"orderId": 1}`, "orders.evnts", `did you mean "orders.events"`},
		{`{"orderId": 1}`, "orders.events", "name one with --type"},
		{`{"orderId": 1}`, "orders.events --type OrderPayed", `did you mean "OrderPaid"`},
		{`{"orderId": 1}`, "orders.events --type OrderPaid --key order_id", `did you mean "orderId"`},
		{`{"key": "a", "value": null}`, "catalog.products", "add --records"},
		{`{"value": null}`, "catalog.products --records", "a tombstone needs a key"},
		{`{}`, "new --partitions 1", "give one with --schema"},
	} {
		assert.Contains(t, c.fails(t, mistake.line, strings.Fields("produce "+mistake.args)...), mistake.hint)
	}
}

func TestProduceNamesTheLineThatKafkaRefuses(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	require.NoError(t, c.client.CreateTopic(t.Context(), "small", 1, map[string]string{"max.message.bytes": "1000"}))
	lines := `{"isbn": "a"}` + "\n" + `{"isbn": "` + strings.Repeat("x", 2<<20) + `"}`
	assert.Regexp(t, `(?s)line 2: refused by Kafka.*Records written: 1`, c.fails(t, lines, "produce", "small", "--schema", tempFile(t, "book.avsc", bookSchema)))
}

func TestATypedLineGoesAtOnceAndAnInterruptEndsTheWait(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	cmd := c.command(t, "produce", shop.OrdersTopic, "--type", "OrderPaid")
	keyboard, err := cmd.StdinPipe()
	require.NoError(t, err)
	running := start(t, cmd)
	_, err = io.WriteString(keyboard, `{"orderId": 1}`+"\n")
	require.NoError(t, err)
	eventually(t, func(collect *assert.CollectT) { assert.Len(collect, c.records(t, shop.OrdersTopic), 1) })
	require.NoError(t, running.Process.Signal(os.Interrupt))
	require.EqualError(t, running.Wait(), "exit status 130")
}
