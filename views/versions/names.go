package versions

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/viewfold/viewfold/internal/postgres"
	"github.com/viewfold/viewfold/internal/sqltext"
	"github.com/viewfold/viewfold/views/internal/engine"
)

// nameLockWait bounds how long readers of the SQL names queue behind a move.
const nameLockWait = 200 * time.Millisecond

const (
	undefinedColumn        = "42703"
	invalidTableDefinition = "42P16"
)

//go:embed dependents.sql
var dependentsSQL string

// An sqlView is one of the stable names, or a user's view on top of them.
type sqlView struct {
	Name, Query, Owner, Options string
	Restore                     []string
}

func readViews(ctx context.Context, tx pgx.Tx, names []string) ([]sqlView, error) {
	rows, _ := tx.Query(ctx, dependentsSQL, names)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[sqlView])
}

// rehearseNames finds out, before a version is built, whether the SQL names could move to it.
func (k *keeper) rehearseNames(ctx context.Context, tx pgx.Tx, s *state, e *engine.Engine) error {
	trial, err := tx.Begin(ctx)
	if err != nil {
		return err
	}
	if err = k.replaceNames(ctx, trial, s, e); postgres.Conflict(err) {
		k.Log.Warn("cannot check what depends on the SQL names, since a long transaction is reading them")
		err = nil
	}
	return errors.Join(err, trial.Rollback(ctx))
}

// pointNames makes PROJECTION.VIEW read a version.
func (k *keeper) pointNames(ctx context.Context, tx pgx.Tx, s *state, e *engine.Engine, v *version) error {
	if _, err := tx.Exec(ctx, `UPDATE viewfold.projections SET named = $2 WHERE name = $1`, k.name, v.id); err != nil {
		return err
	}
	return k.replaceNames(ctx, tx, s, e)
}

func (k *keeper) replaceNames(ctx context.Context, tx pgx.Tx, s *state, e *engine.Engine) error {
	err := k.tryNames(ctx, tx, s, e)
	// These classes are dependent objects, and statements that are wrong or not allowed.
	if postgres.Is(err, "2B", "42", "0A") {
		return blockedf("the SQL names in schema %s cannot move to the new version: %w. Change or drop what is in the way", k.name, withDetail(err))
	}
	return err
}

// withDetail adds the part of PostgreSQL's message that names dependent objects.
func withDetail(err error) error {
	if cause, found := errors.AsType[*pgconn.PgError](err); found && cause.Detail != "" {
		return fmt.Errorf("%w: %s", err, cause.Detail)
	}
	return err
}

func (k *keeper) tryNames(ctx context.Context, tx pgx.Tx, s *state, e *engine.Engine) error {
	// With no search path, stored queries are printed with every name qualified.
	err := engine.Exec(ctx, tx, fmt.Sprintf("SET LOCAL lock_timeout = %d", nameLockWait.Milliseconds()), "SET LOCAL search_path = ''",
		"CREATE SCHEMA IF NOT EXISTS "+sqltext.Name(k.name))
	if err != nil {
		return err
	}
	ours, err := k.ownNames(ctx, tx, s.named)
	if err != nil {
		return err
	}
	existing, err := readViews(ctx, tx, ours)
	if err != nil {
		return err
	}
	reshaped := map[string]string{}
	for _, v := range e.Views.All {
		name := sqltext.Name(k.name, v.Name)
		if slices.Contains(ours, name) {
			options := existing[slices.IndexFunc(existing, func(v sqlView) bool { return v.Name == name })].Options
			err = trySQL(ctx, tx, fmt.Sprintf("CREATE OR REPLACE VIEW %s %s AS %s", name, options, v.Shown()))
		} else {
			err = engine.Exec(ctx, tx, "CREATE VIEW "+name+" AS "+v.Shown())
		}
		if postgres.Is(err, invalidTableDefinition) {
			reshaped[name] = v.Shown()
		} else if err != nil {
			return err
		}
		ours = slices.DeleteFunc(ours, func(n string) bool { return n == name })
	}
	if len(ours) > 0 {
		if err := engine.Exec(ctx, tx, "DROP VIEW "+strings.Join(ours, ", ")); err != nil {
			return err
		}
	}
	return recreate(ctx, tx, reshaped)
}

// ownNames lists the SQL names of a version that still exist.
func (k *keeper) ownNames(ctx context.Context, tx pgx.Tx, v *version) ([]string, error) {
	if v == nil {
		return nil, nil
	}
	rows, _ := tx.Query(ctx, `SELECT viewname FROM viewfold.versions, jsonb_array_elements(catalog -> 'views') view, pg_views
		WHERE id = $1 AND schemaname = projection AND viewname = view ->> 'name'`, v.id)
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) (view string, err error) {
		err = row.Scan(&view)
		return sqltext.Name(k.name, view), err
	})
}

func trySQL(ctx context.Context, tx pgx.Tx, sql string) error {
	return pgx.BeginFunc(ctx, tx, func(tx pgx.Tx) error { return engine.Exec(ctx, tx, sql) })
}

// recreate gives views new queries with other columns, which takes dropping them and all that
// depends on them.
func recreate(ctx context.Context, tx pgx.Tx, queries map[string]string) error {
	all, err := readViews(ctx, tx, slices.Collect(maps.Keys(queries)))
	if err != nil || len(all) == 0 {
		return err
	}
	if err := engine.Exec(ctx, tx, "DROP VIEW "+sqltext.Join(all, ", ", func(v sqlView) string { return v.Name })); err != nil {
		return err
	}
	for _, v := range all {
		v.Query = cmp.Or(queries[v.Name], v.Query)
		if err := v.create(ctx, tx); err != nil {
			return fmt.Errorf("view %s: %w", v.Name, err)
		}
	}
	return nil
}

func (v sqlView) create(ctx context.Context, tx pgx.Tx) error {
	if err := engine.Exec(ctx, tx, fmt.Sprintf("CREATE VIEW %s %s AS %s", v.Name, v.Options, v.Query), v.Owner); err != nil {
		return err
	}
	// Default privileges may have granted what the old view did not.
	rows, _ := tx.Query(ctx, `SELECT DISTINCT format('REVOKE ALL ON %s FROM %s', $1::text, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END)
		FROM pg_class, aclexplode(relacl) WHERE oid = $1::text::regclass AND grantee <> relowner`, v.Name)
	revokes, err := pgx.CollectRows(rows, pgx.RowTo[string])
	if err != nil {
		return err
	}
	for _, sql := range append(revokes, v.Restore...) {
		if err := trySQL(ctx, tx, sql); err != nil && !postgres.Is(err, undefinedColumn) {
			return err
		}
	}
	return nil
}
