package schema

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/viewfold/viewfold/internal/avro"
	"github.com/viewfold/viewfold/internal/registry"
)

// Writer encodes values with one registered schema, in Confluent's framing. It is safe for
// concurrent use.
type Writer struct{ schema *registry.Schema }

func newWriter(s *registry.Schema, err error) (*Writer, error) {
	if err != nil {
		return nil, err
	}
	return &Writer{s}, nil
}

// Name returns the short name of the schema's record.
func (w *Writer) Name() string { return avro.ShortName(w.schema.Type.Name) }

// ID returns the schema's id in the registry.
func (w *Writer) ID() int { return w.schema.ID }

// Encode takes a struct or a map for a record, with fields named as for Registry.Decode. A field
// that is left out takes its default, and one that the schema lacks is an error. A decimal is a
// string, a *big.Rat or a number, and is never rounded. A time.Time is cut to the schema's unit.
func (w *Writer) Encode(v any) ([]byte, error) {
	return w.finish(avro.Encode(w.schema.Frame(), w.schema.Type, v))
}

// EncodeJSON is Encode for plain JSON. Dates and times are ISO 8601 text or numbers in the schema's
// unit, and bytes are base64. A union takes the branch that fits best; where two records fit as
// well, name one: {"Deposit": {...}}.
func (w *Writer) EncodeJSON(json []byte) ([]byte, error) {
	return w.finish(avro.EncodeJSON(w.schema.Frame(), w.schema.Type, json))
}

func (w *Writer) finish(value []byte, err error) ([]byte, error) {
	if err != nil {
		return nil, fmt.Errorf("encode %s: %w", w.Name(), err)
	}
	if w.schema.Bare() {
		start := len(w.schema.Frame())
		_, size := binary.Varint(value[start:])
		value = slices.Delete(value, start, start+size)
	}
	return value, nil
}
