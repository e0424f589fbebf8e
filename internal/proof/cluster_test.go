//go:build proof

package proof

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/viewfold/viewfold/internal/embedded"
)

// A cluster is Apache Kafka, with nodes that are each a broker and a controller.
type cluster struct {
	t         *testing.T
	classPath string
	brokers   []string
	settings  []string
	nodes     []*process
	admin     *kadm.Client
}

func freeAddress(t *testing.T) string {
	t.Helper()
	port, err := embedded.FreePort(t.Context())
	require.NoError(t, err)
	return fmt.Sprintf("127.0.0.1:%d", port)
}

func startCluster(t *testing.T, size int) *cluster {
	t.Helper()
	jars := run(t, nil, "../../testdata/kafka/fetch-jars.sh", "../../testdata/kafka/pom.xml")
	c := &cluster{t: t, classPath: strings.TrimSpace(string(jars)) + "/*", nodes: make([]*process, size)}
	var controllers, voters []string
	for node := range size {
		c.brokers, controllers = append(c.brokers, freeAddress(t)), append(controllers, freeAddress(t))
		voters = append(voters, fmt.Sprintf("%d@%s", node, controllers[node]))
	}
	var formats []*process
	for node := range size {
		c.settings = append(c.settings, fill(t, "server.properties", map[string]string{
			"node": strconv.Itoa(node), "voters": strings.Join(voters, ","), "broker": c.brokers[node], "controller": controllers[node],
			"dir": t.TempDir(), "replicas": strconv.Itoa(size), "majority": strconv.Itoa(size/2 + 1),
		}))
		formats = append(formats, start(t, nil, jvm(c.classPath, "kafka.tools.StorageTool", "format", "--cluster-id", "dmlld2ZvbGQtdGVzdGluZw", "--config", c.settings[node])...))
	}
	for node, format := range formats {
		require.Zero(t, format.wait(t))
		c.start(node)
	}
	client, err := kgo.NewClient(kgo.SeedBrokers(c.brokers...), kgo.MetadataMinAge(100*time.Millisecond))
	require.NoError(t, err)
	t.Cleanup(client.Close)
	c.admin = kadm.NewClient(client)
	c.awaitWhole()
	return c
}

func (c *cluster) start(node int) {
	c.t.Helper()
	c.nodes[node] = start(c.t, nil, jvm(c.classPath, "kafka.Kafka", c.settings[node])...)
}

// awaitWhole waits until every broker is there and every replica is in sync.
func (c *cluster) awaitWhole() {
	c.t.Helper()
	require.EventuallyWithT(c.t, func(t *assert.CollectT) {
		metadata, err := c.admin.Metadata(c.t.Context())
		require.NoError(t, err)
		require.Len(t, metadata.Brokers, len(c.nodes))
		metadata.Topics.EachPartition(func(p kadm.PartitionDetail) { assert.Len(t, p.ISR, len(p.Replicas)) })
	}, *patience, 300*time.Millisecond)
}

func (c *cluster) createTopics(config map[string]*string, names ...string) {
	c.t.Helper()
	created, err := c.admin.CreateTopics(c.t.Context(), -1, -1, config, names...)
	require.NoError(c.t, err)
	require.NoError(c.t, created.Error())
}
