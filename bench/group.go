package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/viewfold/viewfold/internal/kafka"
	"github.com/viewfold/viewfold/schema"
)

const (
	smallGroup   = 100
	eventsInRun  = 50
	batchSeconds = "viewfold_batch_seconds_sum"

	entrySchema = `{"type": "record", "name": "Entry", "fields": [
		{"name": "id", "type": "long"}, {"name": "account", "type": "long"}, {"name": "amount", "type": "long"}]}`
	ledger = `
projection: ledger
tables:
  entries: {topic: %s, key: [account, id], columns: {account: bigint, id: bigint, amount: bigint}}
views:
  accounts:
    type: Account
    from: entries
    group_by: {account: entries.account}
    fields:
      entries: count(*)
      total: sum(entries.amount)
      mean: avg(entries.amount)
      least: min(entries.amount)
      most: max(entries.amount)
`
)

// accounts is the ledger's producer, and the model that the view is checked against.
type accounts struct {
	topic   string
	writer  *schema.Writer
	random  *rand.Rand
	amounts [2][]int64
}

// send gives some entries of an account new amounts.
func (a *accounts) send(ctx context.Context, client *kafka.Client, account, from, to int) error {
	var records []kafka.Record
	for id := from; id < to; id++ {
		a.amounts[account][id] = a.random.Int64N(1_000_000)
		value, err := a.writer.Encode(struct{ ID, Account, Amount int64 }{int64(id), int64(account), a.amounts[account][id]})
		if err != nil {
			return err
		}
		records = append(records, kafka.Record{Topic: a.topic, Key: fmt.Appendf(nil, "%d/%d", account, id), Value: value})
	}
	return client.Produce(ctx, records)
}

func (t *trial) group(ctx context.Context) error {
	a := &accounts{topic: t.prefix + "entries", random: rand.New(rand.NewPCG(1, 0)), amounts: [2][]int64{make([]int64, smallGroup), make([]int64, t.size)}}
	worker, err := t.serveLedger(ctx, a)
	if err != nil {
		return err
	}
	var times [2][]time.Duration
	for range t.runs * eventsInRun {
		for account, amounts := range a.amounts {
			id := a.random.IntN(len(amounts))
			took, err := transactionTime(ctx, worker, func() error { return a.send(ctx, t.kafka, account, id, id+1) })
			if err != nil {
				return err
			}
			times[account] = append(times[account], took)
		}
	}
	rows := []string{"rows in the group\tmedian ms\tmean ms\tcost"}
	for account, amounts := range a.amounts {
		want := []int64{int64(len(amounts)), sum(amounts), slices.Min(amounts), slices.Max(amounts)}
		got, err := selectOne[[]int64](ctx, t, "postgres", "SELECT ARRAY[entries, total, least, most]::bigint[] FROM ledger.accounts WHERE account = $1", account)
		if err != nil {
			return err
		}
		if !slices.Equal(got, want) {
			return fmt.Errorf("the view has the count, sum, min and max %v, and the events give %v", got, want)
		}
		took := times[account]
		rows = append(rows, fmt.Sprintf("%d\t%.2f\t%.2f\t%.2fx",
			len(amounts), milliseconds(median(took)), milliseconds(sum(took))/float64(len(took)), float64(median(took))/float64(median(times[0]))))
	}
	fmt.Println("Both groups hold what the events give. The times are of a transaction of one event.")
	table(rows...)
	return nil
}

// serveLedger builds the view from full accounts, and returns the address of its worker.
func (t *trial) serveLedger(ctx context.Context, a *accounts) (address string, err error) {
	if a.writer, err = t.registry.Register(ctx, a.topic+"-value", entrySchema); err != nil {
		return "", err
	}
	if err := t.kafka.CreateTopic(ctx, a.topic, 1, nil); err != nil {
		return "", err
	}
	for account, amounts := range a.amounts {
		if err := a.send(ctx, t.kafka, account, 0, len(amounts)); err != nil {
			return "", err
		}
	}
	definition, err := t.write("ledger.yaml", fmt.Sprintf(ledger, a.topic))
	if err != nil {
		return "", err
	}
	if err := t.build(ctx, definition); err != nil {
		return "", err
	}
	return t.listening(ctx, "projector", "run", "--views", definition)
}

// transactionTime returns how long the worker, by its own metrics, took over the batch that send causes.
func transactionTime(ctx context.Context, worker string, send func() error) (time.Duration, error) {
	before, err := metric(ctx, worker, batchSeconds)
	if err != nil {
		return 0, err
	}
	if err := send(); err != nil {
		return 0, err
	}
	after := before
	err = await(ctx, "the worker to apply an event", func() (bool, error) {
		// Asking at once would compete with the transaction.
		time.Sleep(10 * time.Millisecond)
		after, err = metric(ctx, worker, batchSeconds)
		return after > before, err
	})
	return time.Duration((after - before) * float64(time.Second)), err
}

// metric returns the sum of a worker's series of one name.
func metric(ctx context.Context, worker, name string) (total float64, err error) {
	get, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+worker+"/metrics", nil)
	if err != nil {
		return 0, err
	}
	response, err := http.DefaultClient.Do(get)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	for _, found := range regexp.MustCompile(`(?m)^`+name+`\S* (\S+)$`).FindAllSubmatch(text, -1) {
		value, parseErr := strconv.ParseFloat(string(found[1]), 64)
		total, err = total+value, errors.Join(err, parseErr)
	}
	return total, err
}

func sum[T ~int64](values []T) (total T) {
	for _, v := range values {
		total += v
	}
	return total
}
