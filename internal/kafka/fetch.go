package kafka

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// fetchBytes caps one response. The limit per partition normally ends it long before.
const fetchBytes = 64 << 20

// A source is a position with the leader to ask for it.
type source struct {
	Position
	leaderEpoch int32
	// currentID is the topic's id, also where the position has none.
	currentID [16]byte
}

// An outcome is what came of reading some partitions. Those with nothing new are in neither list.
type outcome struct {
	chunks []Chunk
	// failed holds the partitions to try again after a new look at the cluster, and err a reason.
	failed []Partition
	err    error
	// behind counts the partitions with committed records that did not fit.
	behind int32
}

func (o *outcome) fail(c *Client, p Partition, err error) {
	c.forget(p.Topic)
	o.failed, o.err = append(o.failed, p), cmp.Or(o.err, err)
}

// Fetch reads what is there now: about partitionBytes of each partition, before decompression.
// A partition with nothing new has no chunk, and neither has one that cannot be reached; that is
// an error only if there is no chunk at all.
func (c *Client) Fetch(ctx context.Context, from []Position, partitionBytes int) ([]Chunk, error) {
	layouts, err := c.locate(ctx, from)
	if err != nil {
		return nil, err
	}
	byLeader, all := c.route(ctx, layouts, from)
	var mu sync.Mutex
	var requests sync.WaitGroup
	for addr, sources := range byLeader {
		requests.Go(func() {
			got := broker{c, addr}.fetch(ctx, sources, partitionBytes, fetchBytes, 0)
			mu.Lock()
			defer mu.Unlock()
			all.chunks, all.err = append(all.chunks, got.chunks...), cmp.Or(all.err, got.err)
		})
	}
	requests.Wait()
	if len(all.chunks) > 0 {
		return all.chunks, nil
	}
	return nil, all.err
}

// locate returns layouts that are recent enough to call a topic re-created.
func (c *Client) locate(ctx context.Context, from []Position) (map[string]*layout, error) {
	topics := topicsOf(from, func(p *Position) string { return p.Topic })
	layouts, err := c.recall(ctx, topics)
	if err == nil && slices.ContainsFunc(from, func(p Position) bool { return layouts[p.Topic].replaces(p) }) {
		return c.describe(ctx, topics)
	}
	return layouts, err
}

// route groups positions by their leader's address. The outcome holds those that have none.
func (c *Client) route(ctx context.Context, layouts map[string]*layout, from []Position) (byLeader map[string][]source, rest outcome) {
	byLeader = map[string][]source{}
	for _, at := range from {
		topic := layouts[at.Topic]
		if topic.replaces(at) {
			c.diagnose(ctx, at, nil, &rest)
		} else if l, err := topic.leaderOf(at.Partition); err != nil {
			rest.fail(c, at.Partition, err)
		} else {
			byLeader[l.addr] = append(byLeader[l.addr], source{at, l.epoch, topic.id})
		}
	}
	return byLeader, rest
}

func (b broker) fetch(ctx context.Context, sources []source, partitionBytes, allBytes int, wait time.Duration) (got outcome) {
	req := fetchRequest(sources, partitionBytes, allBytes, wait)
	resp, err := req.RequestWith(ctx, b)
	if err == nil {
		err = kerr.ErrorForCode(resp.ErrorCode)
	}
	if err != nil {
		for _, s := range sources {
			got.fail(b.Client, s.Partition, err)
		}
		return got
	}
	// Responses name a topic by id from version 13, and by name before.
	names, asked := map[[16]byte]string{}, make(map[Partition]source, len(sources))
	for _, s := range sources {
		names[s.currentID], asked[s.Partition] = s.Topic, s
	}
	for _, t := range resp.Topics {
		for i := range t.Partitions {
			p := &t.Partitions[i]
			s, ok := asked[Partition{cmp.Or(t.Topic, names[t.TopicID]), p.Partition}]
			delete(asked, s.Partition)
			switch err := kerr.ErrorForCode(p.ErrorCode); {
			case !ok:
				got.err = fmt.Errorf("the Kafka broker %s sent a partition that was not asked for", b.addr)
			case err != nil:
				b.diagnose(ctx, s.Position, err, &got)
			case p.DivergingEpoch.EndOffset >= 0:
				got.chunks = append(got.chunks, truncated(s.Position, min(p.DivergingEpoch.EndOffset, s.Offset)))
			default:
				chunk := walk(s.Position, s.currentID, p)
				if chunk.Next.Offset > s.Offset || chunk.Err != nil {
					got.chunks = append(got.chunks, chunk)
				}
				if chunk.Err == nil && chunk.Next.Offset < chunk.End {
					got.behind++
				}
			}
		}
	}
	return got
}

func fetchRequest(sources []source, partitionBytes, allBytes int, wait time.Duration) *kmsg.FetchRequest {
	req := kmsg.NewPtrFetchRequest()
	req.MaxWaitMillis, req.MinBytes, req.MaxBytes = int32(wait.Milliseconds()), 1, int32(allBytes)
	req.IsolationLevel, req.SessionEpoch = readCommitted, -1
	for i, s := range sources {
		if i == 0 || sources[i-1].Topic != s.Topic {
			req.Topics = append(req.Topics, kmsg.FetchRequestTopic{Topic: s.Topic, TopicID: s.currentID})
		}
		p := kmsg.NewFetchRequestTopicPartition()
		p.Partition, p.FetchOffset, p.CurrentLeaderEpoch = s.Index, s.Offset, s.leaderEpoch
		p.PartitionMaxBytes = int32(min(partitionBytes, fetchBytes))
		if s.Offset > 0 {
			p.LastFetchedEpoch = s.Epoch // the broker then checks that its log still holds what was read
		}
		t := &req.Topics[len(req.Topics)-1]
		t.Partitions = append(t.Partitions, p)
	}
	return req
}
