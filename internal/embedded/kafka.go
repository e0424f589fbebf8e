package embedded

import (
	"fmt"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// StartKafka starts an in-process broker that speaks Kafka's protocol. A dir that is not empty
// keeps its data between runs. The options come after the defaults, and so override them.
func StartKafka(dir string, options ...kfake.Opt) (*kfake.Cluster, error) {
	defaults := []kfake.Opt{kfake.NumBrokers(1), kfake.GroupMinSessionTimeout(100 * time.Millisecond)}
	if dir != "" {
		defaults = append(defaults, kfake.DataDir(dir))
	}
	cluster, err := kfake.NewCluster(append(defaults, options...)...)
	if err != nil {
		return nil, fmt.Errorf("start the embedded Kafka broker: %w", err)
	}
	cluster.ControlKey(kmsg.Fetch.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		limitByPartition(cluster, request.(*kmsg.FetchRequest))
		return nil, nil, false
	})
	return cluster, nil
}

// fewPartitions are so few that their own limits bound a response well enough.
const fewPartitions = 16

// limitByPartition puts limits for each partition in place of a fetch's MaxBytes. kfake leaves the
// aborted transactions out of a response that reaches that, and a reader then takes their records for committed.
func limitByPartition(cluster *kfake.Cluster, request *kmsg.FetchRequest) {
	room := int64(request.MaxBytes)
	for _, topic := range request.Topics {
		if len(topic.Partitions) <= fewPartitions {
			request.MaxBytes = math.MaxInt32
			continue
		}
		name := topic.Topic
		if known := cluster.TopicIDInfo(topic.TopicID); known != nil {
			name = known.Topic
		}
		logs := map[int32]*kfake.PartitionInfo{}
		for _, log := range cluster.PartitionInfos(name) {
			logs[log.Partition] = log
		}
		for i := range topic.Partitions {
			p := &topic.Partitions[i]
			// With nothing to read, the fetch waits, and then comes here again as it is.
			if log := logs[p.Partition]; log != nil && log.LastStableOffset > p.FetchOffset {
				p.PartitionMaxBytes, request.MaxBytes = int32(min(int64(p.PartitionMaxBytes), max(room, 0))), math.MaxInt32
				room -= min(int64(p.PartitionMaxBytes), log.NumBytes*(log.LastStableOffset-p.FetchOffset)/max(log.HighWatermark-log.LogStartOffset, 1))
			}
		}
	}
}
