package versions

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/viewfold/viewfold/internal/avro"
	"github.com/viewfold/viewfold/internal/registry"
	"github.com/viewfold/viewfold/projector"
	"github.com/viewfold/viewfold/views"
)

// Proposal is a schema that a producer means to write a topic's values with.
type Proposal struct {
	Text    string `json:"-"`
	Topic   string `json:"topic"`
	Subject string `json:"subject"`
	// Verdict is the registry's own: its Level, whether the schema is Compatible, and its Messages.
	// It is nil for a subject that has no version yet.
	Verdict *registry.Verdict `json:"verdict"`
}

// Propose finds the subject that a schema would be the next version of, and asks the registry
// whether it would take it. It registers nothing. An empty topic stands for the one, among those
// that the projections read, whose schemas have a record of the same full name.
func Propose(ctx context.Context, env projector.Env, projections []*views.Projection, topic, text string) (*Proposal, error) {
	r := (*registry.Registry)(env.Registry)
	var candidates, known []*Proposal
	var invalid error
	for _, name := range topicsOf(projections) {
		if topic != "" && name != topic {
			continue
		}
		registered, err := r.Topic(ctx, name, eventsOf(projections, name))
		if err != nil {
			return nil, err
		}
		parsed, err := r.Proposed(text, registered)
		if err != nil { // it may refer to the schemas of another topic
			invalid = err
			continue
		}
		subject, isKnown := subjectOf(name, parsed.Schema().Type, registered)
		if candidates = append(candidates, &Proposal{Text: text, Topic: name, Subject: subject}); isKnown {
			known = append(known, candidates[len(candidates)-1])
		}
	}
	if len(known) > 0 {
		candidates = known
	}
	switch all := strings.Join(topicsOf(projections), ", "); {
	case len(candidates) == 0 && invalid != nil:
		return nil, invalid
	case len(candidates) == 0:
		return nil, fmt.Errorf("no definition reads the topic %s; they read %s", topic, all)
	case len(candidates) > 1:
		return nil, fmt.Errorf("its name does not tell which topic it is for; name one with --topic: %s", all)
	}
	p := candidates[0]
	verdict, err := r.Compatible(ctx, p.Subject, text)
	if errors.Is(err, registry.ErrNotFound) {
		return p, nil
	}
	p.Verdict = &verdict
	return p, err
}

// subjectOf follows the way in which the topic's subjects are named already.
func subjectOf(topic string, proposed *avro.Type, registered []registry.Registered) (subject string, known bool) {
	inProposed := func(t *avro.Type) bool {
		return slices.ContainsFunc(proposed.Alternatives(), func(p *avro.Type) bool { return p.Name == t.Name })
	}
	for _, v := range registered {
		if v.Err == nil && slices.ContainsFunc(v.Schema.Type.Alternatives(), inProposed) {
			return v.Subject, true
		}
	}
	switch {
	case len(registered) == 0 || registered[0].Subject == topic+"-value":
		return topic + "-value", false
	case strings.HasPrefix(registered[0].Subject, topic+"-"):
		return topic + "-" + proposed.Name, false
	}
	return proposed.Name, false
}

func topicsOf(projections []*views.Projection) (names []string) {
	for _, p := range projections {
		names = append(names, p.TopicNames()...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func eventsOf(projections []*views.Projection, topic string) (names []string) {
	for _, p := range projections {
		for _, t := range p.Tables {
			if !slices.Contains(t.Topic, topic) {
				continue
			}
			for _, e := range t.Events {
				names = append(names, e.Name)
			}
			for _, h := range t.Handlers {
				names = append(names, h.Event)
			}
		}
	}
	return names
}
