package versions

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/viewfold/viewfold/internal/kafka"
	"github.com/viewfold/viewfold/internal/retry"
	"github.com/viewfold/viewfold/projector"
	"github.com/viewfold/viewfold/views/internal/engine"
)

const (
	// swapWait bounds how long the live version stands still for one try at a swap.
	swapWait     = 2 * time.Second
	overtakePoll = 10 * time.Millisecond
)

var (
	errBehind     = errors.New("the new version is still behind")
	errSuperseded = errors.New("the version is no longer wanted: it was cancelled, or another was deployed")
)

// promote builds a version, waits for it to catch up, and makes it live unless it is to be
// inspected first. It waits out all but a blockedError, a foreignError, a missing topic and
// errSuperseded. Someone must be running the version.
func (k *keeper) promote(ctx context.Context, v *version) error {
	pending, cancel := k.while(ctx, func(s *state) bool { return v.is(s.pending()) })
	defer cancel()
	for {
		s, err := k.current(ctx)
		switch {
		case err != nil:
			return err
		case v.is(s.live):
			return nil
		case !v.is(s.wanted):
			return errSuperseded
		}
		done, err := k.advance(pending, s)
		switch {
		case done:
			k.note(ctx, v, nil)
			return nil
		case isBlocked(err), errors.As(err, new(*foreignError)), errors.As(err, new(*kafka.MissingTopicError)):
			return err
		case err == nil:
		case pending.Err() != nil, passing(err):
			retry.Sleep(ctx, pollInterval)
		default:
			k.Log.Warn("cannot build; trying again", "version", v.number, "error", err)
			retry.Sleep(ctx, 4*pollInterval)
		}
	}
}

// advance takes the wanted version one step further.
func (k *keeper) advance(ctx context.Context, s *state) (done bool, err error) {
	v := s.wanted
	e, err := k.engine(ctx, v)
	if err != nil {
		return false, err
	}
	c := e.Consumer(v.id, true)
	if v.state == projector.Loading {
		if err := k.checkPause(ctx, v, c); err != nil {
			return false, err
		}
		return false, k.build(ctx, v, e)
	}
	if err := c.Await(ctx); err != nil && !errors.As(err, new(*projector.StoppedError)) {
		return false, err
	}
	ends, err := c.Extents(ctx)
	if err != nil {
		return false, err
	}
	err = k.change(ctx, swapWait, func(tx pgx.Tx, s *state) error {
		if !v.is(s.pending()) {
			return errBusy
		}
		if err := k.checkFit(ctx, tx, v, s.live); err != nil || !s.wanted.autoSwap {
			return err
		}
		return k.swap(ctx, tx, s, e, ends)
	})
	return err == nil, err
}

// checkPause refuses to resume a replay that has stood still for too long.
func (k *keeper) checkPause(ctx context.Context, v *version, c *projector.Consumer) error {
	offsets, err := projector.Offsets(ctx, k.DB, v.id)
	if err != nil || len(offsets) == 0 || v.acceptLoss {
		return err
	}
	return k.checkTombstones(ctx, c, v.age)
}

func (k *keeper) swap(ctx context.Context, tx pgx.Tx, s *state, e *engine.Engine, ends []kafka.Extent) error {
	v := s.wanted
	if s.live == nil {
		if err := k.pointNames(ctx, tx, s, e, v); err != nil {
			return err
		}
	} else {
		if err := k.overtake(ctx, tx, v, s.live, ends); err != nil {
			return err
		}
		if err := k.checkFit(ctx, tx, v, s.live); err != nil {
			return err
		}
	}
	if _, err := tx.Exec(ctx, `UPDATE viewfold.projections SET previous = live, live = wanted, swapped_at = now() WHERE name = $1`, k.name); err != nil {
		return err
	}
	stored, err := definition(ctx, tx, v) // it may have been amended since e was compiled
	if err != nil {
		return err
	}
	if _, err := k.remember(ctx, tx, stored); err != nil {
		return err
	}
	k.Log.Info("the version has caught up, and goes live", "version", v.number)
	return k.announce(ctx, tx)
}

// overtake pauses the old version, and waits until the new one has read all that the old one has.
// So readers who go from one to the other do not go back in time.
func (k *keeper) overtake(ctx context.Context, tx pgx.Tx, v, old *version, ends []kafka.Extent) error {
	if err := projector.SetState(ctx, tx, old.id, projector.Paused); err != nil {
		return err
	}
	marks, err := projector.Offsets(ctx, tx, old.id)
	if err != nil {
		return err
	}
	for deadline := time.Now().Add(swapWait); time.Now().Before(deadline); retry.Sleep(ctx, overtakePoll) {
		offsets, err := projector.Offsets(ctx, tx, v.id)
		if err != nil || !slices.ContainsFunc(marks, func(mark projector.Offset) bool { return behind(offsets, mark, ends) }) {
			return err
		}
	}
	return errBehind
}

func behind(offsets []projector.Offset, mark projector.Offset, ends []kafka.Extent) bool {
	i := slices.IndexFunc(offsets, func(o projector.Offset) bool { return o.Partition == mark.Partition })
	if i < 0 { // a topic that the new version does not read, or a partition that it has yet to find
		return mark.Error == "" && mark.Offset > 0 && slices.ContainsFunc(ends, func(e kafka.Extent) bool { return e.Topic == mark.Topic })
	}
	if j := slices.IndexFunc(ends, func(e kafka.Extent) bool { return e.Partition == mark.Partition }); j >= 0 && mark.Offset > ends[j].End && mark.Error != "" {
		mark.Offset = ends[j].End // the log was cut
	}
	return offsets[i].TopicID == mark.TopicID && offsets[i].Offset < mark.Offset
}

// checkFit refuses a version that has failed on events where the live one has not.
func (k *keeper) checkFit(ctx context.Context, tx pgx.Tx, v, live *version) error {
	if live == nil {
		return nil
	}
	var stopped, parked *string
	var letters int
	err := tx.QueryRow(ctx, `
		SELECT (SELECT string_agg(n.error, E'\n' ORDER BY topic, partition)
		        FROM viewfold.offsets n LEFT JOIN (SELECT * FROM viewfold.offsets WHERE consumer = $2) o USING (topic, partition)
		        WHERE n.consumer = $1 AND n.error IS NOT NULL AND (o.error IS NULL OR n.next_offset < o.next_offset)),
		       count(*), min(format('topic %s, partition %s, offset %s: %s', topic, partition, d."offset", cause))
		FROM viewfold.dead_letters d JOIN viewfold.offsets o USING (topic, partition)
		WHERE d.consumer = $1 AND o.consumer = $2 AND d."offset" < o.next_offset
		  AND NOT EXISTS (SELECT FROM viewfold.dead_letters l WHERE (l.consumer, l.topic, l.partition, l."offset") = ($2, d.topic, d.partition, d."offset"))
		  AND NOT EXISTS (SELECT FROM viewfold.skips s WHERE (s.name, s.topic, s.partition) = ($3, d.topic, d.partition)
		                  AND d."offset" >= from_offset AND d."offset" < to_offset)`,
		v.id, live.id, k.name).Scan(&stopped, &letters, &parked)
	switch {
	case err != nil:
		return err
	case stopped != nil:
		return blockedf("version %d has stopped, so version %d stays live: %s", v.number, live.number, *stopped)
	case letters > 0:
		return blockedf("version %d has parked %d events that version %d applied, so that one stays live. One is at %s. "+
			"Deploy a definition that takes them, or retry or discard them with `projector dead-letters`", v.number, letters, live.number, *parked)
	}
	return nil
}
