package main

import (
	"context"
	"fmt"
	"maps"
	"strconv"

	"github.com/viewfold/viewfold/examples/shop"
)

func (t *trial) scale(ctx context.Context) error {
	traffic, definition, err := t.openShop(ctx)
	if err != nil {
		return err
	}
	var costs []cost
	sizes, sent, model := []int{max(t.size/10, warmEvents), max(t.size, 10*warmEvents)}, 0, statuses{}
	for _, size := range sizes {
		if err := t.sendAndNote(ctx, traffic, size-sent, model); err != nil {
			return err
		}
		sent = size
		var runs []cost
		for range t.runs {
			c, err := t.measureFresh(ctx, "scale", t.program("projector", "rebuild", "shop", "--views", definition))
			if err != nil {
				return err
			}
			if err := t.checkStatuses(ctx, model); err != nil {
				return err
			}
			runs = append(runs, c)
		}
		if _, err := t.measure(ctx, "scale", t.program("projector", "verify", "shop")); err != nil {
			return err
		}
		costs = append(costs, typical(runs))
	}
	fmt.Println("Each view equals its SELECT, and the orders of each status are those that the events give.")
	table("events\t"+costColumns+"\ttime per event",
		fmt.Sprintf("%d\t%s\t1.00x", sizes[0], costs[0].columns(sizes[0])),
		fmt.Sprintf("%d\t%s\t%.2fx", sizes[1], costs[1].columns(sizes[1]), costs[0].rate(sizes[0])/costs[1].rate(sizes[1])))
	return nil
}

// statuses holds each order's status, as its events give it.
type statuses map[int64]string

var statusAfter = map[string]string{"OrderPlaced": "placed", "OrderPaid": "paid", "OrderShipped": "shipped"}

func (t *trial) sendAndNote(ctx context.Context, traffic *shop.Traffic, n int, model statuses) error {
	const batch = 10_000
	for ; n > 0; n -= batch {
		records := traffic.Next(min(n, batch))
		for _, r := range records {
			if r.Topic != t.prefix+shop.OrdersTopic {
				continue
			}
			name, err := t.registry.Name(ctx, r.Value)
			if err != nil {
				return err
			}
			order, _ := strconv.ParseInt(string(r.Key), 10, 64) // The key is the order's id.
			if status, sets := statusAfter[name]; sets {
				model[order] = status
			} else if name == "OrderErased" {
				delete(model, order)
			}
		}
		if err := t.kafka.Produce(ctx, records); err != nil {
			return err
		}
	}
	return nil
}

func (t *trial) checkStatuses(ctx context.Context, model statuses) error {
	want := map[string]int64{}
	for order, status := range model {
		want[status] += order
	}
	got, err := selectOne[map[string]int64](ctx, t, "scale",
		"SELECT jsonb_object_agg(status, sum) FROM (SELECT status, sum(id) FROM shop.orders GROUP BY 1) sums")
	if err == nil && !maps.Equal(got, want) {
		return fmt.Errorf("the order ids of each status add up to %v, and by the events to %v", got, want)
	}
	return err
}
