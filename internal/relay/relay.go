// Package relay sends the rows of viewfold.outbox to Kafka.
//
// The table is the only state: a row is deleted once the brokers have it. A notification or the
// write-ahead log only says when and where to look, so losing either loses no event.
package relay

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/viewfold/viewfold/internal/kafka"
	"github.com/viewfold/viewfold/internal/retry"
)

const (
	// DefaultInterval is how often a relay looks for rows when nothing wakes it.
	DefaultInterval = 100 * time.Millisecond
	// sweepEvery is the number of intervals between looks at the held rows, and at the whole table
	// while the log is being followed.
	sweepEvery = 10
)

// Relay is one of any number of relays of a database. They take turns, a batch at a time.
type Relay struct {
	DB    *pgxpool.Pool
	Kafka *kafka.Client
	Log   *slog.Logger
	// Interval is DefaultInterval if it is zero.
	Interval time.Duration
	// Logical finds new rows by logical replication, in place of NOTIFY and polling.
	Logical bool
	// ReplicationURL reaches DB's database without a pooler. By default DB's own settings are used.
	ReplicationURL string

	swept time.Time
	// asked holds the missing topics that the cluster has lately been asked to create.
	asked   map[string]bool
	askedAt time.Time
}

// Run relays until ctx ends, and then returns nil. It waits out outages. It fails only if logical
// replication is asked for and the server is not set up for it.
func (r *Relay) Run(ctx context.Context) error {
	running, stop := context.WithCancel(ctx)
	defer stop()
	interval, wake := cmp.Or(r.Interval, DefaultInterval), make(signal, 1)
	var source sync.WaitGroup
	var failure error
	step := func(ctx context.Context, _ bool) (bool, error) { return r.poll(ctx) }
	if r.Logical {
		f := &follower{Relay: r, news: &news{wake: wake}}
		step = f.step
		source.Go(func() {
			failure = r.replicate(running, f.news)
			stop()
		})
	} else {
		source.Go(func() { r.listen(running, wake) })
	}

	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for running.Err() == nil {
		_ = retry.Forever(running, r.Log, "relay the outbox", func() error { // it fails only when running ends
			sweep := time.Since(r.swept) >= sweepEvery*interval
			more, err := step(running, sweep)
			if err == nil && sweep {
				var released bool
				released, err = r.release(running)
				more = more || released
			}
			if more {
				wake.raise()
			}
			return err
		})
		select {
		case <-running.Done():
		case <-wake:
		case <-ticker.C:
		}
	}
	source.Wait()
	if ctx.Err() != nil {
		return nil
	}
	return failure
}

// Drain sends all that can be sent, and tries the held rows that are due. It waits out outages.
func (r *Relay) Drain(ctx context.Context) error {
	for more := true; more; {
		err := retry.Forever(ctx, r.Log, "relay the outbox", func() (err error) {
			if more, err = r.release(ctx); err == nil && !more {
				more, err = r.poll(ctx)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// poll sends the oldest rows, and reports whether more are waiting.
func (r *Relay) poll(ctx context.Context) (bool, error) {
	done, err := r.pass(ctx, oldestRows)
	return done.more, err
}

// release tries the held rows again. While that gets somewhere, the next sweep is due at once.
func (r *Relay) release(ctx context.Context) (more bool, err error) {
	start := time.Now()
	done, err := r.pass(ctx, dueRows)
	switch {
	case err != nil:
	case done.refused > 0:
		r.swept = time.Now()
	case done.more:
		return true, nil
	default: // however many rows are held, looking through them takes a tenth of the time at most
		r.swept = time.Now().Add(9 * time.Since(start))
	}
	return false, err
}

// A signal remembers that it was raised, once.
type signal chan struct{}

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}
