package projector

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/viewfold/viewfold/internal/catalog"
	"github.com/viewfold/viewfold/internal/postgres"
	"github.com/viewfold/viewfold/internal/retry"
)

// A load finds duplicates in memory, and stages the ids of each batch as one value, from which it
// can resume. At its end they move to the inbox in order, which makes the index cheap to build.

// stagedSize is the size of an id with its time.
const stagedSize = catalog.InboxIDBytes + 4

// staged names the table of a load's ids. While it exists, the inbox is empty.
func staged(consumer int32) string { return catalog.Inbox(consumer) + "_staged" }

func stageIDs(ctx context.Context, tx pgx.Tx, consumer int32, set *idSet, ids []seenID) error {
	if len(ids) == 0 {
		return nil
	}
	packed := make([]byte, 0, len(ids)*stagedSize)
	for i := range ids {
		packed = binary.BigEndian.AppendUint32(append(packed, ids[i].id[:catalog.InboxIDBytes]...), ids[i].seen)
	}
	set.stagedBytes += int64(len(packed))
	err := postgres.Pipeline(ctx, tx, postgres.Statement{
		SQL: "INSERT INTO " + staged(consumer) + " VALUES ($1)", Params: []postgres.Param{{OID: pgtype.ByteaOID, Value: packed}},
	})
	return err
}

// readStaged returns the staged ids, in a set with room for more, if memory allows. A known set
// serves if it has as many: a crash of PostgreSQL may have undone a load's last commits.
func readStaged(ctx context.Context, tx pgx.Tx, consumer int32, known *idSet, more int64) (*idSet, error) {
	var size int64
	if err := tx.QueryRow(ctx, "SELECT coalesce(sum(length(ids)), 0) FROM "+staged(consumer), pgx.QueryExecModeExec).Scan(&size); err != nil {
		return nil, err
	}
	if known != nil && known.stagedBytes == size {
		return known, nil
	}
	set := newIDSet(int(min(size/stagedSize+more, int64(mostIDsInMemory))))
	set.stagedBytes = size
	err := postgres.Pipeline(ctx, tx, postgres.Statement{
		SQL: "SELECT ids FROM " + staged(consumer),
		Row: func(v [][]byte) {
			for run := range slices.Chunk(v[0], warmRun*stagedSize) {
				putStaged(set, run)
			}
		},
	})
	return set, err
}

// putStaged keeps each id's latest time.
func putStaged(set *idSet, run []byte) {
	for packed := range slices.Chunk(run, stagedSize) {
		set.warm(packed)
	}
	var id [16]byte
	for packed := range slices.Chunk(run, stagedSize) {
		copy(id[:], packed[:catalog.InboxIDBytes])
		set.put(&id, max(set.get(&id), binary.BigEndian.Uint32(packed[catalog.InboxIDBytes:])))
	}
}

// openMemory has a load keep its ids in memory, unless the inbox has some already.
func (w *writer) openMemory(ctx context.Context, backlog int64) error {
	if w.memory = nil; !slices.ContainsFunc(w.Topics, func(t Topic) bool { return !t.NoIDs }) {
		return nil
	}
	return w.transact(ctx, w.lease, false, func(tx pgx.Tx) error {
		var used bool
		err := tx.QueryRow(ctx, "SELECT EXISTS (SELECT FROM "+catalog.Inbox(w.ID)+")").Scan(&used)
		if err != nil || used {
			return err
		}
		// Hashes do not compress.
		_, err = tx.Exec(ctx, fmt.Sprintf("CREATE TABLE IF NOT EXISTS %s (ids bytea NOT NULL); ALTER TABLE %[1]s ALTER ids SET STORAGE EXTERNAL", staged(w.ID)))
		if err == nil {
			w.memory, err = readStaged(ctx, tx, w.ID, nil, backlog+backlog/16+mostInBatch)
		}
		return err
	})
}

// makeRoom has a load go over to the inbox if its memory cannot take more ids.
func (w *writer) makeRoom(ctx context.Context, more int) error {
	if w.memory == nil || w.memory.fits(more) {
		return nil
	}
	w.memory = nil
	return retry.Forever(ctx, w.Log, "index event ids", func() error {
		err := w.transact(ctx, w.lease, false, func(tx pgx.Tx) error { return IndexInbox(ctx, tx, w.ID) })
		if errors.Is(err, ErrFenced) {
			return retry.Stop(err)
		}
		return err
	})
}

// IndexInbox fills a consumer's inbox and builds its index, which a load leaves until last.
func IndexInbox(ctx context.Context, tx pgx.Tx, id int32) error { return indexInbox(ctx, tx, id, nil) }

// IndexInbox is [IndexInbox] for the lease's consumer. After a load it has the ids in memory, and need not read them.
func (l Lease) IndexInbox(ctx context.Context, tx pgx.Tx) error {
	return indexInbox(ctx, tx, l.consumer.ID, l.loaded.Swap(nil))
}

func indexInbox(ctx context.Context, tx pgx.Tx, id int32, known *idSet) error {
	var loaded bool
	if err := tx.QueryRow(ctx, "SELECT to_regclass($1) IS NOT NULL", staged(id)).Scan(&loaded); err != nil {
		return err
	}
	if loaded {
		set, err := readStaged(ctx, tx, id, known, 0)
		if err != nil {
			return err
		}
		ids := set.sorted()
		if err := copyIDs(ctx, tx, id, len(ids), func(i int) ([]byte, uint32) { return ids[i].id[:], ids[i].seen }); err != nil {
			return err
		}
	}
	_, err := tx.Exec(ctx, fmt.Sprintf("DROP TABLE IF EXISTS %s; %s; CREATE UNIQUE INDEX IF NOT EXISTS inbox_%d_id ON %s (id)",
		staged(id), postgres.SortMemoryFor(catalog.Inbox(id)), id, catalog.Inbox(id)))
	return err
}
