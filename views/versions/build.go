package versions

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/viewfold/viewfold/internal/postgres"
	"github.com/viewfold/viewfold/internal/retry"
	"github.com/viewfold/viewfold/internal/sqltext"
	"github.com/viewfold/viewfold/projector"
	"github.com/viewfold/viewfold/views/internal/engine"
)

// A build takes a version from empty to Running. It can start again after any step.
type build struct {
	*keeper
	*engine.Engine
	version *version
	lease   projector.Lease
}

// errBusy says that another process is doing the work.
var errBusy = errors.New("another process is at work")

func (k *keeper) build(ctx context.Context, v *version, e *engine.Engine) error {
	err := k.buildWith(ctx, v, e, true, (*build).inBulk)
	if postgres.BadData(err) && !isBlocked(err) {
		k.Log.Warn("a view cannot be built in bulk; replaying with the views kept up, to find the event", "version", v.number, "error", err)
		return k.buildWith(ctx, v, e, false, (*build).withViews)
	}
	return err
}

func (k *keeper) buildWith(ctx context.Context, v *version, e *engine.Engine, bulk bool, fill func(*build, context.Context) error) error {
	took, err := e.Consumer(v.id, bulk).WithLease(ctx, func(ctx context.Context, lease projector.Lease) error {
		b := &build{keeper: k, Engine: e, version: v, lease: lease}
		defer background(ctx, k.rouseWALWriter)()
		if err := lease.Settle(ctx); err != nil {
			return err
		}
		if err := fill(b, ctx); err != nil {
			return err
		}
		return lease.Transact(ctx, false, func(tx pgx.Tx) error { return projector.SetState(ctx, tx, v.id, projector.Running) })
	})
	if !took && err == nil {
		return errBusy
	}
	return err
}

// rouseWALWriter commits nothing, often. A build fills PostgreSQL's log buffers in less time than
// their writer sleeps between commits, and would then have to wait for the disk itself.
func (k *keeper) rouseWALWriter(ctx context.Context) {
	for retry.Sleep(ctx, 25*time.Millisecond) {
		_, _ = k.DB.Exec(ctx, "SELECT txid_current()") // the build reports outages itself
	}
}

func (b *build) exec(ctx context.Context, statements ...string) error {
	return b.lease.Transact(ctx, false, func(tx pgx.Tx) error { return engine.Exec(ctx, tx, statements...) })
}

// inBulk fills the tables, and then builds each view with its SELECT.
func (b *build) inBulk(ctx context.Context) error {
	if err := b.exec(ctx, append(b.ClearViews(), b.Fold.DropKeys()...)...); err != nil {
		return err
	}
	offsets, err := projector.Offsets(ctx, b.DB, b.version.id)
	switch copied := b.version.copiedFrom != nil; {
	case err != nil:
	case !copied:
		err = b.replay(ctx, len(offsets) > 0)
	case len(offsets) == 0:
		err = b.copyTables(ctx)
	}
	if err != nil {
		return err
	}
	b.Log.Info("building the views", "version", b.version.number)
	err = b.Fill(ctx, b.lease)
	if !postgres.BadData(err) || b.version.copiedFrom == nil {
		return err
	}
	return b.lease.Transact(ctx, false, func(tx pgx.Tx) error {
		return blockedf("%w. Deploy a definition that takes this row", b.Blame(ctx, tx, err))
	})
}

// withViews starts over and refreshes the views in each batch, as the live path does. So an event
// that a view cannot take is parked, or stops its partition.
func (b *build) withViews(ctx context.Context) error {
	err := b.lease.Transact(ctx, false, func(tx pgx.Tx) error {
		if err := projector.Rewind(ctx, tx, b.version.id); err != nil {
			return err
		}
		return engine.Exec(ctx, tx, slices.Concat([]string{"TRUNCATE " + strings.Join(b.Fold.Relations(), ", ")}, b.ClearViews(), b.Indexes())...)
	})
	if err == nil {
		err = b.replay(ctx, false)
	}
	if err != nil {
		return err
	}
	// SetState would do this too, but would read the ids into memory a second time.
	return b.lease.Transact(ctx, false, func(tx pgx.Tx) error { return b.lease.IndexInbox(ctx, tx) })
}

func (b *build) replay(ctx context.Context, resumed bool) error {
	if !resumed {
		if err := b.start(ctx); err != nil {
			return err
		}
	}
	b.note(ctx, b.version, nil)
	b.Log.Info("replaying the topics", "version", b.version.number, "resumed", resumed)
	return b.lease.Load(ctx)
}

// start puts the offsets at the starts of the topics.
func (b *build) start(ctx context.Context) error {
	extents, err := b.Consumer(b.version.id, true).Extents(ctx)
	if err != nil {
		return err
	}
	s, err := b.read(ctx, b.DB)
	if err == nil && !b.version.acceptLoss {
		err = b.checkHistory(ctx, b.Definition, extents, s.live)
	}
	if err != nil {
		return err
	}
	return b.lease.Transact(ctx, false, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, `UPDATE viewfold.versions SET created_at = now() WHERE id = $1`, b.version.id); err != nil {
			return err
		}
		return projector.Track(ctx, tx, b.version.id, extents, true)
	})
}

// copyTables takes another version's tables, with the offsets that they stand at, from one snapshot.
func (b *build) copyTables(ctx context.Context) error {
	b.Log.Info("copying the tables of the live version", "version", b.version.number)
	return b.lease.Transact(ctx, true, func(tx pgx.Tx) error {
		var from string
		if err := tx.QueryRow(ctx, `SELECT schema_name FROM viewfold.versions WHERE id = $1`, b.version.copiedFrom).Scan(&from); err != nil {
			return err
		}
		var copies []string
		for _, table := range b.Fold.Relations() {
			copies = append(copies, fmt.Sprintf("INSERT INTO %s SELECT * FROM %s%s", table, sqltext.Name(from), strings.TrimPrefix(table, sqltext.Name(b.Schema))))
		}
		if err := engine.Exec(ctx, tx, copies...); err != nil {
			return err
		}
		return projector.Inherit(ctx, tx, b.version.id, *b.version.copiedFrom)
	})
}
