package projector_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/viewfold/viewfold/internal/kafka"
	"github.com/viewfold/viewfold/internal/testenv"
	"github.com/viewfold/viewfold/projector"
	"github.com/viewfold/viewfold/schema"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// A till adds up the amounts of a topic's events in a table of its own.
type till struct {
	*testing.T
	env      projector.Env
	consumer projector.Idempotent
	writer   *schema.Writer
	// before runs ahead of each event.
	before func(tx pgx.Tx, amount int) error
}

func newTill(t *testing.T) *till {
	t.Helper()
	t.Parallel()
	return openTill(t)
}

func openTill(t *testing.T) *till {
	t.Helper()
	brokers := testenv.Brokers(t)
	env, err := projector.Connect(t.Context(), projector.Config{
		DatabaseURL: testenv.DatabaseURL(t), Kafka: projector.KafkaConfig{Brokers: brokers},
		Registry: schema.Config{URL: testenv.Registry(t)}, Log: slog.New(slog.DiscardHandler),
	})
	require.NoError(t, err)
	t.Cleanup(env.Close)
	_, err = env.DB.Exec(t.Context(), `CREATE TABLE till AS SELECT 0 AS total`)
	require.NoError(t, err)
	topic := testenv.Topic(t, brokers, "sales", 1)
	k := &till{T: t, env: env, before: func(pgx.Tx, int) error { return nil }}
	k.writer, err = env.Registry.Register(t.Context(), topic+"-value", `{"type": "record", "name": "Sold", "fields": [{"name": "amount", "type": "int"}]}`)
	require.NoError(t, err)
	k.consumer = projector.Idempotent{Name: "till", Park: true, Topics: []projector.Subscription{{Topic: topic, EventID: "$header.id"}}, Handle: k.handle}
	return k
}

func (k *till) handle(ctx context.Context, tx pgx.Tx, events []*projector.Message) error {
	for _, e := range events {
		var sold struct{ Amount int }
		if err := e.Decode(ctx, &sold); err != nil {
			return err
		}
		if _, err := tx.Exec(ctx, `UPDATE till SET total = total + $1`, sold.Amount); err != nil {
			return err
		}
		if err := k.before(tx, sold.Amount); err != nil {
			return err
		}
	}
	return nil
}

// sale returns a record whose amount is also its key and its id.
func (k *till) sale(amount int) projector.Record {
	value, err := k.writer.Encode(map[string]any{"amount": amount})
	require.NoError(k, err)
	id := []byte(strconv.Itoa(amount))
	return projector.Record{Topic: k.consumer.Topics[0].Topic, Key: id, Value: value, Headers: []kafka.Header{{Key: "id", Value: id}}}
}

func (k *till) open() *projector.Consumer {
	k.Helper()
	c, err := k.consumer.Open(k.Context(), k.env)
	require.NoError(k, err)
	return c
}

// sell sends events, and runs the consumer until it has read them.
func (k *till) sell(amounts ...int) {
	k.Helper()
	c := k.open()
	for _, amount := range amounts {
		require.NoError(k, k.env.Kafka.Produce(k.Context(), []projector.Record{k.sale(amount)}))
	}
	ctx, stop := context.WithCancel(k.Context())
	ended := make(chan error)
	go func() { ended <- k.consumer.Run(ctx, k.env) }()
	assert.NoError(k, c.Await(ctx))
	stop()
	require.NoError(k, <-ended)
}

func (k *till) state() (total int, causes []string) {
	k.Helper()
	require.NoError(k, k.env.DB.QueryRow(k.Context(), `SELECT total FROM till`).Scan(&total))
	letters, err := projector.DeadLetters(k.Context(), k.env.DB, k.open().ID, projector.Selection{}, false)
	require.NoError(k, err)
	for _, l := range letters {
		causes = append(causes, l.Cause)
	}
	return total, causes
}

func TestAnEventHasItsEffectOnceAcrossDuplicatesAndRestarts(t *testing.T) {
	k := newTill(t)
	k.sell(1, 10, 1)
	k.sell(10, 100)
	total, causes := k.state()
	assert.Equal(t, 111, total)
	assert.Empty(t, causes)
}

func TestAFailureIsBlamedOnItsEventAndRetriedAtTheNextStart(t *testing.T) {
	k := newTill(t)
	k.before = func(tx pgx.Tx, amount int) error {
		switch amount {
		case 10:
			return errors.New("no change")
		case 100:
			panic("jammed")
		case 1000:
			_, _ = tx.Exec(t.Context(), "SELECT 1 / 0")
		}
		return nil
	}
	k.sell(1, 10, 100, 1000, 10000)
	total, causes := k.state()
	assert.Equal(t, 10001, total)
	assert.Equal(t, []string{"no change", "panic: jammed", "a statement failed, and the handler did not return its error"}, causes)

	k.before = func(pgx.Tx, int) error { return nil }
	k.sell(100000)
	total, causes = k.state()
	assert.Equal(t, 111111, total)
	assert.Empty(t, causes)
}

func TestAnOutageIsNeverBlamedOnAnEvent(t *testing.T) {
	k := newTill(t)
	var calls atomic.Int32
	k.before = func(tx pgx.Tx, _ int) (err error) {
		switch calls.Add(1) {
		case 1:
			err = fmt.Errorf("the bank is closed: %w", projector.ErrRetry)
		case 2:
			_, err = tx.Exec(t.Context(), "SELECT pg_terminate_backend(pg_backend_pid())")
		case 3:
			_, err = tx.Exec(t.Context(), "SELECT FROM not_migrated_yet")
		}
		return err
	}
	k.sell(1)
	total, causes := k.state()
	assert.Equal(t, 1, total)
	assert.Empty(t, causes)
	assert.EqualValues(t, 4, calls.Load())
}

func TestAWorkerThatWakesAfterAnotherHasCommittedChangesNothing(t *testing.T) {
	for _, earlier := range [][]int{nil, {100}} {
		t.Run(fmt.Sprintf("at offset %d", len(earlier)), func(t *testing.T) {
			k := newTill(t)
			k.consumer.Topics[0].EventID = ""
			k.sell(earlier...)
			before, _ := k.state()

			sleeper, fetched, wake := k.open(), make(chan struct{}), make(chan struct{})
			sleeper.Handler = stalling{sleeper.Handler, fetched, wake}
			require.NoError(t, k.env.Kafka.Produce(t.Context(), []projector.Record{k.sale(1)}))
			ctx, stop := context.WithCancel(t.Context())
			ended := make(chan struct{})
			go func() {
				sleeper.Follow(ctx)
				close(ended)
			}()
			<-fetched
			k.sell(2)
			close(wake)
			require.NoError(t, k.env.Kafka.Produce(t.Context(), []projector.Record{k.sale(10)}))
			require.NoError(t, sleeper.Await(ctx))
			stop()
			<-ended
			total, _ := k.state()
			assert.Equal(t, before+13, total)
		})
	}
}

// stalling holds up the first event, after it has been fetched.
type stalling struct {
	projector.Handler
	fetched, wake chan struct{}
}

func (s stalling) NewDecoder() projector.Decoder {
	decode := s.Handler.NewDecoder()
	return func(ctx context.Context, e *projector.Event) error {
		select {
		case s.fetched <- struct{}{}:
			<-s.wake
		case <-s.wake:
		}
		return decode(ctx, e)
	}
}
