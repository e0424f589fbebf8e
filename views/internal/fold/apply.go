package fold

import (
	"context"
	"fmt"
	"sync"

	"github.com/viewfold/viewfold/projector"
)

// Apply folds a batch into the tables, and returns what changed in each of them.
func (f *Fold) Apply(ctx context.Context, b *projector.Batch) ([]*Changes, error) {
	p, prepared := b.Prepared.(*plan)
	if !prepared {
		p = f.Prepare(b.Events).(*plan)
	}
	if b.Loading {
		return p.load(ctx, b)
	}
	if err := read(ctx, b, p.states...); err != nil {
		return nil, err
	}
	for _, s := range p.states {
		p.fold(s, b.Events)
	}
	if err := p.firstFailure(); err != nil {
		return nil, err
	}
	return p.changes(), store(ctx, b.Tx, p.states...)
}

// load is Apply where no one else writes, and so the order of tables does not matter. One table is
// folded while another has the connection.
func (p *plan) load(ctx context.Context, b *projector.Batch) ([]*Changes, error) {
	var connection sync.Mutex
	var err error
	use := func(fn func() error) bool {
		connection.Lock()
		defer connection.Unlock()
		if err == nil {
			err = fn()
		}
		return err == nil
	}
	var tasks sync.WaitGroup
	for _, s := range p.states {
		tasks.Go(func() {
			if use(func() error { return read(ctx, b, s) }) && p.fold(s, b.Events) {
				use(func() error { return store(ctx, b.Tx, s) })
			}
		})
	}
	if tasks.Wait(); err != nil {
		return nil, err
	}
	return p.changes(), p.firstFailure()
}

// fold applies to one table the ops of some of the plan's events, and reports whether all went well.
func (p *plan) fold(s *state, events []*projector.Event) bool {
	rows := p.rows
	for i, e := range p.events {
		ops := opsOf(e)
		if len(events) > 0 && events[0] == e {
			events = events[1:]
			for n, o := range ops {
				if o.table != s.Table {
					continue
				}
				if err := s.apply(o, rows[n], e.Record, n); err != nil {
					s.failedAt, s.failure = i, projector.Reject(e, fmt.Errorf("table %s: %w", s.Name, err))
					return false
				}
			}
		}
		rows = rows[len(ops):]
	}
	s.compare()
	return true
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

func (p *plan) changes() (all []*Changes) {
	for _, s := range p.states {
		all = append(all, s.changes)
	}
	return all
}

func opsOf(e *projector.Event) []op { return *e.Data.(*[]op) }
