// Package viewtest tests projections: send events, read rows.
//
// Events take the path that they take in a worker, on a real PostgreSQL, with no Kafka. The server
// starts with the first test that needs it and ends with the test binary.
package viewtest

import (
	"context"
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/viewfold/viewfold/internal/testenv"
	"github.com/viewfold/viewfold/projector"
	"github.com/viewfold/viewfold/schema"
	"github.com/viewfold/viewfold/views"
	"github.com/viewfold/viewfold/views/internal/rig"
)

// Tester runs one projection in a database of its own. Its methods fail the test on any error.
type Tester struct {
	// Registry is the test's own, for code that encodes its events itself.
	Registry *schema.Registry

	t       testing.TB
	rig     *rig.Rig
	history rig.History
	// writers holds each topic's latest schemas, by the names of their records.
	writers map[string]map[string]*schema.Writer
}

// New starts a projection with empty tables.
func New(t testing.TB, p *views.Projection) *Tester {
	t.Helper()
	env := projector.Env{DB: testenv.Database(t), Log: slog.New(slog.NewTextHandler(t.Output(), nil))}
	var err error
	env.Registry, err = schema.NewRegistry(schema.Config{URL: testenv.Registry(t), DB: env.DB})
	require.NoError(t, err)
	r, err := rig.Live(t.Context(), env, p)
	require.NoError(t, err)
	return &Tester{Registry: env.Registry, t: t, rig: r, writers: map[string]map[string]*schema.Writer{}}
}

// Load is [New] for a YAML file that defines one projection.
func Load(t testing.TB, file string) *Tester {
	t.Helper()
	projections, err := views.Load(file)
	require.NoError(t, err)
	require.Len(t, projections, 1, "%s must define one projection; use views.Load and New", file)
	return New(t, projections[0])
}

// View returns a view's rows as a JSON array, in key order. It leaves out hidden fields.
func (v *Tester) View(name string) string {
	v.t.Helper()
	return v.array(v.rig.View, name)
}

// Table returns a table's rows as a JSON array, in key order.
func (v *Tester) Table(name string) string {
	v.t.Helper()
	return v.array(v.rig.Table, name)
}

func (v *Tester) array(read func(context.Context, string) ([]string, error), name string) string {
	v.t.Helper()
	rows, err := read(v.t.Context(), name)
	require.NoError(v.t, err)
	return "[" + strings.Join(rows, ",\n ") + "]"
}

// DeadLetters returns the events that were parked.
func (v *Tester) DeadLetters() []projector.DeadLetter {
	v.t.Helper()
	letters, err := projector.DeadLetters(v.t.Context(), v.rig.DB, v.rig.ID, projector.Selection{}, true)
	require.NoError(v.t, err)
	return letters
}
