package projector

import (
	"cmp"
	"context"
	"log/slog"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/viewfold/viewfold/internal/kafka"
	"github.com/viewfold/viewfold/internal/postgres"
	"github.com/viewfold/viewfold/schema"
)

// Env holds a process's connections. Make one with [Connect].
type Env struct {
	DB       *pgxpool.Pool
	Kafka    *kafka.Client
	Registry *schema.Registry
	Log      *slog.Logger
}

// KafkaConfig holds Brokers and, where the cluster needs them, TLS, and a SASL Mechanism with its
// Username and Password.
type KafkaConfig = kafka.Config

// Config says where the three servers are.
type Config struct {
	DatabaseURL string
	Kafka       KafkaConfig
	// Registry keeps its schemas in the database of DatabaseURL.
	Registry schema.Config
	// Log defaults to slog's default.
	Log *slog.Logger
}

// Connect checks the configuration. The servers are dialled on first use.
func Connect(ctx context.Context, config Config) (env Env, err error) {
	env.Log = cmp.Or(config.Log, slog.Default())
	if env.DB, err = postgres.Open(ctx, config.DatabaseURL); err != nil {
		return Env{}, err
	}
	config.Registry.DB = env.DB
	if env.Registry, err = schema.NewRegistry(config.Registry); err == nil {
		env.Kafka, err = kafka.New(config.Kafka)
	}
	if err != nil {
		env.DB.Close()
		return Env{}, err
	}
	return env, nil
}

// Close drops the connections.
func (env Env) Close() {
	env.Kafka.Close()
	env.DB.Close()
}
