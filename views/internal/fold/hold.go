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
	// shorts are those of the rows' keys.
	shorts []uint64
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
			n.rows = p.states[i].adopt(n)
		}
		left <- n
	}
	return inserting.Wait
}

// adopt returns the rows that it leaves.
func (s *state) adopt(n newRows) [][][]byte {
	// Both lists are nearly in order, so most rows are told apart without a look at their cells.
	next, left := make([]int, len(s.readKeys)), n.rows[:0]
	for i, cells := range n.rows {
		wanted := false
		for shape, keys := range s.readKeys {
			if by := s.shapes[shape]; len(keys) > 0 && !wanted && (by.columns[0] != s.Key[0] || seek(keys, &next[shape], n.shorts[i])) {
				_, wanted = slices.BinarySearchFunc(keys, s.keyOf(by, cells), compareKeys)
			}
		}
		if wanted {
			s.restore(cells)
		} else {
			left = append(left, cells)
		}
	}
	return left
}

// seek moves a place in sorted keys to a short, and reports whether a key has it.
func seek(keys [][]byte, at *int, want uint64) bool {
	if *at > 0 && short(keys[*at-1]) >= want {
		*at, _ = slices.BinarySearchFunc(keys, want, func(key []byte, want uint64) int { return cmp.Compare(short(key), want) })
	}
	for *at < len(keys) && short(keys[*at]) < want {
		*at++
	}
	return *at < len(keys) && short(keys[*at]) == want
}

// compareKeys is the order that state.sorted gives.
func compareKeys(a, b []byte) int {
	if order := cmp.Compare(short(a), short(b)); order != 0 {
		return order
	}
	return bytes.Compare(a, b)
}
