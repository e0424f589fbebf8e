package relay

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/viewfold/viewfold/internal/kafka"
)

// A batch ends at whichever limit comes first.
const (
	batchRows  = 5000
	batchBytes = 16 << 20
)

const (
	topicOfRow = `coalesce(o.topic, 'outbox.event.' || o.aggregatetype)`
	sameKey    = `hashtext(h.aggregateid) = hashtext(o.aggregateid) AND h.aggregateid = o.aggregateid
		AND coalesce(h.topic, 'outbox.event.' || h.aggregatetype) = ` + topicOfRow
	// among takes the arguments that listing gives. One scan of a range costs less than a lookup of each row.
	among = `seq BETWEEN $1 AND $2 AND seq + 0 = ANY ($3)`
	// The first test is made once for the statement, and nearly always settles it.
	behindHeld = `(SELECT true FROM viewfold.outbox WHERE held ORDER BY seq DESC LIMIT 1) IS NOT NULL
		AND (SELECT true FROM viewfold.outbox h WHERE h.held AND ` + sameKey + ` LIMIT 1) IS NOT NULL`
)

func listing(seqs []int64) []any { return []any{slices.Min(seqs), slices.Max(seqs), seqs} }

// A selection is the rows that a pass takes, oldest first.
type selection struct {
	held  bool
	query string
}

var (
	oldestRows = selectRows(false, `NOT o.held`, behindHeld)
	listedRows = selectRows(false, `NOT o.held AND `+among, behindHeld)
	dueRows    = selectRows(true, `o.held AND (SELECT true FROM viewfold.outbox h WHERE h.retry_at > now() AND `+sameKey+` LIMIT 1) IS NULL`, `false`)
)

func selectRows(held bool, where, behind string) selection {
	return selection{held, fmt.Sprintf(`
		SELECT seq, id, %s, aggregateid, type, payload,
		       CASE WHEN headers IS NOT NULL THEN ARRAY(
		           SELECT unnest(ARRAY[key, value]) FROM jsonb_each_text(headers) WHERE key NOT IN ('id', 'type')) END,
		       created_at, %s, bytes
		FROM (SELECT *, sum(size) OVER (ORDER BY seq ROWS UNBOUNDED PRECEDING) AS bytes
		      FROM (SELECT *, octet_length(aggregateid) + coalesce(octet_length(payload), 0) + coalesce(octet_length(headers::text), 0) AS size
		            FROM viewfold.outbox o WHERE %s ORDER BY seq LIMIT %d) o) o
		WHERE bytes - size < %d ORDER BY seq`, topicOfRow, behind, where, batchRows, batchBytes)}
}

// A row is an event with what became of it.
type row struct {
	kafka.Record
	seq     int64
	id      string
	created time.Time
	// cause is nil if the row was sent, or is still to be tried.
	cause error
}

// read returns a batch, and whether it reached a limit.
func (s selection) read(ctx context.Context, tx pgx.Tx, args ...any) (batch []row, full bool, err error) {
	rows, err := tx.Query(ctx, s.query, args...)
	if err != nil {
		return nil, false, err
	}
	var (
		r       row
		id      [16]byte
		kind    []byte
		headers [][]byte
		behind  bool
		bytes   int64
		created pgtype.Timestamptz // a writer may have put infinity there
	)
	_, err = pgx.ForEachRow(rows, []any{&r.seq, &id, &r.Topic, &r.Key, &kind, &r.Value, &headers, &created, &behind, &bytes}, func() error {
		r.id, r.created, r.cause = uuid.UUID(id).String(), created.Time, nil
		r.Headers = []kafka.Header{{Key: "id", Value: []byte(r.id)}, {Key: "type", Value: kind}}
		for i := 0; i < len(headers); i += 2 {
			r.Headers = append(r.Headers, kafka.Header{Key: string(headers[i]), Value: headers[i+1]})
		}
		if behind {
			r.cause = kafka.ErrHeld
		} else if err := kafka.CheckTopicName(r.Topic); err != nil {
			r.cause = fmt.Errorf("%w: %w", kafka.ErrRefused, err)
		}
		batch = append(batch, r)
		return nil
	})
	return batch, len(batch) == batchRows || bytes >= batchBytes, err
}
