package query

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/viewfold/viewfold/internal/retry"
	"github.com/viewfold/viewfold/query/internal/engine"
)

// keepAlive is shorter than the idle timeouts of common proxies.
const keepAlive = 15 * time.Second

// events streams by the graphql-sse protocol, with one connection for each operation.
func (s *Server) events(w http.ResponseWriter, r *http.Request, request *engine.Request) {
	w.Header().Set("Content-Type", eventStream+"; charset=utf-8")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Accel-Buffering", "no")
	stream := &sse{Server: s, w: w, controller: http.NewResponseController(w)}
	// An http.Server's ReadTimeout would end the stream. A writer with no deadlines has none to lift.
	_ = stream.controller.SetReadDeadline(time.Time{})

	ctx, end := s.lifetime(r.Context(), request.Caller)
	var pinging sync.WaitGroup
	pinging.Go(func() {
		for retry.Sleep(ctx, keepAlive) && stream.write(":\n\n") == nil {
			continue
		}
		end()
	})
	err := s.engine.Stream(ctx, request, stream.next)
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	end()
	pinging.Wait()

	// A stream that breaks off with no "complete" makes the client connect again.
	if stream.err != nil || errors.Is(err, context.Canceled) || errors.Is(err, errDraining) {
		return
	}
	if err != nil {
		_ = stream.next(errorResponse(s.public(err)))
	}
	_ = stream.write("event: complete\ndata:\n\n")
}

// sse keeps its first error, after which it writes no more.
type sse struct {
	*Server
	w          http.ResponseWriter
	controller *http.ResponseController
	lock       sync.Mutex
	err        error
}

// next relies on a response being one line.
func (s *sse) next(response []byte) error { return s.write("event: next\ndata: %s\n\n", response) }

func (s *sse) write(format string, args ...any) error {
	s.lock.Lock()
	defer s.lock.Unlock()
	if s.err != nil {
		return s.err
	}
	_ = s.controller.SetWriteDeadline(time.Now().Add(s.config.Limits.SlowClient))
	if _, s.err = fmt.Fprintf(s.w, format, args...); s.err == nil {
		s.err = s.controller.Flush()
	}
	_ = s.controller.SetWriteDeadline(time.Time{})
	if errors.Is(s.err, os.ErrDeadlineExceeded) {
		s.metrics.dropped.Inc()
	}
	return s.err
}
