package saga

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/jackc/pgx/v5"

	"github.com/viewfold/viewfold/internal/kafka"
	"github.com/viewfold/viewfold/internal/postgres"
	"github.com/viewfold/viewfold/internal/retry"
	"github.com/viewfold/viewfold/projector"
)

const (
	timerInterval = 200 * time.Millisecond
	// longestGrace bounds how long timeouts wait for replies that have not been read yet.
	longestGrace = 30 * time.Second
	// faultPause is how long a run rests after the saga's own code has failed on its timeout.
	faultPause = time.Minute

	unfinished = `status IN ('running', 'compensating')`
)

// keepTime fires timeouts until ctx ends.
func (s *Saga[S]) keepTime(ctx context.Context, replies *projector.Consumer) {
	for retry.Sleep(ctx, timerInterval) {
		_ = retry.Forever(ctx, replies.Log, "fire timeouts", func() error { // it fails only when ctx ends
			var now time.Time
			var due bool
			err := replies.DB.QueryRow(ctx, `SELECT now(), EXISTS (SELECT FROM viewfold.sagas WHERE saga = $1 AND `+unfinished+` AND due_at <= now())`,
				s.Name).Scan(&now, &due)
			if !due {
				return err
			}
			awaitReplies(ctx, replies)
			return s.expireAll(ctx, replies.Env, now)
		})
	}
}

// awaitReplies lets the replies that Kafka already has go first. Otherwise an orchestrator that was
// down would start by compensating runs that were answered in time.
func awaitReplies(ctx context.Context, replies *projector.Consumer) {
	ctx, cancel := context.WithTimeout(ctx, longestGrace)
	defer cancel()
	ends, err := replies.Extents(ctx)
	for err == nil {
		var offsets []projector.Offset
		offsets, err = projector.Offsets(ctx, replies.DB, replies.ID)
		behind := func(end kafka.Extent) bool {
			return slices.ContainsFunc(offsets, func(o projector.Offset) bool {
				return o.Partition == end.Partition && o.Offset < end.End && o.Error == ""
			})
		}
		if !slices.ContainsFunc(ends, behind) || !retry.Sleep(ctx, timerInterval/10) {
			return
		}
	}
}

// expireAll gives each due run a transaction of its own, so that one which fails holds up no other.
func (s *Saga[S]) expireAll(ctx context.Context, env projector.Env, by time.Time) error {
	for found := true; found; {
		err := postgres.Tx{Scope: s.Name}.Run(ctx, env.DB, func(tx pgx.Tx) error {
			rows, err := s.lock(ctx, tx, unfinished+` AND due_at <= $2 ORDER BY due_at LIMIT 1 FOR UPDATE SKIP LOCKED`, by)
			if found = len(rows) > 0; !found {
				return err
			}
			fault := pgx.BeginFunc(ctx, tx, func(tx pgx.Tx) error { return s.expire(ctx, tx, rows[0]) })
			if fault == nil || postgres.Conflict(fault) || tx.Conn().IsClosed() {
				return fault
			}
			env.Log.Error("a saga is stuck", "saga", s.Name, "id", rows[0].ID, "error", fault)
			_, err = tx.Exec(ctx, `UPDATE viewfold.sagas SET error = $3, due_at = now() + $4::interval WHERE saga = $1 AND id = $2`,
				s.Name, rows[0].ID, "its timeout failed: "+printable(fault), faultPause)
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *Saga[S]) expire(ctx context.Context, tx pgx.Tx, row stored) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("panic: %v", p)
		}
	}()
	r, err := s.resume(tx, row)
	if err != nil {
		return err
	}
	return r.expire(ctx)
}

// printable fits an error for a text column and a line of a report.
func printable(err error) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, fmt.Sprintf("%.1000s", err))
}
