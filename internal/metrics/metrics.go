// Package metrics holds the counters of a worker process, in Prometheus's default registry.
package metrics

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

func counter(name, help string, labels ...string) *prometheus.CounterVec {
	return promauto.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, append([]string{"projection"}, labels...))
}

// Each has the projection's name as its first label.
var (
	Events     = counter("viewfold_events_total", "Events committed, by outcome: applied, duplicate, parked or skipped.", "outcome")
	PassedOver = counter("viewfold_events_passed_over_total", "Records of a type that no table asks for.", "topic")
	Replaced   = counter("viewfold_nul_characters_replaced_total", "U+0000 characters stored as U+FFFD.")
	Retries    = counter("viewfold_batch_retries_total", "Batches tried again, by cause: conflict or outage.", "cause")
	LockWait   = counter("viewfold_view_lock_wait_seconds_total", "Time spent waiting for view locks.")
	Batches    = promauto.NewHistogramVec(prometheus.HistogramOpts{
		Name: "viewfold_batch_seconds", Help: "Duration of committed transactions of one batch.",
	}, []string{"projection"})
)
