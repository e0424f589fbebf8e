package projector

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/viewfold/viewfold/internal/postgres"
)

// Skipped is the record of offsets that a person chose to pass over.
type Skipped struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	From      int64  `json:"from"`
	// To is where reading went on.
	To    int64  `json:"to"`
	Cause string `json:"cause"`
}

// Skip moves the selected stopped partitions of the named consumers past what stopped them, and
// leaves a record that later rebuilds honour. Running workers go on within a second or two.
func Skip(ctx context.Context, env Env, name string, which Selection) (skipped []Skipped, err error) {
	err = postgres.Tx{Scope: name}.Run(ctx, env.DB, func(tx pgx.Tx) error {
		rows, _ := tx.Query(ctx, `
			WITH stopped AS (
				SELECT o.* FROM viewfold.offsets o JOIN viewfold.consumers c ON c.id = o.consumer
				WHERE c.name = $1 AND c.state <> 'paused' AND o.error IS NOT NULL AND`+selected+`AND ($4::bigint IS NULL OR next_offset = $4)
				ORDER BY consumer, topic, partition FOR UPDATE OF o
			), moved AS (
				UPDATE viewfold.offsets o
				SET next_offset = s.resume_offset, topic_id = s.resume_topic_id, leader_epoch = -1, error = NULL, commits = o.commits + 1
				FROM stopped s WHERE (o.consumer, o.topic, o.partition) = (s.consumer, s.topic, s.partition)
			)
			INSERT INTO viewfold.skips (name, topic, partition, topic_id, from_offset, to_offset, cause)
			SELECT DISTINCT $1, topic, partition, topic_id, next_offset, resume_offset, error FROM stopped
			RETURNING topic, partition, from_offset, to_offset, cause`, name, which.Topic, which.Partition, which.Offset)
		skipped, err = pgx.CollectRows(rows, pgx.RowToStructByPos[Skipped])
		return err
	})
	return skipped, err
}
