//go:build proof || interop

package proof

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/viewfold/viewfold/internal/testenv"
	"github.com/viewfold/viewfold/schema"
)

const parkingDefinition = `
projection: notes
on_error: park
tables:
  notes: {topic: %s, key: [id], columns: {id: {type: text, from: $key}, n: {type: integer, from: $value}}}
views:
  notes: {type: Note, from: notes, fields: {id: notes.id, n: notes.n}}
`

// notes is a topic of strings that should spell numbers, with a client that writes to it.
type notes struct {
	*site
	*kgo.Client
	topic, definition string
	writer            *schema.Writer
}

func newNotes(t *testing.T, options ...kgo.Opt) notes {
	t.Helper()
	n := notes{site: newSite(t, testenv.Brokers(t), testenv.Registry(t))}
	n.topic = testenv.Topic(t, n.brokers, "notes", 1)
	n.definition = writeFile(t, "notes.yaml", fmt.Sprintf(parkingDefinition, n.topic))
	registry, err := schema.NewRegistry(schema.Config{URL: n.registry})
	require.NoError(t, err)
	n.writer, err = registry.Register(t.Context(), n.topic+"-value", `"string"`)
	require.NoError(t, err)
	n.Client, err = kgo.NewClient(append(options, kgo.SeedBrokers(n.brokers...))...)
	require.NoError(t, err)
	t.Cleanup(n.Close)
	return n
}

// send returns the record's place.
func (n notes) send(key, text string, headers ...kgo.RecordHeader) string {
	n.t.Helper()
	value, err := n.writer.Encode(text)
	require.NoError(n.t, err)
	record := &kgo.Record{Topic: n.topic, Key: []byte(key), Value: value, Headers: headers}
	require.NoError(n.t, n.ProduceSync(n.t.Context(), record).FirstErr())
	return fmt.Sprintf("%s:0:%d", n.topic, record.Offset)
}

func TestADeadLetterMayHoldBytesThatAreNoText(t *testing.T) {
	n := newNotes(t)
	var good, parked []string
	for _, round := range []string{"built", "live"} {
		for key, text := range map[string]string{round + "\x00": "1", round + "\xff": "2", round: "3\x00"} {
			n.send(key, text, kgo.RecordHeader{Key: "h\x00\xff", Value: []byte{0}})
			parked = append(parked, fmt.Sprintf("%x", key))
		}
		n.send(round+" well", "4")
		good = append(good, round+" well 4")
		n.succeeds("run", "--until-caught-up", "--views", n.definition)
		n.holds("SELECT id || ' ' || n FROM notes.notes", good)
		n.holds("SELECT encode(key, 'hex') FROM viewfold.dead_letters", parked)
	}
	n.succeeds("dead-letters", "show", "notes", n.topic+":0:0")
}

func TestAWaitReturnsThoughTheTopicEndsInAnAbortedTransaction(t *testing.T) {
	n := newNotes(t, kgo.TransactionalID("notes"))
	n.succeeds("run", "--until-caught-up", "--views", n.definition)
	n.projector("run", "--views", n.definition)
	ask := n.graphQL()
	for i, outcome := range []kgo.TransactionEndTry{kgo.TryCommit, kgo.TryAbort} {
		require.NoError(t, n.BeginTransaction())
		place := n.send("a", fmt.Sprint(i))
		require.NoError(t, n.EndTransaction(t.Context(), outcome))
		require.JSONEq(t, `{"note": {"n": 0}}`, string(ask(`{note(id: "a") {n}}`, place)))
	}
}
