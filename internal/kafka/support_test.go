package kafka_test

import (
	"context"
	"crypto/rand"
	"log/slog"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/viewfold/viewfold/internal/kafka"
	"github.com/viewfold/viewfold/internal/testenv"
)

const patience, tick = 30 * time.Second, 10 * time.Millisecond

func TestMain(m *testing.M) { testenv.Main(m) }

// A rig is a topic, our client, and franz-go as the independent other side.
type rig struct {
	*testing.T
	client  *kafka.Client
	brokers []string
	topic   string
	admin   *kadm.Client
}

// newRig uses the shared cluster, which is Apache Kafka under make test-kafka.
func newRig(t *testing.T, partitions int, config map[string]string) *rig {
	t.Helper()
	return rigOn(t, testenv.Brokers(t), partitions, config)
}

// fakeRig has a cluster of its own, for tests that break it.
func fakeRig(t *testing.T, partitions int, options ...kfake.Opt) (*rig, *kfake.Cluster) {
	t.Helper()
	cluster := fakeCluster(t, options...)
	return rigOn(t, cluster.ListenAddrs(), partitions, nil), cluster
}

func fakeCluster(t *testing.T, options ...kfake.Opt) *kfake.Cluster {
	t.Helper()
	cluster, err := kfake.NewCluster(options...)
	require.NoError(t, err)
	t.Cleanup(cluster.Close)
	return cluster
}

func connect(t *testing.T, config kafka.Config) *kafka.Client {
	t.Helper()
	client, err := kafka.New(config)
	require.NoError(t, err)
	t.Cleanup(client.Close)
	return client
}

func rigOn(t *testing.T, brokers []string, partitions int, config map[string]string) *rig {
	t.Helper()
	r := &rig{T: t, client: connect(t, kafka.Config{Brokers: brokers}), brokers: brokers, topic: "books-" + rand.Text()}
	r.admin = kadm.NewClient(r.other())
	require.NoError(t, r.client.CreateTopic(t.Context(), r.topic, partitions, config))
	return r
}

func (r *rig) other(options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(r.brokers...), kgo.DefaultProduceTopic(r.topic), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.MetadataMinAge(tick), kgo.ProducerLinger(0),
	}, options...)...)
	require.NoError(r, err)
	r.Cleanup(client.Close)
	return client
}

func (r *rig) write(partition int32, values ...string) {
	r.writeWith(r.other(), partition, values...)
}

func (r *rig) writeWith(producer *kgo.Client, partition int32, values ...string) {
	var records []*kgo.Record
	for _, value := range values {
		records = append(records, &kgo.Record{Partition: partition, Value: []byte(value)})
	}
	require.NoError(r, producer.ProduceSync(r.Context(), records...).FirstErr())
}

// begin writes to partition 0 in a transaction, and returns what ends it.
func (r *rig) begin(values ...string) func(kgo.TransactionEndTry) {
	producer := r.other(kgo.TransactionalID(rand.Text()))
	require.NoError(r, producer.BeginTransaction())
	r.writeWith(producer, 0, values...)
	return func(how kgo.TransactionEndTry) { require.NoError(r, producer.EndTransaction(r.Context(), how)) }
}

func (r *rig) extents() []kafka.Extent {
	extents, err := r.client.Extents(r.Context(), []string{r.topic})
	require.NoError(r, err)
	return extents
}

func (r *rig) awaitEnd(end int64) {
	require.Eventually(r, func() bool { return r.extents()[0].End == end }, patience, tick)
}

func (r *rig) starts() (from []kafka.Position) {
	for _, e := range r.extents() {
		from = append(from, kafka.Position{Partition: e.Partition, TopicID: e.TopicID, Offset: e.Start, Epoch: -1})
	}
	return from
}

// drain reads one partition until a fetch brings nothing.
func (r *rig) drain(at kafka.Position, partitionBytes int) (records []kafka.Record, next kafka.Position) {
	for {
		chunks, err := r.client.Fetch(r.Context(), []kafka.Position{at}, partitionBytes)
		require.NoError(r, err)
		if len(chunks) == 0 {
			return records, at
		}
		require.NoError(r, chunks[0].Err)
		require.Equal(r, at, chunks[0].From)
		records, at = append(records, chunks[0].Records...), chunks[0].Next
	}
}

// loss fetches until the position is reported lost.
func (r *rig) loss(at kafka.Position) (lost *kafka.LostError) {
	var chunks []kafka.Chunk
	require.Eventually(r, func() bool {
		chunks, _ = r.client.Fetch(r.Context(), []kafka.Position{at}, 1<<20)
		return len(chunks) > 0
	}, patience, tick)
	require.Empty(r, chunks[0].Records)
	require.Equal(r, at.Offset, chunks[0].Next.Offset)
	require.ErrorAs(r, chunks[0].Err, &lost)
	return lost
}

func (r *rig) recreate(partitions int) {
	_, err := r.admin.DeleteTopic(r.Context(), r.topic)
	require.NoError(r, err)
	require.Eventually(r, func() bool {
		_, err := connect(r.T, kafka.Config{Brokers: r.brokers}).Extents(r.Context(), []string{r.topic})
		return err != nil
	}, patience, tick)
	require.NoError(r, connect(r.T, kafka.Config{Brokers: r.brokers}).CreateTopic(r.Context(), r.topic, partitions, nil))
}

// background runs fn until the test ends or stop is called, which waits for it.
func (r *rig) background(fn func(context.Context, *slog.Logger)) (stop func()) {
	ctx, cancel := context.WithCancel(r.Context())
	var running sync.WaitGroup
	running.Go(func() { fn(ctx, slog.New(slog.NewTextHandler(r.Output(), nil))) })
	stop = func() { cancel(); running.Wait() }
	r.Cleanup(stop)
	return stop
}

func receive[T any](t *testing.T, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(patience):
		require.FailNow(t, "nothing arrived")
	}
	return value
}

func values(records []kafka.Record) (list []string) {
	for _, r := range records {
		list = append(list, string(r.Value))
	}
	return list
}

func numbers(from, to int) (list []string) {
	for i := from; i < to; i++ {
		list = append(list, strconv.Itoa(i))
	}
	return list
}
