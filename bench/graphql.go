package main

import (
	"context"
	"fmt"
	"os/exec"
	"reflect"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/viewfold/viewfold/examples/shop"
)

const (
	connections = 16
	orderFields = `{ id status customerName total items { sku productName quantity unitPrice } }`
)

// A question is asked in each server's words. Aliases make the answers alike.
type question struct {
	name, viewfold, postGraphile string
	// ids selects the values of the variable $id.
	ids string
}

var questions = []question{
	{
		"one order",
		`query ($id: BigInt!) { order(id: $id) ` + orderFields + ` }`,
		`query ($id: BigInt!) { order: orderByRowId(rowId: $id) ` + orderFields + ` }`,
		`SELECT id::text FROM shop.orders ORDER BY md5(id::text) LIMIT 200`,
	},
	{
		"a page of 20 with items",
		`{ orders(first: 20) { nodes ` + orderFields + ` } }`,
		`{ orders: allOrders(first: 20) { nodes ` + orderFields + ` } }`,
		`SELECT ''`,
	},
	{
		"a customer's latest 20 with items",
		`query ($id: BigInt!) { orders(where: {customerId: {eq: $id}}, orderBy: [{placedAt: DESC}], first: 20) { nodes ` + orderFields + ` } }`,
		`query ($id: BigInt!) { orders: allOrders(condition: {customerId: $id}, orderBy: PLACED_AT_DESC, first: 20) { nodes ` + orderFields + ` } }`,
		`SELECT customer_id::text FROM shop.orders GROUP BY customer_id ORDER BY count(*) < 20, md5(customer_id::text) LIMIT 200`,
	},
}

func (t *trial) graphQL(ctx context.Context) error {
	if err := installPostGraphile(ctx); err != nil {
		return err
	}
	_, _, viewfold, err := t.serveShop(ctx, t.size)
	if err != nil {
		return err
	}
	postGraphile, err := t.servePostGraphile(ctx)
	if err != nil {
		return err
	}
	rows := []string{"requests/s\tViewfold\tPostGraphile\tratio"}
	for _, q := range questions {
		ours, theirs := target{address: viewfold}, target{address: postGraphile}
		ids, err := selectAll(ctx, t, "postgres", q.ids, pgx.RowTo[string])
		if err != nil {
			return err
		}
		for _, id := range ids {
			variables := map[string]any{"id": id}
			ours.requests = append(ours.requests, request{q.viewfold, variables})
			theirs.requests = append(theirs.requests, request{strings.Replace(q.postGraphile, "{ id ", "{ id: rowId ", 1), variables})
		}
		if err := sameAnswers(ctx, ours, theirs); err != nil {
			return fmt.Errorf("%s: %w", q.name, err)
		}
		rates, err := t.compare(ctx, connections, ours, theirs)
		if err != nil {
			return err
		}
		rows = append(rows, fmt.Sprintf("%s\t%.0f\t%.0f\t%.2fx", q.name, rates[0], rates[1], rates[0]/rates[1]))
	}
	fmt.Printf("Both gave the same answer to each request. %d connections.\n", connections)
	table(rows...)
	return nil
}

func sameAnswers(ctx context.Context, ours, theirs target) error {
	for i := range ours.requests {
		a, err := ask[any](ctx, ours.address, ours.requests[i])
		if err != nil {
			return fmt.Errorf("from Viewfold: %w", err)
		}
		b, err := ask[any](ctx, theirs.address, theirs.requests[i])
		if err != nil {
			return fmt.Errorf("from PostGraphile: %w", err)
		}
		if !reflect.DeepEqual(a, b) || !strings.Contains(fmt.Sprint(a), "productName") {
			return fmt.Errorf("the answers differ or are empty:\n%v\n%v", a, b)
		}
	}
	return nil
}

// serveShop builds the shop from some events, and starts the query API at an address.
func (t *trial) serveShop(ctx context.Context, events int) (traffic *shop.Traffic, definition, address string, err error) {
	if traffic, definition, err = t.openShop(ctx); err != nil {
		return nil, "", "", err
	}
	if err := traffic.Send(ctx, t.kafka, max(events, warmEvents)); err != nil {
		return nil, "", "", err
	}
	if err := t.build(ctx, definition); err != nil {
		return nil, "", "", err
	}
	address, err = t.listening(ctx, "query-api")
	return traffic, definition, address, err
}

// build makes a definition live, and leaves PostgreSQL no work to do in the background.
func (t *trial) build(ctx context.Context, definition string) error {
	if _, err := t.measure(ctx, "postgres", t.catchUp(definition)); err != nil {
		return err
	}
	return t.admin(ctx, "VACUUM ANALYZE", "CHECKPOINT")
}

func installPostGraphile(ctx context.Context) error {
	version, _ := exec.CommandContext(ctx, "node", "--print", "parseInt(process.versions.node).toString()").Output() // No Node.js is version 0.
	if major, _ := strconv.Atoi(strings.TrimSpace(string(version))); major < 22 {
		return fmt.Errorf("PostGraphile needs Node.js 22 or later on the PATH, and there is version %d", major)
	}
	install := exec.CommandContext(ctx, "npm", "install", "--prefix", "postgraphile", "--no-package-lock", "--no-audit", "--no-fund", "--ignore-scripts")
	if output, err := install.CombinedOutput(); err != nil {
		return fmt.Errorf("install PostGraphile: %w\n%s", err, output)
	}
	return nil
}

// servePostGraphile points it at the very table that the query API reads, with its key and indexes.
func (t *trial) servePostGraphile(ctx context.Context) (string, error) {
	schema, err := selectOne[string](ctx, t, "postgres", "SELECT schema_name FROM viewfold.versions")
	if err != nil {
		return "", err
	}
	// The table's key is a unique index, which PostGraphile must be told of.
	if err := t.admin(ctx, "COMMENT ON TABLE "+schema+`.v_orders IS E'@name orders\n@primaryKey id'`); err != nil {
		return "", err
	}
	return t.serve(ctx, func(host, port string) []string {
		return []string{
			"NODE_ENV=production", "GRAPHILE_ENV=production", "postgraphile/node_modules/.bin/postgraphile", "--preset", "postgraphile/presets/amber",
			"--connection", t.postgres.URL("postgres"), "--schema", schema, "--host", host, "--port", port,
		}
	})
}
