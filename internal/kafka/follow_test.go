package kafka_test

import (
	"context"
	"crypto/rand"
	"log/slog"
	"net"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/viewfold/viewfold/internal/kafka"
)

// A feed takes Follow's chunks one by one, and checks that each begins where the last one ended.
type feed struct {
	*rig
	chunks chan kafka.Chunk
	at     []kafka.Position
	seen   [][]string
}

func (r *rig) follow() *feed {
	return r.followAs(func(kafka.Backlog) kafka.Want { return kafka.Want{Bytes: 1 << 20} })
}

func (r *rig) followAs(want func(kafka.Backlog) kafka.Want) *feed {
	from := r.starts()
	f := &feed{rig: r, chunks: make(chan kafka.Chunk), at: r.starts(), seen: make([][]string, len(from))}
	r.background(func(ctx context.Context, log *slog.Logger) {
		r.client.Follow(ctx, from, want, log, func(chunk kafka.Chunk) {
			select {
			case f.chunks <- chunk:
			case <-ctx.Done():
			}
		})
	})
	return f
}

func (f *feed) next() kafka.Chunk {
	chunk := receive(f.T, f.chunks)
	i := chunk.From.Index
	require.Equal(f, f.at[i], chunk.From)
	f.at[i], f.seen[i] = chunk.Next, append(f.seen[i], values(chunk.Records)...)
	return chunk
}

func (f *feed) await(partition int32, want []string) {
	for len(f.seen[partition]) < len(want) {
		require.NoError(f, f.next().Err)
	}
	require.Equal(f, want, f.seen[partition])
}

func TestFollowLosesAndRepeatsNothingWhileLeadersMove(t *testing.T) {
	t.Parallel()
	r, cluster := fakeRig(t, 6, kfake.NumBrokers(3))
	f := r.follow()
	for round := range 5 {
		producer := r.other()
		for partition := range int32(6) {
			r.writeWith(producer, partition, numbers(10*round, 10*round+10)...)
		}
		f.next()
		cluster.ShufflePartitionLeaders()
	}
	for partition := range int32(6) {
		f.await(partition, numbers(0, 50))
	}
}

func TestFollowWaitsOutABrokerRestart(t *testing.T) {
	t.Parallel()
	data := kfake.DataDir(t.TempDir())
	r, cluster := fakeRig(t, 1, kfake.NumBrokers(1), data)
	f := r.follow()
	r.write(0, "before")
	f.await(0, []string{"before"})

	cluster.Close()
	_, port, _ := net.SplitHostPort(r.brokers[0])
	number, _ := strconv.Atoi(port)
	fakeCluster(t, kfake.Ports(number), data)
	r.write(0, "after")
	f.await(0, []string{"before", "after"})
}

func TestAFailingPartitionHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	r, cluster := fakeRig(t, 2, kfake.NumBrokers(1))
	fault := cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Partitions: []int32{0}, Err: kerr.KafkaStorageError, Count: -1})
	r.write(0, "late")
	f := r.follow()
	for i := range 3 {
		r.write(1, strconv.Itoa(i))
		f.await(1, numbers(0, i+1))
	}
	assert.Empty(t, f.seen[0])
	fault.Remove()
	f.await(0, []string{"late"})
}

func TestFollowReportsARecreatedTopicWhileRunning(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1, nil)
	f := r.follow()
	r.write(0, "old")
	f.await(0, []string{"old"})
	r.recreate(1)
	r.write(0, "new", "newer")
	assert.ErrorContains(t, f.next().Err, "deleted and created again")
	assert.Equal(t, []string{"old"}, f.seen[0])
}

func TestABusyPartitionDoesNotStarveOneWithLargeRecords(t *testing.T) {
	t.Parallel()
	r := newRig(t, 32, nil)
	producer, large := r.other(kgo.ProducerBatchCompression(kgo.NoCompression())), strings.Repeat(rand.Text(), 4000)
	const backlog = 20
	for range backlog {
		r.writeWith(producer, 0, large)
	}
	r.writeWith(producer, 1, large)
	f := r.follow()
	f.await(1, []string{large})
	assert.Less(t, len(f.seen[0]), backlog)
}

func TestAPartitionThatKeepsItsTurnIsReadToItsEndAndTheBacklogsEndIsTold(t *testing.T) {
	t.Parallel()
	r, _ := fakeRig(t, 2, kfake.NumBrokers(1))
	producer, large := r.other(kgo.ProducerBatchCompression(kgo.NoCompression())), strings.Repeat(rand.Text(), 4000)
	for i := range int32(6) {
		r.writeWith(producer, i%2, large)
	}
	told := make(chan kafka.Backlog, 8)
	f := r.followAs(func(b kafka.Backlog) kafka.Want {
		told <- b
		return kafka.Want{Bytes: len(large), Stay: true}
	})
	var order []int32
	var more []bool
	for receive(t, told); len(order) < 6; {
		order, more = append(order, f.next().From.Index), append(more, receive(t, told).More)
	}
	assert.Equal(t, []int32{0, 0, 0, 1, 1, 1}, order)
	assert.Equal(t, []bool{true, true, true, true, true, false}, more)
}

func TestFollowSendsOneFetchForEachArrivalAndNoneWhileEmitBlocks(t *testing.T) {
	t.Parallel()
	r, cluster := fakeRig(t, 1, kfake.NumBrokers(1))
	fetches := cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Observe: true, Count: -1})
	r.write(0, "0")
	f := r.follow()
	require.Eventually(t, func() bool { return fetches.Hits() > 0 }, patience, tick)
	for i := 1; i < 20; i++ {
		r.write(0, strconv.Itoa(i))
	}
	assert.Equal(t, 1, fetches.Hits())
	f.await(0, numbers(0, 20))
	for range 20 {
		r.extents()
	}
	assert.LessOrEqual(t, fetches.Hits(), 4)
}
