package cli_test

import (
	"io"
	"net/http"
	"regexp"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/viewfold/viewfold/examples/shop"
	"github.com/viewfold/viewfold/internal/testenv"
)

func TestAWorkerServesItsMetricsForAsLongAsItRuns(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.sendTraffic(t, 100)
	args := []string{"run", "--views", tempFile(t, "shop.yaml", shop.Definition("")), "--database-url", testenv.EmptyDatabaseURL(t), "--listen"}
	worker := start(t, c.command(t, append(args, "127.0.0.1:0")...))
	worker.awaitOutput(t, "listening")
	address := regexp.MustCompile(`url=http://(\S+)`).FindStringSubmatch(worker.String())[1]
	eventually(t, func(c *assert.CollectT) {
		response, err := http.Get("http://" + address + "/metrics")
		require.NoError(c, err)
		defer response.Body.Close()
		metrics, err := io.ReadAll(response.Body)
		require.NoError(c, err)
		assert.Contains(c, string(metrics), `viewfold_events_total{outcome="applied",projection="shop"} 100`)
		assert.Contains(c, string(metrics), `viewfold_stopped_partitions{projection="shop",role="live",version="1"} 0`)
	})

	assert.Contains(t, c.fails(t, "", append(args, address)...), "give another HOST:PORT")
	require.NoError(t, worker.Process.Signal(syscall.SIGTERM))
	require.NoError(t, worker.Wait(), worker.String())
	c.succeeds(t, "", append(args, "127.0.0.1:0", "--until-caught-up")...)
}
