// Package engine joins the fold and the views of one version into a consumer's handler.
package engine

import (
	"context"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/viewfold/viewfold/internal/postgres"
	"github.com/viewfold/viewfold/internal/sqltext"
	"github.com/viewfold/viewfold/projector"
	"github.com/viewfold/viewfold/views"
	"github.com/viewfold/viewfold/views/internal/fold"
	"github.com/viewfold/viewfold/views/internal/viewsql"
)

// Engine is a projection, compiled for one SQL schema.
type Engine struct {
	Definition *views.Projection
	Schema     string
	Fold       *fold.Fold
	Views      *viewsql.Views

	env projector.Env
}

// Compile checks a projection, and changes nothing in the database.
func Compile(ctx context.Context, env projector.Env, p *views.Projection, schema string) (*Engine, error) {
	if err := p.Validate(); err != nil {
		return nil, err
	}
	f, err := fold.Compile(p, schema)
	if err != nil {
		return nil, err
	}
	conn, err := env.DB.Acquire(ctx)
	if err != nil {
		return nil, err
	}
	defer conn.Release()
	vs, err := viewsql.Compile(ctx, conn.Conn(), p, f, schema)
	if err != nil {
		return nil, err
	}
	return &Engine{Definition: p, Schema: schema, Fold: f, Views: vs, env: env}, nil
}

// DDL creates the schema with its empty tables.
func (e *Engine) DDL() []string {
	return slices.Concat([]string{"CREATE SCHEMA " + sqltext.Name(e.Schema)}, e.Fold.DDL(), e.Views.DDL)
}

// Exec runs statements that take no parameters, in one round trip.
func Exec(ctx context.Context, tx pgx.Tx, statements ...string) error {
	_, err := tx.Exec(ctx, strings.Join(statements, ";\n"))
	return err
}

// Consumer returns the consumer with the given ID that feeds this engine. With bulk set, its
// loads write only the tables, and leave the views to Fill; it then serves for one lease.
func (e *Engine) Consumer(id int32, bulk bool) *projector.Consumer {
	p := e.Definition
	h := handler{Engine: e}
	if bulk {
		h.load = e.Fold.NewLoad()
	}
	c := &projector.Consumer{Env: e.env, ID: id, Name: p.Name, Park: p.OnError == views.Park, Handler: h}
	helpers, stored := e.derived()
	c.Tables = slices.Concat(e.Fold.Relations(), helpers, stored)
	for _, name := range p.TopicNames() {
		topic := projector.Topic{Name: name, NoIDs: true}
		if i := slices.IndexFunc(p.Topics, func(t views.Topic) bool { return t.Name == name }); i >= 0 {
			topic.NoIDs = p.Topics[i].EventID == ""
			topic.KeepIDs, _ = p.Topics[i].KeepIDsFor() // Validate has parsed it
		}
		c.Topics = append(c.Topics, topic)
	}
	return c
}

type handler struct {
	*Engine
	load *fold.Load
}

func (h handler) NewDecoder() projector.Decoder { return h.Fold.NewDecoder(h.env) }

func (h handler) Prepare(events []*projector.Event) any { return h.Fold.Prepare(events) }

func (h handler) NewCompaction() projector.Compaction { return h.Fold.NewCompaction() }

func (h handler) Apply(ctx context.Context, b *projector.Batch) error {
	if b.Loading && h.load != nil {
		return h.load.Apply(ctx, b)
	}
	if b.More && !b.Loading {
		if err := h.Views.LockAll(ctx, b); err != nil {
			return err
		}
	}
	defer func(more bool) { b.More = more }(b.More)
	b.More = false // a refresh needs every row in its table
	changes, err := h.Fold.Apply(ctx, b)
	if err != nil {
		return err
	}
	if err := h.Views.Refresh(ctx, b, changes); err != nil {
		return err
	}
	return postgres.Flush(ctx, b.Tx)
}
