package kafka

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/viewfold/viewfold/internal/retry"
)

const (
	// longPoll is how long a broker holds a fetch that finds nothing. A record ends the wait at once.
	longPoll = 5 * time.Second
	// firstBytes is the size of a response after a pause. Many idle followers may all wake at once.
	firstBytes  = 512 << 10
	longestTurn = 3 * time.Second
	// calm is how long things must go well for the next failure to count as a first one.
	calm = 10 * time.Second
)

// Backlog is what a follower knows before a fetch.
type Backlog struct {
	// More is set if some broker has records that did not fit, and Stayed if this one goes on with the same partition.
	More, Stayed bool
}

// Want says how to fetch a backlog.
type Want struct {
	// Bytes is the most of a response, before decompression.
	Bytes int
	// Stay lets a partition keep its turn, for up to longestTurn.
	Stay bool
}

// Follow calls emit with each new chunk until ctx ends, one call at a time and in each partition's
// order. While emit blocks, nothing more is fetched. A chunk with an Err is its partition's last.
// Want is asked before each fetch.
// Outages and leader changes are logged and waited out, and hold up only the partitions they touch.
func (c *Client) Follow(ctx context.Context, from []Position, want func(Backlog) Want, log *slog.Logger, emit func(Chunk)) {
	f := &follower{Client: c, want: want, emit: emit, at: map[Partition]Position{}, stop: func() {}}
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
	want  func(Backlog) Want
	loops sync.WaitGroup
	stop  context.CancelFunc
	// behind counts the partitions whose last fetch left records.
	behind atomic.Int32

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
	turn, last, stayed := time.Now(), 0, false
	var behind int32
	defer func() { f.behind.Add(-behind) }()
	for len(sources) > 0 && ctx.Err() == nil {
		// In a backlog one partition may take the whole response, in turns. A key's records are in
		// one partition, so long runs fold into fewer writes.
		want, first := f.want(Backlog{More: f.behind.Load() > 0, Stayed: stayed}), sources[0].Partition
		size := min(max(2*last, firstBytes), want.Bytes)
		got := leader.fetch(ctx, sources, size, size, longPoll)
		if got.err != nil {
			select {
			case failures <- got.err:
			default:
			}
		}
		f.deliver(ctx, got.chunks)
		f.behind.Add(got.behind - behind)
		// Only a response's first batch may exceed its partition's share. So those that were
		// served go to the back, or a busy partition would starve one with large batches.
		sources = slices.DeleteFunc(sources, func(s source) bool { return slices.Contains(got.failed, s.Partition) })
		last, stayed, behind = 0, false, got.behind
		for _, chunk := range got.chunks {
			last += chunk.Bytes
			i := slices.IndexFunc(sources, func(s source) bool { return s.Partition == chunk.From.Partition })
			served := sources[i]
			switch sources, served.Position = slices.Delete(sources, i, i+1), chunk.Next; {
			case chunk.Err != nil:
			case want.Stay && chunk.Bytes > size/2 && time.Since(turn) < longestTurn:
				sources, stayed = slices.Insert(sources, 0, served), served.Partition == first
			default:
				sources = append(sources, served)
			}
		}
		if !stayed {
			turn = time.Now()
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
