package projector_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/viewfold/viewfold/internal/catalog"
	"github.com/viewfold/viewfold/internal/postgres"
	"github.com/viewfold/viewfold/projector"
)

// load sends records, and reads them as a build does. The consumer is left Loading.
func (k *till) load(c *projector.Consumer, records ...projector.Record) {
	k.Helper()
	k.setState(c, projector.Loading)
	require.NoError(k, k.env.Kafka.Produce(k.Context(), records))
	took, err := c.WithLease(k.Context(), func(ctx context.Context, lease projector.Lease) error { return lease.Load(ctx) })
	require.NoError(k, err)
	require.True(k, took)
}

func (k *till) setState(c *projector.Consumer, state projector.State) {
	k.Helper()
	require.NoError(k, pgx.BeginFunc(k.Context(), k.env.DB, func(tx pgx.Tx) error { return projector.SetState(k.Context(), tx, c.ID, state) }))
}

func TestALoadDropsDuplicatesAcrossRollbacksAndResumesAndHandsItsIDsOn(t *testing.T) {
	defer func(usual int) { *projector.MostIDsInMemory = usual }(*projector.MostIDsInMemory)
	for _, room := range []int{1000, 4} {
		*projector.MostIDsInMemory = room
		t.Run(fmt.Sprintf("with memory for %d", room), func(t *testing.T) {
			k, failed := openTill(t), false
			k.before = func(_ pgx.Tx, amount int) error {
				if amount != 10 || failed {
					return nil
				}
				failed = true
				return projector.ErrRetry
			}
			c := k.open()
			k.load(c, k.sale(1), k.sale(10), k.sale(1))
			k.load(c, k.sale(10), k.sale(100), k.sale(1000), k.sale(10000))
			k.setState(c, projector.Running)
			k.sell(1, 100, 100000)
			total, causes := k.state()
			assert.Equal(t, 111111, total)
			assert.Empty(t, causes)
		})
	}
}

func TestAnIDCountsFromItsLastUseInALoadAndAfterIt(t *testing.T) {
	k := newTill(t)
	k.consumer.Topics[0].KeepIDs = time.Hour
	ago := func(minutes time.Duration) projector.Record {
		record := k.sale(1)
		record.Time = time.Now().Add(-minutes * time.Minute).UnixMilli()
		return record
	}
	c := k.open()
	k.load(c, ago(300), ago(290), ago(200))
	k.load(c, ago(190), ago(130))
	k.setState(c, projector.Running)
	require.NoError(t, k.env.Kafka.Produce(t.Context(), []projector.Record{ago(120), ago(65), ago(60), ago(2)}))
	k.sell(1)
	total, _ := k.state()
	assert.Equal(t, 5, total)
}

func TestIDsWhoseCommitACrashUndidDoNotReachTheInbox(t *testing.T) {
	k := openTill(t)
	c := k.open()
	k.setState(c, projector.Loading)
	require.NoError(t, k.env.Kafka.Produce(t.Context(), []projector.Record{k.sale(1), k.sale(10)}))
	_, err := c.WithLease(t.Context(), func(ctx context.Context, lease projector.Lease) error {
		require.NoError(t, lease.Load(ctx))
		_, err := k.env.DB.Exec(ctx, "UPDATE till SET total = 0; UPDATE viewfold.offsets SET next_offset = 0; DELETE FROM "+catalog.Inbox(c.ID)+"_staged")
		require.NoError(t, err)
		return lease.Transact(ctx, false, func(tx pgx.Tx) error { return lease.IndexInbox(ctx, tx) })
	})
	require.NoError(t, err)
	k.setState(c, projector.Running)
	k.sell(100)
	total, _ := k.state()
	assert.Equal(t, 111, total)
}

// A blocked handler times out on a lock once, and notes whether later batches still share transactions.
type blocked struct{ failed, shared bool }

func (*blocked) NewDecoder() projector.Decoder {
	return func(context.Context, *projector.Event) error { return nil }
}

func (*blocked) Prepare([]*projector.Event) any { return nil }

func (h *blocked) Apply(_ context.Context, b *projector.Batch) error {
	if !h.failed {
		h.failed = true
		return &pgconn.PgError{Code: postgres.LockTimeout}
	}
	h.shared = b.More
	return nil
}

func TestALoadThatWaitedTooLongForALockGoesOnAtFullSpeed(t *testing.T) {
	k, handler := newTill(t), &blocked{}
	c := k.open()
	c.Handler = handler
	k.load(c, k.sale(1))
	assert.True(t, handler.shared)
}
