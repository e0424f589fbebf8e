package projector

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/viewfold/viewfold/internal/postgres"
)

const (
	// stretchTime is how long a load's transaction takes on more batches.
	stretchTime = 2 * time.Second
	// mostInBatch bounds the events of a load's batch.
	mostInBatch = loadBatchBytes/eventOverhead + 1
)

// errAgain means that a transaction failed whose events are no longer in memory.
var errAgain = errors.New("events must be fetched again, and written batch by batch")

// errBlocked is errAgain where no event is at fault.
var errBlocked = errors.New("events must be fetched again")

// writeAhead writes a load's batches, and has each prepared while the one before it is written.
// Unless the writer is careful, one transaction takes several.
func (w *writer) writeAhead(ctx context.Context, tasks *errgroup.Group, preparer Preparer, next func() *batch) error {
	ready := make(chan *batch)
	tasks.Go(func() error {
		defer close(ready)
		for b := next(); b != nil && ctx.Err() == nil; b = next() {
			b.prepared = preparer.Prepare(b.good())
			select {
			case ready <- b:
			case <-ctx.Done():
			}
		}
		return nil
	})
	if w.careful {
		return w.writeAll(ctx, func() *batch { return <-ready })
	}
	busy.Add(1)
	defer busy.Add(-1)
	for b := range ready {
		if err := w.stretch(ctx, b, ready); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// stretch commits a batch together with those that follow it soon.
func (w *writer) stretch(ctx context.Context, b *batch, ready <-chan *batch) error {
	if err := w.makeRoom(ctx, len(b.events)); err != nil {
		return err
	}
	open, end := context.WithTimeout(ctx, stretchTime)
	defer end()
	var outcomes []outcome
	err := w.transact(ctx, w.lease, false, func(tx pgx.Tx) error {
		call := &Batch{Tx: tx, More: true}
		for b != nil {
			s, err := w.apply(ctx, b, call)
			if err != nil {
				return err
			}
			outcomes, b = append(outcomes, s.outcome()), nil
			if open.Err() == nil && len(outcomes[len(outcomes)-1].stopped) == 0 && (w.memory == nil || w.memory.fits(mostInBatch)) {
				select {
				case b = <-ready:
				case <-open.Done():
				}
			}
		}
		return w.handle(ctx, &Batch{Tx: tx, Held: call.Held})
	})
	switch {
	case err == nil:
		return w.committed(outcomes...)
	case ctx.Err() != nil, errors.Is(err, ErrFenced):
		return err
	case postgres.Is(err, postgres.LockTimeout):
		w.Log.Warn("another session holds a table of the build; trying again", "error", err)
		return errBlocked
	}
	w.Log.Debug(errAgain.Error(), "error", err)
	return errAgain
}
