package saga

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"

	"github.com/viewfold/viewfold/internal/postgres"
	"github.com/viewfold/viewfold/internal/retry"
	"github.com/viewfold/viewfold/migrations"
	"github.com/viewfold/viewfold/projector"
)

const (
	longestID = 1000
	// timerInterval is how late a timeout may fire.
	timerInterval = 200 * time.Millisecond
	// faultPause is how long a run rests after the saga's own code has failed on its timeout.
	faultPause = time.Minute
)

// Start begins a run, and writes its first command, in the caller's transaction. It does nothing
// if a run with that id exists, whether or not it has ended.
func (s *Saga[S]) Start(ctx context.Context, tx pgx.Tx, id string, state S) error {
	if err := s.validate(); err != nil {
		return err
	}
	if id == "" || len(id) > longestID {
		return fmt.Errorf("saga %s: the id of a run is 1 to %d bytes long, and this one has %d", s.Name, longestID, len(id))
	}
	// The savepoint keeps a caller that commits after an error from storing a run with no command.
	return s.about(id, pgx.BeginFunc(ctx, tx, func(tx pgx.Tx) error {
		added, err := tx.Exec(ctx, `INSERT INTO viewfold.sagas (saga, id, status, step, state) VALUES ($1, $2, $3, '', 'null') ON CONFLICT DO NOTHING`,
			s.Name, id, Running)
		if err != nil || added.RowsAffected() == 0 {
			return err
		}
		return (&run[S]{Saga: s, tx: tx, id: id, status: Running, state: state}).send(ctx)
	}))
}

// Run takes replies and timeouts until ctx ends. Any number of processes may call it. The
// commands are sent by a relay of env's database.
//
// A reply that cannot be applied goes to the dead letters of the saga's name.
func (s *Saga[S]) Run(ctx context.Context, env projector.Env) error {
	if err := s.validate(); err != nil {
		return err
	}
	if err := migrations.Apply(ctx, env.DB); err != nil {
		return err
	}
	consumer := projector.Idempotent{Name: s.Name, Park: true, Handle: s.handle}
	for _, topic := range s.Replies {
		consumer.Topics = append(consumer.Topics, projector.Subscription{Topic: topic})
	}
	var timer sync.WaitGroup
	defer timer.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	timer.Go(func() {
		for retry.Sleep(ctx, timerInterval) {
			_ = retry.Forever(ctx, env.Log, "fire the timeouts of saga "+s.Name, func() error { return s.expireAll(ctx, env) }) // it fails only when ctx ends
		}
	})
	return consumer.Run(ctx, env)
}

// handle needs no inbox: once a reply has been applied, no run awaits its command any more.
func (s *Saga[S]) handle(ctx context.Context, tx pgx.Tx, events []*projector.Message) error {
	commands := make([]uuid.UUID, len(events))
	for i, m := range events {
		commands[i], _ = uuid.ParseBytes(header(m, CorrelationHeader)) // what is not a UUID is another program's
	}
	rows, err := s.lock(ctx, tx, `awaiting = ANY ($2) ORDER BY id FOR UPDATE`, commands)
	if err != nil {
		return err
	}
	waiting := map[uuid.UUID]stored{}
	for _, row := range rows {
		waiting[*row.Awaiting] = row
	}
	for i, m := range events {
		row, ok := waiting[commands[i]]
		if !ok || isCommand(m, commands[i]) {
			continue
		}
		delete(waiting, commands[i])
		r, err := s.resume(tx, row)
		if err == nil {
			err = r.answer(ctx, m)
		}
		if err != nil {
			return s.about(row.ID, err)
		}
	}
	return nil
}

// isCommand tells a command from its reply, where the two share a topic.
func isCommand(m *projector.Message, command uuid.UUID) bool {
	return string(header(m, "id")) == command.String()
}

// expireAll gives each due run a transaction of its own, so that one which fails holds up no other.
func (s *Saga[S]) expireAll(ctx context.Context, env projector.Env) error {
	for found := true; found; {
		err := postgres.Tx{Scope: s.Name}.Run(ctx, env.DB, func(tx pgx.Tx) error {
			rows, err := s.lock(ctx, tx, `status IN ('running', 'compensating') AND due_at <= now() ORDER BY due_at LIMIT 1 FOR UPDATE SKIP LOCKED`)
			if found = len(rows) > 0; !found {
				return err
			}
			fault := pgx.BeginFunc(ctx, tx, func(tx pgx.Tx) error { return s.expire(ctx, tx, rows[0]) })
			if fault == nil || postgres.Conflict(fault) || tx.Conn().IsClosed() {
				return fault
			}
			env.Log.Error("a saga is stuck", "saga", s.Name, "id", rows[0].ID, "error", fault)
			_, err = tx.Exec(ctx, `UPDATE viewfold.sagas SET error = $3, due_at = now() + $4::interval WHERE saga = $1 AND id = $2`,
				s.Name, rows[0].ID, fmt.Sprintf("its timeout failed: %.1000q", fault), faultPause)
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

func (s *Saga[S]) about(id string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("saga %s, run %q: %w", s.Name, id, err)
}
