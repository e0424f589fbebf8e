package viewsql

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/viewfold/viewfold/internal/metrics"
	"github.com/viewfold/viewfold/internal/postgres"
	"github.com/viewfold/viewfold/projector"
	"github.com/viewfold/viewfold/views/internal/bits"
	"github.com/viewfold/viewfold/views/internal/fold"
)

// Refresh brings the views up to date with changes that a batch has just made to the tables. In a
// suspect one, an expression that fails is traced to its row's key, which takes longer.
//
// Each view is refreshed under its own lock, by statements that start after the lock is granted.
// So of two transactions that change the two sides of a join, the later one sees both. Without
// the lock neither would see the other, and the row would stay wrong for good.
func (vs *Views) Refresh(ctx context.Context, b *projector.Batch, changes []*fold.Changes) error {
	changed := map[string]*fold.Changes{}
	for _, c := range changes {
		changed[c.Table.SQL] = c
	}
	for _, v := range vs.Stored() {
		r := &refresh{View: v, tx: b.Tx, changed: changed, careful: b.Suspect}
		if err := r.run(ctx, vs.timeLock(b)); err != nil {
			return fmt.Errorf("view %s%s: %w", v.Name, r.culprit, err)
		}
	}
	return nil
}

// LockAll is for a transaction that refreshes several times, since locks must come in one order and in their final mode.
func (vs *Views) LockAll(ctx context.Context, b *projector.Batch) error {
	return postgres.Pipeline(ctx, b.Tx, each(vs.Stored(), func(v *View) postgres.Statement {
		lock := fold.Lock(v.sql, false)
		lock.Row = vs.timeLock(b)
		return lock
	})...)
}

func (vs *Views) timeLock(b *projector.Batch) rowFunc {
	return func(v [][]byte) {
		seconds := max(math.Float64frombits(binary.BigEndian.Uint64(v[0])), 0)
		metrics.LockWait.WithLabelValues(vs.name).Add(seconds)
		b.Waited += time.Duration(seconds * float64(time.Second))
	}
}

// A refresh is one view's part of one transaction.
type refresh struct {
	*View
	tx      pgx.Tx
	changed map[string]*fold.Changes
	careful bool
	culprit string
}

func (r *refresh) run(ctx context.Context, waited rowFunc) error {
	affected, truncated := r.affected()
	if !affected {
		return nil
	}
	// Keys are gathered before the lock is taken, so that others do not wait for that.
	var d *dirt
	if len(r.summaries) == 0 {
		d = r.dirtOf(r.changed)
	}
	// Two batches that each reach only roots that they have locked cannot reach the same row.
	lock := fold.Lock(r.sql, d != nil && d.own && !truncated)
	lock.Row = waited
	if err := postgres.Queue(ctx, r.tx, lock); err != nil {
		return err
	}
	if truncated {
		return r.Recompute(ctx, r.tx)
	}
	for _, s := range r.summaries {
		if err := r.summarize(ctx, s); err != nil {
			return err
		}
	}
	if d == nil {
		d = r.dirtOf(r.changed)
	}
	if err := postgres.Queue(ctx, r.tx, d.copies...); err != nil {
		return err
	}
	if err := postgres.Pipeline(ctx, r.tx, d.searches...); err != nil {
		return err
	}
	var jobs []job
	for _, group := range r.groups(d.keys) {
		jobs = append(jobs, keyedJob(r.relation, d.keySet, group.keys, nil, func(keys string) []string { return r.statements(keys, group.marks) }))
	}
	for _, f := range d.floods {
		jobs = append(jobs, f.job(r.relation, nil, func(keys string) []string { return r.statements(keys, f.marks) }))
	}
	return r.do(ctx, jobs...)
}

// Lock keeps other transactions from refreshing the view until tx ends.
func (v *View) Lock(ctx context.Context, tx pgx.Tx) error {
	return postgres.Pipeline(ctx, tx, fold.Lock(v.sql, false))
}

// affected reports whether the batch changed anything that the view reads, and whether it emptied such a table.
func (r *refresh) affected() (affected, truncated bool) {
	all := reads{r.query.root(): {}}
	for _, read := range append(slices.Clone(r.reads), r.members) {
		all.merge(read)
	}
	for _, s := range r.summaries {
		all.merge(s.allReads())
	}
	for s, columns := range all {
		if c := r.changed[s.sql]; c != nil && s.table != nil {
			truncated = truncated || c.Truncated
			affected = affected || truncated || slices.ContainsFunc(c.Rows, func(change fold.Change) bool { return touches(&change, columns) })
		}
	}
	return affected, truncated
}

func touches(change *fold.Change, columns bits.Set) bool {
	return change.Old == nil || change.New == nil || bits.And(change.Columns, columns) != bits.Set{}
}

func (s *summary) allReads() reads {
	all := s.reads()
	all.add(s.input.root())
	for _, k := range s.keys {
		all.merge(k.reads)
	}
	return all.closed(s.input.root())
}

type keyGroup struct {
	marks bits.Set
	keys  []markedKey
}

// groups sorts keys by the statement that they need. Rows that differ only in fields of their own
// root and joins share one, since such fields cost next to nothing; a child query may cost much.
func (t *stored) groups(keys []markedKey) (groups []*keyGroup) {
	costly := bits.Of(goneBit, newBit, memberBit)
	for i, r := range t.reads {
		for s := range r {
			if s.query != t.query {
				costly.Add(i)
			}
		}
	}
	slices.SortFunc(keys, func(a, b markedKey) int { return strings.Compare(a.tuple, b.tuple) })
	byMarks := map[bits.Set]*keyGroup{}
	for _, key := range keys {
		kind := bits.And(key.marks, costly)
		for bit := memberBit; bit >= goneBit; bit-- {
			if key.marks.Has(bit) {
				kind = bits.Of(bit)
			}
		}
		g := byMarks[kind]
		if g == nil {
			g = &keyGroup{}
			byMarks[kind], groups = g, append(groups, g)
		}
		g.marks, g.keys = bits.Or(g.marks, key.marks), append(g.keys, key)
	}
	return groups
}

func (t *stored) statements(keys string, marks bits.Set) []string {
	switch {
	case marks.Has(goneBit):
		return []string{deleteKeys(t.relation, keys)}
	case marks.Has(newBit):
		return []string{t.insert(keys)}
	case marks.Has(memberBit) && len(t.members) == 0:
		return []string{t.upsert(keys)}
	case marks.Has(memberBit):
		return []string{t.deleteLeavers(keys), t.upsert(keys)}
	}
	return []string{t.update(keys, each(marks.Members(), func(i int) *field { return t.fields[i] }))}
}

// summarize brings a summary up to date, and adds its changed groups to what has changed.
func (r *refresh) summarize(ctx context.Context, s *summary) error {
	groups, emptied := newKeySet(s.relation, s.key), map[int]bool{}
	changes := &fold.Changes{}
	collect := func(row [][]byte) {
		groups.mark(row, nil, bits.Set{})
		i := groups.index[string(groups.scratch)]
		if emptied[i] = row[len(row)-1][0] != 0; i == len(changes.Rows) {
			changes.Rows = append(changes.Rows, fold.Change{New: each(row, bytes.Clone)})
		}
	}
	jobs, err := r.summaryJobs(ctx, s, collect)
	if err != nil {
		return err
	}
	if err := r.do(ctx, jobs...); err != nil {
		return err
	}
	var empty []markedKey
	for i, key := range groups.keys {
		if emptied[i] {
			empty, changes.Rows[i] = append(empty, key), fold.Change{Old: changes.Rows[i].New}
		}
	}
	r.changed[s.sql] = changes
	return r.do(ctx, keyedJob(s.relation, groups, empty, nil, func(keys string) []string { return []string{deleteKeys(s.relation, keys)} }))
}

func (r *refresh) summaryJobs(ctx context.Context, s *summary, collect rowFunc) ([]job, error) {
	if s.parts == nil {
		return []job{s.imagesJob(r.changed[s.input.root().sql], collect)}, nil
	}
	d := s.parts.dirtOf(r.changed)
	err := postgres.Pipeline(ctx, r.tx, d.searches...)
	renew := func(keys string) []string {
		return []string{
			"WITH _parts AS (" + deleteKeys(s.parts.relation, keys) + " RETURNING _v.*) " + s.merge("SELECT -1 AS _sign, * FROM _parts"),
			"WITH _parts AS (" + s.parts.insert(keys) + " RETURNING _v.*) " + s.merge("SELECT 1 AS _sign, * FROM _parts"),
		}
	}
	jobs := []job{keyedJob(s.parts.relation, d.keySet, d.keys, collect, renew)}
	for _, f := range d.floods {
		jobs = append(jobs, f.job(s.parts.relation, collect, renew))
	}
	return jobs, err
}

// imagesJob takes the old rows of a batch out of a summary and puts the new ones in.
func (s *summary) imagesJob(changes *fold.Changes, collect rowFunc) job {
	if changes == nil {
		return job{}
	}
	root := s.input.root()
	columns := s.allReads()[root]
	rows := slices.DeleteFunc(slices.Clone(changes.Rows), func(change fold.Change) bool { return !touches(&change, columns) })
	images := func(n int) string { return fmt.Sprintf("unnest($%d::%s[])", n, root.sql) }
	return job{
		size: len(rows),
		statements: func(from, to int) []postgres.Statement {
			old, now := changes.Images(columns), changes.Images(columns)
			for _, change := range rows[from:to] {
				old.Add(change.Old)
				now.Add(change.New)
			}
			sql := s.merge(s.contributions(-1, images(1)) + " UNION ALL " + s.contributions(1, images(2)))
			return []postgres.Statement{{SQL: sql, Params: []postgres.Param{old.Param(), now.Param()}, Row: collect}}
		},
		describe: func(i int) string {
			key := newKeySet(root.relation, root.key)
			key.markMatches(&rows[i], root.key, bits.Set{})
			return fmt.Sprintf(", row (%s) of %s", key.describe(key.keys[0]), root.name)
		},
	}
}
