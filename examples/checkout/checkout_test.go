package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"net/http/httptest"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/viewfold/viewfold/internal/testenv"
	"github.com/viewfold/viewfold/query"
)

const patience, tick = 3 * time.Minute, 50 * time.Millisecond

func TestMain(m *testing.M) { testenv.Main(m) }

func TestTheDemoPrintsWhatItsReadmeShows(t *testing.T) {
	t.Parallel()
	var out strings.Builder
	require.NoError(t, demo(t.Context(), &out))
	readme, err := os.ReadFile("README.md")
	require.NoError(t, err)
	assert.Contains(t, string(readme), "```text\n"+out.String()+"```")
}

// A process is started again whenever it is killed.
type process struct {
	*exec.Cmd
	t *testing.T
}

func launch(t *testing.T, env []string, program string, args ...string) *process {
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Env, cmd.Stderr = env, t.Output()
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	return &process{cmd, t}
}

func (p *process) restart() {
	require.NoError(p.t, p.Process.Kill())
	require.ErrorContains(p.t, p.Wait(), "killed", "%v had ended by itself", p.Args)
	*p = *launch(p.t, p.Env, p.Path, p.Args[1:]...)
}

func column[T any](t require.TestingT, db *pgxpool.Pool, sql string) []T {
	rows, _ := db.Query(context.Background(), sql)
	values, err := pgx.CollectRows(rows, pgx.RowTo[T])
	require.NoError(t, err)
	return values
}

func TestMoneyAndStockAddUpThoughRelaysAndWorkersAreKilled(t *testing.T) {
	t.Parallel()
	const count, kills = 300, 30
	ctx, cluster, registry := t.Context(), testenv.FakeKafka(t), testenv.Registry(t)
	cluster.ControlKey(kmsg.JoinGroup.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		request.(*kmsg.JoinGroupRequest).SessionTimeoutMillis = 1200 // a killed worker's partitions move on sooner
		return nil, nil, false
	})
	brokers, viewsURL := strings.Join(cluster.ListenAddrs(), ","), testenv.DatabaseURL(t)
	variables := func(url string) []string {
		return []string{"DATABASE_URL=" + url, "KAFKA_BROKERS=" + brokers, "SCHEMA_REGISTRY_URL=" + registry, "VIEWFOLD_LOG_LEVEL=warn"}
	}
	urls, db := map[string]string{}, map[string]*pgxpool.Pool{"views": testenv.Open(t, viewsURL)}
	for name, s := range services {
		urls[name] = testenv.DatabaseURL(t)
		db[name] = testenv.Open(t, urls[name])
		_, err := db[name].Exec(ctx, s.tables)
		require.NoError(t, err)
	}
	env, err := connect(ctx, urls["orders"], brokers, registry)
	require.NoError(t, err)
	t.Cleanup(env.Close)
	for _, topic := range topics {
		require.NoError(t, env.Kafka.CreateTopic(ctx, topic, 3, nil))
	}
	shop, err := newOrders(ctx, env)
	require.NoError(t, err)
	const money, goods = `SELECT sum(cents)::bigint FROM (SELECT cents FROM accounts UNION ALL SELECT cents FROM charges) c`,
		`SELECT sum(quantity) FROM (SELECT sku, quantity FROM shelves UNION ALL SELECT sku, quantity FROM reservations) q GROUP BY sku ORDER BY sku`
	moneyBefore, goodsBefore := column[int64](t, db["payments"], money), column[int64](t, db["stock"], goods)

	projector, checkout := testenv.Binary(t, "cmd/projector"), testenv.Binary(t, "examples/checkout")
	payments := launch(t, variables(urls["payments"]), checkout, "payments")
	processes := []*process{
		payments,
		launch(t, variables(urls["orders"]), checkout, "-timeout", "2s", "orders"),
		launch(t, variables(urls["stock"]), checkout, "stock"),
		launch(t, variables(urls["orders"]), projector, "relay"),
		launch(t, variables(urls["orders"]), projector, "relay", "--mode", "logical"),
		launch(t, variables(urls["stock"]), projector, "relay"),
		launch(t, variables(urls["payments"]), projector, "relay", "--mode", "logical"),
		launch(t, variables(viewsURL), projector, "run", "--views", "tracking.yaml"),
	}
	api, err := query.New(ctx, query.Config{DatabaseURL: viewsURL})
	require.NoError(t, err)
	t.Cleanup(api.Close)
	server := httptest.NewServer(api)
	t.Cleanup(server.Close)
	require.Eventually(t, func() bool { return len(api.Views()) > 0 }, patience, tick)

	var reads sync.WaitGroup
	defer reads.Wait()
	placed := 0
	place := func(customer, sku string, quantity int32) {
		placed++
		order := OrderPlaced{strconv.Itoa(placed), customer, sku, quantity, 150 * int64(quantity)}
		event, err := shop.place(ctx, order)
		require.NoError(t, err)
		reads.Go(func() {
			err := errStale
			for deadline := time.Now().Add(patience); errors.Is(err, errStale) && time.Now().Before(deadline); {
				_, err = track(ctx, server.URL, order.OrderID, event)
			}
			assert.NoError(t, err, "a read must see its write")
		})
	}
	awaitSaga := func(condition string) {
		require.Eventually(t, func() bool {
			return column[bool](t, db["orders"], "SELECT EXISTS (SELECT FROM viewfold.sagas WHERE "+condition+")")[0]
		}, patience, tick, condition)
	}
	// However slow the machine is, each way for a saga to end must occur.
	reach := func(condition, customer, sku string, quantity int32) {
		for !column[bool](t, db["orders"], "SELECT EXISTS (SELECT FROM viewfold.sagas WHERE "+condition+")")[0] {
			require.Less(t, placed, 100, condition)
			place(customer, sku, quantity)
			awaitSaga("id = '" + strconv.Itoa(placed) + "' AND (cause IS NOT NULL OR status = 'completed')")
		}
	}
	reach("status = 'completed'", "ada", "tea", 1)
	reach("cause = 'reserve: StockRefused'", "ada", "pot", 11)
	reach("cause = 'charge: PaymentDeclined'", "bob", "tea", 10)
	require.NoError(t, payments.Process.Signal(syscall.SIGSTOP))
	reach("cause = 'charge: timed out'", "ada", "tea", 1)
	require.NoError(t, payments.Process.Signal(syscall.SIGCONT))

	random := rand.New(rand.NewPCG(6, 1))
	for n := range count {
		place([]string{"ada", "ada", "bob"}[random.IntN(3)], []string{"tea", "tea", "tea", "pot"}[random.IntN(4)], 1+random.Int32N(3))
		time.Sleep(time.Duration(random.IntN(50)) * time.Millisecond)
		if n%(count/kills) == 0 {
			processes[random.IntN(len(processes))].restart()
		}
	}

	const confirmed = `SELECT id FROM viewfold.sagas WHERE status = 'completed' ORDER BY id`
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		require.Equal(c, []int{placed}, column[int](c, db["orders"], `SELECT count(*) FROM viewfold.sagas WHERE status IN ('completed', 'compensated')`))
		require.Equal(c, []int{placed}, column[int](c, db["views"], `SELECT count(*) FROM tracking.orders WHERE waiting_for IS NULL`))
	}, patience, tick)
	completed := column[string](t, db["orders"], confirmed)
	assert.Equal(t, completed, column[string](t, db["orders"], `SELECT id FROM orders WHERE status = 'confirmed' ORDER BY id`))
	assert.Equal(t, completed, column[string](t, db["stock"], `SELECT order_id FROM reservations ORDER BY 1`))
	assert.Equal(t, completed, column[string](t, db["payments"], `SELECT order_id FROM charges ORDER BY 1`))
	assert.Equal(t, completed, column[string](t, db["views"], `SELECT id FROM tracking.orders WHERE payment = 'invoiced' ORDER BY id`))
	assert.Equal(t, moneyBefore, column[int64](t, db["payments"], money))
	assert.Equal(t, goodsBefore, column[int64](t, db["stock"], goods))
	assert.Equal(t, column[int64](t, db["payments"], `SELECT sum(cents)::bigint FROM charges`), column[int64](t, db["views"], `SELECT sum(invoiced_cents)::bigint FROM tracking.orders`))
	assert.Empty(t, column[string](t, db["orders"], `SELECT cause FROM viewfold.dead_letters`))
	t.Log(column[string](t, db["orders"], `SELECT count(*) || ' ' || coalesce(cause, 'completed') || ';' FROM viewfold.sagas GROUP BY cause`))
}
