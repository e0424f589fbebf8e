package engine

import (
	"context"
	"fmt"
	"math"
	"runtime"
	"slices"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/viewfold/viewfold/internal/postgres"
	"github.com/viewfold/viewfold/internal/sqltext"
	"github.com/viewfold/viewfold/projector"
	"github.com/viewfold/viewfold/views/internal/viewsql"
)

const (
	// Statements run side by side already, so only a large table is worth more processes.
	bulkSettings = "SET LOCAL work_mem = '64MB'; SET LOCAL min_parallel_table_scan_size = '256MB'"
	// A small sample is enough to plan with. Autovacuum takes a larger one later.
	analyze = "SET LOCAL default_statistics_target = 10; ANALYZE "
	// In a child query, a hash or merge join would read the whole of its other table for each parent.
	byLookups = "SET LOCAL enable_hashjoin = off; SET LOCAL enable_mergejoin = off; SET LOCAL enable_bitmapscan = off; " +
		"SET LOCAL enable_material = off; SET LOCAL enable_seqscan = off"
	// connections is how many steps run at once, over all builds. The rest of the pool is left to leases and batches.
	connections = 4
	// leastPages is the size of root below which a view is filled by one statement.
	leastPages = 64
)

var turns = semaphore.NewWeighted(connections)

type step = func(context.Context, pgx.Tx) error

func statements(list ...string) step {
	return func(ctx context.Context, tx pgx.Tx) error { return Exec(ctx, tx, list...) }
}

// together runs each step in a transaction of its own, a few at a time.
func together(ctx context.Context, lease projector.Lease, steps ...step) error {
	tasks, ctx := errgroup.WithContext(ctx)
	for _, run := range steps {
		tasks.Go(func() error {
			if err := turns.Acquire(ctx, 1); err != nil {
				return err
			}
			defer turns.Release(1)
			return lease.Transact(ctx, false, func(tx pgx.Tx) error {
				if err := Exec(ctx, tx, bulkSettings); err != nil {
					return err
				}
				return run(ctx, tx)
			})
		})
	}
	return tasks.Wait()
}

func (e *Engine) derived() (helpers, views []string) {
	for _, v := range e.Views.Stored() {
		helpers, views = append(helpers, v.Helpers()...), append(views, v.Table())
	}
	return helpers, views
}

// ClearViews empties the views, and drops the indexes that a build makes last.
func (e *Engine) ClearViews() (list []string) {
	for _, table := range slices.Concat(e.derived()) {
		list = append(list, "TRUNCATE "+table)
	}
	for _, index := range e.Views.Indexes {
		list = append(list, "DROP INDEX IF EXISTS "+sqltext.Name(e.Schema, index.Name))
	}
	return append(list, e.alterDerived("SET (autovacuum_enabled = false)")...) // each later step would wait for it to give way
}

func (e *Engine) alterDerived(how string) (list []string) {
	for _, table := range slices.Concat(e.derived()) {
		list = append(list, "ALTER TABLE "+table+" "+how)
	}
	return list
}

// Indexes builds every index, one after the other. With empty tables, that readies the live path.
func (e *Engine) Indexes() (list []string) {
	for _, index := range e.Views.Indexes {
		list = append(list, index.Create(false))
	}
	return append(list, e.afterIndexes()...)
}

func (e *Engine) afterIndexes() []string {
	list := e.Fold.AddKeys() // again, since a crash of PostgreSQL may undo a load's last commits
	for _, index := range e.Views.Indexes {
		if index.Then != "" {
			list = append(list, index.Then)
		}
	}
	return append(list, e.alterDerived("RESET (autovacuum_enabled)")...)
}

// index returns the steps that build some tables' indexes: those that the views' SELECTs read
// through, those that can be built while they run, and those that must wait for them.
func (e *Engine) index(tables []string) (before, beside, after []step) {
	for _, index := range e.Views.Indexes {
		switch create := statements(index.SetMemory(), index.Create(false)); {
		case !slices.Contains(tables, index.Table):
		case index.ForSelect:
			before = append(before, create)
		case index.AfterSelect:
			after = append(after, create)
		default:
			beside = append(beside, create)
		}
	}
	return before, beside, after
}

// eachAlone makes a step of each statement, which starts with prefix.
func eachAlone(prefix string, list []string) (steps []step) {
	for _, rest := range list {
		steps = append(steps, statements(prefix+rest))
	}
	return steps
}

// Fill builds the cleared views from the full tables, and then their indexes. The inbox is indexed meanwhile.
func (e *Engine) Fill(ctx context.Context, lease projector.Lease) error {
	helpers, views := e.derived()
	var fillHelpers, fillViews []step
	var sampled []string
	for _, v := range e.Views.Stored() {
		if list := v.FillHelpers(); len(list) > 0 {
			fillHelpers = append(fillHelpers, named(v, statements(list...)))
		}
		sampled = append(sampled, v.Sampled())
		steps, err := e.fillSteps(ctx, lease, v)
		if err != nil {
			return err
		}
		fillViews = append(fillViews, steps...)
	}
	tables := e.Fold.Relations()
	onTables, besideOnTables, afterOnTables := e.index(tables)
	onHelpers, besideOnHelpers, _ := e.index(helpers)
	_, onViews, _ := e.index(views)
	// ANALYZE waits while an index of its table is built, so the two never share a stage.
	tasks, all := errgroup.WithContext(ctx)
	tasks.Go(func() error { return together(all, lease, lease.IndexInbox) })
	tasks.Go(func() error {
		err := stages(all, lease, eachAlone("", e.Fold.AddKeys()), onTables, eachAlone(analyze, tables), fillHelpers, onHelpers, eachAlone(analyze, helpers))
		if err != nil {
			return err
		}
		tasks.Go(func() error { // one at a time, so that the views get most turns
			return stages(all, lease, slices.Collect(slices.Chunk(slices.Concat(besideOnTables, besideOnHelpers), 1))...)
		})
		return stages(all, lease, fillViews, slices.Concat(onViews, afterOnTables), eachAlone(analyze, sampled))
	})
	if err := tasks.Wait(); err != nil {
		return err
	}
	return together(ctx, lease, statements(e.afterIndexes()...))
}

// fillSteps returns steps that each fill a slice of a view.
func (e *Engine) fillSteps(ctx context.Context, lease projector.Lease, v *viewsql.View) (steps []step, err error) {
	var pages int64
	if err := e.env.DB.QueryRow(ctx, viewsql.PagesSQL, v.Root()).Scan(&pages); err != nil {
		return nil, err
	}
	n := min(int64(max(runtime.NumCPU(), 2)), connections, pages/leastPages+1)
	if !v.FillsByKey() {
		for i := range n {
			to := pages * (i + 1) / n
			if i == n-1 {
				to = math.MaxUint32 // a root that is a helper has no pages yet
			}
			steps = append(steps, named(v, statements(byLookups, v.Fill(pages*i/n, to))))
		}
		return steps, nil
	}
	var bounds []string
	err = lease.Transact(ctx, false, func(tx pgx.Tx) error {
		return tx.QueryRow(ctx, v.Bounds(pages, n), pgx.QueryExecModeExec).Scan(&bounds)
	})
	for i := range len(bounds) + 1 {
		grouped, plain := v.FillByKey(bounds, i)
		steps = append(steps, named(v, func(ctx context.Context, tx pgx.Tx) error {
			err := pgx.BeginFunc(ctx, tx, func(tx pgx.Tx) error { return Exec(ctx, tx, grouped) })
			if postgres.BadData(err) {
				return Exec(ctx, tx, byLookups, plain)
			}
			return err
		}))
	}
	return steps, err
}

func stages(ctx context.Context, lease projector.Lease, stages ...[]step) error {
	for _, steps := range stages {
		if err := together(ctx, lease, steps...); err != nil {
			return err
		}
	}
	return nil
}

func named(v *viewsql.View, run step) step {
	return func(ctx context.Context, tx pgx.Tx) error {
		if err := run(ctx, tx); err != nil {
			return fmt.Errorf("view %s: %w", v.Name, err)
		}
		return nil
	}
}

// Blame looks for the row over which Fill failed, and returns an error that names its view and
// key, or else cause. It leaves tx fit only for a rollback.
func (e *Engine) Blame(ctx context.Context, tx pgx.Tx, cause error) error {
	if Exec(ctx, tx, append(e.ClearViews(), e.Indexes()...)...) != nil {
		return cause
	}
	for _, v := range e.Views.Stored() {
		if Exec(ctx, tx, v.FillHelpers()...) != nil {
			break
		}
		if err := v.Culprit(ctx, tx); postgres.BadData(err) {
			return err
		}
	}
	return cause
}
