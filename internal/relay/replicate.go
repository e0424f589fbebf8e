package relay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/viewfold/viewfold/internal/postgres"
	"github.com/viewfold/viewfold/internal/retry"
)

const (
	publication = "viewfold_outbox"
	// statusInterval paces the reports that let the slot advance, and a standby relay's tries for it.
	statusInterval = time.Second
	slotTaken      = "42710"
)

// setupFaults are the SQLSTATEs of a server or a role that is not set up for logical replication:
// wal_level, privileges, pg_hba.conf, and a pooler that refuses it or sends it to a plain session.
var setupFaults = []string{"55000", "42501", "28", "08P01", "0A000", "42601"}

var errOtherDatabase = errors.New("the replication URL leads to another database")

// replicate reports committed rows until ctx ends.
//
// The slot is temporary, since the table has all that a new one misses. So a relay that is down
// keeps no WAL on the server, and a failover or a restore needs no repair.
func (r *Relay) replicate(ctx context.Context, to *news) error {
	config := &r.DB.Config().ConnConfig.Config
	if r.ReplicationURL != "" {
		var err error
		if config, err = pgconn.ParseConfig(r.ReplicationURL); err != nil {
			return fmt.Errorf("replication URL: %w", err)
		}
	}
	config.RuntimeParams["replication"] = "database"
	worked := false
	return retry.Forever(ctx, r.Log, "follow the write-ahead log", func() error {
		conn, slot, err := r.openSlot(ctx, config)
		for postgres.Is(err, slotTaken) {
			r.Log.Info("another relay follows the write-ahead log; this one polls until it ends")
			worked, err = true, nil
			for taken := true; taken && err == nil && retry.Sleep(ctx, statusInterval); {
				taken, err = r.hasSlot(ctx, slot)
			}
			conn, slot, err = r.openSlot(ctx, config)
		}
		if !worked && (postgres.Is(err, setupFaults...) || errors.Is(err, errOtherDatabase)) {
			return retry.Stop(fmt.Errorf("logical mode needs wal_level=logical, a role with REPLICATION, the publication %s, and a connection past any pooler: %w", publication, err))
		}
		if err != nil {
			return err
		}
		defer conn.Close(ctx)
		worked = true
		r.Log.Info("following the write-ahead log", "slot", slot)
		to.reset(true)
		defer to.reset(false)
		return (&stream{conn: conn, to: to}).read(ctx)
	})
}

// openSlot returns a connection that streams the outbox's inserts.
func (r *Relay) openSlot(ctx context.Context, config *pgconn.Config) (conn *pgconn.PgConn, slot string, err error) {
	if err := r.DB.QueryRow(ctx, `SELECT $1::text || '_' || oid FROM pg_database WHERE datname = current_database()`, publication).Scan(&slot); err != nil {
		return nil, "", err
	}
	if conn, err = pgconn.ConnectConfig(ctx, config); err != nil {
		return nil, slot, err
	}
	if err := r.startSlot(ctx, conn, slot); err != nil {
		return nil, slot, errors.Join(err, conn.Close(ctx))
	}
	return conn, slot, nil
}

// startSlot waits for the transactions that are under way. The publication turns notifications
// off, so it is created only once a slot has proved possible. That slot is then too old for it.
func (r *Relay) startSlot(ctx context.Context, conn *pgconn.PgConn, slot string) error {
	_, err := pglogrepl.CreateReplicationSlot(ctx, conn, slot, "pgoutput", pglogrepl.CreateReplicationSlotOptions{Temporary: true, SnapshotAction: "NOEXPORT_SNAPSHOT"})
	if err != nil {
		return err
	}
	if ours, err := r.hasSlot(ctx, slot); !ours {
		return cmp.Or(err, errOtherDatabase)
	}
	var published, columnLists bool
	err = r.DB.QueryRow(ctx, `SELECT EXISTS (SELECT FROM pg_publication WHERE pubname = $1), current_setting('server_version_num')::integer >= 150000`,
		publication).Scan(&published, &columnLists)
	if err != nil {
		return err
	}
	if published {
		return pglogrepl.StartReplication(ctx, conn, slot, 0, pglogrepl.StartReplicationOptions{
			PluginArgs: []string{"proto_version '1'", "publication_names '" + publication + "'"},
		})
	}
	table := "viewfold.outbox"
	if columnLists {
		table += " (seq)"
	}
	if _, err := r.DB.Exec(ctx, "CREATE PUBLICATION "+publication+" FOR TABLE "+table+" WITH (publish = 'insert')"); err != nil {
		return err
	}
	if err := pglogrepl.DropReplicationSlot(ctx, conn, slot, pglogrepl.DropReplicationSlotOptions{}); err != nil {
		return err
	}
	return r.startSlot(ctx, conn, slot)
}

func (r *Relay) hasSlot(ctx context.Context, slot string) (exists bool, err error) {
	err = r.DB.QueryRow(ctx, `SELECT EXISTS (SELECT FROM pg_replication_slots WHERE slot_name = $1 AND database = current_database())`, slot).Scan(&exists)
	return exists, err
}
