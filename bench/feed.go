package main

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/viewfold/viewfold/internal/kafka"
)

// longestTransaction is a broker's default limit.
const longestTransaction = 15 * time.Minute

// A feed produces records without waiting for each. It has transactions, which Viewfold's producer has no use for.
type feed struct {
	*kgo.Client

	mutex   sync.Mutex
	failure error
	// ends holds the offset after the last record of each partition.
	ends map[kafka.Partition]int64
}

func newFeed(brokers string, options ...kgo.Opt) (*feed, error) {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(strings.Split(brokers, ",")...))...)
	return &feed{Client: client, ends: map[kafka.Partition]int64{}}, err
}

// send queues the next n records of a source.
func (f *feed) send(ctx context.Context, n int, next func() (kafka.Record, error)) error {
	for range n {
		r, err := next()
		if err = errors.Join(err, ctx.Err()); err != nil {
			return err
		}
		record := &kgo.Record{Topic: r.Topic, Key: r.Key, Value: r.Value}
		for _, h := range r.Headers {
			record.Headers = append(record.Headers, kgo.RecordHeader{Key: h.Key, Value: h.Value})
		}
		f.Produce(ctx, record, f.note)
	}
	return nil
}

func (f *feed) note(r *kgo.Record, err error) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if err != nil {
		f.failure = err
	}
	f.ends[kafka.Partition{Topic: r.Topic, Index: r.Partition}] = r.Offset + 1
}

// flush waits for the broker, and returns the sum of the partitions' ends.
func (f *feed) flush(ctx context.Context) (ends int64, err error) {
	err = f.Flush(ctx)
	f.mutex.Lock()
	defer f.mutex.Unlock()
	for _, end := range f.ends {
		ends += end
	}
	return ends, errors.Join(err, f.failure)
}
