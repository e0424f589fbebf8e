package fold

import (
	"bytes"
	"cmp"
	"context"
	"slices"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/viewfold/viewfold/internal/postgres"
	"github.com/viewfold/viewfold/views/internal/bits"
)

// newRows are rows that a table does not have yet.
//
// Where a transaction has several batches, each holds its new rows back for the next. A row's later
// events mostly come soon, and so it is written once. The rest are written while the next batch is folded.
type newRows struct {
	table   *Table
	rowType uint32
	rows    [][][]byte
}

func (n newRows) insert(ctx context.Context, tx pgx.Tx) error {
	if postgres.Brief(tx) && len(n.rows) > 0 {
		images := (&Changes{Table: n.table, rowType: n.rowType}).Images(bits.All)
		for _, cells := range n.rows {
			images.Add(cells)
		}
		return postgres.Queue(ctx, tx, postgres.Statement{
			SQL: "INSERT INTO " + n.table.SQL + " SELECT * FROM unnest($1::" + n.table.SQL + "[])", Params: []postgres.Param{images.Param()},
		})
	}
	return postgres.Copy(ctx, tx, n.table.SQL, len(n.rows), func(i int) [][]byte { return n.rows[i] })
}

// settle takes over the held rows that the plan would have read had they been stored, and starts
// to insert the others. The connection is busy until wait returns.
func (p *plan) settle(ctx context.Context, tx pgx.Tx, held []newRows) (wait func() error) {
	var inserting errgroup.Group
	left := make(chan newRows, len(held))
	defer close(left)
	inserting.Go(func() error {
		for n := range left {
			if err := n.insert(ctx, tx); err != nil {
				return err
			}
		}
		return nil
	})
	slices.SortFunc(held, func(a, b newRows) int { return len(a.rows) - len(b.rows) }) // so that PostgreSQL has work soon
	for _, n := range held {
		if i := slices.IndexFunc(p.states, func(s *state) bool { return s.Table == n.table }); i >= 0 {
			n.rows = slices.DeleteFunc(n.rows, p.states[i].adopt)
		}
		left <- n
	}
	return inserting.Wait
}

func (s *state) adopt(cells [][]byte) bool {
	for n, keys := range s.readKeys {
		if len(keys) == 0 {
			continue
		}
		if _, found := slices.BinarySearchFunc(keys, s.keyOf(s.shapes[n], cells), compareKeys); found {
			s.restore(cells)
			return true
		}
	}
	return false
}

// compareKeys is the order that state.sorted gives.
func compareKeys(a, b []byte) int {
	if order := cmp.Compare(short(a), short(b)); order != 0 {
		return order
	}
	return bytes.Compare(a, b)
}
