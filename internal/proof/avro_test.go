//go:build proof || interop

package proof

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/viewfold/viewfold/internal/testenv"
)

var seed = flag.String("seed", "1", "the seed of the random schemas")

// An avroCase is a line of testdata/python/cases.py.
type avroCase struct {
	Keys, Values []json.RawMessage
	Columns      map[string]json.RawMessage
	Rows         []avroRow
}

type avroRow struct {
	Version    int
	Key, Value []byte
	Want       json.RawMessage
}

func decodeLines[T any](t *testing.T, text []byte) (all []T) {
	t.Helper()
	for line := range bytes.Lines(text) {
		var one T
		require.NoError(t, json.Unmarshal(line, &one))
		all = append(all, one)
	}
	return all
}

// exact decodes JSON with each number as a fraction, so that only its spelling is lost.
func exact(t *testing.T, text []byte) any {
	t.Helper()
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	var value any
	require.NoError(t, decoder.Decode(&value))
	return fractions(value)
}

func fractions(value any) any {
	switch v := value.(type) {
	case json.Number:
		n, _ := new(big.Rat).SetString(string(v))
		return json.Number(n.RatString())
	case []any:
		for i := range v {
			v[i] = fractions(v[i])
		}
	case map[string]any:
		for key := range v {
			v[key] = fractions(v[key])
		}
	}
	return value
}

// publish registers a case's schemas for a topic, and sends its records.
func (s *site) publish(topic string, c avroCase) {
	s.t.Helper()
	registry, err := sr.NewClient(sr.URLs(s.registry))
	require.NoError(s.t, err)
	framer := func(subject string, versions []json.RawMessage) func(int, []byte) []byte {
		var ids []uint32
		for _, text := range versions {
			id, err := registry.RegisterSchema(s.t.Context(), subject, sr.Schema{Schema: string(text)}, -1, -1)
			require.NoError(s.t, err)
			ids = append(ids, uint32(id))
		}
		return func(version int, body []byte) []byte {
			if body == nil {
				return nil
			}
			return append(binary.BigEndian.AppendUint32([]byte{0}, ids[version]), body...)
		}
	}
	key, value := framer(topic+"-key", c.Keys), framer(topic+"-value", c.Values)
	var records []*kgo.Record
	for _, row := range c.Rows {
		records = append(records, &kgo.Record{Topic: topic, Key: key(row.Version, row.Key), Value: value(row.Version, row.Value)})
	}
	client, err := kgo.NewClient(kgo.SeedBrokers(s.brokers...))
	require.NoError(s.t, err)
	defer client.Close()
	require.NoError(s.t, client.ProduceSync(s.t.Context(), records...).FirstErr())
}

// project gives each case a topic, a table and a view, and returns their definition.
func (s *site) project(all []avroCase) string {
	s.t.Helper()
	tables, views := map[string]any{}, map[string]any{}
	for i, c := range all {
		name, topic := fmt.Sprint("t", i), testenv.Topic(s.t, s.brokers, "avro", 1)
		s.publish(topic, c)
		fields := map[string]string{}
		for column := range c.Columns {
			fields[column] = name + "." + column
		}
		tables[name] = map[string]any{"topic": topic, "key": "id", "columns": c.Columns}
		views[name] = map[string]any{"type": fmt.Sprint("Row", i), "from": name, "fields": fields}
	}
	text, err := json.MarshalIndent(map[string]any{"projection": "avro", "tables": tables, "views": views}, "", " ")
	require.NoError(s.t, err)
	return writeFile(s.t, "avro.yaml", string(text))
}

func (s *site) serves(all []avroCase) {
	s.t.Helper()
	ask, compared, wrong := s.graphQL(), 0, 0
	for i, c := range all {
		fields := strings.Join(slices.Sorted(maps.Keys(c.Columns)), " ")
		data := exact(s.t, ask(fmt.Sprintf("{rows: t%d(first: 1000, orderBy: [{id: ASC}]) {nodes {%s}}}", i, fields)))
		got := data.(map[string]any)["rows"].(map[string]any)["nodes"].([]any)
		rows := slices.DeleteFunc(slices.Clone(c.Rows), func(r avroRow) bool { return r.Want == nil })
		require.Len(s.t, got, len(rows), "t%d", i)
		for n, row := range rows {
			for column, want := range exact(s.t, row.Want).(map[string]any) {
				if compared++; !assert.Equal(s.t, want, got[n].(map[string]any)[column], "t%d, row %d, %s %s", i, n, column, c.Columns[column]) {
					wrong++
				}
				require.Less(s.t, wrong, 10)
			}
		}
	}
	s.t.Logf("%d topics, %d values", len(all), compared)
	require.Positive(s.t, compared)
}

func TestAFewRandomSchemasFromFastavroComeOutExactly(t *testing.T) {
	all := decodeLines[avroCase](t, run(t, nil, python(t, "cases.py", *seed, "4")...))
	s := newSite(t, testenv.Brokers(t), testenv.Registry(t))
	s.succeeds("run", "--until-caught-up", "--views", s.project(all))
	s.serves(all)
}
