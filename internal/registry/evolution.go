package registry

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"slices"

	"github.com/viewfold/viewfold/internal/avro"
)

// Evolution answers, for the making of one plan, what stands in for fields that a schema lacks.
type Evolution struct {
	// Outage is the first outage that Choose met. A plan that was made meanwhile is incomplete.
	Outage error

	schema *Schema
	dryRun bool
	others []*Schema // nearest first
	listed bool
}

// Evolution starts on a plan for s. A dry run stores no choice.
func (s *Schema) Evolution(dryRun bool) *Evolution { return &Evolution{schema: s, dryRun: dryRun} }

// Chooser returns the function that looks for fields.
func (e *Evolution) Chooser(ctx context.Context) avro.Chooser {
	return func(record *avro.Type, name string, dispensable bool) (avro.Choice, error) {
		if i, err := record.Find(name); i >= 0 || err != nil || e.Outage != nil {
			return avro.Choice{Field: i}, cmp.Or(err, e.Outage)
		}
		choice, err := e.choose(ctx, record, name, dispensable)
		if errors.Is(err, ErrUnavailable) {
			e.Outage = err
		}
		return choice, err
	}
}

func (e *Evolution) choose(ctx context.Context, record *avro.Type, name string, dispensable bool) (avro.Choice, error) {
	none, store, q := avro.Choice{Field: -1}, e.schema.registry.store, question{e.schema, record.Name, name}
	a, found, err := store.recall(ctx, q)
	if err == nil && (!found || a.empty() && !dispensable) {
		if a, err = e.search(ctx, record, name); err == nil && !e.dryRun && (dispensable || !a.empty()) {
			a, err = store.settle(ctx, q, a)
		}
	}
	switch {
	case err != nil || a.empty():
		return none, err
	case a.renamed != nil:
		i, err := record.Find(*a.renamed)
		return avro.Choice{Field: i}, err
	}
	donor, err := avro.Parse(a.donor...)
	if err != nil {
		return none, err
	}
	return avro.Choice{Field: -1, Donor: fieldIn(donor, record, name)}, nil
}

// search follows aliases through all versions, and else finds the nearest default.
func (e *Evolution) search(ctx context.Context, record *avro.Type, name string) (answer, error) {
	if err := e.list(ctx); err != nil {
		return answer{}, err
	}
	for names, next := []string{name}, 0; next < len(names); next++ {
		if i, _ := record.Find(names[next]); i >= 0 {
			return answer{renamed: &record.Fields[i].Name}, nil
		}
		for _, other := range e.others {
			if f := fieldIn(other.Type, record, names[next]); f != nil {
				for _, alias := range append([]string{f.Name}, f.Aliases...) {
					if !slices.Contains(names, alias) {
						names = append(names, alias)
					}
				}
			}
		}
	}
	for _, other := range e.others {
		if f := fieldIn(other.Type, record, name); f != nil && f.HasDefault {
			return answer{donor: other.texts}, nil
		}
	}
	return answer{}, nil
}

// fieldIn finds a field in another version of record. That is the record of the same full name, or
// else of the same short name or alias: a subject may also hold other event types.
func fieldIn(version, record *avro.Type, name string) *avro.Field {
	records := version.Records()
	i := slices.IndexFunc(records, func(r *avro.Type) bool { return r.Name == record.Name })
	if i < 0 {
		i = slices.IndexFunc(records, func(r *avro.Type) bool {
			return r.Is(avro.ShortName(record.Name)) || record.Is(avro.ShortName(r.Name))
		})
	}
	if i >= 0 {
		if j, _ := records[i].Find(name); j >= 0 {
			return &records[i].Fields[j]
		}
	}
	return nil
}

// list fetches the other versions of the schema's subjects. Of two as near, the later comes first.
func (e *Evolution) list(ctx context.Context) error {
	if e.listed || e.schema.ID == 0 {
		return nil
	}
	r := e.schema.registry
	uses, err := r.client.Uses(ctx, e.schema.ID)
	if err != nil && !errors.Is(err, ErrNotFound) {
		return outage(err)
	}
	slices.SortFunc(uses, func(a, b Version) int { return cmp.Or(cmp.Compare(a.Subject, b.Subject), a.Number-b.Number) })
	for _, use := range uses {
		versions, err := r.History(ctx, use.Subject)
		if err != nil {
			return err
		}
		distance := func(v Registered) int { return max(2*(v.Number-use.Number)-1, 2*(use.Number-v.Number)) }
		slices.SortFunc(versions, func(a, b Registered) int { return distance(a) - distance(b) })
		for _, v := range versions {
			if v.Err == nil {
				e.others = append(e.others, v.Schema)
			}
		}
	}
	e.listed = true
	return nil
}

type decoderKey struct {
	from     *avro.Type
	into     reflect.Type
	debezium bool
}

// Decode sets what v points to from a spot of a value written with s. It uses r as scratch space.
func (s *Schema) Decode(ctx context.Context, r *avro.Reader, at *avro.Spot, debezium bool, v any) error {
	pointer := reflect.ValueOf(v)
	if pointer.Kind() != reflect.Pointer || pointer.IsNil() {
		return errors.New("decoding needs a pointer that is not nil")
	}
	into := pointer.Elem()
	key := decoderKey{at.Type, into.Type(), debezium}
	decode, ok := s.decoders.Load(key)
	if !ok {
		evolution := s.Evolution(false)
		compiler := avro.Compiler{Choose: evolution.Chooser(ctx), Debezium: debezium}
		if decode = compiler.Compile(at.Type, into.Type()); evolution.Outage != nil {
			return evolution.Outage
		}
		s.decoders.Store(key, decode)
	}
	into.SetZero()
	r.Seek(at)
	err := decode.(avro.Decoder)(r, into)
	if _, missing := errors.AsType[*avro.MissingError](err); missing {
		s.decoders.Delete(key)
	}
	return err
}
