package projector

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/viewfold/viewfold/internal/extract"
	"github.com/viewfold/viewfold/internal/postgres"
	"github.com/viewfold/viewfold/migrations"
	"github.com/viewfold/viewfold/schema"
)

// Idempotent is a consumer for your own tables. What Handle writes in tx commits together with the
// offsets, so each event has its effect once. It is never rebuilt.
type Idempotent struct {
	// Name finds the consumer's offsets again. A new name starts at the start of its topics.
	Name   string
	Topics []Subscription
	// Park moves a bad event, and later ones of its key, to the dead letters. Otherwise a bad
	// event stops its partition. Either way it is tried again at the next start.
	Park bool
	// Handle gets events in order within each partition. It may be called again with the same
	// events after a rollback, and at once for different partitions. An error or a panic is
	// blamed on an event, which is found by halving the batch, unless the error wraps [ErrRetry],
	// or is one of PostgreSQL's or the registry's that no value caused. Those are retried.
	Handle func(ctx context.Context, tx pgx.Tx, events []*Message) error
}

// ErrRetry marks an error of [Idempotent.Handle] that is no event's fault. The batch is tried again.
var ErrRetry = errors.New("try again later")

// Subscription is a topic of an [Idempotent] consumer.
type Subscription struct {
	Topic string
	// EventID is the path of an id, such as "$header.id". An event whose id was applied is dropped.
	EventID string
	// KeepIDs is how long an id counts, in record time. Zero means DefaultKeepIDs.
	KeepIDs time.Duration
	// EventType is the path of a union, enum, string or header that names the event's type.
	EventType string
}

// Message is an event for an [Idempotent] consumer.
type Message struct {
	*Record
	// Type is the short name of the Avro record, or what EventType gives. A tombstone has none.
	Type string

	event  *Event
	reader *reader
}

// Decode reads the event into a struct, as [schema.Registry.Decode] does.
func (m *Message) Decode(ctx context.Context, v any) error {
	m.reader.Lock()
	defer m.reader.Unlock()
	err := m.reader.Into(ctx, messageOf(m.Record), v)
	if err == nil || errors.Is(err, schema.ErrUnavailable) {
		return err
	}
	return Reject(m.event, err)
}

// A reader is shared by the goroutine that decodes ahead and the one that handles.
type reader struct {
	sync.Mutex
	*extract.Extractor
}

// Run migrates the database, and works on this process's share of the partitions until ctx ends.
func (i Idempotent) Run(ctx context.Context, env Env) error {
	c, err := i.Open(ctx, env)
	if ctx.Err() != nil {
		return nil
	}
	if err != nil {
		return err
	}
	if _, err := c.Retry(ctx, Selection{}); err != nil && ctx.Err() == nil {
		c.Log.Warn("cannot retry the dead letters", "error", err)
	}
	c.Run(ctx)
	return nil
}

// Open migrates the database and returns the consumer without running it. The topics must exist.
func (i Idempotent) Open(ctx context.Context, env Env) (*Consumer, error) {
	if i.Name == "" || len(i.Topics) == 0 || i.Handle == nil {
		return nil, errors.New("an idempotent consumer needs a Name, Topics and Handle")
	}
	env.Log = env.Log.With("consumer", i.Name)
	h := &ownHandler{Idempotent: i, registry: env.Registry}
	c := &Consumer{Env: env, Name: i.Name, Park: i.Park, Handler: h}
	for _, s := range i.Topics {
		spec, err := s.spec()
		if err != nil {
			return nil, fmt.Errorf("consumer %s, topic %s: %w", i.Name, s.Topic, err)
		}
		h.specs, c.Topics = append(h.specs, spec), append(c.Topics, Topic{Name: s.Topic, KeepIDs: s.KeepIDs, NoIDs: s.EventID == ""})
	}
	if err := migrations.Apply(ctx, env.DB); err != nil {
		return nil, err
	}
	extents, err := c.Extents(ctx)
	if err != nil {
		return nil, err
	}
	return c, postgres.Tx{Scope: i.Name}.Run(ctx, env.DB, func(tx pgx.Tx) error {
		if err := Claim(ctx, tx, i.Name, true); err != nil {
			return err
		}
		err := tx.QueryRow(ctx, `SELECT id FROM viewfold.consumers WHERE name = $1`, i.Name).Scan(&c.ID)
		if !errors.Is(err, pgx.ErrNoRows) {
			return err
		}
		if c.ID, err = Create(ctx, tx, i.Name, "consumer"); err != nil {
			return err
		}
		if _, err := tx.Exec(ctx, `UPDATE viewfold.consumers SET standalone = true WHERE id = $1`, c.ID); err != nil {
			return err
		}
		if err := Track(ctx, tx, c.ID, extents, true); err != nil {
			return err
		}
		return SetState(ctx, tx, c.ID, Running)
	})
}

func (s Subscription) spec() (spec extract.Spec, err error) {
	spec.Topic, spec.Routes = s.Topic, []extract.Route{{On: extract.Row}}
	if s.EventID != "" {
		spec.EventID, err = extract.ParsePath(s.EventID)
	}
	if s.EventType != "" && err == nil {
		spec.EventType, err = extract.ParsePath(s.EventType)
	}
	return spec, err
}

const inFailedTransaction = "25P02"

type ownHandler struct {
	Idempotent
	registry *schema.Registry
	specs    []extract.Spec
}

func (h *ownHandler) NewDecoder() Decoder {
	readers := map[string]*reader{}
	for _, spec := range h.specs {
		readers[spec.Topic] = &reader{Extractor: extract.New(h.registry, spec)}
	}
	return func(ctx context.Context, e *Event) error {
		r := readers[e.Topic]
		r.Lock()
		defer r.Unlock()
		result, err := r.Extract(ctx, messageOf(e.Record))
		if result != nil {
			e.ID = bytes.Clone(result.ID)
			e.Data = &Message{Record: e.Record, Type: result.Type, event: e, reader: r}
		}
		return err
	}
}

func (h *ownHandler) Apply(ctx context.Context, b *Batch) error {
	messages := make([]*Message, len(b.Events))
	for i, e := range b.Events {
		messages[i] = e.Data.(*Message)
	}
	err := h.Handle(ctx, b.Tx, messages)
	// A handler that drops a statement's error meets the aborted transaction at its next one, or not at all.
	if postgres.Is(err, inFailedTransaction) || err == nil && b.Tx.Conn().PgConn().TxStatus() == 'E' {
		err = errors.New("a statement failed, and the handler did not return its error")
	}
	// The writer sorts PostgreSQL's errors: only a refused value is an event's fault.
	outage := errors.Is(err, ErrRetry) || errors.Is(err, schema.ErrUnavailable) || b.Tx.Conn().IsClosed() || postgres.Is(err, "")
	if _, blamed := errors.AsType[*rejection](err); err == nil || blamed || outage || ctx.Err() != nil {
		return err
	}
	return Reject(nil, err)
}

func messageOf(r *Record) *extract.Message {
	return &extract.Message{Key: r.Key, Value: r.Value, Headers: r.Headers, Time: r.Time, Partition: r.Partition, Offset: r.Offset}
}
