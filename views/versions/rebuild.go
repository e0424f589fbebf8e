package versions

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/viewfold/viewfold/internal/postgres"
	"github.com/viewfold/viewfold/internal/retry"
	"github.com/viewfold/viewfold/migrations"
	"github.com/viewfold/viewfold/projector"
	"github.com/viewfold/viewfold/views"
)

// RebuildOptions changes what [Rebuild] and [Rollback] do.
type RebuildOptions struct {
	// AcceptLostHistory goes on even if the topics have lost events.
	AcceptLostHistory bool
	// NoSwap leaves the version beside the live one, kept fresh by workers, until the next call.
	NoSwap bool
	// Progress, if set, is called a few times a second.
	Progress func(Progress)
}

// Progress is how far a version has read, in offsets.
type Progress struct {
	Read, Total int64
	// Loading is set until the views are built, and the version is catching up.
	Loading bool
}

// Outcome describes a version that has caught up.
type Outcome struct {
	Projection string `json:"projection"`
	Version    int    `json:"version"`
	Live       bool   `json:"live"`
	Views      []Size `json:"views"`
}

// Size compares a view's number of rows in two versions. It is nil in one that lacks the view.
type Size struct {
	View string `json:"view"`
	// Table holds the new version's rows.
	Table  string `json:"table,omitempty"`
	Before *int64 `json:"before"`
	After  *int64 `json:"after"`
}

// Rebuild replays a projection, named by itself or by a view, into a new version, and swaps. It
// uses the given definition if there is one, and else the stored one. A rebuild of the same
// definition that is under way is resumed.
func Rebuild(ctx context.Context, env projector.Env, name string, own []*views.Projection, options RebuildOptions) (*Outcome, error) {
	if err := migrations.Apply(ctx, env.DB); err != nil {
		return nil, err
	}
	k, err := find(ctx, env, name, own)
	if err != nil {
		return nil, err
	}
	p, err := k.toRebuild(ctx)
	if err != nil {
		return nil, err
	}
	// Kafka is asked first, so that no lock is held while it is slow.
	refusal := k.mayReplay(ctx, p, options.AcceptLostHistory)
	return k.bringUp(ctx, options, func(tx pgx.Tx, s *state) (*version, error) {
		if v := s.pending(); v != nil && v.copiedFrom == nil && !v.is(s.previous) {
			stored, err := definition(ctx, tx, v)
			if err != nil || fullDigest(stored) == fullDigest(p) {
				return v, err
			}
		}
		if refusal != nil {
			return nil, refusal
		}
		if err := k.enrol(ctx, tx); err != nil {
			return nil, err
		}
		v := &version{}
		return v, k.create(ctx, tx, s, p, v)
	})
}

func (k *keeper) toRebuild(ctx context.Context) (*views.Projection, error) {
	if k.own != nil {
		return k.own, k.own.Validate()
	}
	s, err := k.read(ctx, k.DB)
	if err != nil {
		return nil, err
	}
	if s.wanted == nil {
		return nil, fmt.Errorf("%s has no stored definition; give one with --views", k.name)
	}
	e, err := k.engine(ctx, s.wanted)
	if err != nil {
		return nil, err
	}
	return e.Definition, nil
}

func (k *keeper) mayReplay(ctx context.Context, p *views.Projection, acceptLoss bool) error {
	extents, err := k.Kafka.Extents(ctx, p.TopicNames())
	if err != nil || acceptLoss {
		return err
	}
	s, err := k.read(ctx, k.DB)
	if err != nil {
		return err
	}
	return k.checkHistory(ctx, p, extents, s.live)
}

// Rollback catches the previous version up, and swaps back to it.
func Rollback(ctx context.Context, env projector.Env, name string, own []*views.Projection, options RebuildOptions) (*Outcome, error) {
	k, err := find(ctx, env, name, own)
	if err != nil {
		return nil, err
	}
	return k.bringUp(ctx, options, func(tx pgx.Tx, s *state) (*version, error) {
		v := s.previous
		if v == nil {
			return nil, fmt.Errorf("%s has no previous version; to give up a build that is under way, run `projector rebuild --cancel %[1]s`", k.name)
		}
		e, err := k.engine(ctx, v)
		if err == nil && v.state == projector.Paused && !options.AcceptLostHistory {
			err = k.checkTombstones(ctx, e.Consumer(v.id, false), s.sinceSwap)
		}
		if err == nil {
			err = k.rehearseNames(ctx, tx, s, e)
		}
		if err == nil {
			err = projector.SetState(ctx, tx, v.id, projector.Running)
		}
		if err != nil {
			return nil, err
		}
		return v, k.want(ctx, tx, v)
	})
}

// bringUp makes a version the wanted one, through choose, and sees it through with no need of workers.
func (k *keeper) bringUp(ctx context.Context, options RebuildOptions, choose func(pgx.Tx, *state) (*version, error)) (*Outcome, error) {
	var v, old *version
	err := k.insist(ctx, func(tx pgx.Tx, s *state) (err error) {
		if v, err = choose(tx, s); err != nil {
			return err
		}
		old = s.live
		return k.allow(ctx, tx, v, options.AcceptLostHistory, !options.NoSwap)
	})
	if err != nil {
		return nil, err
	}
	e, err := k.engine(ctx, v)
	if err != nil {
		return nil, err
	}
	c := e.Consumer(v.id, false)
	if err := c.Resume(ctx); err != nil {
		return nil, err
	}
	stopFollowing := background(ctx, c.Follow)
	stopReporting := background(ctx, func(ctx context.Context) { k.report(ctx, c, options.Progress) })
	err = k.promoteNoted(ctx, v)
	stopReporting()
	stopFollowing()
	if err != nil {
		return nil, err
	}
	outcome := &Outcome{Projection: k.name, Version: v.number, Live: !options.NoSwap}
	// The SQL names need not wait for the counts.
	var counting errgroup.Group
	counting.Go(func() (err error) { outcome.Views, err = k.sizes(ctx, old, v); return err })
	tidyErr := k.tidyOnce(ctx)
	if err := counting.Wait(); err != nil {
		return nil, err
	}
	return outcome, errors.Join(tidyErr, c.Stopped(ctx))
}

func (k *keeper) report(ctx context.Context, c *projector.Consumer, report func(Progress)) {
	for report != nil && retry.Sleep(ctx, pollInterval) {
		lags, err := c.Lags(ctx, false)
		s, stateErr := k.read(ctx, k.DB)
		if err != nil || stateErr != nil || s.wanted == nil {
			continue // the build reports outages itself
		}
		p := Progress{Loading: s.wanted.state == projector.Loading}
		for _, l := range lags {
			p.Total, p.Read = p.Total+l.End-l.Start, p.Read+max(l.End-l.Start-l.Events, 0)
		}
		report(p)
	}
}

func (k *keeper) sizes(ctx context.Context, old, v *version) ([]Size, error) {
	var before, after []Size
	var tasks errgroup.Group
	tasks.Go(func() (err error) { after, err = k.count(ctx, v); return err })
	if old != nil {
		tasks.Go(func() (err error) { before, err = k.count(ctx, old); return err })
	}
	if err := tasks.Wait(); err != nil {
		return nil, err
	}
	for _, was := range before {
		i := slices.IndexFunc(after, func(s Size) bool { return s.View == was.View })
		if i < 0 {
			i, after = len(after), append(after, Size{View: was.View})
		}
		after[i].Before = was.After
	}
	return after, nil
}

// count returns the sizes of a version's views, as After.
func (k *keeper) count(ctx context.Context, v *version) (sizes []Size, err error) {
	err = postgres.Tx{Scope: k.name, Snapshot: true}.Run(ctx, k.DB, func(tx pgx.Tx) error {
		rows, _ := tx.Query(ctx, `SELECT view ->> 'name' AS view, view ->> 'table' AS table
			FROM viewfold.versions, jsonb_array_elements(catalog -> 'views') view WHERE id = $1`, v.id)
		sizes, err = pgx.CollectRows(rows, pgx.RowToStructByNameLax[Size])
		for i := 0; i < len(sizes) && err == nil; i++ {
			err = tx.QueryRow(ctx, "SELECT count(*) FROM "+sizes[i].Table).Scan(&sizes[i].After)
		}
		return err
	})
	return sizes, err
}
