package main

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/viewfold/viewfold/internal/postgres"
	"github.com/viewfold/viewfold/internal/retry"
	"github.com/viewfold/viewfold/migrations"
)

const (
	// relayPace is the time between the single-row transactions whose delay is measured.
	relayPace  = 5 * time.Millisecond
	relayLimit = 15 * time.Minute
	// A payload is the row's number and 192 bytes more. There are 10,000 keys.
	insertOutboxRows = `INSERT INTO viewfold.outbox (aggregatetype, aggregateid, type, payload)
		SELECT $1, n % 10000, 'OrderPlaced', int8send(n) || convert_to(repeat(md5(n::text), 6), 'UTF8') FROM generate_series($2::bigint, $3::bigint - 1) n`
)

// relay gives each contender the same rows, in a database and a topic of its own.
func (t *trial) relay(ctx context.Context) error {
	debezium, err := t.debezium(ctx)
	if err != nil {
		return err
	}
	rows, base := []string{"relay\tevents/s\tagainst Debezium\tcommit to Kafka, median ms\tp99 ms"}, 0.0
	for _, c := range []struct {
		name    string
		command []string
	}{{"debezium", debezium}, {"polling", t.program("projector", "relay")}, {"logical", t.program("projector", "relay", "--mode", "logical")}} {
		rate, delays, err := t.relayWith(ctx, c.name, c.command)
		if err != nil {
			return fmt.Errorf("%s: %w", c.name, err)
		}
		if base == 0 {
			base = rate
		}
		rows = append(rows, fmt.Sprintf("%s\t%.0f\t%.2fx\t%.1f\t%.1f", c.name, rate, rate/base, milliseconds(median(delays)), milliseconds(quantile(delays, 0.99))))
	}
	table(rows...)
	return nil
}

// debezium returns the command that runs Kafka Connect on the database debezium.
func (t *trial) debezium(ctx context.Context) ([]string, error) {
	fetch := exec.CommandContext(ctx, "../testdata/kafka/fetch-jars.sh", "debezium/pom.xml")
	fetch.Stderr = os.Stderr
	jars, err := fetch.Output()
	if err != nil {
		return nil, fmt.Errorf("fetch Debezium, which needs Java 17 and Maven: %w", err)
	}
	address, err := url.Parse(t.postgres.URL("debezium"))
	if err != nil {
		return nil, err
	}
	password, _ := address.User.Password()
	values := map[string]string{"brokers": t.brokers, "dir": t.dir, "port": address.Port(), "password": password, "database": "debezium"}
	command := []string{"java", "-Xmx1g", "-XX:+UseParallelGC", "-Dorg.slf4j.simpleLogger.defaultLogLevel=error",
		"-cp", strings.TrimSpace(string(jars)) + "/*", "org.apache.kafka.connect.cli.ConnectStandalone"}
	for _, name := range []string{"worker.properties", "connector.properties"} {
		text, err := os.ReadFile(filepath.Join("debezium", name))
		if err != nil {
			return nil, err
		}
		path, err := t.write(name, os.Expand(string(text), func(key string) string { return values[key] }))
		if err != nil {
			return nil, err
		}
		command = append(command, path)
	}
	return command, nil
}

// A relayRun is one contender's outbox, process and topic.
type relayRun struct {
	*trial
	db        *pgxpool.Pool
	aggregate string
	process   *os.Process
	reader    *kgo.Client
	// written and read count the rows.
	written, read int64
	// last holds the number of each key's latest record.
	last map[string]int64
}

func (t *trial) relayWith(ctx context.Context, name string, command []string) (rate float64, delays []time.Duration, err error) {
	ctx, cancel := context.WithTimeout(ctx, relayLimit)
	defer cancel()
	r := &relayRun{trial: t, aggregate: t.prefix + name, last: map[string]int64{}}
	if err := errors.Join(t.admin(ctx, "CREATE DATABASE "+name), t.kafka.CreateTopic(ctx, r.topic(), partitions, nil)); err != nil {
		return 0, nil, err
	}
	if r.db, err = postgres.Open(ctx, t.postgres.URL(name)); err != nil {
		return 0, nil, err
	}
	defer r.db.Close()
	if err := migrations.Apply(ctx, r.db); err != nil {
		return 0, nil, err
	}
	if name == "debezium" { // it has no use for NOTIFY
		if _, err := r.db.Exec(ctx, "ALTER TABLE viewfold.outbox DISABLE TRIGGER wake_relay"); err != nil {
			return 0, nil, err
		}
	}
	if r.reader, err = kgo.NewClient(kgo.SeedBrokers(strings.Split(t.brokers, ",")...), kgo.ConsumeTopics(r.topic())); err != nil {
		return 0, nil, err
	}
	defer r.reader.Close()

	tasks, ctx := errgroup.WithContext(ctx)
	var output strings.Builder
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), t.environment(name)...), &output, &output
	if err := cmd.Start(); err != nil {
		return 0, nil, err
	}
	r.process = cmd.Process
	tasks.Go(func() error { return errors.Join(errors.New("it has ended"), cmd.Wait()) })
	finished := errors.New("finished")
	tasks.Go(func() (err error) {
		rate, delays, err = r.measure(ctx, name != "polling")
		return cmp.Or(err, finished)
	})
	if err := tasks.Wait(); !errors.Is(err, finished) {
		return 0, nil, fmt.Errorf("%w\n%s", err, &output)
	}
	return rate, delays, nil
}

func (r *relayRun) topic() string { return "outbox.event." + r.aggregate }

// measure leaves the first backlog out, so that a JVM is warm.
func (r *relayRun) measure(ctx context.Context, streams bool) (rate float64, delays []time.Duration, err error) {
	for waiting := streams; waiting; retry.Sleep(ctx, 100*time.Millisecond) {
		err := r.db.QueryRow(ctx, `SELECT NOT EXISTS (SELECT FROM pg_stat_replication JOIN pg_stat_activity a USING (pid)
			WHERE datname = current_database() AND a.query LIKE 'START_REPLICATION%')`).Scan(&waiting)
		if err != nil {
			return 0, nil, err
		}
	}
	rates := make([]float64, 1+r.runs)
	for i := range rates {
		if rates[i], err = r.backlog(ctx); err != nil {
			return 0, nil, err
		}
	}
	for end := time.Now().Add(r.duration); time.Now().Before(end); retry.Sleep(ctx, relayPace) {
		tx, err := r.db.Begin(ctx)
		if err != nil {
			return 0, nil, err
		}
		_, err = tx.Exec(ctx, insertOutboxRows, r.aggregate, r.written, r.written+1)
		r.written++
		start := time.Now()
		if err := errors.Join(err, tx.Commit(ctx)); err != nil {
			return 0, nil, err
		}
		if err := r.verify(ctx); err != nil {
			return 0, nil, err
		}
		delays = append(delays, time.Since(start))
	}
	return median(rates[1:]), delays, nil
}

// backlog commits rows, a hundred at a time, while the process is paused. The clock runs from its
// release until the topic has them all.
func (r *relayRun) backlog(ctx context.Context) (rate float64, err error) {
	if err := r.process.Signal(syscall.SIGSTOP); err != nil {
		return 0, err
	}
	for end := r.written + int64(r.size); r.written < end; r.written = min(r.written+100, end) {
		if _, err := r.db.Exec(ctx, insertOutboxRows, r.aggregate, r.written, min(r.written+100, end)); err != nil {
			return 0, err
		}
	}
	if err := errors.Join(r.admin(ctx, "CHECKPOINT"), r.process.Signal(syscall.SIGCONT)); err != nil {
		return 0, err
	}
	start := time.Now()
	for sent := int64(0); sent < r.written; retry.Sleep(ctx, relayPace) {
		extents, err := r.kafka.Extents(ctx, []string{r.topic()})
		if err != nil {
			return 0, err
		}
		sent = 0
		for _, e := range extents {
			sent += e.End
		}
	}
	return float64(r.size) / time.Since(start).Seconds(), r.verify(ctx)
}

// verify reads the topic up to the last row. Each row must be there once, and each key in order.
func (r *relayRun) verify(ctx context.Context) error {
	for r.read < r.written {
		fetches := r.reader.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return err
		}
		for record := range fetches.RecordsAll() {
			if len(record.Value) != 200 {
				return fmt.Errorf("a payload of %d bytes arrived", len(record.Value))
			}
			n := int64(binary.BigEndian.Uint64(record.Value))
			if last, seen := r.last[string(record.Key)]; seen && n <= last {
				return fmt.Errorf("row %d arrived after row %d of its key", n, last)
			}
			r.last[string(record.Key)] = n
			r.read++
		}
	}
	return nil
}
