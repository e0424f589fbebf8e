// Package projector applies Kafka records to PostgreSQL exactly once.
//
// A [Consumer] hands batches of events to a [Handler] inside a transaction that also compares and
// sets the partitions' offsets, records event ids and parks bad events. The views package is one
// such handler; an [Idempotent] consumer runs your own.
package projector

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/viewfold/viewfold/internal/kafka"
)

// DefaultKeepIDs is how long an event's id counts, in record time, unless a topic says otherwise.
const DefaultKeepIDs = 7 * 24 * time.Hour

// Record is a committed Kafka record.
type Record = kafka.Record

// Event is a record on its way through a batch.
type Event struct {
	*Record
	// ID, if the decoder sets it, makes later events of this topic with the same ID duplicates.
	ID []byte
	// Data is whatever the decoder made of the record.
	Data any

	inboxID [16]byte
	span    *span
	bad     error
}

// Decoder fills in an event's ID and Data, outside any transaction. An error that wraps
// [schema.ErrUnavailable] is retried; any other, or a panic, makes the event a bad one.
type Decoder func(ctx context.Context, e *Event) error

// Handler is the work that a consumer does.
type Handler interface {
	// NewDecoder is called once for each goroutine that decodes.
	NewDecoder() Decoder
	// Apply writes a batch. It may be called again with the same events after a rollback, and
	// at once for different partitions. An error made by [Reject], a panic, or a value that
	// PostgreSQL refuses is blamed on an event; any other error is retried as an outage.
	Apply(ctx context.Context, b *Batch) error
}

// Preparer is a Handler that can do a part of Apply's work without the database. A load calls it
// for one batch while the batch before is being written.
type Preparer interface {
	// Prepare returns Batch.Prepared. Some of the events may then be left out of the batch.
	Prepare(events []*Event) any
}

// Batch is events of one transaction, in order within each partition, with no duplicates.
type Batch struct {
	Tx     pgx.Tx
	Events []*Event
	// Prepared is what a [Preparer] made for this one call, or nil.
	Prepared any
	// More is set for a [Preparer] or a [Compactor] when Apply will be called again before the commit. It may then leave
	// work undone in Held, which that call gets. The last call may have nothing else.
	More bool
	Held any
	// Waited is where a [Compactor] adds up its waits for other transactions, so that they do not pass for slow writes.
	Waited time.Duration
	// Loading is set during [Lease.Load], when no one else writes.
	Loading bool
	// Suspect is set when the batch is one event that has failed before, so that the handler
	// can spend time on a better message.
	Suspect bool
}

// Topic is a topic that a consumer reads.
type Topic struct {
	Name string
	// KeepIDs is how long an event's id counts, in record time. Zero means DefaultKeepIDs.
	KeepIDs time.Duration
	// NoIDs says that the topic's events have none, so that it does not hold up the pruning of others'.
	NoIDs bool
}

// Consumer reads topics into the database. Its ID comes from [Create].
type Consumer struct {
	Env
	ID     int32
	Name   string
	Topics []Topic
	// Park moves a bad event, and later ones of its key, to the dead letters. Otherwise a bad
	// event stops its partition.
	Park    bool
	Handler Handler
	// Tables is set by the views package, to the tables that its handler uses. Leave it nil.
	Tables []string
}

// TopicNames lists the consumer's topics.
func (c *Consumer) TopicNames() []string {
	names := make([]string, len(c.Topics))
	for i, topic := range c.Topics {
		names[i] = topic.Name
	}
	return names
}
