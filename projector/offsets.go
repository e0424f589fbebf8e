package projector

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/viewfold/viewfold/internal/kafka"
	"github.com/viewfold/viewfold/internal/postgres"
	"github.com/viewfold/viewfold/internal/retry"
)

const pollInterval = 20 * time.Millisecond

// Querier is a pool or a transaction.
type Querier interface {
	Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error)
}

// Offset is how far a consumer has come in one partition.
type Offset struct {
	kafka.Position
	// RecordTime is the time of the last record read, if there was one.
	RecordTime *time.Time
	// Error says why the partition is stopped, and how to go on. It is empty if it is not.
	Error string
}

// Offsets reads a consumer's offsets.
func Offsets(ctx context.Context, db Querier, id int32) ([]Offset, error) {
	rows, _ := db.Query(ctx, `SELECT topic, partition, topic_id, next_offset, leader_epoch, record_time, coalesce(error, '')
		FROM viewfold.offsets WHERE consumer = $1 ORDER BY topic, partition`, id)
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) (o Offset, err error) {
		err = row.Scan(&o.Topic, &o.Index, &o.TopicID, &o.Offset, &o.Epoch, &o.RecordTime, &o.Error)
		return o, err
	})
}

// Track gives the partitions that the consumer does not know yet an offset: their log's start if
// fromStart is set, else zero, which stops them if the start is already gone.
func Track(ctx context.Context, tx pgx.Tx, id int32, extents []kafka.Extent, fromStart bool) error {
	var batch pgx.Batch
	for _, e := range extents {
		if !fromStart {
			e.Start = 0
		}
		batch.Queue(`INSERT INTO viewfold.offsets (consumer, topic, partition, topic_id, next_offset)
			SELECT id, $2, $3, $4, $5 FROM viewfold.consumers
			WHERE id = $1 AND NOT EXISTS (SELECT FROM viewfold.offsets WHERE (consumer, topic, partition) = ($1, $2, $3))
			ON CONFLICT DO NOTHING`, id, e.Topic, e.Index, e.TopicID, e.Start)
	}
	return tx.SendBatch(ctx, &batch).Close()
}

// Extents returns the start and end of each of the consumer's partitions. It waits out outages,
// but not a missing topic.
func (c *Consumer) Extents(ctx context.Context) (extents []kafka.Extent, err error) {
	err = retry.Forever(ctx, c.Log, "list partitions", func() (err error) {
		extents, err = c.Kafka.Extents(ctx, c.TopicNames())
		if _, missing := errors.AsType[*kafka.MissingTopicError](err); missing {
			return retry.Stop(err)
		}
		return err
	})
	return extents, err
}

// discover starts tracking partitions that were added, and returns all of them.
func (c *Consumer) discover(ctx context.Context) (extents []kafka.Extent, err error) {
	err = retry.Forever(ctx, c.Log, "list partitions", func() (err error) {
		if extents, err = c.Kafka.Extents(ctx, c.TopicNames()); err != nil {
			return err
		}
		return postgres.Tx{Scope: c.Name}.Run(ctx, c.DB, func(tx pgx.Tx) error { return Track(ctx, tx, c.ID, extents, false) })
	})
	return extents, err
}

// Resume clears the errors of stopped partitions, so that they are tried once more.
func (c *Consumer) Resume(ctx context.Context) error {
	return retry.Forever(ctx, c.Log, "resume stopped partitions", func() error {
		return postgres.Tx{Scope: c.Name}.Run(ctx, c.DB, func(tx pgx.Tx) error {
			_, err := tx.Exec(ctx, `UPDATE viewfold.offsets SET error = NULL WHERE consumer = $1 AND error IS NOT NULL`, c.ID)
			return err
		})
	})
}

// StoppedError lists partitions that cannot go on without a person.
type StoppedError struct{ Partitions []Offset }

func (e *StoppedError) Error() string {
	causes := make([]string, len(e.Partitions))
	for i, p := range e.Partitions {
		causes[i] = p.Error
	}
	return strings.Join(causes, "\n")
}

func stoppedAmong(offsets []Offset) error {
	if stopped := slices.DeleteFunc(offsets, func(o Offset) bool { return o.Error == "" }); len(stopped) > 0 {
		return &StoppedError{stopped}
	}
	return nil
}

// Stopped returns a *StoppedError if any partition is stopped.
func (c *Consumer) Stopped(ctx context.Context) error {
	offsets, err := Offsets(ctx, c.DB, c.ID)
	if err != nil {
		return err
	}
	return stoppedAmong(offsets)
}

// Await returns once each partition has been read to the end that it has now, or has stopped. In
// the second case the error is a *StoppedError. Someone must be running the consumer.
func (c *Consumer) Await(ctx context.Context) error {
	ends, err := c.Extents(ctx)
	if err != nil {
		return err
	}
	for {
		var offsets []Offset
		err := retry.Forever(ctx, c.Log, "read offsets", func() (err error) {
			offsets, err = Offsets(ctx, c.DB, c.ID)
			return err
		})
		if err != nil {
			return err
		}
		known := make(map[kafka.Partition]Offset, len(offsets))
		for _, o := range offsets {
			known[o.Partition] = o
		}
		if !slices.ContainsFunc(ends, func(end kafka.Extent) bool { return !c.reached(ctx, known, end) }) {
			return stoppedAmong(offsets)
		}
		if !retry.Sleep(ctx, pollInterval) {
			return fmt.Errorf("%s has not caught up: %w", c.Name, context.Cause(ctx))
		}
	}
}

func (c *Consumer) reached(ctx context.Context, known map[kafka.Partition]Offset, end kafka.Extent) bool {
	o, ok := known[end.Partition]
	switch {
	case !ok:
		return false
	case o.Error != "":
		return true
	case o.TopicID != end.TopicID && o.TopicID != [16]byte{}:
		return false // the topic was re-created, so the partition is about to stop
	case o.Offset > end.End:
		// Either more has been written and read, or the log was cut and the partition is about to stop.
		now, err := c.Kafka.Extents(ctx, []string{end.Topic})
		return err == nil && slices.ContainsFunc(now, func(e kafka.Extent) bool { return e.Partition == end.Partition && e.End >= o.Offset })
	}
	return o.Offset == end.End
}
