//go:build apachekafka

package kafka_test

import (
	"crypto/tls"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/viewfold/viewfold/internal/kafka"
)

func apacheRig(t *testing.T, config map[string]string) *rig {
	t.Helper()
	require.NotEmpty(t, os.Getenv("VIEWFOLD_TEST_KAFKA"), "run this under testdata/kafka/with-kafka.sh")
	return newRig(t, 1, config)
}

func TestAbortedRecordsNeverShowOnApacheKafkaFromAnyOffset(t *testing.T) {
	t.Parallel()
	r := apacheRig(t, nil)
	long := r.begin("aborted early")
	r.begin("first")(kgo.TryCommit)
	r.begin("aborted", "aborted too")(kgo.TryAbort)
	r.write(0, "second")
	long(kgo.TryAbort)
	r.awaitEnd(8)

	all, _ := r.drain(r.starts()[0], 1<<20)
	require.Equal(t, []string{"first", "second"}, values(all))
	for from := r.starts()[0]; from.Offset <= 8; from.Offset++ {
		got, at := r.drain(from, 1)
		assert.Equal(t, values(slices.DeleteFunc(slices.Clone(all), func(r kafka.Record) bool { return r.Offset < from.Offset })), values(got))
		assert.EqualValues(t, 8, at.Offset)
	}
}

func TestAReallyCompactedTopicIsReadToItsEnd(t *testing.T) {
	t.Parallel()
	r := apacheRig(t, map[string]string{"cleanup.policy": "compact", "segment.ms": "1", "min.cleanable.dirty.ratio": "0", "delete.retention.ms": "0"})
	producer, stamp := r.other(kgo.ProducerLinger(time.Minute)), time.Now().Add(-time.Hour)
	// Each batch is stamped later than the one before, so it starts a segment and frees that one for the cleaner.
	batch := func(keys ...string) {
		var records []*kgo.Record
		stamp = stamp.Add(time.Second)
		for _, key := range keys {
			records = append(records, &kgo.Record{Key: []byte(key), Value: []byte(key), Timestamp: stamp})
		}
		require.NoError(t, producer.ProduceSync(t.Context(), records...).FirstErr())
	}
	var want []string
	for i := range 10 {
		batch("gone", "gone")
		batch("kept"+strconv.Itoa(i), "gone", "gone") // compaction takes this batch's tail
		want = append(want, "kept"+strconv.Itoa(i))
	}
	batch("gone")
	batch("last")
	want = append(want, "gone", "last")

	require.Eventually(t, func() bool {
		got, _ := r.drain(r.starts()[0], 1<<20)
		return slices.Equal(want, values(got))
	}, patience, 10*tick)
	end := r.extents()[0].End
	for from := r.starts()[0]; from.Offset < end; from.Offset++ {
		got, at := r.drain(from, 1)
		require.Equal(t, want[len(want)-len(got):], values(got))
		require.Equal(t, end, at.Offset, "from offset %d", from.Offset)
	}
	r.follow().await(0, want)
}

func TestALogThatNeverHadTheEpochIsAReplacedOne(t *testing.T) {
	t.Parallel()
	r := apacheRig(t, nil)
	r.write(0, numbers(0, 9)...)
	at := r.starts()[0]
	at.Offset, at.Epoch = 6, 4
	assert.Regexp(t, "replaced|truncated", r.loss(at).Cause)
}

func TestAPlainBrokerSaysThatItTakesNoTLSAndNoLogin(t *testing.T) {
	t.Parallel()
	brokers := apacheRig(t, nil).brokers
	assert.Contains(t, failure(t, kafka.Config{Brokers: brokers, TLS: &tls.Config{}}), "does not speak TLS")
	assert.Contains(t, failure(t, kafka.Config{Brokers: brokers, Mechanism: "PLAIN", Username: "ada", Password: "right"}), "takes no SASL login")
}
