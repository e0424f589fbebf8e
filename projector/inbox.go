package projector

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/viewfold/viewfold/internal/catalog"
	"github.com/viewfold/viewfold/internal/postgres"
)

// IndexInbox builds the index of a consumer's inbox, which a load leaves until last.
func IndexInbox(ctx context.Context, tx pgx.Tx, id int32) error {
	_, err := tx.Exec(ctx, fmt.Sprintf("CREATE UNIQUE INDEX IF NOT EXISTS inbox_%d_id ON %s (id)", id, catalog.Inbox(id)))
	return err
}

// An inbox is one attempt's view of the event ids. It reads first and inserts later; two workers
// that race for one id meet at the unique index, and the loser tries again.
type inbox struct {
	*writer
	// seen holds the record time, in seconds, of ids that are stored or applied in this batch.
	seen    map[[16]byte]int64
	added   []seenID
	expired [][16]byte
}

type seenID struct {
	id   [16]byte
	seen int64
}

// Duplicates of stored ids are rare. So a batch of at least trustedBatch events does not look for
// them, and leaves it to the index to object. If that happens, the next waryBatches do look.
const (
	trustedBatch = 2000
	waryBatches  = 16
)

// trusts reports whether all that a missed duplicate could do is to fail on the index.
func (s *sieve) trusts() bool {
	for _, p := range s.partitions {
		if p.held != nil {
			return false
		}
	}
	events := s.batch.events
	return s.wary == 0 && len(events) >= trustedBatch && !slices.ContainsFunc(events, func(e *Event) bool { return e.bad != nil })
}

func (w *writer) openInbox(ctx context.Context, tx pgx.Tx, events []*Event, trusted bool) (*inbox, error) {
	in := &inbox{writer: w, seen: make(map[[16]byte]int64, len(events)), added: make([]seenID, 0, len(events))}
	ids := make([][16]byte, 0, len(events))
	for _, e := range events {
		if e.ID != nil {
			ids = append(ids, e.inboxID)
		}
	}
	if w.memory != nil {
		for _, id := range ids {
			if seen, found := w.memory.get(id); found {
				in.seen[id] = seen
			}
		}
		return in, nil
	}
	if trusted || len(ids) == 0 {
		return in, nil
	}
	_, err := postgres.Pipeline(ctx, tx,
		postgres.Statement{SQL: "SET LOCAL enable_seqscan = off"},
		postgres.Statement{
			SQL: "SELECT id, seen FROM " + catalog.Inbox(w.ID) + " WHERE id = ANY((SELECT $1)::uuid[])", Params: uuidArray(ids),
			Row: func(_ []pgconn.FieldDescription, v [][]byte) {
				in.seen[[16]byte(v[0])] = int64(binary.BigEndian.Uint64(v[1]))
			},
		},
		postgres.Statement{SQL: "SET LOCAL enable_seqscan TO DEFAULT"})
	return in, err
}

func uuidArray(ids [][16]byte) []postgres.Param {
	array := postgres.NewArray(pgtype.UUIDArrayOID, pgtype.UUIDOID)
	for i := range ids {
		array.Add(ids[i][:])
	}
	return []postgres.Param{array.Param()}
}

func seconds(e *Event) int64 { return min(max(e.Time/1000, 1), math.MaxUint32) }

// has reports whether the event is a duplicate. Only record times count, so a replay decides as
// the live run did.
func (in *inbox) has(e *Event) bool {
	if e.ID == nil {
		return false
	}
	seen, ok := in.seen[e.inboxID]
	return ok && seconds(e)-seen < int64(in.keepIDs(e.Topic).Seconds())
}

func (c *Consumer) keepIDs(topic string) time.Duration {
	if i := slices.IndexFunc(c.Topics, func(t Topic) bool { return t.Name == topic }); i >= 0 {
		return cmp.Or(c.Topics[i].KeepIDs, DefaultKeepIDs)
	}
	return DefaultKeepIDs
}

func (in *inbox) add(e *Event) {
	if e.ID == nil {
		return
	}
	if _, ok := in.seen[e.inboxID]; ok {
		in.expired = append(in.expired, e.inboxID)
	}
	in.seen[e.inboxID] = seconds(e)
	in.added = append(in.added, seenID{e.inboxID, seconds(e)})
}

// outgrown reports whether a load must go over from the ids in memory to the index.
func (in *inbox) outgrown() bool {
	return in.memory != nil && (len(in.expired) > 0 || !in.memory.fits(len(in.added)))
}

func (in *inbox) store(ctx context.Context, tx pgx.Tx) error {
	if in.outgrown() {
		if err := IndexInbox(ctx, tx, in.ID); err != nil {
			return err
		}
	}
	if in.memory == nil || in.outgrown() {
		// One order for all workers, so that a race ends in a wait and not in a deadlock.
		slices.SortFunc(in.added, func(a, b seenID) int { return bytes.Compare(a.id[:], b.id[:]) })
	}
	if len(in.expired) > 0 {
		in.added = slices.DeleteFunc(in.added, func(a seenID) bool { return a.seen != in.seen[a.id] })
		// The bound on seen spares a row that another worker has just renewed.
		var batch pgx.Batch
		for _, id := range in.expired {
			batch.Queue("DELETE FROM "+catalog.Inbox(in.ID)+" WHERE id = $1 AND seen < $2", id, in.seen[id])
		}
		if err := tx.SendBatch(ctx, &batch).Close(); err != nil {
			return err
		}
	}
	row := [][]byte{nil, make([]byte, 8)}
	return postgres.Copy(ctx, tx, catalog.Inbox(in.ID), len(in.added), func(i int) [][]byte {
		row[0] = in.added[i].id[:]
		binary.BigEndian.PutUint64(row[1], uint64(in.added[i].seen))
		return row
	})
}

func (in *inbox) committed() {
	in.wary = max(in.wary-1, 0)
	if in.outgrown() {
		in.memory = nil
	}
	if in.memory != nil {
		for _, added := range in.added {
			in.memory.put(added.id, added.seen)
		}
	}
}

// Prune deletes the event ids that can no longer make a duplicate. Workers do so every hour.
func (c *Consumer) Prune(ctx context.Context) error {
	extents, err := c.Extents(ctx)
	if err != nil {
		return err
	}
	offsets, err := Offsets(ctx, c.DB, c.ID)
	if err != nil {
		return err
	}
	// Time has come as far as the newest record, but no further than the clock, and no further
	// than any partition that still has records to read.
	var newest time.Time
	reached, keep := time.Now(), time.Duration(0)
	for _, o := range offsets {
		if slices.ContainsFunc(c.Topics, func(t Topic) bool { return t.Name == o.Topic && t.NoIDs }) {
			continue
		}
		var at time.Time
		if o.RecordTime != nil {
			at = *o.RecordTime
		}
		if at.After(newest) {
			newest = at
		}
		for _, e := range extents {
			if e.Partition == o.Partition && o.Offset < e.End && at.Before(reached) {
				reached = at
			}
		}
		keep = max(keep, c.keepIDs(o.Topic))
	}
	// Twice the time is kept, for producers whose clocks are behind and for dead letters.
	cutoff := min(reached.Unix(), newest.Unix()) - 2*int64(keep.Seconds())
	return c.transact(ctx, nil, false, func(tx pgx.Tx) error {
		_, err := tx.Exec(ctx, "DELETE FROM "+catalog.Inbox(c.ID)+` WHERE seen < least($1,
			(SELECT extract(epoch FROM min(record_time))::bigint - $3 FROM viewfold.dead_letters WHERE consumer = $2))`,
			cutoff, c.ID, int64(keep.Seconds()))
		return err
	})
}
