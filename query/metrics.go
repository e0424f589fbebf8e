package query

import (
	"net/http"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/viewfold/viewfold/query/internal/engine"
	"github.com/viewfold/viewfold/query/internal/store"
)

// metrics has a registry of its own, so that one process can hold several servers.
type metrics struct {
	handler http.Handler
	seconds prometheus.Histogram
	errors  *prometheus.CounterVec
	dropped prometheus.Counter
}

func newMetrics(e *engine.Engine, s *store.Store) *metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	factory := promauto.With(prometheus.WrapRegistererWithPrefix("viewfold_query_", registry))
	counter := func(name, help string, count *atomic.Int64) {
		factory.NewCounterFunc(prometheus.CounterOpts{Name: name, Help: help}, func() float64 { return float64(count.Load()) })
	}
	gauge := func(name, help string, read func() int) {
		factory.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 { return float64(read()) })
	}
	counter("plans_compiled_total", "Requests that found no cached plan.", &e.Compiled)
	counter("subscription_statements_total", "Statements run for subscriptions.", &e.Evaluations)
	gauge("plans", "Plans in the cache.", e.Plans)
	gauge("subscriptions", "Open subscriptions.", func() int { return int(e.Subscribers.Load()) })
	gauge("connections_in_use", "Database connections that are running a statement.", func() int {
		used, _ := s.Connections()
		return used
	})
	return &metrics{
		handler: promhttp.HandlerFor(registry, promhttp.HandlerOpts{}),
		seconds: factory.NewHistogram(prometheus.HistogramOpts{
			Name: "request_seconds", Help: "Duration of HTTP requests, streams aside.", Buckets: prometheus.ExponentialBuckets(0.00025, 2, 17),
		}),
		errors:  factory.NewCounterVec(prometheus.CounterOpts{Name: "errors_total", Help: "Errors sent to clients."}, []string{"code"}),
		dropped: factory.NewCounter(prometheus.CounterOpts{Name: "slow_clients_dropped_total", Help: "Writes to a subscriber that timed out, which drops it."}),
	}
}
