package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"

	"github.com/urfave/cli/v3"

	"github.com/viewfold/viewfold/internal/jsonl"
	"github.com/viewfold/viewfold/internal/kafka"
)

const (
	produceBatchRecords = 2000
	produceBatchBytes   = 4 << 20
)

func produceCommand() *cli.Command {
	return &cli.Command{
		Name:      "produce",
		Usage:     "write JSON lines to a topic as Avro events",
		ArgsUsage: "TOPIC [FILE]",
		Description: "Each line is an event's value, or with --records a whole record. The schemas are the topic's\n" +
			"latest, unless --schema gives them. A FILE is checked to its end before anything is written;\n" +
			"standard input is written as it arrives.\n\n" +
			examples(
				"projector produce books books.jsonl --schema book.avsc --key isbn --partitions 3",
				`echo '{"orderId": 7}' | projector produce orders.events --type OrderShipped --key orderId`,
				`echo '{"key": "tea-1", "value": null}' | projector produce catalog.products --records`),
		DisableSliceFlagSeparator: true,
		Flags: slices.Concat(encodingFlags(), []cli.Flag{
			&cli.Uint16Flag{Name: "partitions", HideDefault: true, Usage: "create the topic with `N` partitions if it is missing"},
			jsonFlag(),
		}, kafkaFlags(), registryFlags()),
		Action: produce,
	}
}

func produce(ctx context.Context, cmd *cli.Command) error {
	if cmd.NArg() < 1 || cmd.NArg() > 2 {
		return usagef(cmd, "name a topic, and at most one file")
	}
	topic, input := cmd.Args().First(), os.Stdin
	client, err := openKafka(cmd)
	if err != nil {
		return err
	}
	defer client.Close()
	if path := cmd.Args().Get(1); path != "" && path != "-" {
		if input, err = os.Open(path); err != nil {
			return err
		}
		defer input.Close()
	}
	if err := requireTopic(ctx, client, topic, int(cmd.Uint16("partitions"))); err != nil {
		return err
	}
	encoder, err := newEncoder(ctx, cmd, topic)
	if err != nil {
		return err
	}
	if err := rehearse(ctx, encoder, input); err != nil {
		return fmt.Errorf("%w\nNothing was written", err)
	}
	done := &produced{Topic: topic, Offsets: map[int32]int64{}}
	if err := encoder.batches(ctx, input, func(b *lineBatch) error { return done.write(ctx, client, b) }); err != nil {
		return fmt.Errorf("%w\nRecords written: %d", err, done.Records)
	}
	return report(cmd, done, func(w io.Writer) {
		fmt.Fprintf(w, "Records written: %d\n", done.Records)
		for _, partition := range slices.Sorted(maps.Keys(done.Offsets)) {
			fmt.Fprintf(w, "Viewfold-After: %s:%d:%d\n", topic, partition, done.Offsets[partition])
		}
	})
}

func requireTopic(ctx context.Context, client *kafka.Client, topic string, partitions int) error {
	_, err := client.Extents(ctx, []string{topic})
	if _, missing := errors.AsType[*kafka.MissingTopicError](err); !missing {
		return err
	}
	if partitions == 0 {
		return fmt.Errorf("%w\nTo create it, add --partitions N", err)
	}
	return client.CreateTopic(ctx, topic, partitions, nil)
}

// rehearse encodes a named file and rewinds it, so that a mistake halfway does not leave half of
// the events to be written a second time.
func rehearse(ctx context.Context, e *encoder, input *os.File) error {
	info, err := input.Stat()
	if err != nil || input == os.Stdin || !info.Mode().IsRegular() {
		return err
	}
	if err := e.batches(ctx, input, func(*lineBatch) error { return nil }); err != nil {
		return err
	}
	_, err = input.Seek(0, io.SeekStart)
	return err
}

// lineBatch is records with the numbers of their lines.
type lineBatch struct {
	records []kafka.Record
	numbers []int
	bytes   int
}

// batches passes on whatever has arrived, so a line that is typed goes at once. The lines before
// a bad one are passed on, and none after it.
func (e *encoder) batches(ctx context.Context, input io.Reader, emit func(*lineBatch) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	type encoded struct {
		record kafka.Record
		number int
		err    error
	}
	// A read from a terminal cannot be cancelled, so it has a goroutine of its own.
	arrived := make(chan encoded, produceBatchRecords/10)
	go func() {
		defer close(arrived)
		for line, err := range jsonl.Lines(input) {
			next := encoded{number: line.Number, err: err}
			if err == nil {
				next.record, next.err = e.encode(line.JSON)
			}
			select {
			case arrived <- next:
			case <-ctx.Done():
				return
			}
		}
	}()
	for b := new(lineBatch); ; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case next, more := <-arrived:
			if !more {
				return errors.Join(emit(b), ctx.Err())
			}
			if next.err != nil {
				return errors.Join(emit(b), fmt.Errorf("line %d: %w", next.number, next.err))
			}
			b.records, b.numbers = append(b.records, next.record), append(b.numbers, next.number)
			b.bytes += len(next.record.Key) + len(next.record.Value)
		}
		if len(arrived) == 0 || len(b.records) >= produceBatchRecords || b.bytes >= produceBatchBytes {
			if err := emit(b); err != nil {
				return err
			}
			b = new(lineBatch)
		}
	}
}

// produced is what Kafka has acknowledged.
type produced struct {
	Topic   string `json:"topic"`
	Records int    `json:"records"`
	// Offsets holds the last offset written to each partition.
	Offsets map[int32]int64 `json:"offsets"`
}

func (p *produced) write(ctx context.Context, client *kafka.Client, b *lineBatch) error {
	err := client.Produce(ctx, b.records)
	failure, partial := errors.AsType[*kafka.ProduceError](err)
	if err != nil && !partial {
		return err
	}
	var failed []int
	for i, r := range b.records {
		if partial && failure.Causes[i] != nil {
			failed = append(failed, b.numbers[i])
			continue
		}
		p.Records++
		p.Offsets[r.Partition] = max(p.Offsets[r.Partition], r.Offset)
	}
	if partial {
		return fmt.Errorf("line %d: %w\nNot written: the lines %v, and any after line %d", failed[0], failure.Unwrap(), failed, slices.Max(b.numbers))
	}
	return nil
}
