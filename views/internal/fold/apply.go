package fold

import (
	"cmp"
	"context"
	"fmt"

	"github.com/viewfold/viewfold/projector"
)

// Apply folds a batch into the tables, and returns what changed in each of them.
func (f *Fold) Apply(ctx context.Context, b *projector.Batch) ([]*Changes, error) {
	return f.planOf(b).apply(ctx, b)
}

func (f *Fold) planOf(b *projector.Batch) *plan {
	if p, prepared := b.Prepared.(*plan); prepared {
		return p
	}
	return f.Prepare(b.Events).(*plan)
}

func (p *plan) apply(ctx context.Context, b *projector.Batch) ([]*Changes, error) {
	if err := read(ctx, b, p.states); err != nil {
		return nil, err
	}
	held, _ := b.Held.([]newRows)
	wait := p.settle(ctx, b.Tx, held)
	defer wait() //nolint:errcheck // after a panic, the rollback needs the connection
	for _, s := range p.states {
		p.fold(s, b)
	}
	if err := cmp.Or(wait(), p.firstFailure()); err != nil {
		return nil, err
	}
	return p.store(ctx, b)
}

// fold applies to one table the ops of some of the plan's events.
func (p *plan) fold(s *state, b *projector.Batch) {
	rows, outdone, events := p.rows, p.outdone, b.Events
	all := len(events) == len(p.events)
	for i, e := range p.events {
		ops := opsOf(e)
		if len(events) > 0 && events[0] == e {
			events = events[1:]
			for n, o := range ops {
				if o.table != s.Table || all && outdone[n] {
					continue
				}
				if err := s.apply(o, rows[n], e.Record, n); err != nil {
					s.failedAt, s.failure = i, projector.Reject(e, fmt.Errorf("table %s: %w", s.Name, err))
					return
				}
			}
		}
		rows, outdone = rows[len(ops):], outdone[len(ops):]
	}
	if s.unread {
		s.merge()
	} else {
		s.compare(b.More)
	}
}

// firstFailure blames the earliest event, since a later one may fail only because of it.
func (p *plan) firstFailure() (err error) {
	first := len(p.events)
	for _, s := range p.states {
		if s.failure != nil && s.failedAt < first {
			first, err = s.failedAt, s.failure
		}
	}
	return err
}

func opsOf(e *projector.Event) []op { return *e.Data.(*[]op) }
