package projector

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/viewfold/viewfold/internal/kafka"
	"github.com/viewfold/viewfold/internal/retry"
)

const (
	mirrorInterval = 2 * time.Second
	pruneInterval  = time.Hour
	// leaveGrace is how long a worker that stops stays in its group to mirror its last offsets.
	leaveGrace = time.Second
)

// Run works on this process's share of the partitions until ctx ends. Workers share them through
// a Kafka consumer group. While the consumer is not Running, it waits.
//
// The offsets decide who wins a partition, so work need not wait for the group: it starts on every
// partition, and goes on with the old share during a rebalance.
func (c *Consumer) Run(ctx context.Context) {
	var group string
	err := retry.Forever(ctx, c.Log, "read the consumer", func() error {
		err := c.DB.QueryRow(ctx, `SELECT kafka_group FROM viewfold.consumers WHERE id = $1`, c.ID).Scan(&group)
		if errors.Is(err, pgx.ErrNoRows) {
			return retry.Stop(err)
		}
		return err
	})
	if err != nil {
		return
	}
	var tasks sync.WaitGroup
	defer tasks.Wait()
	member, leave := context.WithCancel(context.WithoutCancel(ctx))
	defer leave()
	shares := make(chan share)
	tasks.Go(func() {
		c.Kafka.Join(member, group, c.TopicNames(), c.Log, func(ctx context.Context, mine []kafka.Partition, mirror func([]kafka.Position) error) {
			select {
			case shares <- share{mine, mirror}:
				c.mirrorRegularly(ctx, share{mine, mirror})
			case <-ctx.Done():
			}
		})
	})
	if last := c.workOn(ctx, shares); last.mirror != nil {
		defer time.AfterFunc(leaveGrace, leave).Stop()
		c.mirror(member, last, nil)
	}
}

// A share is the partitions that the group gave this worker, and the way to tell it their offsets.
type share struct {
	partitions []kafka.Partition
	mirror     func([]kafka.Position) error
}

// workOn works on every partition and then on each share in turn, and returns the last.
func (c *Consumer) workOn(ctx context.Context, shares <-chan share) (now share) {
	for ctx.Err() == nil {
		same, changed := context.WithCancel(ctx)
		var task sync.WaitGroup
		if mine := now.partitions; now.mirror == nil {
			task.Go(func() { c.Follow(same) })
		} else {
			task.Go(func() { c.work(same, mine) })
		}
		for same.Err() == nil {
			select {
			case next := <-shares:
				if now.mirror == nil && !c.isAll(ctx, next.partitions) || now.mirror != nil && !slices.Equal(next.partitions, now.partitions) {
					changed()
				}
				now = next
			case <-ctx.Done():
				changed()
			}
		}
		changed()
		task.Wait()
	}
	return now
}

func (c *Consumer) isAll(ctx context.Context, partitions []kafka.Partition) bool {
	extents, err := c.Kafka.Extents(ctx, c.TopicNames())
	return err == nil && len(extents) == len(partitions)
}

// Follow works on every partition until ctx ends, without joining the group. It is safe beside
// workers, but then some work is done twice.
func (c *Consumer) Follow(ctx context.Context) {
	for ctx.Err() == nil {
		extents, err := c.Extents(ctx)
		if err != nil {
			retry.Sleep(ctx, recheckInterval) // a topic is missing
			continue
		}
		partitions := make([]kafka.Partition, len(extents))
		for i, e := range extents {
			partitions[i] = e.Partition
		}
		same, changed := context.WithCancel(ctx)
		go func() {
			defer changed()
			for retry.Sleep(same, time.Second) {
				if now, err := c.Kafka.Extents(same, c.TopicNames()); err == nil && len(now) != len(extents) {
					return
				}
			}
		}()
		c.work(same, partitions)
	}
}

func (c *Consumer) mirrorRegularly(ctx context.Context, s share) {
	sent := c.mirror(ctx, s, nil)
	for retry.Sleep(ctx, mirrorInterval) {
		sent = c.mirror(ctx, s, sent)
	}
}

// mirror copies the offsets to the consumer group, for lag tools, and returns what the group has.
// Nothing reads them back.
func (c *Consumer) mirror(ctx context.Context, s share, sent []kafka.Position) []kafka.Position {
	offsets, err := c.offsetsOf(ctx, s.partitions)
	now := positions(offsets)
	if err == nil && !slices.Equal(now, sent) {
		err = s.mirror(now)
	}
	if err != nil {
		c.Log.Debug("cannot mirror offsets to the consumer group", "error", err)
		return sent
	}
	return now
}

func (c *Consumer) pruneRegularly(ctx context.Context) {
	for wait := time.Minute; retry.Sleep(ctx, wait); wait = pruneInterval {
		if err := c.Prune(ctx); err != nil && ctx.Err() == nil && !errors.Is(err, ErrFenced) {
			c.Log.Warn("cannot prune old event ids", "error", err)
		}
	}
}
