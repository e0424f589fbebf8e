package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/viewfold/viewfold/internal/retry"
)

const (
	sessionTimeout    = 10 * time.Second
	heartbeatInterval = 500 * time.Millisecond
	rebalanceTimeout  = 30 * time.Second
	// watchInterval is how often the group's leader looks for new partitions.
	watchInterval = 2 * time.Second
	leaveTimeout  = 2 * time.Second

	// With this protocol type the usual tools can show who reads what.
	protocolType = "consumer"
	assignor     = "roundrobin"
)

// Work works on a share of a group's partitions until ctx ends. It may call mirror to copy
// offsets to the group, where lag tools look for them.
type Work = func(ctx context.Context, mine []Partition, mirror func([]Position) error)

// Join keeps this process in a consumer group until ctx ends, and then leaves it. It calls work
// with each new share, which may be empty, once the previous call has returned. All members must
// name the same topics.
//
// The group only spreads work: a member that is cut off works on, so two may hold one partition.
// kafka-go's ConsumerGroup is not used because it creates missing topics where brokers allow that.
func (c *Client) Join(ctx context.Context, group string, topics []string, log *slog.Logger, work Work) {
	m := &member{coordinator: &coordinator{Client: c, group: group}, topics: slices.Compact(slices.Sorted(slices.Values(topics))), log: log}
	defer m.leave(context.WithoutCancel(ctx))
	persist(ctx, log, "join the consumer group "+group, func() error {
		mine, err := m.join(ctx)
		if m.outdated(err) {
			return nil
		}
		if err != nil {
			m.lose()
			return err
		}
		ctx, cancel := context.WithCancel(ctx)
		var tasks sync.WaitGroup
		defer tasks.Wait()
		defer cancel()
		mirror := m.mirror(ctx, m.id, m.generation)
		tasks.Go(func() { work(ctx, mine, mirror) })
		if m.leads {
			tasks.Go(func() { m.watch(ctx, cancel) })
		}
		m.heartbeat(ctx)
		return nil
	})
}

type member struct {
	*coordinator
	topics []string
	log    *slog.Logger

	id         string
	generation int32
	// The member that leads knows which partitions it shared out.
	leads  bool
	shared []Partition
}

// outdated reports whether err only asks the member to join again.
func (m *member) outdated(err error) bool {
	if errors.Is(err, kerr.UnknownMemberID) {
		m.id = ""
		return true
	}
	return errors.Is(err, kerr.RebalanceInProgress) || errors.Is(err, kerr.IllegalGeneration) || errors.Is(err, kerr.MemberIDRequired)
}

func (m *member) join(ctx context.Context) (mine []Partition, err error) {
	req := kmsg.NewPtrJoinGroupRequest()
	req.Group, req.MemberID, req.ProtocolType = m.group, m.id, protocolType
	req.SessionTimeoutMillis, req.RebalanceTimeoutMillis = int32(sessionTimeout.Milliseconds()), int32(rebalanceTimeout.Milliseconds())
	req.Protocols = []kmsg.JoinGroupRequestProtocol{{Name: assignor, Metadata: (&kmsg.ConsumerMemberMetadata{Topics: m.topics}).AppendTo(nil)}}
	joined, err := req.RequestWith(ctx, m)
	if err != nil {
		return nil, err
	}
	m.id = cmp.Or(joined.MemberID, m.id)
	if err := kerr.ErrorForCode(joined.ErrorCode); err != nil {
		return nil, err
	}
	m.generation, m.leads = joined.Generation, joined.LeaderID == m.id

	share := kmsg.NewPtrSyncGroupRequest()
	share.Group, share.MemberID, share.Generation = m.group, m.id, m.generation
	share.ProtocolType, share.Protocol = new(protocolType), new(assignor)
	if m.leads {
		var missing error
		if m.shared, missing, err = m.partitions(ctx); err != nil {
			return nil, err
		} else if missing != nil {
			m.log.Warn("the consumer group goes on without a topic", "error", missing)
		}
		share.GroupAssignment = deal(m.shared, joined.Members)
	}
	synced, err := share.RequestWith(ctx, m)
	if err != nil {
		return nil, err
	}
	if err := kerr.ErrorForCode(synced.ErrorCode); err != nil {
		return nil, err
	}
	var assignment kmsg.ConsumerMemberAssignment
	if err := assignment.ReadFrom(synced.MemberAssignment); err != nil {
		return nil, fmt.Errorf("read the assignment: %w", err)
	}
	for _, t := range assignment.Topics {
		for _, index := range t.Partitions {
			mine = append(mine, Partition{t.Topic, index})
		}
	}
	return mine, nil
}

// partitions lists those of the topics that can be described, and says why another cannot.
func (m *member) partitions(ctx context.Context) (all []Partition, missing, err error) {
	layouts, err := m.describe(ctx, m.topics)
	if err != nil {
		return nil, nil, err
	}
	for _, topic := range m.topics {
		missing = cmp.Or(missing, layouts[topic].err)
		for i := range layouts[topic].leaders {
			all = append(all, Partition{topic, int32(i)})
		}
	}
	return all, missing, nil
}

// deal hands out partitions in turn, so that each topic is spread evenly, and so is their sum.
func deal(partitions []Partition, members []kmsg.JoinGroupResponseMember) (dealt []kmsg.SyncGroupRequestGroupAssignment) {
	slices.SortFunc(members, func(a, b kmsg.JoinGroupResponseMember) int { return cmp.Compare(a.MemberID, b.MemberID) })
	for turn, m := range members {
		var share kmsg.ConsumerMemberAssignment
		for i := turn; i < len(partitions); i += len(members) {
			if i == turn || partitions[i-len(members)].Topic != partitions[i].Topic {
				share.Topics = append(share.Topics, kmsg.ConsumerMemberAssignmentTopic{Topic: partitions[i].Topic})
			}
			t := &share.Topics[len(share.Topics)-1]
			t.Partitions = append(t.Partitions, partitions[i].Index)
		}
		dealt = append(dealt, kmsg.SyncGroupRequestGroupAssignment{MemberID: m.MemberID, MemberAssignment: share.AppendTo(nil)})
	}
	return dealt
}

func (m *member) watch(ctx context.Context, changed func()) {
	for retry.Sleep(ctx, watchInterval) {
		if now, _, err := m.partitions(ctx); err == nil && !slices.Equal(now, m.shared) {
			changed()
		}
	}
}

// heartbeat returns when the generation or ctx has ended.
func (m *member) heartbeat(ctx context.Context) {
	req := kmsg.NewPtrHeartbeatRequest()
	req.Group, req.MemberID, req.Generation = m.group, m.id, m.generation
	for over := false; !over && retry.Sleep(ctx, heartbeatInterval); {
		_ = retry.Forever(ctx, m.log, "reach the consumer group "+m.group, func() error { // it fails only when ctx ends
			resp, err := req.RequestWith(ctx, m)
			if err == nil {
				err = kerr.ErrorForCode(resp.ErrorCode)
			}
			if over = m.outdated(err); over || err == nil {
				return nil
			}
			m.lose()
			return err
		})
	}
}

func (m *member) mirror(ctx context.Context, id string, generation int32) func([]Position) error {
	return func(positions []Position) error {
		req := kmsg.NewPtrOffsetCommitRequest()
		req.Group, req.MemberID, req.Generation = m.group, id, generation
		for i, p := range positions {
			if i == 0 || positions[i-1].Topic != p.Topic {
				req.Topics = append(req.Topics, kmsg.OffsetCommitRequestTopic{Topic: p.Topic})
			}
			t := &req.Topics[len(req.Topics)-1]
			t.Partitions = append(t.Partitions, kmsg.OffsetCommitRequestTopicPartition{Partition: p.Index, Offset: p.Offset, LeaderEpoch: p.Epoch})
		}
		resp, err := req.RequestWith(ctx, m.coordinator)
		if err != nil {
			return err
		}
		for _, t := range resp.Topics {
			for _, p := range t.Partitions {
				if err := kerr.ErrorForCode(p.ErrorCode); err != nil {
					return partitionError(Partition{t.Topic, p.Partition}, err)
				}
			}
		}
		return nil
	}
}

// leave spares the other members the wait for this one's session to run out.
func (m *member) leave(ctx context.Context) {
	if m.id == "" {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, leaveTimeout)
	defer cancel()
	req := kmsg.NewPtrLeaveGroupRequest()
	req.Group, req.MemberID, req.Members = m.group, m.id, []kmsg.LeaveGroupRequestMember{{MemberID: m.id}}
	if _, err := req.RequestWith(ctx, m); err != nil {
		m.log.Warn("cannot leave the consumer group "+m.group, "error", err)
	}
}
