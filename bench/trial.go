package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/viewfold/viewfold/examples/shop"
	"github.com/viewfold/viewfold/internal/embedded"
	"github.com/viewfold/viewfold/internal/kafka"
	"github.com/viewfold/viewfold/schema"
)

const partitions = 4

// Every contender gets the same server, and its commits wait for the disk.
var postgresSettings = []string{
	"fsync=on", "synchronous_commit=on", "shared_buffers=1GB", "min_wal_size=8GB", "max_wal_size=8GB",
	"maintenance_work_mem=256MB", "track_commit_timestamp=on",
}

// trial is one benchmark's settings, and servers of its own.
type trial struct {
	*lineUp
	programs         string
	size, runs       int
	duration, length time.Duration

	postgres             *embedded.Postgres
	kafka                *kafka.Client
	registry             *schema.Registry
	brokers, registryURL string
	// prefix keeps the topics apart from those of earlier runs on the same cluster.
	prefix, dir string
	heats       int
	closers     []func()
}

func (t *trial) start(ctx context.Context) (err error) {
	t.prefix = strings.ToLower(rand.Text()[:6]) + "."
	if t.dir, err = os.MkdirTemp("", "viewfold-bench-"); err != nil {
		return err
	}
	t.onClose(func() { _ = os.RemoveAll(t.dir) })
	if t.postgres, err = embedded.StartPostgres(ctx, embedded.PostgresConfig{Settings: postgresSettings}); err != nil {
		return err
	}
	t.onClose(t.postgres.Close)
	if err := t.makeLogFiles(ctx); err != nil {
		return err
	}

	broker := "the Kafka of VIEWFOLD_TEST_KAFKA"
	if t.brokers = os.Getenv("VIEWFOLD_TEST_KAFKA"); t.brokers == "" {
		cluster, err := embedded.StartKafka("")
		if err != nil {
			return err
		}
		t.onClose(cluster.Close)
		t.brokers, broker = cluster.ListenAddrs()[0], "the embedded broker"
	}
	if t.kafka, err = kafka.New(kafka.Config{Brokers: strings.Split(t.brokers, ",")}); err != nil {
		return err
	}
	t.onClose(t.kafka.Close)

	registry, err := embedded.StartRegistry("")
	if err != nil {
		return err
	}
	t.onClose(registry.Close)
	t.registryURL = registry.URL
	if t.registry, err = schema.NewRegistry(schema.Config{URL: registry.URL}); err != nil {
		return err
	}
	version, err := selectOne[string](ctx, t, "postgres", "SELECT split_part(version(), ' ', 2)")
	fmt.Printf("%d cores, PostgreSQL %s with fsync, %s\n", runtime.NumCPU(), version, broker)
	return err
}

// makeLogFiles gives the server WAL files to reuse, as one that has run for a while has. To make
// one stalls a commit for some 40 ms, and the contender that comes first would pay for them all.
func (t *trial) makeLogFiles(ctx context.Context) error {
	files := min(t.size/2500, 400) // of 16 MB: room for a few rounds of any contender
	return t.admin(ctx, fmt.Sprintf(`DO $$ BEGIN FOR i IN 1..%d LOOP
		PERFORM pg_logical_emit_message(false, '', ''), pg_switch_wal(); END LOOP; END $$`, files), "CHECKPOINT")
}

func (t *trial) onClose(closer func()) { t.closers = append(t.closers, closer) }

func (t *trial) close() {
	for _, closer := range slices.Backward(t.closers) {
		closer()
	}
}

func (t *trial) write(name, text string) (path string, err error) {
	path = filepath.Join(t.dir, name)
	return path, os.WriteFile(path, []byte(text), 0o600)
}

// shopOptions put an order's events some ten thousand records apart, so a batch cannot simply fold them all into one row.
func shopOptions(prefix string, events int) shop.Options {
	return shop.Options{Seed: 1, Prefix: prefix, Products: 1000, Open: min(3000, 1+events/100)}
}

// openShop creates the shop's topics, and returns their traffic and the path of shop.yaml.
func (t *trial) openShop(ctx context.Context) (traffic *shop.Traffic, definition string, err error) {
	if err := shop.CreateTopics(ctx, t.kafka, t.prefix, partitions); err != nil {
		return nil, "", err
	}
	if traffic, err = shop.NewTraffic(ctx, t.registry, shopOptions(t.prefix, t.size)); err != nil {
		return nil, "", err
	}
	definition, err = t.write("shop.yaml", shop.Definition(t.prefix))
	return traffic, definition, err
}

// admin runs statements in the database postgres.
func (t *trial) admin(ctx context.Context, statements ...string) error {
	for _, sql := range statements {
		if _, err := selectAll(ctx, t, "postgres", sql, pgx.RowToMap); err != nil {
			return err
		}
	}
	return nil
}

func selectAll[T any](ctx context.Context, t *trial, database, sql string, scan pgx.RowToFunc[T], args ...any) ([]T, error) {
	conn, err := pgx.Connect(ctx, t.postgres.URL(database))
	if err != nil {
		return nil, err
	}
	defer conn.Close(ctx)
	rows, _ := conn.Query(ctx, sql, args...)
	return pgx.CollectRows(rows, scan)
}

func selectOne[T any](ctx context.Context, t *trial, database, sql string, args ...any) (value T, err error) {
	values, err := selectAll(ctx, t, database, sql, pgx.RowTo[T], args...)
	if err != nil {
		return value, err
	}
	if len(values) != 1 {
		return value, fmt.Errorf("%d rows from %s", len(values), sql)
	}
	return values[0], nil
}
