package fold

import (
	"fmt"

	"github.com/viewfold/viewfold/internal/postgres"
	"github.com/viewfold/viewfold/internal/sqltext"
	"github.com/viewfold/viewfold/views/internal/bits"
)

// Where each record is a whole row and no view asks what it was before, a batch need not read the
// table. To merge the rows in costs a third less if they are stored, but twice as much as COPY if
// they are new. So after a batch that found most of its rows, the next mergedBatches merge theirs.
const mergedBatches = 15

// merges reports whether the batch in hand leaves the table unread.
func (t *Table) merges() bool {
	return t.Unwatched && t.lastOpWins() && t.mergesLeft.Load() > 0 && t.mergesLeft.Add(-1) >= 0
}

// merge is compare for a table that was not read. Each of its rows was written or deleted.
func (s *state) merge() {
	s.changes = &Changes{Table: s.Table, Truncated: s.truncated, rowType: s.rowType}
	s.writes = s.rewrites(s.changes, nil)
	deleted, written := s.changes.Images(bits.Of(s.Key...)), s.changes.Images(bits.All)
	for _, r := range s.rows {
		if written.Add(r.now); r.now == nil {
			s.open(s.shapes[0], r.key)
			deleted.Add(s.cells)
		}
	}
	given := "unnest($1::" + s.SQL + "[]) r"
	found := sqltext.Join(s.Key, " AND ", func(i int) string {
		return Found("t."+sqltext.Name(s.Columns[i].Name), "r."+sqltext.Name(s.Columns[i].Name))
	})
	if deleted.array.Len() > 0 {
		s.writes = append(s.writes, postgres.Statement{
			SQL: fmt.Sprintf("DELETE FROM %s t USING %s WHERE %s", s.SQL, given, found), Params: []postgres.Param{deleted.Param()},
		})
	}
	if written.array.Len() > 0 {
		names := sqltext.Join(s.Columns, ", ", func(c Column) string { return sqltext.Name(c.Name) })
		s.writes = append(s.writes, postgres.Statement{
			SQL: fmt.Sprintf("MERGE INTO %s t USING %s ON %s WHEN MATCHED AND record_image_ne(t.*, r.*) THEN UPDATE SET (%s) = ROW(r.*) "+
				"WHEN NOT MATCHED THEN INSERT VALUES (r.*)", s.SQL, given, found, names),
			Params: []postgres.Param{written.Param()},
		})
	}
}
