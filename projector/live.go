package projector

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/viewfold/viewfold/internal/kafka"
	"github.com/viewfold/viewfold/internal/retry"
)

const (
	// lanes is how many transactions a worker runs at once for one consumer: while one holds the
	// handler's locks, the other prepares its batch.
	lanes = 2

	recheckInterval = 250 * time.Millisecond
)

func (c *Consumer) work(ctx context.Context, partitions []kafka.Partition) {
	var shares [lanes][]kafka.Partition
	for i, p := range partitions {
		shares[i%lanes] = append(shares[i%lanes], p)
	}
	var tasks sync.WaitGroup
	if slices.Contains(partitions, kafka.Partition{Topic: c.Topics[0].Name}) {
		tasks.Go(func() { c.pruneRegularly(ctx) })
	}
	for _, share := range shares {
		if len(share) > 0 {
			tasks.Go(func() { c.lane(ctx, share) })
		}
	}
	tasks.Wait()
	<-ctx.Done()
}

// lane reads its partitions from wherever the database says, and starts over from there whenever
// anything but a plain commit happens.
func (c *Consumer) lane(ctx context.Context, mine []kafka.Partition) {
	for w := (&writer{Consumer: c}); ctx.Err() == nil; {
		from, err := c.readable(ctx, mine)
		if err != nil {
			return
		}
		if len(from) == 0 {
			retry.Sleep(ctx, recheckInterval)
			continue
		}
		same, changed := context.WithCancel(ctx)
		if len(from) < len(mine) {
			go func() {
				defer changed()
				for retry.Sleep(same, 4*recheckInterval) {
					if now, _ := c.readable(same, mine); len(now) != len(from) {
						return
					}
				}
			}()
		}
		err = w.flow(same, from)
		changed()
		if errors.Is(err, ErrFenced) {
			c.Log.Debug("the offsets have moved; reading them again")
			retry.Sleep(ctx, recheckInterval)
		}
	}
}

// readable returns the positions of those partitions that may be read now.
func (c *Consumer) readable(ctx context.Context, mine []kafka.Partition) (from []kafka.Position, err error) {
	err = retry.Forever(ctx, c.Log, "read offsets", func() error {
		var running bool
		err := c.DB.QueryRow(ctx, `SELECT EXISTS (SELECT FROM viewfold.consumers WHERE id = $1 AND state = 'running')`, c.ID).Scan(&running)
		if err != nil || !running {
			return err
		}
		offsets, err := c.offsetsOf(ctx, mine)
		if err == nil && len(offsets) < len(mine) {
			if _, err = c.discover(ctx); err == nil {
				offsets, err = c.offsetsOf(ctx, mine)
			}
		}
		from = positions(slices.DeleteFunc(offsets, func(o Offset) bool { return o.Error != "" }))
		return err
	})
	return from, err
}

func (c *Consumer) offsetsOf(ctx context.Context, partitions []kafka.Partition) ([]Offset, error) {
	offsets, err := Offsets(ctx, c.DB, c.ID)
	return slices.DeleteFunc(offsets, func(o Offset) bool { return !slices.Contains(partitions, o.Partition) }), err
}

func positions(offsets []Offset) []kafka.Position {
	list := make([]kafka.Position, len(offsets))
	for i, o := range offsets {
		list[i] = o.Position
	}
	return list
}

func (w *writer) flow(ctx context.Context, from []kafka.Position) error {
	decoder := w.Handler.NewDecoder()
	return w.pump(ctx, liveBatchBytes, false, func(ctx context.Context, q *queue) error {
		w.Kafka.Follow(ctx, from, q.want, w.Log, func(chunk kafka.Chunk) {
			// A chunk goes in by pieces, so that one large response cannot outgrow the cap.
			at := chunk.From
			for records := range slices.Chunk(chunk.Records, decodeRun) {
				events, err := w.decode(ctx, decoder, records)
				if err != nil {
					return
				}
				next := after(&records[len(records)-1], chunk.Next)
				q.put(func(b *batch) { b.add(at, next, events...) })
				at = next
			}
			if at.Offset != chunk.Next.Offset || chunk.Err != nil {
				q.put(func(b *batch) { b.add(at, chunk.Next).lost = lostIn(chunk) })
			}
		})
		<-ctx.Done()
		return ctx.Err()
	})
}
