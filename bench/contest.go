package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"
)

// A result is a contender's round of median time, with the peak memory of its whole run.
type result struct {
	lap
	contender
	// units are the events of a round, or the rows that they change.
	units int
	// lockShare is the part of the workers' time, over all rounds, that went to waiting for view locks.
	lockShare float64
}

const resultColumns = costColumns + "\tmachine CPU µs/event"

func (r result) perSecond() float64 { return r.rate(r.units) }

func (r result) cells() string {
	return fmt.Sprintf("%s\t%.1f", r.columns(r.units), float64(r.machine.Microseconds())/float64(r.units))
}

// contest times each contender on the same events. A round counts once its view equals the first contender's.
func (t *trial) contest(ctx context.Context, w workload, contenders []contender) (results []result, err error) {
	fmt.Printf("\n%s: %s\n", w.name, w.about)
	var agreed []string
	var failures []error
	for i, c := range contenders {
		err := t.runHeat(ctx, w, c, &agreed, func(h *heat) error {
			r, err := h.time(ctx)
			if err == nil {
				results = append(results, r)
			}
			return err
		})
		if err != nil && (i == 0 || ctx.Err() != nil) {
			return nil, err
		}
		failures = append(failures, err)
	}
	if len(results) > 1 {
		fmt.Printf("These gave the same view after each round, and at the end %s.\n", agreed[len(agreed)-1])
	} else {
		fmt.Println("There is no second view to compare with.")
	}
	return results, errors.Join(failures...)
}

func (h *heat) time(ctx context.Context) (result, error) {
	r := result{contender: h.contender, units: h.round * max(1, h.rowsPerEvent)}
	waitedBefore, err := h.lockWait(ctx)
	if err != nil {
		return r, err
	}
	var laps []lap
	var total time.Duration
	for round := range h.runs {
		l, err := h.release(ctx, h.round)
		if err != nil {
			return r, err
		}
		if l.elapsed <= 0 {
			return r, errors.New("a round left the view as it was: raise --size")
		}
		var megabytes int64
		if err := h.db.QueryRow(ctx, "SELECT pg_database_size(current_database()) >> 20").Scan(&megabytes); err != nil {
			return r, err
		}
		fmt.Fprintf(os.Stderr, "  %s x%d, round %d: %.0f a second, database %d MiB\n", h.name, h.processes, round+1, l.rate(r.units), megabytes)
		laps, total = append(laps, l), total+l.elapsed
	}
	peak := laps[len(laps)-1].memory
	slices.SortFunc(laps, func(a, b lap) int { return int(a.elapsed - b.elapsed) })
	r.lap = laps[len(laps)/2]
	r.memory = peak
	waited, err := h.lockWait(ctx)
	r.lockShare = (waited - waitedBefore) / total.Seconds() / float64(h.processes)
	return r, err
}

// lockWait returns the seconds that Viewfold's workers have waited for view locks.
func (h *heat) lockWait(ctx context.Context) (total float64, err error) {
	for _, r := range h.runners {
		if r.metrics == "" {
			continue
		}
		waited, err := metric(ctx, r.metrics, "viewfold_view_lock_wait_seconds_total")
		if err != nil {
			return 0, err
		}
		total += waited
	}
	return total, nil
}

// eachWorkload prints a table for each contest. A contender that fails does not cost the others their figures.
func (t *trial) eachWorkload(ctx context.Context, contenders []contender, report func([]result) []string) error {
	var failures []error
	for _, w := range t.workloads {
		results, err := t.contest(ctx, w, contenders)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err != nil {
			fmt.Println("A contender failed. The cause is at the end.")
			failures = append(failures, err)
		}
		if len(results) > 0 {
			table(report(results)...)
		}
	}
	return errors.Join(failures...)
}

func (t *trial) againstPeers(ctx context.Context) error {
	return t.eachWorkload(ctx, t.contenders(), func(results []result) []string {
		var fastest float64
		for _, peer := range results[min(1, len(results)-1):] {
			fastest = max(fastest, peer.perSecond())
		}
		lines := []string{"\t" + resultColumns + "\tratio to the fastest peer"}
		for _, r := range results {
			lines = append(lines, fmt.Sprintf("%s\t%s\t%.2fx", r.name, r.cells(), r.perSecond()/fastest))
		}
		return lines
	})
}

// growth runs each workload at a tenth of the size, and then at the whole.
func (t *trial) growth(ctx context.Context) error {
	size := t.size
	for _, w := range t.workloads {
		var bySize [2][]result
		for i, size := range []int{max(size/10, 1), size} {
			var err error
			t.size = size
			if bySize[i], err = t.contest(ctx, w, t.contenders()); err != nil {
				return err
			}
		}
		lines := []string{"\tevents/s at a tenth\t" + resultColumns + "\ttime per event"}
		for i, large := range bySize[1] {
			small := bySize[0][i].perSecond()
			lines = append(lines, fmt.Sprintf("%s\t%.0f\t%s\t%.2fx", large.name, small, large.cells(), small/large.perSecond()))
		}
		table(lines...)
	}
	return nil
}

func (t *trial) workers(ctx context.Context) error {
	return t.eachWorkload(ctx, []contender{{viewfold, 1}, {viewfold, 2}, {viewfold, 4}}, func(results []result) []string {
		lines := []string{"workers\t" + resultColumns + "\tratio\ttime waiting for view locks"}
		for _, r := range results {
			lines = append(lines, fmt.Sprintf("%d\t%s\t%.2fx\t%.0f%%", r.processes, r.cells(), r.perSecond()/results[0].perSecond(), 100*r.lockShare))
		}
		return lines
	})
}
