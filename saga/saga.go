// Package saga carries out a transaction that spans services, as a list of steps.
//
// Each step sends a command through the outbox and waits for a reply. If one fails or times out,
// the steps are undone in reverse. A run's state, the offset of the reply that moved it and the
// command that it sends next commit together, so a crash neither loses nor repeats a step.
package saga

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/viewfold/viewfold/outbox"
	"github.com/viewfold/viewfold/projector"
)

// CorrelationHeader names the header that a command carries, and that its reply must repeat.
const CorrelationHeader = "correlation-id"

// Saga defines a kind of saga. Each run of it has a state S, which is stored as JSON.
type Saga[S any] struct {
	// Name finds the runs and the offsets again. No projection or consumer may share it.
	Name string
	// Replies lists the topics on which replies arrive. Their other events are passed over.
	Replies []string
	Steps   []Step[S]
	// Finish, if set, is called in the transaction that ends a run.
	Finish func(ctx context.Context, tx pgx.Tx, state S, outcome Outcome) error
}

// Step is one service's part.
type Step[S any] struct {
	// Name is stored with the runs, so keep it for as long as one of them is at this step.
	Name string
	Do   Action[S]
	// Undo, if set, compensates for Do. It is sent too if Do times out, since Do may yet take
	// effect, so the service must accept it whether or not there is anything to undo.
	Undo Action[S]
	// Timeout is how long each action may wait for its reply. Past it, Do counts as failed, and
	// Undo is reported as stuck and goes on waiting. Zero waits for ever.
	Timeout time.Duration
}

// Action is a command and the replies that end it. Give an Undo the topic and key of its Do, so
// that the two cannot change places.
type Action[S any] struct {
	Command func(state S) (outbox.Message, error)
	Replies []Reply[S]
}

// Reply is a type of event that answers a command. [Success] and [Failure] make one.
type Reply[S any] struct {
	name    string
	success bool
	apply   func(context.Context, *S, *projector.Message) error
}

// Success says that an event whose Avro record has E's name ends an action well. Unless it is
// nil, update copies what later steps need from the event to the state.
func Success[S, E any](update func(state *S, event E)) Reply[S] { return newReply(true, update) }

// Failure is like [Success], for a reply that says that the service refused and changed nothing.
// A failed Do turns the run back. A failed Undo leaves it stuck until [Retry].
func Failure[S, E any](update func(state *S, event E)) Reply[S] { return newReply(false, update) }

func newReply[S, E any](success bool, update func(*S, E)) Reply[S] {
	return Reply[S]{reflect.TypeFor[E]().Name(), success, func(ctx context.Context, state *S, m *projector.Message) error {
		if update == nil {
			return nil
		}
		var event E
		if err := m.Decode(ctx, &event); err != nil {
			return err
		}
		update(state, event)
		return nil
	}}
}

// Outcome is how a run ended.
type Outcome struct {
	// Completed is false if the run was compensated.
	Completed bool
	// Cause then gives the step, and its reply or that it timed out.
	Cause string
}

// Answer makes a message the reply to a command. A service writes it to its own outbox, in the
// transaction in which it carries the command out.
func Answer(command *projector.Message, reply outbox.Message) outbox.Message {
	if id := header(command, CorrelationHeader); id != nil {
		return correlate(reply, string(id))
	}
	return reply
}

func header(m *projector.Message, name string) []byte {
	for _, h := range slices.Backward(m.Headers) {
		if h.Key == name {
			return h.Value
		}
	}
	return nil
}

func correlate(m outbox.Message, id string) outbox.Message {
	headers := map[string]string{}
	maps.Copy(headers, m.Headers)
	headers[CorrelationHeader], m.Headers = id, headers
	return m
}

func (s *Saga[S]) validate() error {
	if s.Name == "" || len(s.Replies) == 0 || len(s.Steps) == 0 {
		return errors.New("a saga needs a Name, the topics of its Replies, and Steps")
	}
	for i, step := range s.Steps {
		err := step.validate()
		if step.Name == "" || s.indexOf(step.Name) != i {
			err = errors.New("it needs a Name of its own")
		}
		if err != nil {
			return fmt.Errorf("saga %s, step %d (%s): %w", s.Name, i+1, step.Name, err)
		}
	}
	return nil
}

func (s *Saga[S]) indexOf(step string) int {
	return slices.IndexFunc(s.Steps, func(other Step[S]) bool { return other.Name == step })
}

func (s Step[S]) validate() error {
	if s.Timeout < 0 {
		return errors.New("its Timeout is negative")
	}
	if err := s.Do.validate("Do"); err != nil || s.Undo.Command == nil && s.Undo.Replies == nil {
		return err
	}
	return s.Undo.validate("Undo")
}

func (a Action[S]) validate(field string) error {
	if a.Command == nil || !slices.ContainsFunc(a.Replies, func(r Reply[S]) bool { return r.success }) {
		return fmt.Errorf("its %s needs a Command, and a Success among its Replies", field)
	}
	for i, reply := range a.Replies {
		if reply.name == "" || a.indexOf(reply.name) != i {
			return fmt.Errorf("each reply of its %s needs a named type of its own, and no pointer", field)
		}
	}
	return nil
}

func (a Action[S]) indexOf(reply string) int {
	return slices.IndexFunc(a.Replies, func(r Reply[S]) bool { return r.name == reply })
}
