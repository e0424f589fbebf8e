package projector

import (
	"context"
	"errors"
	"slices"

	"github.com/viewfold/viewfold/internal/catalog"
	"github.com/viewfold/viewfold/internal/kafka"
	"github.com/viewfold/viewfold/internal/retry"
	"github.com/viewfold/viewfold/schema"
)

// eventOverhead estimates the memory that a decoded event holds beside its record's bytes.
const eventOverhead = 400

// A span is the stretch of one partition that a batch covers. It may end in offsets that hold no
// event, such as transaction markers.
type span struct {
	from, next kafka.Position
	// lost is set when the partition cannot be read past next.
	lost *kafka.LostError
	// compacted stands for the span's last event that was compacted, if any was.
	compacted *Event
}

// A batch is decoded events with the offsets that committing them moves.
type batch struct {
	events []*Event
	spans  map[kafka.Partition]*span
	bytes  int
	// compacted, if set, comes before the events. Once the batch is closed, no more join it.
	compacted *compacted
	closed    bool
	// letters is set when the events are dead letters being retried. No offset moves then.
	letters bool
	// prepared serves the first attempt.
	prepared any
}

func newBatch() *batch { return &batch{spans: map[kafka.Partition]*span{}} }

// add extends a partition's span from one position to the next, over the given events.
func (b *batch) add(from, next kafka.Position, events ...*Event) *span {
	s := b.spans[from.Partition]
	if s == nil {
		s = &span{from: from}
		b.spans[from.Partition] = s
	}
	s.next = next
	for _, e := range events {
		e.span = s
		b.bytes += weight(e)
	}
	b.events = append(b.events, events...)
	return s
}

func weight(e *Event) int { return eventOverhead + 2*(len(e.Key)+len(e.Value)) }

// good returns the events that are not known to be bad.
func (b *batch) good() []*Event {
	return slices.DeleteFunc(slices.Clone(b.events), func(e *Event) bool { return e.bad != nil })
}

// after is the position just past a record.
func after(r *Record, from kafka.Position) kafka.Position {
	from.Offset, from.Epoch = r.Offset+1, r.Epoch
	return from
}

// split halves a batch. Committing one half and then the other equals committing the whole.
func (b *batch) split() (first, second *batch) {
	half := len(b.events) / 2
	first, second = newBatch(), &batch{events: b.events[half:], spans: b.spans, letters: b.letters}
	first.letters = b.letters
	for _, e := range b.events[:half] {
		rest := e.span
		next := after(e.Record, rest.next)
		first.add(rest.from, next, e)
		rest.from = next
	}
	return first, second
}

// decode turns records into events. It waits out outages, so it fails only when ctx ends.
func (c *Consumer) decode(ctx context.Context, decoder Decoder, records []Record) ([]*Event, error) {
	slab, events := make([]Event, len(records)), make([]*Event, len(records))
	for i := range records {
		e := &slab[i]
		e.Record, events[i] = &records[i], e
		if e.bad = c.decodeOne(ctx, decoder, e); errors.Is(e.bad, schema.ErrUnavailable) {
			err := retry.Forever(ctx, c.Log, "decode an event", func() error {
				if e.bad = c.decodeOne(ctx, decoder, e); errors.Is(e.bad, schema.ErrUnavailable) {
					return e.bad
				}
				return nil
			})
			if err != nil {
				return nil, err
			}
		}
		if e.ID != nil {
			e.inboxID = catalog.InboxID(e.Topic, e.ID)
		}
	}
	return events, ctx.Err()
}

func (c *Consumer) decodeOne(ctx context.Context, decoder Decoder, e *Event) (err error) {
	defer c.guard(&err)
	return decoder(ctx, e)
}

// lostIn returns why a chunk is the last of its partition, or nil.
func lostIn(chunk kafka.Chunk) *kafka.LostError {
	if chunk.Err == nil {
		return nil
	}
	lost := &kafka.LostError{Cause: chunk.Err.Error(), Resume: chunk.Next}
	errors.As(chunk.Err, &lost)
	return lost
}
