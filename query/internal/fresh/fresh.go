// Package fresh shares one piece of work among all who need a result from after some moment.
// Unlike singleflight, it never hands out a result whose work began too early.
package fresh

import (
	"context"
	"time"

	"github.com/viewfold/viewfold/internal/retry"
)

// Value holds the latest result of some work.
type Value[T any] struct {
	gap  time.Duration
	turn chan struct{}

	began  time.Time
	result T
	err    error
}

// New makes a Value whose runs begin at least gap apart.
func New[T any](gap time.Duration) *Value[T] {
	return &Value[T]{gap: gap, turn: make(chan struct{}, 1)}
}

// After gives the outcome of a run that began after a moment, and when that was. It calls work if
// there is no such run yet. A run that fails because its caller left counts for no one else.
func (v *Value[T]) After(ctx context.Context, moment time.Time, work func(context.Context) (T, error)) (result T, began time.Time, err error) {
	select {
	case v.turn <- struct{}{}:
		defer func() { <-v.turn }()
	case <-ctx.Done():
		return result, moment, ctx.Err()
	}
	if !v.began.After(moment) {
		if !retry.Sleep(ctx, v.gap-time.Since(v.began)) {
			return result, moment, ctx.Err()
		}
		began = time.Now()
		if result, err = work(ctx); err != nil && ctx.Err() != nil {
			return result, moment, ctx.Err()
		}
		v.began, v.result, v.err = began, result, err
	}
	return v.result, v.began, v.err
}
