package fold

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/viewfold/viewfold/internal/extract"
	"github.com/viewfold/viewfold/schema"
)

// Check tries the tables on every registered schema of a topic. An event that the topic lacks is
// no problem if each table that lists it may get it from another of its topics.
func (f *Fold) Check(ctx context.Context, registry *schema.Registry, name string) ([]extract.Problem, error) {
	problems, err := f.Extractor(registry, name).Check(ctx)
	t, unknown := f.topics[name], map[string][]string{}
	for _, a := range t.actions {
		for _, other := range a.table.Topics {
			if _, asked := unknown[other]; !asked && err == nil && len(a.table.Topics) > 1 {
				unknown[other], err = f.Extractor(registry, other).Unknown(ctx)
			}
		}
	}
	for _, event := range unknown[name] {
		elsewhere := true
		for i, a := range t.actions {
			has := func(topic string) bool { return !slices.Contains(unknown[topic], event) }
			elsewhere = elsewhere && (t.spec.Routes[i].Type != event || slices.ContainsFunc(a.table.Topics, has))
		}
		problems = slices.DeleteFunc(problems, func(p extract.Problem) bool {
			return elsewhere && p.Subject == "" && strings.Contains(p.Message, "has the event "+strconv.Quote(event))
		})
	}
	return problems, err
}
