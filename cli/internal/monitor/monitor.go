// Package monitor serves a worker's health, metrics and status page.
//
// It has no loop of its own. It asks the database and Kafka only when a request comes, and shares
// each answer for a second, so an unwatched worker pays nothing and a crowd costs as much as one.
package monitor

import (
	"context"
	"embed"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/viewfold/viewfold/projector"
)

const (
	// Three probes in a row still answer within Prometheus's default scrape timeout.
	probeTimeout = 3 * time.Second
	freshFor     = time.Second

	contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)

//go:embed assets
var assets embed.FS

// New returns the handler of /, /assets/, /healthz, /readyz and /metrics. It changes nothing.
func New(env projector.Env) http.Handler {
	snapshots := cached((&observer{env: env}).observe)
	mux := http.NewServeMux()
	mux.Handle("GET /{$}", pageHandler(snapshots))
	mux.Handle("GET /assets/{file}", http.FileServerFS(assets))
	mux.Handle("GET /metrics", metricsHandler(snapshots))
	mux.Handle("GET /readyz", readyHandler(env))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", contentPolicy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		mux.ServeHTTP(w, r)
	})
}

// readyHandler looks at the two servers alone. A stopped partition must not count, or it would
// hold up the rollout of its own cure.
func readyHandler(env projector.Env) http.HandlerFunc {
	ready := cached(func() error {
		if err := probe(env.DB.Ping); err != nil {
			return fmt.Errorf("database: %w", err)
		}
		if err := probe(env.Kafka.Check); err != nil {
			return fmt.Errorf("kafka: %w", err)
		}
		return nil
	})
	return func(w http.ResponseWriter, _ *http.Request) {
		if err := ready(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	}
}

// probe bounds a question to a server. Others wait for the same answer, so no request's context ends it.
func probe(ask func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), probeTimeout)
	defer cancel()
	err := ask(ctx)
	if err != nil && ctx.Err() != nil {
		return fmt.Errorf("no answer within %s: %w", probeTimeout, err)
	}
	return err
}

// cached calls load one at a time, and only once its last result is no longer fresh.
func cached[T any](load func() T) func() T {
	var (
		mu     sync.Mutex
		value  T
		loaded time.Time
	)
	return func() T {
		mu.Lock()
		defer mu.Unlock()
		if time.Since(loaded) >= freshFor {
			value = load()
			loaded = time.Now()
		}
		return value
	}
}
