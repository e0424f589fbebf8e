package versions

import (
	"context"
	"errors"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/viewfold/viewfold/projector"
	"github.com/viewfold/viewfold/views"
)

// The roles in a [Status].
const (
	// Live is the version that is served.
	Live = "live"
	// Building is the version that is to replace the live one.
	Building = "building"
	// Previous is the version that a rollback returns to.
	Previous = "previous"
	// Retired is a version that is about to be dropped.
	Retired = "retired"
	// Standalone is an idempotent consumer or a saga, which has no versions.
	Standalone = "consumer"
)

// Status is the state of a version of a projection, or of a standalone consumer.
type Status struct {
	Name    string          `json:"name"`
	Version int             `json:"version,omitempty"`
	Role    string          `json:"role"`
	State   projector.State `json:"state"`
	// Schema is the SQL schema of the version's tables, and Group its Kafka consumer group.
	Schema string `json:"schema,omitempty"`
	Group  string `json:"group"`
	// Error says what keeps the version from going on, other than a stopped partition.
	Error       string          `json:"error,omitempty"`
	DeadLetters int64           `json:"deadLetters"`
	Partitions  []projector.Lag `json:"partitions"`
	// LagError says why the lag is not known.
	LagError string `json:"lagError,omitempty"`

	// ID is the consumer's, and Definition is nil for a standalone one.
	ID         int32             `json:"-"`
	Definition *views.Projection `json:"-"`
}

// Healthy reports whether nothing waits for a person.
func (s Status) Healthy() bool {
	return s.State == projector.Paused || s.Error == "" && !slices.ContainsFunc(s.Partitions, func(l projector.Lag) bool { return l.Error != "" })
}

// List returns every version and standalone consumer, or those of one name, without their
// partitions. It needs only the database.
func List(ctx context.Context, env projector.Env, name string) ([]Status, error) {
	all, err := list(ctx, env, name)
	if err != nil || len(all) > 0 || name == "" {
		return all, err
	}
	k, err := find(ctx, env, name, nil)
	if err != nil {
		return nil, err
	}
	return list(ctx, env, k.name)
}

func list(ctx context.Context, env projector.Env, name string) ([]Status, error) {
	rows, _ := env.DB.Query(ctx, `
		SELECT c.id, c.name, coalesce(number, 0), state, coalesce(schema_name, ''), kafka_group, coalesce(error, ''), definition,
		       CASE WHEN standalone THEN $2 WHEN id = live THEN $3 WHEN id = wanted THEN $4 WHEN id = previous THEN $5 ELSE $6 END,
		       (SELECT count(*) FROM viewfold.dead_letters WHERE consumer = c.id)
		FROM viewfold.consumers c LEFT JOIN viewfold.versions USING (id) LEFT JOIN viewfold.projections p USING (name)
		WHERE $1 IN ('', c.name) ORDER BY c.name, number`, name, Standalone, Live, Building, Previous, Retired)
	all, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (s Status, err error) {
		err = row.Scan(&s.ID, &s.Name, &s.Version, &s.State, &s.Schema, &s.Group, &s.Error, &s.Definition, &s.Role, &s.DeadLetters)
		return s, err
	})
	return all, explainEmpty(err)
}

// Statuses is [List] with the lag of each partition.
func Statuses(ctx context.Context, env projector.Env, name string) ([]Status, error) {
	all, err := List(ctx, env, name)
	if err != nil {
		return nil, err
	}
	for i := range all {
		s := &all[i]
		c, err := s.consumer(ctx, env)
		if err != nil {
			return nil, err
		}
		if s.Partitions, err = c.Lags(ctx, s.State != projector.Paused); s.Partitions == nil {
			return nil, err
		} else if err != nil {
			s.LagError = err.Error()
		}
	}
	return all, nil
}

// consumer returns a consumer that has no handler.
func (s Status) consumer(ctx context.Context, env projector.Env) (*projector.Consumer, error) {
	var topics []string
	var err error
	if s.Definition != nil {
		topics = s.Definition.TopicNames()
	} else {
		rows, _ := env.DB.Query(ctx, `SELECT DISTINCT topic FROM viewfold.offsets WHERE consumer = $1 ORDER BY 1`, s.ID)
		topics, err = pgx.CollectRows(rows, pgx.RowTo[string])
	}
	c := &projector.Consumer{Env: env, ID: s.ID, Name: s.Name}
	for _, topic := range topics {
		c.Topics = append(c.Topics, projector.Topic{Name: topic})
	}
	return c, err
}

// Consumers returns the consumers of a name that are taking events, so that their dead letters can
// be dealt with. A standalone consumer, or a version whose Go handlers are not among own, has no Handler.
func Consumers(ctx context.Context, env projector.Env, name string, own []*views.Projection) (consumers []*projector.Consumer, err error) {
	all, err := List(ctx, env, name)
	if err != nil {
		return nil, err
	}
	for _, s := range all {
		if s.State != projector.Running {
			continue
		}
		c, err := s.consumer(ctx, env)
		if err != nil {
			return nil, err
		}
		if s.Definition != nil {
			e, err := newKeeper(env, s.Name, own).engine(ctx, &version{id: s.ID, number: s.Version, schema: s.Schema})
			if err == nil {
				c = e.Consumer(s.ID, false)
			} else if !errors.As(err, new(*foreignError)) {
				return nil, err
			}
		}
		consumers = append(consumers, c)
	}
	return consumers, nil
}
