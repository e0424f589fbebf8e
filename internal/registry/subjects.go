package registry

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/viewfold/viewfold/internal/avro"
)

// Registered is a version of a subject with its schema, or with why that cannot be read.
type Registered struct {
	Version
	Schema *Schema
	Err    error
}

// History returns a subject's versions in order, and none if there is no such subject.
func (r *Registry) History(ctx context.Context, subject string) ([]Registered, error) {
	numbers, err := r.client.Versions(ctx, subject)
	if err != nil && !errors.Is(err, ErrNotFound) {
		return nil, outage(err)
	}
	var history []Registered
	for _, number := range slices.Sorted(slices.Values(numbers)) {
		v := Registered{Version: Version{subject, number}}
		if v.Schema, v.Err = r.Version(ctx, v.Version); errors.Is(v.Err, ErrUnavailable) {
			return nil, v.Err
		}
		history = append(history, v)
	}
	return history, nil
}

// Topic returns the schemas of a topic's values under Confluent's three ways to name a subject:
// TOPIC-value, TOPIC-RECORD, and RECORD. The last names no topic, so it is found only for the given
// record names, and only those that the topic's own subjects lack.
func (r *Registry) Topic(ctx context.Context, topic string, records []string) ([]Registered, error) {
	subjects, err := r.client.Subjects(ctx)
	if err != nil {
		return nil, outage(err)
	}
	slices.Sort(subjects)
	found, err := r.History(ctx, topic+"-value")
	if err != nil {
		return nil, err
	}
	for _, prefix := range []string{topic + "-", ""} {
		own := found
		for _, subject := range subjects {
			record, ok := strings.CutPrefix(subject, prefix)
			wanted := slices.Contains(records, record) || slices.Contains(records, avro.ShortName(record))
			if !ok || strings.HasSuffix(subject, "-value") || strings.HasSuffix(subject, "-key") ||
				prefix == "" && (!wanted || defines(own, avro.ShortName(record))) {
				continue
			}
			history, err := r.History(ctx, subject)
			if err != nil {
				return nil, err
			}
			if defines(history, record) {
				found = append(found, history...)
			}
		}
	}
	return found, nil
}

func defines(versions []Registered, record string) bool {
	return slices.ContainsFunc(versions, func(v Registered) bool {
		return v.Err == nil && slices.ContainsFunc(v.Schema.Type.Alternatives(), func(t *avro.Type) bool { return t.Is(record) })
	})
}

// Proposed reads a schema as the next version after the given ones. It may use the names that the
// last of them refers to. The Evolution is a dry run.
func (r *Registry) Proposed(text string, after []Registered) (*Evolution, error) {
	e := &Evolution{dryRun: true, listed: true}
	for _, v := range slices.Backward(after) {
		if v.Err == nil {
			e.others = append(e.others, v.Schema)
		}
	}
	var err error
	if e.schema, err = r.parse(0, []string{text}); err != nil && len(e.others) > 0 {
		last := e.others[0].texts
		e.schema, err = r.parse(0, append(slices.Clone(last[:len(last)-1]), text))
	}
	return e, err
}

// Schema returns the schema that the plan is for.
func (e *Evolution) Schema() *Schema { return e.schema }
