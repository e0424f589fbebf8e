package query

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/klauspost/compress/gzhttp"
	"github.com/munnerz/goautoneg"

	"github.com/viewfold/viewfold/query/internal/engine"
	"github.com/viewfold/viewfold/query/internal/fault"
	"github.com/viewfold/viewfold/query/internal/store"
)

const (
	plainJSON   = "application/json"
	graphQLJSON = "application/graphql-response+json"
	eventStream = "text/event-stream"

	largestPooled = 1 << 20
	// statusClientLeft is what proxies log for it.
	statusClientLeft = 499
)

var (
	buffers = sync.Pool{New: func() any { return new([]byte) }}

	contentTypes = map[string][]string{plainJSON: {plainJSON + "; charset=utf-8"}, graphQLJSON: {graphQLJSON + "; charset=utf-8"}}
	noStore      = []string{"no-store"}
	noSniff      = []string{"nosniff"}
)

// graphQL follows the GraphQL over HTTP specification.
func (s *Server) graphQL(w http.ResponseWriter, r *http.Request) {
	accept := strings.ToLower(strings.Join(r.Header["Accept"], ","))
	if r.Method == http.MethodGet {
		w.Header()["Cache-Control"] = noStore
		switch {
		case strings.EqualFold(r.Header.Get("Upgrade"), "websocket"):
			s.webSocket(w, r)
			return
		case s.config.GraphiQL && strings.Contains(accept, "text/html"):
			graphiQL(w, r)
			return
		}
	}
	began, mediaType := time.Now(), negotiate(accept)
	if mediaType == "" {
		s.refuse(w, r, plainJSON, fault.New(fault.BadRequest, "accept %s, %s or %s", graphQLJSON, plainJSON, eventStream).WithStatus(http.StatusNotAcceptable))
		return
	}
	request, err := s.request(w, r)
	if err == nil && mediaType != eventStream {
		err = s.answer(w, r, mediaType, request)
	}
	switch {
	case err == nil && mediaType == eventStream, errors.Is(err, engine.ErrSubscription) && strings.Contains(accept, eventStream):
		s.events(w, r, request)
		return
	case err != nil:
		s.refuse(w, r, mediaType, err)
	}
	s.metrics.seconds.Observe(time.Since(began).Seconds())
}

func negotiate(accept string) string {
	switch accept {
	case "", "*/*", plainJSON:
		return plainJSON
	}
	return goautoneg.Negotiate(accept, []string{plainJSON, graphQLJSON, eventStream})
}

func (s *Server) request(w http.ResponseWriter, r *http.Request) (*engine.Request, error) {
	caller, err := s.auth.Identify(r.Context(), r.Header)
	if err != nil {
		return nil, err
	}
	if r.ContentLength != 0 {
		// net/http lifts the deadline at the body's end. A writer with no deadlines is left as it is.
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(s.config.Limits.SlowClient))
	}
	request, err := readRequest(w, r, s.config.Limits.BodyBytes)
	if err != nil {
		return nil, err
	}
	request.Caller = caller
	request.After, err = store.ParseWrites(r.Header[afterHeader])
	return request, err
}

func (s *Server) answer(w http.ResponseWriter, r *http.Request, mediaType string, request *engine.Request) error {
	buffer, _ := buffers.Get().(*[]byte)
	defer buffers.Put(buffer)
	response, err := s.engine.Query(r.Context(), request, (*buffer)[:0])
	if err != nil {
		return err
	}
	w.Header()["Content-Type"] = contentTypes[mediaType]
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(s.config.Limits.SlowClient * time.Duration(1+len(response)>>20)))
	send(w, r, http.StatusOK, response)
	if cap(response) <= largestPooled {
		*buffer = response
	}
	return nil
}

func (s *Server) refuse(w http.ResponseWriter, r *http.Request, mediaType string, err error) {
	if errors.Is(err, context.Canceled) {
		w.WriteHeader(statusClientLeft)
		return
	}
	if mediaType == eventStream {
		mediaType = plainJSON
	}
	failure := s.public(err)
	status := statusOf(failure, mediaType)
	switch status {
	case http.StatusUnauthorized:
		w.Header().Set("WWW-Authenticate", "Bearer")
	case http.StatusMethodNotAllowed:
		w.Header().Set("Allow", "GET, POST")
	}
	w.Header()["Content-Type"] = contentTypes[mediaType]
	send(w, r, status, errorResponse(failure))
}

func errorResponse(failure *fault.Error) []byte {
	return encode(map[string]any{"errors": failure.List()})
}

// encode is for values of this package's own, which always have a JSON form.
func encode(value any) []byte {
	text, _ := json.Marshal(value)
	return text
}

// send writes a whole response, compressed if it is large and the client accepts that. A failed
// write means that the client has left.
func send(w http.ResponseWriter, r *http.Request, status int, body []byte) {
	if len(body) < gzhttp.DefaultMinSize || r.Header["Accept-Encoding"] == nil {
		w.Header()["Content-Length"] = []string{strconv.Itoa(len(body))}
		write(w, status, body)
		return
	}
	gzhttp.GzipHandler(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { write(w, status, body) })).ServeHTTP(w, r)
}

func write(w http.ResponseWriter, status int, body []byte) {
	w.Header()["X-Content-Type-Options"] = noSniff
	w.WriteHeader(status)
	_, _ = w.Write(body)
}
