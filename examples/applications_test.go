package examples_test

import (
	"bytes"
	"encoding/json"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/viewfold/viewfold/internal/testenv"
	"github.com/viewfold/viewfold/projector"
	"github.com/viewfold/viewfold/query"
	"github.com/viewfold/viewfold/schema"
	"github.com/viewfold/viewfold/views"
	"github.com/viewfold/viewfold/views/versions"
)

const acmeKey = "the-key-of-the-tenant-acme"

func TestMain(m *testing.M) { testenv.Main(m) }

func TestApplicationsAnswerTheirQueriesLiveAndRebuilt(t *testing.T) {
	for _, name := range []string{"parcels", "billing", "helpdesk"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx := t.Context()
			config := projector.Config{
				DatabaseURL: testenv.DatabaseURL(t), Kafka: projector.KafkaConfig{Brokers: testenv.FakeKafka(t).ListenAddrs()},
				Registry: schema.Config{URL: testenv.Registry(t)}, Log: slog.New(slog.NewTextHandler(t.Output(), nil)),
			}
			env, err := projector.Connect(ctx, config)
			require.NoError(t, err)
			defer env.Close()
			projections, err := views.Load(name)
			require.NoError(t, err)
			catchUp := func() {
				require.NoError(t, versions.Run(ctx, env, projections, versions.RunOptions{UntilCaughtUp: true}))
			}

			// The views go live while they are empty, so that the events take the live path.
			for _, topic := range projections[0].TopicNames() {
				require.NoError(t, env.Kafka.CreateTopic(ctx, topic, 3, map[string]string{"retention.ms": "-1"}))
			}
			catchUp()
			for _, topic := range projections[0].TopicNames() {
				produce(t, config, topic, filepath.Join(name, "topics", topic))
			}
			catchUp()
			ask(t, config, name)

			problems, err := versions.Check(ctx, env, projections[0], nil)
			require.NoError(t, err)
			assert.Empty(t, problems)

			_, err = versions.Rebuild(ctx, env, name, projections, versions.RebuildOptions{})
			require.NoError(t, err)
			ask(t, config, name)
		})
	}
}

func produce(t *testing.T, config projector.Config, topic, files string) {
	cmd := exec.CommandContext(t.Context(), testenv.Binary(t, "cmd/projector"), "produce", topic, files+".jsonl", "--schema", files+".avsc", "--records")
	cmd.Env = []string{"KAFKA_BROKERS=" + strings.Join(config.Kafka.Brokers, ","), "SCHEMA_REGISTRY_URL=" + config.Registry.URL}
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, string(output))
}

// ask compares the answer to each of an application's queries with the file beside it.
func ask(t *testing.T, config projector.Config, name string) {
	api, err := query.New(t.Context(), query.Config{
		DatabaseURL: config.DatabaseURL, Logger: config.Log, Auth: query.Auth{APIKeys: map[string]map[string]any{acmeKey: {"tenant": "acme"}}},
	})
	require.NoError(t, err)
	defer api.Close()
	files, err := filepath.Glob(filepath.Join(name, "queries", "*.graphql"))
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for _, file := range files {
		text, err := os.ReadFile(file)
		require.NoError(t, err)
		want, err := os.ReadFile(strings.TrimSuffix(file, "graphql") + "json")
		require.NoError(t, err)
		body, err := json.Marshal(map[string]string{"query": string(text)})
		require.NoError(t, err)
		request, answer := httptest.NewRequest(http.MethodPost, "http://localhost/graphql", bytes.NewReader(body)), httptest.NewRecorder()
		request.Header.Set("Content-Type", "application/json")
		request.Header.Set("Authorization", "Bearer "+acmeKey)
		api.ServeHTTP(answer, request)
		assert.JSONEq(t, string(want), answer.Body.String(), file)
	}
}
