// Package versions runs projections: it stores each as numbered versions, builds the wanted one
// beside the live one, and swaps them.
//
// All that it decides is in the database, so any number of workers and commands may run at once,
// and any of them may die at any point.
package versions

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/viewfold/viewfold/internal/nearmiss"
	"github.com/viewfold/viewfold/internal/postgres"
	"github.com/viewfold/viewfold/internal/retry"
	"github.com/viewfold/viewfold/projector"
	"github.com/viewfold/viewfold/views"
	"github.com/viewfold/viewfold/views/internal/engine"
)

const pollInterval = 250 * time.Millisecond

type version struct {
	id         int32
	number     int
	schema     string
	group      string
	state      projector.State
	copiedFrom *int32
	acceptLoss bool
	autoSwap   bool
	err        string
	// age is the time since the version's replay began.
	age time.Duration
}

func (v *version) is(other *version) bool { return v != nil && other != nil && v.id == other.id }

// A state is a projection's versions and their roles, any of which may be vacant.
type state struct {
	all                           []*version
	live, wanted, previous, named *version
	revision                      int64
	sinceSwap                     time.Duration
}

// pending returns the version that is on its way to be live, if there is one.
func (s *state) pending() *version {
	if s.wanted.is(s.live) {
		return nil
	}
	return s.wanted
}

// active lists the versions that take events.
func (s *state) active() []*version {
	return slices.DeleteFunc(slices.Clone(s.all), func(v *version) bool {
		return v.state == projector.Paused || !v.is(s.live) && !v.is(s.wanted) && !v.is(s.named)
	})
}

// unused lists the versions that have no role.
func (s *state) unused() []*version {
	return slices.DeleteFunc(slices.Clone(s.all), func(v *version) bool {
		return slices.ContainsFunc([]*version{s.live, s.wanted, s.previous, s.named}, v.is)
	})
}

// A keeper looks after one projection.
type keeper struct {
	projector.Env
	name string
	// own is this process's definition, if it has one. Only it has the code of Go handlers.
	own *views.Projection
	// watch is set in a worker.
	watch *watch
}

func newKeeper(env projector.Env, name string, own []*views.Projection) *keeper {
	env.Log = env.Log.With("projection", name)
	k := &keeper{Env: env, name: name}
	if i := slices.IndexFunc(own, func(p *views.Projection) bool { return p.Name == name }); i >= 0 {
		k.own = own[i]
	}
	return k
}

// find returns the keeper of the projection that has the name, or has a view of that name.
func find(ctx context.Context, env projector.Env, name string, own []*views.Projection) (*keeper, error) {
	owners := map[string][]string{}
	note := func(projection, view string) {
		owners[projection] = []string{projection}
		for _, name := range []string{view, projection + "." + view} {
			if !slices.Contains(owners[name], projection) && !slices.Contains(owners[name], name) {
				owners[name] = append(owners[name], projection)
			}
		}
	}
	for _, p := range own {
		for _, v := range p.Views {
			note(p.Name, v.Name)
		}
	}
	var projection, view string
	rows, _ := env.DB.Query(ctx, `SELECT projection, view ->> 'name' FROM viewfold.versions, jsonb_array_elements(catalog -> 'views') view`)
	if _, err := pgx.ForEachRow(rows, []any{&projection, &view}, func() error { note(projection, view); return nil }); err != nil {
		return nil, explainEmpty(err)
	}
	switch found := owners[name]; len(found) {
	case 0:
		return nil, fmt.Errorf("there is no projection or view %q%s", name, nearmiss.Hint(name, slices.Sorted(maps.Keys(owners))))
	case 1:
		return newKeeper(env, found[0], own), nil
	default:
		return nil, fmt.Errorf("%s is a view of %s; name the projection", name, strings.Join(found, " and of "))
	}
}

func explainEmpty(err error) error {
	if postgres.Is(err, "42P01", "3F000") {
		return errors.New("this database holds no projection yet; check DATABASE_URL, or start with `projector run`")
	}
	return err
}

func (k *keeper) read(ctx context.Context, db projector.Querier) (*state, error) {
	rows, _ := db.Query(ctx, `
		SELECT v.id, number, schema_name, kafka_group, c.state, copied_from, accept_loss, auto_swap, coalesce(error, ''), now() - created_at,
		       ARRAY[live, wanted, previous, named], revision, coalesce(now() - swapped_at, '0')
		FROM viewfold.versions v JOIN viewfold.consumers c USING (id) JOIN viewfold.projections p ON p.name = projection
		WHERE projection = $1 ORDER BY number`, k.name)
	s := &state{}
	var err error
	s.all, err = pgx.CollectRows(rows, func(row pgx.CollectableRow) (*version, error) {
		v := &version{}
		var roles []*int32
		err := row.Scan(&v.id, &v.number, &v.schema, &v.group, &v.state, &v.copiedFrom, &v.acceptLoss, &v.autoSwap, &v.err, &v.age,
			&roles, &s.revision, &s.sinceSwap)
		for i, role := range []**version{&s.live, &s.wanted, &s.previous, &s.named} {
			if err == nil && roles[i] != nil && *roles[i] == v.id {
				*role = v
			}
		}
		return v, err
	})
	return s, err
}

// current reads the state, and waits out outages.
func (k *keeper) current(ctx context.Context) (s *state, err error) {
	err = retry.Forever(ctx, k.Log, "read the versions", func() (err error) {
		s, err = k.read(ctx, k.DB)
		return err
	})
	return s, err
}

// change runs fn in a transaction, while no one else changes the projection's versions or roles.
// What a worker does for all its projections at once must use only tx, or the pool may run dry.
func (k *keeper) change(ctx context.Context, lockTimeout time.Duration, fn func(pgx.Tx, *state) error) error {
	return postgres.Tx{Scope: k.name, LockTimeout: lockTimeout}.Run(ctx, k.DB, func(tx pgx.Tx) error {
		if err := projector.Claim(ctx, tx, k.name, false); err != nil {
			return err
		}
		s, err := k.read(ctx, tx)
		if err != nil {
			return err
		}
		return fn(tx, s)
	})
}

// insist is change, tried again for as long as it only loses races.
func (k *keeper) insist(ctx context.Context, fn func(pgx.Tx, *state) error) error {
	return retry.Forever(ctx, k.Log, "change the versions", func() error {
		err := k.change(ctx, 0, fn)
		if postgres.Conflict(err) {
			return err
		}
		return retry.Stop(err)
	})
}

// while returns a context that ends when a condition on the state no longer holds.
func (k *keeper) while(ctx context.Context, holds func(*state) bool) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		defer cancel()
		for retry.Sleep(ctx, pollInterval) {
			if s, err := k.read(ctx, k.DB); err == nil && !holds(s) {
				return
			}
		}
	}()
	return ctx, cancel
}

func definition(ctx context.Context, db projector.Querier, v *version) (*views.Projection, error) {
	rows, _ := db.Query(ctx, `SELECT definition FROM viewfold.versions WHERE id = $1`, v.id)
	return pgx.CollectOneRow(rows, pgx.RowTo[*views.Projection])
}

// shape compiles a version's stored definition. The result has no code for Go handlers, so it
// serves for all but reading events.
func (k *keeper) shape(ctx context.Context, v *version) (*engine.Engine, error) {
	p, err := definition(ctx, k.DB, v)
	if err != nil {
		return nil, err
	}
	for _, t := range p.Tables {
		for i := range t.Handlers {
			t.Handlers[i].Handle = func(views.Rows) error { return errors.New("this program lacks the handler") }
		}
	}
	return k.compile(ctx, p, v)
}

// engine compiles a version for reading events.
func (k *keeper) engine(ctx context.Context, v *version) (*engine.Engine, error) {
	p, err := definition(ctx, k.DB, v)
	if err != nil {
		return nil, err
	}
	if hasHandlers(p) {
		if k.own == nil || tablesDigest(k.own) != tablesDigest(p) {
			return nil, &foreignError{fmt.Sprintf("version %d of %s has Go handlers of revision %q, so only the program that has them can run it",
				v.number, k.name, p.Revision)}
		}
		p.Tables = k.own.Tables
	}
	return k.compile(ctx, p, v)
}

func (k *keeper) compile(ctx context.Context, p *views.Projection, v *version) (*engine.Engine, error) {
	env := k.Env
	env.Log = env.Log.With("version", v.number)
	return engine.Compile(ctx, env, p, v.schema)
}

func hasHandlers(p *views.Projection) bool {
	return slices.ContainsFunc(p.Tables, func(t views.Table) bool { return len(t.Handlers) > 0 })
}

// A foreignError says that a version is another program's to run.
type foreignError struct{ message string }

func (e *foreignError) Error() string { return e.message }

// A blockedError says why a version cannot go on without a person, and what that person can do.
type blockedError struct{ error }

func (e blockedError) Unwrap() error { return e.error }

func blockedf(format string, args ...any) error { return blockedError{fmt.Errorf(format, args...)} }

func isBlocked(err error) bool { return errors.As(err, new(blockedError)) }

// note stores what blocks a version, for `projector status`, or clears it.
func (k *keeper) note(ctx context.Context, v *version, cause error) {
	var text *string
	if cause != nil {
		text = new(cause.Error())
	}
	_, err := k.DB.Exec(ctx, `UPDATE viewfold.versions SET error = $2 WHERE id = $1 AND error IS DISTINCT FROM $2`, v.id, text)
	if err != nil && ctx.Err() == nil {
		k.Log.Warn("cannot store the state of a version", "error", err)
	}
}
