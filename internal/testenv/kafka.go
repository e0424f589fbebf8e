package testenv

import (
	"context"
	"crypto/rand"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/viewfold/viewfold/internal/embedded"
)

// Brokers returns the cluster that VIEWFOLD_TEST_KAFKA names, which all tests share, or else a
// new [FakeKafka].
func Brokers(t testing.TB) []string {
	t.Helper()
	if brokers := os.Getenv("VIEWFOLD_TEST_KAFKA"); brokers != "" {
		return strings.Split(brokers, ",")
	}
	return FakeKafka(t).ListenAddrs()
}

// FakeKafka returns an in-process cluster of two brokers, for tests that inject faults.
func FakeKafka(t testing.TB, options ...kfake.Opt) *kfake.Cluster {
	t.Helper()
	cluster, err := embedded.StartKafka("", append([]kfake.Opt{kfake.NumBrokers(2)}, options...)...)
	require.NoError(t, err)
	t.Cleanup(cluster.Close)
	return cluster
}

// Topic creates a topic whose name starts with prefix, waits for its leaders, and returns the name.
// Each config is name=value.
func Topic(t testing.TB, brokers []string, prefix string, partitions int, config ...string) string {
	t.Helper()
	client, err := kgo.NewClient(kgo.SeedBrokers(brokers...), kgo.MetadataMinAge(10*time.Millisecond))
	require.NoError(t, err)
	defer client.Close()
	admin := kadm.NewClient(client)

	settings := map[string]*string{}
	for _, setting := range config {
		key, value, ok := strings.Cut(setting, "=")
		require.True(t, ok, "topic config %q is not name=value", setting)
		settings[key] = &value
	}
	name := prefix + "-" + strings.ToLower(rand.Text()[:10])
	_, err = admin.CreateTopic(t.Context(), int32(partitions), 1, settings, name)
	require.NoError(t, err)

	// Apache Kafka answers before the partitions can be used.
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		ends, err := admin.ListEndOffsets(context.Background(), name)
		require.NoError(c, err)
		require.NoError(c, ends.Error())
		require.Len(c, ends[name], partitions)
	}, time.Minute, 10*time.Millisecond)
	return name
}

// Registry returns the URL of a new schema registry.
func Registry(t testing.TB) string {
	t.Helper()
	registry, err := embedded.StartRegistry("")
	require.NoError(t, err)
	t.Cleanup(registry.Close)
	return registry.URL
}
