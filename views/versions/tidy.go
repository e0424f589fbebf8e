package versions

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/viewfold/viewfold/internal/postgres"
	"github.com/viewfold/viewfold/internal/retry"
	"github.com/viewfold/viewfold/internal/sqltext"
	"github.com/viewfold/viewfold/projector"
	"github.com/viewfold/viewfold/views/internal/engine"
	"github.com/viewfold/viewfold/views/internal/viewsql"
)

const (
	readerPoll = 20 * time.Millisecond
	// The SQL names stand still while a move waits for readers. The wait doubles after each miss.
	firstReaderWait, longestReaderWait = 2 * time.Second, 32 * time.Second
)

var errReaders = errors.New("the SQL names stay on the old version until older transactions end; a worker then moves them")

// A tidier does what is left after a swap or a change in place.
type tidier struct {
	*keeper
	// indexed is the revision whose indexes are known to be built.
	indexed int64
	// readers are the transactions that held up the last move of the names.
	readers []string
	misses  int
}

func (t *tidier) tidy(ctx context.Context) error {
	s, err := t.read(ctx, t.DB)
	if err != nil {
		return err
	}
	var errs []error
	if s.live != nil && (!s.live.is(s.named) || t.indexed != s.revision) {
		errs = append(errs, t.finishLive(ctx, s))
		if s, err = t.read(ctx, t.DB); err != nil {
			return err
		}
	}
	for _, v := range s.unused() {
		errs = append(errs, t.drop(ctx, v))
	}
	return errors.Join(errs...)
}

func (t *tidier) finishLive(ctx context.Context, s *state) error {
	e, err := t.shape(ctx, s.live)
	if err != nil {
		return err
	}
	took, err := e.Consumer(s.live.id, false).WithLease(ctx, func(ctx context.Context, _ projector.Lease) error {
		var namesErr, indexErr error
		if !s.live.is(s.named) {
			namesErr = t.moveNames(ctx, s.live, e)
		}
		if t.indexed != s.revision {
			if indexErr = t.syncIndexes(ctx, e); indexErr == nil {
				t.indexed = s.revision
			}
		}
		return errors.Join(namesErr, indexErr)
	})
	switch {
	case !took && err == nil:
		return errBusy
	case err == nil || isBlocked(err):
		t.note(ctx, s.live, err)
	}
	return err
}

// moveNames points the SQL names at the live version. A snapshot from before the swap would see
// that version as empty or as behind, so the move waits for those to end. If they are slow to,
// the old version takes events again meanwhile.
func (t *tidier) moveNames(ctx context.Context, live *version, e *engine.Engine) (err error) {
	if t.readers, err = t.stillReading(ctx, t.readers); err != nil {
		return err
	} else if len(t.readers) > 0 {
		return errReaders
	}
	step := func(fn func(pgx.Tx, *state) error) error {
		return t.change(ctx, swapWait, func(tx pgx.Tx, s *state) error {
			if !live.is(s.live) || live.is(s.named) {
				return nil
			}
			return fn(tx, s)
		})
	}
	ends, err := e.Consumer(live.id, false).Extents(ctx)
	if err != nil {
		return err
	}
	err = step(func(tx pgx.Tx, s *state) error {
		if s.named.is(s.wanted) {
			return errBusy // a rollback to it is under way
		}
		return t.overtake(ctx, tx, live, s.named, ends)
	})
	if err != nil {
		return err
	}
	if err = t.awaitReaders(ctx); err == nil {
		err = step(func(tx pgx.Tx, s *state) error {
			if s.named.state != projector.Paused {
				return errBusy
			}
			return t.pointNames(ctx, tx, s, e, live)
		})
	}
	if err == nil {
		t.misses = 0
		return nil
	}
	t.misses++
	return errors.Join(err, step(func(tx pgx.Tx, s *state) error { return projector.SetState(ctx, tx, s.named.id, projector.Running) }))
}

func (t *tidier) awaitReaders(ctx context.Context) (err error) {
	deadline := time.Now().Add(min(firstReaderWait<<min(t.misses, 8), longestReaderWait))
	for t.readers, err = t.reading(ctx); err == nil && len(t.readers) > 0; t.readers, err = t.stillReading(ctx, t.readers) {
		if time.Now().After(deadline) {
			return errReaders
		}
		retry.Sleep(ctx, readerPoll)
	}
	return err
}

// reading lists the transactions of others that hold a snapshot, or a lock on an SQL name.
func (t *tidier) reading(ctx context.Context) ([]string, error) {
	rows, _ := t.DB.Query(ctx, `
		SELECT DISTINCT virtualtransaction FROM pg_locks JOIN pg_stat_activity USING (pid)
		WHERE datname = current_database() AND pid <> pg_backend_pid() AND usename IS NOT NULL AND application_name NOT LIKE 'viewfold %'
		  AND (backend_xmin IS NOT NULL OR relation IN (SELECT oid FROM pg_class WHERE relkind = 'v' AND relnamespace = to_regnamespace($1)))`,
		sqltext.Name(t.name))
	return pgx.CollectRows(rows, pgx.RowTo[string])
}

func (t *tidier) stillReading(ctx context.Context, earlier []string) ([]string, error) {
	now, err := t.reading(ctx)
	return slices.DeleteFunc(now, func(id string) bool { return !slices.Contains(earlier, id) }), err
}

// syncIndexes builds and drops the indexes that views declare, without blocking writers.
func (t *tidier) syncIndexes(ctx context.Context, e *engine.Engine) error {
	rows, _ := t.DB.Query(ctx, `SELECT relname, indisvalid FROM pg_index JOIN pg_class ON oid = indexrelid
		WHERE relnamespace = to_regnamespace($1) AND starts_with(relname, $2)`, sqltext.Name(e.Schema), viewsql.DeclaredPrefix)
	var name string
	var valid bool
	var stale []string
	missing := slices.DeleteFunc(slices.Clone(e.Views.Indexes), func(i viewsql.Index) bool { return !strings.HasPrefix(i.Name, viewsql.DeclaredPrefix) })
	_, err := pgx.ForEachRow(rows, []any{&name, &valid}, func() error {
		if i := slices.IndexFunc(missing, func(i viewsql.Index) bool { return i.Name == name }); i >= 0 && valid {
			missing = slices.Delete(missing, i, i+1)
		} else {
			stale = append(stale, name)
		}
		return nil
	})
	if err != nil {
		return err
	}
	drop := func(name string) error {
		_, err := t.DB.Exec(ctx, "DROP INDEX CONCURRENTLY IF EXISTS "+sqltext.Name(e.Schema, name))
		return err
	}
	for _, name := range stale {
		if err := drop(name); err != nil {
			return err
		}
	}
	for _, index := range missing {
		t.Log.Info("building an index", "table", index.Table, "on", index.Definition)
		if _, err := t.DB.Exec(ctx, index.Create(true)); postgres.BadData(err) {
			return errors.Join(blockedf("the index on %s %s cannot be built: %w. Deploy a definition without it", index.Table, index.Definition, err), drop(index.Name))
		} else if err != nil {
			return err
		}
	}
	return nil
}
