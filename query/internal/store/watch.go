package store

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/viewfold/viewfold/internal/catalog"
	"github.com/viewfold/viewfold/internal/postgres"
	"github.com/viewfold/viewfold/internal/retry"
	"github.com/viewfold/viewfold/query/internal/model"
)

const (
	// pollEvery is how late a commit may be noticed where LISTEN does not work.
	pollEvery = 100 * time.Millisecond
	// lookGap bounds the load that notifications, and clients with invalid queries, can cause.
	lookGap     = 5 * time.Millisecond
	lookTimeout = 10 * time.Second
)

// State is what was last seen of the database. It never changes; Next tells of a newer one.
type State struct {
	Schema *model.Schema

	marks map[int32]mark
	next  chan struct{}
}

// A mark tells one state of a live version's rows from another.
type mark struct {
	progress string
	// seen is a moment after the commit that made this state.
	seen time.Time
}

// Next is closed when there is a newer State.
func (s *State) Next() <-chan struct{} { return s.next }

// ChangedSince tells whether a statement that began at a moment may have missed a commit.
func (s *State) ChangedSince(moment time.Time, projections []*model.Projection) bool {
	return slices.ContainsFunc(projections, func(p *model.Projection) bool { return !s.marks[p.Version].seen.Before(moment) })
}

// State gives the latest state, at no cost.
func (s *Store) State() *State { return s.state.Load() }

// Refresh gives a state that was read after the call began.
func (s *Store) Refresh(ctx context.Context) (*State, error) {
	state, _, err := s.looks.After(ctx, time.Now(), s.look)
	return state, err
}

// live is a projection's row. Catalog is nil where the caller knows it already.
type live struct {
	Name     string
	Version  int32
	Revision int64
	Progress string
	Catalog  []byte
}

const liveSQL = `
	SELECT p.name, p.live, p.revision,
	       (SELECT concat(sum(commits), ' ', sum(next_offset)) FROM viewfold.offsets WHERE consumer = p.live),
	       CASE WHEN p.live || ':' || p.revision <> ALL ($1) THEN v.catalog END
	FROM viewfold.projections p JOIN viewfold.versions v ON v.id = p.live
	ORDER BY p.name COLLATE "C"`

func identity(version int32, revision int64) string { return fmt.Sprintf("%d:%d", version, revision) }

func (s *Store) look(ctx context.Context) (*State, error) {
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	old := s.State()
	known := []string{}
	if old.Schema != nil {
		for _, p := range old.Schema.Projections {
			known = append(known, identity(p.Version, p.Revision))
		}
	}
	rows, _ := s.pool.Query(ctx, liveSQL, known) // CollectRows returns the error
	found, err := pgx.CollectRows(rows, pgx.RowToStructByPos[live])
	// The query API may start before the first worker has migrated.
	if err != nil && !postgres.Is(err, undefinedTable) {
		return nil, err
	}
	state := &State{Schema: old.Schema, marks: map[int32]mark{}, next: make(chan struct{})}
	if old.Schema == nil || len(found) != len(known) || slices.ContainsFunc(found, func(l live) bool { return l.Catalog != nil }) {
		if state.Schema, err = s.load(old.Schema, found); err != nil {
			return nil, err
		}
	}
	for _, l := range found {
		if state.marks[l.Version] = old.marks[l.Version]; old.marks[l.Version].progress != l.Progress {
			state.marks[l.Version] = mark{progress: l.Progress, seen: time.Now()}
		}
	}
	if state.Schema == old.Schema && maps.Equal(state.marks, old.marks) {
		return old, nil
	}
	s.state.Store(state)
	close(old.next)
	return state, nil
}

// load keeps projections in the order of their names, so that all servers settle collisions alike.
func (s *Store) load(old *model.Schema, found []live) (*model.Schema, error) {
	var projections []*model.Projection
	for _, l := range found {
		p := &model.Projection{Version: l.Version, Revision: l.Revision}
		if l.Catalog == nil {
			p = old.Projections[slices.IndexFunc(old.Projections, func(p *model.Projection) bool { return p.Version == l.Version })]
		} else if err := json.Unmarshal(l.Catalog, &p.Projection); err != nil {
			return nil, fmt.Errorf("the catalog of %s: %w", l.Name, err)
		}
		projections = append(projections, p)
	}
	schema, err := model.New(projections)
	if err != nil {
		return nil, err
	}
	for _, cause := range schema.LeftOut {
		s.log.Warn("left out of the GraphQL schema", "cause", cause)
	}
	s.log.Info("serving the GraphQL schema", "projections", len(projections), "views", len(schema.Views))
	return schema, nil
}

func (s *Store) poll(ctx context.Context) {
	ticker := time.NewTicker(pollEvery)
	defer ticker.Stop()
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-ticker.C:
		case <-s.nudge:
		}
		// It fails only when ctx ends.
		_ = retry.Forever(ctx, s.log, "read the catalog", func() error {
			_, err := s.Refresh(ctx)
			return err
		})
	}
}

// listen makes polls come sooner. It ends at once on a replica, which refuses LISTEN, and behind a
// pooler, where LISTEN would stay on a connection that others get.
func (s *Store) listen(ctx context.Context) {
	// It fails only when ctx ends.
	_ = retry.Forever(ctx, s.log, "listen for commits", func() error {
		conn, err := pgx.ConnectConfig(ctx, s.pool.Config().ConnConfig)
		if err != nil {
			return err
		}
		defer func() { _ = conn.Close(ctx) }()
		if direct, err := postgres.PreparedOn(ctx, conn.PgConn()); direct == nil || conn.PgConn().ParameterStatus("in_hot_standby") == "on" {
			return err
		}
		for _, err = conn.Exec(ctx, "LISTEN "+catalog.Channel); err == nil; _, err = conn.WaitForNotification(ctx) {
			select {
			case s.nudge <- struct{}{}:
			default:
			}
		}
		return err
	})
}
