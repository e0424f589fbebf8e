package extract

import (
	"context"
	"fmt"
	"slices"

	"github.com/viewfold/viewfold/internal/avro"
)

// The producer chooses the texts that name events, so their cache is bounded.
const maxNames, maxNameSize = 1024, 512

// An event is a name, with the routes that a record of that name takes, for each On of the record.
type event struct {
	short, full string
	routes      [Event + 1][]*route
}

// event matches a name to the Event routes: exactly if any route has it so, and else without case
// and underscores.
func (x *Extractor) event(full string, aliases []string) *event {
	e := &event{short: avro.ShortName(full), full: full}
	var names []string
	for _, name := range append([]string{full}, aliases...) {
		names = append(names, name, avro.ShortName(name))
	}
	matches := func(r *route) bool { return r.On == Event && slices.Contains(names, r.Type) }
	if !slices.ContainsFunc(x.routes, matches) {
		matches = func(r *route) bool {
			return r.On == Event && slices.ContainsFunc(names, func(name string) bool { return avro.Fold(name) == avro.Fold(r.Type) })
		}
	}
	for _, r := range x.routes {
		for on := range e.routes {
			if r.On == On(on) && r.On != Event || full != "" && matches(r) {
				e.routes[on] = append(e.routes[on], r)
			}
		}
	}
	return e
}

func (x *Extractor) eventNamed(name []byte) *event {
	e := x.named[string(name)]
	if e == nil {
		if e = x.event(string(name), nil); len(x.named) < maxNames && len(name) <= maxNameSize {
			x.named[e.full] = e
		}
	}
	return e
}

// identify names the record that is open. If a union's branch names it, paths see only that branch.
func (x *Extractor) identify(ctx context.Context) (*event, error) {
	switch {
	case x.byRecord && x.op != nil:
		return x.eventNamed(x.op), nil
	case x.on != Row: // The type in a deleted row is that of an earlier event.
		return x.eventNamed(nil), nil
	}
	x.cells.B = x.cells.B[:0]
	l, err := x.read(ctx, x.eventType)
	switch {
	case err != nil:
	case l.event != nil:
		if l.inner.spot == x.row.spot {
			x.row = l.inner
		}
		return l.event, nil
	case l.outcome == gotValue:
		return x.eventNamed(x.cells.B), nil
	case l.outcome == gotNull:
		return x.eventNamed([]byte("null")), nil
	default:
		err = x.absent(x.eventType, l)
	}
	return nil, x.eventType.blame(err)
}

// readID sets the result's ID. A record that needs one and has none is refused, since it would
// count twice if it came again.
func (x *Extractor) readID(ctx context.Context) error {
	w := x.eventID
	if w.Path.IsZero() || x.on != Row && (w.Path.FromValue() || w.Path.origin == fromSource && x.source == nil) {
		return nil
	}
	x.cells.B = x.cells.B[:0]
	switch l, err := x.read(ctx, w); {
	case err != nil:
		return w.blame(err)
	case l.outcome == gotValue && len(x.cells.B) > 0:
		x.id = append(x.id[:0], x.cells.B...)
		x.result.ID = x.id
	case x.on == Row:
		return w.blame(fmt.Errorf("%w, so a repeat of this event could not be told from it", x.absent(w, l)))
	}
	return nil
}
