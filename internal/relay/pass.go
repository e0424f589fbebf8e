package relay

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/viewfold/viewfold/internal/kafka"
	"github.com/viewfold/viewfold/internal/postgres"
)

// A turn is the transaction of one pass. Its lock keeps relays from sending a key side by side.
//
// The table's statistics are nearly always those of an empty one, so the planner is left no choice
// but the index. The commit need not be durable: if it is lost, the rows are sent again.
var turn = postgres.Tx{Scope: "outbox relay", Setup: `SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off;
	SET LOCAL enable_sort = off; SET LOCAL synchronous_commit = off; SELECT pg_advisory_xact_lock(hashtext('viewfold.outbox'))`}

// A request to create a missing topic holds up its pass, so these bound how often and for how long.
const askAgainAfter, askingLimit = time.Minute, 2 * time.Second

// An outcome is what a pass did.
type outcome struct {
	// more is set if the same selection has more rows to send now.
	more    bool
	refused int
}

// pass sends one batch, deletes the rows that were acknowledged, and holds those that were refused.
// Rows that met an outage stay as they are, and the outage is the error.
func (r *Relay) pass(ctx context.Context, from selection, args ...any) (done outcome, err error) {
	var v verdict
	err = turn.Run(ctx, r.DB, func(tx pgx.Tx) error {
		batch, full, err := from.read(ctx, tx, args...)
		if err != nil || len(batch) == 0 {
			return err
		}
		if err := r.produce(ctx, batch); err != nil {
			return err
		}
		v = r.judge(ctx, batch)
		done = outcome{more: full || v.again, refused: len(v.refused)}
		return v.store(ctx, tx, from.held)
	})
	if err != nil {
		return outcome{}, err
	}
	sentTotal.Add(float64(len(v.sent)))
	if len(v.sent) > 0 {
		delay.Observe(max(0, time.Since(v.sent[0].created).Seconds()))
	}
	if len(v.refused) > 0 {
		first := v.refused[0]
		r.Log.Error("an outbox row is held, and so are later rows of its key; mend the topic, or update or delete the row in viewfold.outbox",
			"id", first.id, "topic", first.Topic, "error", first.cause, "refused_rows", len(v.refused))
	}
	return done, v.outage
}

// produce sends the rows that have no cause yet, and gives one to each that fails.
func (r *Relay) produce(ctx context.Context, batch []row) error {
	records, rows := make([]kafka.Record, 0, len(batch)), make([]*row, 0, len(batch))
	for i := range batch {
		if batch[i].cause == nil {
			records, rows = append(records, batch[i].Record), append(rows, &batch[i])
		}
	}
	err := r.Kafka.Produce(ctx, records)
	partial, ok := errors.AsType[*kafka.ProduceError](err)
	if !ok {
		return err
	}
	for i, cause := range partial.Causes {
		rows[i].cause = cause
	}
	return nil
}

// A verdict sorts a batch by what happens to each row.
type verdict struct {
	sent, refused, behind []*row
	// again is set if rows are left for a topic that has just been created.
	again  bool
	outage error
}

func (r *Relay) judge(ctx context.Context, batch []row) (v verdict) {
	ctx, cancel := context.WithTimeout(ctx, askingLimit)
	defer cancel()
	created := map[string]bool{}
	for i := range batch {
		row := &batch[i]
		switch {
		case row.cause == nil:
			v.sent = append(v.sent, row)
		case errors.Is(row.cause, kafka.ErrHeld):
			v.behind = append(v.behind, row)
		case !errors.Is(row.cause, kafka.ErrRefused):
			v.outage = row.cause
		case created[row.Topic] || errors.As(row.cause, new(*kafka.MissingTopicError)) && r.create(ctx, row.Topic):
			created[row.Topic], v.again = true, true
		default:
			v.refused = append(v.refused, row)
		}
	}
	return v
}

// create lets the cluster create a missing topic, if its settings allow that.
func (r *Relay) create(ctx context.Context, topic string) bool {
	if time.Since(r.askedAt) > askAgainAfter {
		r.asked, r.askedAt = map[string]bool{}, time.Now()
	}
	if r.asked[topic] || ctx.Err() != nil {
		return false
	}
	r.asked[topic] = true
	return r.Kafka.AutoCreate(ctx, topic)
}

// A refused row waits for a quarter of its age, between a second and a minute.
const holdRefused = `
	UPDATE viewfold.outbox o SET held = true, error = refusal.cause,
	       retry_at = clock_timestamp() + greatest('1 s', (now() - least(now(), greatest(created_at, now() - interval '4 min'))) / 4)
	FROM unnest($2::bigint[], $3::text[]) AS refusal (seq, cause) WHERE o.held = $1 AND o.seq = refusal.seq`

func (v verdict) store(ctx context.Context, tx pgx.Tx, held bool) error {
	var batch pgx.Batch
	if len(v.sent) > 0 {
		batch.Queue(`DELETE FROM viewfold.outbox WHERE held = $4 AND `+among, append(listing(seqs(v.sent)), held)...)
	}
	if len(v.behind) > 0 && !held {
		batch.Queue(`UPDATE viewfold.outbox SET held = true WHERE NOT held AND seq = ANY ($1)`, seqs(v.behind))
	}
	if len(v.refused) > 0 {
		causes := make([]string, len(v.refused))
		for i, row := range v.refused {
			causes[i] = row.cause.Error()
		}
		batch.Queue(holdRefused, held, seqs(v.refused), causes)
	}
	return tx.SendBatch(ctx, &batch).Close()
}

func seqs(rows []*row) []int64 {
	list := make([]int64, len(rows))
	for i, row := range rows {
		list[i] = row.seq
	}
	return list
}
