package engine

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/viewfold/viewfold/internal/retry"
	"github.com/viewfold/viewfold/query/internal/fault"
	"github.com/viewfold/viewfold/query/internal/fresh"
	"github.com/viewfold/viewfold/query/internal/model"
	"github.com/viewfold/viewfold/query/internal/store"
)

const (
	// evaluationGap bounds how often one feed runs, however fast commits come.
	evaluationGap = 50 * time.Millisecond
	outageGap     = 500 * time.Millisecond
)

// A feed is the result that equal subscriptions share. Each subscriber fetches the latest one when
// it is ready for it, so a slow one has no queue and holds up no one.
type feed struct {
	*fresh.Value[[]byte]
	key   feedKey
	users int
}

// feedKey holds the claims that the statement uses, among its parameters, so only callers who may
// see the same rows share.
type feedKey struct {
	documentKey
	variables, grants, params string
}

func (e *Engine) join(r *Request, b *bound) *feed {
	key := feedKey{documentKey{b.schema, r.Query, r.Operation}, b.shape.variables, b.shape.grants, fmt.Sprintf("%q", b.params)}
	e.feedsLock.Lock()
	defer e.feedsLock.Unlock()
	if e.feeds[key] == nil {
		e.feeds[key] = &feed{Value: fresh.New[[]byte](evaluationGap), key: key}
	}
	e.feeds[key].users++
	return e.feeds[key]
}

func (e *Engine) leave(f *feed) {
	if f == nil {
		return
	}
	e.feedsLock.Lock()
	defer e.feedsLock.Unlock()
	if f.users--; f.users == 0 {
		delete(e.feeds, f.key)
	}
}

// Stream sends the one response of a query. For a subscription it sends each result that differs
// from the one before, until ctx ends or send fails. Send must not change the response.
func (e *Engine) Stream(ctx context.Context, r *Request, send func(response []byte) error) error {
	defer e.Subscribers.Add(-1)
	if e.Subscribers.Add(1) > int64(e.limits.Subscriptions) {
		return fault.New(fault.Limit, "this server has its limit of %d subscriptions", e.limits.Subscriptions)
	}
	s := &subscriber{Engine: e, request: r, deadline: time.Now().Add(e.limits.Wait)}
	defer func() { e.leave(s.feed) }()
	for {
		err := e.persist(ctx, func(schema *model.Schema) error { return s.fetch(ctx, schema) })
		switch {
		case s.sent != nil && (Passing(err) || errors.Is(err, store.ErrTimeout)):
			if !retry.Sleep(ctx, outageGap) {
				return ctx.Err()
			}
			continue
		case err != nil:
			return err
		case !bytes.Equal(s.result, s.sent):
			if err := send(s.result); err != nil || !s.bound.subscription {
				return err
			}
			s.sent = s.result
		}
		if err := s.waitForChange(ctx); err != nil {
			return err
		}
	}
}

type subscriber struct {
	*Engine
	request  *Request
	deadline time.Time

	bound bound
	feed  *feed
	// asOf is when the statement began that gave result. The next one must begin later.
	asOf         time.Time
	result, sent []byte
}

func (s *subscriber) fetch(ctx context.Context, schema *model.Schema) (err error) {
	if s.feed == nil || s.bound.schema != schema {
		s.leave(s.feed)
		s.feed = nil
		if s.bound, err = s.bind(schema, s.request); err != nil {
			return err
		}
		if s.sent == nil {
			if err := s.await(ctx, &s.bound, s.request, s.deadline); err != nil {
				return err
			}
			s.asOf = time.Now()
		}
		if !s.bound.subscription {
			s.result, err = s.run(ctx, &s.bound, nil)
			return err
		}
		s.feed = s.join(s.request, &s.bound)
	}
	s.result, s.asOf, err = s.feed.After(ctx, s.asOf, s.evaluate)
	return err
}

func (s *subscriber) evaluate(ctx context.Context) ([]byte, error) {
	select {
	case s.evaluating <- struct{}{}:
		defer func() { <-s.evaluating }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	s.Evaluations.Add(1)
	return s.run(ctx, &s.bound, nil)
}

func (s *subscriber) waitForChange(ctx context.Context) error {
	for {
		state := s.store.State()
		if state.Schema != s.bound.schema || state.ChangedSince(s.asOf, s.bound.Reads) {
			return nil
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-state.Next():
		}
	}
}
