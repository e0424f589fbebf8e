package projector_test

import (
	"context"
	"iter"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/viewfold/viewfold/internal/postgres"
	"github.com/viewfold/viewfold/projector"
)

const (
	backlog  = 60_000
	rowBytes = 4 << 10
)

// A tally counts events into the till's table. Its first batch waits until the ones behind it are being compacted.
type tally struct {
	behind             chan struct{}
	first              sync.Once
	decoded, compacted atomic.Int64
	largest, conflicts atomic.Int64
}

func (t *tally) NewDecoder() projector.Decoder {
	return func(context.Context, *projector.Event) error {
		t.decoded.Add(1)
		return nil
	}
}

func (t *tally) Apply(ctx context.Context, b *projector.Batch) error {
	select {
	case <-t.behind:
	case <-ctx.Done():
	}
	n := len(b.Events)
	if keys, is := b.Events[0].Data.(*keyCount); is {
		if t.conflicts.Add(-1) >= 0 {
			return postgres.ErrRace
		}
		n = keys.events
		t.compacted.Add(int64(n))
		t.largest.Store(max(t.largest.Load(), int64(len(keys.seen))))
	}
	_, err := b.Tx.Exec(ctx, `UPDATE till SET total = total + $1`, n)
	return err
}

func (t *tally) NewCompaction() projector.Compaction {
	t.first.Do(func() { close(t.behind) })
	return &keyCount{seen: map[string]bool{}}
}

type keyCount struct {
	seen   map[string]bool
	events int
}

func (c *keyCount) Add(events []*projector.Event) int {
	for _, e := range events {
		c.seen[string(e.Key)] = true
	}
	c.events += len(events)
	return len(events)
}

func (c *keyCount) Size() (rows, bytes int) { return len(c.seen), len(c.seen) * rowBytes }

func (c *keyCount) Parts(int) iter.Seq[*projector.Event] {
	return func(yield func(*projector.Event) bool) { yield(&projector.Event{Data: c}) }
}

// catchUp has a tally read a backlog in which each key comes so many times.
func (k *till) catchUp(t *tally, times int) {
	c, records := k.open(), make([]projector.Record, backlog)
	c.Handler, t.behind = t, make(chan struct{})
	for i := range records {
		records[i] = projector.Record{Topic: c.Topics[0].Name, Key: []byte(strconv.Itoa(i / times)), Value: []byte("x")}
	}
	require.NoError(k, k.env.Kafka.Produce(k.Context(), records))
	ctx, stop := context.WithTimeout(k.Context(), time.Minute)
	var following sync.WaitGroup
	following.Go(func() { c.Follow(ctx) })
	assert.NoError(k, c.Await(ctx))
	stop()
	following.Wait()
	total, _ := k.state()
	require.Equal(k, backlog, total)
}

func TestACompactionKeepsToItsShareOfMemory(t *testing.T) {
	var counts tally
	newTill(t).catchUp(&counts, 2)
	assert.Positive(t, counts.compacted.Load())
	assert.Less(t, counts.largest.Load()*rowBytes, int64(64<<20))
}

func TestCompactionGivesUpWhereKeysDoNotComeAgain(t *testing.T) {
	var counts tally
	newTill(t).catchUp(&counts, 1)
	assert.Positive(t, counts.compacted.Load())
	assert.Less(t, counts.compacted.Load(), int64(backlog/2))
}

func TestACompactionThatMeetsAConflictIsWrittenAgainFromMemory(t *testing.T) {
	var counts tally
	counts.conflicts.Store(2)
	newTill(t).catchUp(&counts, 100)
	assert.Negative(t, counts.conflicts.Load())
	assert.EqualValues(t, backlog, counts.decoded.Load())
}
