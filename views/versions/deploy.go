package versions

import (
	"context"
	"fmt"
	"strconv"

	"github.com/jackc/pgx/v5"

	"github.com/viewfold/viewfold/internal/catalog"
	"github.com/viewfold/viewfold/migrations"
	"github.com/viewfold/viewfold/projector"
	"github.com/viewfold/viewfold/views"
	"github.com/viewfold/viewfold/views/internal/engine"
)

// A build renews its lease on one connection while it works on others.
const leastConnections = 5

// Deploy makes the definitions the wanted ones, even if they were deployed before. Workers build
// what is new.
func Deploy(ctx context.Context, env projector.Env, projections []*views.Projection, acceptLostHistory bool) error {
	return deployAll(ctx, env, projections, RunOptions{Force: true, AcceptLostHistory: acceptLostHistory})
}

func deployAll(ctx context.Context, env projector.Env, projections []*views.Projection, options RunOptions) error {
	if env.DB.Config().MaxConns < leastConnections {
		return fmt.Errorf("pool_max_conns in the database URL must be %d or more", leastConnections)
	}
	if err := migrations.Apply(ctx, env.DB); err != nil {
		return err
	}
	for _, p := range projections { // a mistake in any of them deploys none
		if _, err := engine.Compile(ctx, env, p, schemaName(p.Name, 0)); err != nil {
			return err
		}
	}
	for _, p := range projections {
		k := newKeeper(env, p.Name, projections)
		if err := k.insist(ctx, func(tx pgx.Tx, s *state) error { return k.deploy(ctx, tx, s, options) }); err != nil {
			return err
		}
	}
	return nil
}

func schemaName(projection string, number int) string {
	return "viewfold_" + projection + "_" + strconv.Itoa(number)
}

// deploy makes this process's definition the wanted one, at the least cost.
func (k *keeper) deploy(ctx context.Context, tx pgx.Tx, s *state, options RunOptions) error {
	isNew, err := k.remember(ctx, tx, k.own)
	if err != nil {
		return err
	}
	var live *views.Projection
	for _, v := range []*version{s.wanted, s.live} {
		if v == nil {
			continue
		}
		stored, err := definition(ctx, tx, v)
		if err != nil {
			return err
		}
		same := fullDigest(stored) == fullDigest(k.own)
		switch {
		case same && v.is(s.wanted):
			return k.allow(ctx, tx, v, options.AcceptLostHistory, v.autoSwap || options.Force)
		case !isNew && !options.Force && same:
			return nil // a rebuild with another definition is under way
		case !isNew && !options.Force && v.is(s.wanted) && s.live != nil && !v.is(s.live):
		case !isNew && !options.Force:
			k.Log.Warn("this definition was deployed before, and another has replaced it; to return to it, run `projector deploy`")
			return nil
		case storageDigest(stored) == storageDigest(k.own):
			return k.amend(ctx, tx, v, dressed(stored, k.own), options.AcceptLostHistory)
		case v.is(s.live):
			live = stored
		}
	}
	// The tables of a version that parks may lack events at which one that stops would have stopped.
	var source *int32
	if live != nil && tablesDigest(live) == tablesDigest(k.own) && (live.OnError != views.Park || k.own.OnError == views.Park) {
		source = &s.live.id
	}
	return k.create(ctx, tx, s, k.own, &version{copiedFrom: source, acceptLoss: options.AcceptLostHistory, autoSwap: true})
}

// remember records that a definition was deployed, and reports whether that is the first time.
func (k *keeper) remember(ctx context.Context, tx pgx.Tx, p *views.Projection) (bool, error) {
	if err := k.enrol(ctx, tx); err != nil {
		return false, err
	}
	tag, err := tx.Exec(ctx, `INSERT INTO viewfold.definitions VALUES ($1, $2) ON CONFLICT DO NOTHING`, k.name, fullDigest(p))
	return tag.RowsAffected() == 1, err
}

func (k *keeper) enrol(ctx context.Context, tx pgx.Tx) error {
	_, err := tx.Exec(ctx, `INSERT INTO viewfold.projections (name) VALUES ($1) ON CONFLICT DO NOTHING`, k.name)
	return err
}

// allow changes what a version may do on its way to be live.
func (k *keeper) allow(ctx context.Context, tx pgx.Tx, v *version, acceptLoss, autoSwap bool) error {
	_, err := tx.Exec(ctx, `UPDATE viewfold.versions SET accept_loss = accept_loss OR $2, auto_swap = $3 WHERE id = $1`, v.id, acceptLoss, autoSwap)
	return err
}

// amend gives a version a definition that stores the same rows, and makes it the wanted one.
func (k *keeper) amend(ctx context.Context, tx pgx.Tx, v *version, p *views.Projection, acceptLoss bool) error {
	p.Tables = k.own.Tables
	e, err := k.compile(ctx, p, v)
	if err != nil {
		return err
	}
	if _, err = tx.Exec(ctx, `UPDATE viewfold.versions SET definition = $2, catalog = $3 WHERE id = $1`, v.id, p, e.Views.Catalog); err != nil {
		return err
	}
	if err := k.allow(ctx, tx, v, acceptLoss, true); err != nil {
		return err
	}
	k.Log.Info("the definition changes no stored row, so it is changed in place", "version", v.number)
	if err := k.want(ctx, tx, v); err != nil {
		return err
	}
	return k.announce(ctx, tx)
}

// want makes a version, or none, the wanted one. A rollback that this replaces is paused again.
func (k *keeper) want(ctx context.Context, tx pgx.Tx, v *version) error {
	var id *int32
	if v != nil {
		id = &v.id
	}
	s, err := k.read(ctx, tx)
	if err == nil && s.wanted.is(s.previous) && !s.wanted.is(v) && !s.wanted.is(s.named) {
		err = projector.SetState(ctx, tx, s.wanted.id, projector.Paused)
	}
	if err == nil {
		_, err = tx.Exec(ctx, `UPDATE viewfold.projections SET wanted = $2 WHERE name = $1`, k.name, id)
	}
	return err
}

// announce tells query servers that what they serve has changed.
func (k *keeper) announce(ctx context.Context, tx pgx.Tx) error {
	_, err := tx.Exec(ctx, `WITH bump AS (UPDATE viewfold.projections SET revision = revision + 1 WHERE name = $1) SELECT pg_notify($2, 'catalog')`,
		k.name, catalog.Channel)
	return err
}

// create completes a new version, adds it with empty tables, and makes it the wanted one.
func (k *keeper) create(ctx context.Context, tx pgx.Tx, s *state, p *views.Projection, v *version) error {
	if v.number = 1; len(s.all) > 0 {
		v.number = s.all[len(s.all)-1].number + 1
	}
	v.schema = schemaName(k.name, v.number)
	e, err := k.compile(ctx, p, v)
	if err != nil {
		return err
	}
	if v.id, err = projector.Create(ctx, tx, k.name, fmt.Sprintf("v%d", v.number)); err != nil {
		return err
	}
	_, err = tx.Exec(ctx, `INSERT INTO viewfold.versions (id, projection, number, definition, catalog, schema_name, copied_from, accept_loss, auto_swap)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)`, v.id, k.name, v.number, p, e.Views.Catalog, v.schema, v.copiedFrom, v.acceptLoss, v.autoSwap)
	if err != nil {
		return err
	}
	// Readers are the roles that grant_reader was called for. Nothing else grants this column.
	err = engine.Exec(ctx, tx, append(e.DDL(), `SELECT viewfold.grant_reader(grantee::regrole) FROM pg_attribute, aclexplode(attacl)
		WHERE attrelid = 'viewfold.dead_letters'::regclass AND attname = 'event_id' AND grantee <> 0`)...)
	if err != nil {
		return err
	}
	if err := k.rehearseNames(ctx, tx, s, e); err != nil {
		return err
	}
	k.Log.Info("a new version is wanted", "version", v.number, "replay", v.copiedFrom == nil)
	return k.want(ctx, tx, v)
}
