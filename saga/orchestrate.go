package saga

import (
	"context"
	"fmt"
	"log/slog"
	"sync"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"

	"github.com/viewfold/viewfold/projector"
)

const longestID = 1000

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
	consumer := projector.Idempotent{Name: s.Name, Park: true, Handle: func(ctx context.Context, tx pgx.Tx, events []*projector.Message) error {
		return s.handle(ctx, env.Log, tx, events)
	}}
	for _, topic := range s.Replies {
		consumer.Topics = append(consumer.Topics, projector.Subscription{Topic: topic})
	}
	replies, err := consumer.Open(ctx, env)
	if err != nil {
		return err
	}
	var timer sync.WaitGroup
	defer timer.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	timer.Go(func() { s.keepTime(ctx, replies) })
	return consumer.Run(ctx, env)
}

// handle needs no inbox: once a reply has been applied, no run awaits its command any more.
func (s *Saga[S]) handle(ctx context.Context, log *slog.Logger, tx pgx.Tx, events []*projector.Message) error {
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
		if !ok || string(header(m, "id")) == commands[i].String() { // a command may share its reply's topic
			continue
		}
		r, err := s.resume(tx, row)
		if err != nil {
			return s.about(row.ID, err)
		}
		reply := r.action().indexOf(m.Type)
		if reply < 0 { // services often copy the header to all that they publish
			log.Warn("passing over a reply that its step does not list", "saga", s.Name, "id", row.ID, "step", row.Step, "type", m.Type)
			continue
		}
		delete(waiting, commands[i])
		if err := r.answer(ctx, r.action().Replies[reply], m); err != nil {
			return s.about(row.ID, err)
		}
	}
	return nil
}

func (s *Saga[S]) about(id string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("saga %s, run %q: %w", s.Name, id, err)
}
