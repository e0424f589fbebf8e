//go:build proof

package proof

import (
	"bytes"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/viewfold/viewfold/internal/testenv"
)

// produce starts a producer. The function that it returns ends it, and gives what it says of each account.
func produce(t *testing.T, command []string) (finish func() map[string]string) {
	t.Helper()
	var out, said bytes.Buffer
	cmd := exec.CommandContext(t.Context(), command[0], command[1:]...)
	cmd.Stdout, cmd.Stderr = &out, &said
	input, err := cmd.StdinPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() {
		if _ = cmd.Wait(); t.Failed() {
			t.Logf("a producer said:\n%s", said.Bytes()[max(said.Len()-3000, 0):])
		}
	})
	return func() map[string]string {
		require.NoError(t, input.Close())
		require.NoError(t, cmd.Wait())
		accounts := map[string]string{}
		for line := range strings.Lines(out.String()) {
			id, value, _ := strings.Cut(strings.TrimSpace(line), " ")
			accounts[id] = value
		}
		return accounts
	}
}

// advances waits until the view has taken more payments.
func (s *site) advances() {
	s.t.Helper()
	sum := func() (cents int64) {
		_ = s.db.QueryRow(s.t.Context(), "SELECT sum(cents)::bigint FROM bank.balances").Scan(&cents) // It may not be built yet.
		return cents
	}
	for range 3 {
		before := sum()
		require.Eventually(s.t, func() bool { return sum() > before }, *patience, 100*time.Millisecond)
	}
}

// survey reads a topic as it is stored, and returns its codecs and how many offsets hold no record.
func (c *cluster) survey(topic string) (codecs []uint8, gaps int64) {
	c.t.Helper()
	ends, err := c.admin.ListEndOffsets(c.t.Context(), topic)
	require.NoError(c.t, err)
	require.NoError(c.t, ends.Error())
	client, err := kgo.NewClient(kgo.SeedBrokers(c.brokers...), kgo.ConsumeTopics(topic), kgo.KeepControlRecords())
	require.NoError(c.t, err)
	defer client.Close()
	seen, next := map[uint8]bool{}, map[int32]int64{}
	for _, end := range ends[topic] {
		for next[end.Partition] < end.Offset {
			fetches := client.PollFetches(c.t.Context())
			require.NoError(c.t, fetches.Err())
			for r := range fetches.RecordsAll() {
				gaps += r.Offset - next[r.Partition]
				seen[r.Attrs.CompressionType()], next[r.Partition] = true, r.Offset+1
			}
		}
	}
	return slices.Sorted(maps.Keys(seen)), gaps
}

func TestJavaAndPythonProducersLoseNothingWhileBrokersRestart(t *testing.T) {
	kafka := startCluster(t, 3)
	kafka.createTopics(nil, "payments")
	kafka.createTopics(map[string]*string{"cleanup.policy": new("compact"), "segment.ms": new("2000"), "min.cleanable.dirty.ratio": new("0.01")}, "accounts")
	s := newSite(t, kafka.brokers, testenv.Registry(t))
	brokers := strings.Join(kafka.brokers, ",")
	finishPayments := produce(t, java(t, "proof.Payments", brokers, s.registry))
	finishAccounts := produce(t, python(t, "accounts.py", brokers, s.registry))
	const definition = "testdata/bank.yaml"
	s.projector("run", "--views", definition)
	s.projector("run", "--views", definition)
	s.advances()

	for node, signal := range []os.Signal{syscall.SIGTERM, syscall.SIGKILL, syscall.SIGTERM} {
		t.Logf("broker %d is %s", node, signal)
		require.NoError(t, kafka.nodes[node].Process.Signal(signal))
		kafka.nodes[node].wait(t)
		s.advances()
		kafka.start(node)
		kafka.awaitWhole()
		_, err := kafka.admin.ElectLeaders(t.Context(), kadm.ElectPreferredReplica, nil)
		require.NoError(t, err)
		s.advances()
	}

	names := finishAccounts()
	var want []string
	for id, cents := range finishPayments() {
		want = append(want, id+" "+cents+" "+names[id])
	}
	const rows = "SELECT concat(id, ' ', cents, ' ', name) FROM bank.balances"
	s.holds(rows, want)
	s.succeeds("verify", "bank")

	codecs, _ := kafka.survey("payments")
	assert.Equal(t, []uint8{0, 1, 2, 3, 4}, codecs)
	_, compacted := kafka.survey("accounts")
	require.Positive(t, compacted)
	t.Logf("a rebuild, after compaction has taken %d records", compacted)
	s.succeeds("rebuild", "bank", "--views", definition)
	s.holds(rows, want)
	fresh := newSite(t, s.brokers, s.registry)
	fresh.succeeds("run", "--until-caught-up", "--views", definition)
	fresh.holds(rows, want)
}
