package shop

import (
	"cmp"
	"context"
	"math/rand/v2"
	"time"

	"github.com/viewfold/viewfold/internal/kafka"
	"github.com/viewfold/viewfold/internal/retry"
	"github.com/viewfold/viewfold/schema"
)

const (
	openingPartitions = 3
	openingRecords    = 3000
	firstCustomers    = 20
	sendBatch         = 10_000
	tick              = 100 * time.Millisecond
)

// Options shape the traffic. The zero value works.
type Options struct {
	// Seed picks the traffic: equal options give equal records.
	Seed uint64
	// Prefix goes before the names of topics and subjects.
	Prefix string
	// Products is the size of the catalog, whose records come first. The default is 100.
	Products int
	// Open is how many orders wait to be paid, and how many to be shipped. The default is 20.
	// A larger number spreads an order's events further apart.
	Open int
	// Now gives the time of an event. By default time starts in 2026, with an order each second.
	Now func() time.Time
}

// Traffic is an endless stream of the three services' records. It is not safe for concurrent use.
//
// An order has 1 to 5 items, and is paid and then shipped. For each 1,000 orders about 67 customers
// sign up, 10 customers and 0.5 products change, 20 refunds are made, 2 orders are erased, and 15
// events are sent twice.
type Traffic struct {
	Options
	writers

	random            *rand.Rand
	queue             []kafka.Record
	customers, orders int64
	unpaid, unshipped []int64
}

// NewTraffic registers the shop's schemas.
func NewTraffic(ctx context.Context, registry *schema.Registry, options Options) (*Traffic, error) {
	options.Products, options.Open = cmp.Or(options.Products, 100), cmp.Or(options.Open, 20)
	t := &Traffic{Options: options, random: rand.New(rand.NewPCG(options.Seed, 0))}
	if err := t.register(ctx, registry, options.Prefix); err != nil {
		return nil, err
	}
	for product := range t.Products {
		t.saveProduct(product)
	}
	for range firstCustomers {
		t.signUp()
	}
	return t, nil
}

// Next returns the next n records.
func (t *Traffic) Next(n int) []kafka.Record {
	for len(t.queue) < n {
		t.step()
	}
	records := t.queue[:n:n]
	t.queue = t.queue[n:]
	return records
}

// Send writes the next n records to Kafka.
func (t *Traffic) Send(ctx context.Context, client *kafka.Client, n int) error {
	for ; n > 0; n -= sendBatch {
		if err := client.Produce(ctx, t.Next(min(n, sendBatch))); err != nil {
			return err
		}
	}
	return nil
}

// Open sets up a shop to look at: its topics, and some orders that bear the time of day. If the
// topics hold an earlier run's records, the traffic goes on after them.
func Open(ctx context.Context, client *kafka.Client, registry *schema.Registry) (*Traffic, error) {
	if err := CreateTopics(ctx, client, "", openingPartitions); err != nil {
		return nil, err
	}
	t, err := NewTraffic(ctx, registry, Options{Now: time.Now})
	if err != nil {
		return nil, err
	}
	extents, err := client.Extents(ctx, Topics(""))
	if err != nil {
		return nil, err
	}
	missing := openingRecords
	for _, e := range extents {
		for range e.End {
			t.Next(1)
			missing--
		}
	}
	return t, t.Send(ctx, client, missing)
}

// Stream sends records at a steady rate until ctx ends, which is no error.
func (t *Traffic) Stream(ctx context.Context, client *kafka.Client, perSecond int) error {
	for start, sent := time.Now(), 0; retry.Sleep(ctx, tick); {
		due := int(time.Since(start).Seconds() * float64(perSecond))
		if err := t.Send(ctx, client, due-sent); err != nil && ctx.Err() == nil {
			return err
		}
		sent = due
	}
	return nil
}

// step places one order, and does what else happens in that time.
func (t *Traffic) step() {
	if t.oneIn(15) {
		t.signUp()
	}
	if t.oneIn(100) {
		t.saveCustomer(t.anyCustomer(), "u")
	}
	if t.oneIn(2000) {
		product := t.random.IntN(t.Products)
		if t.oneIn(10) {
			t.dropProduct(product)
		}
		t.saveProduct(product)
	}
	order, due := t.wait(&t.unpaid, t.placeOrder())
	if !due {
		return
	}
	t.pay(order)
	if order, due = t.wait(&t.unshipped, order); !due {
		return
	}
	t.ship(order)
	for t.oneIn(50) {
		t.refund(order)
	}
	if t.oneIn(500) {
		t.erase(order)
	}
}

// wait adds an order to a pool and, once the pool is full, takes a random one out.
func (t *Traffic) wait(pool *[]int64, order int64) (out int64, due bool) {
	if len(*pool) < t.Open {
		*pool = append(*pool, order)
		return 0, false
	}
	place := &(*pool)[t.random.IntN(len(*pool))]
	out, *place = *place, order
	return out, true
}

func (t *Traffic) oneIn(n int) bool { return t.random.IntN(n) == 0 }

func (t *Traffic) now() time.Time {
	if t.Now != nil {
		return t.Now()
	}
	return time.Date(2026, time.January, 1, 0, 0, int(t.orders), 0, time.UTC)
}
