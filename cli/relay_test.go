package cli_test

import (
	"io"
	"net/http"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/viewfold/viewfold/internal/testenv"
)

func TestRelayMigratesSendsAndReportsWhatIsHeld(t *testing.T) {
	t.Parallel()
	c, url := newCluster(t), testenv.EmptyDatabaseURL(t)
	p := append(c.program, "DATABASE_URL="+url)
	p.succeeds(t, "", "relay", "--until-caught-up")
	_, err := testenv.Open(t, url).Exec(t.Context(), `INSERT INTO viewfold.outbox (aggregatetype, aggregateid, type, topic)
		VALUES ('order', '1', 'Erased', 'orders.events'), ('a b', '1', 'Erased', NULL)`)
	require.NoError(t, err)

	relay := start(t, p.command(t, "relay", "--mode", "logical", "--listen", "127.0.0.1:0"))
	relay.awaitOutput(t, "an outbox row is held")
	response, err := http.Get(regexp.MustCompile(`http://[\d.:]+`).FindString(relay.String()) + "/metrics")
	require.NoError(t, err)
	metrics, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	for _, line := range []string{"viewfold_outbox_sent_total 1", `viewfold_outbox_rows{state="held"} 1`, "viewfold_outbox_lag_seconds "} {
		assert.Contains(t, string(metrics), "\n"+line)
	}
	require.NoError(t, relay.Process.Signal(syscall.SIGTERM))
	require.NoError(t, relay.Wait())
	assert.Len(t, c.records(t, "orders.events"), 1)
	assert.Regexp(t, `holds 1 row.*"outbox.event.a b" cannot be a topic`, p.fails(t, "", "relay", "--until-caught-up"))
}

func TestRelayRefusesAWrongModeOrPasswordAtOnce(t *testing.T) {
	t.Parallel()
	brokers := testenv.FakeKafka(t, kfake.EnableSASL(), kfake.Superuser("PLAIN", "ada", "right")).ListenAddrs()
	p := program{"DATABASE_URL=" + testenv.DatabaseURL(t), "KAFKA_BROKERS=" + strings.Join(brokers, ",")}
	assert.Contains(t, p.fails(t, "", "relay", "--mode", "logicl"), `did you mean "logical"?`)
	assert.Contains(t, p.fails(t, "", "relay", "--kafka-sasl", "PLAIN", "--kafka-username", "ada", "--kafka-password", "wrong"), "its password was refused")
}

func TestARelayThatFreezesInItsTurnIsCutOff(t *testing.T) {
	t.Parallel()
	url, cluster := testenv.DatabaseURL(t), testenv.FakeKafka(t)
	db, topic := testenv.Open(t, url), testenv.Topic(t, cluster.ListenAddrs(), "orders", 1)
	p := program{"DATABASE_URL=" + url, "KAFKA_BROKERS=" + strings.Join(cluster.ListenAddrs(), ",")}
	frozen, stopped := start(t, p.command(t, "relay")), make(chan error, 1)
	cluster.ControlKey(kmsg.Produce.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		stopped <- frozen.Process.Signal(syscall.SIGSTOP)
		return nil, io.EOF, true
	})
	_, err := db.Exec(t.Context(), `INSERT INTO viewfold.outbox (aggregatetype, aggregateid, type, topic) VALUES ('order', '1', 'Erased', $1)`, topic)
	require.NoError(t, err)
	require.NoError(t, <-stopped)

	p.succeeds(t, "", "relay", "--until-caught-up")
	var left int
	require.NoError(t, db.QueryRow(t.Context(), `SELECT count(*) FROM viewfold.outbox`).Scan(&left))
	assert.Zero(t, left)
}
