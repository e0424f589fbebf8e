package views_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/viewfold/viewfold/internal/kafka"
	"github.com/viewfold/viewfold/internal/sqltext"
	"github.com/viewfold/viewfold/projector"
	"github.com/viewfold/viewfold/schema"
	"github.com/viewfold/viewfold/views"
	"github.com/viewfold/viewfold/views/internal/rig"
)

// A story makes random events, and keeps in plain maps the rows that they should give.
type story interface {
	schemas() []string
	step(w *world)
}

// VIEWFOLD_TEST_SEEDS sets how many histories each definition gets.
func TestAnyBatchesAndWritersGiveTheModelsTablesAndTheSelectsViews(t *testing.T) {
	t.Parallel()
	seeds, err := strconv.Atoi(cmp.Or(os.Getenv("VIEWFOLD_TEST_SEEDS"), "2"))
	require.NoError(t, err)
	for name, s := range map[string]story{"library": library{}, "bank": bank{}} {
		for seed := range seeds {
			t.Run(fmt.Sprintf("%s/seed=%d", name, seed), func(t *testing.T) {
				play(t, parse(t, read(t, name+".yaml")), read(t, name+".sql"), s, seed)
			})
		}
	}
	for seed := range seeds {
		t.Run(fmt.Sprintf("lists/seed=%d", seed), func(t *testing.T) {
			tables, _, _ := strings.Cut(read(t, "library.yaml"), "\nviews:")
			play(t, parse(t, tables+"\n"+read(t, "lists.yaml")), "", library{}, seed)
		})
		t.Run(fmt.Sprintf("invented/seed=%d", seed), func(t *testing.T) {
			p, g := parse(t, read(t, "library.yaml")), &inventor{Rand: rand.New(rand.NewPCG(uint64(seed), 1))}
			p.Views = []views.View{g.view(), g.view(), g.view(), g.view(), g.view(), g.view()}
			t.Log(asJSON(t, &views.Projection{Views: p.Views}))
			play(t, p, "", library{}, seed)
		})
	}
}

func read(t *testing.T, file string) string {
	text, err := os.ReadFile("testdata/" + file)
	require.NoError(t, err)
	return string(text)
}

// play runs a story. Each of the queries follows a comment that names the view that it must equal.
func play(t *testing.T, p *views.Projection, queries string, s story, seed int) {
	t.Parallel()
	ctx, env := t.Context(), newEnv(t)
	w := &world{t: t, Rand: rand.New(rand.NewPCG(uint64(seed), 0)), writers: map[string]*schema.Writer{}, tables: map[string]table{}}
	for i, text := range s.schemas() {
		writer, err := env.Registry.Register(ctx, strconv.Itoa(i), text)
		require.NoError(t, err)
		w.writers[writer.Name()] = writer
	}
	live, err := rig.Live(ctx, env, p)
	require.NoError(t, err)
	writers, most := 1+(seed+2)%4, []int{4, 30, 100, 1}[(seed+seed/4)%4]
	round := func(rigs ...*rig.Rig) {
		for w.fresh = map[string][]projector.Record{}; w.steps%50 < 49; w.steps++ {
			s.step(w)
		}
		w.steps++
		for _, r := range rigs {
			w.deliver(r, writers, most)
			w.checkTables(r)
			w.checkViews(r, queries)
		}
	}
	round(live)
	round(live)
	round(live)
	built, err := rig.Build(ctx, env, p, rig.Interleave(w.Rand, w.history.Partitions, 60)...)
	require.NoError(t, err)
	require.NoError(t, live.Equal(ctx, built), "a rebuild differs")
	round(live, built)
	require.NoError(t, live.Equal(ctx, built), "a rebuild differs once it is live")
}

type (
	row   = map[string]any
	table map[string]row
)

// A world is the brokers, and the tables as the model has them.
type world struct {
	*rand.Rand
	t       *testing.T
	writers map[string]*schema.Writer
	history rig.History
	// fresh holds each partition's records of this round.
	fresh  map[string][]projector.Record
	tables map[string]table
	steps  int
	// facts are the writes to tables with a version.
	facts []fact
}

// send appends an event to the partition of its key. A nil value is a tombstone.
func (w *world) send(topic string, key int, kind string, value row, headers ...string) {
	r := projector.Record{Topic: topic, Partition: int32(key % 3), Key: []byte(strconv.Itoa(key)), Time: 1e12}
	for pair := range slices.Chunk(headers, 2) {
		r.Headers = append(r.Headers, kafka.Header{Key: pair[0], Value: []byte(pair[1])})
	}
	if value != nil {
		text, err := json.Marshal(value)
		require.NoError(w.t, err)
		r.Value, err = w.writers[kind].EncodeJSON(text)
		require.NoError(w.t, err)
	}
	partition := fmt.Sprint(topic, r.Partition)
	w.fresh[partition] = append(w.fresh[partition], w.history.Append(r))
}

// resend repeats an earlier event of a topic.
func (w *world) resend(topic string) {
	sent := slices.DeleteFunc(slices.Concat(w.history.Partitions...), func(r projector.Record) bool { return r.Topic != topic })
	if len(sent) > 0 {
		r := sent[w.IntN(len(sent))]
		partition := fmt.Sprint(topic, r.Partition)
		w.fresh[partition] = append(w.fresh[partition], w.history.Append(r))
	}
}

func (w *world) table(name string) table {
	if w.tables[name] == nil {
		w.tables[name] = table{}
	}
	return w.tables[name]
}

// at returns the row of a key, which starts as a copy of initial.
func (t table) at(initial row, key ...any) row {
	if t[fmt.Sprintln(key...)] == nil {
		t.put(maps.Clone(initial), key...)
	}
	return t[fmt.Sprintln(key...)]
}

func (t table) put(r row, key ...any) { t[fmt.Sprintln(key...)] = r }

func (t table) drop(where row) {
	maps.DeleteFunc(t, func(_ string, r row) bool {
		for column, value := range where {
			if r[column] != value {
				return false
			}
		}
		return true
	})
}

func (w *world) oneIn(n int) bool { return w.IntN(n) == 0 }

func (w *world) word() string { return string(rune('a' + w.IntN(4))) }

// amount is exact as a float.
func (w *world) amount() float64 { return float64(w.IntN(16)) / 4 }

func (w *world) maybe(value any) any {
	if w.oneIn(5) {
		return nil
	}
	return value
}

func several[T any](w *world, item func() T) []T {
	items := make([]T, w.IntN(4))
	for i := range items {
		items[i] = item()
	}
	return items
}

// deliver shares the round's partitions among writers that commit at once, and checks the views
// in snapshots meanwhile.
func (w *world) deliver(r *rig.Rig, writers, most int) {
	if w.oneIn(2) { // as for large batches
		defer func(tables []string) { r.Tables = tables }(r.Tables)
		r.Tables = nil
	}
	shares := make([][][]projector.Record, writers)
	for _, partition := range slices.Sorted(maps.Keys(w.fresh)) {
		i := w.IntN(writers)
		shares[i] = append(shares[i], w.fresh[partition])
	}
	tasks, ctx := errgroup.WithContext(w.t.Context())
	for _, share := range shares {
		batches, every := rig.Interleave(w.Rand, share, most), 1+w.IntN(12)
		tasks.Go(func() (err error) {
			for i := 0; i < len(batches) && err == nil; i++ {
				if err = r.Commit(ctx, batches[i]); err == nil && i%every == every-1 {
					err = r.Verify(ctx)
				}
			}
			return err
		})
	}
	require.NoError(w.t, tasks.Wait())
	require.NoError(w.t, r.Verify(w.t.Context()))
}

func (w *world) checkTables(r *rig.Rig) {
	w.replayFacts()
	for _, def := range r.Definition.Tables {
		var want []string
		for _, modelled := range w.tables[def.Name] {
			whole := row{}
			for _, column := range def.Columns {
				whole[column.Name] = modelled[column.Name]
			}
			text, err := json.Marshal(whole)
			require.NoError(w.t, err)
			want = append(want, string(text))
		}
		got, err := r.Table(w.t.Context(), def.Name)
		require.NoError(w.t, err)
		require.Equal(w.t, w.normal(want), w.normal(got), "table %s", def.Name)
	}
}

func (w *world) checkViews(r *rig.Rig, queries string) {
	tables := sqltext.Join(r.Definition.Tables, ", ", func(t views.Table) string { return t.Name + " AS (TABLE " + r.Fold.Table(t.Name).SQL + ")" })
	for _, query := range strings.Split(queries, "-- ")[1:] {
		view, sql, _ := strings.Cut(query, "\n")
		want, err := r.JSON(w.t.Context(), "WITH "+tables+" "+sql)
		require.NoError(w.t, err, view)
		got, err := r.View(w.t.Context(), strings.TrimSpace(view))
		require.NoError(w.t, err)
		require.Equal(w.t, w.normal(want), w.normal(got), "view %s", view)
	}
}

// normal sorts rows, and gives their numbers and keys one spelling.
func (w *world) normal(rows []string) (sorted []string) {
	for _, text := range rows {
		var value any
		require.NoError(w.t, json.Unmarshal([]byte(text), &value))
		again, err := json.Marshal(value)
		require.NoError(w.t, err)
		sorted = append(sorted, string(again))
	}
	slices.Sort(sorted)
	return sorted
}

// A fact is an event's effect on a table with a version. The model sorts them before it applies any.
type fact struct {
	table   string
	version int
	apply   func(table)
}

func (w *world) versioned(name string, version int, apply func(table)) {
	w.facts = append(w.facts, fact{name, version, apply})
}

func (w *world) replayFacts() {
	slices.SortStableFunc(w.facts, func(a, b fact) int { return cmp.Compare(a.version, b.version) })
	for _, f := range w.facts {
		delete(w.tables, f.table)
	}
	for _, f := range w.facts {
		f.apply(w.table(f.table))
	}
}
