package viewtest

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/viewfold/viewfold/internal/avro"
	"github.com/viewfold/viewfold/internal/kafka"
	"github.com/viewfold/viewfold/internal/nearmiss"
	"github.com/viewfold/viewfold/projector"
	"github.com/viewfold/viewfold/schema"
)

// Event is a Kafka record.
type Event struct {
	Topic     string
	Partition int32
	// Key is sent as it is. An empty one is no key.
	Key string
	// Value is encoded with the topic's schema: a string as JSON, and a struct or a map by its
	// fields. A []byte is sent as it is, and nil is a tombstone.
	Value any
	// Type names the Avro record, in a topic that has several.
	Type    string
	Headers map[string]string
	// Time defaults to the start of 2026.
	Time time.Time
}

// Schema registers Avro schemas for a topic's values. Events are encoded with the latest schema
// of their record, so a later call with a changed one tests evolution.
func (v *Tester) Schema(topic string, texts ...string) {
	v.t.Helper()
	if v.writers[topic] == nil {
		v.writers[topic] = map[string]*schema.Writer{}
	}
	for _, text := range texts {
		parsed, err := avro.Parse(text)
		require.NoError(v.t, err)
		w, err := v.Registry.Register(v.t.Context(), topic+"-"+cmp.Or(parsed.Name, "value"), text)
		require.NoError(v.t, err)
		v.writers[topic][w.Name()] = w
	}
}

// Send commits events as one batch. An event that stops its partition fails the test.
func (v *Tester) Send(events ...Event) {
	v.t.Helper()
	require.NoError(v.t, v.Try(events...))
}

// Try is Send, but returns the error of a stopped partition. The bad event and the rest of its
// partition's events are then forgotten, so that the test can go on.
func (v *Tester) Try(events ...Event) error {
	v.t.Helper()
	records := make([]projector.Record, len(events))
	for i, e := range events {
		records[i] = v.history.Append(v.record(e))
	}
	err := v.rig.Commit(v.t.Context(), records)
	stopped, ok := errors.AsType[*projector.StoppedError](err)
	if !ok {
		require.NoError(v.t, err)
		return nil
	}
	require.NoError(v.t, v.rig.Resume(v.t.Context(), &v.history, stopped))
	return err
}

func (v *Tester) record(e Event) projector.Record {
	v.t.Helper()
	if topics := v.rig.TopicNames(); !slices.Contains(topics, e.Topic) {
		v.t.Fatalf("no table reads the topic %q%s", e.Topic, nearmiss.Hint(e.Topic, topics))
	}
	r := projector.Record{Topic: e.Topic, Partition: e.Partition, Time: cmp.Or(e.Time, time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)).UnixMilli()}
	if e.Key != "" {
		r.Key = []byte(e.Key)
	}
	for _, name := range slices.Sorted(maps.Keys(e.Headers)) {
		r.Headers = append(r.Headers, kafka.Header{Key: name, Value: []byte(e.Headers[name])})
	}
	var err error
	switch value := e.Value.(type) {
	case nil:
	case []byte:
		r.Value = value
	case string:
		r.Value, err = v.writer(e).EncodeJSON([]byte(value))
	default:
		r.Value, err = v.writer(e).Encode(value)
	}
	require.NoError(v.t, err, "encode an event of %s", e.Topic)
	return r
}

func (v *Tester) writer(e Event) *schema.Writer {
	v.t.Helper()
	writers := v.writers[e.Topic]
	names := slices.Sorted(maps.Keys(writers))
	switch w := writers[avro.ShortName(e.Type)]; {
	case w != nil:
		return w
	case len(names) == 0:
		v.t.Fatalf("the topic %s has no schema; call Schema first", e.Topic)
	case e.Type != "" || len(names) > 1:
		v.t.Fatalf("an event of %s needs one of the types %s, not %q", e.Topic, strings.Join(names, ", "), e.Type)
	}
	return writers[names[0]]
}
