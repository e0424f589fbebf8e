// Package migrations creates and upgrades the bookkeeping schema, viewfold.
package migrations

import (
	"context"
	"embed"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/tern/v2/migrate"
)

//go:embed *.sql
var files embed.FS

// Apply brings the bookkeeping schema up to date. Any number of processes may call it at once.
func Apply(ctx context.Context, db *pgxpool.Pool) error {
	// One transaction holds it all, so that a pooler keeps tern's session lock on one connection.
	err := pgx.BeginFunc(ctx, db, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, `SELECT pg_advisory_xact_lock(hashtext('viewfold.migrations'))`); err != nil {
			return err
		}
		if _, err := tx.Exec(ctx, `DO $$ BEGIN IF to_regnamespace('viewfold') IS NULL THEN CREATE SCHEMA viewfold; END IF; END $$`); err != nil {
			return err
		}
		m, err := migrate.NewMigratorEx(ctx, tx.Conn(), "viewfold.migration", &migrate.MigratorOptions{DisableTx: true})
		if err != nil {
			return err
		}
		if err := m.LoadMigrations(files); err != nil {
			return err
		}
		if at, err := m.GetCurrentVersion(ctx); err != nil {
			return err
		} else if int(at) < len(m.Migrations) {
			// Without an identity, a publication of all tables would forbid the update of the version.
			if _, err := tx.Exec(ctx, `ALTER TABLE viewfold.migration REPLICA IDENTITY FULL`); err != nil {
				return err
			}
		}
		return m.Migrate(ctx)
	})
	if err != nil {
		return fmt.Errorf("migrate the viewfold schema: %w", err)
	}
	return nil
}
