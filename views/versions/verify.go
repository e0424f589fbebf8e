package versions

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/viewfold/viewfold/internal/postgres"
	"github.com/viewfold/viewfold/projector"
	"github.com/viewfold/viewfold/views/internal/viewsql"
)

// mostDifferences is how many keys a Verdict lists.
const mostDifferences = 100

// Difference is the Key of a row that is missing, extra or wrong, as its Kind says.
type Difference = viewsql.Difference

// Verdict says whether a view equals its SELECT.
type Verdict struct {
	View        string       `json:"view"`
	Differences int64        `json:"differences"`
	First       []Difference `json:"first,omitempty"`
	Repaired    bool         `json:"repaired,omitempty"`
}

// Verify compares each live view of a projection with its SELECT, in one snapshot. With repair it
// then mends those that differ, and workers wait for that view meanwhile.
func Verify(ctx context.Context, env projector.Env, name string, repair bool) ([]Verdict, error) {
	k, err := find(ctx, env, name, nil)
	if err != nil {
		return nil, err
	}
	s, err := k.read(ctx, k.DB)
	if err != nil {
		return nil, err
	}
	if s.live == nil {
		return nil, fmt.Errorf("%s has no live version yet; see `projector status`", k.name)
	}
	e, err := k.shape(ctx, s.live)
	if err != nil {
		return nil, err
	}
	verdicts := make([]Verdict, len(e.Views.All))
	err = postgres.Tx{Scope: k.name, Snapshot: true}.Run(ctx, k.DB, func(tx pgx.Tx) (err error) {
		for i, v := range e.Views.All {
			verdicts[i].View = v.Name
			if verdicts[i].First, verdicts[i].Differences, err = v.Verify(ctx, tx, mostDifferences); err != nil {
				return fmt.Errorf("view %s: %w", v.Name, err)
			}
		}
		return nil
	})
	for i, v := range e.Views.All {
		if err != nil || !repair || verdicts[i].Differences == 0 {
			continue
		}
		err = postgres.Tx{Scope: k.name}.Run(ctx, k.DB, func(tx pgx.Tx) error {
			if err := v.Lock(ctx, tx); err != nil {
				return err
			}
			return v.Recompute(ctx, tx)
		})
		verdicts[i].Repaired = err == nil
	}
	return verdicts, err
}
