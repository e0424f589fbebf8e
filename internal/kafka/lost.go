package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
)

// replaces reports whether the topic is another one than the position was taken in.
func (l *layout) replaces(at Position) bool {
	var unknown [16]byte
	return l.err == nil && l.id != unknown && at.TopicID != unknown && l.id != at.TopicID
}

// diagnose finds out whether a position that could not be read is lost or only out of reach, and
// adds it to the outcome as one or the other. The broker's refusal is nil if none was asked.
func (c *Client) diagnose(ctx context.Context, at Position, refused error, into *outcome) {
	chunk, err := c.loss(ctx, at, refused)
	if chunk.Err != nil {
		into.chunks = append(into.chunks, chunk)
		return
	}
	into.fail(c, at.Partition, cmp.Or(err, partitionError(at.Partition, cmp.Or[error](refused, kerr.InconsistentTopicID))))
}

func (c *Client) loss(ctx context.Context, at Position, refused error) (Chunk, error) {
	outOfRange := errors.Is(refused, kerr.OffsetOutOfRange)
	if refused != nil && !outOfRange && !errors.Is(refused, kerr.UnknownTopicID) && !errors.Is(refused, kerr.InconsistentTopicID) {
		return Chunk{}, nil
	}
	layouts, err := c.describe(ctx, []string{at.Topic})
	if err != nil {
		return Chunk{}, err
	}
	topic, now := layouts[at.Topic], []Extent{{Partition: at.Partition}}
	// A re-created topic may have fewer partitions than the old one.
	if exists := int(at.Index) < len(topic.leaders); exists || !topic.replaces(at) {
		if err := c.measure(ctx, layouts, now); err != nil {
			return Chunk{}, err
		}
	}
	start, end := now[0].Start, now[0].End
	switch {
	case topic.replaces(at):
		chunk := lost(at, start, "the topic was deleted and created again, so the stored offset belongs to a log that is gone")
		lost, _ := errors.AsType[*LostError](chunk.Err)
		lost.Resume.TopicID = topic.id
		return chunk, nil
	case !outOfRange:
		return Chunk{}, nil
	case at.Offset < start:
		return lost(at, start, fmt.Sprintf("retention or a deletion has removed offsets %d to %d before they were read", at.Offset, start-1)), nil
	case at.Offset > end:
		return truncated(at, end), nil
	case at.Epoch > topic.leaders[at.Index].epoch:
		return lost(at, start, fmt.Sprintf("the log was replaced, as by a restore: it has never had the leader epoch %d that was read from it", at.Epoch)), nil
	}
	return Chunk{}, nil
}

func truncated(at Position, end int64) Chunk {
	return lost(at, end, fmt.Sprintf("the log was truncated to offset %d, as by an unclean leader election, so records that were read are no longer in it", end))
}

func lost(at Position, resume int64, cause string) Chunk {
	return Chunk{From: at, Next: at, End: at.Offset, Err: &LostError{
		Cause:  cause,
		Resume: Position{Partition: at.Partition, TopicID: at.TopicID, Offset: resume, Epoch: -1},
	}}
}
