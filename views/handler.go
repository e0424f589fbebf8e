package views

import "github.com/viewfold/viewfold/projector"

// Handler stands in for an [Event]'s actions with Go code. Make one with [On].
type Handler struct {
	Event  string           `json:"event"`
	Handle func(Rows) error `json:"-"`
}

// On handles the events of one type, decoded into an E. Struct fields are matched by their `avro`
// tag, or else by name, under the same rules of schema evolution as columns.
//
// The rows must depend on the event alone, since a rebuild calls fn again. It is called from
// several goroutines. An error or a panic makes the event a bad one, and none of its rows count.
func On[E any](event string, fn func(e E, rows Rows) error) Handler {
	return Handler{Event: event, Handle: func(rows Rows) error {
		var e E
		if err := rows.Decode(&e); err != nil {
			return err
		}
		return fn(e, rows)
	}}
}

// Row maps columns to values. It holds the key, and in a table with a version, the version.
type Row map[string]any

// Rows takes the changes that one event makes to a table. A row that does not fit the table makes
// the event a bad one.
type Rows interface {
	// Set writes the given columns, and creates the row if it is missing.
	Set(Row)
	// Add adds to the given columns, and creates the row if it is missing. A table with a version takes no Add.
	Add(Row)
	// Delete deletes a row or, given only the first columns of the key, all rows that have those.
	Delete(Row)

	// Record is the event's Kafka record.
	Record() *projector.Record
	// Decode reads the event into a struct.
	Decode(v any) error
}
