package monitor

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/viewfold/viewfold/projector"
	"github.com/viewfold/viewfold/views/versions"
)

const (
	mostLetters = 20
	historySpan = 10 * time.Minute
)

// A snapshot is all that is known at one moment. It is shared, and never changed.
type snapshot struct {
	At time.Time
	// Err says why the database gave nothing.
	Err       error
	consumers []consumer
}

// A consumer is a version of a projection, or a standalone consumer.
type consumer struct {
	versions.Status
	// Letters are the oldest dead letters, which later ones of their keys wait behind.
	Letters []letter
	history []sample
}

// A letter has no room for a key, a value or a header: those are for the command line alone.
type letter struct {
	Topic     string
	Partition int32
	Offset    int64
	ParkedAt  time.Time
	Cause     string
}

// A sample holds sums over a consumer's partitions. Offsets come from the database, so they count
// the work of every worker.
type sample struct {
	at           time.Time
	offsets, lag int64
}

// An observer takes snapshots, one at a time, and remembers enough of them for the plots.
type observer struct {
	env     projector.Env
	history map[int32][]sample
}

func (o *observer) observe() *snapshot {
	all, err := o.statuses()
	s := &snapshot{At: time.Now(), Err: err}
	if err != nil {
		return s
	}
	history := map[int32][]sample{}
	for _, status := range all {
		history[status.ID] = extend(o.history[status.ID], status, s.At)
		s.consumers = append(s.consumers, consumer{Status: status, history: history[status.ID]})
	}
	o.history = history
	s.Err = probe(func(ctx context.Context) error { return o.readLetters(ctx, s.consumers) })
	return s
}

// statuses makes do with the database if Kafka uses up the time.
func (o *observer) statuses() (all []versions.Status, err error) {
	first := probe(func(ctx context.Context) error {
		all, err = versions.Statuses(ctx, o.env, "")
		return err
	})
	if first == nil {
		return all, nil
	}
	err = probe(func(ctx context.Context) error {
		if all, err = versions.List(ctx, o.env, ""); err != nil {
			return err
		}
		for i := range all {
			offsets, err := projector.Offsets(ctx, o.env.DB, all[i].ID)
			if err != nil {
				return err
			}
			all[i].LagError = first.Error()
			for _, at := range offsets {
				all[i].Partitions = append(all[i].Partitions, projector.Lag{Topic: at.Topic, Partition: at.Index, Offset: at.Offset, Error: at.Error})
			}
		}
		return nil
	})
	return all, err
}

func (o *observer) readLetters(ctx context.Context, consumers []consumer) (err error) {
	for i, c := range consumers {
		if c.DeadLetters == 0 || !c.Active() {
			continue
		}
		rows, _ := o.env.DB.Query(ctx, `SELECT topic, partition, "offset", parked_at, cause FROM viewfold.dead_letters
			WHERE consumer = $1 ORDER BY record_time, 1, 2, 3 LIMIT $2`, c.ID, mostLetters)
		if consumers[i].Letters, err = pgx.CollectRows(rows, pgx.RowToStructByPos[letter]); err != nil {
			return err
		}
	}
	return nil
}

// extend returns a new history, without the samples that have grown too old.
func extend(history []sample, status versions.Status, now time.Time) []sample {
	history = slices.DeleteFunc(slices.Clone(history), func(s sample) bool { return now.Sub(s.at) > historySpan })
	if status.LagError != "" {
		return history
	}
	t := total(status.Partitions)
	return append(history, sample{at: now, offsets: t.offsets, lag: t.Events})
}

// Active reports whether the consumer is meant to take events.
func (c consumer) Active() bool { return c.State != projector.Paused }

// Total sums the consumer's partitions.
func (c consumer) Total() totals { return total(c.Partitions) }

type totals struct {
	// Events is the sum of the lags, and Seconds the longest.
	Events  int64
	Seconds float64
	// Read and Size count the offsets that the topics still hold.
	Read, Size int64
	Stopped    int
	offsets    int64
}

func total(lags []projector.Lag) (t totals) {
	for _, l := range lags {
		t.Events, t.Seconds, t.offsets = t.Events+l.Events, max(t.Seconds, l.Seconds), t.offsets+l.Offset
		t.Read, t.Size = t.Read+max(l.End-l.Start-l.Events, 0), t.Size+l.End-l.Start
		if l.Error != "" {
			t.Stopped++
		}
	}
	return t
}
