package kafka

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
	"sync"

	"github.com/segmentio/kafka-go/compress"
	"github.com/twmb/franz-go/pkg/kmsg"
	"google.golang.org/protobuf/encoding/protowire"
)

// The layout of a record batch: https://kafka.apache.org/documentation/#recordbatch
const (
	lengthAt, lengthEnd = 8, 12
	magicAt             = 16
	crcAt, crcEnd       = 17, 21
	countAt, headerSize = 57, 61

	currentMagic = 2

	codecBits        = 0x07
	appendTimeBit    = 0x08
	transactionalBit = 0x10
	controlBit       = 0x20

	smallestRecord = 7
)

const (
	// maxBatchBytes is the most that one batch may hold, uncompressed.
	maxBatchBytes = 256 << 20
	// chunkBytes ends a chunk after the batch that passes it, however well the rest is compressed.
	chunkBytes = 16 << 20
)

var (
	castagnoli   = crc32.MakeTable(crc32.Castagnoli)
	errMalformed = errors.New("its records are malformed")
	abortMarker  = []byte{0, 0} // what follows the version in a control record's key
)

// A walker turns one partition's record batches into a chunk of committed records.
type walker struct {
	Chunk
	// aborted holds the aborted transactions that start further on, in order, and aborting the
	// producers that are inside one.
	aborted  []kmsg.FetchResponseTopicPartitionAbortedTransaction
	aborting map[int64]bool
	// headers is a slab that records share. lastHeaders lends its keys to the next record.
	headers, lastHeaders []Header
}

// walk reads the committed records at or after from. They point into the response.
func walk(from Position, topicID [16]byte, p *kmsg.FetchResponseTopicPartition) Chunk {
	w := walker{Chunk: Chunk{From: from, Next: from, End: p.LastStableOffset}, aborted: p.AbortedTransactions, aborting: map[int64]bool{}}
	w.Next.TopicID = topicID
	slices.SortFunc(w.aborted, func(a, b kmsg.FetchResponseTopicPartitionAbortedTransaction) int {
		return cmp.Compare(a.FirstOffset, b.FirstOffset)
	})
	count := 0
	for batch, rest := cutBatch(p.RecordBatches); len(batch) >= headerSize; batch, rest = cutBatch(rest) {
		count += min(int(binary.BigEndian.Uint32(batch[countAt:])), len(batch))
	}
	w.Records = make([]Record, 0, count)
	for raw, rest := cutBatch(p.RecordBatches); raw != nil && w.Bytes < chunkBytes; raw, rest = cutBatch(rest) {
		whole := len(w.Records)
		var batch kmsg.RecordBatch
		err := w.read(raw, &batch)
		end := int64(binary.BigEndian.Uint64(raw)) + int64(batch.LastOffsetDelta) + 1
		if err != nil {
			resume := w.Next
			resume.Offset, resume.Epoch = max(min(end, w.End), w.Next.Offset+1), -1
			w.Records, w.Err = w.Records[:whole], &LostError{
				Cause:  fmt.Sprintf("the batch with offsets %d to %d cannot be read: %v", w.Next.Offset, resume.Offset-1, err),
				Resume: resume,
			}
			break
		}
		// The header keeps the batch's last offset even when compaction has taken that record.
		if end > w.Next.Offset {
			w.Next.Offset, w.Next.Epoch = end, batch.PartitionLeaderEpoch
		}
	}
	return w.Chunk
}

// cutBatch returns nil if in holds no whole batch: brokers cut the last one off at the size limit.
func cutBatch(in []byte) (batch, rest []byte) {
	if len(in) <= magicAt {
		return nil, nil
	}
	size := max(lengthEnd+int(int32(binary.BigEndian.Uint32(in[lengthAt:]))), magicAt+1)
	if size > len(in) {
		return nil, nil
	}
	return in[:size], in[size:]
}

func (w *walker) read(raw []byte, batch *kmsg.RecordBatch) error {
	if magic := raw[magicAt]; magic != currentMagic {
		return fmt.Errorf("it has message format %d, and only format 2 (Kafka 0.11 and later) is read", magic)
	}
	if batch.ReadFrom(raw) != nil {
		return errMalformed
	}
	if crc32.Checksum(raw[crcEnd:], castagnoli) != uint32(batch.CRC) {
		return errors.New("it is corrupt (the checksum does not match)")
	}
	for last := batch.FirstOffset + int64(batch.LastOffsetDelta); len(w.aborted) > 0 && w.aborted[0].FirstOffset <= last; {
		w.aborting[w.aborted[0].ProducerID], w.aborted = true, w.aborted[1:]
	}
	control := batch.Attributes&controlBit != 0
	if batch.NumRecords == 0 || !control && batch.Attributes&transactionalBit != 0 && w.aborting[batch.ProducerID] {
		return nil
	}
	body, err := decompress(compress.Compression(batch.Attributes&codecBits), batch.Records)
	if err != nil {
		return err
	}
	if control {
		var marker Record
		if !w.parse(&cursor{rest: body}, batch, &marker) {
			return errMalformed
		}
		if len(marker.Key) >= 4 && bytes.Equal(marker.Key[2:4], abortMarker) {
			delete(w.aborting, batch.ProducerID)
		}
		return nil
	}
	return w.collect(batch, body)
}

func (w *walker) collect(batch *kmsg.RecordBatch, body []byte) error {
	if batch.NumRecords < 0 || int(batch.NumRecords) > len(body)/smallestRecord {
		return errMalformed
	}
	in, previous := cursor{rest: body}, batch.FirstOffset-1
	for range batch.NumRecords {
		w.Records = append(w.Records, Record{Topic: w.From.Topic, Partition: w.From.Index, Epoch: batch.PartitionLeaderEpoch})
		r := &w.Records[len(w.Records)-1]
		if !w.parse(&in, batch, r) || r.Offset <= previous || r.Offset > batch.FirstOffset+int64(batch.LastOffsetDelta) {
			return errMalformed
		}
		if previous = r.Offset; r.Offset < w.Next.Offset {
			w.Records = w.Records[:len(w.Records)-1]
		}
	}
	if len(in.rest) > 0 {
		return errMalformed
	}
	w.Bytes += len(body)
	return nil
}

// parse reads the next record of a batch, and reports whether it is well formed.
func (w *walker) parse(batchBody *cursor, batch *kmsg.RecordBatch, r *Record) bool {
	in := cursor{rest: batchBody.bytes()}
	if len(in.rest) == 0 {
		return false
	}
	in.rest = in.rest[1:] // attributes, unused
	r.Time = batch.FirstTimestamp + in.varint()
	if batch.Attributes&appendTimeBit != 0 {
		r.Time = batch.MaxTimestamp
	}
	r.Offset = batch.FirstOffset + in.varint()
	r.Key = in.bytes()
	r.Value = in.bytes()
	count := in.varint()
	if count < 0 || count > int64(len(in.rest)/2) {
		return false
	}
	if n := int(count); n > 0 {
		if n > len(w.headers) {
			w.headers = make([]Header, n+min(cap(w.Records)-len(w.Records), 1024))
		}
		r.Headers, w.headers = w.headers[:n:n], w.headers[n:]
		for i := range r.Headers {
			if key := in.bytes(); i < len(w.lastHeaders) && w.lastHeaders[i].Key == string(key) {
				r.Headers[i].Key = w.lastHeaders[i].Key
			} else {
				r.Headers[i].Key = string(key)
			}
			r.Headers[i].Value = in.bytes()
		}
		w.lastHeaders = r.Headers
	}
	return !in.bad && len(in.rest) == 0
}

// scratch holds buffers to decompress into, since a batch does not say how large it will be.
var scratch = sync.Pool{New: func() any { return new(bytes.Buffer) }}

func decompress(compression compress.Compression, body []byte) ([]byte, error) {
	if compression == compress.None {
		return body, nil
	}
	codec := compression.Codec()
	if codec == nil {
		return nil, fmt.Errorf("it is compressed with the unknown codec %d", compression)
	}
	reader := codec.NewReader(bytes.NewReader(body))
	out := scratch.Get().(*bytes.Buffer)
	defer scratch.Put(out)
	out.Reset()
	_, err := out.ReadFrom(io.LimitReader(reader, maxBatchBytes+1))
	if err = cmp.Or(err, reader.Close()); err != nil {
		return nil, fmt.Errorf("%s: %w", codec.Name(), err)
	}
	if out.Len() > maxBatchBytes {
		return nil, fmt.Errorf("it holds more than %d MiB", maxBatchBytes>>20)
	}
	return bytes.Clone(out.Bytes()), nil
}

// A cursor reads the fields of a record. After a mistake, bad is set and the values mean nothing.
type cursor struct {
	rest []byte
	bad  bool
}

func (c *cursor) varint() int64 {
	value, n := protowire.ConsumeVarint(c.rest)
	if n <= 0 {
		c.bad = true
		return 0
	}
	c.rest = c.rest[n:]
	return protowire.DecodeZigZag(value)
}

func (c *cursor) bytes() []byte {
	n := c.varint()
	if n > int64(len(c.rest)) {
		c.bad = true
	}
	if n < 0 || c.bad {
		return nil
	}
	value := c.rest[:n:n]
	c.rest = c.rest[n:]
	return value
}
