package kafka_test

import (
	"context"
	"log/slog"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/viewfold/viewfold/internal/kafka"
)

type share struct {
	mine   []kafka.Partition
	mirror func([]kafka.Position) error
}

type worker struct {
	*rig
	shares chan share
	stop   func()
}

// join starts a member of the group that is named like the topic.
func (r *rig) join(moreTopics ...string) *worker {
	w := &worker{rig: r, shares: make(chan share, 100)}
	w.stop = r.background(func(ctx context.Context, log *slog.Logger) {
		r.client.Join(ctx, r.topic, append(moreTopics, r.topic), log, func(ctx context.Context, mine []kafka.Partition, mirror func([]kafka.Position) error) {
			w.shares <- share{mine, mirror}
			<-ctx.Done()
		})
	})
	return w
}

func (w *worker) await(partitions int) share {
	for {
		if s := receive(w.T, w.shares); len(s.mine) == partitions {
			return s
		}
	}
}

func TestMembersShareThePartitionsAndTakeOverFromOneThatLeaves(t *testing.T) {
	t.Parallel()
	r := newRig(t, 4, nil)
	a := r.join()
	all := a.await(4).mine
	b := r.join()
	assert.ElementsMatch(t, all, slices.Concat(a.await(2).mine, b.await(2).mine))

	a.stop()
	groups, err := r.admin.DescribeGroups(t.Context(), r.topic)
	require.NoError(t, err)
	assert.Len(t, groups[r.topic].Members, 1, "a clean stop leaves the group at once")
	assert.Equal(t, all, b.await(4).mine)
}

func TestASpareMemberGetsAnEmptyShare(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1, nil)
	a := r.join()
	a.await(1)
	b := r.join()
	assert.Len(t, slices.Concat(receive(t, b.shares).mine, receive(t, a.shares).mine), 1)
}

func TestAddedPartitionsAreSharedOut(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1, nil)
	w := r.join()
	w.await(1)
	_, err := r.admin.CreatePartitions(t.Context(), 2, r.topic)
	require.NoError(t, err)
	assert.Equal(t, kafka.Partition{Topic: r.topic, Index: 2}, w.await(3).mine[2])
}

func TestAMissingTopicIsNotCreatedAndHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	r, cluster := fakeRig(t, 1, kfake.AllowAutoTopicCreation())
	w := r.join("shelves")
	w.await(1)
	assert.Nil(t, cluster.TopicInfo("shelves"))
	require.NoError(t, r.client.CreateTopic(t.Context(), "shelves", 2, nil))
	w.await(3)
}

func TestAMemberFollowsItsCoordinatorAndRejoinsWhenThrownOut(t *testing.T) {
	t.Parallel()
	r, cluster := fakeRig(t, 2, kfake.NumBrokers(3))
	w := r.join()
	w.await(2)
	for before := cluster.CoordinatorFor(r.topic); cluster.CoordinatorFor(r.topic) == before; {
		cluster.RehashCoordinators()
	}
	groups, err := r.admin.DescribeGroups(t.Context(), r.topic)
	require.NoError(t, err)
	leave := kmsg.NewPtrLeaveGroupRequest()
	leave.Group, leave.Members = r.topic, []kmsg.LeaveGroupRequestMember{{MemberID: groups[r.topic].Members[0].MemberID}}
	_, err = leave.RequestWith(t.Context(), r.other())
	require.NoError(t, err)
	assert.NoError(t, w.await(2).mirror(r.starts()))
}

func TestMirroredOffsetsReachLagToolsUntilTheGroupIsDeleted(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1, nil)
	r.write(0, numbers(0, 5)...)
	w, at := r.join(), r.starts()
	at[0].Offset = 3
	require.NoError(t, w.await(1).mirror(at))
	lags, err := r.admin.Lag(t.Context(), r.topic)
	require.NoError(t, err)
	assert.EqualValues(t, 2, lags[r.topic].Lag.Total())

	require.ErrorContains(t, r.client.DeleteGroup(t.Context(), r.topic), "NON_EMPTY_GROUP")
	w.stop()
	require.NoError(t, r.client.DeleteGroup(t.Context(), r.topic))
	groups, err := r.admin.ListGroups(t.Context())
	require.NoError(t, err)
	assert.NotContains(t, groups, r.topic)
	assert.NoError(t, r.client.DeleteGroup(t.Context(), r.topic), "a group that is already gone")
}
