package versions

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/viewfold/viewfold/internal/extract"
	"github.com/viewfold/viewfold/internal/retry"
	"github.com/viewfold/viewfold/projector"
	"github.com/viewfold/viewfold/views"
	"github.com/viewfold/viewfold/views/internal/engine"
	"github.com/viewfold/viewfold/views/internal/fold"
)

// A new topic's schemas may be registered only once its producers start.
const recheckSchemas = 10 * time.Minute

// Problem is something that would go wrong with a topic's records.
type Problem struct {
	Projection string `json:"projection"`
	Topic      string `json:"topic"`
	// Message names the schema's subject and version, if one schema is the cause.
	Message string `json:"message"`
	// Column is TABLE.COLUMN, or TABLE for an `each`. It is empty if the whole topic is concerned.
	Column string `json:"column,omitempty"`
	// Views are those that read any table of the topic, since a record that fails reaches none.
	Views []string `json:"views"`
	// Proposed is set if the cause is the proposed schema, and not one that is registered.
	Proposed bool `json:"proposed,omitempty"`
	// Warning is set if the schemas alone do not show that a record would fail.
	Warning bool `json:"warning,omitempty"`
}

// Check tries a definition on every registered schema of its topics, and on the proposed one, which
// may be nil. It changes nothing. A mistake in the definition itself is the error. Without a
// database in env, the views' expressions are not checked.
func Check(ctx context.Context, env projector.Env, p *views.Projection, proposed *Proposal) (problems []Problem, err error) {
	if err := p.Validate(); err != nil {
		return nil, err
	}
	f, err := fold.Compile(p, schemaName(p.Name, 0))
	if err == nil && env.DB != nil {
		_, err = engine.Compile(ctx, env, p, schemaName(p.Name, 0))
	}
	if err != nil {
		return nil, err
	}
	for _, topic := range p.TopicNames() {
		found, err := f.Check(ctx, env.Registry, topic)
		registered := len(found)
		if err == nil && proposed != nil && proposed.Topic == topic {
			var more []extract.Problem
			more, err = f.Extractor(env.Registry, topic).CheckText(ctx, proposed.Text)
			found = append(found, more...)
		}
		if err != nil {
			return nil, fmt.Errorf("topic %s: %w", topic, err)
		}
		for i, problem := range found {
			if i >= registered {
				problem.Subject = proposed.Subject
			}
			problems = append(problems, Problem{
				Projection: p.Name, Topic: topic, Message: problem.String(), Column: problem.Column,
				Views: viewsFedBy(p, topic), Proposed: i >= registered, Warning: problem.Warning,
			})
		}
	}
	return problems, nil
}

func viewsFedBy(p *views.Projection, topic string) []string {
	fed := func(table string) bool {
		return slices.ContainsFunc(p.Tables, func(t views.Table) bool { return strings.EqualFold(t.Name, table) && slices.Contains(t.Topic, topic) })
	}
	names := []string{}
	for _, v := range p.Views {
		if slices.ContainsFunc(TablesOf(v), fed) {
			names = append(names, v.Name)
		}
	}
	return names
}

// TablesOf names each use of a table in a view, as the definition spells it. The root comes first.
func TablesOf(v views.View) []string {
	names := []string{v.From}
	for _, j := range v.Join {
		names = append(names, j.Table)
	}
	for _, f := range v.Fields {
		if f.From != "" {
			names = append(names, TablesOf(views.View{From: f.From, Join: f.Join, Fields: f.Fields})...)
		}
	}
	return names
}

// warn logs what `projector check` would say, so that a misspelt event name does not go unseen.
func (k *keeper) warn(ctx context.Context) {
	env, told := k.Env, map[string]bool{}
	env.DB = nil
	for wait := time.Duration(0); retry.Sleep(ctx, wait); wait = recheckSchemas {
		problems, _ := Check(ctx, env, k.own, nil) // consumers report an outage of the registry
		for _, p := range problems {
			if key := p.Topic + " " + p.Message; !told[key] {
				told[key] = true
				k.Log.Warn("the definition does not fit a topic's schemas", "topic", p.Topic, "problem", p.Message)
			}
		}
	}
}
