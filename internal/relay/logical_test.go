package relay_test

import (
	"crypto/rand"
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/viewfold/viewfold/internal/embedded"
	"github.com/viewfold/viewfold/internal/testenv"
	"github.com/viewfold/viewfold/migrations"
)

func TestTheSlotAdvancesWhileTheOutboxIsIdleAndGoesWithItsRelay(t *testing.T) {
	r := newRig(t, true)
	stop := r.start(r.relay())
	r.exec(`CREATE TABLE shelves AS SELECT generate_series(1, 10000) AS id`)
	var written string
	require.NoError(t, r.db.QueryRow(t.Context(), `SELECT pg_current_wal_lsn()::text`).Scan(&written))
	r.until(`confirmed_flush_lsn >= $1::text::pg_lsn FROM pg_replication_slots WHERE database = current_database()`, written)
	stop()
	r.until(`NOT EXISTS (SELECT FROM pg_replication_slots WHERE database = current_database())`)
}

func TestAnotherRelayTakesOverTheLogAndALostConnectionIsMadeAgain(t *testing.T) {
	r := newRig(t, true)
	stop := r.start(r.relay())
	standby := r.relay()
	standby.Interval = time.Hour
	r.launch(standby)
	stop()
	r.insert("a", "1")
	r.await(1)
	r.exec(`SELECT pg_terminate_backend(active_pid, 10000) FROM pg_replication_slots WHERE database = current_database()`)
	r.insert("a", "2")
	assert.Equal(t, events{"a": {"1", "2"}}, r.await(2))
}

func TestACommitThatIsInTheLogButNotYetVisibleIsWaitedFor(t *testing.T) {
	server, err := embedded.StartPostgres(t.Context(), embedded.PostgresConfig{Settings: []string{"synchronous_standby_names=absent", "synchronous_commit=local"}})
	require.NoError(t, err)
	t.Cleanup(server.Close)
	r := newRig(t, true)
	r.useDatabase(server.URL("postgres"))
	require.NoError(t, migrations.Apply(t.Context(), r.db))
	one := r.relay()
	one.Interval = time.Hour
	r.start(one)
	r.insert("a", "1")
	r.await(1)

	tx := r.begin("a", "2")
	_, err = tx.Exec(t.Context(), `SET LOCAL synchronous_commit = on`)
	require.NoError(t, err)
	committed := make(chan error)
	go func() { committed <- tx.Commit(t.Context()) }()
	r.until(`EXISTS (SELECT FROM pg_stat_activity WHERE wait_event = 'SyncRep')`)
	r.until(`confirmed_flush_lsn >= pg_current_wal_flush_lsn() FROM pg_replication_slots`)
	r.exec(`SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'`) // the commit then completes
	require.NoError(t, <-committed)
	r.insert("a", "3")
	assert.Equal(t, events{"a": {"1", "2", "3"}}, r.await(3))
}

func TestLogicalModeSaysWhatItLacks(t *testing.T) {
	r := newRig(t, true)
	role := "plain_" + strings.ToLower(rand.Text())
	r.exec(fmt.Sprintf("CREATE ROLE %s LOGIN", role))
	plain, err := url.Parse(r.url)
	require.NoError(t, err)
	plain.User = url.User(role)
	for want, address := range map[string]string{"42501": plain.String(), "another database": testenv.DatabaseURL(t), "replication URL": "postgres://:x"} {
		one := r.relay()
		one.ReplicationURL = address
		assert.ErrorContains(t, one.Run(t.Context()), want)
	}
	r.until(`NOT EXISTS (SELECT FROM pg_publication)`) // it would turn notifications off
}
