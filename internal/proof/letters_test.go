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

func TestADeadLetterMayHoldBytesThatAreNoText(t *testing.T) {
	s := newSite(t, testenv.Brokers(t), testenv.Registry(t))
	topic := testenv.Topic(t, s.brokers, "notes", 1)
	registry, err := schema.NewRegistry(schema.Config{URL: s.registry})
	require.NoError(t, err)
	writer, err := registry.Register(t.Context(), topic+"-value", `"string"`)
	require.NoError(t, err)
	client, err := kgo.NewClient(kgo.SeedBrokers(s.brokers...), kgo.DefaultProduceTopic(topic))
	require.NoError(t, err)
	defer client.Close()
	definition := writeFile(t, "notes.yaml", fmt.Sprintf(parkingDefinition, topic))

	var good, parked []string
	for round := range 2 { // The first is a build, and the second takes the live path.
		for i, note := range [][2]string{{"a\x00", "1"}, {"b\xff", "2"}, {"c", "3\x00"}, {"d", "4"}} {
			value, err := writer.Encode(note[1])
			require.NoError(t, err)
			record := &kgo.Record{Key: fmt.Append(nil, note[0], round), Value: value, Headers: []kgo.RecordHeader{{Key: "h\x00\xff", Value: []byte{0}}}}
			require.NoError(t, client.ProduceSync(t.Context(), record).FirstErr())
			if i < 3 {
				parked = append(parked, fmt.Sprintf("%x", record.Key))
			}
		}
		good = append(good, fmt.Sprintf("d%d 4", round))
		s.succeeds("run", "--until-caught-up", "--views", definition)
		s.holds("SELECT id || ' ' || n FROM notes.notes", good)
		s.holds("SELECT encode(key, 'hex') FROM viewfold.dead_letters", parked)
	}
	s.succeeds("dead-letters", "show", "notes", topic+":0:0")
}
