package versions

import (
	"context"
	"fmt"
	"time"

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
	Message    string `json:"message"`
	// Warning is set if the schemas alone do not show that a record would fail.
	Warning bool `json:"warning,omitempty"`
}

// Check tries a definition on every registered schema of its topics, and on the
// schema texts that proposed holds for a topic. It changes nothing. A mistake in the definition
// itself is the error. Without a database in env, the views' expressions are not checked.
func Check(ctx context.Context, env projector.Env, p *views.Projection, proposed map[string][]string) (problems []Problem, err error) {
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
		x := f.Extractor(env.Registry, topic)
		found, err := x.Check(ctx)
		for _, text := range proposed[topic] {
			if err == nil {
				more, textErr := x.CheckText(ctx, text)
				found, err = append(found, more...), textErr
			}
		}
		if err != nil {
			return nil, fmt.Errorf("topic %s: %w", topic, err)
		}
		for _, problem := range found {
			problems = append(problems, Problem{Projection: p.Name, Topic: topic, Message: problem.String(), Warning: problem.Warning})
		}
	}
	return problems, nil
}

// warn logs what `projector check` would say, so that a misspelt event name does not go unseen.
func (k *keeper) warn(ctx context.Context) {
	env, told := k.Env, map[Problem]bool{}
	env.DB = nil
	for wait := time.Duration(0); retry.Sleep(ctx, wait); wait = recheckSchemas {
		problems, _ := Check(ctx, env, k.own, nil) // consumers report an outage of the registry
		for _, p := range problems {
			if !told[p] {
				told[p] = true
				k.Log.Warn("the definition does not fit a topic's schemas", "topic", p.Topic, "problem", p.Message)
			}
		}
	}
}
