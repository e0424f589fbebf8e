package main

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"reflect"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/viewfold/viewfold/examples/shop"
)

const (
	connections     = 16
	writesPerSecond = 2000
	itemFields      = ` { sku productName quantity unitPrice }`
	orderFields     = `{ id status customerName total items` + itemFields + ` }`
)

// asJSON copies the view into the form that spares PostGraphile the most work: items that are JSON already.
var asJSON = []string{
	`CREATE TABLE orders AS SELECT id, status, placed_at, refunded, customer_id, customer_name, total,
		(SELECT jsonb_agg(jsonb_build_object('sku', i -> 'sku', 'productName', i -> 'product_name', 'quantity', i -> 'quantity', 'unitPrice', i ->> 'unit_price'))
		 FROM jsonb_array_elements(items) i) AS items
	FROM shop.orders`,
	`ALTER TABLE orders ADD PRIMARY KEY (id)`, `CREATE INDEX ON orders (customer_id, id)`, `CREATE INDEX ON orders (placed_at, id)`,
	`VACUUM ANALYZE orders`,
}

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
	traffic, definition, viewfold, err := t.serveShop(ctx, t.size)
	if err != nil {
		return err
	}
	onView, onJSON, err := t.servePostGraphiles(ctx)
	if err != nil {
		return err
	}
	var targets [][]target
	for _, q := range questions {
		ids, err := selectAll(ctx, t, "postgres", q.ids, pgx.RowTo[string])
		if err != nil {
			return err
		}
		theirs := strings.Replace(q.postGraphile, "{ id ", "{ id: rowId ", 1)
		targets = append(targets, []target{
			withIDs(viewfold, q.viewfold, ids), withIDs(onView, theirs, ids), withIDs(onJSON, strings.Replace(theirs, itemFields, "", 1), ids),
		})
	}
	fmt.Printf("%d connections. All give the same answer to each request, or there is no figure.\n", connections)
	if err := t.askAll(ctx, targets, "at rest", func() error { return nil }); err != nil {
		return err
	}

	// No one writes to the jsonb copy, so it sits this out.
	for i := range targets {
		targets[i] = targets[i][:2]
	}
	if _, err := t.listening(ctx, "projector", "run", "--views", definition); err != nil {
		return err
	}
	streaming, stop := context.WithCancel(ctx)
	defer stop()
	var writes errgroup.Group
	writes.Go(func() error { return traffic.Stream(streaming, t.kafka, writesPerSecond) })
	return t.askAll(ctx, targets, fmt.Sprintf("under %d events/s", writesPerSecond), func() error {
		stop()
		return errors.Join(writes.Wait(), t.awaitWorker(ctx, shop.Topics(t.prefix)))
	})
}

// askAll prints each question's rates, if the answers are equal once rest has returned.
func (t *trial) askAll(ctx context.Context, targets [][]target, title string, rest func() error) error {
	columns := []string{"requests/s, " + title + "\tViewfold", "PostGraphile, same table\tratio", "PostGraphile, items as jsonb\tratio"}
	rows := []string{strings.Join(columns[:len(targets[0])], "\t")}
	for i, q := range questions {
		rates, err := t.compare(ctx, connections, targets[i]...)
		if err != nil {
			return err
		}
		row := fmt.Sprintf("%s\t%.0f", q.name, rates[0])
		for _, rate := range rates[1:] {
			row += fmt.Sprintf("\t%.0f\t%.2fx", rate, rates[0]/rate)
		}
		rows = append(rows, row)
	}
	if err := rest(); err != nil {
		return err
	}
	for i, q := range questions {
		for _, theirs := range targets[i][1:] {
			if err := sameAnswers(ctx, targets[i][0], theirs); err != nil {
				return fmt.Errorf("%s: %w", q.name, err)
			}
		}
	}
	table(rows...)
	return nil
}

func withIDs(address, query string, ids []string) target {
	t := target{address: address}
	for _, id := range ids {
		t.requests = append(t.requests, request{query, map[string]any{"id": id}})
	}
	return t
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

// servePostGraphiles starts one on the very table that the query API reads, and one on its copy.
func (t *trial) servePostGraphiles(ctx context.Context) (onView, onJSON string, err error) {
	schema, err := selectOne[string](ctx, t, "postgres", "SELECT schema_name FROM viewfold.versions")
	if err != nil {
		return "", "", err
	}
	// The table's key is a unique index, which PostGraphile must be told of.
	if err := t.admin(ctx, append(asJSON, "COMMENT ON TABLE "+schema+`.v_orders IS E'@name orders\n@primaryKey id'`, "CHECKPOINT")...); err != nil {
		return "", "", err
	}
	if onView, err = t.servePostGraphile(ctx, schema); err == nil {
		onJSON, err = t.servePostGraphile(ctx, "public")
	}
	return onView, onJSON, err
}

func (t *trial) servePostGraphile(ctx context.Context, schema string) (string, error) {
	return t.serve(ctx, func(host, port string) []string {
		return []string{
			"NODE_ENV=production", "GRAPHILE_ENV=production", "postgraphile/node_modules/.bin/postgraphile", "--preset", "postgraphile/presets/amber",
			"--connection", t.postgres.URL("postgres"), "--schema", schema, "--host", host, "--port", port,
		}
	})
}
