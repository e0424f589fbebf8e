// Package fault holds the errors that clients may see. Any other error is logged and kept from them.
package fault

import (
	"errors"
	"fmt"
	"strings"
)

// Code is the stable value of an error's extensions.code.
type Code string

// The codes; docs/graphql.md says what each means.
const (
	BadRequest      Code = "BAD_REQUEST"
	Parse           Code = "GRAPHQL_PARSE_FAILED"
	Validation      Code = "GRAPHQL_VALIDATION_FAILED"
	BadInput        Code = "BAD_USER_INPUT"
	Limit           Code = "LIMIT_EXCEEDED"
	Unauthenticated Code = "UNAUTHENTICATED"
	Stale           Code = "STALE"
	Timeout         Code = "TIMEOUT"
	Unavailable     Code = "UNAVAILABLE"
	Internal        Code = "INTERNAL_SERVER_ERROR"
)

// Error is one entry of a response's errors.
type Error struct {
	Message    string     `json:"message"`
	Locations  []Location `json:"locations,omitempty"`
	Extensions Extensions `json:"extensions"`
	// More are further errors of the same request.
	More []*Error `json:"-"`
	// Status, if set, is the HTTP status in place of the one that the code implies.
	Status int `json:"-"`
}

// Location is a place in the query's text.
type Location struct {
	Line   int `json:"line"`
	Column int `json:"column"`
}

// Extensions are the parts of an error that programs read.
type Extensions struct {
	Code   Code   `json:"code"`
	Reason string `json:"reason,omitempty"`
}

// New formats an error.
func New(code Code, format string, args ...any) *Error {
	return &Error{Message: fmt.Sprintf(format, args...), Extensions: Extensions{Code: code}}
}

// WithStatus sets Status.
func (e *Error) WithStatus(status int) *Error {
	e.Status = status
	return e
}

// List is the error and those that came with it.
func (e *Error) List() []*Error { return append([]*Error{e}, e.More...) }

func (e *Error) Error() string { return e.Message }

// Is reports whether err is an Error with the code.
func Is(err error, code Code) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.Extensions.Code == code
}

// Clip shortens a client's text to what a message may repeat of it.
func Clip(text string) string {
	const longest = 100
	if len(text) <= longest {
		return text
	}
	return strings.ToValidUTF8(text[:longest], "") + "..."
}
