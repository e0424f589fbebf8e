package projector

import (
	"cmp"
	"container/heap"
	"context"
	"errors"
	"slices"

	"github.com/viewfold/viewfold/internal/kafka"
	"github.com/viewfold/viewfold/internal/retry"
)

// smallBacklog is how many offsets a load leaves to the live path.
const smallBacklog = 50_000

// Load reads the topics in large batches until little is left. Each transaction commits its offsets, so
// a later call goes on where this one ended. A partition that stops is left stopped.
//
// A topic's partitions are merged by record time, so that a key that moved to another partition
// when some were added keeps its order.
func (l Lease) Load(ctx context.Context) error {
	w := &writer{Consumer: l.consumer, lease: l.token}
	for through := false; ; {
		cursors, backlog, err := w.backlog(ctx)
		if err != nil || through && backlog < smallBacklog {
			return err
		}
		l.loaded.Store(nil)
		// The offsets are read first. So if a commit lands or is lost in between, they fence the next batch.
		if err := w.openMemory(ctx, backlog); err != nil {
			return err
		}
		err = w.pump(ctx, loadBatchBytes, true, func(ctx context.Context, q *queue) error {
			decoder := w.Handler.NewDecoder()
			for _, topic := range w.Topics {
				if err := w.merge(ctx, decoder, cursors[topic.Name], q); err != nil {
					return err
				}
			}
			return nil
		})
		switch {
		case errors.Is(err, errAgain):
			w.careful = true
		case errors.Is(err, errBlocked): // start again from the offsets
		case err == nil, errors.Is(err, errStopped):
			through = true
			l.loaded.Store(w.memory)
		default:
			return err
		}
	}
}

func (w *writer) backlog(ctx context.Context) (cursors map[string][]*cursor, total int64, err error) {
	extents, err := w.discover(ctx)
	if err != nil {
		return nil, 0, err
	}
	ends := map[kafka.Partition]int64{}
	for _, e := range extents {
		ends[e.Partition] = e.End
	}
	offsets, err := Offsets(ctx, w.DB, w.ID)
	cursors = map[string][]*cursor{}
	for _, o := range offsets {
		if end := ends[o.Partition]; o.Error == "" && o.Offset < end {
			cursors[o.Topic] = append(cursors[o.Topic], &cursor{at: o.Position, chunk: kafka.Chunk{Next: o.Position}, end: end})
			total += end - o.Offset
		}
	}
	return cursors, total, err
}

// A cursor is a load's place in one partition.
type cursor struct {
	// at is where the events already queued end, and chunk holds the records after it.
	at     kafka.Position
	chunk  kafka.Chunk
	events []*Event
	end    int64
}

func (c *cursor) unfetched() bool { return c.chunk.Err == nil && c.chunk.Next.Offset < c.end }

type byTime []*cursor

func (h byTime) Len() int      { return len(h) }
func (h byTime) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h byTime) Less(i, j int) bool {
	return cmp.Or(cmp.Compare(h[i].events[0].Time, h[j].events[0].Time), cmp.Compare(h[i].at.Index, h[j].at.Index)) < 0
}
func (h *byTime) Push(c any) { *h = append(*h, c.(*cursor)) }
func (h *byTime) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}

func (w *writer) merge(ctx context.Context, decoder Decoder, cursors []*cursor, q *queue) error {
	var ready byTime
	for dry := cursors; len(dry)+len(ready) > 0 && ctx.Err() == nil; {
		if err := w.refill(ctx, decoder, dry, max(q.fetchBytes()/len(cursors), 32<<10)); err != nil {
			return err
		}
		q.put(func(b *batch) {
			dry = slices.DeleteFunc(dry, func(c *cursor) bool {
				if len(c.events) > 0 {
					heap.Push(&ready, c)
					return true
				}
				b.add(c.at, c.chunk.Next).lost = lostIn(c.chunk)
				c.at = c.chunk.Next
				return !c.unfetched()
			})
			// The next event is known only while every partition shows its own next one.
			for len(dry) == 0 && len(ready) > 0 && b.bytes < q.limit {
				c := ready[0]
				next := after(c.events[0].Record, c.chunk.Next)
				b.add(c.at, next, c.events[0])
				if c.at, c.events = next, c.events[1:]; len(c.events) > 0 {
					heap.Fix(&ready, 0)
				} else {
					dry = append(dry, heap.Pop(&ready).(*cursor))
				}
			}
		})
	}
	return ctx.Err()
}

// refill decodes more events for cursors that have none, fetching where it must.
func (w *writer) refill(ctx context.Context, decoder Decoder, dry []*cursor, share int) (err error) {
	var from []kafka.Position
	for _, c := range dry {
		if len(c.chunk.Records) == 0 && c.unfetched() {
			from = append(from, c.chunk.Next)
		}
	}
	var chunks []kafka.Chunk
	if len(from) > 0 {
		err = retry.Forever(ctx, w.Log, "fetch", func() (err error) {
			chunks, err = w.Kafka.Fetch(ctx, from, share)
			return err
		})
		if err == nil && len(chunks) == 0 {
			retry.Sleep(ctx, pollInterval) // a new leader may lag behind the old one's end
		}
	}
	for _, c := range dry {
		if i := slices.IndexFunc(chunks, func(chunk kafka.Chunk) bool { return chunk.From.Partition == c.at.Partition }); i >= 0 {
			c.chunk = chunks[i]
		}
		if n := min(len(c.chunk.Records), decodeRun); err == nil {
			c.events, err = w.decode(ctx, decoder, c.chunk.Records[:n])
			c.chunk.Records = c.chunk.Records[n:]
		}
	}
	return err
}
