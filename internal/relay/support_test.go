package relay_test

import (
	"context"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/viewfold/viewfold/internal/kafka"
	"github.com/viewfold/viewfold/internal/relay"
	"github.com/viewfold/viewfold/internal/testenv"
)

const patience, tick = time.Minute, 10 * time.Millisecond

func TestMain(m *testing.M) { testenv.Main(m) }

// A rig is an outbox and a topic, with franz-go reading the topic.
type rig struct {
	*testing.T
	logical bool
	url     string
	db      *pgxpool.Pool
	brokers []string
	topic   string
	reader  *kgo.Client
	got     []*kgo.Record
}

// inBothModes runs the modes one after the other. No test here is parallel, since an open
// transaction in any database of the server delays a new slot.
func inBothModes(t *testing.T, test func(*rig)) {
	for name, logical := range map[string]bool{"polling": false, "logical": true} {
		t.Run(name, func(t *testing.T) { test(newRig(t, logical)) })
	}
}

func newRig(t *testing.T, logical bool) *rig {
	t.Helper()
	r := &rig{T: t, logical: logical}
	r.useDatabase(testenv.DatabaseURL(t))
	r.useCluster(testenv.Brokers(t), "max.message.bytes=100000")
	return r
}

func (r *rig) useDatabase(url string) { r.url, r.db = url, testenv.Open(r, url) }

func (r *rig) useCluster(brokers []string, config ...string) {
	r.brokers = brokers
	r.watch(testenv.Topic(r, brokers, "outbox.event.book", 3, config...))
}

func (r *rig) watch(topic string) {
	reader, err := kgo.NewClient(kgo.SeedBrokers(r.brokers...), kgo.ConsumeTopics(topic), kgo.MetadataMinAge(tick), kgo.FetchMaxWait(100*time.Millisecond))
	require.NoError(r, err)
	r.Cleanup(reader.Close)
	r.topic, r.reader, r.got = topic, reader, nil
}

func (r *rig) relay() *relay.Relay {
	client, err := kafka.New(kafka.Config{Brokers: r.brokers})
	require.NoError(r, err)
	r.Cleanup(client.Close)
	return &relay.Relay{DB: r.db, Kafka: client, Log: slog.New(slog.NewTextHandler(r.Output(), nil)), Logical: r.logical, Interval: 20 * time.Millisecond}
}

// launch runs a relay until the test ends or stop is called.
func (r *rig) launch(one *relay.Relay) (stop func()) {
	ctx, cancel := context.WithCancel(r.Context())
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(r, one.Run(ctx)) })
	stop = func() { cancel(); running.Wait() }
	r.Cleanup(stop)
	return stop
}

// start is launch, and in logical mode waits until the log is being followed.
func (r *rig) start(one *relay.Relay) (stop func()) {
	stop = r.launch(one)
	if r.logical {
		r.until(`EXISTS (SELECT FROM pg_replication_slots s JOIN pg_stat_replication ON pid = active_pid WHERE database = current_database() AND state = 'streaming')`)
	}
	return stop
}

func (r *rig) until(condition string, args ...any) {
	r.Helper()
	require.EventuallyWithT(r, func(c *assert.CollectT) {
		var holds bool
		require.NoError(c, r.db.QueryRow(r.Context(), "SELECT "+condition, args...).Scan(&holds))
		require.True(c, holds, condition)
	}, patience, tick)
}

func (r *rig) untilEmpty() { r.Helper(); r.until(`NOT EXISTS (SELECT FROM viewfold.outbox)`) }

func (r *rig) exec(sql string, args ...any) {
	r.Helper()
	_, err := r.db.Exec(r.Context(), sql, args...)
	require.NoError(r, err)
}

// insertRow is what a service in any language would run.
const insertRow = `INSERT INTO viewfold.outbox (id, aggregatetype, aggregateid, type, payload)
	VALUES (gen_random_uuid(), substr($1, length('outbox.event.') + 1), $2, 'BookShelved', $3)`

func (r *rig) insert(key, value string) { r.Helper(); r.exec(insertRow, r.topic, key, []byte(value)) }

// begin inserts a row in a transaction that stays open.
func (r *rig) begin(key, value string) pgx.Tx {
	tx, err := r.db.Begin(r.Context())
	require.NoError(r, err)
	r.Cleanup(func() { _ = tx.Rollback(context.Background()) })
	_, err = tx.Exec(r.Context(), insertRow, r.topic, key, []byte(value))
	require.NoError(r, err)
	return tx
}

// await reads until count distinct events have arrived. It returns each key's values in order,
// without repeats, as a consumer with an inbox would see them.
func (r *rig) await(count int) map[string][]string {
	r.Helper()
	ctx, cancel := context.WithTimeout(r.Context(), patience)
	defer cancel()
	seen, byKey := map[string]bool{}, map[string][]string{}
	for next := 0; ; {
		for ; next < len(r.got); next++ {
			record := r.got[next]
			if id := string(record.Headers[0].Value); !seen[id] {
				seen[id], byKey[string(record.Key)] = true, append(byKey[string(record.Key)], string(record.Value))
			}
		}
		if len(seen) >= count {
			return byKey
		}
		require.NoError(r, ctx.Err(), "%d of %d events arrived", len(seen), count)
		r.got = append(r.got, r.reader.PollFetches(ctx).Records()...)
	}
}

type events = map[string][]string
