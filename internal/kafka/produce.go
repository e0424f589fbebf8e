package kafka

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/viewfold/viewfold/internal/retry"
)

const (
	// produceBatchBytes fits the default limit of a topic, 1 MiB. A lower one is found by halving.
	produceBatchBytes = 900 << 10
	// produceBytes ends a request. maxRecordBytes keeps it under a broker's default limit of
	// 100 MiB, past which the broker hangs up without saying why.
	produceBytes   = 8 << 20
	maxRecordBytes = 64 << 20
	produceTries   = 6
	ackTimeout     = 10 * time.Second
)

var (
	// ErrRefused marks a record that Kafka will not take as things are: it is too large or
	// invalid, or its topic is missing or forbidden. Any other failure is an outage.
	ErrRefused = errors.New("refused by Kafka")
	// ErrHeld marks a record that was not sent because an earlier one of its key was refused.
	ErrHeld = errors.New("held behind a refused record of its key")
)

// ProduceError says which records were not acknowledged.
type ProduceError struct {
	// Causes has an entry for each record: nil if it was written.
	Causes []error
}

func (e *ProduceError) Error() string {
	failed := slices.DeleteFunc(slices.Clone(e.Causes), func(err error) bool { return err == nil })
	return fmt.Sprintf("%d of %d records were not written: %v", len(failed), len(e.Causes), e.Unwrap())
}

// Unwrap returns the first cause.
func (e *ProduceError) Unwrap() error {
	return e.Causes[slices.IndexFunc(e.Causes, func(err error) bool { return err != nil })]
}

// Produce writes records, waits for all in-sync replicas, and fills in Partition and Offset. A
// zero Time becomes now. A key goes to the partition that Java's producer would pick, and records
// without one go to a single partition together.
//
// No record overtakes an earlier one of its key, even one that fails. Failures are tried again for
// a second or two, which may write a record twice, and then give a *ProduceError.
func (c *Client) Produce(ctx context.Context, records []Record) error {
	if len(records) == 0 {
		return nil
	}
	p := &production{Client: c, records: records, causes: make([]error, len(records)), topics: topicsOf(records, func(r *Record) string { return r.Topic })}
	var lanes []*lane
	for try := range produceTries {
		if try > 0 && !retry.Sleep(ctx, settleInterval<<try) {
			break
		}
		layouts, err := c.recall(ctx, p.topics)
		if err != nil {
			if lanes == nil {
				return err
			}
			continue
		}
		if lanes == nil {
			lanes = p.partition(ctx, layouts)
		}
		if lanes = p.send(ctx, layouts, lanes); len(lanes) == 0 {
			break
		}
	}
	for _, l := range lanes {
		for _, i := range l.waiting {
			p.causes[i] = l.err
		}
	}
	if slices.ContainsFunc(p.causes, func(err error) bool { return err != nil }) {
		return &ProduceError{p.causes}
	}
	return nil
}

type production struct {
	*Client
	records []Record
	causes  []error
	topics  []string
}

// A lane is the records of one partition. It has one batch in flight at most.
type lane struct {
	Partition
	// waiting indexes the records not yet written; the first inFlight of them are being sent.
	waiting  []int
	inFlight int
	// most is how many records a batch may hold.
	most int
	err  error
}

func (p *production) partition(ctx context.Context, layouts map[string]*layout) (lanes []*lane) {
	type topic struct {
		indexes []int
		lanes   []*lane
		keyless int
		err     error
	}
	topics := map[string]*topic{}
	for name, l := range layouts {
		t := &topic{lanes: make([]*lane, len(l.leaders)), err: classify(p.withHint(ctx, l.err))}
		for i := range l.leaders {
			t.indexes, t.keyless = append(t.indexes, i), rand.IntN(i+1)
		}
		topics[name] = t
	}
	now := time.Now().UnixMilli()
	for i := range p.records {
		r := &p.records[i]
		t := topics[r.Topic]
		if p.causes[i] = t.err; t.err != nil {
			continue
		}
		index := t.keyless
		if r.Key != nil {
			index = kafkago.Murmur2Balancer{}.Balance(kafkago.Message{Key: r.Key}, t.indexes...)
		}
		if r.Partition = int32(index); r.Time == 0 {
			r.Time = now
		}
		if t.lanes[index] == nil {
			t.lanes[index] = &lane{Partition: Partition{r.Topic, r.Partition}, most: len(p.records)}
			lanes = append(lanes, t.lanes[index])
		}
		t.lanes[index].waiting = append(t.lanes[index].waiting, i)
	}
	return lanes
}

// classify marks what is wrong with a whole topic as a refusal.
func classify(err error) error {
	_, missing := errors.AsType[*MissingTopicError](err)
	if missing || errors.Is(err, kerr.TopicAuthorizationFailed) || errors.Is(err, kerr.InvalidTopicException) {
		return fmt.Errorf("%w: %w", ErrRefused, err)
	}
	return err
}

// send empties the lanes, all leaders at once, and returns those that failed.
func (p *production) send(ctx context.Context, layouts map[string]*layout, lanes []*lane) []*lane {
	byLeader := map[string][]*lane{}
	for _, l := range lanes {
		var to leader
		if to, l.err = layouts[l.Topic].leaderOf(l.Partition); l.err == nil {
			byLeader[to.addr] = append(byLeader[to.addr], l)
		}
	}
	var requests sync.WaitGroup
	for addr, led := range byLeader {
		requests.Go(func() {
			for len(led) > 0 {
				p.request(ctx, broker{p.Client, addr}, led)
				led = slices.DeleteFunc(led, func(l *lane) bool { return l.err != nil || len(l.waiting) == 0 })
			}
		})
	}
	requests.Wait()
	lanes = slices.DeleteFunc(lanes, func(l *lane) bool { return len(l.waiting) == 0 })
	for _, l := range lanes {
		p.forget(l.Topic)
	}
	return lanes
}

// request sends the next batch of as many lanes as fit.
func (p *production) request(ctx context.Context, to broker, lanes []*lane) {
	req := kmsg.NewPtrProduceRequest()
	req.Acks, req.TimeoutMillis = -1, int32(ackTimeout.Milliseconds())
	sent, size := map[Partition]*lane{}, 0
	for _, l := range lanes {
		var batch []byte
		if batch, l.inFlight = encodeBatch(p.records, l.waiting[:min(l.most, len(l.waiting))]); len(batch) > maxRecordBytes {
			p.settle(l, 0, kerr.MessageTooLarge)
			continue
		}
		t := slices.IndexFunc(req.Topics, func(t kmsg.ProduceRequestTopic) bool { return t.Topic == l.Topic })
		if t < 0 {
			t, req.Topics = len(req.Topics), append(req.Topics, kmsg.ProduceRequestTopic{Topic: l.Topic})
		}
		req.Topics[t].Partitions = append(req.Topics[t].Partitions, kmsg.ProduceRequestTopicPartition{Partition: l.Index, Records: batch})
		if sent[l.Partition], size = l, size+len(batch); size > produceBytes {
			break
		}
	}
	if len(sent) == 0 {
		return
	}
	resp, err := req.RequestWith(ctx, to)
	if err == nil {
		err = fmt.Errorf("the Kafka broker %s left a partition out of its answer", to.addr)
		for _, t := range resp.Topics {
			for _, answer := range t.Partitions {
				if l := sent[Partition{t.Topic, answer.Partition}]; l != nil {
					p.settle(l, answer.BaseOffset, refusal(answer.ErrorCode, answer.ErrorMessage))
					delete(sent, l.Partition)
				}
			}
		}
	}
	for _, l := range sent {
		l.err = err
	}
}

// faultsOfRecords are the refusals of a batch that one of its records may have caused.
var faultsOfRecords = []error{kerr.MessageTooLarge, kerr.RecordListTooLarge, kerr.InvalidRecord, kerr.InvalidTimestamp}

// settle applies the broker's answer to the batch in flight.
func (p *production) settle(l *lane, offset int64, err error) {
	switch {
	case err == nil:
		for n, i := range l.waiting[:l.inFlight] {
			p.records[i].Offset = offset + int64(n)
		}
		l.waiting, l.most = l.waiting[l.inFlight:], min(l.most+l.most/4+1, len(p.records))
	case !slices.ContainsFunc(faultsOfRecords, func(fault error) bool { return errors.Is(err, fault) }):
		l.err = classify(partitionError(l.Partition, err))
	case l.inFlight > 1:
		l.most = l.inFlight / 2
	default:
		bad := &p.records[l.waiting[0]]
		p.causes[l.waiting[0]] = fmt.Errorf("%w: a record of %d bytes for topic %q: %w", ErrRefused, len(bad.Key)+len(bad.Value), l.Topic, err)
		l.waiting = slices.DeleteFunc(l.waiting[1:], func(i int) bool {
			if key := p.records[i].Key; key != nil && bad.Key != nil && slices.Equal(key, bad.Key) {
				p.causes[i] = ErrHeld
			}
			return p.causes[i] != nil
		})
	}
}
