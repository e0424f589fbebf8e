package kafka_test

import (
	"bytes"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/viewfold/viewfold/internal/kafka"
)

func (r *rig) record(key, value string) kafka.Record {
	return kafka.Record{Topic: r.topic, Key: []byte(key), Value: []byte(value)}
}

func TestFranzGoReadsWhatWasProducedInOrder(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1, nil)
	records := []kafka.Record{
		{Topic: r.topic},
		{Topic: r.topic, Key: []byte{}, Value: []byte{}, Headers: []kafka.Header{{Key: "a"}, {Key: "b", Value: []byte("c")}}},
	}
	for i := range 3000 { // several batches' worth
		records = append(records, kafka.Record{Topic: r.topic, Key: []byte(strconv.Itoa(i)), Value: bytes.Repeat([]byte{byte(i)}, 1000)})
	}
	records = append(records, r.record("", "last"))
	require.NoError(t, r.client.Produce(t.Context(), records))
	assert.Equal(t, records, r.readWithFranzGo("last"))
}

func TestKeysGoWhereJavaSendsThem(t *testing.T) {
	t.Parallel()
	r := newRig(t, 7, nil)
	records := []kafka.Record{r.record("", "")}
	for i := range 300 {
		records = append(records, r.record("é"+strconv.Itoa(i*i*i), ""))
	}
	require.NoError(t, r.client.Produce(t.Context(), records))
	java := kgo.StickyKeyPartitioner(nil).ForTopic(r.topic) // franz-go's port of Java's default
	stored := 0
	for _, from := range r.starts() {
		got, _ := r.drain(from, 1<<20)
		for _, record := range got {
			require.EqualValues(t, java.Partition(&kgo.Record{Key: record.Key}, 7), from.Index)
		}
		stored += len(got)
	}
	assert.Equal(t, len(records), stored)
}

func TestATooLargeRecordHoldsBackItsKeyAlone(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1, map[string]string{"max.message.bytes": "2000"})
	records := []kafka.Record{r.record("a", "early"), r.record("a", string(make([]byte, 3000))), r.record("a", "held")}
	for _, value := range numbers(0, 500) { // together they are too large as well
		records = append(records, r.record("b", value))
	}
	var failed *kafka.ProduceError
	require.ErrorAs(t, r.client.Produce(t.Context(), records), &failed)
	require.ErrorContains(t, failed, "2 of 503 records were not written: refused by Kafka: a record of 3001 bytes")
	require.ErrorIs(t, failed.Causes[1], kafka.ErrRefused)
	require.ErrorIs(t, failed.Causes[2], kafka.ErrHeld)
	got, _ := r.drain(r.starts()[0], 1<<20)
	assert.Equal(t, append([]string{"early"}, numbers(0, 500)...), values(got))
}

func TestProduceFollowsAMovedLeaderAndWaitsForAllReplicas(t *testing.T) {
	t.Parallel()
	r, cluster := fakeRig(t, 1, kfake.NumBrokers(2))
	cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Count: -1, When: func(req kmsg.Request) bool { return req.(*kmsg.ProduceRequest).Acks != -1 }})
	require.NoError(t, r.client.Produce(t.Context(), []kafka.Record{r.record("a", "0")}))
	require.NoError(t, cluster.MoveTopicPartition(r.topic, 0, 1-cluster.LeaderFor(r.topic, 0)))
	require.NoError(t, r.client.Produce(t.Context(), []kafka.Record{r.record("a", "1")}))
	got, _ := r.drain(r.starts()[0], 1<<20)
	assert.Equal(t, numbers(0, 2), values(got))
}

func TestAnOutageOfOnePartitionIsNotARefusalAndSparesTheRest(t *testing.T) {
	t.Parallel()
	r, cluster := fakeRig(t, 2)
	cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Partitions: []int32{0}, Err: kerr.NotEnoughReplicas, Count: -1})
	var records []kafka.Record
	for _, key := range numbers(0, 20) {
		records = append(records, r.record(key, ""))
	}
	var failed *kafka.ProduceError
	require.ErrorAs(t, r.client.Produce(t.Context(), records), &failed)
	require.ErrorIs(t, failed, kerr.NotEnoughReplicas)
	require.NotErrorIs(t, failed, kafka.ErrRefused)
	for i, record := range records {
		assert.Equal(t, record.Partition == 0, failed.Causes[i] != nil)
	}
}
