// Package extract turns a Kafka record into tuples of column values.
//
// It walks a record once, and then reads only the mapped fields, by plans that it makes when it
// first meets a writer's schema.
package extract

import (
	"github.com/viewfold/viewfold/internal/cell"
	"github.com/viewfold/viewfold/internal/kafka"
)

// MaxKeySize bounds the bytes of a tuple's Key fields, so that any key fits a PostgreSQL index.
const MaxKeySize = 2048

// Spec says what is wanted from the records of one topic.
type Spec struct {
	Topic string
	// Debezium unwraps change events: paths into the value lead into the row.
	Debezium bool
	// EventID, if set, is the source of Result.ID.
	EventID Path
	// EventType, if set, leads to a union of records, an enum or a text that names the event.
	// Otherwise the name is that of the value's record, or for Debezium the op.
	EventType Path
	// Routes may be empty, for a caller that wants the id and the name of every record.
	Routes []Route
}

// On says which records a route takes.
type On uint8

const (
	// Row takes every record that holds a row: any value, or Debezium's c, r and u.
	Row On = iota
	// Delete takes a tombstone, and Debezium's d. Paths into the value read Debezium's old row if
	// that has the field, and else the record's key.
	Delete
	// Truncate takes Debezium's t.
	Truncate
	// Event takes the events that have the route's Type. A tombstone is no event.
	Event
)

// Route gives one tuple for a record, or with Each, one for each element of an array.
type Route struct {
	On     On
	Type   string
	Each   Path
	Fields []Field
}

// Field is one cell of a tuple.
type Field struct {
	// Name is TABLE.COLUMN.
	Name string
	// Path is where the value comes from. With none, the value is the cell Const.
	Path  Path
	Const []byte
	Type  cell.Type
	// Default is the cell for a field, a header or a map's entry that the record lacks.
	HasDefault bool
	Default    []byte
	// Key makes NULL, U+0000 and Debezium's placeholder errors.
	Key bool
	// Optional gives NULL, and no error, where the record lacks the value.
	Optional bool
}

// Message is a Kafka record. A nil Value is a tombstone.
type Message struct {
	Key, Value []byte
	Headers    []kafka.Header
	// Time is in milliseconds since 1970, and negative if the record has none.
	Time      int64
	Partition int32
	Offset    int64
}

// header returns the last header of a name.
func (m *Message) header(name string) (value []byte, found bool) {
	for i := len(m.Headers) - 1; i >= 0; i-- {
		if m.Headers[i].Key == name {
			return m.Headers[i].Value, true
		}
	}
	return nil, false
}

// Result is what a record holds for a spec. The next Extract reuses all of it but the tuples.
type Result struct {
	// ID is nil without Spec.EventID, for a record that the routes pass over, and for a delete or a
	// truncate that has no id of its own.
	ID []byte
	// Type and FullType name the event, without and with its namespace. A tombstone has no name.
	Type, FullType string
	// Matches are in the order of the routes, and then of the elements.
	Matches []Match
	// Replaced counts the U+0000 that became U+FFFD.
	Replaced int
	// Partial is set if a tuple has a value that Debezium left out.
	Partial bool
}

// Match is a tuple, with one cell for each field of the route at an index in Spec.Routes.
type Match struct {
	Route int
	Tuple []byte
}
