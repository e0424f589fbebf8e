package projector

import (
	"context"
	"slices"
	"time"

	"github.com/viewfold/viewfold/internal/kafka"
)

// peekBytes is enough for a broker to send a partition's next batch of records.
const peekBytes = 1

// Lag is how far a consumer is behind in one partition.
type Lag struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	// Offset is the next one to read, and Start and End are those of the partition.
	Start  int64 `json:"start"`
	Offset int64 `json:"offset"`
	End    int64 `json:"end"`
	// Events counts the offsets left, some of which may hold no event.
	Events int64 `json:"lagEvents"`
	// Seconds is the age of the first unread record.
	Seconds float64 `json:"lagSeconds"`
	// Error says why the partition is stopped, and how to go on.
	Error string `json:"error,omitempty"`
}

// Lags compares the offsets with the partitions' ends. Without ages it fetches no record and leaves
// Seconds at zero. If Kafka fails, it returns what the database knows together with the error.
func (c *Consumer) Lags(ctx context.Context, ages bool) ([]Lag, error) {
	offsets, err := Offsets(ctx, c.DB, c.ID)
	if err != nil {
		return nil, err
	}
	lags := make([]Lag, len(offsets))
	for i, o := range offsets {
		lags[i] = Lag{Topic: o.Topic, Partition: o.Index, Offset: o.Offset, End: o.Offset, Error: o.Error}
	}
	extents, err := c.Kafka.Extents(ctx, c.TopicNames())
	if err != nil {
		return lags, err
	}
	var behind []kafka.Position
	for _, e := range extents {
		i := slices.IndexFunc(offsets, func(o Offset) bool { return o.Partition == e.Partition })
		if i < 0 {
			i = len(lags)
			lags = append(lags, Lag{Topic: e.Topic, Partition: e.Index, Offset: e.Start})
		}
		l := &lags[i]
		if l.Start, l.End, l.Events = e.Start, e.End, max(e.End-l.Offset, 0); l.Events > 0 && ages {
			behind = append(behind, kafka.Position{Partition: e.Partition, TopicID: e.TopicID, Offset: max(l.Offset, e.Start), Epoch: -1})
		}
	}
	if len(behind) == 0 {
		return lags, nil
	}
	chunks, err := c.Kafka.Fetch(ctx, behind, peekBytes)
	for _, chunk := range chunks {
		i := slices.IndexFunc(lags, func(l Lag) bool { return l.Topic == chunk.From.Topic && l.Partition == chunk.From.Index })
		if len(chunk.Records) > 0 {
			lags[i].Seconds = max(time.Since(time.UnixMilli(chunk.Records[0].Time)).Round(time.Millisecond).Seconds(), 0)
		}
	}
	return lags, err
}
