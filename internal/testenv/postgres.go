package testenv

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/viewfold/viewfold/internal/embedded"
	"github.com/viewfold/viewfold/internal/postgres"
	"github.com/viewfold/viewfold/migrations"
)

const migrated = "migrated"

var settings = []string{
	"fsync=off", "full_page_writes=off", "max_connections=500", "max_wal_senders=64", "max_replication_slots=64",
	"max_locks_per_transaction=128", "max_wal_size=4GB",
}

// server is the PostgreSQL that a test binary shares, with a migrated template.
type server struct {
	*embedded.Postgres
	admin     *pgxpool.Pool
	databases atomic.Int64
}

var startServer = sync.OnceValue(func() error {
	ctx := context.Background()
	pg, err := embedded.StartPostgres(ctx, embedded.PostgresConfig{Settings: settings, Trust: true})
	if err != nil {
		return err
	}
	admin, err := postgres.Open(ctx, pg.URL("postgres"))
	if err != nil {
		pg.Close()
		return err
	}
	shared.server = &server{Postgres: pg, admin: admin}
	if _, err := admin.Exec(ctx, "CREATE DATABASE "+migrated); err != nil {
		return err
	}
	return migrate(ctx, pg.URL(migrated))
})

func (s *server) close() {
	s.admin.Close()
	s.Close()
}

func migrate(ctx context.Context, url string) error {
	db, err := postgres.Open(ctx, url)
	if err != nil {
		return err
	}
	defer db.Close()
	return migrations.Apply(ctx, db)
}

// DatabaseURL returns a fresh database with the bookkeeping schema. Its server is shared with the
// package's other tests, and so are roles and replication slots. Any role may log in without a password.
func DatabaseURL(t testing.TB) string {
	t.Helper()
	return createDatabase(t, migrated)
}

// EmptyDatabaseURL is [DatabaseURL] without the bookkeeping schema.
func EmptyDatabaseURL(t testing.TB) string {
	t.Helper()
	return createDatabase(t, "template0")
}

func createDatabase(t testing.TB, template string) string {
	t.Helper()
	require.NoError(t, startServer())
	s := shared.server
	name := fmt.Sprintf("test_%d", s.databases.Add(1))
	_, err := s.admin.Exec(t.Context(), "CREATE DATABASE "+name+" TEMPLATE "+template)
	require.NoError(t, err)
	t.Cleanup(func() {
		// This only saves disk space, so a replication slot that is still in use may prevent it.
		if _, err := s.admin.Exec(context.Background(), "DROP DATABASE "+name+" WITH (FORCE)"); !postgres.Is(err, "55006") {
			assert.NoError(t, err)
		}
	})
	return s.URL(name)
}

// Database is [DatabaseURL], opened.
func Database(t testing.TB) *pgxpool.Pool {
	t.Helper()
	return Open(t, DatabaseURL(t))
}

// Open opens a pool as the product does.
func Open(t testing.TB, url string) *pgxpool.Pool {
	t.Helper()
	db, err := postgres.Open(t.Context(), url)
	require.NoError(t, err)
	t.Cleanup(db.Close)
	return db
}

// Replica returns a migrated database on a server of its own, and the same database on a hot
// standby that streams from it. The test may pause the standby with pg_wal_replay_pause().
func Replica(t testing.TB) (primaryURL, replicaURL string) {
	t.Helper()
	start := func(dir string, more ...string) *embedded.Postgres {
		pg, err := embedded.StartPostgres(t.Context(), embedded.PostgresConfig{Dir: dir, Settings: append(more, settings...), Trust: true})
		require.NoError(t, err)
		t.Cleanup(pg.Close)
		return pg
	}
	primaryDir, replicaDir := t.TempDir(), filepath.Join(t.TempDir(), "replica")
	seed := start(primaryDir)
	require.NoError(t, migrate(t.Context(), seed.URL("postgres")))
	seed.Close()

	// A copy of a stopped server is a base backup, and needs no client programs.
	output, err := exec.CommandContext(t.Context(), "cp", "-Rp", primaryDir, replicaDir).CombinedOutput()
	require.NoError(t, err, string(output))
	signal := filepath.Join(replicaDir, "data", "standby.signal")
	require.NoError(t, os.WriteFile(signal, nil, 0o600))
	require.NoError(t, embedded.HandOver(signal))

	primaryURL = start(primaryDir, "wal_keep_size=1GB").URL("postgres")
	return primaryURL, start(replicaDir, "primary_conninfo="+primaryURL).URL("postgres")
}
