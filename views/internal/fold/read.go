package fold

import (
	"context"
	"encoding/binary"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/viewfold/viewfold/internal/cell"
	"github.com/viewfold/viewfold/internal/postgres"
	"github.com/viewfold/viewfold/internal/sqltext"
	"github.com/viewfold/viewfold/projector"
)

// ByIndex makes the rest of a transaction look rows up through indexes. A batch touches a sliver
// of each table, but statistics lag far behind tables that start empty, and a scan that they
// suggest would make every batch cost as much as the table is large.
var ByIndex = postgres.Statement{SQL: `SELECT set_config('enable_' || method, 'off', true)
	FROM unnest('{seqscan,bitmapscan,hashjoin,mergejoin,memoize,material}'::text[]) method`}

// Found says that a column has a value from an earlier FROM item, in a form that only a look-up in
// an index serves. A plain join might, on a stale estimate, walk the whole of an index for its order.
func Found(column, value string) string { return column + " = ANY(ARRAY[" + value + "])" }

// lockSlot stands in a read for its locking clause.
const lockSlot = " /* lock */"

// read fetches the stored rows that the batch touches. Two workers that both find a key missing meet at its index.
//
// A lock costs as much as the read, and most rows are fed by one partition. So a large batch takes
// none until its table has seen a race. Locks are taken in one order by all workers.
func read(ctx context.Context, b *projector.Batch, states []*state) error {
	statements := []postgres.Statement{ByIndex}
	for _, s := range states {
		lock := " FOR UPDATE OF t"
		if b.Loading || !postgres.Brief(b.Tx) && !s.contended.Load() {
			lock = ""
		}
		statements = append(statements, postgres.Statement{
			SQL: "SELECT " + sqltext.Literal(s.SQL) + "::regtype",
			Row: func(v [][]byte) { s.rowType = binary.BigEndian.Uint32(v[0]) },
		})
		if s.floors != "" {
			// A delete must stop writes to rows that do not exist yet, which no row lock can.
			statements = append(statements, Lock(s.floors, false), s.readFloors())
		}
		if s.unread = !b.Loading && s.merges(); s.unread {
			continue
		}
		for _, read := range s.reads {
			read.SQL = strings.Replace(read.SQL, lockSlot, lock, 1)
			statements = append(statements, read)
		}
	}
	return postgres.Pipeline(ctx, b.Tx, statements...)
}

// Lock takes a lock, until the transaction ends, that stands for a relation but blocks none of its readers.
// Its result is the seconds that it waited.
func Lock(relation string, shared bool) postgres.Statement {
	function := "pg_advisory_xact_lock"
	if shared {
		function += "_shared"
	}
	return postgres.Statement{SQL: "SELECT date_part('epoch', clock_timestamp() - statement_timestamp()) FROM " +
		function + "(hashtext('viewfold.relation'), " + sqltext.Literal(relation) + "::regclass::oid::integer)"}
}

// keyParams returns an array for each column of some keys.
func (t *Table) keyParams(by *shape, keys [][]byte) []postgres.Param {
	arrays := make([]*postgres.Array, len(by.columns))
	for n, i := range by.columns {
		arrays[n] = postgres.NewArray(t.Columns[i].Type.ArrayOID(), t.Columns[i].Type.OID())
	}
	for _, rest := range keys {
		for _, array := range arrays {
			var value []byte
			value, _, rest = cell.Next(rest)
			array.Add(value)
		}
	}
	return postgres.Params(arrays)
}

func (s *state) readRows(by *shape, keys [][]byte) postgres.Statement {
	read := postgres.Statement{Params: s.keyParams(by, keys), Row: s.load}
	if names := s.Names(by.columns); len(by.columns) == 1 {
		// The first subquery hides the array from the planner, which would estimate each of its
		// elements. The second spares a walk down the index for each new key, where keys grow.
		read.SQL = fmt.Sprintf("SELECT t.ctid, t.xmin, t.* FROM %s t WHERE %s = ANY((SELECT $1)::%s[]) AND %[2]s <= (SELECT %[2]s FROM %[1]s ORDER BY 1 DESC LIMIT 1)%[4]s",
			s.SQL, names, s.Columns[by.columns[0]].Type, lockSlot)
	} else {
		given := sqltext.Join(by.columns, ", ", func(i int) string { return "k." + sqltext.Name(s.Columns[i].Name) })
		read.SQL = fmt.Sprintf("SELECT t.* FROM unnest(%s) k (%s), LATERAL (SELECT t.ctid, t.xmin, t.* FROM %s t WHERE (%[2]s) = (%[4]s) OFFSET 0%s) t",
			postgres.Placeholders(len(by.columns)), names, s.SQL, given, lockSlot)
	}
	return read
}

func (s *state) load(values [][]byte) {
	cells := take(&s.cellSlab, len(values))
	for i, value := range values {
		cells[i] = s.keep(value)
	}
	r := s.restore(cells[2:])
	r.place, r.old = (*[2][]byte)(cells), r.now
}

// restore gives a row the cells that an earlier batch left it with.
func (s *state) restore(cells [][]byte) *row {
	r := s.find(cells)
	if r.now = cells; s.version >= 0 {
		s.unpackStamps(r)
	}
	return r
}

// keep copies a value out of the connection's buffer.
func (s *state) keep(value []byte) []byte {
	if value == nil {
		return nil
	}
	return append(take(&s.byteSlab, len(value))[:0], value...)
}

func (s *state) readFloors() postgres.Statement {
	keys := postgres.NewArray(pgtype.ByteaArrayOID, pgtype.ByteaOID)
	for key := range s.floor {
		keys.Add([]byte(key))
	}
	return postgres.Statement{
		SQL: "SELECT key, stamp FROM " + s.floors + " WHERE key = ANY($1)", Params: []postgres.Param{keys.Param()},
		Row: func(v [][]byte) { s.floor[string(v[0])].stamp = s.keep(v[1]) },
	}
}
