package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/viewfold/viewfold/internal/kafka"
)

const (
	soakRate    = 5000
	soakBeat    = 100 * time.Millisecond
	soakMarks   = 12
	soakParents = 1000
)

// updates has a fixed set of rows. Each event changes an indexed field of a joined view, and a sum.
var updates = workload{name: "updates", about: "changes to a fixed set of rows, under a join, an index and a sum", partitions: partitions, open: updatesScene}

const childrenView = `
  children:
    type: Child
    from: children
    join: {parent: {table: parents, match: {id: children.parent}}}
    fields: {id: children.id, amount: children.amount, parent: children.parent, parent_name: parent.name}
    indexes: [[amount]]
`

func updatesScene(ctx context.Context, at stand) (*scene, error) {
	s, parents, children, err := newFamily(ctx, at)
	if err != nil {
		return nil, err
	}
	s.definitions[0] += childrenView
	s.tables = append(s.tables, "family.children")
	s.fingerprint, s.opening = flatFingerprint(s.tables...), soakParents+at.population()
	random, sent := rand.New(rand.NewPCG(1, 0)), 0
	s.next = func() (kafka.Record, error) {
		id := sent - soakParents
		switch sent++; {
		case id < 0:
			return parents.record(sent%soakParents, map[string]any{"name": "New"})
		case id >= at.population() && random.IntN(1000) == 0:
			return parents.record(random.IntN(soakParents), map[string]any{"name": fmt.Sprint("Parent ", sent)})
		case id >= at.population():
			id = random.IntN(at.population())
		}
		return children.record(id, map[string]any{"parent": id % soakParents, "amount": random.IntN(1_000_000)})
	}
	return s, nil
}

// soak times rounds before and after a long stream of updates. The machine's speed drifts
// meanwhile, so a new database is timed at the end too.
func (t *trial) soak(ctx context.Context) error {
	lines := []string{"\t" + resultColumns}
	timed := func(h *heat, name string) error {
		r, err := h.time(ctx)
		if err == nil {
			lines = append(lines, name+"\t"+r.cells())
			_, err = t.measure(ctx, "heat", t.program("projector", "verify", "family"))
		}
		return err
	}
	err := t.runHeat(ctx, updates, contender{viewfold, 1}, new([]string), func(h *heat) error {
		if err := timed(h, "before"); err != nil {
			return err
		}
		if err := h.age(ctx); err != nil {
			return err
		}
		return timed(h, "after "+t.length.String())
	})
	if err != nil {
		return err
	}
	if err := t.runHeat(ctx, updates, contender{viewfold, 1}, new([]string), func(h *heat) error { return timed(h, "a new database, last") }); err != nil {
		return err
	}
	fmt.Println("Each view equals its SELECT.")
	table(lines...)
	return nil
}

// age streams events at a steady rate, and prints the sizes on the way. Only autovacuum cleans up.
func (h *heat) age(ctx context.Context) error {
	plain, err := h.plainFeed()
	if err != nil {
		return err
	}
	defer plain.Close()
	for mark := range soakMarks {
		if err := h.pace(ctx, plain, soakRate, soakBeat, h.length/soakMarks, func() error { return nil }); err != nil {
			return err
		}
		var tables, indexes int64
		err := h.db.QueryRow(ctx, `SELECT sum(pg_table_size(relid))::bigint, sum(pg_indexes_size(relid))::bigint FROM pg_stat_user_tables`).Scan(&tables, &indexes)
		now, readErr := h.read(ctx)
		if err = errors.Join(err, readErr); err != nil {
			return err
		}
		fmt.Printf("  after %v at %d a second: tables %.1f MiB, indexes %.1f MiB, the worker's peak %d MiB\n",
			(h.length * time.Duration(mark+1) / soakMarks).Round(time.Second), soakRate, float64(tables)/(1<<20), float64(indexes)/(1<<20), now.memory>>20)
	}
	if h.ends, err = plain.flush(ctx); err == nil {
		_, err = h.settle(ctx)
	}
	return err
}
