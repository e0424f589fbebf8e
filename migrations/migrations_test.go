package migrations_test

import (
	"path/filepath"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/viewfold/viewfold/internal/testenv"
	"github.com/viewfold/viewfold/migrations"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func count(t *testing.T, db *pgxpool.Pool, sql string) (n int) {
	t.Helper()
	require.NoError(t, db.QueryRow(t.Context(), sql).Scan(&n))
	return n
}

func TestConcurrentCallersAllSucceed(t *testing.T) {
	t.Parallel()
	files, err := filepath.Glob("*.sql")
	require.NoError(t, err)
	for name, route := range map[string]func(testing.TB, string) string{
		"direct":    func(_ testing.TB, url string) string { return url },
		"PgBouncer": testenv.PgBouncer,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := testenv.Open(t, route(t, testenv.EmptyDatabaseURL(t)))
			var callers errgroup.Group
			for range 8 {
				callers.Go(func() error { return migrations.Apply(t.Context(), db) })
			}
			require.NoError(t, callers.Wait())
			assert.Equal(t, len(files), count(t, db, "SELECT version FROM viewfold.migration"))
			assert.Zero(t, count(t, db, `SELECT count(*) FROM pg_locks
				WHERE locktype = 'advisory' AND database = (SELECT oid FROM pg_database WHERE datname = current_database())`))
		})
	}
}

func TestAPublicationOfAllTablesDoesNotStopTheFirstCall(t *testing.T) {
	t.Parallel()
	db := testenv.Open(t, testenv.EmptyDatabaseURL(t))
	_, err := db.Exec(t.Context(), "CREATE PUBLICATION everything FOR ALL TABLES")
	require.NoError(t, err)
	require.NoError(t, migrations.Apply(t.Context(), db))
}

func TestASecondCallKeepsTheData(t *testing.T) {
	t.Parallel()
	db := testenv.Database(t)
	_, err := db.Exec(t.Context(), "INSERT INTO viewfold.projections (name) VALUES ('library')")
	require.NoError(t, err)
	require.NoError(t, migrations.Apply(t.Context(), db))
	assert.Equal(t, 1, count(t, db, "SELECT count(*) FROM viewfold.projections"))
}

func TestAFailureLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	db := testenv.Open(t, testenv.EmptyDatabaseURL(t))
	_, err := db.Exec(t.Context(), "CREATE SCHEMA viewfold; CREATE TABLE viewfold.versions ()")
	require.NoError(t, err)

	require.ErrorContains(t, migrations.Apply(t.Context(), db), `"versions" already exists`)
	assert.Equal(t, 1, count(t, db, "SELECT count(*) FROM pg_tables WHERE schemaname = 'viewfold'"))

	_, err = db.Exec(t.Context(), "DROP TABLE viewfold.versions")
	require.NoError(t, err)
	require.NoError(t, migrations.Apply(t.Context(), db))
}

func TestASchemaOfALaterReleaseIsRefused(t *testing.T) {
	t.Parallel()
	db := testenv.Database(t)
	_, err := db.Exec(t.Context(), "UPDATE viewfold.migration SET version = 999")
	require.NoError(t, err)
	require.ErrorContains(t, migrations.Apply(t.Context(), db), "999")
}
