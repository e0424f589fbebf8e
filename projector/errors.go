package projector

import (
	"errors"
	"fmt"
	"runtime/debug"
	"strings"
)

// ErrFenced means that someone else has moved the offsets or changed the consumer's state. The
// transaction changed nothing, and whatever was fetched must be dropped.
var ErrFenced = errors.New("another process has taken over")

// errStopped means that a batch was committed up to an event that stops its partition.
var errStopped = errors.New("a partition has stopped")

type rejection struct {
	event *Event
	err   error
}

func (r *rejection) Error() string { return r.err.Error() }
func (r *rejection) Unwrap() error { return r.err }

// Reject blames err on an event, so that it is parked or stops its partition. With a nil event the
// consumer finds the culprit by halving the batch.
func Reject(e *Event, err error) error { return &rejection{event: e, err: err} }

// guard turns a panic into a bad event. Call it with defer.
func (c *Consumer) guard(err *error) {
	if p := recover(); p != nil {
		c.Log.Error("a handler panicked", "panic", p, "stack", string(debug.Stack()))
		*err = Reject(nil, fmt.Errorf("panic: %v", p))
	}
}

const longestCause = 2000

// storable makes an error's text fit for a text column, whatever bytes of the event it quotes.
func storable(err error) string {
	text := err.Error()
	if len(text) > longestCause {
		text = text[:longestCause] + "..."
	}
	return strings.ReplaceAll(strings.ToValidUTF8(text, "\uFFFD"), "\x00", `\0`)
}
