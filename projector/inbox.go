package projector

import (
	"cmp"
	"context"
	"encoding/binary"
	"math"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/viewfold/viewfold/internal/catalog"
	"github.com/viewfold/viewfold/internal/postgres"
)

// An inbox is one attempt's view of the event ids. It reads first and inserts later; two workers
// that race for one id meet at the unique index, and the loser tries again.
type inbox struct {
	*writer
	// seen holds the ids that are stored or applied in this batch. It may be the writer's memory.
	seen  *idSet
	added []seenID
}

type seenID struct {
	id [16]byte
	// before is not zero if the id had been seen, too long ago to count.
	seen, before uint32
}

// Duplicates of stored ids are rare. So a batch of at least trustedBatch events does not look for
// them, and leaves it to the index to object. If that happens, the next waryBatches do look.
const (
	trustedBatch = 2000
	waryBatches  = 16
)

// trusts reports whether all that a missed duplicate could do is to fail on the index, unless keys are parked.
func (w *writer) trusts(events []*Event) bool {
	return w.wary == 0 && len(events) >= trustedBatch && !slices.ContainsFunc(events, func(e *Event) bool { return e.bad != nil })
}

func (w *writer) openInbox(events []*Event) *inbox {
	ids := 0
	for _, e := range events {
		if e.ID != nil {
			ids++
		}
	}
	in := &inbox{writer: w, seen: w.memory, added: make([]seenID, 0, ids)}
	if in.seen == nil {
		in.seen = newIDSet(ids)
	}
	return in
}

// lookUp returns the statements that fetch those of the events' ids that are stored.
func (in *inbox) lookUp(events []*Event) []postgres.Statement {
	if in.memory != nil || cap(in.added) == 0 {
		return nil
	}
	ids := uuids()
	for _, e := range events {
		if e.ID != nil {
			ids.Add(e.inboxID[:])
		}
	}
	return []postgres.Statement{
		{SQL: "SET LOCAL enable_seqscan = off"},
		{
			SQL: "SELECT id, seen FROM " + catalog.Inbox(in.ID) + " WHERE id = ANY((SELECT $1)::uuid[])", Params: []postgres.Param{ids.Param()},
			Row: func(v [][]byte) { in.seen.put((*[16]byte)(v[0]), uint32(bigint(v[1]))) },
		},
		{SQL: "SET LOCAL enable_seqscan TO DEFAULT"},
	}
}

func seconds(e *Event) uint32 { return uint32(min(max(e.Time/1000, 1), math.MaxUint32)) }

// has reports whether the event is a duplicate. Only record times count, so a replay decides as
// the live run did.
func (in *inbox) has(e *Event) bool {
	if e.ID == nil {
		return false
	}
	seen := in.seen.get(&e.inboxID)
	return seen != 0 && int64(seconds(e))-int64(seen) < int64(in.keepIDs(e.Topic).Seconds())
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
	before := in.seen.put(&e.inboxID, seconds(e))
	in.added = append(in.added, seenID{e.inboxID, seconds(e), before})
}

func (in *inbox) store(ctx context.Context, tx pgx.Tx) error {
	if in.memory != nil {
		return stageIDs(ctx, tx, in.ID, in.memory, in.added)
	}
	var renewed []seenID
	for _, added := range in.added {
		if added.before != 0 {
			renewed = append(renewed, added)
		}
	}
	if len(renewed) > 0 {
		in.added = slices.DeleteFunc(in.added, func(a seenID) bool { return a.seen != in.seen.get(&a.id) })
		// The bound on seen spares a row that another worker has just renewed.
		err := postgres.Queue(ctx, tx, withIDs("DELETE FROM "+catalog.Inbox(in.ID)+` WHERE ctid = ANY(ARRAY(SELECT (SELECT ctid FROM `+
			catalog.Inbox(in.ID)+` WHERE id = renewed.id AND seen < renewed.seen) FROM unnest($1, $2) renewed (id, seen)))`, renewed))
		if err != nil {
			return err
		}
	}
	// One order for all workers, so that a race ends in a wait and not in a deadlock.
	slices.SortFunc(in.added, func(a, b seenID) int { return compareIDs(a.id[:], b.id[:]) })
	if postgres.Brief(tx) && len(in.added) > 0 {
		return postgres.Queue(ctx, tx, withIDs("INSERT INTO "+catalog.Inbox(in.ID)+" SELECT * FROM unnest($1, $2)", in.added))
	}
	return copyIDs(ctx, tx, in.ID, len(in.added), func(i int) ([]byte, uint32) { return in.added[i].id[:], in.added[i].seen })
}

// withIDs gives a statement an array of ids and one of their times.
func withIDs(sql string, list []seenID) postgres.Statement {
	ids, times := uuids(), bigints()
	for i := range list {
		ids.Add(list[i].id[:])
		times.AddBigint(int64(list[i].seen))
	}
	return postgres.Statement{SQL: sql, Params: []postgres.Param{ids.Param(), times.Param()}}
}

func copyIDs(ctx context.Context, tx pgx.Tx, consumer int32, n int, at func(i int) (id []byte, seen uint32)) error {
	row := [][]byte{make([]byte, 16), make([]byte, 8)}
	return postgres.Copy(ctx, tx, catalog.Inbox(consumer), n, func(i int) [][]byte {
		id, seen := at(i)
		copy(row[0], id)
		binary.BigEndian.PutUint64(row[1], uint64(seen))
		return row
	})
}

func (in *inbox) rolledBack() {
	if in.memory != nil {
		for _, added := range slices.Backward(in.added) {
			in.memory.put(&added.id, added.before)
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
