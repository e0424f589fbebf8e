// Package retry waits out outages.
package retry

import (
	"context"
	"log/slog"
	"time"

	"github.com/cenkalti/backoff/v5"
)

// Forever calls fn, with backoff and a log line for each failure, until it succeeds, returns an
// error marked by Stop, or ctx ends.
func Forever(ctx context.Context, log *slog.Logger, what string, fn func() error) error {
	pace := backoff.NewExponentialBackOff()
	pace.InitialInterval, pace.MaxInterval = 50*time.Millisecond, 5*time.Second
	_, err := backoff.Retry(ctx, func() (struct{}, error) { return struct{}{}, fn() },
		backoff.WithBackOff(pace), backoff.WithMaxElapsedTime(0),
		backoff.WithNotify(func(err error, wait time.Duration) {
			log.Warn("cannot "+what+"; trying again", "error", err, "in", wait.Round(time.Millisecond))
		}))
	return err
}

// Stop marks an error that another try would not mend. It leaves nil as it is.
func Stop(err error) error { return backoff.Permanent(err) }

// Sleep waits for d, and reports whether ctx is still alive.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}
