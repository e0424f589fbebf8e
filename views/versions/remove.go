package versions

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/viewfold/viewfold/internal/retry"
	"github.com/viewfold/viewfold/internal/sqltext"
	"github.com/viewfold/viewfold/projector"
	"github.com/viewfold/viewfold/views/internal/engine"
)

const groupTimeout = 2 * time.Second

// Cancel gives up the build or rollback that is under way, and removes what it made.
func Cancel(ctx context.Context, env projector.Env, name string) error {
	k, err := find(ctx, env, name, nil)
	if err != nil {
		return err
	}
	var v *version
	err = k.insist(ctx, func(tx pgx.Tx, s *state) error {
		if v = s.pending(); v == nil {
			return fmt.Errorf("no build of %s is under way", k.name)
		}
		if s.live == nil { // with nothing live, a worker that starts again should build again
			if _, err := tx.Exec(ctx, `DELETE FROM viewfold.definitions WHERE projection = $1`, k.name); err != nil {
				return err
			}
		}
		return k.want(ctx, tx, s.live)
	})
	if err != nil {
		return err
	}
	return retry.Forever(ctx, k.Log, "drop the version", func() error { return k.drop(ctx, v) })
}

// Remove deletes a projection with all that is stored for it. It fails if objects of a user's
// depend on the SQL names.
func Remove(ctx context.Context, env projector.Env, name string) error {
	k := newKeeper(env, name, nil)
	var groups []string
	err := k.insist(ctx, func(tx pgx.Tx, s *state) error {
		if groups = nil; len(s.all) == 0 {
			return fmt.Errorf("there is no projection %q; see `projector status`", name)
		}
		names, err := k.ownNames(ctx, tx, s.named)
		if err == nil && len(names) > 0 {
			err = engine.Exec(ctx, tx, "DROP VIEW "+strings.Join(names, ", "))
		}
		if err == nil {
			err = k.announce(ctx, tx)
		}
		if err == nil {
			_, err = tx.Exec(ctx, `WITH skips AS (DELETE FROM viewfold.skips WHERE name = $1) DELETE FROM viewfold.projections WHERE name = $1`, name)
		}
		for _, v := range s.all {
			if groups = append(groups, v.group); err == nil {
				err = dropVersion(ctx, tx, v)
			}
		}
		return withDetail(err)
	})
	if err != nil {
		return explainEmpty(err)
	}
	for _, group := range groups {
		k.deleteGroup(ctx, group)
	}
	return nil
}

// drop removes a version if it has no role. A build holds locks for as long as a statement takes,
// and ends once it sees that it is not wanted.
func (k *keeper) drop(ctx context.Context, v *version) error {
	var unused bool
	err := k.change(ctx, swapWait, func(tx pgx.Tx, s *state) error {
		if unused = slices.ContainsFunc(s.unused(), v.is); !unused {
			return nil
		}
		return dropVersion(ctx, tx, v)
	})
	if err == nil && unused {
		k.Log.Info("a version was dropped", "version", v.number)
		k.deleteGroup(ctx, v.group)
	}
	return err
}

func dropVersion(ctx context.Context, tx pgx.Tx, v *version) error {
	if err := projector.Drop(ctx, tx, v.id); err != nil {
		return err
	}
	return engine.Exec(ctx, tx, "DROP SCHEMA "+sqltext.Name(v.schema)+" CASCADE")
}

// deleteGroup gives workers a moment to leave the group.
func (k *keeper) deleteGroup(ctx context.Context, group string) {
	ctx, cancel := context.WithTimeout(ctx, groupTimeout)
	defer cancel()
	for err := k.Kafka.DeleteGroup(ctx, group); err != nil; err = k.Kafka.DeleteGroup(ctx, group) {
		if !retry.Sleep(ctx, pollInterval) {
			k.Log.Warn("cannot delete the consumer group; Kafka will expire it", "group", group, "error", err)
			return
		}
	}
}
