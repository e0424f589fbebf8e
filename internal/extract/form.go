package extract

import (
	"context"
	"errors"
	"fmt"

	"github.com/viewfold/viewfold/internal/avro"
	"github.com/viewfold/viewfold/internal/registry"
)

// A form is a writer's schema, with the plans that were made for it.
type form struct {
	owner  *Extractor
	schema *registry.Schema
	index  *avro.Index
	root   *scope
	isKey  bool
	// placeholders is set for values from Debezium, also those that were taken out of their envelope.
	placeholders bool
	// envelope is nil unless the value is a change event and the spec expects one.
	envelope *envelope
	// trial is set for a check, which must store nothing.
	trial *registry.Evolution
}

func (x *Extractor) newForm(s *registry.Schema, isKey bool) *form {
	f := &form{owner: x, schema: s, index: avro.NewIndex(s.Type), isKey: isKey}
	f.root = &scope{form: f, spot: f.index.Root}
	for _, spot := range f.index.Root.Alternatives() {
		f.placeholders = f.placeholders || !isKey && (x.spec.Debezium || spot.Type.Connect != "")
		if !isKey && x.spec.Debezium && isEnvelope(spot.Type) {
			f.envelope = newEnvelope(f, spot)
		}
	}
	return f
}

func (f *form) evolution() *registry.Evolution {
	if f.trial != nil {
		return f.trial
	}
	return f.schema.Evolution(false)
}

// A side is the keys or the values of a topic.
type side struct {
	isKey bool
	// header is where newer serializers name the schema.
	header  string
	forms   map[registry.Ref]*form
	last    *form
	lastRef registry.Ref
}

// load checks a key or a value against its schema, and returns the form that now holds it.
func (x *Extractor) load(ctx context.Context, s *side, data []byte) (*form, error) {
	header, _ := x.message.header(s.header)
	ref, body, err := registry.Unframe(data, header)
	if err != nil {
		return nil, s.blame(err)
	}
	if s.last == nil || s.lastRef != ref {
		f := s.forms[ref]
		if f == nil {
			found, err := x.registry.Schema(ctx, ref)
			if err != nil {
				return nil, s.blame(err)
			}
			f = x.newForm(found, s.isKey)
			s.forms[ref] = f
		}
		s.last, s.lastRef = f, ref
	}
	if err := s.last.schema.Load(s.last.index, body); err != nil {
		return nil, s.blame(err)
	}
	return s.last, nil
}

func (s *side) blame(err error) error {
	switch {
	case errors.Is(err, registry.ErrUnavailable):
		return err
	case s.isKey:
		return fmt.Errorf("the key, which is not text and so must be Avro: %w", err)
	}
	return fmt.Errorf("the value: %w", err)
}
