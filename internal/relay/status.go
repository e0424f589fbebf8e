package relay

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/prometheus/client_golang/prometheus"
)

// Status is what waits in the outbox.
type Status struct {
	Waiting, Held int64
	// Lag is the age of the oldest row in seconds, held or not.
	Lag float64
	// Refusal is the id and the cause of the oldest refused row, or empty.
	Refusal string
}

// ReadStatus counts the outbox's rows.
func ReadStatus(ctx context.Context, db *pgxpool.Pool) (s Status, err error) {
	err = db.QueryRow(ctx, `
		SELECT count(*) FILTER (WHERE NOT held), count(*) FILTER (WHERE held),
		       greatest(0, extract(epoch FROM now()) - extract(epoch FROM min(created_at)))::float8,
		       coalesce((SELECT id || ': ' || error FROM viewfold.outbox WHERE held AND error IS NOT NULL ORDER BY seq LIMIT 1), '')
		FROM viewfold.outbox`).Scan(&s.Waiting, &s.Held, &s.Lag, &s.Refusal)
	return s, err
}

const scrapeTimeout = 5 * time.Second

var (
	sentTotal = prometheus.NewCounter(prometheus.CounterOpts{Name: "viewfold_outbox_sent_total", Help: "Rows that this process has sent."})
	delay     = prometheus.NewHistogram(prometheus.HistogramOpts{
		Name: "viewfold_outbox_delay_seconds", Help: "Time from the insert of a batch's first row to its acknowledgement.",
	})
	rowsGauge = prometheus.NewDesc("viewfold_outbox_rows", "Rows that are not sent yet, by state: waiting or held.", []string{"state"}, nil)
	lagGauge  = prometheus.NewDesc("viewfold_outbox_lag_seconds", "Age of the oldest row that is not sent yet.", nil, nil)
)

// Metrics collects the relay's counters. It reads the lag at each scrape, so that it keeps growing
// while the relay is stuck.
func Metrics(db *pgxpool.Pool) prometheus.Collector {
	return prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
		sentTotal.Collect(out)
		delay.Collect(out)
		ctx, cancel := context.WithTimeout(context.Background(), scrapeTimeout)
		defer cancel()
		s, err := ReadStatus(ctx, db)
		if err != nil {
			out <- prometheus.NewInvalidMetric(rowsGauge, err)
			out <- prometheus.NewInvalidMetric(lagGauge, err)
			return
		}
		out <- prometheus.MustNewConstMetric(rowsGauge, prometheus.GaugeValue, float64(s.Waiting), "waiting")
		out <- prometheus.MustNewConstMetric(rowsGauge, prometheus.GaugeValue, float64(s.Held), "held")
		out <- prometheus.MustNewConstMetric(lagGauge, prometheus.GaugeValue, s.Lag)
	})
}
