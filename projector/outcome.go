package projector

import "github.com/viewfold/viewfold/internal/metrics"

// An outcome is what a batch did, once its transaction has committed. It holds none of the events.
type outcome struct {
	events map[string]int
	// firstParked holds log attributes, as does each of stopped.
	firstParked []any
	stopped     [][]any
}

func (s *sieve) outcome() outcome {
	o := outcome{events: map[string]int{"applied": len(s.apply), "duplicate": s.duplicate, "parked": len(s.park), "skipped": s.skipped}}
	if c := s.batch.compacted; c != nil {
		o.events["applied"] += c.events
	}
	if len(s.park) > 0 {
		first := s.park[0]
		o.firstParked = []any{"count", len(s.park), "topic", first.Topic, "partition", first.Partition, "offset", first.Offset, "cause", first.Cause}
	}
	for _, p := range s.partitions {
		if p.stop != "" {
			o.stopped = append(o.stopped, []any{"topic", p.next.Topic, "partition", p.next.Index, "offset", p.next.Offset, "error", p.stop})
		}
	}
	return o
}

// committed counts and logs what a transaction did, and returns errStopped if a partition stopped.
func (w *writer) committed(outcomes ...outcome) (err error) {
	w.wary = max(w.wary-1, 0)
	for _, o := range outcomes {
		for kind, n := range o.events {
			metrics.Events.WithLabelValues(w.Name, kind).Add(float64(n))
			w.rest.Add(-int64(n))
		}
		if o.firstParked != nil {
			w.Log.Warn("events were parked; see `projector dead-letters list "+w.Name+"`", o.firstParked...)
		}
		for _, where := range o.stopped {
			w.Log.Error("a partition has stopped", where...)
			err = errStopped
		}
	}
	return err
}
