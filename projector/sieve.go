package projector

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/viewfold/viewfold/internal/catalog"
	"github.com/viewfold/viewfold/internal/kafka"
)

// MostDeadLetters is how many events one partition may have parked. The next bad one stops it.
const MostDeadLetters = 10_000

// A sieve decides, inside the batch's transaction, what becomes of each event.
type sieve struct {
	*writer
	batch      *batch
	partitions map[*span]*progress
	inbox      *inbox

	apply              []*Event
	park               []DeadLetter
	duplicate, skipped int
}

// progress is what one attempt knows of, and does to, a partition.
type progress struct {
	next    kafka.Position
	last    *Event
	skips   [][2]int64
	letters int
	// held maps each record key that has dead letters to the offset of its first.
	held map[string]int64
	// stop says why the partition ends at next, and resume where a skip would take it.
	stop   string
	resume kafka.Position
}

func (w *writer) sift(ctx context.Context, tx pgx.Tx, b *batch) (*sieve, error) {
	s := &sieve{writer: w, batch: b, partitions: make(map[*span]*progress, len(b.spans))}
	if err := s.read(ctx, tx); err != nil {
		return nil, err
	}
	var err error
	if s.inbox, err = w.openInbox(ctx, tx, b.events, s.trusts()); err != nil {
		return nil, err
	}
	s.apply = make([]*Event, 0, len(b.events))
	for run := range slices.Chunk(b.events, warmRun) {
		for _, e := range run {
			s.inbox.seen.warm(e.inboxID[:])
		}
		for _, e := range run {
			if p := s.partitions[e.span]; p.stop == "" {
				s.decide(e, p)
			}
		}
	}
	for span, p := range s.partitions {
		if span.lost != nil && p.stop == "" {
			p.resume = span.lost.Resume
			p.stop = fmt.Sprintf("topic %s, partition %d, offset %d: %s. To go on without what is lost, run `projector skip %s %s`; "+
				"to start again from what the topic holds now, run `projector rebuild %[5]s`",
				p.next.Topic, p.next.Index, p.next.Offset, span.lost.Cause, w.Name, p.next.Partition)
		}
	}
	return s, nil
}

// read locks the batch's offsets, checks that they are where the batch begins, and fetches the
// skips and parked keys that bear on it.
func (s *sieve) read(ctx context.Context, tx pgx.Tx) error {
	var topics []string
	var indexes []int32
	var froms []int64
	for _, span := range s.batch.spans {
		s.partitions[span] = &progress{next: span.next}
		topics, indexes, froms = append(topics, span.from.Topic), append(indexes, span.from.Index), append(froms, span.from.Offset)
	}
	const spans = " JOIN unnest($2::text[], $3::integer[], $4::bigint[]) AS span (topic, partition, start) USING (topic, partition) "
	var queries pgx.Batch
	var at kafka.Position
	var from, to int64
	var key []byte
	each := func(sql string, owner any, into []any, fn func(*span, *progress)) {
		queries.Queue(sql, owner, topics, indexes, froms).Query(func(rows pgx.Rows) error {
			_, err := pgx.ForEachRow(rows, append([]any{&at.Topic, &at.Index}, into...), func() error {
				span := s.batch.spans[at.Partition]
				fn(span, s.partitions[span])
				return nil
			})
			return err
		})
	}
	matched := 0
	each("SELECT topic, partition, topic_id, next_offset FROM viewfold.offsets o"+spans+"WHERE consumer = $1 ORDER BY 1, 2 FOR UPDATE OF o",
		s.ID, []any{&at.TopicID, &at.Offset}, func(span *span, _ *progress) {
			if s.batch.letters || at.Offset == span.from.Offset && (at.TopicID == span.from.TopicID || at.TopicID == [16]byte{}) {
				matched++
			}
		})
	each("SELECT topic, partition, topic_id, from_offset, to_offset FROM viewfold.skips"+spans+"WHERE name = $1 AND to_offset > start",
		s.Name, []any{&at.TopicID, &from, &to}, func(span *span, p *progress) {
			if at.TopicID == span.from.TopicID {
				p.skips = append(p.skips, [2]int64{from, to})
			}
		})
	if s.Park || s.batch.letters {
		each(`SELECT topic, partition, key, min("offset"), count(*) FROM viewfold.dead_letters`+spans+
			`WHERE consumer = $1 AND "offset" < start GROUP BY 1, 2, 3`, s.ID, []any{&key, &from, &to}, func(_ *span, p *progress) {
			p.hold(key, from)
			p.letters += int(to)
		})
	}
	if err := tx.SendBatch(ctx, &queries).Close(); err != nil {
		return err
	}
	if matched != len(s.batch.spans) {
		return ErrFenced
	}
	if s.batch.letters {
		return s.takeLetters(ctx, tx, s.batch.events)
	}
	return nil
}

// hold makes later events of a record key wait. Records without a key have no order to keep.
func (p *progress) hold(key []byte, offset int64) {
	if _, held := p.held[string(key)]; held || key == nil {
		return
	}
	if p.held == nil {
		p.held = map[string]int64{}
	}
	p.held[string(key)] = offset
}

func (s *sieve) decide(e *Event, p *progress) {
	cause := e.bad
	if first, held := p.held[string(e.Key)]; held && e.Key != nil {
		cause = errors.New("waits behind the parked event at offset " + strconv.FormatInt(first, 10))
	}
	switch {
	case slices.ContainsFunc(p.skips, func(r [2]int64) bool { return r[0] <= e.Offset && e.Offset < r[1] }):
		s.skipped++
	case s.inbox.has(e):
		s.duplicate++
	case cause == nil:
		s.inbox.add(e)
		s.apply = append(s.apply, e)
	case s.batch.letters || s.Park && p.letters < MostDeadLetters:
		s.park = append(s.park, newLetter(e, cause))
		p.hold(e.Key, e.Offset)
		p.letters++
	default:
		p.resume = after(e.Record, p.next)
		if p.next = e.span.from; p.last != nil {
			p.next = after(p.last.Record, p.next)
		}
		p.next.Offset = e.Offset
		p.stop = fmt.Sprintf("topic %s, partition %d, offset %d: %s. %s", e.Topic, e.Partition, e.Offset, storable(cause), s.wayOn(p))
		return
	}
	p.last = e
}

func (s *sieve) wayOn(p *progress) string {
	if s.Park {
		return fmt.Sprintf("The partition has %d dead letters, which is the limit: see `projector dead-letters list %s`, "+
			"then retry or discard them", MostDeadLetters, s.Name)
	}
	return fmt.Sprintf("Deploy a definition that takes the event, or pass over it with `projector skip %s %s:%d`",
		s.Name, p.next.Partition, p.next.Offset)
}

// store writes the offsets, dead letters and event ids. It comes before the handler, so that
// nothing but the COMMIT follows while the handler's locks are held.
func (s *sieve) store(ctx context.Context, tx pgx.Tx) error {
	var queries pgx.Batch
	for _, p := range s.partitions {
		if s.batch.letters {
			queries.Queue(`UPDATE viewfold.offsets SET commits = commits + 1 WHERE (consumer, topic, partition) = ($1, $2, $3)`,
				s.ID, p.next.Topic, p.next.Index)
			continue
		}
		var recordTime *time.Time
		if p.last != nil {
			recordTime = new(storableTime(p.last.Time))
		}
		queries.Queue(`UPDATE viewfold.offsets SET topic_id = $4, next_offset = $5, leader_epoch = $6, record_time = coalesce($7, record_time),
			commits = commits + 1, error = nullif($8, ''), resume_offset = $9, resume_topic_id = $10
			WHERE (consumer, topic, partition) = ($1, $2, $3)`,
			s.ID, p.next.Topic, p.next.Index, p.next.TopicID, p.next.Offset, p.next.Epoch, recordTime, p.stop, p.resume.Offset, p.resume.TopicID)
	}
	for _, letter := range s.park {
		letter.queueInsert(&queries, s.ID)
	}
	if s.lease == nil {
		queries.Queue(`SELECT pg_notify($1, $2)`, catalog.Channel, strconv.Itoa(int(s.ID)))
	} else { // no one reads a load, and a crash that loses a batch loses its offsets too
		queries.Queue(`SET LOCAL synchronous_commit = off`)
	}
	if err := tx.SendBatch(ctx, &queries).Close(); err != nil {
		return err
	}
	return s.inbox.store(ctx, tx)
}

// storableTime keeps a record's time, which a producer may set to anything, within years 1970 to 9999.
func storableTime(unixMilli int64) time.Time {
	const lastMilli = 253_402_300_799_999
	return time.UnixMilli(min(max(unixMilli, -1), lastMilli)).UTC()
}
