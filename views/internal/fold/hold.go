package fold

import (
	"bytes"
	"cmp"
	"context"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/viewfold/viewfold/internal/postgres"
)

// newRows are rows that a table does not have yet.
//
// Where a transaction has several batches, each holds its new rows back for the next. A row's later
// events mostly come soon, and so it is written once. The rest are written while the next batch is folded.
type newRows struct {
	table *Table
	rows  [][][]byte
}

func insert(ctx context.Context, tx pgx.Tx, all []newRows) error {
	for _, n := range all {
		if err := postgres.Copy(ctx, tx, n.table.SQL, len(n.rows), func(i int) [][]byte { return n.rows[i] }); err != nil {
			return err
		}
	}
	return nil
}

// adopt takes over the held rows that the plan would have read had they been stored, and leaves the others.
func (p *plan) adopt(held []newRows) {
	for i := range held {
		for _, s := range p.states {
			if s.Table == held[i].table {
				held[i].rows = slices.DeleteFunc(held[i].rows, s.adopt)
			}
		}
	}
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
