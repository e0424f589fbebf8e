package draft

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/viewfold/viewfold/internal/extract"
	"github.com/viewfold/viewfold/internal/kafka"
	"github.com/viewfold/viewfold/projector"
	"github.com/viewfold/viewfold/schema"
)

const (
	samplePartitions = 8
	sampleBytes      = 64 << 10
	// sampleRecords is the most that are looked at in each partition.
	sampleRecords = 200
)

// A topic is what the schemas and the first records tell.
type topic struct {
	Name string
	*extract.Outline
	// HasIDs is set if every sample has a header named id.
	HasIDs  bool
	samples []sample
}

// A sample is a record that has a value.
type sample struct {
	kafka.Record
	// key and value are decoded JSON. A key that is not Avro is its text.
	key, value any
}

func study(ctx context.Context, env projector.Env, name string) (*topic, error) {
	records, err := firstRecords(ctx, env.Kafka, name)
	if err != nil {
		return nil, err
	}
	t := &topic{Name: name, HasIDs: true}
	var recordNames []string
	for _, r := range records {
		// A record that cannot be read teaches nothing. It is for `run` to report.
		value, err := decode(ctx, env.Registry, r.Value)
		if errors.Is(err, schema.ErrUnavailable) {
			return nil, err
		} else if err != nil {
			continue
		}
		s := sample{Record: r, value: value}
		if s.key, err = decode(ctx, env.Registry, r.Key); err != nil {
			s.key = string(r.Key)
		}
		if recordName, err := env.Registry.Name(ctx, r.Value); err == nil && !slices.Contains(recordNames, recordName) {
			recordNames = append(recordNames, recordName)
		}
		t.samples = append(t.samples, s)
		t.HasIDs = t.HasIDs && slices.ContainsFunc(r.Headers, func(h kafka.Header) bool { return h.Key == "id" })
	}
	t.HasIDs = t.HasIDs && len(t.samples) > 0
	if t.Outline, err = extract.Describe(ctx, env.Registry, name, recordNames...); errors.Is(err, schema.ErrNotFound) {
		return nil, fmt.Errorf("%w; init needs the Avro schema of the topic's values", err)
	}
	return t, err
}

func firstRecords(ctx context.Context, client *kafka.Client, topic string) (records []kafka.Record, err error) {
	extents, err := client.Extents(ctx, []string{topic})
	if err != nil {
		return nil, err
	}
	var starts []kafka.Position
	for _, e := range extents {
		if e.End > e.Start && len(starts) < samplePartitions {
			starts = append(starts, kafka.Position{Partition: e.Partition, TopicID: e.TopicID, Offset: e.Start, Epoch: -1})
		}
	}
	if len(starts) == 0 {
		return nil, nil
	}
	chunks, err := client.Fetch(ctx, starts, sampleBytes)
	for _, chunk := range chunks {
		records = append(records, chunk.Records[:min(len(chunk.Records), sampleRecords)]...)
	}
	return records, err
}

func decode(ctx context.Context, registry *schema.Registry, avro []byte) (value any, err error) {
	text, err := registry.JSON(ctx, avro)
	if err != nil {
		return nil, err
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	err = decoder.Decode(&value)
	return value, err
}

// keyEquals reports whether there are samples, and each has its key at a path of its value.
func (t *topic) keyEquals(path string) bool {
	if t.Debezium {
		path = "after." + path
	}
	seen := false
	for _, s := range t.samples {
		value := s.value
		for step := range strings.SplitSeq(path, ".") {
			object, _ := value.(map[string]any)
			value = object[step]
		}
		if value == nil && t.Debezium { // a delete
			continue
		}
		if seen = true; fmt.Sprint(value) != fmt.Sprint(s.key) {
			return false
		}
	}
	return seen
}

func (t *topic) lacksKeys() bool {
	return slices.ContainsFunc(t.samples, func(s sample) bool { return s.Key == nil })
}

func (t *topic) hasBinaryKeys() bool {
	return slices.ContainsFunc(t.samples, func(s sample) bool { return !utf8.Valid(s.Key) || bytes.IndexByte(s.Key, 0) >= 0 })
}
