package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/viewfold/viewfold/internal/nearmiss"
	"github.com/viewfold/viewfold/internal/retry"
)

const (
	readCommitted = 1
	// These stand in for a time in a ListOffsets request.
	latest, earliest = -1, -2
	// settleInterval is the pause while the cluster's brokers learn of a change.
	settleInterval = 25 * time.Millisecond
)

// CheckTopicName says why Kafka would not have a topic of that name.
func CheckTopicName(name string) error {
	const longest = 249
	legal := func(r rune) bool {
		return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || r == '.' || r == '_' || r == '-'
	}
	if name == "" || name == "." || name == ".." || len(name) > longest || strings.TrimLeftFunc(name, legal) != "" {
		return fmt.Errorf("%.300q cannot be a topic: a name is 1 to %d ASCII letters, digits, dots, hyphens and underscores", name, longest)
	}
	return nil
}

// Extents returns each partition's range of offsets, in the order of topics and then by index.
// A topic that does not exist gives a *MissingTopicError, and is not created.
func (c *Client) Extents(ctx context.Context, topics []string) ([]Extent, error) {
	layouts, err := c.describe(ctx, topics)
	if err != nil {
		return nil, err
	}
	var extents []Extent
	for _, topic := range topicsOf(topics, func(name *string) string { return *name }) {
		l := layouts[topic]
		if l.err != nil {
			return nil, c.withHint(ctx, l.err)
		}
		for i := range l.leaders {
			extents = append(extents, Extent{Partition: Partition{topic, int32(i)}, TopicID: l.id})
		}
	}
	if err := c.measure(ctx, layouts, extents); err != nil {
		return nil, err
	}
	return extents, nil
}

// withHint adds the near miss to a *MissingTopicError. That takes a list of all topics.
func (c *Client) withHint(ctx context.Context, err error) error {
	missing, ok := errors.AsType[*MissingTopicError](err)
	if !ok {
		return err
	}
	all, listErr := kmsg.NewPtrMetadataRequest().RequestWith(ctx, anyBroker{c})
	if listErr != nil {
		return err
	}
	var names []string
	for _, t := range all.Topics {
		if t.Topic != nil && !t.IsInternal {
			names = append(names, *t.Topic)
		}
	}
	return &MissingTopicError{Topic: missing.Topic, hint: nearmiss.Hint(missing.Topic, names)}
}

// measure fills in Start and End.
func (c *Client) measure(ctx context.Context, layouts map[string]*layout, extents []Extent) error {
	byLeader := map[string][]*Extent{}
	for i, e := range extents {
		l, err := layouts[e.Topic].leaderOf(e.Partition)
		if err != nil {
			return err
		}
		byLeader[l.addr] = append(byLeader[l.addr], &extents[i])
	}
	for addr, led := range byLeader {
		starts, err := broker{c, addr}.listOffsets(ctx, led, earliest)
		if err != nil {
			return err
		}
		ends, err := broker{c, addr}.listOffsets(ctx, led, latest)
		if err != nil {
			return err
		}
		for _, e := range led {
			e.Start, e.End = starts[e.Partition], ends[e.Partition]
		}
	}
	return nil
}

func (b broker) listOffsets(ctx context.Context, extents []*Extent, at int64) (map[Partition]int64, error) {
	req := kmsg.NewPtrListOffsetsRequest()
	req.IsolationLevel = readCommitted
	for i, e := range extents {
		if i == 0 || extents[i-1].Topic != e.Topic {
			req.Topics = append(req.Topics, kmsg.ListOffsetsRequestTopic{Topic: e.Topic})
		}
		t := &req.Topics[len(req.Topics)-1]
		t.Partitions = append(t.Partitions, kmsg.ListOffsetsRequestTopicPartition{Partition: e.Index, CurrentLeaderEpoch: -1, Timestamp: at})
	}
	resp, err := req.RequestWith(ctx, b)
	if err != nil {
		return nil, err
	}
	offsets := map[Partition]int64{}
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			partition := Partition{t.Topic, p.Partition}
			if err := kerr.ErrorForCode(p.ErrorCode); err != nil {
				return nil, partitionError(partition, err)
			}
			offsets[partition] = p.Offset
		}
	}
	if len(offsets) != len(extents) {
		return nil, fmt.Errorf("the Kafka broker %s listed offsets for %d of %d partitions", b.addr, len(offsets), len(extents))
	}
	return offsets, nil
}

// Retention reads a topic's cleanup settings.
func (c *Client) Retention(ctx context.Context, topic string) (Retention, error) {
	req := kmsg.NewPtrDescribeConfigsRequest()
	req.Resources = []kmsg.DescribeConfigsRequestResource{{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic}}
	resp, err := req.RequestWith(ctx, anyBroker{c})
	if err != nil {
		return Retention{}, err
	}
	settings := map[string]string{}
	for _, r := range resp.Resources {
		if r.ErrorCode == kerr.UnknownTopicOrPartition.Code {
			return Retention{}, c.withHint(ctx, &MissingTopicError{Topic: topic})
		}
		if err := refusal(r.ErrorCode, r.ErrorMessage); err != nil {
			return Retention{}, fmt.Errorf("read the settings of topic %q: %w", topic, err)
		}
		for _, setting := range r.Configs {
			if setting.Value != nil {
				settings[setting.Name] = *setting.Value
			}
		}
	}
	duration := func(name string) time.Duration {
		const longest = int64(1<<63-1) / int64(time.Millisecond) // "for ever" is often written as the largest long
		millis, _ := strconv.ParseInt(settings[name], 10, 64)    // a broker without the setting has no such delay
		return time.Duration(min(millis, longest)) * time.Millisecond
	}
	policy := settings["cleanup.policy"]
	return Retention{
		Compacted:        strings.Contains(policy, "compact"),
		Deletes:          strings.Contains(policy, "delete"),
		DeleteRetention:  duration("delete.retention.ms"),
		MinCompactionLag: duration("min.compaction.lag.ms"),
	}, nil
}

// CreateTopic creates a topic with the cluster's default replication, unless it exists. It returns
// once every partition can be read.
func (c *Client) CreateTopic(ctx context.Context, topic string, partitions int, config map[string]string) error {
	t := kmsg.CreateTopicsRequestTopic{Topic: topic, NumPartitions: int32(partitions), ReplicationFactor: -1}
	for name, value := range config {
		t.Configs = append(t.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: name, Value: &value})
	}
	req := kmsg.NewPtrCreateTopicsRequest()
	req.Topics = append(req.Topics, t)
	controller, err := c.controller(ctx)
	if err != nil {
		return err
	}
	resp, err := req.RequestWith(ctx, controller)
	if err != nil {
		return err
	}
	for _, t := range resp.Topics {
		if err := refusal(t.ErrorCode, t.ErrorMessage); err != nil && !errors.Is(err, kerr.TopicAlreadyExists) {
			return fmt.Errorf("create topic %q: %w", topic, err)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	for {
		if _, err := c.Extents(ctx, []string{topic}); err == nil || !retry.Sleep(ctx, settleInterval) {
			return err
		}
	}
}

// AutoCreate asks for a topic as Java's producer does, so that a cluster with auto.create.topics.enable
// creates it. It reports whether the topic was there within a second.
func (c *Client) AutoCreate(ctx context.Context, topic string) bool {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	req := kmsg.NewPtrMetadataRequest()
	req.Topics, req.AllowAutoTopicCreation = []kmsg.MetadataRequestTopic{{Topic: &topic}}, true
	for {
		if resp, err := req.RequestWith(ctx, anyBroker{c}); err == nil && len(resp.Topics) == 1 && resp.Topics[0].ErrorCode == 0 {
			return true
		}
		if !retry.Sleep(ctx, settleInterval) {
			return false
		}
	}
}

func (c *Client) controller(ctx context.Context) (broker, error) {
	req := kmsg.NewPtrMetadataRequest()
	req.Topics = []kmsg.MetadataRequestTopic{}
	resp, err := req.RequestWith(ctx, anyBroker{c})
	if err != nil {
		return broker{}, err
	}
	i := slices.IndexFunc(resp.Brokers, func(b kmsg.MetadataResponseBroker) bool { return b.NodeID == resp.ControllerID })
	if i < 0 {
		return broker{}, errors.New("the Kafka cluster has no controller")
	}
	return broker{c, address(resp.Brokers[i].Host, resp.Brokers[i].Port)}, nil
}
