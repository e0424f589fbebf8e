package fold

import (
	"errors"
	"fmt"

	"github.com/viewfold/viewfold/internal/cell"
	"github.com/viewfold/viewfold/internal/postgres"
	"github.com/viewfold/viewfold/projector"
)

// A row is one key of a table: as it is stored, and as the batch has it so far. Either may be nil.
type row struct {
	key      []byte
	old, now [][]byte
	// place is the stored row's ctid and xmin.
	place  *[2][]byte
	stamps [][]byte
	// own is set once now no longer shares old's cells.
	own bool
}

// A state is the part of one table that a batch touches.
type state struct {
	*Table
	ops int
	// mentions holds, for each shape, its uses by the ops. Their keys stand in keys.
	mentions [][]mention
	keys     []byte
	// readKeys holds, for each shape, the keys that reads ask for, in order, and written tells under which of them an op writes.
	readKeys [][][]byte
	written  [][]bool
	reads    []postgres.Statement
	// rows starts with those that the ops name, in the order of their shorts. The rest are in unnamed too.
	rows    []*row
	shorts  []uint64
	unnamed map[string]*row
	// groups holds, for each shape, the rows under the keys to delete by.
	groups []map[string][]*row
	floor  map[string]*floor
	// away holds keys whose stored rows were not read. A delete marks its key there.
	away map[string]bool

	// unread is set if the rows are merged into the table.
	unread    bool
	truncated bool
	rowType   uint32

	// The fold ends in changes, new rows and the statements for all others, or in the failure of an event.
	changes  *Changes
	added    newRows
	writes   []postgres.Statement
	failure  error
	failedAt int

	// cells holds the key of the op in hand, by column.
	cells    [][]byte
	key      []byte
	rowSlab  []row
	cellSlab [][]byte
	byteSlab []byte
}

func newState(t *Table) *state {
	return &state{
		Table: t, unnamed: map[string]*row{}, floor: map[string]*floor{}, cells: make([][]byte, len(t.Columns)),
		mentions: make([][]mention, len(t.shapes)), groups: make([]map[string][]*row, len(t.shapes)),
	}
}

// open reads the key that starts a tuple into s.cells, and returns the rest.
func (s *state) open(by *shape, tuple []byte) []byte {
	for _, i := range by.columns {
		s.cells[i], _, tuple = cell.Next(tuple)
	}
	return tuple
}

// keyOf returns a tuple that is equal for cells that PostgreSQL holds equal. The next call reuses it.
func (s *state) keyOf(by *shape, cells [][]byte) []byte {
	s.key = s.key[:0]
	for _, i := range by.columns {
		s.key = cell.Append(s.key, s.Columns[i].Type.Key(cells[i]))
	}
	return s.key
}

// apply is the meaning of an op, which is the nth of its record. If it writes, it writes r.
func (s *state) apply(o op, r *row, record *projector.Record, n int) error {
	if o.verb == truncate {
		s.truncate()
		return nil
	}
	rest := s.open(o.shape, o.tuple)
	var version, stamp []byte
	if s.version >= 0 {
		version, _, rest = cell.Next(rest)
		if version != nil {
			stamp = s.stamp(version, record, n)
		} else if o.verb == write || s.History {
			return fmt.Errorf("the version, %s, is NULL", s.Columns[s.version].Name)
		}
	}
	if o.verb == remove {
		s.remove(o.shape, stamp)
		return nil
	}
	if s.floors != "" && s.belowFloor(stamp) {
		return nil
	}
	stored := r.now != nil
	s.claim(r)
	if latest := s.wins(r, s.version, stamp); latest {
		for _, i := range s.Key {
			r.now[i] = s.cells[i]
		}
		if s.version >= 0 {
			r.now[s.version] = version
		}
	} else if !s.History {
		return nil
	}
	for _, to := range o.assign {
		var value []byte
		var unavailable bool
		var err error
		switch value, unavailable, rest = cell.Next(rest); {
		case unavailable && !stored:
			err = errUnavailable
		case unavailable, value == nil && (o.skipNulls || to.mode != set):
		case to.mode != set:
			r.now[to.column], err = s.sum(to, r.now[to.column], value)
		case !s.History || s.wins(r, to.column, stamp):
			r.now[to.column] = value
		}
		if err != nil {
			return fmt.Errorf("column %s: %w", s.Columns[to.column].Name, err)
		}
	}
	return nil
}

var errUnavailable = errors.New("Debezium left the value out as unchanged, but no earlier value is stored; " + //nolint:staticcheck // a name
	"take a new snapshot, or set REPLICA IDENTITY FULL on the source table")

// claim makes a row exist, with cells that may be written.
func (s *state) claim(r *row) {
	if r.own && r.now != nil {
		return
	}
	cells := take(&s.cellSlab, len(s.Columns))
	if copy(cells, r.now); r.now == nil {
		for i := range cells {
			cells[i] = s.Columns[i].initial
		}
		r.stamps = s.newStamps()
	}
	r.now, r.own = cells, true
}

func (s *state) sum(to assignment, total, value []byte) (_ []byte, err error) {
	typ := s.Columns[to.column].Type
	if to.mode == subtract {
		if value, err = typ.Negate(value); err != nil {
			return nil, err
		}
	}
	if total == nil {
		return value, nil
	}
	return typ.Add(total, value)
}

func (s *state) remove(by *shape, stamp []byte) {
	key := s.keyOf(by, s.cells)
	if _, away := s.away[string(key)]; away {
		s.away[string(key)] = true
	}
	rows := s.groups[by.number][string(key)]
	if by.number == 0 {
		rows = []*row{s.find(s.cells)}
	}
	if s.version >= 0 {
		s.removeOlder(by, rows, stamp)
		return
	}
	for _, r := range rows {
		r.now = nil
	}
}

func (s *state) truncate() {
	s.truncated = true
	for _, r := range s.rows {
		r.old, r.now = nil, nil
	}
	for _, f := range s.floor {
		*f = floor{}
	}
}
