package kafka

import (
	"bytes"
	"encoding/binary"
	"slices"
	"testing"

	"github.com/segmentio/kafka-go/compress"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// batchAt encodes n records from the given offset, and lets edit change the batch before it is sealed.
func batchAt(offset int64, n int, edit func(*kmsg.RecordBatch)) []byte {
	records, indexes := make([]Record, n), make([]int, n)
	for i := range records {
		records[i], indexes[i] = Record{Key: []byte{byte(i)}, Value: []byte("a book"), Headers: []Header{{Key: "id", Value: []byte("7")}}}, i
	}
	encoded, _ := encodeBatch(records, indexes)
	var batch kmsg.RecordBatch
	if err := batch.ReadFrom(encoded); err != nil {
		panic(err)
	}
	if batch.FirstOffset = offset; edit != nil {
		edit(&batch)
	}
	batch.Length = int32(headerSize - lengthEnd + len(batch.Records))
	encoded = batch.AppendTo(nil)
	seal(encoded)
	return encoded
}

func compressed(codec compress.Compression) func(*kmsg.RecordBatch) {
	return func(batch *kmsg.RecordBatch) {
		var out bytes.Buffer
		w := codec.Codec().NewWriter(&out)
		if _, err := w.Write(batch.Records); err != nil || w.Close() != nil {
			panic("cannot compress")
		}
		batch.Records, batch.Attributes = out.Bytes(), int16(codec)
	}
}

func walkFrom(offset int64, batches ...[]byte) Chunk {
	return walk(Position{Offset: offset}, [16]byte{}, &kmsg.FetchResponseTopicPartition{RecordBatches: slices.Concat(batches...), LastStableOffset: 100})
}

func TestWalkPassesWhatCompactionLeaves(t *testing.T) {
	t.Parallel()
	lostItsTail := batchAt(0, 2, func(b *kmsg.RecordBatch) { b.LastOffsetDelta = 9 })
	emptied := batchAt(20, 5, func(b *kmsg.RecordBatch) { b.NumRecords, b.Records = 0, nil })
	assert.EqualValues(t, 10, walkFrom(2, lostItsTail).Next.Offset)
	chunk := walkFrom(1, lostItsTail, emptied)
	require.NoError(t, chunk.Err)
	assert.Len(t, chunk.Records, 1)
	assert.EqualValues(t, 25, chunk.Next.Offset)
}

func TestWalkLeavesACutOffBatchForTheNextFetch(t *testing.T) {
	t.Parallel()
	second := batchAt(3, 2, nil)
	for size := range len(second) {
		chunk := walkFrom(0, batchAt(0, 3, nil), second[:size])
		require.NoError(t, chunk.Err)
		require.EqualValues(t, 3, chunk.Next.Offset)
	}
}

func TestWalkStopsAtABadBatchAndSaysWhereToResume(t *testing.T) {
	t.Parallel()
	flipped := batchAt(3, 4, nil)
	flipped[len(flipped)-1] ^= 1
	for _, c := range []struct {
		cause string
		batch []byte
	}{
		{"checksum does not match", flipped},
		{"malformed", batchAt(3, 4, func(b *kmsg.RecordBatch) { b.NumRecords = 1 << 30 })},
		{"malformed", batchAt(3, 4, func(b *kmsg.RecordBatch) { b.NumRecords = 3 })},
		{"malformed", batchAt(3, 4, func(b *kmsg.RecordBatch) { b.Records = b.Records[:len(b.Records)-1] })},
		{"unknown codec 7", batchAt(3, 4, func(b *kmsg.RecordBatch) { b.Attributes = 7 })},
		{"gzip", batchAt(3, 4, func(b *kmsg.RecordBatch) { b.Attributes = 1 })},
		{"message format 1", batchAt(6, 1, func(b *kmsg.RecordBatch) { b.Magic = 1 })},
	} {
		chunk := walkFrom(0, batchAt(0, 3, nil), c.batch, batchAt(7, 1, nil))
		var lost *LostError
		require.ErrorAs(t, chunk.Err, &lost)
		assert.Regexp(t, "offsets 3 to 6 .*"+c.cause, lost.Cause)
		assert.Len(t, chunk.Records, 3)
		assert.EqualValues(t, 3, chunk.Next.Offset)
		assert.EqualValues(t, 7, lost.Resume.Offset)
	}
}

func TestWalkBoundsWhatCompressedBatchesUnfoldTo(t *testing.T) {
	t.Parallel()
	large, _ := encodeBatch([]Record{{Value: make([]byte, chunkBytes)}}, []int{0})
	dense := func(b *kmsg.RecordBatch) { b.Records = large[headerSize:]; compressed(compress.Snappy)(b) }
	chunk := walkFrom(0, batchAt(0, 1, dense), batchAt(1, 1, dense))
	require.NoError(t, chunk.Err)
	assert.EqualValues(t, 1, chunk.Next.Offset)
}

// FuzzWalk seals each input, since no mutation would get past the checksum. Whatever the walk
// accepts, franz-go must read the same way.
func FuzzWalk(f *testing.F) {
	f.Add(batchAt(0, 3, nil), uint8(1))
	f.Add(batchAt(0, 1, func(b *kmsg.RecordBatch) { b.Attributes = controlBit | transactionalBit }), uint8(0))
	for codec := compress.Gzip; codec <= compress.Zstd; codec++ {
		f.Add(batchAt(0, 3, compressed(codec)), uint8(0))
	}
	f.Fuzz(func(t *testing.T, batch []byte, from uint8) {
		if batch = slices.Clone(batch); len(batch) >= headerSize {
			binary.BigEndian.PutUint64(batch, 0)
			binary.BigEndian.PutUint32(batch[lengthAt:], uint32(len(batch)-lengthEnd))
			seal(batch)
		}
		chunk := walkFrom(int64(from), batch)
		require.GreaterOrEqual(t, chunk.Next.Offset, int64(from))
		if len(chunk.Records) == 0 {
			return
		}
		theirs, _ := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{Offset: int64(from)},
			&kmsg.FetchResponseTopicPartition{RecordBatches: batch}, kgo.DefaultDecompressor(), nil)
		require.NoError(t, theirs.Err)
		require.Len(t, theirs.Records, len(chunk.Records))
		for i, ours := range chunk.Records {
			require.Less(t, ours.Offset, chunk.Next.Offset)
			require.Equal(t, []any{theirs.Records[i].Offset, theirs.Records[i].Key, theirs.Records[i].Value, len(theirs.Records[i].Headers)},
				[]any{ours.Offset, ours.Key, ours.Value, len(ours.Headers)})
		}
	})
}

func BenchmarkWalk(b *testing.B) {
	var batches []byte
	for i := range 20 {
		batches = append(batches, batchAt(int64(i)*500, 500, nil)...)
	}
	for b.Loop() {
		walk(Position{}, [16]byte{}, &kmsg.FetchResponseTopicPartition{RecordBatches: batches})
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*20*500), "ns/record")
}
