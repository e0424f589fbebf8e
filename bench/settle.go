package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/prometheus/procfs"

	"github.com/viewfold/viewfold/internal/retry"
)

const (
	readInterval = 100 * time.Millisecond
	// A fingerprint reads the whole view, so it waits until the contender has been quiet this long,
	// or has written nothing for ten times as long.
	quiet = 500 * time.Millisecond
	// stalled is how long a contender with a wrong view may write nothing.
	stalled = 3 * time.Minute
)

// A reading holds a heat's counters at one moment.
type reading struct {
	at           time.Time
	cpu, machine time.Duration
	memory, wal  int64
	// lastWrite is now while a transaction that has written is open, and else the time of the last commit.
	lastWrite time.Time
}

func (h *heat) read(ctx context.Context) (r reading, err error) {
	err = h.db.QueryRow(ctx, `
		SELECT (pg_current_wal_insert_lsn() - '0/0')::bigint, CASE
			WHEN EXISTS (SELECT FROM pg_stat_activity WHERE backend_type = 'client backend' AND backend_xid IS NOT NULL) THEN now()
			ELSE coalesce((pg_last_committed_xact()).timestamp, now()) END`).Scan(&r.wal, &r.lastWrite)
	if err != nil {
		return r, err
	}
	for _, runner := range h.runners {
		cpu, peak, err := runner.usage()
		if err != nil {
			return r, err
		}
		r.cpu, r.memory = r.cpu+cpu, r.memory+peak
	}
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return r, err
	}
	stat, err := proc.Stat()
	all := stat.CPUTotal
	r.at, r.machine = time.Now(), seconds(all.User+all.Nice+all.System+all.IRQ+all.SoftIRQ)
	return r, err
}

// settle waits until the view is right. It returns the counters as of the commit that made it so,
// whose time PostgreSQL has kept: how late this function notices makes no difference.
func (h *heat) settle(ctx context.Context) (reading, error) {
	var readings []reading
	began := time.Now()
	var said string
	for checked := began; retry.Sleep(ctx, readInterval); {
		now, err := h.read(ctx)
		if err != nil {
			return now, err
		}
		readings = append(readings, now)
		before := readings[max(0, len(readings)-1-int(quiet/readInterval))]
		silence, computing := min(time.Since(now.lastWrite), time.Since(checked)), now.cpu-before.cpu > quiet/4
		if silence < quiet || computing && silence < 10*quiet {
			continue
		}
		fault, err := h.check(ctx)
		if err != nil {
			return now, err
		}
		if fault == "" {
			h.rounds++
			return h.atLastCommit(ctx, readings)
		}
		checked = time.Now()
		switch waited := min(time.Since(now.lastWrite), time.Since(began)); {
		case waited > stalled:
			return now, fmt.Errorf("it wrote nothing for %v, and %s", stalled, fault)
		case waited > stalled/10 && fault != said:
			said = fault
			fmt.Fprintf(os.Stderr, "  waiting for %s: %s\n", h.name, fault)
		}
	}
	return reading{}, ctx.Err()
}

// check says what is still amiss, if anything.
func (h *heat) check(ctx context.Context) (fault string, err error) {
	if h.name == viewfold {
		var offsets int64
		if err := h.db.QueryRow(ctx, "SELECT coalesce(sum(next_offset), 0)::bigint FROM viewfold.offsets").Scan(&offsets); err != nil || offsets < h.ends {
			return fmt.Sprintf("its offsets add up to %d of %d", offsets, h.ends), err
		}
	}
	var got string
	if err := h.db.QueryRow(ctx, "SELECT coalesce(("+h.fingerprint+"), 'no rows')").Scan(&got); err != nil {
		return "", err
	}
	if h.rounds == len(*h.agreed) {
		*h.agreed = append(*h.agreed, got)
	}
	if want := (*h.agreed)[h.rounds]; got != want {
		return fmt.Sprintf("it has %s where the first contender had %s", got, want), nil
	}
	return "", nil
}

func (h *heat) atLastCommit(ctx context.Context, readings []reading) (reading, error) {
	var last time.Time
	for _, name := range h.tables {
		table, err := h.stored(ctx, name)
		if err != nil {
			return reading{}, err
		}
		if err := h.db.QueryRow(ctx, "SELECT greatest($1, max(pg_xact_commit_timestamp(xmin))) FROM "+table, last).Scan(&last); err != nil {
			return reading{}, err
		}
	}
	i := slices.IndexFunc(readings, func(r reading) bool { return r.at.After(last) })
	if i < 0 {
		return reading{}, errors.New("the view changed while it was checked")
	}
	readings[i].at = last
	return readings[i], nil
}

// stored returns the table behind a name. Viewfold's names are SQL views, which have no xmin.
func (h *heat) stored(ctx context.Context, name string) (table string, err error) {
	err = h.db.QueryRow(ctx, `SELECT coalesce((SELECT table_schema || '.' || table_name
		FROM information_schema.view_table_usage WHERE view_schema || '.' || view_name = $1), $1)`, name).Scan(&table)
	if err != nil || table == name {
		return table, err
	}
	return h.stored(ctx, table)
}
