package relay_test

import (
	"crypto/rand"
	mathrand "math/rand/v2"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/viewfold/viewfold/internal/embedded"
	"github.com/viewfold/viewfold/internal/relay"
	"github.com/viewfold/viewfold/internal/testenv"
)

func TestARowBecomesTheRecordThatDebeziumsRouterMakes(t *testing.T) {
	inBothModes(t, func(r *rig) {
		const id = "0b0e7a52-4c3f-4a55-9d0c-1f2f3a4b5c6d"
		r.start(r.relay())
		r.exec(`INSERT INTO viewfold.outbox (id, aggregatetype, aggregateid, type, payload, topic, headers) VALUES
			($1, 'other', 'böök', 'BookShelved', '\x00ff', $2, '{"trace": "abc", "n": 1, "none": null, "id": "forged"}'),
			(DEFAULT, 'other', 'böök', 'BookEmptied', '', $2, NULL), (DEFAULT, 'other', 'böök', 'BookErased', NULL, $2, '{}')`, id, r.topic)
		r.await(3)
		assert.Equal(r, "böök", string(r.got[0].Key))
		assert.Equal(r, [][]byte{{0, 255}, {}, nil}, [][]byte{r.got[0].Value, r.got[1].Value, r.got[2].Value})
		assert.Equal(r, []kgo.RecordHeader{
			{Key: "id", Value: []byte(id)}, {Key: "type", Value: []byte("BookShelved")},
			{Key: "n", Value: []byte("1")}, {Key: "none"}, {Key: "trace", Value: []byte("abc")},
		}, r.got[0].Headers)
		r.untilEmpty()
	})
}

func TestALateCommitIsNotLostAndALateRollbackStallsNothing(t *testing.T) {
	inBothModes(t, func(r *rig) {
		r.start(r.relay())
		late, never := r.begin("a", "late"), r.begin("b", "never")
		r.insert("c", "prompt")
		assert.Equal(r, events{"c": {"prompt"}}, r.await(1))
		require.NoError(r, never.Rollback(r.Context()))
		require.NoError(r, late.Commit(r.Context()))
		r.insert("a", "next")
		assert.Equal(r, events{"a": {"late", "next"}, "c": {"prompt"}}, r.await(3))
		r.untilEmpty()
	})
}

func TestATransactionThatIsOpenAtTheStartStallsNothing(t *testing.T) {
	inBothModes(t, func(r *rig) {
		late := r.begin("a", "late")
		r.insert("b", "before")
		r.launch(r.relay())
		r.insert("b", "after")
		r.await(2)
		require.NoError(r, late.Commit(r.Context()))
		r.insert("a", "next")
		assert.Equal(r, events{"a": {"late", "next"}, "b": {"before", "after"}}, r.await(4))
	})
}

func TestATooLargeRowHoldsItsKeyAloneUntilItIsMendedOrDeleted(t *testing.T) {
	for remedy, want := range map[string][]string{
		`UPDATE viewfold.outbox SET payload = 'small' WHERE error IS NOT NULL`: {"small", "2", "3", "4"},
		`DELETE FROM viewfold.outbox WHERE error IS NOT NULL`:                  {"2", "3", "4"},
	} {
		inBothModes(t, func(r *rig) {
			r.start(r.relay())
			key := strings.Repeat(rand.Text(), 400) // too long for an index
			tx := r.begin(key, strings.Repeat("x", 200_000))
			_, err := tx.Exec(r.Context(), insertRow, r.topic, key, []byte("2"))
			require.NoError(r, err)
			require.NoError(r, tx.Commit(r.Context()))
			r.until(`count(*) = 2 FROM viewfold.outbox WHERE held`)
			r.insert(key, "3")
			r.insert("other", "goes on")
			assert.Equal(r, events{"other": {"goes on"}}, r.await(1))
			r.until(`bool_and(held) FROM viewfold.outbox`)

			status, err := relay.ReadStatus(r.Context(), r.db)
			require.NoError(r, err)
			assert.EqualValues(r, 3, status.Held)
			assert.Positive(r, status.Lag)
			assert.Contains(r, status.Refusal, "MESSAGE_TOO_LARGE")

			r.exec(remedy)
			r.insert(key, "4")
			assert.Equal(r, want, r.await(len(want) + 1)[key])
			r.untilEmpty()
		})
	}
}

func TestRowsForAMissingOrImpossibleTopicWaitAndOthersGoOn(t *testing.T) {
	inBothModes(t, func(r *rig) {
		r.useCluster(testenv.FakeKafka(r).ListenAddrs())
		one := r.relay()
		r.start(one)
		r.exec(insertRow, "outbox.event.no such thing", "a", []byte("impossible"))
		r.exec(insertRow, "outbox.event.later", "a", []byte("1"))
		r.exec(insertRow, "outbox.event.later", "a", []byte("2"))
		r.insert("a", "same key, other topic")
		r.await(1)
		r.until(`bool_or(error LIKE '%cannot be a topic%') AND bool_or(error LIKE '%"outbox.event.later" does not exist%') FROM viewfold.outbox`)
		require.NoError(r, one.Kafka.CreateTopic(r.Context(), "outbox.event.later", 1, nil))
		r.watch("outbox.event.later")
		assert.Equal(r, events{"a": {"1", "2"}}, r.await(2))
	})
}

func TestAMissingTopicIsCreatedWhereTheClusterAllowsIt(t *testing.T) {
	inBothModes(t, func(r *rig) {
		r.useCluster(testenv.FakeKafka(r, kfake.AllowAutoTopicCreation()).ListenAddrs())
		r.start(r.relay())
		r.watch("outbox.event.new")
		r.insert("a", "first")
		assert.Equal(r, events{"a": {"first"}}, r.await(1))
	})
}

func TestNewRowsWakeTheRelayWithoutAPoll(t *testing.T) {
	inBothModes(t, func(r *rig) {
		one := r.relay()
		one.Interval = time.Hour
		r.start(one)
		for n := range 20 {
			r.insert("a", strconv.Itoa(n))
			r.await(n + 1)
		}
	})
}

func TestABacklogLargerThanABatchArrivesInOrderAndOnce(t *testing.T) {
	inBothModes(t, func(r *rig) {
		const fill = `INSERT INTO viewfold.outbox (aggregatetype, aggregateid, type, payload, topic)
			SELECT 'book', n % 7, 'BookShelved', convert_to(n::text || repeat(' ', CASE WHEN n % 12000 < 300 THEN 70000 ELSE 0 END), 'UTF8'), $1
			FROM generate_series($2::int, $2 + 11999) n`
		r.exec(fill, r.topic, 0)
		r.start(r.relay())
		r.await(12_000)
		r.exec(fill, r.topic, 12_000)
		for key, values := range r.await(24_000) {
			first, _ := strconv.Atoi(key)
			for i, value := range values {
				require.Equal(r, strconv.Itoa(first+7*i), strings.TrimSpace(value))
			}
		}
		assert.Len(r, r.got, 24_000)
	})
}

func TestAKeyGoesWhereJavasProducerSendsIt(t *testing.T) {
	inBothModes(t, func(r *rig) {
		r.start(r.relay())
		r.exec(`INSERT INTO viewfold.outbox (aggregatetype, aggregateid, type, topic) SELECT 'book', repeat('é', n % 5) || n, 'Gone', $1 FROM generate_series(1, 200) n`, r.topic)
		r.await(200)
		java := kgo.StickyKeyPartitioner(nil).ForTopic(r.topic)
		for _, record := range r.got {
			assert.EqualValues(r, java.Partition(record, 3), record.Partition, "key %s", record.Key)
		}
	})
}

func TestNewRowsArePublishedAfterARestoreIntoANewCluster(t *testing.T) {
	inBothModes(t, func(r *rig) {
		stop := r.start(r.relay())
		r.insert("a", "sent")
		r.untilEmpty()
		stop()
		r.insert("a", "dumped")
		dump, err := exec.CommandContext(r.Context(), "pg_dump", r.url).Output()
		require.NoError(r, err)

		server, err := embedded.StartPostgres(r.Context(), embedded.PostgresConfig{})
		require.NoError(r, err)
		r.Cleanup(server.Close)
		restore := exec.CommandContext(r.Context(), "psql", "--set=ON_ERROR_STOP=1", server.URL("postgres"))
		restore.Stdin = strings.NewReader(string(dump))
		output, err := restore.CombinedOutput()
		require.NoError(r, err, string(output))

		r.useDatabase(server.URL("postgres"))
		r.start(r.relay())
		r.insert("a", "new")
		assert.Equal(r, events{"a": {"sent", "dumped", "new"}}, r.await(3))
	})
}

func TestEachKeyKeepsItsOrderWhileRelaysComeAndGoAndKafkaFails(t *testing.T) {
	inBothModes(t, func(r *rig) {
		const keys, writers, each = 5, 4, 150
		cluster := testenv.FakeKafka(r)
		r.useCluster(cluster.ListenAddrs())
		var requests atomic.Int64
		cluster.ControlKey(kmsg.Produce.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
			cluster.KeepControl()
			return nil, kerr.BrokerNotAvailable, requests.Add(1)%13 == 0
		})
		r.exec(`CREATE TABLE counters AS SELECT n::text AS key, 0 AS value FROM generate_series(0, ` + strconv.Itoa(keys-1) + `) n`)
		stops := []func(){r.start(r.relay()), r.launch(r.relay()), r.launch(r.relay())}

		var writing sync.WaitGroup
		for w := range writers {
			writing.Go(func() {
				random := mathrand.New(mathrand.NewPCG(1, uint64(w)))
				for range each {
					assert.NoError(r, pgx.BeginFunc(r.Context(), r.db, func(tx pgx.Tx) error {
						key, value := strconv.Itoa(random.IntN(keys)), ""
						if err := tx.QueryRow(r.Context(), `UPDATE counters SET value = value + 1 WHERE key = $1 RETURNING value::text`, key).Scan(&value); err != nil {
							return err
						}
						_, err := tx.Exec(r.Context(), insertRow, r.topic, key, []byte(value))
						time.Sleep(time.Duration(random.IntN(8)) * time.Millisecond)
						return err
					}))
				}
			})
		}
		for n := range 12 {
			r.await(n * writers * each / 12)
			stops[n%3]()
			stops[n%3] = r.launch(r.relay())
		}
		writing.Wait()
		for key, values := range r.await(writers * each) {
			for i, value := range values {
				require.Equal(r, strconv.Itoa(i+1), value, "key %s", key)
			}
		}
		r.untilEmpty()
	})
}

func TestManyHeldRowsHoldUpNoOtherKeyAndFollowInOrder(t *testing.T) {
	inBothModes(t, func(r *rig) {
		const behind = 12_000
		r.start(r.relay())
		r.insert("a", strings.Repeat("x", 200_000))
		r.exec(`INSERT INTO viewfold.outbox (aggregatetype, aggregateid, type, payload, topic)
			SELECT 'book', 'a', 'BookShelved', convert_to(n::text, 'UTF8'), $1 FROM generate_series(1, $2::int) n`, r.topic, behind)
		r.insert("b", "goes on")
		assert.Equal(r, events{"b": {"goes on"}}, r.await(1))
		r.exec(`DELETE FROM viewfold.outbox WHERE error IS NOT NULL`)
		r.insert("a", strconv.Itoa(behind+1))
		for i, value := range r.await(behind + 2)["a"] {
			require.Equal(r, strconv.Itoa(i+1), value)
		}
	})
}
