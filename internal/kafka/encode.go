package kafka

import (
	"encoding/binary"
	"hash/crc32"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// encodeBatch makes a batch of the first n indexed records: as many as fit, and at least one.
func encodeBatch(records []Record, indexes []int) (encoded []byte, n int) {
	first := records[indexes[0]].Time
	batch := kmsg.RecordBatch{
		PartitionLeaderEpoch: -1, Magic: currentMagic, ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1,
		FirstTimestamp: first, MaxTimestamp: first,
	}
	var body []byte
	encoded = make([]byte, headerSize, min(produceBatchBytes, headerSize+len(indexes)*(len(records[indexes[0]].Value)+128)))
	for _, i := range indexes {
		r := &records[i]
		body = append(body[:0], 0) // attributes
		body = binary.AppendVarint(body, r.Time-first)
		body = binary.AppendVarint(body, int64(n))
		body = kbin.AppendVarintBytes(kbin.AppendVarintBytes(body, r.Key), r.Value)
		body = binary.AppendVarint(body, int64(len(r.Headers)))
		for _, h := range r.Headers {
			body = kbin.AppendVarintBytes(kbin.AppendVarintString(body, h.Key), h.Value)
		}
		if n > 0 && len(encoded)+len(body) > produceBatchBytes {
			break
		}
		encoded = kbin.AppendVarintBytes(encoded, body)
		batch.MaxTimestamp = max(batch.MaxTimestamp, r.Time)
		n++
	}
	batch.Length, batch.NumRecords, batch.LastOffsetDelta = int32(len(encoded)-lengthEnd), int32(n), int32(n-1)
	batch.AppendTo(encoded[:0]) // with no records of its own, it fills just the room left for the header
	seal(encoded)
	return encoded, n
}

// seal sets a batch's checksum.
func seal(batch []byte) {
	binary.BigEndian.PutUint32(batch[crcAt:], crc32.Checksum(batch[crcEnd:], castagnoli))
}
