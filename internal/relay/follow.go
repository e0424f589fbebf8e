package relay

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/viewfold/viewfold/internal/retry"
)

// mostNews bounds the memory of a relay that falls behind the log. Past it, the relay polls.
const mostNews = 1 << 20

// news is the rows that the log has announced, in the order of their commits.
type news struct {
	wake signal

	mu        sync.Mutex
	streaming bool
	// era changes whenever rows may have gone unannounced.
	era  int
	seqs []int64
	xids []uint32
}

func (n *news) reset(streaming bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.streaming, n.era, n.seqs, n.xids = streaming, n.era+1, nil, nil
	n.wake.raise()
}

func (n *news) add(xid uint32, seq int64) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(n.seqs) == mostNews {
		n.era, n.seqs, n.xids = n.era+1, nil, nil
	}
	n.seqs, n.xids = append(n.seqs, seq), append(n.xids, xid)
}

// take removes up to a batch of rows. The era is zero while nothing is being announced.
func (n *news) take() (era int, seqs []int64, xids []uint32) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if !n.streaming {
		return 0, nil, nil
	}
	count := min(len(n.seqs), batchRows-1) // one short, so that a pass over them does not seem cut off
	seqs, xids, n.seqs, n.xids = n.seqs[:count:count], n.xids[:count:count], n.seqs[count:], n.xids[count:]
	if len(n.seqs) > 0 {
		n.wake.raise()
	}
	return n.era, seqs, slices.Compact(xids)
}

// A follower sends the rows that the log announces.
//
// That is safe only while no unannounced row is waiting, since an announced one might overtake it.
// So each era starts with polling, until the transactions that were open at its start have ended
// and the table has then been emptied. Polling is safe at any time.
type follower struct {
	*Relay
	news *news
	era  int
	// barrier is a transaction id that is later than those of all unannounced rows.
	barrier  uint64
	caughtUp bool
}

func (f *follower) step(ctx context.Context, sweep bool) (more bool, err error) {
	defer func() {
		if err != nil { // the rows that were taken are now as good as unannounced
			f.era = 0
		}
	}()
	era, seqs, xids := f.news.take()
	if era == 0 {
		return f.poll(ctx)
	}
	if era != f.era {
		f.era, f.caughtUp = era, false
		if err := f.DB.QueryRow(ctx, `SELECT pg_current_xact_id()`).Scan(&f.barrier); err != nil {
			return false, err
		}
	}
	if f.caughtUp && len(seqs) == 0 && !sweep {
		return false, nil
	}
	oldestOpen, err := f.awaitVisible(ctx, xids)
	if err != nil {
		return false, err
	}
	if !f.caughtUp {
		more, err = f.poll(ctx)
		f.caughtUp = !more && oldestOpen > f.barrier
		return more, err
	}
	for done := (outcome{more: len(seqs) > 0}); done.more; {
		if done, err = f.pass(ctx, listedRows, listing(seqs)...); err != nil {
			return false, err
		}
	}
	if sweep {
		more, err = f.poll(ctx)
		f.caughtUp = !more
	}
	return more, err
}

// awaitVisible waits until queries see what the transactions wrote, and returns the oldest open one.
// A commit is in the log a moment before that, or much longer while it waits for a standby.
func (f *follower) awaitVisible(ctx context.Context, xids []uint32) (oldestOpen uint64, err error) {
	for pause := 100 * time.Microsecond; ; pause = min(2*pause, DefaultInterval) {
		var next uint64
		var open []uint64
		err := f.DB.QueryRow(ctx, `SELECT pg_snapshot_xmin(s), pg_snapshot_xmax(s), ARRAY(SELECT pg_snapshot_xip(s)) FROM pg_current_snapshot() s`).
			Scan(&oldestOpen, &next, &open)
		hidden := func(xid uint32) bool { // the log has only the low half of an id, which wraps around
			return int32(xid-uint32(next)) >= 0 || slices.ContainsFunc(open, func(id uint64) bool { return uint32(id) == xid })
		}
		if err != nil || !slices.ContainsFunc(xids, hidden) {
			return oldestOpen, err
		}
		if !retry.Sleep(ctx, pause) {
			return 0, ctx.Err()
		}
	}
}
