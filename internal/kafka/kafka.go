// Package kafka reads committed records, writes records, and shares partitions among workers.
//
// kafka-go's Reader hands out aborted records and transaction markers, skips lost offsets in
// silence, and cannot tell a re-created topic from the old one. So this package keeps kafka-go's
// connection pool, TLS, SASL and codecs, and speaks the protocol itself through kmsg.
package kafka

import (
	"fmt"
	"time"

	"github.com/segmentio/kafka-go/protocol"
)

// Header is one header of a record.
type Header = protocol.Header

// Record is one Kafka record. A nil Value is a tombstone; an empty one is not.
type Record struct {
	Topic     string
	Partition int32
	// Epoch is that of the leader that wrote the record.
	Epoch  int32
	Offset int64
	// Time is in milliseconds since 1970.
	Time       int64
	Key, Value []byte
	Headers    []Header
}

// Partition names one partition of a topic.
type Partition struct {
	Topic string
	Index int32
}

// String returns "topic:index".
func (p Partition) String() string { return fmt.Sprintf("%s:%d", p.Topic, p.Index) }

// Position is where reading goes on, with what it takes to notice that the log is another one.
type Position struct {
	Partition
	// TopicID is zero if it is not known.
	TopicID [16]byte
	// Offset is the next one to read.
	Offset int64
	// Epoch is the leader epoch of the offset before, or -1.
	Epoch int32
}

// Extent is the range of offsets that can be read from a partition.
type Extent struct {
	Partition
	TopicID [16]byte
	// End is the last stable offset: no transaction below it is still open.
	Start, End int64
}

// Chunk is a stretch of one partition. Its records stay valid for as long as they are held.
type Chunk struct {
	// Next may lie past the last record: markers, aborted records and compaction leave gaps.
	From, Next Position
	// End is the partition's last stable offset when the chunk was read.
	End     int64
	Records []Record
	// Bytes is the size of the records, uncompressed.
	Bytes int
	// Err is a *LostError if the partition cannot be read past Next.
	Err error
}

// Retention says how a topic loses old records.
type Retention struct {
	// Compacted is set if records give way to later ones of their key.
	Compacted bool
	// Deletes is set if records are removed by age or by the size of the log.
	Deletes bool
	// DeleteRetention is how long compaction keeps a tombstone, and MinCompactionLag how long it
	// leaves any record alone.
	DeleteRetention, MinCompactionLag time.Duration
}

// LostError says that the records at a position are gone or unreadable. No retry mends that.
type LostError struct {
	Cause string
	// Resume is the first position from which reading can go on.
	Resume Position
}

func (e *LostError) Error() string { return e.Cause }

// MissingTopicError says that a topic does not exist.
type MissingTopicError struct {
	Topic string
	hint  string
}

func (e *MissingTopicError) Error() string {
	return fmt.Sprintf("topic %q does not exist%s", e.Topic, e.hint)
}
