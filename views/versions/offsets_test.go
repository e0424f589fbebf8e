package versions_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/viewfold/viewfold/projector"
	"github.com/viewfold/viewfold/views/versions"
)

func (l *library) awaitPartitions(topic string, want int) {
	l.Helper()
	require.Eventually(l, func() bool {
		extents, _ := l.Kafka.Extents(l.ctx(), []string{topic})
		return len(extents) == want
	}, time.Minute, 20*time.Millisecond)
}

// sendTo writes a record to a partition of the test's choice.
func (l *library) sendTo(partition int32, r projector.Record) {
	l.Helper()
	record := &kgo.Record{Topic: r.Topic, Partition: partition, Key: r.Key, Value: r.Value}
	if r.Time != 0 {
		record.Timestamp = time.UnixMilli(r.Time)
	}
	require.NoError(l, l.client(kgo.RecordPartitioner(kgo.ManualPartitioner())).ProduceSync(l.ctx(), record).FirstErr())
}

func (l *library) addBookPartition() {
	l.Helper()
	result, err := l.admin().CreatePartitions(l.ctx(), 1, l.books)
	require.NoError(l, err)
	require.NoError(l, result.Error())
	l.awaitPartitions(l.books, 2)
}

func TestARecreatedTopicStopsThoughItIsLongerThanTheOffset(t *testing.T) {
	l := newLibrary(t)
	l.shelve(1, "Emma", 5)
	l.run()
	_, err := l.admin().DeleteTopic(l.ctx(), l.books)
	require.NoError(t, err)
	l.awaitPartitions(l.books, 0)
	require.NoError(t, l.Kafka.CreateTopic(l.ctx(), l.books, 1, nil))
	l.send(l.bookRecord(2, "Kim", 7), l.bookRecord(3, "Ulysses", 2))

	err = l.tryRun()
	require.ErrorContains(t, err, "deleted and created again")
	require.ErrorContains(t, err, "projector skip library "+l.books+":0")
	assert.Equal(t, []string{"1 Emma 5"}, l.shelf())
	_, err = l.rebuild(plainly)
	require.ErrorContains(t, err, "was re-created after the live version read it")

	l.skip(l.books)
	l.run()
	assert.Len(t, l.shelf(), 3)
	_, err = l.rebuild(plainly)
	require.ErrorContains(t, err, "was re-created after the live version read it")
	_, err = l.rebuild(versions.RebuildOptions{AcceptLostHistory: true})
	require.NoError(t, err)
	assert.Equal(t, []string{"2 Kim 7", "3 Ulysses 2"}, l.shelf())
}

func TestRetentionPastTheOffsetStopsAndNamesTheRange(t *testing.T) {
	l := newLibrary(t)
	l.shelve(1, "Emma", 5)
	l.run()
	l.send(l.bookRecord(2, "Kim", 7), l.bookRecord(3, "Ulysses", 2), l.bookRecord(4, "Beloved", 1))
	l.expire(3)
	require.ErrorContains(t, l.tryRun(), "1 to 2")
	l.skip(l.books)
	l.run()
	assert.Equal(t, []string{"1 Emma 5", "4 Beloved 1"}, l.shelf())
}

func TestAnOffsetPastTheEndOfTheLogStops(t *testing.T) {
	l := newLibrary(t)
	l.shelve(1, "Emma", 5)
	l.run()
	l.exec(`UPDATE viewfold.offsets SET next_offset = 9 WHERE next_offset = 1`)
	require.ErrorContains(t, l.tryRun(), "truncated")
	_, err := l.rebuild(plainly)
	require.ErrorContains(t, err, "the log ends at offset 1, but the live version has read to 9")
	_, err = l.rebuild(versions.RebuildOptions{AcceptLostHistory: true})
	require.NoError(t, err)
	l.run()
}

func TestAnAddedPartitionIsReadFromItsStartAndAReplayKeepsAMovedKeysOrder(t *testing.T) {
	l := newLibrary(t)
	l.shelve(1, "Emma", 5)
	l.worker()
	l.await(shelfSQL, "1 Emma 5")
	outcome, err := l.rebuild(versions.RebuildOptions{NoSwap: true})
	require.NoError(t, err)

	l.addBookPartition()
	l.sendTo(1, l.bookRecord(1, "Emma, revised", 6))
	l.sendTo(1, l.bookRecord(2, "Kim", 7))
	l.await(shelfSQL, "1 Emma, revised 6", "2 Kim 7")
	l.await("SELECT title FROM "+outcome.Views[0].Table+" ORDER BY id", "Emma, revised", "Kim")
	l.sendTo(0, l.bookRecord(2, "Kim, revised", 8))

	_, err = l.rebuild(plainly, shouting...)
	require.NoError(t, err)
	l.await(shelfSQL, "1 EMMA, REVISED 6", "2 KIM, REVISED 8")
}

func TestAbortedRecordsNeverShowAndATopicThatEndsInThemHasNoLag(t *testing.T) {
	bothWays(t, nil, func(l *library) {
		producer := l.client(kgo.TransactionalID(l.books))
		for i, outcome := range []kgo.TransactionEndTry{kgo.TryCommit, kgo.TryAbort, kgo.TryCommit, kgo.TryAbort} {
			r := l.bookRecord(i, "Book "+strconv.Itoa(i), 1)
			require.NoError(l, producer.BeginTransaction())
			require.NoError(l, producer.ProduceSync(l.ctx(), &kgo.Record{Topic: r.Topic, Key: r.Key, Value: r.Value}).FirstErr())
			require.NoError(l, producer.EndTransaction(l.ctx(), outcome))
		}
		require.Eventually(l, func() bool { // a broker writes the marker after it has answered
			extents, err := l.Kafka.Extents(l.ctx(), []string{l.books})
			return err == nil && extents[0].End == 8
		}, time.Minute, 20*time.Millisecond)
		l.run()
		assert.Equal(l, []string{"0 Book 0 1", "2 Book 2 1"}, l.shelf())
		all, err := versions.Statuses(l.ctx(), l.Env, "")
		require.NoError(l, err)
		assert.Equal(l, projector.Lag{Topic: l.books, Offset: 8, End: 8}, all[0].Partitions[0])
	})
}

func TestAPartitionThatMovesAwayAndBackCountsEachEventOnce(t *testing.T) {
	l := newLibrary(t)
	noIDs := []string{"topics:\n  LOANS: {event_id: $header.id}\n", ""}
	lent := 0
	lendAll := func() {
		for book := range 8 {
			l.lend(book, 1)
			lent++
		}
		l.await(`SELECT sum(days)::text FROM viewfold_library_1.t_loans`, strconv.Itoa(lent))
	}
	members := func(want int) {
		group := l.column(`SELECT kafka_group FROM viewfold.consumers`)[0]
		admin := l.admin()
		require.Eventually(t, func() bool {
			groups, _ := admin.DescribeGroups(l.ctx(), group)
			return groups[group].State == "Stable" && len(groups[group].Members) == want
		}, time.Minute, 20*time.Millisecond)
	}
	l.run(noIDs...)
	l.worker(noIDs...)
	members(1)
	lendAll()
	stop := l.worker(noIDs...)
	members(2)
	lendAll()
	stop()
	members(1)
	lendAll()
}

func TestOffsetsAreMirroredToTheConsumerGroup(t *testing.T) {
	l := newLibrary(t)
	l.send(l.bookRecord(1, "Emma", 5), l.bookRecord(2, "Kim", 7))
	l.worker()
	l.await(shelfSQL, "1 Emma 5", "2 Kim 7")
	group, admin := l.column(`SELECT kafka_group FROM viewfold.consumers`)[0], l.admin()
	require.Eventually(t, func() bool {
		offsets, _ := admin.FetchOffsets(l.ctx(), group)
		return offsets[l.books][0].At == 2
	}, time.Minute, 50*time.Millisecond)
}

func TestADuplicateOfAStoredIDIsDroppedInALargeBatchToo(t *testing.T) {
	l := newLibrary(t)
	first := l.loanRecord(1, 1000)
	l.send(l.bookRecord(1, "Emma", 5), first)
	l.run()
	var records []projector.Record
	for offset := range int64(5000) {
		records = append(records, l.loanRecord(1, 1))
		if offset == 2500 {
			records = append(records, first)
		}
	}
	for i := range records {
		records[i].Offset, records[i].Time = int64(1+i), time.Now().UnixMilli()
	}
	l.exec(`UPDATE viewfold.offsets SET next_offset = 1 WHERE partition = 0`)
	require.NoError(t, l.consumer().Commit(l.ctx(), records))
	assert.Equal(t, []string{"1 Emma 5 6000"}, l.shelf())
}
