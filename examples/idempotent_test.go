package examples_test

import (
	"context"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/viewfold/viewfold/internal/kafka"
	"github.com/viewfold/viewfold/internal/testenv"
	"github.com/viewfold/viewfold/projector"
	"github.com/viewfold/viewfold/schema"
)

type Posted struct{ Text string }

// archive is the consumer of docs/go.md.
var archive = projector.Idempotent{
	Name:   "archive",
	Topics: []projector.Subscription{{Topic: "posts", EventID: "$header.id"}},
	Handle: func(ctx context.Context, tx pgx.Tx, events []*projector.Message) error {
		for _, m := range events {
			var e Posted
			if err := m.Decode(ctx, &e); err != nil {
				return err
			}
			if _, err := tx.Exec(ctx, `INSERT INTO posts (body) VALUES ($1)`, e.Text); err != nil {
				return err
			}
		}
		return nil
	},
}

func TestTheArchiveStoresEachPostOnce(t *testing.T) {
	t.Parallel()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	env, err := projector.Connect(ctx, projector.Config{
		DatabaseURL: testenv.DatabaseURL(t),
		Kafka:       projector.KafkaConfig{Brokers: testenv.FakeKafka(t).ListenAddrs()},
		Registry:    schema.Config{URL: testenv.Registry(t)},
	})
	require.NoError(t, err)
	defer env.Close()
	_, err = env.DB.Exec(ctx, `CREATE TABLE posts (body text)`)
	require.NoError(t, err)
	require.NoError(t, env.Kafka.CreateTopic(ctx, "posts", 1, nil))
	writer, err := env.Registry.Register(ctx, "posts-value", `{"type": "record", "name": "Posted", "fields": [{"name": "text", "type": "string"}]}`)
	require.NoError(t, err)
	for _, text := range []string{"a", "a", "b"} {
		value, err := writer.Encode(Posted{text})
		require.NoError(t, err)
		require.NoError(t, env.Kafka.Produce(ctx, []kafka.Record{{Topic: "posts", Value: value, Headers: []kafka.Header{{Key: "id", Value: []byte(text)}}}}))
	}

	done := make(chan error, 1)
	go func() { done <- archive.Run(ctx, env) }()
	assert.EventuallyWithT(t, func(c *assert.CollectT) {
		var bodies []string
		require.NoError(c, env.DB.QueryRow(ctx, `SELECT array_agg(body ORDER BY body) FROM posts`).Scan(&bodies))
		assert.Equal(c, []string{"a", "b"}, bodies)
	}, time.Minute, 20*time.Millisecond)
	stop()
	assert.NoError(t, <-done)
}
