package fold

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/viewfold/viewfold/internal/cell"
	"github.com/viewfold/viewfold/internal/postgres"
	"github.com/viewfold/viewfold/internal/sqltext"
	"github.com/viewfold/viewfold/projector"
	"github.com/viewfold/viewfold/views/internal/bits"
)

// Change is a row before and after a batch. Old is nil for a new row, and New for a deleted one.
type Change struct {
	Old, New [][]byte
	// Columns are those that differ, where there is both an Old and a New.
	Columns bits.Set
}

// Changes is what a batch did to one table.
type Changes struct {
	Table *Table
	Rows  []Change
	// Truncated is set if the table was emptied first. Rows does not list what that removed.
	Truncated bool

	rowType uint32
}

// Images collects rows of a table as one parameter: an array of its row type.
type Images struct {
	table   *Table
	array   *postgres.Array
	columns bits.Set
	scratch []byte
}

// Images starts a parameter whose rows hold the given columns, and NULL for the others.
func (c *Changes) Images(columns bits.Set) *Images {
	return &Images{table: c.Table, array: postgres.NewArray(0, c.rowType), columns: columns}
}

// Add appends a row, unless it is nil.
func (m *Images) Add(cells [][]byte) {
	if cells == nil {
		return
	}
	m.scratch = binary.BigEndian.AppendUint32(m.scratch[:0], uint32(len(cells)))
	for i, value := range cells {
		if !m.columns.Has(i) {
			value = nil
		}
		m.scratch = cell.Append(binary.BigEndian.AppendUint32(m.scratch, m.table.Columns[i].Type.OID()), value)
	}
	m.array.Add(m.scratch)
}

// Param returns the parameter, which the statement must cast to the table's array type.
func (m *Images) Param() postgres.Param { return m.array.Param() }

// store writes the rows that differ from what was read.
func (p *plan) store(ctx context.Context, b *projector.Batch) (changes []*Changes, err error) {
	var statements []postgres.Statement
	var added []newRows
	for _, s := range p.states {
		s.added.table, s.added.rowType = s.Table, s.rowType
		statements, added, changes = append(statements, s.writes...), append(added, s.added), append(changes, s.changes)
	}
	if err := postgres.Queue(ctx, b.Tx, statements...); err != nil {
		for _, s := range p.states {
			if postgres.Conflict(err) && len(s.writes) > 0 {
				s.contended.Store(true)
			}
		}
		return nil, err
	}
	if b.More {
		b.Held = added
		return changes, nil
	}
	for _, n := range added {
		if err := n.insert(ctx, b.Tx); err != nil {
			return nil, err
		}
	}
	return changes, nil
}

// compare finds the changed rows. With hold set, the changes leave out the new ones.
func (s *state) compare(hold bool) {
	changes := &Changes{Table: s.Table, Truncated: s.truncated, rowType: s.rowType}
	var places []*[2][]byte
	if s.added.rows = make([][][]byte, 0, len(s.rows)); hold {
		s.added.shorts = make([]uint64, 0, len(s.rows))
	} else {
		changes.Rows, places = make([]Change, 0, len(s.rows)), make([]*[2][]byte, 0, len(s.rows))
	}
	for _, r := range s.rows {
		if s.version >= 0 && r.own && r.now != nil {
			s.packStamps(r)
		}
		change := Change{Old: r.old, New: r.now}
		for i := range min(len(r.old), len(r.now)) {
			if !bytes.Equal(r.old[i], r.now[i]) || (r.old[i] == nil) != (r.now[i] == nil) {
				change.Columns.Add(i)
			}
		}
		if r.old == nil && r.now != nil {
			if s.added.rows = append(s.added.rows, r.now); hold {
				s.added.shorts = append(s.added.shorts, short(r.key))
				continue
			}
		}
		if !change.Columns.Empty() || (r.old == nil) != (r.now == nil) {
			changes.Rows, places = append(changes.Rows, change), append(places, r.place)
		}
	}
	if 2*len(s.added.rows) < len(s.rows) {
		s.mergesLeft.Store(mergedBatches)
	}
	s.changes, s.writes = changes, append(s.rewrites(changes, places), s.writeFloors()...)
}

// rewrites deletes and updates rows by their place, which spares a second walk down the index.
func (s *state) rewrites(changes *Changes, places []*[2][]byte) (statements []postgres.Statement) {
	if s.truncated {
		return []postgres.Statement{{SQL: "DELETE FROM " + s.SQL}}
	}
	var columns bits.Set
	for i := range changes.Rows {
		columns = bits.Or(columns, changes.Rows[i].Columns)
	}
	deleted, updated, images := newRowVersions(), newRowVersions(), changes.Images(columns)
	for i := range changes.Rows {
		if change := &changes.Rows[i]; change.New == nil {
			deleted.add(places[i])
		} else if change.Old != nil {
			updated.add(places[i])
			images.Add(change.New)
		}
	}
	if deleted.ctids.Len() > 0 {
		statements = append(statements, at(deleted, "DELETE FROM "+s.SQL+" t USING unnest($1, $2)"))
	}
	if updated.ctids.Len() > 0 {
		assignments := sqltext.Join(columns.Members(), ", ", func(i int) string { return fmt.Sprintf("%s = r.%[1]s", sqltext.Name(s.Columns[i].Name)) })
		statements = append(statements, at(updated,
			fmt.Sprintf("UPDATE %[1]s t SET %[2]s FROM ROWS FROM (unnest($1), unnest($2), unnest($3::%[1]s[]))", s.SQL, assignments), images.Param()))
	}
	return statements
}

// rowVersions names stored rows. A place alone could since have gone to another row.
type rowVersions struct{ ctids, xmins *postgres.Array }

func newRowVersions() rowVersions {
	return rowVersions{postgres.NewArray(pgtype.TIDArrayOID, pgtype.TIDOID), postgres.NewArray(pgtype.XIDArrayOID, pgtype.XIDOID)}
}

func (v rowVersions) add(place *[2][]byte) {
	v.ctids.Add(place[0])
	v.xmins.Add(place[1])
}

// at ends a statement that writes some rows, and has it fail unless all are still as they were read.
func at(rows rowVersions, sql string, more ...postgres.Param) postgres.Statement {
	return postgres.Statement{
		SQL:    sql + " r (_place, _xmin) WHERE t.ctid = r._place AND t.xmin = r._xmin",
		Params: append([]postgres.Param{rows.ctids.Param(), rows.xmins.Param()}, more...),
		Done: func(written int64) error {
			if written != int64(rows.ctids.Len()) {
				return postgres.ErrRace
			}
			return nil
		},
	}
}

func (s *state) writeFloors() (statements []postgres.Statement) {
	if s.truncated && s.floors != "" {
		statements = append(statements, postgres.Statement{SQL: "DELETE FROM " + s.floors})
	}
	keys, stamps := postgres.NewArray(pgtype.ByteaArrayOID, pgtype.ByteaOID), postgres.NewArray(pgtype.ByteaArrayOID, pgtype.ByteaOID)
	for key, f := range s.floor {
		if f.changed {
			keys.Add([]byte(key))
			stamps.Add(f.stamp)
		}
	}
	if keys.Len() == 0 {
		return statements
	}
	return append(statements, postgres.Statement{
		SQL:    "INSERT INTO " + s.floors + " SELECT * FROM unnest($1, $2) ON CONFLICT (key) DO UPDATE SET stamp = excluded.stamp",
		Params: []postgres.Param{keys.Param(), stamps.Param()},
	})
}
