package rig

import (
	"context"
	"math/rand/v2"
	"slices"

	"github.com/viewfold/viewfold/internal/kafka"
	"github.com/viewfold/viewfold/projector"
)

// History is records as a broker would hold them.
type History struct {
	// Partitions are in the order of their first records.
	Partitions [][]projector.Record
	places     map[kafka.Partition]int
}

// Append puts a record at the end of its partition, and returns it with its offset.
func (h *History) Append(r projector.Record) projector.Record {
	p := kafka.Partition{Topic: r.Topic, Index: r.Partition}
	i, known := h.places[p]
	if !known {
		if h.places == nil {
			h.places = map[kafka.Partition]int{}
		}
		i, h.places[p], h.Partitions = len(h.Partitions), len(h.Partitions), append(h.Partitions, nil)
	}
	r.Offset = int64(len(h.Partitions[i]))
	h.Partitions[i] = append(h.Partitions[i], r)
	return r
}

// Doubled returns the history with each event that has an id sent again, at its partition's end.
func (r *Rig) Doubled(ctx context.Context, h *History) *History {
	doubled, decode := &History{}, r.Handler.NewDecoder()
	for _, records := range h.Partitions {
		for _, record := range records {
			doubled.Append(record)
		}
		for _, record := range records {
			if e := (projector.Event{Record: &record}); hasID(ctx, decode, &e) {
				doubled.Append(record)
			}
		}
	}
	return doubled
}

// hasID is false for a bad event, whether its handler fails or panics.
func hasID(ctx context.Context, decode projector.Decoder, e *projector.Event) bool {
	defer func() { _ = recover() }()
	return decode(ctx, e) == nil && e.ID != nil
}

// Interleave merges partitions at random, each in its own order, into batches of 1 to most records.
func Interleave(random *rand.Rand, partitions [][]projector.Record, most int) (batches [][]projector.Record) {
	var merged []projector.Record
	for left := slices.Clone(partitions); len(left) > 0; {
		i := random.IntN(len(left))
		n := min(len(left[i]), 1+random.IntN(most))
		if merged, left[i] = append(merged, left[i][:n]...), left[i][n:]; len(left[i]) == 0 {
			left = slices.Delete(left, i, i+1)
		}
	}
	for len(merged) > 0 {
		n := min(len(merged), 1+random.IntN(most))
		batches, merged = append(batches, merged[:n]), merged[n:]
	}
	return batches
}

// Resume cuts the history's stopped partitions at their bad events, and clears their errors.
func (r *Rig) Resume(ctx context.Context, h *History, stopped *projector.StoppedError) error {
	for _, o := range stopped.Partitions {
		i := h.places[o.Partition]
		h.Partitions[i] = h.Partitions[i][:o.Offset]
	}
	_, err := r.DB.Exec(ctx, `UPDATE viewfold.offsets SET error = NULL WHERE consumer = $1`, r.ID)
	return err
}
