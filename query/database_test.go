package query_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"

	"github.com/viewfold/viewfold/internal/catalog"
	"github.com/viewfold/viewfold/internal/sqltext"
	"github.com/viewfold/viewfold/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// A row holds values as the API gives them, under the names of the definition.
type row = map[string]any

// contents holds the rows of each view.
type contents map[string][]row

// database plays the projector, so that a test decides what is stored and when it commits.
type database struct {
	t    testing.TB
	url  string
	pool *pgxpool.Pool
}

func newDatabase(t testing.TB) *database { return openDatabase(t, testenv.DatabaseURL(t)) }

func openDatabase(t testing.TB, url string) *database {
	return &database{t: t, url: url, pool: testenv.Open(t, url)}
}

func (d *database) exec(sql string, args ...any) {
	d.t.Helper()
	_, err := d.pool.Exec(d.t.Context(), sql, args...)
	require.NoError(d.t, err, sql)
}

func (d *database) number(sql string, args ...any) (n int) {
	d.t.Helper()
	require.NoError(d.t, d.pool.QueryRow(d.t.Context(), sql, args...).Scan(&n), sql)
	return n
}

// deploy builds a version of each projection and makes it live. The first one's tables are in the schema v1.
func (d *database) deploy(rows contents, projections ...catalog.Projection) *database {
	d.t.Helper()
	for _, p := range projections {
		d.swap(p.Name, d.build(p, rows))
	}
	return d
}

func (d *database) build(p catalog.Projection, rows contents) (version int) {
	d.t.Helper()
	version = d.number(`INSERT INTO viewfold.consumers (name, kafka_group, state) VALUES ($1, $1, 'running') RETURNING id`, p.Name)
	schema := fmt.Sprintf("v%d", version)
	d.exec("CREATE SCHEMA " + schema + "; CREATE TABLE " + catalog.Inbox(int32(version)) + " (id uuid PRIMARY KEY, seen bigint)")
	for i, view := range p.Views {
		table := sqltext.Name(schema, view.Name)
		p.Views[i].Table = table
		d.exec(fmt.Sprintf("CREATE TABLE %s (%s, UNIQUE (%s))", table, d.columns(schema, view.Object), sqltext.Names(view.Key)))
		if len(rows[view.Name]) > 0 {
			d.exec(fmt.Sprintf("INSERT INTO %s SELECT * FROM jsonb_populate_recordset(NULL::%[1]s, $1)", table), toJSON(d.t, rows[view.Name]))
		}
	}
	d.exec(`INSERT INTO viewfold.versions (id, projection, number, definition, catalog, schema_name) VALUES ($1, $2, $1, '{}', $3, $4)`,
		version, p.Name, toJSON(d.t, p), schema)
	for _, topic := range p.Topics {
		d.exec(`INSERT INTO viewfold.offsets (consumer, topic, partition, topic_id, next_offset) VALUES ($1, $2, 0, gen_random_uuid(), 0)`, version, topic.Name)
	}
	return version
}

func (d *database) columns(schema string, object catalog.Object) string {
	return sqltext.Join(object.Fields, ", ", func(f catalog.Field) string {
		if f.Object != nil {
			f.Type = sqltext.Name(schema, f.Object.Type)
			d.exec("CREATE TYPE " + f.Type + " AS (" + d.columns(schema, *f.Object) + ")")
		}
		if f.List {
			f.Type += "[]"
		}
		return sqltext.Name(f.Name) + " " + f.Type
	})
}

func (d *database) swap(projection string, version int) {
	d.t.Helper()
	d.exec(`INSERT INTO viewfold.projections AS p (name, live) VALUES ($1, $2)
		ON CONFLICT (name) DO UPDATE SET live = $2, revision = p.revision + 1`, projection, version)
}

// commit runs statements as one batch does: every partition moves on by one record.
func (d *database) commit(statements ...string) {
	d.t.Helper()
	require.NoError(d.t, pgx.BeginFunc(d.t.Context(), d.pool, func(tx pgx.Tx) error {
		_, err := tx.Exec(d.t.Context(), strings.Join(append(statements,
			"UPDATE viewfold.offsets SET next_offset = next_offset + 1, commits = commits + 1", "NOTIFY "+catalog.Channel), "; "))
		return err
	}))
}

// lock makes statements that read a table wait until release is called.
func (d *database) lock(table string) (release func()) {
	d.t.Helper()
	tx, err := d.pool.Begin(d.t.Context())
	require.NoError(d.t, err)
	_, err = tx.Exec(d.t.Context(), "LOCK "+table)
	require.NoError(d.t, err)
	release = func() { _ = tx.Rollback(d.t.Context()) }
	d.t.Cleanup(release)
	return release
}

func (d *database) waitingForLocks() int {
	return d.number(`SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'`)
}

// cutConnections ends every connection to the database but the one that does so.
func (d *database) cutConnections() {
	d.exec(`SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()`)
	d.pool.Reset()
}

func toJSON(t testing.TB, value any) string {
	t.Helper()
	text, err := json.Marshal(value)
	require.NoError(t, err)
	return string(text)
}
