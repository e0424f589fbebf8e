package extract

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/viewfold/viewfold/internal/avro"
	"github.com/viewfold/viewfold/internal/cell"
	"github.com/viewfold/viewfold/internal/registry"
)

// purpose is what the value at a path is read for.
type purpose uint8

const (
	forColumn purpose = iota
	forID
	forType
	forEach
)

// A want is one use of a path.
type want struct {
	Field
	purpose purpose
	// slot is where a scope keeps the want's plan.
	slot int
	// alone is set if no other key column of the route comes from the value, so that a tombstone's
	// key, if it has no fields, can only be this column.
	alone bool
}

func (w *want) blame(err error) error {
	switch {
	case errors.Is(err, registry.ErrUnavailable):
		return err
	case w.purpose == forID:
		return fmt.Errorf("event_id (%s): %w", w.Path, err)
	case w.purpose == forType:
		return fmt.Errorf("event_type (%s): %w", w.Path, err)
	case w.purpose == forEach:
		return fmt.Errorf("table %s (each %s): %w", w.Name, w.Path, err)
	case w.Path.IsZero():
		return fmt.Errorf("column %s: %w", w.Name, err)
	}
	return fmt.Errorf("column %s (from %s): %w", w.Name, w.Path, err)
}

// A scope is a place where paths start, in records of one schema.
type scope struct {
	form *form
	spot *avro.Spot
	// branch, if set, is the union's branch that named the event. Plans ignore the other branches.
	branch *avro.Spot
	plans  [][]leaf
}

type outcome uint8

const (
	gotNull outcome = iota
	gotValue
	// gotNothing is a field that the record lacks and may lack.
	gotNothing
	gotUnchanged
	gotError
)

// A leaf is one way that a path can end. A plan is a list of them: the first that applies to a
// record holds, and with none the path met a null.
type leaf struct {
	outcome outcome
	// when is the spot that the record must have, and holding, if set, what must be there.
	when    *avro.Spot
	holding [][]byte
	err     error

	at      *avro.Spot
	convert avro.Converter
	// items reads the elements of an array, in the scope inner.
	items *avro.Index
	// event is set if the leaf's type names the event. Its fields are read in the scope inner.
	event *event
	inner *scope
}

var nullLeaf leaf

// find returns how the want's path ends in the record that is loaded.
func (s *scope) find(ctx context.Context, w *want) (*leaf, error) {
	if s.plans == nil {
		s.plans = make([][]leaf, s.form.owner.slots)
	}
	plan := s.plans[w.slot]
	if plan == nil {
		var err error
		if plan, err = s.plan(ctx, w); err != nil {
			return nil, err
		}
		s.plans[w.slot] = plan
	}
	for i := range plan {
		l := &plan[i]
		if !l.when.Present() || l.holding != nil && !l.when.Holds(l.holding) {
			continue
		}
		if l.err != nil {
			if _, missing := errors.AsType[*avro.MissingError](l.err); missing {
				s.plans[w.slot] = nil // a new version may mend it
			}
		}
		return l, l.err
	}
	return &nullLeaf, nil
}

// plan fails only in an outage. Any other fault is a leaf, and harms only the records that reach it.
func (s *scope) plan(ctx context.Context, w *want) ([]leaf, error) {
	evolution := s.form.evolution()
	p := planner{scope: s, want: w, choose: evolution.Chooser(ctx), leaves: []leaf{}}
	steps, err := w.Path.steps(), error(nil)
	if s.form.isKey && w.Path.FromValue() {
		steps, err = keySteps(s.spot.Type, w)
	}
	if err != nil {
		return []leaf{{outcome: gotError, when: s.spot, err: err}}, nil
	}
	p.follow(s.spot, steps, nil)
	return p.leaves, evolution.Outage
}

type planner struct {
	*scope
	*want
	choose avro.Chooser
	leaves []leaf
	visits int
}

// maxVisits bounds a plan, since unions of recursive records multiply with each step of a path.
const maxVisits = 1 << 14

// add takes a leaf for records that have the spot. Inside a borrowed default, which is the same for
// all records, lacker is the record that borrowed it.
func (p *planner) add(spot, lacker *avro.Spot, l leaf) {
	if lacker == nil || spot.Present() {
		l.when, l.at = cmp.Or(lacker, spot), spot
		p.leaves = append(p.leaves, l)
	}
}

func (p *planner) fail(spot, lacker *avro.Spot, err error) {
	p.add(spot, lacker, leaf{outcome: gotError, err: err})
}

func (p *planner) follow(spot *avro.Spot, steps []string, lacker *avro.Spot) {
	if p.visits++; p.visits > maxVisits {
		p.fail(spot, lacker, fmt.Errorf("the path leads through more than %d branches of unions", maxVisits))
		return
	}
	branches, union := spot.Alternatives(), spot.Type
	if slices.Contains(branches, p.branch) {
		branches, union = []*avro.Spot{p.branch}, p.branch.Type
	}
	for _, at := range branches {
		switch {
		case len(steps) == 0:
			p.end(at, lacker)
		case at.Type.Kind == avro.Record:
			p.field(at, steps, lacker, union.Has(steps[0]))
		case at.Type.Kind == avro.Map:
			p.watch(at, lacker, leaf{outcome: gotUnchanged})
			p.follow(at.Entry(steps[0]), steps[1:], lacker)
			p.add(at.Entry(steps[0]), lacker, leaf{outcome: gotNull})
			p.add(at, lacker, leaf{outcome: gotNothing})
		case union.Has(steps[0]) || p.Optional:
			p.add(at, lacker, leaf{outcome: gotNothing})
		case at.Type.Kind == avro.Array:
			p.fail(at, lacker, fmt.Errorf("an array has no field %q; use `each` and $item.%[1]s", steps[0]))
		default:
			p.fail(at, lacker, fmt.Errorf("an Avro %s has no field %q", at.Type, steps[0]))
		}
	}
}

// field takes one step into a record. If another branch of the same union has the field, it is by
// design that this one lacks it.
func (p *planner) field(at *avro.Spot, steps []string, lacker *avro.Spot, elsewhere bool) {
	dispensable := p.HasDefault || p.Optional || elsewhere
	if lacker != nil && !at.Present() {
		return
	}
	switch choice, err := p.choose(at.Type, steps[0], dispensable); {
	case err != nil:
		p.fail(at, lacker, err)
	case choice.Field >= 0:
		p.follow(at.Part(choice.Field), steps[1:], lacker)
	case choice.Donor != nil && !p.HasDefault:
		if fallback, err := choice.Donor.Default(); err != nil {
			p.fail(at, lacker, err)
		} else {
			p.follow(fallback, steps[1:], cmp.Or(lacker, at))
		}
	case isEnvelope(at.Type) && at == p.form.index.Root && !p.form.owner.spec.Debezium:
		p.fail(at, lacker, errors.New("the value is a Debezium change event; set `envelope: debezium` for the topic"))
	case dispensable:
		p.add(at, lacker, leaf{outcome: gotNothing})
	default:
		p.fail(at, lacker, &avro.MissingError{Record: at.Type, Field: steps[0]})
	}
}

// watch adds a leaf for records that have Debezium's placeholder at the spot.
func (p *planner) watch(at, lacker *avro.Spot, l leaf) {
	if !p.form.placeholders || lacker != nil {
		return
	}
	if l.holding = avro.Placeholders(at.Type); l.holding != nil {
		p.add(at, nil, l)
	}
}

func (p *planner) end(at, lacker *avro.Spot) {
	t, l := at.Type, leaf{outcome: gotValue}
	p.watch(at, lacker, leaf{outcome: gotUnchanged})
	switch {
	case p.purpose == forEach && t.Kind == avro.Array:
		l.items = avro.NewIndex(t.Elem)
		l.inner = &scope{form: p.form, spot: l.items.Root}
	case p.purpose == forEach:
		l.err = fmt.Errorf("it is an Avro %s, and not an array", t)
	case p.purpose == forType && (t.Cell == 0 || p.form.owner.byRecord):
		l.event = p.form.owner.event(t.Name, t.Aliases)
		l.inner = &scope{form: p.form, spot: p.spot, branch: at}
	default:
		for i := 0; p.form.placeholders && i < len(t.Fields); i++ { // a part of a cell cannot be kept
			for _, part := range at.Part(i).Alternatives() {
				p.watch(part, lacker, leaf{outcome: gotError, err: avro.ErrPlaceholder})
			}
		}
		l.convert, l.err = avro.Convert(t, p.target(t))
	}
	if l.err != nil {
		l.outcome = gotError
	}
	p.add(at, lacker, l)
}

// target returns the type that a value of t is read as. An id is its text, or its own bytes.
func (w *want) target(t *avro.Type) cell.Type {
	switch {
	case w.purpose != forID:
		return w.Type
	case t.Cell == 0:
		return cell.JSONB
	case t.Cell == cell.Bytea || t.Kind == avro.String:
		return cell.Bytea
	}
	return cell.Text
}
