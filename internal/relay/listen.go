package relay

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/viewfold/viewfold/internal/retry"
)

// listen raises wake whenever rows are committed, until ctx ends. Behind a pooler it gives up: a
// LISTEN would stay on a connection that others are given.
func (r *Relay) listen(ctx context.Context, wake signal) {
	_ = retry.Forever(ctx, r.Log, "listen for new outbox rows", func() error { // polling goes on regardless
		conn, err := pgx.ConnectConfig(ctx, r.DB.Config().ConnConfig)
		if err != nil {
			return err
		}
		defer conn.Close(ctx)
		var backend uint32
		var published bool
		err = conn.QueryRow(ctx, `SELECT pg_backend_pid(), EXISTS (SELECT FROM pg_publication WHERE pubname = $1)`, publication).Scan(&backend, &published)
		if err != nil {
			return err
		}
		if published {
			r.Log.Warn("logical mode has turned notifications off, so new rows wait for the next poll; to turn them on, run: DROP PUBLICATION " + publication)
		}
		if backend != conn.PgConn().PID() {
			r.Log.Info("the database is behind a pooler, so new rows wait for the next poll")
			return nil
		}
		for _, err = conn.Exec(ctx, "LISTEN viewfold_outbox"); err == nil; _, err = conn.WaitForNotification(ctx) {
			wake.raise()
		}
		return err
	})
}
