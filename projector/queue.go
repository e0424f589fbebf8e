package projector

import (
	"context"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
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

// busy counts the process's queues that are writing a batch or loading.
var busy atomic.Int64

// A queue holds the batch that fills while the one before it is written.
type queue struct {
	mu      sync.Mutex
	changed sync.Cond
	batch   *batch
	// limit is twice the size of the last batch, within the caps.
	limit, most int
	closed      bool
}

// pump writes whatever source puts in the queue, until source returns or a write fails. A batch is
// all that has arrived since the last one, so it is small when idle; with full set it waits for the limit.
func (w *writer) pump(ctx context.Context, most int, full bool, source func(context.Context, *queue) error) error {
	q := &queue{batch: newBatch(), limit: firstBytes, most: most}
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
	for q.batch.bytes >= q.limit && !q.closed {
		q.changed.Wait()
	}
	if !q.closed {
		add(q.batch)
		q.changed.Broadcast()
	}
}

// take returns the next batch, or nil when the queue is closed and empty.
func (q *queue) take(full bool) *batch {
	q.mu.Lock()
	defer q.mu.Unlock()
	for (len(q.batch.spans) == 0 || full && q.batch.bytes < q.limit) && !q.closed {
		q.changed.Wait()
	}
	b := q.batch
	if len(b.spans) == 0 {
		return nil
	}
	q.batch, q.limit = newBatch(), min(max(2*b.bytes, firstBytes), q.share())
	q.batch.events = make([]*Event, 0, len(b.events))
	q.changed.Broadcast()
	return b
}

// share is the most that a batch may hold now.
func (q *queue) share() int {
	return min(q.most, max(sharedBytes/int(busy.Load()+1), briefBatchBytes))
}

// fetchBytes is the most to ask of Kafka at once. Decoded, records take about six times their size.
func (q *queue) fetchBytes() int { return q.share() / 6 }

func (q *queue) close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.closed = true
	q.changed.Broadcast()
}
