package query

import (
	"errors"
	"net/http"

	"github.com/viewfold/viewfold/internal/postgres"
	"github.com/viewfold/viewfold/query/internal/engine"
	"github.com/viewfold/viewfold/query/internal/fault"
	"github.com/viewfold/viewfold/query/internal/store"
)

// public gives what a client may know of an error, and counts it. PostgreSQL's words may hold SQL
// or other callers' data, so they go only to the log.
func (s *Server) public(err error) *fault.Error {
	failure, known := errors.AsType[*fault.Error](err)
	switch {
	case known:
	case errors.Is(err, store.ErrTimeout):
		failure = fault.New(fault.Timeout, "the query took longer than %v; narrow it, or index what it filters and sorts on", s.config.Limits.Statement)
	case postgres.Is(err, "22"):
		failure = fault.New(fault.BadInput, "a value is outside the range of its field's type")
	case postgres.Is(err, "54"):
		failure = fault.New(fault.Limit, "the query or its answer is too large for the database")
	case engine.Passing(err):
		s.config.Logger.Warn("cannot reach the database", "error", err)
		failure = fault.New(fault.Unavailable, "the database is not available; try again")
	default:
		s.config.Logger.Error("a query failed", "error", err)
		failure = fault.New(fault.Internal, "the query failed; the server's log says why")
	}
	s.metrics.errors.WithLabelValues(string(failure.Extensions.Code)).Inc()
	return failure
}

// statusOf follows the specification: under application/json, what is wrong with a well-formed
// request is told in the body alone.
func statusOf(failure *fault.Error, mediaType string) int {
	switch code := failure.Extensions.Code; {
	case failure.Status != 0:
		return failure.Status
	case code == fault.BadRequest:
		return http.StatusBadRequest
	case code == fault.Unauthenticated:
		return http.StatusUnauthorized
	case code == fault.Unavailable:
		return http.StatusServiceUnavailable
	case code == fault.Internal:
		return http.StatusInternalServerError
	case mediaType == plainJSON:
		return http.StatusOK
	case code == fault.Stale:
		return http.StatusPreconditionFailed
	case code == fault.Timeout:
		return http.StatusGatewayTimeout
	}
	return http.StatusBadRequest
}
