package monitor_test

import (
	"context"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/viewfold/viewfold/cli/internal/monitor"
	"github.com/viewfold/viewfold/examples/shop"
	"github.com/viewfold/viewfold/internal/kafka"
	"github.com/viewfold/viewfold/internal/testenv"
	"github.com/viewfold/viewfold/projector"
	"github.com/viewfold/viewfold/schema"
	"github.com/viewfold/viewfold/views"
	"github.com/viewfold/viewfold/views/versions"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// markup is text from an event that a careless page would take for HTML.
const markup = `<img src=x onerror=alert(1)>`

// A site is the shop on servers of its own, and a monitor of it.
type site struct {
	*httptest.Server
	env     projector.Env
	config  projector.Config
	cluster *kfake.Cluster
	shop    *views.Projection
	traffic *shop.Traffic
}

func newSite(t *testing.T, partitions int) *site {
	t.Helper()
	s := &site{cluster: testenv.FakeKafka(t)}
	s.config = projector.Config{
		DatabaseURL: testenv.DatabaseURL(t), Kafka: projector.KafkaConfig{Brokers: s.cluster.ListenAddrs()},
		Registry: schema.Config{URL: testenv.Registry(t)}, Log: slog.New(slog.NewTextHandler(t.Output(), nil)),
	}
	s.env, s.Server = watch(t, s.config)
	require.NoError(t, shop.CreateTopics(t.Context(), s.env.Kafka, "", partitions))
	var err error
	s.traffic, err = shop.NewTraffic(t.Context(), s.env.Registry, shop.Options{})
	require.NoError(t, err)
	s.shop, err = shop.Projection("")
	require.NoError(t, err)
	s.send(t, 300)
	require.NoError(t, s.catchUp(t))
	return s
}

func watch(t *testing.T, config projector.Config) (projector.Env, *httptest.Server) {
	t.Helper()
	env, err := projector.Connect(t.Context(), config)
	require.NoError(t, err)
	t.Cleanup(env.Close)
	server := httptest.NewServer(monitor.New(env))
	t.Cleanup(server.Close)
	return env, server
}

func (s *site) send(t *testing.T, n int) {
	t.Helper()
	require.NoError(t, s.traffic.Send(t.Context(), s.env.Kafka, n))
}

func (s *site) catchUp(t *testing.T) error {
	return versions.Run(t.Context(), s.env, []*views.Projection{s.shop}, versions.RunOptions{UntilCaughtUp: true})
}

// work runs a worker until the test ends.
func (s *site) work(t *testing.T) {
	inBackground(t, func(ctx context.Context) error {
		return versions.Run(ctx, s.env, []*views.Projection{s.shop}, versions.RunOptions{})
	})
}

func inBackground(t *testing.T, task func(context.Context) error) {
	ended := make(chan error)
	go func() { ended <- task(t.Context()) }()
	t.Cleanup(func() { assert.NoError(t, <-ended) })
}

// sendBad sends orders whose id is markup. Their keys and their other field are private.
func (s *site) sendBad(t *testing.T, n int) {
	t.Helper()
	writer, err := s.env.Registry.Register(t.Context(), "by-hand", `{"type": "record", "name": "OrderPaid",
		"fields": [{"name": "orderId", "type": "string"}, {"name": "card", "type": "string"}]}`)
	require.NoError(t, err)
	value, err := writer.EncodeJSON([]byte(`{"orderId": "` + markup + `", "card": "private-value"}`))
	require.NoError(t, err)
	records := make([]kafka.Record, n)
	for i := range records {
		records[i] = kafka.Record{Topic: shop.OrdersTopic, Key: []byte("private-key"), Value: value,
			Headers: []kafka.Header{{Key: "id", Value: []byte("private-header")}}}
	}
	require.NoError(t, s.env.Kafka.Produce(t.Context(), records))
}

// silentServer returns the address of a listener that lets clients connect, and never answers.
func silentServer(t *testing.T) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return listener.Addr().String()
}

func get(t require.TestingT, url string, status int) string {
	response, err := http.Get(url)
	require.NoError(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	require.Equal(t, status, response.StatusCode, string(body))
	return string(body)
}

func eventually(t *testing.T, check func(*assert.CollectT)) {
	t.Helper()
	require.EventuallyWithT(t, check, time.Minute, 100*time.Millisecond)
}
