package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// warmUpEvents caps each of the two rounds in which a JVM compiles its hot code.
const warmUpEvents = 250_000

// A heat is one contender at work on one workload, with topics and a database of its own.
type heat struct {
	*trial
	*scene
	contender
	at      stand
	db      *pgx.Conn
	feed    *feed
	runners []*runner

	// agreed has the view's fingerprint after each round. The first heat to finish a round adds it.
	agreed *[]string
	rounds int
	// ends is the sum of the offsets after the last record of each partition.
	ends int64
}

// runHeat starts a contender, warms it, and hands it to measure.
func (t *trial) runHeat(ctx context.Context, w workload, c contender, agreed *[]string, measure func(*heat) error) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	t.heats++
	h := &heat{trial: t, contender: c, agreed: agreed, at: stand{t.registry, fmt.Sprintf("%s%d.", t.prefix, t.heats), t.size, t.products}}
	defer h.end(ctx)
	err := h.begin(ctx, w)
	if err == nil {
		err = h.warm(ctx)
	}
	if err == nil {
		err = measure(h)
	}
	if err != nil {
		var logs []byte
		for _, r := range h.runners {
			logs = append(logs, r.logTail()...)
		}
		return fmt.Errorf("%s, workload %s: %w\n%s", c.name, w.name, err, logs)
	}
	return nil
}

func (h *heat) begin(ctx context.Context, w workload) (err error) {
	if h.scene, err = w.open(ctx, h.at); err != nil {
		return err
	}
	for _, topic := range h.topics {
		if err := h.kafka.CreateTopic(ctx, topic, w.partitions, map[string]string{"retention.ms": "-1"}); err != nil {
			return err
		}
	}
	if h.feed, err = newFeed(h.brokers, kgo.TransactionalID(h.at.prefix+"feed"), kgo.TransactionTimeout(longestTransaction)); err != nil {
		return err
	}
	if err := h.createDatabase(ctx, "heat", "template0"); err != nil {
		return err
	}
	url := h.postgres.URL("heat")
	if h.db, err = pgx.Connect(ctx, url); err != nil {
		return err
	}
	if h.name != viewfold {
		if _, err := h.db.Exec(ctx, h.setUp+"; RESET ALL"); err != nil {
			return err
		}
	}
	if w.delay > 0 {
		if url, err = delayed(ctx, url, w.delay); err != nil {
			return err
		}
	}
	linger := h.linger
	if w.urgent {
		linger = h.shortLinger
	}
	for range h.processes {
		dir, err := os.MkdirTemp(h.dir, "")
		if err != nil {
			return err
		}
		r, err := h.startRunner(ctx, h.name, h.scene, linger, url, dir)
		if err != nil {
			return err
		}
		h.runners = append(h.runners, r)
	}
	if h.name == viewfold {
		return h.awaitWorkers(ctx)
	}
	return nil
}

// awaitWorkers waits until the views are live, and every worker has its share of the partitions.
func (h *heat) awaitWorkers(ctx context.Context) error {
	return await(ctx, "the workers to go live", func() (bool, error) {
		var live bool
		_, err := h.read(ctx)
		if err == nil {
			err = h.db.QueryRow(ctx, "SELECT bool_and(to_regclass(name) IS NOT NULL) FROM unnest($1::text[]) name", h.tables).Scan(&live)
		}
		if !live {
			return false, err
		}
		var names []string
		if err := h.db.QueryRow(ctx, "SELECT array_agg(kafka_group) FROM viewfold.consumers").Scan(&names); err != nil {
			return false, err
		}
		groups, err := kadm.NewClient(h.feed.Client).DescribeGroups(ctx, names...)
		unsettled := func(g kadm.DescribedGroup) bool { return g.State != "Stable" || len(g.Members) != h.processes }
		// The broker may not know a group yet.
		return err == nil && len(groups) == len(names) && !slices.ContainsFunc(groups.Sorted(), unsettled), nil
	})
}

func (h *heat) warm(ctx context.Context) error {
	for _, events := range []int{h.opening, min(h.round, warmUpEvents), min(h.round, warmUpEvents)} {
		if _, err := h.release(ctx, events); err != nil {
			return err
		}
	}
	_, err := h.db.Exec(ctx, "VACUUM ANALYZE")
	return err
}

// release times a backlog. The events wait in an open Kafka transaction, so the contender, which
// is running and idle, sees them all at the commit, and shares no time with their producer.
func (h *heat) release(ctx context.Context, events int) (l lap, err error) {
	if err := h.feed.BeginTransaction(); err != nil {
		return l, err
	}
	if err := h.feed.send(ctx, events, h.next); err != nil {
		return l, err
	}
	if h.ends, err = h.feed.flush(ctx); err != nil {
		return l, err
	}
	if _, err := h.db.Exec(ctx, "CHECKPOINT"); err != nil {
		return l, err
	}
	start, err := h.read(ctx)
	if err = errors.Join(err, h.feed.EndTransaction(ctx, kgo.TryCommit)); err != nil {
		return l, err
	}
	end, err := h.settle(ctx)
	return lap{cost{end.at.Sub(start.at), end.cpu - start.cpu, end.memory, end.wal - start.wal}, end.machine - start.machine}, err
}

// end frees the cores, the memory and the disk for the next heat.
func (h *heat) end(ctx context.Context) {
	for _, r := range h.runners {
		r.Close()
	}
	if h.db != nil {
		_ = h.db.Close(ctx)
	}
	if h.feed == nil || h.feed.Client == nil {
		return
	}
	defer h.feed.Close()
	admin := kadm.NewClient(h.feed.Client)
	// Topics that stay cost only disk. Those of Kafka Streams have the prefix too.
	if topics, err := admin.ListTopics(ctx); err == nil {
		_, _ = admin.DeleteTopics(ctx, slices.DeleteFunc(topics.Names(), func(name string) bool { return !strings.HasPrefix(name, h.at.prefix) })...)
	}
}

// A lap is the cost of one round. machine is the CPU time of every process, the servers' included.
type lap struct {
	cost
	machine time.Duration
}
