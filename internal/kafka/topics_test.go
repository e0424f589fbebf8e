package kafka_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/viewfold/viewfold/internal/kafka"
)

func TestAMistypedTopicIsNamedWithItsNearMissAndNotCreated(t *testing.T) {
	t.Parallel()
	cluster := fakeCluster(t, kfake.AllowAutoTopicCreation(), kfake.SeedTopics(1, "library.books"))
	client := connect(t, kafka.Config{Brokers: cluster.ListenAddrs()})
	_, extentsErr := client.Extents(t.Context(), []string{"library.books", "library.boks"})
	_, retentionErr := client.Retention(t.Context(), "library.boks")
	for _, err := range []error{extentsErr, retentionErr, client.Produce(t.Context(), []kafka.Record{{Topic: "library.boks"}})} {
		require.ErrorAs(t, err, new(*kafka.MissingTopicError))
		require.ErrorContains(t, err, `topic "library.boks" does not exist; did you mean "library.books"?`)
	}
	assert.Nil(t, cluster.TopicInfo("library.boks"))
}

func TestRetentionReadsTheCleanupSettings(t *testing.T) {
	t.Parallel()
	for policy, want := range map[string]kafka.Retention{
		"delete": {Deletes: true}, "compact": {Compacted: true}, "compact,delete": {Compacted: true, Deletes: true},
	} {
		r := newRig(t, 1, map[string]string{"cleanup.policy": policy, "delete.retention.ms": "9223372036854775807", "min.compaction.lag.ms": "60000"})
		got, err := r.client.Retention(t.Context(), r.topic)
		require.NoError(t, err)
		assert.Greater(t, got.DeleteRetention, 100*365*24*time.Hour)
		want.DeleteRetention, want.MinCompactionLag = got.DeleteRetention, time.Minute
		assert.Equal(t, want, got)
	}
}

func TestCreateTopicLeavesAnExistingOneAloneAndReportsABadOne(t *testing.T) {
	t.Parallel()
	r := newRig(t, 2, nil)
	require.NoError(t, r.client.CreateTopic(t.Context(), r.topic, 5, nil))
	assert.Len(t, r.extents(), 2)
	assert.ErrorContains(t, r.client.CreateTopic(t.Context(), r.topic+"-none", 0, nil), "INVALID_PARTITIONS")
}
