package viewtest

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/stretchr/testify/require"

	"github.com/viewfold/viewfold/internal/postgres"
	"github.com/viewfold/viewfold/projector"
	"github.com/viewfold/viewfold/views/internal/rig"
)

type batches = [][]projector.Record

// Check fails the test unless each view equals its SELECT, and the events sent so far give the
// same tables and views however they arrive: in other batches, with their partitions in other
// orders, twice where a topic has event ids, and in a rebuild.
func (v *Tester) Check() {
	v.t.Helper()
	ctx := v.t.Context()
	require.NoError(v.t, v.rig.Verify(ctx))
	random, sent := rand.New(rand.NewPCG(1, 1)), v.history.Partitions
	backwards := slices.Clone(sent)
	slices.Reverse(backwards)
	// Long histories get larger batches, so that a check takes seconds.
	small := 1 + len(slices.Concat(sent...))/100
	for _, way := range []struct {
		name    string
		batches batches
		bulk    bool
	}{
		{name: "in one batch", batches: batches{slices.Concat(sent...)}},
		{name: "with the partitions in reverse order", batches: backwards},
		{name: "interleaved in small batches", batches: rig.Interleave(random, sent, small)},
		{name: "interleaved and duplicated", batches: rig.Interleave(random, v.rig.Doubled(ctx, &v.history).Partitions, 5*small)},
		{name: "in a rebuild", batches: sent, bulk: true},
	} {
		if err := v.replay(ctx, way.batches, way.bulk); err != nil {
			v.t.Fatalf("the same events, %s, give another result: %v", way.name, err)
		}
	}
}

func (v *Tester) replay(ctx context.Context, all batches, bulk bool) error {
	if bulk {
		built, err := rig.Build(ctx, v.rig.Env, v.rig.Definition, all...)
		if err == nil {
			return v.rig.Equal(ctx, built)
		}
		// A rebuild that meets a row which a view cannot take starts again with the views kept up.
		if !postgres.BadData(err) {
			return fmt.Errorf("build: %w", err)
		}
	}
	other, err := rig.Live(ctx, v.rig.Env, v.rig.Definition)
	if err != nil {
		return err
	}
	for _, batch := range all {
		if err := other.Commit(ctx, batch); err != nil {
			return err
		}
	}
	return v.rig.Equal(ctx, other)
}
