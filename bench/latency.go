package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/viewfold/viewfold/internal/kafka"
	"github.com/viewfold/viewfold/internal/retry"
)

// probeInterval is the time between two orders whose delay is measured. The traffic is sent at the same beat.
const probeInterval = 5 * time.Millisecond

func (t *trial) latency(ctx context.Context) error {
	w, rate := workloads[0], t.rate
	if rate == 0 {
		results, err := t.contest(ctx, w, t.contenders())
		if err != nil {
			return err
		}
		rate = math.MaxInt
		for _, r := range results {
			rate = min(rate, int(r.perSecond()/2))
		}
	}
	w.urgent = true
	var agreed []string
	if os.Getenv("VIEWFOLD_TEST_KAFKA") != "" {
		// The broker is a JVM too, and would compile its code for small requests in the first contender's time.
		err := t.runHeat(ctx, w, contender{viewfold, 1}, &agreed, func(h *heat) error {
			_, err := h.delays(ctx, rate)
			return err
		})
		if err != nil {
			return err
		}
	}
	lines := []string{"\tp50 ms\tp99 ms\tp99 of all runs\tmax ms\tidle, % of a core"}
	for _, c := range t.contenders() {
		if err := t.runHeat(ctx, w, c, &agreed, func(h *heat) error {
			delays, err := h.delays(ctx, rate)
			if err != nil {
				return err
			}
			idle, err := h.idleShare(ctx)
			lines = append(lines, fmt.Sprintf("%s\t%.1f\t%.1f\t%.1f\t%.1f\t%.2f", c.name, milliseconds(typicalQuantile(delays, h.runs, 0.5)),
				milliseconds(typicalQuantile(delays, h.runs, 0.99)), milliseconds(quantile(delays, 0.99)), milliseconds(slices.Max(delays)), 100*idle))
			return err
		}); err != nil {
			return err
		}
	}
	fmt.Printf("From producing an order to the commit of its whole row, at %d events a second. Each view ended with %s.\n", rate, agreed[len(agreed)-1])
	table(lines...)
	return nil
}

// typicalQuantile returns the median of the runs' quantiles.
func typicalQuantile(delays []time.Duration, runs int, q float64) time.Duration {
	var each []time.Duration
	for run := range slices.Chunk(delays, (len(delays)+runs-1)/runs) {
		each = append(each, quantile(run, q))
	}
	return median(each)
}

// delays streams the shop's traffic with probes among it, and returns the probes' delays. Nothing
// polls: a probe's row has no later change, so the time of its last commit is when it was whole.
func (h *heat) delays(ctx context.Context, rate int) ([]time.Duration, error) {
	buyer, err := newRegular(ctx, h.at)
	if err != nil {
		return nil, err
	}
	produced, err := h.stream(ctx, rate, buyer)
	if err != nil {
		return nil, err
	}
	if _, err := h.settle(ctx); err != nil {
		return nil, err
	}
	table, err := h.stored(ctx, h.tables[0])
	if err != nil {
		return nil, err
	}
	found, _ := h.db.Query(ctx, "SELECT pg_xact_commit_timestamp(xmin) FROM "+table+" WHERE id >= $1 ORDER BY id", regularID)
	commits, err := pgx.CollectRows(found, pgx.RowTo[time.Time])
	if err != nil || len(commits) != len(produced) {
		return nil, errors.Join(err, fmt.Errorf("the view has %d of %d probes", len(commits), len(produced)))
	}
	var delays []time.Duration
	// The first run's worth of probes is the warm-up.
	for i := len(produced) / (1 + h.runs); i < len(produced); i++ {
		delays = append(delays, commits[i].Sub(produced[i]))
	}
	return delays, nil
}

// stream returns when each probe was produced.
func (h *heat) stream(ctx context.Context, rate int, buyer *regular) (produced []time.Time, err error) {
	plain, err := h.plainFeed()
	if err != nil {
		return nil, err
	}
	defer plain.Close()
	if err := plain.send(ctx, 1, func() (kafka.Record, error) { return buyer.rename("Regular") }); err != nil {
		return nil, err
	}
	err = h.pace(ctx, plain, rate, probeInterval, time.Duration(1+h.runs)*h.duration, func() error {
		produced = append(produced, time.Now())
		return plain.send(ctx, 1, buyer.order)
	})
	if err == nil {
		h.ends, err = plain.flush(ctx)
	}
	return produced, err
}

// plainFeed sends at once, outside any transaction.
func (h *heat) plainFeed() (*feed, error) {
	plain, err := newFeed(h.brokers, kgo.ProducerLinger(0))
	plain.ends = h.feed.ends
	return plain, err
}

// pace sends the scene's events at a steady rate, whatever the contender does, and calls then after each beat.
func (h *heat) pace(ctx context.Context, to *feed, rate int, beat, length time.Duration, then func() error) error {
	start, sent := time.Now(), 0
	for at := time.Duration(0); at < length; at += beat {
		time.Sleep(time.Until(start.Add(at)))
		due := int(at.Seconds() * float64(rate))
		if err := errors.Join(to.send(ctx, due-sent, h.next), then()); err != nil {
			return err
		}
		sent = due
	}
	if late := time.Since(start) - length; late > max(length/20, beat) {
		return fmt.Errorf("the producer fell %v behind: lower --rate", late)
	}
	return nil
}

// idleShare returns the part of a core that the contender takes while no event comes.
func (h *heat) idleShare(ctx context.Context) (float64, error) {
	before, err := h.read(ctx)
	if err != nil {
		return 0, err
	}
	retry.Sleep(ctx, time.Duration(h.runs)*h.duration)
	after, err := h.read(ctx)
	return float64(after.cpu-before.cpu) / float64(after.at.Sub(before.at)), err
}
