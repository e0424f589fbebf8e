package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"
)

const (
	pageRows    = 20
	largestPage = 1000
	pageQuery   = `query ($first: Int, $after: String) {
		orders(orderBy: [{placedAt: DESC}], first: $first, after: $after) { nodes ` + orderFields + ` pageInfo { endCursor } } }`
)

type orderPage struct {
	Orders struct {
		Nodes    []struct{ ID string }
		PageInfo struct{ EndCursor string }
	}
}

func pageRequest(first int, after any) request {
	return request{pageQuery, map[string]any{"first": first, "after": after}}
}

func (t *trial) page(ctx context.Context) error {
	_, _, address, err := t.serveShop(ctx, t.size)
	if err != nil {
		return err
	}
	orders, err := selectOne[int](ctx, t, "postgres", "SELECT count(*) FROM shop.orders")
	if err != nil {
		return err
	}
	last := orders / pageRows
	var targets []target
	for _, number := range []int{1, last} {
		r, err := t.findPage(ctx, address, number)
		if err != nil {
			return err
		}
		targets = append(targets, target{address, []request{r}})
	}
	rates, err := t.compare(ctx, 1, targets...)
	if err != nil {
		return err
	}
	fmt.Println("Both pages hold the orders that OFFSET gives. One connection.")
	table("page\tms/request\tcost", fmt.Sprintf("1\t%.3f\t1.00x", 1000/rates[0]), fmt.Sprintf("%d\t%.3f\t%.2fx", last, 1000/rates[1], rates[0]/rates[1]))
	return nil
}

// findPage follows cursors to a page, and checks it against plain SQL.
func (t *trial) findPage(ctx context.Context, address string, number int) (request, error) {
	var after any
	before := (number - 1) * pageRows
	for left := before; left > 0; left -= largestPage {
		page, err := ask[orderPage](ctx, address, pageRequest(min(left, largestPage), after))
		if err != nil {
			return request{}, err
		}
		after = page.Orders.PageInfo.EndCursor
	}
	r := pageRequest(pageRows, after)
	page, err := ask[orderPage](ctx, address, r)
	if err != nil {
		return r, err
	}
	want, err := selectAll(ctx, t, "postgres", "SELECT id::text FROM shop.orders ORDER BY placed_at DESC OFFSET $1 LIMIT $2",
		pgx.RowToStructByName[struct{ ID string }], before, pageRows)
	if err == nil && !slices.Equal(page.Orders.Nodes, want) {
		return r, fmt.Errorf("page %d holds %v, and by OFFSET %v", number, page.Orders.Nodes, want)
	}
	return r, err
}
