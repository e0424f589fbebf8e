package kafka_test

import (
	"bytes"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/viewfold/viewfold/internal/kafka"
)

func TestFetchAgreesWithFranzGoOnRandomLogs(t *testing.T) {
	t.Parallel()
	codecs := []kgo.CompressionCodec{kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()}
	for seed, stamp := range []string{"CreateTime", "LogAppendTime"} {
		t.Run(stamp, func(t *testing.T) {
			t.Parallel()
			r, random := newRig(t, 1, map[string]string{"message.timestamp.type": stamp}), rand.New(rand.NewPCG(uint64(seed), 7))
			var producers []*kgo.Client
			for i, codec := range codecs {
				producers = append(producers, r.other(kgo.ProducerBatchCompression(codec), kgo.TransactionalID(r.topic+strconv.Itoa(i))))
				require.NoError(t, producers[i].BeginTransaction())
			}
			for range 60 { // the producers' transactions interleave
				producer := producers[random.IntN(len(producers))]
				require.NoError(t, producer.ProduceSync(t.Context(), randomRecords(random)...).FirstErr())
				if random.IntN(3) == 0 {
					require.NoError(t, producer.EndTransaction(t.Context(), random.IntN(2) == 0))
					require.NoError(t, producer.BeginTransaction())
				}
			}
			for _, producer := range producers {
				require.NoError(t, producer.EndTransaction(t.Context(), kgo.TryCommit))
			}
			r.write(0, "last")

			want := r.readWithFranzGo("last")
			require.Greater(t, len(want), 100)
			for _, partitionBytes := range []int{1, 3000, 1 << 20} {
				got, _ := r.drain(r.starts()[0], partitionBytes)
				require.Equal(t, want, got)
			}
			for range 10 {
				i, from := random.IntN(len(want)), r.starts()[0]
				from.Offset = want[i].Offset
				got, _ := r.drain(from, 1<<20)
				require.Equal(t, want[i:], got)
			}
		})
	}
}

func randomRecords(random *rand.Rand) (records []*kgo.Record) {
	field := func() []byte {
		if n := random.IntN(6); n > 0 {
			return bytes.Repeat([]byte{byte(random.Uint32())}, (n-1)*random.IntN(100))
		}
		return nil
	}
	for range 1 + random.IntN(20) {
		record := &kgo.Record{Key: field(), Value: field(), Timestamp: time.Now().Add(-time.Duration(random.IntN(1e12)))}
		for range random.IntN(4) {
			record.Headers = append(record.Headers, kgo.RecordHeader{Key: strconv.Itoa(random.IntN(3)), Value: field()})
		}
		records = append(records, record)
	}
	return records
}

func (r *rig) readWithFranzGo(last string) (records []kafka.Record) {
	consumer := r.other(kgo.ConsumeTopics(r.topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	for len(records) == 0 || string(records[len(records)-1].Value) != last {
		fetches := consumer.PollFetches(r.Context())
		require.NoError(r, fetches.Err())
		for _, got := range fetches.Records() {
			record := kafka.Record{
				Topic: got.Topic, Partition: got.Partition, Epoch: got.LeaderEpoch, Offset: got.Offset,
				Time: got.Timestamp.UnixMilli(), Key: got.Key, Value: got.Value,
			}
			for _, h := range got.Headers {
				record.Headers = append(record.Headers, kafka.Header{Key: h.Key, Value: h.Value})
			}
			records = append(records, record)
		}
	}
	return records
}

func TestAbortedRecordsNeverShowAndTheEndIsReached(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1, nil)
	got, at := r.drain(r.starts()[0], 1<<20)
	assert.Empty(t, got)
	assert.Equal(t, r.extents()[0].End, at.Offset, "an empty topic")

	r.begin("first")(kgo.TryCommit)
	r.begin("aborted")(kgo.TryAbort)
	r.begin("second")(kgo.TryCommit)
	r.awaitEnd(6)
	got, at = r.drain(at, 1<<20)
	assert.Equal(t, []string{"first", "second"}, values(got))
	assert.EqualValues(t, 6, at.Offset, "a topic that ends in a marker")

	r.begin("aborted", "too")(kgo.TryAbort)
	r.awaitEnd(9)
	got, at = r.drain(at, 1)
	assert.Empty(t, got)
	assert.EqualValues(t, 9, at.Offset, "a topic that ends in an aborted batch")
}

func TestAnOpenTransactionHoldsBackTheEnd(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1, nil)
	r.write(0, "before")
	end := r.begin("inside")
	r.write(0, "after")
	got, at := r.drain(r.starts()[0], 1<<20)
	assert.Equal(t, []string{"before"}, values(got))
	assert.EqualValues(t, 1, r.extents()[0].End)

	end(kgo.TryCommit)
	r.awaitEnd(4)
	got, _ = r.drain(at, 1<<20)
	assert.Equal(t, []string{"inside", "after"}, values(got))
}

func TestRetentionPastTheOffsetNamesTheLostRange(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1, nil)
	at := r.starts()[0]
	r.write(0, numbers(0, 10)...)
	_, err := r.admin.DeleteRecords(t.Context(), kadm.Offsets{r.topic: {0: {Topic: r.topic, At: 7}}})
	require.NoError(t, err)

	at.Offset, at.Epoch = 2, 0
	lost := r.loss(at)
	assert.Contains(t, lost.Cause, "removed offsets 2 to 6")
	got, _ := r.drain(lost.Resume, 1<<20)
	assert.Equal(t, numbers(7, 10), values(got))
}

func TestARecreatedTopicIsNoticedThoughItIsLonger(t *testing.T) {
	t.Parallel()
	r := newRig(t, 2, nil)
	r.write(0, numbers(0, 3)...)
	gone := r.starts()[1]
	_, at := r.drain(r.starts()[0], 1<<20)
	r.recreate(1)
	r.write(0, numbers(10, 20)...)

	lost := r.loss(at)
	assert.Contains(t, lost.Cause, "deleted and created again")
	got, _ := r.drain(lost.Resume, 1<<20)
	assert.Equal(t, numbers(10, 20), values(got))
	assert.Contains(t, r.loss(gone).Cause, "deleted and created again", "a partition that the new topic lacks")
}

func TestAnOffsetPastTheEndIsATruncatedLog(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1, nil)
	r.write(0, numbers(0, 3)...)
	_, at := r.drain(r.starts()[0], 1<<20)
	at.Offset = 8
	for _, at.Epoch = range []int32{at.Epoch, -1} {
		lost := r.loss(at)
		assert.Contains(t, lost.Cause, "truncated to offset 3")
		assert.EqualValues(t, 3, lost.Resume.Offset)
	}
}

func TestALogThatWasCutAndRefilledIsNoticedByItsEpoch(t *testing.T) {
	t.Parallel()
	r, cluster := fakeRig(t, 1)
	r.write(0, numbers(0, 9)...)
	at := r.starts()[0]
	at.Offset, at.Epoch = 6, 4
	cluster.ControlKey(int16(kmsg.Fetch), func(req kmsg.Request) (kmsg.Response, error, bool) {
		asked := req.(*kmsg.FetchRequest).Topics[0]
		resp, answer := req.ResponseKind().(*kmsg.FetchResponse), kmsg.NewFetchResponseTopicPartition()
		answer.DivergingEpoch.Epoch, answer.DivergingEpoch.EndOffset = 3, 2
		resp.Topics = []kmsg.FetchResponseTopic{{TopicID: asked.TopicID, Partitions: []kmsg.FetchResponseTopicPartition{answer}}}
		return resp, nil, asked.Partitions[0].LastFetchedEpoch == 4
	})
	assert.EqualValues(t, 2, r.loss(at).Resume.Offset)
}

func TestAPositionWithoutATopicIDLearnsIt(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1, nil)
	r.write(0, "one")
	_, at := r.drain(kafka.Position{Partition: kafka.Partition{Topic: r.topic}}, 1<<20)
	assert.NotZero(t, at.TopicID)
	assert.Equal(t, r.extents()[0].TopicID, at.TopicID)
}

func TestOlderBrokersAreSpokenToInTheirVersions(t *testing.T) {
	t.Parallel()
	for name, versions := range map[string]*kversion.Versions{"2.4": kversion.V2_4_0(), "2.8": kversion.V2_8_0(), "3.5": kversion.V3_5_0()} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, _ := fakeRig(t, 1, kfake.MaxVersions(versions))
			require.NoError(t, r.client.Produce(t.Context(), []kafka.Record{{Topic: r.topic, Value: []byte("old")}}))
			got, _ := r.drain(r.starts()[0], 1<<20)
			assert.Equal(t, []string{"old"}, values(got))
			r.join().await(1)
		})
	}
}

func TestABrokerThatIsTooOldSaysSo(t *testing.T) {
	t.Parallel()
	client := connect(t, kafka.Config{Brokers: fakeCluster(t, kfake.MaxVersions(kversion.V2_0_0())).ListenAddrs()})
	assert.ErrorContains(t, client.CreateTopic(t.Context(), "books", 1, nil), "speaks none of versions 4 to 7 of the CreateTopics request")
}
