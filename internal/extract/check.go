package extract

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/viewfold/viewfold/internal/avro"
	"github.com/viewfold/viewfold/internal/cell"
	"github.com/viewfold/viewfold/internal/nearmiss"
	"github.com/viewfold/viewfold/internal/registry"
)

// Problem is something that would go wrong with a topic's records.
type Problem struct {
	// Subject and Version name the schema, if one schema is the cause. Version 0 is a proposed one.
	Subject string `json:"subject,omitempty"`
	Version int    `json:"version,omitempty"`
	// Column is TABLE.COLUMN, or TABLE for an `each`. It is empty if the whole topic is concerned.
	Column  string `json:"column,omitempty"`
	Message string `json:"message"`
	// Warning is set if the schemas alone do not show that a record would fail.
	Warning bool `json:"warning,omitempty"`
}

func (p Problem) String() string {
	switch {
	case p.Subject == "":
		return p.Message
	case p.Version == 0:
		return fmt.Sprintf("%s, as proposed: %s", p.Subject, p.Message)
	}
	return fmt.Sprintf("%s, version %d: %s", p.Subject, p.Version, p.Message)
}

// Check tries the spec on every registered version of the topic's schemas. It stores nothing, and
// fails only in an outage.
func (x *Extractor) Check(ctx context.Context) ([]Problem, error) {
	c, err := x.newChecker(ctx)
	if err != nil {
		return nil, err
	}
	if len(c.versions) == 0 {
		c.report(true, fmt.Sprintf("the registry has no schema for topic %s yet, so its fields are not checked", x.spec.Topic))
	}
	c.plainPaths()
	for _, v := range c.versions {
		if f := c.open(v, false); f != nil {
			c.value(ctx, f)
		}
	}
	c.keys(ctx)
	if c.at = (registry.Version{}); len(c.versions) > 0 {
		for _, name := range c.unknown() {
			c.report(false, fmt.Sprintf("no schema of topic %s has the event %q%s", x.spec.Topic, name, nearmiss.Hint(name, c.names)))
		}
	}
	for _, w := range slices.SortedFunc(maps.Keys(c.found), func(a, b *want) int { return a.slot - b.slot }) {
		if !c.found[w] {
			c.blame(true, w, errors.New("no version of the schema has this field, so it never gets a value from a record"))
		}
	}
	return c.problems, c.outage
}

// CheckText tries the spec on the text of a schema, as the next version of the topic's values.
func (x *Extractor) CheckText(ctx context.Context, text string) ([]Problem, error) {
	c, err := x.newChecker(ctx)
	if err != nil {
		return nil, err
	}
	c.at = registry.Version{Subject: x.spec.Topic + "-value"}
	if proposed, err := x.registry.Proposed(text, c.versions); err != nil {
		c.report(false, err.Error())
	} else {
		f := x.newForm(proposed.Schema(), false)
		f.trial = proposed
		c.value(ctx, f)
	}
	return c.problems, c.outage
}

// Unknown returns the Types of Event routes that no schema of the topic has. Where a string or a
// header names the events, schemas cannot tell, and it returns none.
func (x *Extractor) Unknown(ctx context.Context) ([]string, error) {
	if len(x.listed()) == 0 {
		return nil, nil
	}
	c, err := x.newChecker(ctx)
	if err != nil {
		return nil, err
	}
	for _, v := range c.versions {
		if f := c.open(v, false); f != nil {
			c.cases(ctx, f)
		}
	}
	return c.unknown(), c.outage
}

func (x *Extractor) listed() (names []string) {
	for _, r := range x.routes {
		if r.On == Event && !slices.Contains(names, r.Type) {
			names = append(names, r.Type)
		}
	}
	return names
}

type checker struct {
	*Extractor
	versions []registry.Registered
	at       registry.Version
	problems []Problem
	outage   error
	// names are the events that the schemas have, and taken the listed names that match one.
	names, taken []string
	// anyName is set if a record may give any text as its event's name.
	anyName bool
	// found says of each path that was tried whether some schema has it.
	found map[*want]bool
}

func (x *Extractor) newChecker(ctx context.Context) (*checker, error) {
	versions, err := x.registry.Topic(ctx, x.spec.Topic, x.listed())
	return &checker{Extractor: x, versions: versions, found: map[*want]bool{}, anyName: !x.eventType.Path.FromValue()}, err
}

func (c *checker) add(p Problem) {
	if p.Subject, p.Version = c.at.Subject, c.at.Number; !slices.Contains(c.problems, p) {
		c.problems = append(c.problems, p)
	}
}

func (c *checker) report(warning bool, message string) {
	c.add(Problem{Message: message, Warning: warning})
}

func (c *checker) blame(warning bool, w *want, err error) {
	c.add(Problem{Column: w.Name, Message: w.blame(err).Error(), Warning: warning})
}

func (c *checker) open(v registry.Registered, isKey bool) *form {
	if c.at = v.Version; v.Err != nil {
		c.report(false, v.Err.Error())
		return nil
	}
	f := c.newForm(v.Schema, isKey)
	f.trial = v.Schema.Evolution(true)
	return f
}

func (c *checker) unknown() []string {
	return slices.DeleteFunc(c.listed(), func(name string) bool { return c.anyName || slices.Contains(c.taken, name) })
}

// try plans a path, reports the ways in which it can fail, and returns those that give a value.
func (c *checker) try(ctx context.Context, s *scope, w *want, warning bool) (values []leaf) {
	plan, err := s.plan(ctx, w)
	c.outage = cmp.Or(c.outage, err)
	for _, l := range plan {
		if l.err != nil && l.holding == nil {
			c.blame(warning, w, l.err)
		}
		if l.outcome == gotValue {
			values = append(values, l)
		}
		c.found[w] = c.found[w] || l.outcome != gotNothing
	}
	return values
}

// A trial is some routes, and the scope that they would read a schema's records in.
type trial struct {
	row    *scope
	routes []*route
	// unsure is set if it may be that no record of the schema takes the routes.
	unsure bool
}

// cases lists the kinds of event that a schema can hold.
func (c *checker) cases(ctx context.Context, f *form) (trials []trial) {
	row := f.root
	if c.spec.Debezium {
		if f.envelope == nil {
			c.report(false, notEnvelope(f.schema.Type).Error())
			return nil
		}
		row = f.envelope.after
	}
	add := func(e *event, s *scope) {
		c.names, trials = append(c.names, e.short), append(trials, trial{row: s, routes: e.routes[Row]})
		for _, r := range e.routes[Event] {
			c.taken = append(c.taken, r.Type)
		}
	}
	switch {
	case c.spec.Debezium && c.byRecord:
		for _, op := range ops {
			add(c.event(op, nil), row)
		}
	case !c.eventType.Path.FromValue():
		trials = c.anyEvent(row)
	default:
		for _, l := range c.try(ctx, row, c.eventType, false) {
			switch t := l.at.Type; {
			case l.event != nil:
				add(l.event, l.inner)
			case t.Kind == avro.Enum:
				for _, symbol := range t.Symbols() {
					add(c.event(symbol, nil), row)
				}
			default:
				c.anyName, trials = true, append(trials, c.anyEvent(row)...)
			}
		}
	}
	return trials
}

// anyEvent guesses the routes for a schema whose events are named by a text. A record that has a
// listed name is taken to be that event.
func (c *checker) anyEvent(row *scope) []trial {
	t := row.form.schema.Type
	if e := c.event(t.Name, t.Aliases); len(e.routes[Event]) > 0 {
		return []trial{{row: row, routes: e.routes[Row]}}
	}
	mixed := slices.ContainsFunc(c.versions, func(v registry.Registered) bool { return v.Err == nil && v.Schema.Type.Name != t.Name })
	events := slices.DeleteFunc(slices.Clone(c.routes), func(r *route) bool { return r.On != Event })
	return []trial{{row: row, routes: c.event("", nil).routes[Row]}, {row, events, mixed}}
}

func (c *checker) value(ctx context.Context, f *form) {
	for _, t := range c.cases(ctx, f) {
		try := func(w *want, items []leaf) (values []leaf) {
			switch origin := w.Path.origin; {
			case origin == fromValue:
				return c.try(ctx, t.row, w, t.unsure)
			case origin == fromSource && f.envelope != nil && f.envelope.source != nil:
				return c.try(ctx, f.envelope.source, w, t.unsure)
			case origin == fromSource:
				c.blame(false, w, errNoSource)
			case origin == fromItem:
				for _, l := range items {
					c.try(ctx, l.inner, w, t.unsure)
				}
			}
			return nil
		}
		for _, r := range t.routes {
			var items []leaf
			if try(c.eventID, nil); r.each != nil {
				items = try(r.each, nil)
			}
			for _, w := range r.columns {
				try(w, items)
			}
		}
	}
}

// keys tries the paths into the key. A topic may never have a tombstone, so what only a tombstone
// would meet is a warning.
func (c *checker) keys(ctx context.Context) {
	versions, err := c.registry.History(ctx, c.spec.Topic+"-key")
	c.outage = cmp.Or(c.outage, err)
	for _, v := range versions {
		f := c.open(v, true)
		if f == nil {
			continue
		}
		for _, w := range []*want{c.eventID, c.eventType} {
			if w.Path.origin == fromKey {
				c.try(ctx, f.root, w, false)
			}
		}
		for _, r := range c.routes {
			for _, w := range r.columns {
				if tombstone := r.On == Delete && w.Key && w.Path.FromValue(); tombstone || w.Path.origin == fromKey {
					c.try(ctx, f.root, w, tombstone)
				}
			}
		}
	}
}

// plainPaths tries the paths that no schema describes.
func (c *checker) plainPaths() {
	for _, r := range c.routes {
		if r.each != nil && r.Each.origin >= fromHeader {
			c.blame(false, r.each, errors.New("it is not an array"))
		}
		for _, w := range r.columns {
			isTime := w.Path.origin == fromTimestamp && (w.Type == cell.Timestamp || w.Type == cell.Timestamptz)
			if w.Path.origin > fromHeader && !isTime && !w.Type.IsNumber() && w.Type != cell.Text {
				c.blame(false, w, fmt.Errorf("it does not convert to %s", w.Type))
			}
		}
	}
}
