// Package outbox publishes events from inside a database transaction.
//
// An event is a row of viewfold.outbox, which commits or rolls back with the caller's own changes.
// `projector relay` sends committed rows to Kafka: at least once, and each key in order.
package outbox

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"

	"github.com/viewfold/viewfold/internal/kafka"
	"github.com/viewfold/viewfold/internal/postgres"
)

// Message is one row of the outbox. [Type.Message] makes one from an Avro event.
type Message struct {
	// ID goes in the header "id", by which consumers drop duplicates. Zero means a new one.
	ID uuid.UUID
	// Aggregate is the kind of thing that the event is about, such as "order".
	Aggregate string
	// Topic is "outbox.event." and Aggregate, unless it is set.
	Topic string
	// Key names the thing. It is the record's key.
	Key string
	// Type goes in the header "type".
	Type string
	// Payload is the record's value. Nil is a tombstone.
	Payload []byte
	// Headers are sent beside "id" and "type".
	Headers map[string]string
}

const insert = `INSERT INTO viewfold.outbox (id, aggregatetype, aggregateid, type, payload, topic, headers)
	VALUES ($1, $2, $3, $4, CASE WHEN $5 THEN $6::bytea END, nullif($7, ''), nullif($8, 'null')::jsonb)`

// Write adds messages to the outbox in one round trip, and returns the id of the last.
//
// Transactions that write one key at the same time have no order. To give them one, lock or update
// the row that the key names before calling Write.
func Write(ctx context.Context, tx pgx.Tx, messages ...Message) (uuid.UUID, error) {
	var batch pgx.Batch
	id, err := eachRow(messages, func(row []any) error {
		batch.Queue(insert, row...)
		return nil
	})
	if err == nil {
		err = tx.SendBatch(ctx, &batch).Close()
	}
	return result(id, err)
}

// WriteSQL is [Write] for database/sql.
func WriteSQL(ctx context.Context, tx *sql.Tx, messages ...Message) (uuid.UUID, error) {
	return result(eachRow(messages, func(row []any) error {
		_, err := tx.ExecContext(ctx, insert, row...)
		return err
	}))
}

// eachRow checks all the messages, and then passes on the parameters of each one's insert.
func eachRow(messages []Message, write func([]any) error) (id uuid.UUID, err error) {
	for _, m := range messages {
		if err := m.check(); err != nil {
			return id, err
		}
	}
	for _, m := range messages {
		if id = m.ID; id == uuid.Nil {
			id = uuid.New()
		}
		headers, _ := json.Marshal(m.Headers) // strings always marshal
		// Drivers differ on whether a nil slice is NULL, so that is a parameter of its own.
		if err := write([]any{id.String(), m.Aggregate, m.Key, m.Type, m.Payload != nil, m.Payload, m.Topic, string(headers)}); err != nil {
			return id, err
		}
	}
	return id, nil
}

func result(id uuid.UUID, err error) (uuid.UUID, error) {
	const noTable, noSchema = "42P01", "3F000"
	switch {
	case postgres.Is(err, noTable, noSchema):
		return uuid.Nil, fmt.Errorf("write to the outbox: %w; run `projector migrate` on this database", err)
	case err != nil:
		return uuid.Nil, fmt.Errorf("write to the outbox: %w", err)
	}
	return id, nil
}

func (m Message) check() error {
	for _, name := range []string{"id", "type"} {
		if _, set := m.Headers[name]; set {
			return fmt.Errorf("the header %q is the relay's", name)
		}
	}
	if m.Key == "" {
		return errors.New("the message has no Key")
	}
	_, err := topicOf(m.Aggregate, m.Topic)
	return err
}

func topicOf(aggregate, topic string) (string, error) {
	if aggregate == "" && topic == "" {
		return "", errors.New("set Aggregate or Topic")
	}
	topic = cmp.Or(topic, "outbox.event."+aggregate)
	return topic, kafka.CheckTopicName(topic)
}
