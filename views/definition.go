// Package views defines projections: tables that are folded from events, and views that join them.
//
// A [Projection] is a Go value, and YAML is one way to write it ([Load]). Pass projections to
// cli.Main to get every command, or to the viewtest package to test them.
package views

// Projection is the unit of offsets, consistency and rebuild.
type Projection struct {
	// Name is also the SQL schema in which the views can be read.
	Name        string `json:"projection"`
	Description string `json:"description,omitempty"`
	// OnError says what a bad event does: Stop, which is the default, or Park.
	OnError string `json:"on_error,omitempty" choices:"stop,park"`
	// Revision stands for the code of the Go handlers. Change it when they would give other rows.
	Revision string  `json:"revision,omitempty"`
	Topics   []Topic `json:"topics,omitempty"`
	Tables   []Table `json:"tables"`
	Views    []View  `json:"views"`

	file  string
	lines map[string]int
}

// The values of Projection.OnError and Topic.Envelope.
const (
	// Stop stops a bad event's partition.
	Stop = "stop"
	// Park moves a bad event, and later events of its record key, to the dead letters.
	Park = "park"
	// Debezium unwraps change events.
	Debezium = "debezium"
)

// Topic holds the settings of a topic. Topics that need none are left out.
type Topic struct {
	Name     string `json:"name" yaml:"name"`
	Envelope string `json:"envelope,omitempty" choices:"debezium"`
	// EventID is the path of an id. An event whose id was already applied is dropped.
	EventID string `json:"event_id,omitempty"`
	// KeepIDs is how long an id counts, in record time: "36h", "30d". The default is 7 days.
	KeepIDs string `json:"keep_ids,omitempty"`
	// EventType is the path of a union, enum, string or header that names the event's type.
	EventType string `json:"event_type,omitempty"`
}

// Table is one service's state. Without Events or Handlers, each record is a whole row and a
// tombstone deletes it.
type Table struct {
	Name        string   `json:"name" yaml:"name"`
	Description string   `json:"description,omitempty"`
	Topic       []string `json:"topic"`
	Key         []string `json:"key"`
	Columns     []Column `json:"columns"`
	// Each is the path of an array in a whole-row record, whose elements are the rows.
	Each string `json:"each,omitempty"`
	// Version names the column that decides which of two writes is the later one.
	Version  string    `json:"version,omitempty"`
	Events   []Event   `json:"events,omitempty"`
	Handlers []Handler `json:"handlers,omitempty" yaml:"-"`
}

// Column is a column of a table.
type Column struct {
	Name        string `json:"name" yaml:"name"`
	Description string `json:"description,omitempty"`
	// Type is a PostgreSQL type.
	Type string `json:"type" yaml:"short"`
	// From defaults to the field of the column's name. Handlers give their own values, but "$index"
	// on a key column still says that it numbers the few rows of one parent, which are read together.
	From Source `json:"from,omitempty"`
	// Default is made by [Const].
	Default Source `json:"default,omitempty" yaml:"constant"`
}

// Event says what one type of event does to a table.
type Event struct {
	// Name is the Avro record's short or full name, or what the topic's EventType gives.
	Name    string   `json:"name" yaml:"name"`
	Actions []Action `json:"actions" yaml:"whole"`
}

// Action changes one row, or one for each element of an array. Its maps go from columns to values.
type Action struct {
	Set      map[string]Source `json:"set,omitempty"`
	Add      map[string]Source `json:"add,omitempty"`
	Subtract map[string]Source `json:"subtract,omitempty"`
	// Key stands in for the From of key columns.
	Key map[string]Source `json:"key,omitempty"`
	// Delete deletes the row, and DeleteBy all rows that agree in some key columns.
	Delete   bool     `json:"delete,omitempty"`
	DeleteBy []string `json:"delete_by,omitempty" key:"delete"`
	Each     string   `json:"each,omitempty"`
	// Replace drops the parent's rows that Each does not write.
	Replace bool `json:"replace,omitempty"`
	// SkipNulls leaves a column alone where the event has NULL for it.
	SkipNulls bool `json:"skip_nulls,omitempty"`
}

// View is a join of tables, kept as a table. Its expressions are SQL.
type View struct {
	Name        string `json:"name" yaml:"name"`
	Description string `json:"description,omitempty"`
	// Type is the name of the GraphQL type.
	Type string `json:"type"`
	// From is the root table, whose key is the view's unless GroupBy is set.
	From  string `json:"from"`
	Join  []Join `json:"join,omitempty"`
	Where string `json:"where,omitempty"`
	// GroupBy makes one row per group, keyed by these fields.
	GroupBy []Field    `json:"group_by,omitempty"`
	Fields  []Field    `json:"fields"`
	Indexes [][]string `json:"indexes,omitempty"`
	// Search names the text fields of a full-text index.
	Search []string `json:"search,omitempty"`
	Links  []Link   `json:"links,omitempty"`
	// Public shows the rows to every caller. Access shows each to those who pass any one rule.
	Public bool   `json:"public,omitempty" key:"access" yaml:"word"`
	Access []Rule `json:"access,omitempty"`
}

// Join is a left join to at most one row.
type Join struct {
	Name  string `json:"name" yaml:"name"`
	Table string `json:"table"`
	// Match gives an expression for each key column of Table.
	Match map[string]string `json:"match"`
	// Required makes it an inner join.
	Required bool `json:"required,omitempty"`
}

// Field is an expression or, with From, a child query: an aggregate (Value), a list of objects
// (Fields), or the first such object (One).
type Field struct {
	Name        string `json:"name" yaml:"name"`
	Description string `json:"description,omitempty"`
	Value       string `json:"value,omitempty" yaml:"short"`
	// Hidden fields serve later fields, links, search and access, and are not shown.
	Hidden bool `json:"hidden,omitempty"`

	From string `json:"from,omitempty"`
	// As names the child's table in expressions, where its own name would hide an outer one.
	As string `json:"as,omitempty"`
	// Match gives, for columns of From, expressions over the parent.
	Match   map[string]string `json:"match,omitempty"`
	Join    []Join            `json:"join,omitempty"`
	Where   string            `json:"where,omitempty"`
	Type    string            `json:"type,omitempty"`
	Fields  []Field           `json:"fields,omitempty"`
	OrderBy []string          `json:"order_by,omitempty"`
	Limit   int               `json:"limit,omitempty"`
	One     bool              `json:"one,omitempty"`
}

// Link joins two views at query time.
type Link struct {
	Name        string `json:"name" yaml:"name"`
	Description string `json:"description,omitempty"`
	// View is the target: a view of this projection, or PROJECTION.VIEW.
	View string `json:"view"`
	// Match maps fields of the target to fields of this view.
	Match map[string]string `json:"match"`
}

// Rule is a set of tests on a caller's claims that must all hold.
type Rule struct {
	// Fields maps fields of the row to the claims that they must equal.
	Fields map[string]string `json:"fields,omitempty"`
	// Claims maps claims to the constants that they must equal.
	Claims map[string]string `json:"claims,omitempty"`
}
