package main

import (
	"context"
	"fmt"
	"time"

	"github.com/viewfold/viewfold/examples/shop"
)

// warmEvents bring the catalog, and make each view live before the timing starts.
const warmEvents = 2000

// fingerprint stands for every value of every order, whichever way its items are stored.
const fingerprint = `
	SELECT count(*) || ' orders, checksum ' || sum(hashtextextended(jsonb_build_array(
		id, status, extract(epoch FROM placed_at), trim_scale(refunded), customer_id, customer_name, total, to_jsonb(items))::text, 0))
	FROM shop.orders`

const replayToSwap = `SELECT swapped_at - created_at FROM viewfold.projections p JOIN viewfold.versions v ON v.id = p.live`

// stage is one timed command. The stages of a contender follow each other in one database.
type stage struct {
	name    string
	command []string
	events  int
	// runs starts with one that does not count: it pays for the first use of memory and of log files.
	runs []cost
	// working, if set, selects the part of the time that is not the process's start and end. Each run's goes to worked.
	working string
	worked  []time.Duration
}

func (t *trial) live(ctx context.Context) error {
	traffic, whole, err := t.openShop(ctx)
	if err != nil {
		return err
	}
	text, err := ordersDefinition(t.prefix)
	if err != nil {
		return err
	}
	orders, err := t.write("orders.yaml", text)
	if err != nil {
		return err
	}
	handlers := append([]string{"env", "SHOP_TOPIC_PREFIX=" + t.prefix}, t.program("handlers/projector", "run", "--until-caught-up")...)
	contenders := [][]*stage{
		{{name: "hand-written", command: t.program("baseline", shop.Topics(t.prefix)...), events: t.size}},
		{
			{name: "Viewfold live", command: t.catchUp(orders), events: t.size},
			{name: "Viewfold rebuild", command: t.program("projector", "rebuild", "shop", "--views", orders), events: warmEvents + t.size, working: replayToSwap},
		},
		{{name: "Viewfold live, with the customers view too", command: t.catchUp(whole), events: t.size}},
		{{name: "the same from Go handlers", command: handlers, events: t.size}},
	}

	if err := traffic.Send(ctx, t.kafka, warmEvents); err != nil {
		return err
	}
	for i, stages := range contenders {
		if _, err := t.measureFresh(ctx, fmt.Sprint("warm_", i), stages[0].command); err != nil {
			return err
		}
	}
	if err := traffic.Send(ctx, t.kafka, t.size); err != nil {
		return err
	}
	var want string
	for range 1 + t.runs {
		for i, stages := range contenders {
			if err := t.race(ctx, fmt.Sprint("warm_", i), stages, &want); err != nil {
				return err
			}
		}
	}

	fmt.Println("All gave the same view:", want)
	rows, baseline := []string{"\t" + costColumns + "\tratio"}, typical(contenders[0][0].runs[1:]).rate(t.size)
	for _, stages := range contenders {
		for _, s := range stages {
			c := typical(s.runs[1:])
			rows = append(rows, fmt.Sprintf("%s\t%s\t%.2fx", s.name, c.columns(s.events), c.rate(s.events)/baseline))
			if s.working != "" {
				c = cost{elapsed: median(s.worked[1:])}
				rows = append(rows, fmt.Sprintf("  from its replay's start to the swap\t%.2f\t%.0f\t\t\t\t%.2fx", c.elapsed.Seconds(), c.rate(s.events), c.rate(s.events)/baseline))
			}
		}
	}
	table(rows...)
	return nil
}

// race times a contender's stages on a copy of its warm database. The first view of all sets want.
func (t *trial) race(ctx context.Context, warm string, stages []*stage, want *string) error {
	if err := t.createDatabase(ctx, "race", warm); err != nil {
		return err
	}
	for _, s := range stages {
		c, err := t.measure(ctx, "race", s.command)
		if err != nil {
			return err
		}
		got, err := selectOne[string](ctx, t, "race", fingerprint)
		if err != nil {
			return err
		}
		if *want == "" {
			*want = got
		}
		if got != *want {
			return fmt.Errorf("%s gave %s, and the hand-written consumer %s", s.name, got, *want)
		}
		if s.runs = append(s.runs, c); s.working != "" {
			worked, err := selectOne[time.Duration](ctx, t, "race", s.working)
			if err != nil {
				return err
			}
			s.worked = append(s.worked, worked)
		}
	}
	return nil
}

// createDatabase replaces any database of the name with a copy of another.
func (t *trial) createDatabase(ctx context.Context, name, template string) error {
	return t.admin(ctx, "DROP DATABASE IF EXISTS "+name+" WITH (FORCE)", "CREATE DATABASE "+name+" TEMPLATE "+template)
}

// measureFresh measures a command in a new, empty database.
func (t *trial) measureFresh(ctx context.Context, database string, command []string) (cost, error) {
	if err := t.createDatabase(ctx, database, "template0"); err != nil {
		return cost{}, err
	}
	return t.measure(ctx, database, command)
}
