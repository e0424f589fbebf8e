package outbox

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"

	"github.com/viewfold/viewfold/schema"
)

// Config describes one type of event.
type Config struct {
	// Aggregate and Topic say where the events go, as in a [Message].
	Aggregate, Topic string
	// Schema is the text of an Avro record's schema.
	Schema string
	// Subject is by default the topic, a hyphen and the record's full name, so that the types of
	// one topic evolve apart. For Confluent's default, give the topic and "-value".
	Subject string
}

// Type writes values of T as events. It is safe for concurrent use.
type Type[T any] struct {
	config Config
	writer *schema.Writer
}

// Register adds the schema to the registry, unless it is there. Call it when the program starts:
// writing then needs no registry, and a transaction never waits for one. If the registry finds the
// schema incompatible, the error wraps [schema.ErrRefused] and gives the registry's reason.
func Register[T any](ctx context.Context, registry *schema.Registry, config Config) (*Type[T], error) {
	config.Schema = strings.TrimPrefix(config.Schema, "\uFEFF")
	subject, err := config.subject()
	if err != nil {
		return nil, fmt.Errorf("register %T: %w", *new(T), err)
	}
	writer, err := registry.Register(ctx, subject, config.Schema)
	if err != nil {
		return nil, fmt.Errorf("register %T: %w", *new(T), err)
	}
	return &Type[T]{config, writer}, nil
}

func (c Config) subject() (string, error) {
	topic, err := topicOf(c.Aggregate, c.Topic)
	if err != nil || c.Subject != "" {
		return c.Subject, err
	}
	var record struct{ Name, Namespace string }
	if err := json.Unmarshal([]byte(c.Schema), &record); err != nil {
		return "", fmt.Errorf("the schema is not an Avro record: %w", err)
	}
	if record.Name == "" {
		return "", errors.New("the schema is not an Avro record: it has no name")
	}
	if record.Namespace != "" && !strings.Contains(record.Name, ".") {
		record.Name = record.Namespace + "." + record.Name
	}
	return topic + "-" + record.Name, nil
}

// Message encodes an event, so that it can be given headers or written together with others.
func (t *Type[T]) Message(key string, event T) (Message, error) {
	payload, err := t.writer.Encode(event)
	if err != nil {
		return Message{}, err
	}
	return Message{ID: uuid.New(), Aggregate: t.config.Aggregate, Topic: t.config.Topic, Key: key, Type: t.writer.Name(), Payload: payload}, nil
}

// Write adds an event to the outbox, as [Write] does. A query with the header
// "Viewfold-After: event:ID" waits for the event whose id it returns.
func (t *Type[T]) Write(ctx context.Context, tx pgx.Tx, key string, event T) (uuid.UUID, error) {
	m, err := t.Message(key, event)
	if err != nil {
		return uuid.Nil, err
	}
	return Write(ctx, tx, m)
}

// WriteSQL is [Type.Write] for database/sql.
func (t *Type[T]) WriteSQL(ctx context.Context, tx *sql.Tx, key string, event T) (uuid.UUID, error) {
	m, err := t.Message(key, event)
	if err != nil {
		return uuid.Nil, err
	}
	return WriteSQL(ctx, tx, m)
}
