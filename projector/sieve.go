package projector

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"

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
	s.inbox = w.openInbox(b.events)
	if err := s.read(ctx, tx); err != nil {
		return nil, err
	}
	s.apply = make([]*Event, 0, len(b.events))
	var last *span
	var p *progress
	for run := range slices.Chunk(b.events, warmRun) {
		for _, e := range run {
			s.inbox.seen.warm(e.inboxID[:])
		}
		for _, e := range run {
			if e.span != last {
				last, p = e.span, s.partitions[e.span]
			}
			if p.stop == "" {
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

// storableTime keeps a record's time, which a producer may set to anything, within years 1970 to 9999.
func storableTime(unixMilli int64) time.Time {
	const lastMilli = 253_402_300_799_999
	return time.UnixMilli(min(max(unixMilli, -1), lastMilli)).UTC()
}
