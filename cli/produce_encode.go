package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/viewfold/viewfold/internal/avro"
	"github.com/viewfold/viewfold/internal/jsonl"
	"github.com/viewfold/viewfold/internal/kafka"
	"github.com/viewfold/viewfold/internal/nearmiss"
	"github.com/viewfold/viewfold/internal/registry"
	"github.com/viewfold/viewfold/schema"
)

func encodingFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "key", Usage: "take each record's key from this `FIELD` of its value; dots reach into objects"},
		&cli.StringFlag{Name: "type", Usage: "`NAME` of the Avro record, for a topic that has several"},
		&cli.BoolFlag{Name: "records", Usage: `read lines of the form {"key", "value", "type", "headers", "time"}`},
		&cli.StringSliceFlag{Name: "schema", TakesFile: true, Usage: "register and use the Avro schema in `FILE`; repeat it for several types"},
		&cli.StringFlag{Name: "key-schema", TakesFile: true, Usage: "the same for Avro keys; with no `FILE` and no subject TOPIC-key, keys are text"},
	}
}

// encoder turns lines into the records of one topic.
type encoder struct {
	topic, keyField, defaultType string
	wholeRecords                 bool

	// subjects holds the writer of each subject that the topic's values may have.
	subjects map[string]valueWriter
	// key is nil where keys are text.
	key *schema.Writer
}

type valueWriter struct {
	*schema.Writer
	root *avro.Type
}

func newEncoder(ctx context.Context, cmd *cli.Command, topic string) (*encoder, error) {
	schemas, err := openRegistry(cmd, nil)
	if err != nil {
		return nil, err
	}
	e := &encoder{
		topic: topic, keyField: cmd.String("key"), defaultType: cmd.String("type"), wholeRecords: cmd.Bool("records"),
		subjects: map[string]valueWriter{},
	}
	if err := e.findSchemas(ctx, schemas); err != nil {
		return nil, err
	}
	if files := cmd.StringSlice("schema"); len(files) > 0 {
		if err := e.registerSchemas(ctx, schemas, files); err != nil {
			return nil, err
		}
	}
	if len(e.subjects) == 0 {
		return nil, fmt.Errorf("the registry has no schema for the topic %s; give one with --schema FILE", topic)
	}
	if file := cmd.String("key-schema"); file != "" {
		text, _, err := readSchema(file)
		if err != nil {
			return nil, err
		}
		e.key, err = schemas.Register(ctx, topic+"-key", text)
		return e, err
	}
	if e.key, err = schemas.Latest(ctx, topic+"-key"); errors.Is(err, schema.ErrNotFound) {
		return e, nil
	}
	return e, err
}

func (e *encoder) findSchemas(ctx context.Context, schemas *schema.Registry) error {
	versions, err := (*registry.Registry)(schemas).Topic(ctx, e.topic, []string{e.defaultType})
	if err != nil {
		return err
	}
	for _, latest := range slices.Backward(versions) {
		if _, seen := e.subjects[latest.Subject]; seen {
			continue
		}
		writer, err := schemas.Latest(ctx, latest.Subject)
		if err = cmp.Or(latest.Err, err); err != nil {
			return fmt.Errorf("the subject %s: %w", latest.Subject, err)
		}
		e.subjects[latest.Subject] = valueWriter{writer, latest.Schema.Type}
	}
	return nil
}

// registerSchemas puts the files in place of the schemas that were found. A topic of one type has
// the subject TOPIC-value, and one of several has TOPIC-RECORD for each.
func (e *encoder) registerSchemas(ctx context.Context, schemas *schema.Registry, files []string) error {
	_, plain := e.subjects[e.topic+"-value"]
	oneType := len(files) == 1 && (plain || len(e.subjects) == 0)
	clear(e.subjects)
	for _, file := range files {
		text, root, err := readSchema(file)
		if err != nil {
			return err
		}
		subject := e.topic + "-value"
		if !oneType && root.Kind == avro.Record {
			subject = e.topic + "-" + root.Name
		}
		if _, twice := e.subjects[subject]; twice {
			return fmt.Errorf("%s and an earlier --schema are both for the subject %s", file, subject)
		}
		writer, err := schemas.Register(ctx, subject, text)
		if err != nil {
			return fmt.Errorf("%s: %w", file, err)
		}
		e.subjects[subject] = valueWriter{writer, root}
	}
	return nil
}

func readSchema(file string) (text string, root *avro.Type, err error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return "", nil, err
	}
	text = string(bytes.TrimPrefix(data, []byte("\ufeff")))
	if root, err = avro.Parse(text); err != nil {
		return "", nil, fmt.Errorf("%s: %w", file, err)
	}
	return text, root, nil
}

func (e *encoder) encode(line json.RawMessage) (out kafka.Record, err error) {
	in := jsonl.Record{Value: line}
	if e.wholeRecords {
		if in, err = jsonl.ParseRecord(line); err != nil {
			return out, err
		}
	}
	out = kafka.Record{Topic: e.topic, Headers: in.Headers, Time: in.Time}
	if in.Value != nil {
		if out.Value, err = e.encodeValue(cmp.Or(in.Type, e.defaultType), in.Value); err != nil {
			return out, e.withRecordsHint(err, line)
		}
		if in.Key == nil && e.keyField != "" {
			if in.Key, err = jsonl.Field(in.Value, e.keyField); err != nil {
				return out, fmt.Errorf("--key: %w", err)
			}
		}
	}
	switch {
	case in.Key == nil && in.Value == nil:
		return out, errors.New("a tombstone needs a key")
	case in.Key == nil || e.key == nil:
		out.Key = jsonl.Text(in.Key)
	default:
		if out.Key, err = e.encodeKey(in.Key); err != nil {
			return out, fmt.Errorf("the key: %w", err)
		}
	}
	return out, nil
}

func (e *encoder) withRecordsHint(err error, line json.RawMessage) error {
	if _, notOne := jsonl.ParseRecord(line); notOne == nil && !e.wholeRecords {
		return fmt.Errorf("%w\nIf the line is a whole record, add --records", err)
	}
	return err
}

// encodeKey also takes the field of --key for a key that is a record of that one field, as Debezium's are.
func (e *encoder) encodeKey(key json.RawMessage) ([]byte, error) {
	encoded, err := e.key.EncodeJSON(key)
	if err != nil && e.keyField != "" {
		if wrapped, misfit := e.key.EncodeJSON(member(avro.ShortName(e.keyField), key)); misfit == nil {
			return wrapped, nil
		}
	}
	return encoded, err
}

func (e *encoder) encodeValue(name string, value json.RawMessage) ([]byte, error) {
	var names []string
	for _, subject := range slices.Sorted(maps.Keys(e.subjects)) {
		w := e.subjects[subject]
		if name == "" && len(e.subjects) == 1 {
			return w.EncodeJSON(value)
		}
		for _, t := range w.root.Alternatives() {
			switch {
			case t.Kind != avro.Record:
			case !t.Is(name):
				names = append(names, avro.ShortName(t.Name))
			case t == w.root:
				return w.EncodeJSON(value)
			default:
				return w.EncodeJSON(member(name, value))
			}
		}
	}
	if name == "" {
		return nil, fmt.Errorf(`the topic has the types %s; name one with --type, or with "type" under --records`, strings.Join(names, ", "))
	}
	return nil, fmt.Errorf("the topic has no type %q%s", name, nearmiss.Hint(name, names))
}

func member(name string, value json.RawMessage) []byte {
	object, _ := json.Marshal(map[string]json.RawMessage{name: value}) // The value is valid JSON.
	return object
}
