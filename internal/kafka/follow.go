package kafka

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/viewfold/viewfold/internal/retry"
)

const (
	// longPoll is how long a broker holds a fetch that finds nothing. A record ends the wait at once.
	longPoll = 5 * time.Second
	// firstBytes is the size of a response after a pause. Many idle followers may all wake at once.
	firstBytes = 512 << 10
	// calm is how long things must go well for the next failure to count as a first one.
	calm = 10 * time.Second
)

// Follow calls emit with each new chunk until ctx ends, one call at a time and in each partition's
// order. While emit blocks, nothing more is fetched. A chunk with an Err is its partition's last.
// Size gives the most bytes of a response, before decompression.
// Outages and leader changes are logged and waited out, and hold up only the partitions they touch.
func (c *Client) Follow(ctx context.Context, from []Position, size func() int, log *slog.Logger, emit func(Chunk)) {
	f := &follower{Client: c, size: size, emit: emit, at: map[Partition]Position{}, stop: func() {}}
	for _, p := range from {
		f.at[p.Partition] = p
	}
	defer f.halt()
	persist(ctx, log, "fetch from Kafka", func() error { return f.round(ctx, from) })
}

// persist calls fn again and again until ctx ends, with backoff while it keeps failing.
func persist(ctx context.Context, log *slog.Logger, what string, fn func() error) {
	for ctx.Err() == nil {
		_ = retry.Forever(ctx, log, what, func() error { // it fails only when ctx ends
			began := time.Now()
			err := fn()
			if err != nil && ctx.Err() == nil && time.Since(began) > calm {
				log.Warn("cannot "+what+"; trying again", "error", err)
				return nil
			}
			return err
		})
	}
}

type follower struct {
	*Client
	size  func() int
	loops sync.WaitGroup
	stop  context.CancelFunc

	// mu is held during emit. at holds the partitions that are not lost.
	mu   sync.Mutex
	emit func(Chunk)
	at   map[Partition]Position
}

func (f *follower) halt() {
	f.stop()
	f.loops.Wait()
}

// round replaces the loops by one for each current leader, and returns at the first failure. The
// loops outlive it, so healthy partitions flow on while the caller backs off.
func (f *follower) round(ctx context.Context, order []Position) error {
	layouts, err := f.describe(ctx, topicsOf(order, func(p *Position) string { return p.Topic }))
	if err != nil {
		return err
	}
	f.halt()
	var from []Position
	for _, p := range order {
		if at, ok := f.at[p.Partition]; ok {
			from = append(from, at)
		}
	}
	ctx, f.stop = context.WithCancel(ctx)
	byLeader, rest := f.route(ctx, layouts, from)
	f.deliver(ctx, rest.chunks)
	failures := make(chan error, 1)
	for addr, sources := range byLeader {
		f.loops.Go(func() { f.loop(ctx, broker{f.Client, addr}, sources, failures) })
	}
	if rest.err != nil {
		return rest.err
	}
	select {
	case err := <-failures:
		return err
	case <-ctx.Done():
		return nil
	}
}

func (f *follower) loop(ctx context.Context, leader broker, sources []source, failures chan<- error) {
	for last := 0; len(sources) > 0 && ctx.Err() == nil; {
		// In a backlog one partition may take the whole response, in turns. A key's records are in
		// one partition, so long runs fold into fewer writes.
		size := min(max(2*last, firstBytes), f.size())
		got := leader.fetch(ctx, sources, size, size, longPoll)
		if got.err != nil {
			select {
			case failures <- got.err:
			default:
			}
		}
		f.deliver(ctx, got.chunks)
		// Only a response's first batch may exceed its partition's share. So those that were
		// served go to the back, or a busy partition would starve one with large batches.
		sources = slices.DeleteFunc(sources, func(s source) bool { return slices.Contains(got.failed, s.Partition) })
		last = 0
		for _, chunk := range got.chunks {
			last += chunk.Bytes
			i := slices.IndexFunc(sources, func(s source) bool { return s.Partition == chunk.From.Partition })
			served := sources[i]
			if sources, served.Position = slices.Delete(sources, i, i+1), chunk.Next; chunk.Err == nil {
				sources = append(sources, served)
			}
		}
	}
}

func (f *follower) deliver(ctx context.Context, chunks []Chunk) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, chunk := range chunks {
		if ctx.Err() != nil {
			return
		}
		f.emit(chunk)
		if f.at[chunk.From.Partition] = chunk.Next; chunk.Err != nil {
			delete(f.at, chunk.From.Partition)
		}
	}
}
