package projector

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/viewfold/viewfold/internal/metrics"
	"github.com/viewfold/viewfold/internal/postgres"
)

// Compactor is a Handler some of whose events make earlier ones pointless. While the database is
// behind, such events are compacted as they arrive, so a batch can cover far more of them than fit in memory.
type Compactor interface {
	NewCompaction() Compaction
}

// Compaction holds the net effect of a run of events, and none of their memory.
type Compaction interface {
	// Add takes the run's next events, up to the first that it cannot, and returns how many it took.
	Add(events []*Event) int
	// Size gives the rows to write, and the memory that they take.
	Size() (rows, bytes int)
	// Parts yields events that stand for all that were added, and ends the adding.
	// Each is for one call of Apply, and needs about the given memory there. They have no Record.
	Parts(bytes int) iter.Seq[*Event]
}

const (
	// compactedBytes is the memory that the process's compactions share.
	compactedBytes = 128 << 20
	// compactedTime is how long a compacted batch should take to write. Others wait for its locks.
	compactedTime = 2 * time.Second
	// gatherTime is how long a compaction takes on more events.
	gatherTime = 3 * time.Second
	// After a compaction that failed or did not pay, restFactor times its events are written without one.
	restFactor = 8
)

// A compacted is the start of a batch, whose events are gone.
type compacted struct {
	Compaction
	events int
	// filled is the part of its room that it has used.
	filled float64
}

func (b *batch) compacting() bool { return b.compacted != nil && !b.closed }

// compact moves a batch's events into its compaction, and reports whether it has one.
func (w *writer) compact(b *batch) bool {
	c := b.compacted
	if compactor, can := w.Handler.(Compactor); c == nil {
		if !can || b.closed || w.rest.Load() > 0 {
			return false
		}
		c = &compacted{Compaction: compactor.NewCompaction()}
	}
	n := 0
	for n < len(b.events) && b.events[n].bad == nil && b.events[n].ID == nil {
		n++
	}
	n = c.Add(b.events[:n])
	if b.closed = n < len(b.events); b.closed && b.compacted == nil {
		return false
	}
	last := map[*span]*Event{}
	for i, e := range b.events[:n] {
		if b.bytes -= weight(e); i == n-1 || b.events[i+1].span != e.span {
			last[e.span] = e
		}
	}
	for s, e := range last {
		s.compacted = &Event{Record: &Record{Offset: e.Offset, Epoch: e.Epoch, Time: e.Time}}
	}
	if b.compacted == nil {
		w.Log.Debug("compacting a backlog")
	}
	b.compacted, b.events, c.events = c, append([]*Event(nil), b.events[n:]...), c.events+n
	b.closed = b.closed || w.enough(c)
	return true
}

// enough reports whether a compaction is full, or too few of its keys come again for it to pay.
func (w *writer) enough(c *compacted) bool {
	rows, bytes := c.Size()
	c.filled = float64(bytes) * float64(max(busy.Load(), 3)) / compactedBytes
	// Where keys come at random, the repeats for each row grow in step with the rows. By the end, a quarter is wanted.
	if repeats := c.events - rows; c.filled > 1.0/16 && float64(repeats) < float64(rows)*c.filled/4 {
		w.rest.Store(int64((1 + restFactor) * c.events))
		return true
	}
	c.filled = max(c.filled, float64(rows)/float64(max(w.mostRows.Load(), liveBatchBytes/eventOverhead)))
	return c.filled >= 1
}

// applyCompacted hands a compaction to the handler, part by part. It leaves the last one in the call if nothing follows it.
func (w *writer) applyCompacted(ctx context.Context, s *sieve, call *Batch) error {
	c := s.batch.compacted
	for _, p := range s.partitions {
		if len(p.skips) > 0 || p.held != nil {
			return errors.New("a compacted event may have to be skipped or parked")
		}
	}
	defer func(more bool) { call.More = more }(call.More)
	call.More = true
	for part := range c.Parts(batchShare(liveBatchBytes)) {
		if err := w.handle(ctx, call); err != nil {
			return err
		}
		call.Events = []*Event{part}
	}
	if len(s.apply) > 0 {
		return w.handle(ctx, call)
	}
	return nil
}

// writeCompacted commits a compaction or gives it up, and leaves in the batch what follows it. Those
// events may write rows that other partitions share, which must not be done under the views' locks.
func (w *writer) writeCompacted(ctx context.Context, b *batch) error {
	first := b
	if len(b.events) > 0 {
		first = newBatch()
		first.compacted, b.compacted = b.compacted, nil
		for _, rest := range b.spans {
			if last := rest.compacted; last != nil {
				next := after(last.Record, rest.next)
				first.add(rest.from, next).compacted, rest.from = last, next
			}
		}
	}
	err := w.attempt(ctx, first, false, false)
	for conflicts := 0; postgres.Conflict(err) && conflicts < mostConflicts; conflicts++ {
		metrics.Retries.WithLabelValues(w.Name, "conflict").Inc()
		err = w.attempt(ctx, first, false, false)
	}
	if err == nil || errors.Is(err, errStopped) || errors.Is(err, ErrFenced) || ctx.Err() != nil {
		return err
	}
	w.rest.Store(int64(restFactor * first.compacted.events))
	w.Log.Debug(errAgain.Error(), "error", err)
	return errAgain
}

// timed notes how long a batch took to write.
func (w *writer) timed(b *batch, took time.Duration) {
	rows := len(b.events)
	if b.compacted != nil {
		compacted, _ := b.compacted.Size()
		rows += compacted
	}
	most := int64(float64(rows) * float64(compactedTime) / float64(max(took, 1)))
	if took < compactedTime/4 { // a small batch pays more for each row, in round trips and in pages
		most = max(most, w.mostRows.Load())
	}
	w.mostRows.Store(most)
}
