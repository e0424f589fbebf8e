// Package rig runs a projection on records that come from no broker, through the transactions
// that workers and builds use.
package rig

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"

	"github.com/viewfold/viewfold/internal/nearmiss"
	"github.com/viewfold/viewfold/internal/postgres"
	"github.com/viewfold/viewfold/internal/sqltext"
	"github.com/viewfold/viewfold/projector"
	"github.com/viewfold/viewfold/views"
	"github.com/viewfold/viewfold/views/internal/engine"
)

// Rig is a projection in an SQL schema of its own.
type Rig struct {
	*engine.Engine
	*projector.Consumer
}

// Live returns an empty projection that keeps its views up with each commit.
func Live(ctx context.Context, env projector.Env, p *views.Projection) (*Rig, error) {
	return open(ctx, env, p, false)
}

// Build loads batches into the tables, and then builds the views in bulk. What it returns is live.
func Build(ctx context.Context, env projector.Env, p *views.Projection, batches ...[]projector.Record) (*Rig, error) {
	r, err := open(ctx, env, p, true)
	if err != nil {
		return nil, err
	}
	for _, batch := range batches {
		if err := r.commit(ctx, batch, true); err != nil {
			return nil, err
		}
	}
	setState := func(state projector.State) error {
		return r.Transact(ctx, func(tx pgx.Tx) error { return projector.SetState(ctx, tx, r.ID, state) })
	}
	if err := setState(projector.Loading); err != nil {
		return nil, err
	}
	_, err = r.WithLease(ctx, r.Fill)
	if postgres.BadData(err) {
		return nil, r.Transact(ctx, func(tx pgx.Tx) error { return r.Blame(ctx, tx, err) })
	}
	if err != nil {
		return nil, err
	}
	return r, setState(projector.Running)
}

func open(ctx context.Context, env projector.Env, p *views.Projection, bulk bool) (*Rig, error) {
	e, err := engine.Compile(ctx, env, p, "viewfold_test_"+uuid.NewString()[:8])
	if err != nil {
		return nil, err
	}
	statements := e.DDL()
	if bulk {
		statements = append(statements, e.Fold.DropKeys()...)
	} else {
		statements = append(statements, e.Indexes()...)
	}
	r := &Rig{Engine: e, Consumer: e.Consumer(0, true)}
	return r, r.Transact(ctx, func(tx pgx.Tx) (err error) {
		if r.ID, err = projector.Create(ctx, tx, p.Name, "test"); err != nil {
			return err
		}
		if err := engine.Exec(ctx, tx, statements...); err != nil {
			return err
		}
		return projector.SetState(ctx, tx, r.ID, projector.Running)
	})
}

// Transact runs fn under the settings that views are computed with.
func (r *Rig) Transact(ctx context.Context, fn func(pgx.Tx) error) error {
	return postgres.Tx{Scope: r.Name}.Run(ctx, r.DB, fn)
}

// Commit applies one batch. Batches of different partitions may be committed at once.
func (r *Rig) Commit(ctx context.Context, records []projector.Record) error {
	return r.commit(ctx, records, false)
}

func (r *Rig) commit(ctx context.Context, records []projector.Record, loading bool) error {
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	consumer := *r.Consumer
	consumer.Handler = handler{r.Handler, loading, abort}
	if loading {
		consumer.Tables = nil // a load's transactions are never brief
	}
	err := consumer.Commit(ctx, records)
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// A handler gives up on a statement that can never work, which a worker would try for ever.
type handler struct {
	projector.Handler
	loading bool
	abort   context.CancelCauseFunc
}

func (h handler) Apply(ctx context.Context, b *projector.Batch) error {
	var err error
	// A load has several batches in a transaction.
	if b.Loading = h.loading; h.loading {
		b.More = true
		for events := range slices.Chunk(b.Events, 1+len(b.Events)/4) {
			if b.Events = events; err == nil {
				err = h.Handler.Apply(ctx, b)
			}
		}
		b.More, b.Events = false, nil
	}
	if err == nil {
		err = h.Handler.Apply(ctx, b)
	}
	if postgres.Is(err, "42", "0A", "XX", "08P01") {
		h.abort(err)
	}
	return err
}

// Verify reports the rows in which views differ from their SELECTs, in one snapshot.
func (r *Rig) Verify(ctx context.Context) error {
	return postgres.Tx{Scope: r.Name, Snapshot: true}.Run(ctx, r.DB, func(tx pgx.Tx) (all error) {
		for _, v := range r.Views.All {
			first, total, err := v.Verify(ctx, tx, 5)
			if err != nil {
				return fmt.Errorf("view %s: %w", v.Name, err)
			}
			if total > 0 {
				all = errors.Join(all, fmt.Errorf("view %s differs from its SELECT in %d rows: %v", v.Name, total, first))
			}
		}
		return all
	})
}

// View returns a view's rows as JSON, in key order.
func (r *Rig) View(ctx context.Context, name string) ([]string, error) {
	var names []string
	for _, v := range r.Views.All {
		if names = append(names, v.Name); strings.EqualFold(v.Name, name) {
			return r.JSON(ctx, v.Shown()+" ORDER BY "+v.Key())
		}
	}
	return nil, fmt.Errorf("there is no view %q%s", name, nearmiss.Hint(name, names))
}

// Table returns a table's rows as JSON, in key order.
func (r *Rig) Table(ctx context.Context, name string) ([]string, error) {
	var names []string
	for _, t := range r.Definition.Tables {
		if names = append(names, t.Name); strings.EqualFold(t.Name, name) {
			columns := sqltext.Join(t.Columns, ", ", func(c views.Column) string { return sqltext.Name(c.Name) })
			table := r.Fold.Table(t.Name)
			return r.JSON(ctx, fmt.Sprintf("SELECT %s FROM %s ORDER BY %s", columns, table.SQL, table.Names(table.Key)))
		}
	}
	return nil, fmt.Errorf("there is no table %q%s", name, nearmiss.Hint(name, names))
}

// JSON returns each row of a query as a JSON object.
func (r *Rig) JSON(ctx context.Context, query string) (objects []string, err error) {
	err = r.Transact(ctx, func(tx pgx.Tx) error {
		rows, _ := tx.Query(ctx, "SELECT to_jsonb(_row)::text FROM ("+query+") _row", pgx.QueryExecModeExec)
		objects, err = pgx.CollectRows(rows, pgx.RowTo[string])
		return err
	})
	return objects, err
}

// Equal reports the first row in which another rig's tables or views differ from these.
func (r *Rig) Equal(ctx context.Context, other *Rig) error {
	compare := func(kind, name string, read func(*Rig, context.Context, string) ([]string, error)) error {
		want, err := read(r, ctx, name)
		if err != nil {
			return err
		}
		got, err := read(other, ctx, name)
		want, got = append(want, "no more rows"), append(got, "no more rows")
		for i := 0; err == nil && i < min(len(want), len(got)); i++ {
			if want[i] != got[i] {
				err = fmt.Errorf("%s %s has\n\t%s\nin place of\n\t%s", kind, name, got[i], want[i])
			}
		}
		return err
	}
	for _, t := range r.Definition.Tables {
		if err := compare("table", t.Name, (*Rig).Table); err != nil {
			return err
		}
	}
	for _, v := range r.Definition.Views {
		if err := compare("view", v.Name, (*Rig).View); err != nil {
			return err
		}
	}
	return nil
}
