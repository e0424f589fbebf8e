package projector

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"

	"github.com/viewfold/viewfold/internal/kafka"
	"github.com/viewfold/viewfold/internal/metrics"
	"github.com/viewfold/viewfold/internal/postgres"
	"github.com/viewfold/viewfold/internal/retry"
)

// mostConflicts is how often in a row a unique violation counts as a race with another worker.
// Past that it is taken for a fault in the data.
const mostConflicts = 10

// briefBatchBytes is the size up to which a live batch costs more in round trips and planning than in rows.
const briefBatchBytes = 512 << 10

// A writer commits batches, one at a time.
type writer struct {
	*Consumer
	// lease and memory are set during a load.
	lease  *uuid.UUID
	memory *idSet
	// careful has a load commit each batch alone, so that a failure can be traced to its event.
	careful bool
	// wary counts the batches that must still look their event ids up.
	wary int
	// rest counts the events to commit before more are compacted, and mostRows caps a compaction.
	rest, mostRows atomic.Int64
}

// Commit applies records that come from no broker, as one batch, for tests. They must be in order
// within each partition, and past its offset. If a partition stops, the error is a *StoppedError.
func (c *Consumer) Commit(ctx context.Context, records []Record) error {
	events, err := c.decode(ctx, c.Handler.NewDecoder(), records)
	if err != nil {
		return err
	}
	at := map[kafka.Partition]kafka.Position{}
	var extents []kafka.Extent
	for _, r := range records {
		p := kafka.Partition{Topic: r.Topic, Index: r.Partition}
		if _, ok := at[p]; !ok {
			at[p], extents = kafka.Position{}, append(extents, kafka.Extent{Partition: p})
		}
	}
	if err := pgx.BeginFunc(ctx, c.DB, func(tx pgx.Tx) error { return Track(ctx, tx, c.ID, extents, false) }); err != nil {
		return err
	}
	offsets, err := Offsets(ctx, c.DB, c.ID)
	if err != nil {
		return err
	}
	for _, o := range offsets {
		at[o.Partition] = o.Position
	}
	b := newBatch()
	for _, e := range events {
		from := at[kafka.Partition{Topic: e.Topic, Index: e.Partition}]
		b.add(from, after(e.Record, from), e)
	}
	if err := (&writer{Consumer: c}).write(ctx, b); !errors.Is(err, errStopped) {
		return err
	}
	return c.Stopped(ctx)
}

func (w *writer) writeAll(ctx context.Context, next func() *batch) error {
	for b := next(); b != nil && ctx.Err() == nil; b = next() {
		busy.Add(1)
		err := w.write(ctx, b)
		if busy.Add(-1); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// write commits a batch whatever it takes: it waits out outages, and finds bad events by halving.
// It returns ErrFenced, errStopped, errAgain or the context's error, after which the caller must read the
// offsets again.
func (w *writer) write(ctx context.Context, b *batch) error {
	if b.compacted != nil {
		if err := w.writeCompacted(ctx, b); err != nil || len(b.events) == 0 {
			return err
		}
	}
	for suspect := false; ; {
		err := w.persist(ctx, b, suspect)
		var rejected *rejection
		switch {
		case !errors.As(err, &rejected):
			return err
		case rejected.event != nil && rejected.event.bad == nil:
			rejected.event.bad = rejected.err
		case len(b.events) > 1:
			first, second := b.split()
			if err := w.write(ctx, first); err != nil {
				return err
			}
			b = second
		case !suspect:
			suspect = true
		case len(b.events) == 1 && b.events[0].bad == nil:
			b.events[0].bad = rejected.err
		default:
			return err
		}
	}
}

// persist tries a batch until it commits or fails for a reason that time will not mend.
func (w *writer) persist(ctx context.Context, b *batch, suspect bool) error {
	if err := w.makeRoom(ctx, len(b.events)); err != nil {
		return err
	}
	// Only the first attempt is brief, since such a one cannot tell which of its steps failed.
	brief := w.Tables != nil && w.lease == nil && !suspect && !b.letters && b.bytes <= briefBatchBytes
	return retry.Forever(ctx, w.Log, "write a batch", func() error {
		for conflicts := 0; ; conflicts++ {
			err := w.attempt(ctx, b, suspect, brief)
			brief = false
			var rejected *rejection
			switch {
			case err == nil, errors.Is(err, ErrFenced), errors.Is(err, errStopped):
				return retry.Stop(err)
			case (postgres.Conflict(err) || postgres.Is(err, postgres.UniqueViolation)) && conflicts < mostConflicts:
				if postgres.Is(err, postgres.UniqueViolation) {
					w.wary = waryBatches
				}
				metrics.Retries.WithLabelValues(w.Name, "conflict").Inc()
			case errors.As(err, &rejected):
				return retry.Stop(err)
			case postgres.BadData(err):
				return retry.Stop(Reject(nil, err))
			default:
				metrics.Retries.WithLabelValues(w.Name, "outage").Inc()
				return err
			}
		}
	})
}

// attempt is the batch transaction. If its COMMIT gets no answer, the next attempt finds out from
// the offsets whether it went through.
func (w *writer) attempt(ctx context.Context, b *batch, suspect, brief bool) error {
	began := time.Now()
	var s *sieve
	apply := func(tx pgx.Tx) (err error) {
		s, err = w.apply(ctx, b, &Batch{Tx: tx, Suspect: suspect})
		return err
	}
	var err error
	if brief {
		err = w.briefly(ctx, apply)
	} else {
		err = w.transact(ctx, w.lease, false, apply)
	}
	if err != nil {
		if s != nil {
			s.inbox.rolledBack()
		}
		return err
	}
	metrics.Batches.WithLabelValues(w.Name).Observe(time.Since(began).Seconds())
	return w.committed(s.outcome())
}

// apply does a batch's part of a transaction, and fills in the rest of the handler's call.
func (w *writer) apply(ctx context.Context, b *batch, call *Batch) (*sieve, error) {
	began, prepared := time.Now(), b.prepared
	b.prepared, call.Waited = nil, 0
	s, err := w.sift(ctx, call.Tx, b)
	if err != nil {
		return nil, err
	}
	if err := s.store(ctx, call.Tx); err != nil {
		return s, err
	}
	defer func() { call.Events, call.Prepared = nil, nil }()
	if b.compacted != nil {
		if err := w.applyCompacted(ctx, s, call); err != nil {
			return s, err
		}
	}
	if len(s.apply) > 0 {
		call.Events, call.Prepared = s.apply, prepared
	}
	err = w.handle(ctx, call)
	w.timed(b, time.Since(began)-call.Waited)
	return s, err
}

func (w *writer) handle(ctx context.Context, call *Batch) (err error) {
	if len(call.Events) == 0 && call.Held == nil {
		return nil
	}
	defer w.guard(&err)
	call.Loading = w.lease != nil
	return w.Handler.Apply(ctx, call)
}
