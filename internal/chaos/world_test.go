package chaos

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/viewfold/viewfold/internal/embedded"
	"github.com/viewfold/viewfold/internal/retry"
	"github.com/viewfold/viewfold/internal/testenv"
	"github.com/viewfold/viewfold/projector"
	"github.com/viewfold/viewfold/query"
	"github.com/viewfold/viewfold/schema"
	"github.com/viewfold/viewfold/views/versions"
)

func TestMain(m *testing.M) { testenv.Main(m) }

const patience = 3 * time.Minute

// A world is servers of the test's own, and the processes that run against them.
type world struct {
	*testing.T
	// Env reaches the servers with no fault in between.
	projector.Env
	bank         *bank
	databaseURL  string
	cluster      *kfake.Cluster
	proxy        *proxy
	registryDown atomic.Bool
	environment  []string
	log          *os.File
}

func newWorld(t *testing.T, seed uint64) *world {
	t.Helper()
	t.Parallel()
	database, err := embedded.StartPostgres(t.Context(), embedded.PostgresConfig{Trust: true, Settings: []string{"fsync=off"}})
	require.NoError(t, err)
	t.Cleanup(database.Close)
	w := &world{T: t, databaseURL: database.URL("postgres"), cluster: testenv.FakeKafka(t)}
	direct := fmt.Sprintf("127.0.0.1:%d", database.Port)
	w.proxy = newProxy(t, direct)

	registry, err := url.Parse(testenv.Registry(t))
	require.NoError(t, err)
	flaky := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		if w.registryDown.Load() {
			out.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		httputil.NewSingleHostReverseProxy(registry).ServeHTTP(out, r)
	}))
	t.Cleanup(flaky.Close)

	w.Env, err = projector.Connect(t.Context(), projector.Config{
		DatabaseURL: w.databaseURL, Kafka: projector.KafkaConfig{Brokers: w.cluster.ListenAddrs()},
		Registry: schema.Config{URL: registry.String()}, Log: slog.New(slog.DiscardHandler),
	})
	require.NoError(t, err)
	t.Cleanup(w.Close)
	for topic, partitions := range map[string]int{ownersTopic: 2, depositsTopic: 6, feesTopic: 3} {
		require.NoError(t, w.Kafka.CreateTopic(t.Context(), topic, partitions, nil))
	}
	w.bank = newBank(t, w.Registry, seed)
	w.environment = []string{
		"DATABASE_URL=" + strings.Replace(w.databaseURL, direct, w.proxy.address, 1),
		"KAFKA_BROKERS=" + strings.Join(w.cluster.ListenAddrs(), ","), "SCHEMA_REGISTRY_URL=" + flaky.URL,
	}
	w.log, err = os.OpenFile(filepath.Join(t.TempDir(), "log"), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	require.NoError(t, err)
	t.Cleanup(func() {
		if text, _ := os.ReadFile(w.log.Name()); t.Failed() {
			t.Logf("the end of the processes' log:\n%s", text[max(len(text)-6000, 0):])
		}
		_ = w.log.Close()
	})
	return w
}

// A process is killed when the test ends.
type process struct {
	*exec.Cmd
	ended chan struct{}
}

func (w *world) start(args ...string) *process {
	w.Helper()
	p := &process{exec.CommandContext(w.Context(), testenv.Binary(w.T, "cmd/projector"), args...), make(chan struct{})}
	p.Env, p.Stdout, p.Stderr = w.environment, w.log, w.log
	require.NoError(w, p.Start())
	go func() {
		_ = p.Wait()
		close(p.ended)
	}()
	w.Cleanup(func() { <-p.ended })
	return p
}

func (w *world) worker() *process { return w.start("run", "--views", "bank.yaml") }

func (p *process) signal(s os.Signal) { _ = p.Process.Signal(s) } // it may have ended

func (p *process) kill() {
	p.signal(os.Kill)
	<-p.ended
}

func (p *process) over() bool {
	select {
	case <-p.ended:
		return true
	default:
		return false
	}
}

func (w *world) await(event <-chan struct{}, what string) {
	w.Helper()
	select {
	case <-event:
	case <-time.After(patience):
		require.FailNow(w, "waited in vain for "+what)
	}
}

func (w *world) succeeds(p *process) {
	w.Helper()
	w.await(p.ended, p.String())
	require.Zero(w, p.ProcessState.ExitCode(), p.String())
}

func (w *world) send(n int) {
	w.Helper()
	require.NoError(w, w.bank.send(w.Context(), w.Kafka, n))
}

// meanwhile calls fn again and again, until the function that it returns is called.
func (w *world) meanwhile(pause time.Duration, fn func()) (stop func()) {
	ctx, cancel := context.WithCancel(w.Context())
	var task sync.WaitGroup
	task.Go(func() {
		for retry.Sleep(ctx, pause) && !w.Failed() {
			fn()
		}
	})
	w.Cleanup(task.Wait)
	return func() {
		cancel()
		task.Wait()
	}
}

func (w *world) traffic(n int, pause time.Duration) (stop func()) {
	return w.meanwhile(pause, func() { assert.NoError(w, w.bank.send(w.Context(), w.Kafka, n)) })
}

// watch reads through GraphQL and through SQL, and verifies the views, until it is stopped. Deposits
// and fees only grow, so a smaller sum is a step back in time. A failure counts unless it is excused.
func (w *world) watch(excused func(began time.Time) bool) (stop func()) {
	w.Helper()
	api, err := query.New(w.Context(), query.Config{DatabaseURL: w.databaseURL, Logger: w.Log})
	require.NoError(w, err)
	w.Cleanup(api.Close)
	check := func(what string, pause time.Duration, read func() (int64, error)) func() {
		var most, reads int64
		stop := w.meanwhile(pause, func() {
			began := time.Now()
			if sum, err := read(); err == nil {
				assert.GreaterOrEqual(w, sum, most, "%s went back in time", what)
				most, reads = sum, reads+1
			} else if !excused(began) {
				assert.NoError(w, err, what)
			}
		})
		return func() {
			stop()
			assert.Positive(w, reads, what)
			w.Logf("%s: %d reads", what, reads)
		}
	}
	stops := []func(){
		check("GraphQL", 20*time.Millisecond, func() (int64, error) { return askSum(w.Context(), api) }),
		check("SQL", 50*time.Millisecond, func() (sum int64, err error) {
			err = w.DB.QueryRow(w.Context(), `SELECT sum(deposits + fees)::bigint FROM bank.accounts`).Scan(&sum)
			return sum, err
		}),
		check("verify", 500*time.Millisecond, func() (int64, error) {
			verdicts, err := versions.Verify(w.Context(), w.Env, "bank", false)
			for _, v := range verdicts {
				assert.Zero(w, v.Differences, "%v", v)
			}
			return 0, err
		}),
	}
	return func() {
		for _, stop := range stops {
			stop()
		}
	}
}

func askSum(ctx context.Context, api http.Handler) (int64, error) {
	out := httptest.NewRecorder()
	api.ServeHTTP(out, httptest.NewRequestWithContext(ctx, http.MethodGet, "/graphql?query="+url.QueryEscape("{accounts {aggregate {sum {deposits fees}}}}"), nil))
	var answer struct {
		Errors []any
		Data   struct {
			Accounts struct {
				Aggregate struct {
					Sum struct {
						Deposits, Fees int64 `json:",string"`
					}
				}
			}
		}
	}
	if err := json.Unmarshal(out.Body.Bytes(), &answer); err != nil || answer.Errors != nil {
		return 0, fmt.Errorf("status %d: %s", out.Code, out.Body)
	}
	sum := answer.Data.Accounts.Aggregate.Sum
	return sum.Deposits + sum.Fees, nil
}

// settled waits until every event is read and the SQL names are on the live version, and compares the views with the model.
func (w *world) settled() {
	w.Helper()
	require.EventuallyWithT(w, func(c *assert.CollectT) {
		var moved bool
		require.NoError(c, w.DB.QueryRow(w.Context(), `SELECT named = live AND live = wanted FROM viewfold.projections`).Scan(&moved))
		require.True(c, moved)
		all, err := versions.Statuses(w.Context(), w.Env, "bank")
		require.NoError(c, err)
		live := all[slices.IndexFunc(all, func(s versions.Status) bool { return s.Role == versions.Live })]
		require.Empty(c, live.LagError)
		require.False(c, slices.ContainsFunc(live.Partitions, func(l projector.Lag) bool { return l.Events > 0 }), "%+v", live)
	}, patience, 100*time.Millisecond)
	rows, _ := w.DB.Query(w.Context(), rowsSQL)
	got, err := pgx.CollectRows(rows, pgx.RowTo[string])
	require.NoError(w, err)
	slices.Sort(got)
	want := w.bank.rows()
	for i := range min(len(want), len(got)) {
		require.Equal(w, want[i], got[i])
	}
	require.Len(w, got, len(want))
}
