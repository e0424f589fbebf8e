// Package engine answers GraphQL requests, whatever brought them: it keeps documents and plans,
// follows swaps, and runs subscriptions.
package engine

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/vektah/gqlparser/v2/ast"

	"github.com/viewfold/viewfold/internal/postgres"
	"github.com/viewfold/viewfold/query/internal/auth"
	"github.com/viewfold/viewfold/query/internal/document"
	"github.com/viewfold/viewfold/query/internal/fault"
	"github.com/viewfold/viewfold/query/internal/model"
	"github.com/viewfold/viewfold/query/internal/plan"
	"github.com/viewfold/viewfold/query/internal/store"
)

const (
	// largestCached bounds the text that one cache entry holds, and so the caches' memory.
	largestCached = 32 << 10
	mostSwaps     = 20
	mostMishaps   = 2
)

// Limits are documented on query.Limits.
type Limits struct {
	document.Limits
	Plans, Subscriptions int
	Wait                 time.Duration
}

// Request is one operation of one caller. It belongs to one goroutine.
type Request struct {
	Query, Operation string
	Variables        document.Variables
	Caller           *auth.Caller
	After            []store.Write
}

// Engine is safe for concurrent use.
type Engine struct {
	// Compiled counts the plans made, Evaluations the statements run for subscriptions, and
	// Subscribers the subscriptions that are open.
	Compiled, Evaluations, Subscribers atomic.Int64

	store     *store.Store
	limits    Limits
	documents *lru.Cache[documentKey, *document.Document]
	plans     *lru.Cache[planKey, *plan.Plan]

	// evaluating keeps half of the connections free for queries.
	evaluating chan struct{}
	feedsLock  sync.Mutex
	feeds      map[feedKey]*feed
}

type documentKey struct {
	schema           *model.Schema
	query, operation string
}

type planKey struct {
	document          *document.Document
	variables, grants string
}

// New makes an engine. Every limit must be positive.
func New(s *store.Store, limits Limits) *Engine {
	_, connections := s.Connections()
	e := &Engine{store: s, limits: limits, evaluating: make(chan struct{}, max(connections/2, 1)), feeds: map[feedKey]*feed{}}
	// These fail only for a size that is not positive.
	e.documents, _ = lru.New[documentKey, *document.Document](limits.Plans)
	e.plans, _ = lru.New[planKey, *plan.Plan](limits.Plans)
	return e
}

// Plans counts the cached plans.
func (e *Engine) Plans() int { return e.plans.Len() }

// ErrSubscription is Query's answer to a valid subscription.
var ErrSubscription = fault.New(fault.BadRequest, `a subscription needs a WebSocket, or the header "Accept: text/event-stream"`)

// Query appends the response to dst.
func (e *Engine) Query(ctx context.Context, r *Request, dst []byte) (response []byte, err error) {
	deadline := time.Now().Add(e.limits.Wait)
	err = e.persist(ctx, func(schema *model.Schema) error {
		b, err := e.bind(schema, r)
		switch {
		case err != nil:
			return err
		case b.subscription:
			return ErrSubscription
		}
		if err := e.await(ctx, &b, r, deadline); err != nil {
			return err
		}
		response, err = e.run(ctx, &b, dst)
		return err
	})
	return response, err
}

// bound is a plan with one request's values.
type bound struct {
	*plan.Plan
	schema       *model.Schema
	shape        planKey
	subscription bool
	variables    document.Variables
	params       [][]byte
}

func (e *Engine) bind(schema *model.Schema, r *Request) (b bound, err error) {
	if r.Caller.Anonymous && !slices.ContainsFunc(schema.Views, (*model.View).Public) {
		return b, fault.New(fault.Unauthenticated, `send "Authorization: Bearer TOKEN" or "X-API-Key: KEY"`)
	}
	doc, err := e.document(schema, r)
	if err != nil {
		return b, err
	}
	if r.Variables == nil && len(doc.Operation.VariableDefinitions) > 0 {
		r.Variables = document.Variables{}
	}
	grants := r.Caller.Grants(schema)
	b = bound{schema: schema, shape: planKey{document: doc, grants: grants.Shape}, subscription: doc.Operation.Operation == ast.Subscription, variables: r.Variables}
	if b.shape.variables, err = doc.Shape(r.Variables); err != nil {
		return b, err
	}
	var cached bool
	if b.Plan, cached = e.plans.Get(b.shape); !cached {
		if b.Plan, err = plan.Compile(schema, doc, r.Variables, grants); err != nil {
			return b, err
		}
		if e.Compiled.Add(1); len(r.Query)+len(b.shape.variables)+b.Size <= largestCached {
			e.plans.Add(b.shape, b.Plan)
		}
	}
	b.params, err = b.Bind(r.Variables, grants)
	return b, err
}

func (e *Engine) document(schema *model.Schema, r *Request) (*document.Document, error) {
	key := documentKey{schema, r.Query, r.Operation}
	if doc, ok := e.documents.Get(key); ok {
		return doc, nil
	}
	doc, err := document.Parse(schema.AST, r.Query, r.Operation, e.limits.Limits)
	switch {
	case fault.Is(err, fault.Validation) && len(schema.Views) == 0:
		return nil, fault.New(fault.Unavailable, "no view is live yet; `projector status` shows how far the first build is")
	case err == nil && len(r.Query) <= largestCached:
		e.documents.Add(key, doc)
	}
	return doc, err
}

func (e *Engine) await(ctx context.Context, b *bound, r *Request, deadline time.Time) error {
	if len(r.After) == 0 {
		return nil
	}
	return e.store.Await(ctx, b.schema, b.Reads, r.After, deadline)
}

func (e *Engine) run(ctx context.Context, b *bound, dst []byte) (response []byte, err error) {
	if b.Statement == nil {
		return b.Write(dst, nil, b.variables)
	}
	err = e.store.Row(ctx, b.Statement, b.params, func(row [][]byte) (err error) {
		response, err = b.Write(dst, row, b.variables)
		return err
	})
	return response, err
}

// persist hides swaps. Nearly any failure may come of a schema that has just been replaced: a
// dropped table, a field that is new. So it reads the catalog, and tries again if that has changed.
// Reading is safe to repeat, so it also tries again after a lost connection.
func (e *Engine) persist(ctx context.Context, try func(*model.Schema) error) error {
	schema := e.store.State().Schema
	for swaps, mishaps := 0, 0; ; {
		err := guarded(schema, try)
		if err == nil || settled(err) {
			return err
		}
		state, refreshErr := e.store.Refresh(ctx)
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case refreshErr == nil && state.Schema != schema && swaps < mostSwaps:
			schema, swaps = state.Schema, swaps+1
		case Passing(err) && mishaps < mostMishaps:
			mishaps++
		default:
			return err
		}
	}
}

// guarded keeps a panic to one request: net/http does not guard the goroutines of subscriptions.
func guarded(schema *model.Schema, try func(*model.Schema) error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v\n%s", cause, debug.Stack())
		}
	}()
	return try(schema)
}

// settled reports errors that no other schema would mend.
func settled(err error) bool {
	return errors.Is(err, ErrSubscription) || errors.Is(err, store.ErrTimeout) || fault.Is(err, fault.Parse) || fault.Is(err, fault.Limit)
}

// Passing reports errors that time may mend: a lost connection, a conflict with a replica's
// recovery, a shutdown, a lack of resources.
func Passing(err error) bool {
	return errors.Is(err, store.ErrLost) || errors.Is(err, store.ErrSwapped) || postgres.Is(err, "08", "40", "53", "57P")
}
