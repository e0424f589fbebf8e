package viewsql

import (
	"fmt"
	"slices"
	"strings"

	"github.com/viewfold/viewfold/internal/cell"
	"github.com/viewfold/viewfold/internal/postgres"
	"github.com/viewfold/viewfold/views/internal/bits"
	"github.com/viewfold/viewfold/views/internal/fold"
)

// Beside a bit for each field to compute again, a row's marks may say that its root is gone, that
// its root is new, or that it may have entered or left the view.
const (
	goneBit = bits.Size - 3 + iota
	newBit
	memberBit
)

// mostRoots is how many roots of one route are brought into memory. Past that, statements find them again themselves.
var mostRoots = 200_000

// A keySet holds distinct tuples of some columns, each with marks.
type keySet struct {
	columns []column
	index   map[string]int
	keys    []markedKey
	scratch []byte
}

type markedKey struct {
	tuple string
	marks bits.Set
}

func newKeySet(r *relation, columns []int) *keySet {
	return &keySet{columns: each(columns, func(i int) column { return r.columns[i] }), index: map[string]int{}}
}

// mark adds the tuple of the cells at the given places, or of all cells if places is nil.
func (s *keySet) mark(cells [][]byte, places []int, marks bits.Set) {
	s.scratch = s.scratch[:0]
	for n, c := range s.columns {
		if places != nil {
			n = places[n]
		}
		value := cells[n]
		if c.typ.cell != nil && value != nil {
			value = c.typ.cell.Key(value)
		}
		s.scratch = cell.Append(s.scratch, value)
	}
	if i, known := s.index[string(s.scratch)]; known {
		s.keys[i].marks = bits.Or(s.keys[i].marks, marks)
		return
	}
	tuple := string(s.scratch)
	s.index[tuple], s.keys = len(s.keys), append(s.keys, markedKey{tuple, marks})
}

// markMatches adds the old and the new values by which a change may match.
func (s *keySet) markMatches(change *fold.Change, places []int, marks bits.Set) {
	for _, cells := range [2][][]byte{change.Old, change.New} {
		if cells != nil && !slices.ContainsFunc(places, func(i int) bool { return cells[i] == nil }) {
			s.mark(cells, places, marks)
		}
	}
}

func (s *keySet) cells(key markedKey, visit func(n int, value []byte)) {
	rest := []byte(key.tuple)
	for n := range s.columns {
		var value []byte
		value, _, rest = cell.Next(rest)
		visit(n, value)
	}
}

func (s *keySet) params(keys []markedKey) []postgres.Param {
	arrays := each(s.columns, func(c column) *postgres.Array { return postgres.NewArray(c.typ.arrayOID, c.typ.oid) })
	for _, key := range keys {
		s.cells(key, func(n int, value []byte) { arrays[n].Add(value) })
	}
	return postgres.Params(arrays)
}

func (s *keySet) describe(key markedKey) string {
	var values []string
	s.cells(key, func(n int, value []byte) {
		switch typ := s.columns[n].typ.cell; {
		case value == nil:
			values = append(values, "NULL")
		case typ != nil:
			values = append(values, typ.Text(value))
		default:
			values = append(values, fmt.Sprintf("%x", value))
		}
	})
	return strings.Join(values, ", ")
}

// marker returns the marks that a change to a source's row calls for. Most changes are like the last.
func (t *stored) marker(s *source) func(*fold.Change) bits.Set {
	marksFor := func(hit func(bits.Set) bool) (marks bits.Set) {
		for i, r := range t.reads {
			if columns, reads := r[s]; reads && hit(columns) {
				marks.Add(i)
			}
		}
		if columns, reads := t.members[s]; reads && hit(columns) {
			marks.Add(memberBit)
		}
		return marks
	}
	whole := marksFor(func(bits.Set) bool { return true })
	var last, lastMarks bits.Set
	return func(change *fold.Change) bits.Set {
		if change.Old == nil || change.New == nil {
			return whole
		}
		if change.Columns != last {
			last = change.Columns
			lastMarks = marksFor(func(columns bits.Set) bool { return bits.And(columns, last) != bits.Set{} })
		}
		return lastMarks
	}
}

// dirt is the rows of a stored query that a batch may have changed.
type dirt struct {
	*keySet
	// searches find more of them. Each that finds too many to hold becomes a flood.
	searches []postgres.Statement
	floods   []*flood
	// copies bring joined columns into rows that are not among the keys.
	copies []postgres.Statement
	// own is set if the batch has written, and so has locked, the root of every one of them.
	own bool
}

// A flood is a route's own query as the source of keys.
type flood struct {
	postgres.Statement
	marks bits.Set
	found int
}

// dirtOf marks what can be marked at once, and prepares the searches for the rest.
func (t *stored) dirtOf(changed map[string]*fold.Changes) *dirt {
	root := t.query.root()
	d := &dirt{keySet: newKeySet(root.relation, root.key)}
	marker := t.marker(root)
	for _, change := range changesOf(changed, root) {
		switch {
		case change.New == nil:
			d.mark(change.Old, root.key, bits.Of(goneBit))
		case root.table == nil:
			d.mark(change.New, root.key, bits.Of(memberBit)) // a group, which may be new
		case change.Old == nil:
			d.mark(change.New, root.key, bits.Of(newBit))
		default:
			if marks := marker(&change); !marks.Empty() {
				d.mark(change.New, root.key, marks)
			}
		}
	}
	roots := len(d.keys)
	for _, r := range t.routes {
		d.follow(t, r, changesOf(changed, r.source))
	}
	d.own = len(d.keys) == roots && len(d.searches)+len(d.copies) == 0
	return d
}

func changesOf(changed map[string]*fold.Changes, s *source) []fold.Change {
	if changes := changed[s.sql]; changes != nil {
		return changes.Rows
	}
	return nil
}

func (d *dirt) follow(t *stored, r *route, changes []fold.Change) {
	marker, matched := t.marker(r.source), each(r.match, func(p pair) int { return p.column })
	values, f := newKeySet(r.relation, matched), &flood{}
	for i := range changes {
		switch marks := marker(&changes[i]); {
		case marks.Empty():
		case r.direct != nil:
			d.markMatches(&changes[i], r.direct, marks)
		default:
			values.markMatches(&changes[i], matched, marks)
			f.marks = bits.Or(f.marks, marks)
		}
	}
	if len(values.keys) == 0 {
		return
	}
	f.Statement = postgres.Statement{SQL: r.sql, Params: values.params(values.keys)}
	if r.copy != nil {
		d.copies = append(d.copies, postgres.Statement{SQL: r.copy(f.marks), Params: f.Params})
		return
	}
	d.searches = append(d.searches, postgres.Statement{
		SQL: fmt.Sprintf("%s LIMIT %d", r.sql, mostRoots), Params: f.Params,
		Row: func(key [][]byte) {
			d.mark(key, nil, f.marks)
			if f.found++; f.found == mostRoots {
				d.floods = append(d.floods, f)
			}
		},
	})
}
