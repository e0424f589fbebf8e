package versions

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/viewfold/viewfold/internal/kafka"
	"github.com/viewfold/viewfold/internal/postgres"
	"github.com/viewfold/viewfold/internal/retry"
	"github.com/viewfold/viewfold/projector"
	"github.com/viewfold/viewfold/views"
)

const (
	// After a step that a person must unblock, a worker rests this many times as long as the step took.
	restFactor  = 20
	longestRest = time.Minute
)

// RunOptions changes what [Run] does.
type RunOptions struct {
	// UntilCaughtUp returns once the wanted versions are live and have read their topics to the
	// end. A stopped partition or a refused build is then an error.
	UntilCaughtUp bool
	// Force makes the definitions the wanted ones even if others have replaced them before.
	Force bool
	// AcceptLostHistory builds new versions from topics that have lost events.
	AcceptLostHistory bool
}

// Run is a worker. It migrates the database, deploys definitions that it has never seen, builds
// and swaps versions, and applies events, until ctx ends.
func Run(ctx context.Context, env projector.Env, projections []*views.Projection, options RunOptions) error {
	err := deployAll(ctx, env, projections, options)
	if err == nil {
		err = runAll(ctx, env, projections, options)
	}
	if ctx.Err() != nil && !options.UntilCaughtUp {
		return nil
	}
	return err
}

func runAll(ctx context.Context, env projector.Env, projections []*views.Projection, options RunOptions) error {
	watch := newWatch()
	defer background(ctx, func(ctx context.Context) { watch.run(ctx, env.DB) })()
	var tasks sync.WaitGroup
	errs := make([]error, len(projections))
	for i, p := range projections {
		k := newKeeper(env, p.Name, projections)
		k.watch = watch
		tasks.Go(func() { errs[i] = k.run(ctx, options.UntilCaughtUp) })
	}
	tasks.Wait()
	return errors.Join(errs...)
}

func (k *keeper) run(ctx context.Context, untilCaughtUp bool) error {
	if err := k.resume(ctx); err != nil {
		return err
	}
	defer background(ctx, k.warn)()
	defer background(ctx, k.feed)()
	if untilCaughtUp {
		return k.catchUp(ctx)
	}
	t := &tidier{keeper: k}
	defer background(ctx, func(ctx context.Context) { k.repeat(ctx, t.tidy) })()
	k.repeat(ctx, func(ctx context.Context) error {
		s, err := k.read(ctx, k.DB)
		if err != nil || s.pending() == nil {
			return err
		}
		return k.promoteNoted(ctx, s.pending())
	})
	return nil
}

// background starts fn, and returns a function that ends it and waits for it.
func background(ctx context.Context, fn func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var task sync.WaitGroup
	task.Go(func() { fn(ctx) })
	return func() {
		cancel()
		task.Wait()
	}
}

// resume gives stopped partitions another try, since a start may bring what they lacked.
func (k *keeper) resume(ctx context.Context) error {
	s, err := k.current(ctx)
	if err != nil {
		return err
	}
	for _, v := range s.active() {
		if err := (&projector.Consumer{Env: k.Env, ID: v.id, Name: k.name}).Resume(ctx); err != nil {
			return err
		}
	}
	return nil
}

// repeat runs a step whenever the versions change, and again after a failure, which it logs once.
func (k *keeper) repeat(ctx context.Context, step func(context.Context) error) {
	for last := ""; ctx.Err() == nil; {
		changed, began := k.watch.changed(), time.Now()
		err := step(ctx)
		rest, log := 4*pollInterval, k.Log.Warn
		if isBlocked(err) {
			rest, log = min(max(rest, restFactor*time.Since(began)), longestRest), k.Log.Error
		}
		switch {
		case err == nil:
			rest, last = longestRest, ""
		case passing(err):
			rest = pollInterval
		case err.Error() != last && ctx.Err() == nil:
			last = err.Error()
			log("waiting", "cause", err)
		}
		select {
		case <-ctx.Done():
		case <-changed:
		case <-time.After(rest):
		}
	}
}

// passing reports whether err only comes from a race with another process.
func passing(err error) bool {
	return postgres.Conflict(err) || slices.ContainsFunc([]error{errBusy, errBehind, errSuperseded, projector.ErrFenced},
		func(target error) bool { return errors.Is(err, target) })
}

func (k *keeper) promoteNoted(ctx context.Context, v *version) error {
	err := k.promote(ctx, v)
	if isBlocked(err) || errors.As(err, new(*kafka.MissingTopicError)) {
		k.note(ctx, v, err)
	}
	return err
}

// feed keeps a consumer at work for each version that takes events.
func (k *keeper) feed(ctx context.Context) {
	running := map[int32]func(){}
	defer func() {
		for _, stop := range running {
			stop()
		}
	}()
	k.repeat(ctx, func(ctx context.Context) error {
		s, err := k.read(ctx, k.DB)
		if err != nil {
			return err
		}
		chosen := s.active()
		for id, stop := range running {
			if !slices.ContainsFunc(chosen, func(v *version) bool { return v.id == id }) {
				stop()
				delete(running, id)
			}
		}
		var errs []error
		for _, v := range chosen {
			if running[v.id] != nil {
				continue
			}
			e, err := k.engine(ctx, v)
			if errs = append(errs, err); err == nil {
				running[v.id] = background(ctx, e.Consumer(v.id, false).Run)
			}
		}
		return errors.Join(errs...)
	})
}

// catchUp returns once the wanted version is live, and at the ends of its topics.
func (k *keeper) catchUp(ctx context.Context) error {
	for {
		s, err := k.current(ctx)
		if err != nil {
			return err
		}
		if v := s.pending(); v != nil {
			err = k.promoteNoted(ctx, v)
			if errors.Is(err, errSuperseded) || err == nil && v.autoSwap {
				continue
			}
		}
		if s.live == nil {
			return err
		}
		if again, liveErr := k.awaitLive(ctx, s.live); !again {
			return errors.Join(err, liveErr, k.tidyOnce(ctx))
		}
	}
}

// awaitLive waits for the live version to catch up, unless another replaces it meanwhile.
func (k *keeper) awaitLive(ctx context.Context, v *version) (replaced bool, err error) {
	e, err := k.engine(ctx, v)
	if err != nil {
		return false, err
	}
	live, cancel := k.while(ctx, func(s *state) bool { return v.is(s.live) })
	defer cancel()
	err = e.Consumer(v.id, false).Await(live)
	return live.Err() != nil && ctx.Err() == nil, err
}

// tidyOnce is the tidying of a command that ends. What long readers hold up is left to workers.
func (k *keeper) tidyOnce(ctx context.Context) error {
	t := &tidier{keeper: k}
	for deadline := time.Now().Add(3 * firstReaderWait); ; retry.Sleep(ctx, pollInterval/5) {
		switch err := t.tidy(ctx); {
		case err == nil, isBlocked(err), ctx.Err() != nil:
			return err
		case time.Now().After(deadline):
			k.Log.Warn("some tidying is left to the workers", "cause", err)
			return nil
		}
	}
}
