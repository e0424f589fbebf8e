package projector

import (
	"context"
	"encoding/binary"
	"strconv"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/viewfold/viewfold/internal/catalog"
	"github.com/viewfold/viewfold/internal/kafka"
	"github.com/viewfold/viewfold/internal/postgres"
)

// This file holds what a sieve reads from, and writes to, the bookkeeping tables.

func texts() *postgres.Array   { return postgres.NewArray(pgtype.TextArrayOID, pgtype.TextOID) }
func uuids() *postgres.Array   { return postgres.NewArray(pgtype.UUIDArrayOID, pgtype.UUIDOID) }
func bigints() *postgres.Array { return postgres.NewArray(pgtype.Int8ArrayOID, pgtype.Int8OID) }

func bigint(value []byte) int64 { return int64(binary.BigEndian.Uint64(value)) }

// read locks the batch's offsets, checks that they are where the batch begins, and fetches the
// skips, parked keys and event ids that bear on it.
func (s *sieve) read(ctx context.Context, tx pgx.Tx) error {
	topics, indexes, froms := texts(), bigints(), bigints()
	for _, span := range s.batch.spans {
		s.partitions[span] = &progress{next: span.next, last: span.compacted}
		topics.Add([]byte(span.from.Topic))
		indexes.AddBigint(int64(span.from.Index))
		froms.AddBigint(span.from.Offset)
	}
	const spans = " JOIN unnest($2, $3, $4) AS span (topic, partition, start) USING (topic, partition) "
	var statements []postgres.Statement
	each := func(sql string, owner postgres.Param, fn func(*span, *progress, [][]byte)) {
		statements = append(statements, postgres.Statement{
			SQL: "SELECT topic, partition::bigint, " + sql, Params: []postgres.Param{owner, topics.Param(), indexes.Param(), froms.Param()},
			Row: func(v [][]byte) {
				span := s.batch.spans[kafka.Partition{Topic: string(v[0]), Index: int32(bigint(v[1]))}]
				fn(span, s.partitions[span], v[2:])
			},
		})
	}
	var running string
	if s.lease == nil {
		running = "AND EXISTS (SELECT FROM viewfold.consumers WHERE id = $1 AND state = 'running') "
	}
	matched, held := 0, false
	each("topic_id, next_offset FROM viewfold.offsets o"+spans+"WHERE consumer = $1 "+running+"ORDER BY 1, 2 FOR UPDATE OF o",
		postgres.Integer(s.ID), func(span *span, _ *progress, v [][]byte) {
			if id := [16]byte(v[0]); s.batch.letters || bigint(v[1]) == span.from.Offset && (id == span.from.TopicID || id == [16]byte{}) {
				matched++
			}
		})
	each("topic_id, from_offset, to_offset FROM viewfold.skips"+spans+"WHERE name = $1 AND to_offset > start",
		postgres.Text(s.Name), func(span *span, p *progress, v [][]byte) {
			if [16]byte(v[0]) == span.from.TopicID {
				p.skips = append(p.skips, [2]int64{bigint(v[1]), bigint(v[2])})
			}
		})
	if s.Park || s.batch.letters {
		each(`key, min("offset"), count(*) FROM viewfold.dead_letters`+spans+`WHERE consumer = $1 AND "offset" < start GROUP BY 1, 2, 3`,
			postgres.Integer(s.ID), func(_ *span, p *progress, v [][]byte) {
				p.hold(v[0], bigint(v[1]))
				p.letters, held = p.letters+int(bigint(v[2])), p.held != nil || held
			})
	}
	trusted := s.trusts(s.batch.events)
	if !trusted {
		statements = append(statements, s.inbox.lookUp(s.batch.events)...)
	}
	if err := postgres.Pipeline(ctx, tx, statements...); err != nil {
		return err
	}
	if matched != len(s.batch.spans) {
		return ErrFenced
	}
	if trusted && held {
		if err := postgres.Pipeline(ctx, tx, s.inbox.lookUp(s.batch.events)...); err != nil {
			return err
		}
	}
	if s.batch.letters {
		return s.takeLetters(ctx, tx, s.batch.events)
	}
	return nil
}

// store writes the offsets, dead letters and event ids. It comes before the handler, so that
// nothing but the COMMIT follows while the handler's locks are held.
func (s *sieve) store(ctx context.Context, tx pgx.Tx) error {
	if len(s.park) > 0 {
		var inserts pgx.Batch
		for _, letter := range s.park {
			letter.queueInsert(&inserts, s.ID)
		}
		if err := tx.SendBatch(ctx, &inserts).Close(); err != nil {
			return err
		}
	}
	last := postgres.Statement{SQL: `SELECT pg_notify($1, $2)`, Params: []postgres.Param{postgres.Text(catalog.Channel), postgres.Text(strconv.Itoa(int(s.ID)))}}
	if s.lease != nil { // no one reads a load, and a crash that loses a batch loses its offsets too
		last = postgres.Statement{SQL: `SET LOCAL synchronous_commit = off`}
	}
	if err := postgres.Queue(ctx, tx, s.moveOffsets(), last); err != nil {
		return err
	}
	return s.inbox.store(ctx, tx)
}

func (s *sieve) moveOffsets() postgres.Statement {
	topics, indexes, topicIDs, offsets, epochs, times := texts(), bigints(), uuids(), bigints(), bigints(), bigints()
	stops, resumeOffsets, resumeIDs := texts(), bigints(), uuids()
	for _, p := range s.partitions {
		topics.Add([]byte(p.next.Topic))
		indexes.AddBigint(int64(p.next.Index))
		topicIDs.Add(p.next.TopicID[:])
		offsets.AddBigint(p.next.Offset)
		epochs.AddBigint(int64(p.next.Epoch))
		if p.last != nil {
			times.AddBigint(storableTime(p.last.Time).UnixMilli())
		} else {
			times.Add(nil)
		}
		stops.Add([]byte(p.stop))
		resumeOffsets.AddBigint(p.resume.Offset)
		resumeIDs.Add(p.resume.TopicID[:])
	}
	moves := `, topic_id = p.topic_id, next_offset = p.next_offset, leader_epoch = p.leader_epoch, error = nullif(p.error, ''),
		record_time = coalesce(to_timestamp(p.millis / 1000) + p.millis % 1000 * interval '1 ms', record_time),
		resume_offset = p.resume_offset, resume_topic_id = p.resume_topic_id`
	if s.batch.letters {
		moves = ""
	}
	return postgres.Statement{
		SQL: `UPDATE viewfold.offsets o SET commits = commits + 1` + moves + ` FROM unnest($1, $2, $3, $4, $5, $6, $7, $8, $9)
			p (topic, partition, topic_id, next_offset, leader_epoch, millis, error, resume_offset, resume_topic_id)
			WHERE (o.consumer, o.topic, o.partition) = ($10, p.topic, p.partition)`,
		Params: append(postgres.Params([]*postgres.Array{topics, indexes, topicIDs, offsets, epochs, times, stops, resumeOffsets, resumeIDs}), postgres.Integer(s.ID)),
	}
}
