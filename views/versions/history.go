package versions

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/viewfold/viewfold/internal/kafka"
	"github.com/viewfold/viewfold/projector"
	"github.com/viewfold/viewfold/views"
)

// leastTombstoneLife keeps a topic that is compacted at once from refusing every replay.
const leastTombstoneLife = time.Minute

func lostError(lost []string) error {
	if len(lost) == 0 {
		return nil
	}
	return blockedf("history is lost, so the views would be incomplete:\n  %s\nTo go on with what is left, add --accept-lost-history", strings.Join(lost, "\n  "))
}

// checkHistory refuses a replay, from the given extents, that would miss events.
func (k *keeper) checkHistory(ctx context.Context, p *views.Projection, extents []kafka.Extent, live *version) error {
	var lost []string
	for _, topic := range p.TopicNames() {
		retention, err := k.Kafka.Retention(ctx, topic)
		if err != nil {
			return err
		}
		table, written := needsEveryEvent(p, topic), false
		for _, e := range extents {
			written = written || e.Topic == topic && e.End > 0
			// Compaction moves the start too, but only over records that later ones have replaced.
			if e.Topic == topic && e.Start > 0 && (retention.Deletes || !retention.Compacted) {
				lost = append(lost, fmt.Sprintf("topic %s, partition %d: offsets 0 to %d are deleted", topic, e.Index, e.Start-1))
			}
		}
		if retention.Compacted && written && table != "" {
			lost = append(lost, fmt.Sprintf("topic %s is compacted, and table %s needs every event", topic, table))
		}
	}
	if live == nil {
		return lostError(lost)
	}
	replaced, err := k.replacedLogs(ctx, extents, live)
	if err != nil {
		return err
	}
	return lostError(append(lost, replaced...))
}

// needsEveryEvent names a table whose rows depend on more than a topic's last record of each key.
func needsEveryEvent(p *views.Projection, topic string) string {
	for _, t := range p.Tables {
		rowPerRecord := slices.ContainsFunc(t.Columns, func(c views.Column) bool {
			return slices.Contains(t.Key, c.Name) && (c.From == "$offset" || c.From == "$timestamp")
		})
		if slices.Contains(t.Topic, topic) && (len(t.Events)+len(t.Handlers) > 0 || rowPerRecord) {
			return t.Name
		}
	}
	return ""
}

// replacedLogs lists the partitions from which the live version has read what is no longer there.
func (k *keeper) replacedLogs(ctx context.Context, extents []kafka.Extent, live *version) (lost []string, err error) {
	rows, _ := k.DB.Query(ctx, `
		SELECT topic, partition, topic_id, next_offset FROM viewfold.offsets WHERE consumer = $1 AND next_offset > 0
		UNION SELECT topic, partition, topic_id, from_offset FROM viewfold.skips
		WHERE name = $2 AND skipped_at > now() - $3::interval ORDER BY 1, 2`, live.id, k.name, live.age)
	var read kafka.Position
	_, err = pgx.ForEachRow(rows, []any{&read.Topic, &read.Index, &read.TopicID, &read.Offset}, func() error {
		switch i := slices.IndexFunc(extents, func(e kafka.Extent) bool { return e.Partition == read.Partition }); {
		case i < 0:
		case extents[i].TopicID != read.TopicID && read.TopicID != [16]byte{}:
			lost = append(lost, fmt.Sprintf("topic %s was re-created after the live version read it", read.Topic))
		case extents[i].End < read.Offset:
			// The offset was read after the extents, so it may only be newer.
			now, err := k.Kafka.Extents(ctx, []string{read.Topic})
			if err == nil && int(read.Index) < len(now) && now[read.Index].End < read.Offset {
				lost = append(lost, fmt.Sprintf("topic %s, partition %d: the log ends at offset %d, but the live version has read to %d",
					read.Topic, read.Index, now[read.Index].End, read.Offset))
			}
			return err
		}
		return nil
	})
	return slices.Compact(lost), err
}

// checkTombstones refuses a version that has been behind for so long that compaction may have
// removed a tombstone of a row that it holds.
func (k *keeper) checkTombstones(ctx context.Context, c *projector.Consumer, behind time.Duration) error {
	if behind < leastTombstoneLife {
		return nil
	}
	var lost []string
	for _, topic := range c.TopicNames() {
		retention, err := k.Kafka.Retention(ctx, topic)
		if err != nil {
			return err
		}
		if retention.Compacted && behind > retention.DeleteRetention {
			lost = append(lost, fmt.Sprintf("topic %s keeps tombstones for %s, and this version has been behind for %s, so it may miss deletes; "+
				"`projector rebuild --cancel %s` and a new rebuild would not", topic, retention.DeleteRetention, behind.Round(time.Second), k.name))
		}
	}
	return lostError(lost)
}
