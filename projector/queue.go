package projector

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/viewfold/viewfold/internal/kafka"
)

const (
	// decodeRun is how many records are decoded before they join a batch.
	decodeRun = 2048
	// These cap the memory of a batch, and that of one batch of each busy queue. A queue holds two
	// or three: one is written while the next fills.
	liveBatchBytes = 12 << 20
	loadBatchBytes = 24 << 20
	sharedBytes    = 64 << 20
	// firstBytes is the cap after a pause. It is low, so that the database has work early.
	firstBytes = 2 << 20
)

// busy counts the process's queues that are writing a batch or loading, and those that are compacting one.
var busy atomic.Int64

// A queue holds the batch that fills while the one before it is written.
type queue struct {
	mu      sync.Mutex
	changed sync.Cond
	batch   *batch
	// limit is twice the size of the last batch, within the caps.
	limit, most int
	closed      bool
	// compact moves a batch's events into its compaction, and reports whether it has one.
	compact func(*batch) bool
	// gathered ends the last gather.
	gathered func()
	// behind is set while the source has more at hand.
	behind bool
}

// pump writes whatever source puts in the queue, until source returns or a write fails. A batch is
// all that has arrived since the last one, so it is small when idle; with full set it waits for the limit.
func (w *writer) pump(ctx context.Context, most int, full bool, source func(context.Context, *queue) error) error {
	q := &queue{batch: newBatch(), limit: firstBytes, most: most, compact: w.compact, gathered: func() {}}
	q.changed.L = &q.mu
	tasks, ctx := errgroup.WithContext(ctx)
	context.AfterFunc(ctx, q.close)
	tasks.Go(func() error {
		defer q.close()
		return source(ctx, q)
	})
	next := func() *batch { return q.take(full) }
	tasks.Go(func() error {
		if preparer, can := w.Handler.(Preparer); can && full {
			return w.writeAhead(ctx, tasks, preparer, next)
		}
		return w.writeAll(ctx, next)
	})
	return tasks.Wait()
}

// put waits for room, then lets add extend the batch. Once the queue is closed it does nothing.
func (q *queue) put(add func(*batch)) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for (q.batch.bytes >= q.limit || q.batch.compacted != nil && q.batch.closed) && !q.closed {
		if q.batch.compacted == nil && q.compact(q.batch) {
			q.gather()
		} else {
			q.changed.Wait()
		}
	}
	if !q.closed {
		if add(q.batch); q.batch.compacting() {
			q.compact(q.batch)
		}
		q.changed.Broadcast()
	}
}

// gather starts the time in which the batch takes on events to compact, whatever becomes of their source.
func (q *queue) gather() {
	b := q.batch
	busy.Add(1)
	deadline := time.AfterFunc(gatherTime, func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		b.closed = true
		q.changed.Broadcast()
	})
	q.gathered = sync.OnceFunc(func() {
		deadline.Stop()
		busy.Add(-1)
	})
	q.changed.Broadcast()
}

// take returns the next batch, or nil when the queue is closed and empty.
func (q *queue) take(full bool) *batch {
	q.mu.Lock()
	defer q.mu.Unlock()
	for !q.closed && !q.ripe(full) {
		q.changed.Wait()
	}
	b := q.batch
	if len(b.spans) == 0 {
		return nil
	}
	q.gathered()
	q.batch, q.limit = newBatch(), min(max(2*b.bytes, firstBytes), batchShare(q.most))
	q.batch.events = make([]*Event, 0, len(b.events))
	q.changed.Broadcast()
	return b
}

// ripe reports whether the batch should be written now. A compaction gains by each event that it waits for.
func (q *queue) ripe(full bool) bool {
	if b := q.batch; b.compacted != nil {
		return b.closed || !q.behind && !full
	}
	return len(q.batch.spans) > 0 && (!full || q.batch.bytes >= q.limit)
}

// batchShare is the most that a batch may hold now.
func batchShare(most int) int {
	return min(most, max(sharedBytes/int(busy.Load()+1), briefBatchBytes))
}

// fetchBytes is the most to ask of Kafka at once. Decoded, records take about six times their size.
func (q *queue) fetchBytes() int { return batchShare(q.most) / 6 }

// want stays on a partition while its events are compacted, since that is where their keys come again.
func (q *queue) want(backlog kafka.Backlog) kafka.Want {
	q.mu.Lock()
	defer q.mu.Unlock()
	// Another partition has other keys, and those would be written twice if only some had room.
	if b := q.batch; b.compacting() && !backlog.Stayed && b.compacted.filled > 0.5 {
		b.closed = true
	}
	if q.behind = backlog.More; q.batch.compacted != nil {
		q.changed.Broadcast()
	}
	return kafka.Want{Bytes: q.fetchBytes(), Stay: q.batch.compacting()}
}

func (q *queue) close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.closed = true
	q.gathered()
	q.changed.Broadcast()
}
