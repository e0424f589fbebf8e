// Command baseline keeps the shop's orders view as one would by hand, with none of Viewfold's code.
//
// It is exactly once: rows, event ids and offsets commit together. It runs one prepared statement
// per event, pipelined, in transactions of thousands, and decodes the next batch meanwhile. It
// writes straight into the view, and keeps no table of orders or items behind it. It has one
// writer, since two would race on the joins. It exits at the ends of the topics, unless it follows.
//
// The other views, whose tables the harness makes, have whole rows for events. For those it keeps
// each key's last event of a batch, and writes a table with one statement.
package main

import (
	"context"
	_ "embed"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/hamba/avro/v2"
	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"
	"golang.org/x/sync/errgroup"
)

const batchEvents = 5000

//go:embed schema.sql
var setUp string

type partition struct {
	topic string
	index int32
}

// batch is one transaction's work. The ids are those of the statements' events.
type batch struct {
	statements []statement
	ids        [][16]byte
	next       map[partition]int64
}

func (b *batch) add(s statement, id [16]byte) {
	b.statements, b.ids = append(b.statements, s), append(b.ids, id)
}

// A planner adds the statements for some records to a batch.
type planner func(context.Context, []*kgo.Record, *batch) error

var (
	follow = flag.Bool("follow", false, "keep running at the ends of the topics")
	view   = flag.String("view", "shop", "shop, rows or family")
)

func main() {
	flag.Parse()
	debug.SetGCPercent(800) // as in Viewfold
	if err := run(context.Background(), flag.Args()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, topics []string) error {
	db, err := pgx.Connect(ctx, os.Getenv("DATABASE_URL"))
	if err != nil {
		return err
	}
	defer db.Close(ctx)
	if _, err := db.Exec(ctx, setUp); err != nil {
		return err
	}
	registry, err := sr.NewClient(sr.URLs(os.Getenv("SCHEMA_REGISTRY_URL")))
	if err != nil {
		return err
	}
	d := &decoder{registry, map[uint32]avro.NamedSchema{}}
	plan := d.shop
	if sql, ok := flatViews[*view]; ok {
		plan = d.flat(sql)
	} else if *view != "shop" {
		return fmt.Errorf("there is no view %q", *view)
	}
	client, err := kgo.NewClient(kgo.SeedBrokers(strings.Split(os.Getenv("KAFKA_BROKERS"), ",")...), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	if err != nil {
		return err
	}
	defer client.Close()
	stored, ends, err := resume(ctx, db, client, topics)
	if err != nil {
		return err
	}

	batches := make(chan batch, 1)
	tasks, ctx := errgroup.WithContext(ctx)
	tasks.Go(func() error {
		defer close(batches)
		return read(ctx, client, plan, ends, batches)
	})
	tasks.Go(func() error {
		for b := range batches {
			if err := pgx.BeginFunc(ctx, db, func(tx pgx.Tx) error { return b.write(ctx, tx, stored) }); err != nil {
				return err
			}
		}
		return nil
	})
	return tasks.Wait()
}

// resume starts consuming at the stored offsets, and returns them with the ends of the partitions that have more.
func resume(ctx context.Context, db *pgx.Conn, client *kgo.Client, topics []string) (stored, ends map[partition]int64, err error) {
	listed, err := kadm.NewClient(client).ListCommittedOffsets(ctx, topics...)
	if err = errors.Join(err, listed.Error()); err != nil {
		return nil, nil, err
	}
	stored, ends = map[partition]int64{}, map[partition]int64{}
	from := map[string]map[int32]kgo.Offset{}
	for topic, partitions := range listed {
		from[topic] = map[int32]kgo.Offset{}
		for index, end := range partitions {
			var next int64
			if err := db.QueryRow(ctx, `INSERT INTO offsets VALUES ($1, $2, 0)
				ON CONFLICT (topic, partition) DO UPDATE SET next = offsets.next RETURNING next`, topic, index).Scan(&next); err != nil {
				return nil, nil, err
			}
			stored[partition{topic, index}], from[topic][index] = next, kgo.NewOffset().At(next)
			if next < end.Offset {
				ends[partition{topic, index}] = end.Offset
			}
		}
	}
	client.AddConsumePartitions(from)
	return stored, ends, nil
}

func read(ctx context.Context, client *kgo.Client, plan planner, ends map[partition]int64, batches chan<- batch) error {
	for *follow || len(ends) > 0 {
		fetches := client.PollRecords(ctx, batchEvents)
		if err := fetches.Err(); err != nil {
			return err
		}
		b := batch{next: map[partition]int64{}}
		records := fetches.Records()
		if err := plan(ctx, records, &b); err != nil {
			return err
		}
		for _, r := range records {
			b.next[partition{r.Topic, r.Partition}] = r.Offset + 1
		}
		for p, next := range b.next {
			if next >= ends[p] {
				delete(ends, p)
			}
		}
		select {
		case batches <- b:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func (b batch) write(ctx context.Context, tx pgx.Tx, stored map[partition]int64) error {
	var id, none [16]byte
	fresh := make(map[[16]byte]bool, len(b.ids))
	if slices.ContainsFunc(b.ids, func(id [16]byte) bool { return id != none }) {
		rows, _ := tx.Query(ctx, `INSERT INTO inbox SELECT id FROM unnest($1::uuid[]) id WHERE id <> $2 ON CONFLICT DO NOTHING RETURNING id`, b.ids, none)
		if _, err := pgx.ForEachRow(rows, []any{&id}, func() error { fresh[id] = true; return nil }); err != nil {
			return err
		}
	}
	var pipeline pgx.Batch
	for i, s := range b.statements {
		if b.ids[i] == none || fresh[b.ids[i]] {
			delete(fresh, b.ids[i])
			pipeline.Queue(s.sql, s.args...)
		}
	}
	for p, next := range b.next {
		// No row means that another process has moved the offset, and fails the transaction.
		pipeline.Queue(`UPDATE offsets SET next = $3 WHERE topic = $1 AND partition = $2 AND next = $4 RETURNING next`, p.topic, p.index, next, stored[p]).
			QueryRow(func(row pgx.Row) error { return row.Scan(nil) })
		stored[p] = next
	}
	return tx.SendBatch(ctx, &pipeline).Close()
}
