package projector

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/viewfold/viewfold/internal/kafka"
)

const letterColumns = `topic, partition, "offset", record_time, key, value, headers, event_id, cause`

// lettersAtOnce bounds the payloads that a retry holds in memory.
const lettersAtOnce = 500

// DeadLetter is a parked event.
type DeadLetter struct {
	Record
	Cause    string
	ParkedAt time.Time

	eventID *[16]byte
}

// storedHeader keeps a header's name as bytes too, since it may hold what jsonb cannot.
type storedHeader struct{ Key, Value []byte }

func newLetter(e *Event, cause error) DeadLetter {
	letter := DeadLetter{Record: *e.Record, Cause: storable(cause)}
	if e.ID != nil {
		letter.eventID = &e.inboxID
	}
	return letter
}

func (l DeadLetter) queueInsert(queries *pgx.Batch, consumer int32) {
	headers := make([]storedHeader, len(l.Headers))
	for i, h := range l.Headers {
		headers[i] = storedHeader{[]byte(h.Key), h.Value}
	}
	queries.Queue("INSERT INTO viewfold.dead_letters (consumer, "+letterColumns+") VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)",
		consumer, l.Topic, l.Partition, l.Offset, storableTime(l.Time), l.Key, l.Value, headers, l.eventID, l.Cause)
}

// Selection picks dead letters or stopped partitions. The zero value picks all.
type Selection struct {
	Topic     string
	Partition *int32
	Offset    *int64
}

const selected = ` ($2 = '' OR topic = $2) AND ($3::integer IS NULL OR partition = $3) `

// DeadLetters lists a consumer's parked events in order. Without payloads, it leaves out their
// values and headers.
func DeadLetters(ctx context.Context, db Querier, id int32, which Selection, payloads bool) ([]DeadLetter, error) {
	return readLetters(ctx, db, payloads, selected+`AND ($4::bigint IS NULL OR "offset" = $4)`, id, which.Topic, which.Partition, which.Offset)
}

func readLetters(ctx context.Context, db Querier, payloads bool, condition string, args ...any) ([]DeadLetter, error) {
	payload := "NULL::bytea, '[]'::jsonb"
	if payloads {
		payload = "value, headers"
	}
	rows, _ := db.Query(ctx, `SELECT topic, partition, "offset", record_time, key, `+payload+`, cause, parked_at
		FROM viewfold.dead_letters WHERE consumer = $1 AND `+condition+` ORDER BY 1, 2, 3`, args...)
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) (l DeadLetter, err error) {
		var at time.Time
		var headers []storedHeader
		err = row.Scan(&l.Topic, &l.Partition, &l.Offset, &at, &l.Key, &l.Value, &headers, &l.Cause, &l.ParkedAt)
		l.Time = at.UnixMilli()
		for _, h := range headers {
			l.Headers = append(l.Headers, kafka.Header{Key: string(h.Key), Value: h.Value})
		}
		return l, err
	})
}

// takeLetters removes the letters that a retry is about to apply or park again. Like the offsets'
// compare-and-set, it fails if someone else has dealt with any of them.
func (s *sieve) takeLetters(ctx context.Context, tx pgx.Tx, events []*Event) error {
	offsets := make([]int64, len(events))
	for i, e := range events {
		offsets[i] = e.Offset
	}
	first := events[0] // a retry covers one partition at a time
	tag, err := tx.Exec(ctx, `DELETE FROM viewfold.dead_letters WHERE (consumer, topic, partition) = ($1, $2, $3) AND "offset" = ANY($4)`,
		s.ID, first.Topic, first.Partition, offsets)
	if err == nil && tag.RowsAffected() != int64(len(events)) {
		return ErrFenced
	}
	return err
}

// Retry applies the selected dead letters again, each with all the letters of its record key, in
// order. Those that fail stay parked. It returns how many it tried.
func (c *Consumer) Retry(ctx context.Context, which Selection) (int, error) {
	picked, err := DeadLetters(ctx, c.DB, c.ID, which, false)
	if err != nil {
		return 0, err
	}
	return c.retryKeysOf(ctx, picked)
}

func (c *Consumer) retryKeysOf(ctx context.Context, picked []DeadLetter) (tried int, err error) {
	offsets, err := Offsets(ctx, c.DB, c.ID)
	if err != nil {
		return 0, err
	}
	for _, o := range offsets {
		var at []int64
		var keys [][]byte
		for _, l := range picked {
			if l.Topic == o.Topic && l.Partition == o.Index {
				at, keys = append(at, l.Offset), append(keys, l.Key)
			}
		}
		if len(at) == 0 {
			continue
		}
		letters, err := readLetters(ctx, c.DB, false, `(topic, partition) = ($2, $3) AND ("offset" = ANY($4) OR key = ANY($5))`,
			c.ID, o.Topic, o.Index, at, keys)
		if err != nil {
			return tried, err
		}
		for run := range slices.Chunk(letters, lettersAtOnce) {
			if err := c.retryRun(ctx, o.Position, run); err != nil {
				return tried, err
			}
			tried += len(run)
		}
	}
	return tried, c.Resume(ctx)
}

func (c *Consumer) retryRun(ctx context.Context, at kafka.Position, run []DeadLetter) error {
	offsets := make([]int64, len(run))
	for i, l := range run {
		offsets[i] = l.Offset
	}
	run, err := readLetters(ctx, c.DB, true, `(topic, partition) = ($2, $3) AND "offset" = ANY($4)`, c.ID, at.Topic, at.Index, offsets)
	if err != nil || len(run) == 0 {
		return err
	}
	records := make([]Record, len(run))
	for i, l := range run {
		records[i] = l.Record
	}
	events, err := c.decode(ctx, c.Handler.NewDecoder(), records)
	if err != nil {
		return err
	}
	b := newBatch()
	b.letters, at.Offset = true, records[0].Offset
	b.add(at, at, events...)
	if err = (&writer{Consumer: c}).write(ctx, b); errors.Is(err, ErrFenced) {
		return fmt.Errorf("the dead letters of %s changed meanwhile; run the command again", c.Name)
	}
	return err
}

// Discard gives up on the selected dead letters for good, in every version, and returns them.
// Letters that only waited behind them stay parked until [Consumer.Release].
func (c *Consumer) Discard(ctx context.Context, which Selection) (letters []DeadLetter, err error) {
	err = c.transact(ctx, nil, false, func(tx pgx.Tx) error {
		_, err := tx.Exec(ctx, `SELECT FROM viewfold.offsets WHERE consumer = $1 AND`+selected+`ORDER BY topic, partition FOR UPDATE`,
			c.ID, which.Topic, which.Partition)
		if err != nil {
			return err
		}
		if letters, err = DeadLetters(ctx, tx, c.ID, which, false); err != nil {
			return err
		}
		var queries pgx.Batch
		for _, l := range letters {
			queries.Queue(`WITH gone AS (DELETE FROM viewfold.dead_letters WHERE (consumer, topic, partition, "offset") = ($1, $2, $3, $4) RETURNING *)
				INSERT INTO viewfold.skips (name, topic, partition, topic_id, from_offset, to_offset, cause)
				SELECT $5, topic, partition, topic_id, "offset", "offset" + 1, cause FROM gone JOIN viewfold.offsets USING (consumer, topic, partition)`,
				c.ID, l.Topic, l.Partition, l.Offset, c.Name)
		}
		return tx.SendBatch(ctx, &queries).Close()
	})
	return letters, err
}

// Release retries the letters that share a record key with the discarded ones, and returns how many.
func (c *Consumer) Release(ctx context.Context, discarded []DeadLetter) (int, error) {
	return c.retryKeysOf(ctx, discarded)
}
