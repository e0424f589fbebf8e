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
	// kfake leaves the aborted transactions out of a response that reaches MaxBytes, and a reader
	// then takes their records for committed. The limit for each partition still holds.
	cluster.ControlKey(kmsg.Fetch.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		request.(*kmsg.FetchRequest).MaxBytes = math.MaxInt32
		return nil, nil, false
	})
	return cluster, nil
}
