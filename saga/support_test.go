package saga_test

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/viewfold/viewfold/internal/kafka"
	"github.com/viewfold/viewfold/internal/testenv"
	"github.com/viewfold/viewfold/outbox"
	"github.com/viewfold/viewfold/projector"
	"github.com/viewfold/viewfold/saga"
	"github.com/viewfold/viewfold/schema"
)

const patience, tick = time.Minute, 10 * time.Millisecond

func TestMain(m *testing.M) { testenv.Main(m) }

type (
	// trip is the state: the notes of the replies so far.
	trip    struct{ Notes []string }
	Done    struct{ Note string }
	Refused struct{ Note string }
)

// A rig plays all the services by hand. No relay runs, so the outbox keeps every command.
type rig struct {
	*testing.T
	env  projector.Env
	trip *saga.Saga[trip]
}

// newRig defines the steps flight, visa (with no undo), hotel and car. They share their reply types.
func newRig(t *testing.T) *rig {
	t.Parallel()
	brokers := testenv.Brokers(t)
	env, err := projector.Connect(t.Context(), projector.Config{
		DatabaseURL: testenv.DatabaseURL(t), Kafka: projector.KafkaConfig{Brokers: brokers},
		Registry: schema.Config{URL: testenv.Registry(t)}, Log: slog.New(slog.NewTextHandler(t.Output(), nil)),
	})
	require.NoError(t, err)
	t.Cleanup(env.Close)
	r := &rig{T: t, env: env, trip: &saga.Saga[trip]{
		Name: "trip", Replies: []string{testenv.Topic(t, brokers, "replies", 1)},
		Steps: []saga.Step[trip]{step("flight"), {Name: "visa", Do: action("visa")}, step("hotel"), step("car")},
		Finish: func(ctx context.Context, tx pgx.Tx, state trip, outcome saga.Outcome) error {
			_, err := outbox.Write(ctx, tx, outbox.Message{Topic: "trips", Key: "k", Type: fmt.Sprint("finish ", state.Notes, outcome)})
			return err
		},
	}}
	return r
}

func step(name string) saga.Step[trip] {
	return saga.Step[trip]{Name: name, Do: action(name), Undo: action("undo " + name), Timeout: time.Hour}
}

func action(command string) saga.Action[trip] {
	return saga.Action[trip]{
		Command: func(trip) (outbox.Message, error) {
			return outbox.Message{Topic: "commands", Key: "k", Type: command}, nil
		},
		Replies: []saga.Reply[trip]{
			saga.Success(func(state *trip, e Done) {
				if e.Note == "panic" {
					panic("a bug")
				}
				if e.Note != "" {
					state.Notes = append(state.Notes, e.Note)
				}
			}),
			saga.Failure[trip, Refused](nil),
		},
	}
}

func (r *rig) orchestrate() (stop func()) {
	ctx, cancel := context.WithCancel(r.Context())
	var running sync.WaitGroup
	running.Go(func() {
		if err := r.trip.Run(ctx, r.env); ctx.Err() == nil {
			assert.NoError(r, err)
		}
	})
	stop = func() { cancel(); running.Wait() }
	r.Cleanup(stop)
	return stop
}

func (r *rig) start(id string) {
	require.NoError(r, pgx.BeginFunc(r.Context(), r.env.DB, func(tx pgx.Tx) error { return r.trip.Start(r.Context(), tx, id, trip{}) }))
}

func (r *rig) strings(query string) []string {
	rows, _ := r.env.DB.Query(r.Context(), query)
	values, err := pgx.CollectRows(rows, pgx.RowTo[string])
	require.NoError(r, err)
	return values
}

func (r *rig) sent() []string { return r.strings(`SELECT type FROM viewfold.outbox ORDER BY seq`) }

// await returns the correlation id of the nth command, counted from 1, once it has been written.
func (r *rig) await(n int) string {
	r.Helper()
	require.Eventually(r, func() bool { return len(r.sent()) >= n }, patience, tick)
	return r.strings(`SELECT coalesce(headers ->> 'correlation-id', '') FROM viewfold.outbox ORDER BY seq`)[n-1]
}

// reply answers the nth command.
func (r *rig) reply(n int, record, note string) {
	r.Helper()
	r.publish(r.await(n), record, note)
}

func (r *rig) publish(correlation, record, note string) {
	writer, err := r.env.Registry.Register(r.Context(), record, `{"type": "record", "name": "`+record+`", "fields": [{"name": "note", "type": "string"}]}`)
	require.NoError(r, err)
	value, err := writer.Encode(Done{note})
	require.NoError(r, err)
	require.NoError(r, r.env.Kafka.Produce(r.Context(), []kafka.Record{
		{Topic: r.trip.Replies[0], Value: value, Headers: []kafka.Header{{Key: saga.CorrelationHeader, Value: []byte(correlation)}}},
	}))
}

// settle waits until every reply has been consumed.
func (r *rig) settle() {
	ends, err := r.env.Kafka.Extents(r.Context(), r.trip.Replies)
	require.NoError(r, err)
	require.Eventually(r, func() bool {
		return r.strings(`SELECT coalesce(sum(next_offset), 0)::text FROM viewfold.offsets`)[0] == fmt.Sprint(ends[0].End)
	}, patience, tick)
}

// passTime brings every timeout forward to now.
func (r *rig) passTime() {
	r.strings(`UPDATE viewfold.sagas SET due_at = now() WHERE due_at IS NOT NULL RETURNING id`)
}

func (r *rig) list(filter saga.Filter) []saga.Progress {
	runs, err := saga.List(r.Context(), r.env.DB, filter)
	require.NoError(r, err)
	return runs
}

func (r *rig) awaitStuck() saga.Progress {
	require.Eventually(r, func() bool { return len(r.list(saga.Filter{Stuck: true})) == 1 }, patience, tick)
	return r.list(saga.Filter{Stuck: true})[0]
}
