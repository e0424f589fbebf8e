package main

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/viewfold/viewfold/examples/shop"
	"github.com/viewfold/viewfold/internal/kafka"
	"github.com/viewfold/viewfold/schema"
)

// A workload is a view and the events that every contender folds into it.
type workload struct {
	name, about string
	partitions  int
	// delay is added to each round trip to PostgreSQL.
	delay time.Duration
	// urgent has the JVM peers tuned for the time of one event, and not for a backlog.
	urgent bool
	open   func(ctx context.Context, at stand) (*scene, error)
}

// stand is where a workload is set up, and at what size.
type stand struct {
	registry *schema.Registry
	prefix   string
	size     int
	// products, unless it is zero, is the size of the shop's catalog at any size.
	products int
}

// A scene is a workload, set up on topics of its own. Equal sizes give equal events.
type scene struct {
	// view is what the peers call it: shop, rows or family.
	view   string
	topics []string
	// tables are what users read, setUp makes them for the peers, and definitions for Viewfold.
	tables, definitions []string
	setUp, fingerprint  string

	next func() (kafka.Record, error)
	// opening events come first, and are not timed. A timed round has round events.
	opening, round int
	// rowsPerEvent, if set, has the figures count the view's rows in place of events.
	rowsPerEvent int
}

var workloads = []workload{
	{name: "shop", about: "the shop's orders", partitions: partitions, open: shopScene},
	{name: "upserts", about: "one table with no join", partitions: partitions, open: rows{}.scene},
	{name: "hot-keys", about: "one table; nine events in ten go to 100 keys", partitions: partitions, open: rows{hotKeys: 100}.scene},
	{name: "wide", about: "one table of 100 columns", partitions: partitions, open: rows{wide: true}.scene},
	{name: "rename", about: "one rename of a customer who has every order; figures are per order", partitions: partitions, urgent: true, open: renameScene},
	{name: "children", about: "changes to the children of one parent, under a count and a sum", partitions: partitions, open: familyScene},
	{name: "partitions", about: "one table from 256 partitions", partitions: 256, open: rows{}.scene},
	{name: "projections", about: "20 projections of one table each, in one process", partitions: partitions, open: rows{projections: 20}.scene},
	{name: "delay", about: "the shop's orders, 5 ms from the database", partitions: partitions, delay: 5 * time.Millisecond, open: shopScene},
}

// population is how many keys, orders or children stand behind a round of events.
func (at stand) population() int { return max(1, at.size/5) }

//go:embed baseline/schema.sql
var shopSetUp string

// ordersDefinition is shop.yaml, cut down to the view orders.
func ordersDefinition(prefix string) (string, error) {
	// The view orders comes first in shop.yaml, and its links come last in it.
	text, _, found := strings.Cut(shop.Definition(prefix), "    links:\n")
	if !found {
		return "", errors.New("shop.yaml has no links to cut it at")
	}
	return text, nil
}

func shopScene(ctx context.Context, at stand) (*scene, error) {
	definition, err := ordersDefinition(at.prefix)
	if err != nil {
		return nil, err
	}
	options := shopOptions(at.prefix, at.size)
	options.Products = cmp.Or(at.products, max(options.Products, at.size/500))
	traffic, err := shop.NewTraffic(ctx, at.registry, options)
	return &scene{
		view: "shop", topics: shop.Topics(at.prefix), tables: []string{"shop.orders"}, definitions: []string{definition},
		setUp: shopSetUp, fingerprint: fingerprint, opening: warmEvents, round: at.size,
		next: func() (kafka.Record, error) { return traffic.Next(1)[0], nil },
	}, err
}

func renameScene(ctx context.Context, at stand) (*scene, error) {
	s, err := shopScene(ctx, at)
	if err != nil {
		return nil, err
	}
	buyer, err := newRegular(ctx, at)
	s.opening, s.round, s.rowsPerEvent = 1+at.population(), 1, at.population()
	sent := 0
	s.next = func() (kafka.Record, error) {
		if sent++; sent > 1 && sent <= s.opening {
			return buyer.order()
		}
		return buyer.rename(fmt.Sprint("Regular ", sent))
	}
	return s, err
}

// regularID is the regular's id, and that of the first of their orders. The shop's traffic never reaches it.
const regularID = 1 << 40

// regular is a customer whom the shop's traffic leaves alone.
type regular struct {
	prefix                string
	key, customer, placed *schema.Writer
	orders                int64
}

func newRegular(ctx context.Context, at stand) (*regular, error) {
	var failures error
	register := func(subject, file string) *schema.Writer {
		text, readErr := shop.Schemas.ReadFile("schemas/" + file + ".avsc")
		writer, err := at.registry.Register(ctx, at.prefix+subject, string(text))
		failures = errors.Join(failures, readErr, err)
		return writer
	}
	r := &regular{
		prefix:   at.prefix,
		key:      register(shop.CustomersTopic+"-key", "customer-key"),
		customer: register(shop.CustomersTopic+"-value", "customer"),
		placed:   register(shop.OrdersTopic+"-shop.orders.OrderPlaced", "order-placed"),
	}
	return r, failures
}

func (r *regular) rename(name string) (kafka.Record, error) {
	key, keyErr := r.key.Encode(map[string]any{"id": regularID})
	value, err := r.customer.Encode(map[string]any{
		"op": "u", "after": map[string]any{"id": regularID, "name": name, "email": "regular@example.com", "tier": "gold"},
	})
	return kafka.Record{Topic: r.prefix + shop.CustomersTopic, Key: key, Value: value}, errors.Join(keyErr, err)
}

// order places the next order, of a product that the catalog lacks. No later event changes it but a rename.
func (r *regular) order() (kafka.Record, error) {
	id := regularID + r.orders
	r.orders++
	value, err := r.placed.Encode(map[string]any{
		"orderId": id, "customerId": regularID, "placedAt": time.Unix(r.orders, 0),
		"items": []any{map[string]any{"sku": "usual", "quantity": 1, "unitPrice": "2.50"}},
	})
	key := strconv.AppendInt(nil, id, 10)
	header := kafka.Header{Key: "id", Value: []byte(uuid.NewSHA1(uuid.Nil, key).String())}
	return kafka.Record{Topic: r.prefix + shop.OrdersTopic, Key: key, Value: value, Headers: []kafka.Header{header}}, err
}
