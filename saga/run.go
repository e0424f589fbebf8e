package saga

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"

	"github.com/viewfold/viewfold/outbox"
	"github.com/viewfold/viewfold/projector"
)

// Status says which way a run is going, or how it ended.
type Status string

// The statuses of a run.
const (
	Running      Status = "running"
	Compensating Status = "compensating"
	Completed    Status = "completed"
	Compensated  Status = "compensated"
)

// A run is a locked row of viewfold.sagas. Each move writes the row and the command that it awaits.
type run[S any] struct {
	*Saga[S]
	tx     pgx.Tx
	id     string
	status Status
	step   int
	state  S
	cause  string
	// awaiting is nil if no command is out.
	awaiting *uuid.UUID
}

// stored is a row as it is read, which cannot fail on what the row holds.
type stored struct {
	ID, Step, Cause string
	Status          Status
	State           []byte
	Awaiting        *uuid.UUID
}

// lock returns the runs that match a condition, whose parameters start at $2.
func (s *Saga[S]) lock(ctx context.Context, tx pgx.Tx, condition string, args ...any) ([]stored, error) {
	rows, _ := tx.Query(ctx, `SELECT id, step, coalesce(cause, ''), status, state, awaiting FROM viewfold.sagas WHERE saga = $1 AND `+condition,
		append([]any{s.Name}, args...)...)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[stored])
}

func (s *Saga[S]) resume(tx pgx.Tx, row stored) (*run[S], error) {
	r := &run[S]{Saga: s, tx: tx, id: row.ID, status: row.Status, step: s.indexOf(row.Step), cause: row.Cause, awaiting: row.Awaiting}
	if r.step < 0 {
		return nil, fmt.Errorf("it is at the step %q, which is no longer defined", row.Step)
	}
	if err := json.Unmarshal(row.State, &r.state); err != nil {
		return nil, fmt.Errorf("read its state: %w", err)
	}
	return r, nil
}

func (r *run[S]) action() Action[S] {
	if r.status == Running {
		return r.Steps[r.step].Do
	}
	return r.Steps[r.step].Undo
}

// answer moves the run on by a reply to the command that it awaits.
func (r *run[S]) answer(ctx context.Context, reply Reply[S], m *projector.Message) error {
	if err := reply.apply(ctx, &r.state, m); err != nil {
		return err
	}
	switch {
	case r.status == Running && reply.success:
		return r.forward(ctx, r.step+1)
	case r.status == Running:
		r.cause = r.Steps[r.step].Name + ": " + m.Type
	case !reply.success:
		r.awaiting = nil
		return r.save(ctx, 0, "its undo failed with "+m.Type)
	}
	return r.back(ctx, r.step-1)
}

// expire moves on a run whose time has come.
func (r *run[S]) expire(ctx context.Context) error {
	switch {
	case r.status == Running && r.awaiting == nil:
		r.cause = r.Steps[r.step].Name + ": aborted"
	case r.status == Running:
		r.cause = r.Steps[r.step].Name + ": timed out"
	case r.awaiting != nil:
		_, err := r.tx.Exec(ctx, `UPDATE viewfold.sagas SET due_at = NULL, error = 'its undo has had no reply in time' WHERE saga = $1 AND id = $2`, r.Name, r.id)
		return err
	}
	return r.back(ctx, r.step)
}

func (r *run[S]) forward(ctx context.Context, step int) error {
	if step == len(r.Steps) {
		return r.finish(ctx, Completed)
	}
	r.step = step
	return r.send(ctx)
}

// back undoes a step, or the nearest one before it that has an Undo.
func (r *run[S]) back(ctx context.Context, step int) error {
	for r.status = Compensating; step >= 0; step-- {
		if r.step = step; r.action().Command != nil {
			return r.send(ctx)
		}
	}
	return r.finish(ctx, Compensated)
}

func (r *run[S]) send(ctx context.Context) error {
	step := r.Steps[r.step]
	command, err := r.action().Command(r.state)
	if err == nil {
		command.ID = uuid.New()
		_, err = outbox.Write(ctx, r.tx, correlate(command, command.ID.String()))
	}
	if err != nil {
		return fmt.Errorf("the command of the step %s: %w", step.Name, err)
	}
	r.awaiting = &command.ID
	return r.save(ctx, step.Timeout, "")
}

func (r *run[S]) finish(ctx context.Context, status Status) error {
	r.status, r.awaiting = status, nil
	if err := r.save(ctx, 0, ""); err != nil || r.Finish == nil {
		return err
	}
	return r.Finish(ctx, r.tx, r.state, Outcome{Completed: status == Completed, Cause: r.cause})
}

func (r *run[S]) save(ctx context.Context, timeout time.Duration, problem string) error {
	state, err := json.Marshal(r.state)
	if err != nil {
		return fmt.Errorf("store its state: %w", err)
	}
	_, err = r.tx.Exec(ctx, `
		UPDATE viewfold.sagas SET status = $3, step = $4, state = $5, awaiting = $6, due_at = clock_timestamp() + nullif($7::interval, '0'),
		       cause = nullif($8, ''), error = nullif($9, ''), moved_at = clock_timestamp()
		WHERE saga = $1 AND id = $2`,
		r.Name, r.id, r.status, r.Steps[r.step].Name, state, r.awaiting, timeout, r.cause, problem)
	return err
}
