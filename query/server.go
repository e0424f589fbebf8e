// Package query serves the live views of a database over GraphQL. It learns their shapes from the
// database, follows swaps with no restart, and needs only a role that may read.
package query

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/rs/cors"

	"github.com/viewfold/viewfold/query/internal/auth"
	"github.com/viewfold/viewfold/query/internal/document"
	"github.com/viewfold/viewfold/query/internal/engine"
	"github.com/viewfold/viewfold/query/internal/fault"
	"github.com/viewfold/viewfold/query/internal/store"
)

// Server is an http.Handler for /graphql, /healthz, /readyz and /metrics.
type Server struct {
	config  Config
	store   *store.Store
	engine  *engine.Engine
	auth    *auth.Authenticator
	metrics *metrics
	routes  *http.ServeMux

	// draining ends when streams must.
	draining context.Context
	stop     func()
	sockets  atomic.Int64
	// open is held for reading by each WebSocket, which an http.Server's Shutdown does not wait for.
	open sync.RWMutex
}

// New connects to the database and reads its catalog.
//
// When ctx ends, subscriptions end and /readyz fails, so that an http.Server can shut down.
// Queries are answered until Close.
func New(ctx context.Context, config Config) (*Server, error) {
	config, err := config.withDefaults()
	if err != nil {
		return nil, err
	}
	s, limits := &Server{config: config}, config.Limits
	s.draining, s.stop = context.WithCancel(ctx)
	if s.auth, err = auth.New(s.draining, auth.Config(config.Auth), config.Logger); err == nil {
		s.store, err = store.Open(ctx, config.DatabaseURL, limits.Statement, config.Logger)
	}
	if err != nil {
		s.stop()
		return nil, err
	}
	s.engine = engine.New(s.store, engine.Limits{
		Limits: document.Limits{Tokens: limits.Tokens, Depth: limits.Depth, Aliases: limits.Aliases, Rows: limits.Rows, ResponseBytes: limits.ResponseBytes},
		Plans:  limits.Plans, Subscriptions: limits.Subscriptions, Wait: limits.Wait,
	})
	s.metrics = newMetrics(s.engine, s.store)
	for _, view := range s.store.State().Schema.Views {
		if view.Access != nil && !view.Public() && !config.Auth.Enabled() {
			config.Logger.Warn("with no authentication no caller has claims, so a view with access rules shows no rows", "view", view.Name)
		}
	}

	s.routes = http.NewServeMux()
	s.routes.Handle("/graphql", s.withCORS(http.HandlerFunc(s.graphQL)))
	s.routes.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintln(w, "ok") })
	s.routes.HandleFunc("GET /readyz", s.ready)
	s.routes.Handle("GET /metrics", s.metrics.handler)
	return s, nil
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) { s.routes.ServeHTTP(w, r) }

// SDL gives the schema that is served now. With subgraph it has the directives of Apollo Federation.
func (s *Server) SDL(subgraph bool) string {
	if subgraph {
		return s.store.State().Schema.SubgraphSDL()
	}
	return s.store.State().Schema.SDL()
}

// Views names the views that are served now, each as PROJECTION.VIEW.
func (s *Server) Views() (names []string) {
	for _, view := range s.store.State().Schema.Views {
		names = append(names, view.Name)
	}
	return names
}

// Close ends the subscriptions, waits for running statements, and closes the connections.
func (s *Server) Close() {
	s.stop()
	s.open.Lock()
	defer s.open.Unlock()
	s.store.Close()
}

func (s *Server) withCORS(next http.Handler) http.Handler {
	if len(s.config.Origins) == 0 {
		return next
	}
	// Credentials travel in headers that a page sets itself, so cookies stay out.
	return cors.New(cors.Options{AllowedOrigins: s.config.Origins, AllowedHeaders: []string{"*"}, MaxAge: 600}).Handler(next)
}

func (s *Server) ready(w http.ResponseWriter, r *http.Request) {
	switch state, err := s.store.Refresh(r.Context()); {
	case s.draining.Err() != nil:
		http.Error(w, errDraining.Message, http.StatusServiceUnavailable)
	case err != nil:
		http.Error(w, "the database does not answer", http.StatusServiceUnavailable)
	case len(state.Schema.Views) == 0:
		http.Error(w, "no view is live yet", http.StatusServiceUnavailable)
	default:
		_, _ = fmt.Fprintln(w, "ok")
	}
}

var (
	errDraining = fault.New(fault.Unavailable, "the server is shutting down; connect again")
	errExpired  = fault.New(fault.Unauthenticated, "token is expired")
)

// lifetime bounds a stream by the server's life and by that of the caller's token. The context's
// cause says which ended it.
func (s *Server) lifetime(ctx context.Context, caller *auth.Caller) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	forget := context.AfterFunc(s.draining, func() { cancel(errDraining) })
	release := func() {}
	if !caller.Expires.IsZero() {
		ctx, release = context.WithDeadlineCause(ctx, caller.Expires, errExpired)
	}
	return ctx, func() {
		forget()
		release()
		cancel(nil)
	}
}
