package monitor

import (
	"net/http"
	"slices"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

func versionGauge(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, append([]string{"projection", "version", "role"}, labels...), nil)
}

var (
	databaseUp  = prometheus.NewDesc("viewfold_database_up", "Whether the state of the projections could be read.", nil, nil)
	versionInfo = versionGauge("viewfold_version_info", "Always 1, for each stored version and standalone consumer.", "state")
	blocked     = versionGauge("viewfold_version_blocked", "Whether a build or a swap waits for a person.")
	stopped     = versionGauge("viewfold_stopped_partitions", "Partitions that wait for a person.")
	deadLetters = versionGauge("viewfold_dead_letters", "Parked events.")
	lagKnown    = versionGauge("viewfold_lag_known", "Whether Kafka gave the ends of the topics. Without them there is no lag series.")
	lagEvents   = versionGauge("viewfold_lag_events", "Offsets left to read.", "topic", "partition")
	lagSeconds  = versionGauge("viewfold_lag_seconds", "Age of the first unread record.", "topic", "partition")
)

// metricsHandler serves the process's own counters, and gauges that every worker of a database agrees on.
func metricsHandler(snapshots func() *snapshot) http.Handler {
	gauges := prometheus.NewRegistry()
	gauges.MustRegister(collector(snapshots))
	return promhttp.HandlerFor(prometheus.Gatherers{prometheus.DefaultGatherer, gauges}, promhttp.HandlerOpts{})
}

type collector func() *snapshot

// Describe sends nothing, which Prometheus allows, so that registering asks no server.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (snapshots collector) Collect(out chan<- prometheus.Metric) {
	s := snapshots()
	out <- prometheus.MustNewConstMetric(databaseUp, prometheus.GaugeValue, oneIf(s.Err == nil))
	for _, c := range s.consumers {
		own := []string{c.Name, strconv.Itoa(c.Version), c.Role}
		set := func(gauge *prometheus.Desc, value float64, labels ...string) {
			out <- prometheus.MustNewConstMetric(gauge, prometheus.GaugeValue, value, slices.Concat(own, labels)...)
		}
		if set(versionInfo, 1, string(c.State)); !c.Active() {
			continue
		}
		set(blocked, oneIf(c.Error != ""))
		set(stopped, float64(c.Total().Stopped))
		set(deadLetters, float64(c.DeadLetters))
		if set(lagKnown, oneIf(c.LagError == "")); c.LagError != "" {
			continue
		}
		for _, l := range c.Partitions {
			partition := strconv.Itoa(int(l.Partition))
			set(lagEvents, float64(l.Events), l.Topic, partition)
			set(lagSeconds, l.Seconds, l.Topic, partition)
		}
	}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
