package saga_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/viewfold/viewfold/outbox"
	"github.com/viewfold/viewfold/saga"
)

func TestStepsRunInOrderAndRepeatsAndReplaysSendNothingTwice(t *testing.T) {
	r := newRig(t)
	stop := r.orchestrate()
	r.start("1")
	r.start("1")
	r.publish("another program's", "Done", "foreign")
	for n, note := range []string{"a", "b", "c", "d"} {
		r.reply(n+1, "Progress", "not listed")
		r.reply(n+1, "Done", note)
		r.reply(n+1, "Done", "repeated")
		r.reply(1, "Refused", "late")
	}
	r.start("1")
	r.settle()
	want := []string{"flight", "visa", "hotel", "car", "finish [a b c d] {true }"}
	assert.Equal(t, want, r.sent())
	assert.Empty(t, r.list(saga.Filter{}))
	assert.Equal(t, saga.Completed, r.list(saga.Filter{Ended: true})[0].Status)

	stop()
	r.strings(`UPDATE viewfold.offsets SET next_offset = 0, leader_epoch = -1 RETURNING topic`)
	r.orchestrate()
	r.settle()
	assert.Equal(t, want, r.sent())
}

func TestAFailureUndoesTheEarlierStepsInReverse(t *testing.T) {
	r := newRig(t)
	r.orchestrate()
	r.start("1")
	for n, reply := range []string{"Done", "Done", "Done", "Refused", "Done", "Done"} {
		r.reply(n+1, reply, "")
	}
	r.settle()
	assert.Equal(t, []string{"flight", "visa", "hotel", "car", "undo hotel", "undo flight", "finish [] {false car: Refused}"}, r.sent())
}

func TestATimeoutFiresOnceAmongOrchestratorsAndUndoesItsOwnStepToo(t *testing.T) {
	r := newRig(t)
	r.trip.Steps[2].Timeout = time.Millisecond
	r.start("1")
	r.orchestrate()
	r.orchestrate()
	r.reply(1, "Done", "")
	r.reply(2, "Done", "")
	stuck := r.awaitStuck()
	assert.Equal(t, []string{"hotel", "hotel: timed out", "its undo has had no reply in time"}, []string{stuck.Step, stuck.Cause, stuck.Stuck})
	r.reply(3, "Done", "late")
	r.reply(4, "Done", "")
	r.reply(5, "Done", "")
	r.settle()
	assert.Equal(t, []string{"flight", "visa", "hotel", "undo hotel", "undo flight", "finish [] {false hotel: timed out}"}, r.sent())
}

func TestAReplyThatCameInTimeCountsThoughTheOrchestratorWasDown(t *testing.T) {
	r := newRig(t)
	r.start("1")
	r.reply(1, "Done", "")
	r.passTime()
	r.orchestrate()
	r.await(2)
	assert.Equal(t, []string{"flight", "visa"}, r.sent())
}

func TestAFailedUndoIsStuckUntilItIsRetried(t *testing.T) {
	r := newRig(t)
	r.orchestrate()
	r.start("1")
	require.ErrorContains(t, saga.Retry(t.Context(), r.env.DB, "trip", "1"), `no run "1" that is compensating`)
	require.NoError(t, saga.Abort(t.Context(), r.env.DB, "trip", "1"))
	r.reply(2, "Refused", "")
	assert.Equal(t, "its undo failed with Refused", r.awaitStuck().Stuck)
	require.NoError(t, saga.Retry(t.Context(), r.env.DB, "trip", "1"))
	r.reply(3, "Done", "")
	r.settle()
	assert.Equal(t, []string{"flight", "undo flight", "undo flight", "finish [] {false flight: aborted}"}, r.sent())
}

func TestAStepWithNoTimeoutIsStuckOncePatienceEnds(t *testing.T) {
	r := newRig(t)
	r.orchestrate()
	r.start("1")
	r.reply(1, "Done", "")
	r.await(2)
	r.start("2")
	assert.Empty(t, r.list(saga.Filter{Stuck: true}))
	stuck := r.list(saga.Filter{Stuck: true, Patience: time.Microsecond})
	require.Len(t, stuck, 1)
	assert.Equal(t, "visa", stuck[0].Step)
}

func TestAPanicInOneRunHoldsUpNoOther(t *testing.T) {
	r := newRig(t)
	r.trip.Steps[0].Undo.Command = func(trip) (outbox.Message, error) { panic("another bug") }
	r.orchestrate()
	r.start("1")
	r.start("2")
	r.reply(1, "Done", "panic")
	r.reply(2, "Done", "")
	r.settle()
	assert.Equal(t, []string{"flight", "flight", "visa"}, r.sent())
	assert.Equal(t, []string{"panic: a bug"}, r.strings(`SELECT cause FROM viewfold.dead_letters`))
	r.passTime()
	stuck := r.awaitStuck()
	assert.Equal(t, "1", stuck.ID)
	assert.Contains(t, stuck.Stuck, "another bug")
}

func TestARunAtAStepThatWasRemovedIsStuck(t *testing.T) {
	r := newRig(t)
	r.start("1")
	r.trip.Steps = r.trip.Steps[1:]
	r.passTime()
	r.orchestrate()
	assert.Contains(t, r.awaitStuck().Stuck, `the step "flight", which is no longer defined`)
}

func TestAStartThatFailsOrIsRolledBackLeavesNothing(t *testing.T) {
	r := newRig(t)
	undo := errors.New("roll back")
	require.ErrorIs(t, pgx.BeginFunc(t.Context(), r.env.DB, func(tx pgx.Tx) error {
		require.NoError(t, r.trip.Start(t.Context(), tx, "1", trip{}))
		return undo
	}), undo)
	r.trip.Steps[0].Do.Command = func(trip) (outbox.Message, error) { return outbox.Message{}, undo }
	require.NoError(t, pgx.BeginFunc(t.Context(), r.env.DB, func(tx pgx.Tx) error {
		assert.ErrorIs(t, r.trip.Start(t.Context(), tx, "2", trip{}), undo)
		assert.ErrorContains(t, r.trip.Start(t.Context(), tx, strings.Repeat("x", 1001), trip{}), "1 to 1000 bytes")
		return nil
	}))
	assert.Empty(t, r.list(saga.Filter{Ended: true}))
	assert.Empty(t, r.sent())
}

func TestAMistakeInADefinitionNamesItsStep(t *testing.T) {
	r := newRig(t)
	for want, spoil := range map[string]func(*saga.Step[trip]){
		"step 2 (a): it needs a Name of its own":  func(s *saga.Step[trip]) { s.Name = "a" },
		"step 2 (b): its Do needs a Command":      func(s *saga.Step[trip]) { s.Do.Command = nil },
		"its Undo needs a Command, and a Success": func(s *saga.Step[trip]) { s.Undo.Replies = s.Undo.Replies[1:] },
		"a named type of its own, and no pointer": func(s *saga.Step[trip]) { s.Do.Replies[0] = saga.Success[trip, *Done](nil) },
		"its Timeout is negative":                 func(s *saga.Step[trip]) { s.Timeout = -1 },
	} {
		r.trip.Steps = []saga.Step[trip]{step("a"), step("b")}
		spoil(&r.trip.Steps[1])
		assert.ErrorContains(t, r.trip.Run(t.Context(), r.env), want)
	}
}
