package kafka

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// layoutLife is how long a producer may overlook added partitions.
const layoutLife = 5 * time.Second

// A layout is what the cluster last said of a topic. It is never changed.
type layout struct {
	id [16]byte
	// leaders is indexed by partition.
	leaders []leader
	err     error
	expires time.Time
}

// A leader has no address while the partition is offline.
type leader struct {
	addr  string
	epoch int32
}

func (l *layout) leaderOf(p Partition) (leader, error) {
	switch {
	case l.err != nil:
		return leader{}, l.err
	case p.Index < 0 || int(p.Index) >= len(l.leaders):
		return leader{}, partitionError(p, kerr.UnknownTopicOrPartition)
	case l.leaders[p.Index].addr == "":
		return leader{}, partitionError(p, kerr.LeaderNotAvailable)
	}
	return l.leaders[p.Index], nil
}

func partitionError(p Partition, err error) error { return fmt.Errorf("partition %s: %w", p, err) }

func address(host string, port int32) string { return net.JoinHostPort(host, strconv.Itoa(int(port))) }

// describe asks the cluster for the layout of each topic. It never creates one.
func (c *Client) describe(ctx context.Context, topics []string) (map[string]*layout, error) {
	req := kmsg.NewPtrMetadataRequest()
	req.Topics = []kmsg.MetadataRequestTopic{}
	layouts := map[string]*layout{}
	for _, topic := range topics {
		if layouts[topic] == nil {
			layouts[topic] = &layout{err: &MissingTopicError{Topic: topic}}
			req.Topics = append(req.Topics, kmsg.MetadataRequestTopic{Topic: &topic})
		}
	}
	resp, err := req.RequestWith(ctx, anyBroker{c})
	if err != nil {
		return nil, err
	}
	addrs := map[int32]string{}
	for _, b := range resp.Brokers {
		addrs[b.NodeID] = address(b.Host, b.Port)
	}
	for _, t := range resp.Topics {
		if t.Topic == nil || t.ErrorCode == kerr.UnknownTopicOrPartition.Code {
			continue
		}
		l := &layout{id: t.TopicID, leaders: make([]leader, len(t.Partitions))}
		for _, p := range t.Partitions {
			if p.Partition >= 0 && int(p.Partition) < len(l.leaders) {
				l.leaders[p.Partition] = leader{addrs[p.Leader], p.LeaderEpoch}
			}
		}
		layouts[*t.Topic] = l
		if err := kerr.ErrorForCode(t.ErrorCode); err != nil {
			l.err = fmt.Errorf("topic %q: %w", *t.Topic, err)
		} else if len(l.leaders) == 0 {
			l.err = fmt.Errorf("topic %q: %w", *t.Topic, kerr.LeaderNotAvailable)
		} else {
			l.expires = time.Now().Add(layoutLife)
			c.layouts.Store(*t.Topic, l)
		}
	}
	return layouts, nil
}

// recall is describe from memory, if every topic was seen lately and has not been forgotten.
func (c *Client) recall(ctx context.Context, topics []string) (map[string]*layout, error) {
	layouts, now := map[string]*layout{}, time.Now()
	for _, topic := range topics {
		l, ok := c.layouts.Load(topic)
		if !ok || now.After(l.(*layout).expires) {
			return c.describe(ctx, topics)
		}
		layouts[topic] = l.(*layout)
	}
	return layouts, nil
}

// forget makes the next request for a topic look up its leaders again.
func (c *Client) forget(topic string) { c.layouts.Delete(topic) }

// topicsOf lists the topics that items name, each once.
func topicsOf[T any](items []T, topic func(*T) string) (topics []string) {
	for i := range items {
		if name := topic(&items[i]); !slices.Contains(topics, name) {
			topics = append(topics, name)
		}
	}
	return topics
}
