// Package catalog is what the views package stores about a version, and all that the query
// package knows of it. It is kept as JSON in viewfold.versions.catalog.
package catalog

import (
	"crypto/sha256"
	"strconv"

	"github.com/viewfold/viewfold/internal/sqltext"
)

// Channel is notified, with a consumer's id, when it commits, and with "catalog" when a
// projection's revision changes. Polling is the baseline; this only makes readers quicker.
const Channel = "viewfold"

// Projection describes one version of a projection.
type Projection struct {
	Name   string  `json:"name"`
	Topics []Topic `json:"topics"`
	Views  []View  `json:"views"`
}

// Topic is a topic that the version reads.
type Topic struct {
	Name string `json:"name"`
	// EventIDs tells whether the ids of its events are kept in the inbox.
	EventIDs bool `json:"eventIds,omitempty"`
}

// View is a stored view. Its table has one column for each field, under the field's name.
type View struct {
	Name string `json:"name"`
	Object
	// Table is the quoted, qualified name of the table that holds the rows.
	Table string `json:"table"`
	// Key names the fields that tell rows apart. They are indexed, in this order. Only a grouped
	// view has key fields that may be NULL.
	Key []string `json:"key"`
	// Search names the fields of the full-text index; see SearchDocument.
	Search []string `json:"search,omitempty"`
	Links  []Link   `json:"links,omitempty"`
	// Access is nil where the definition says nothing.
	Access *Access `json:"access,omitempty"`
}

// Object is the shape of a view's row, or of an object nested in one.
type Object struct {
	// Type is the GraphQL type's name.
	Type        string  `json:"type"`
	Description string  `json:"description,omitempty"`
	Fields      []Field `json:"fields"`
}

// Field is a scalar, an array of scalars, a nested object or a list of nested objects.
type Field struct {
	Name        string `json:"name"`
	Description string `json:"description,omitempty"`
	// Type is text, boolean, smallint, integer, bigint, real, double precision, numeric, uuid,
	// date, time, timestamp, timestamptz, interval, bytea or jsonb, or one of these followed by
	// "[]". It is empty where Object is set.
	Type string `json:"type,omitempty"`
	// Object is stored as a composite value whose attributes are its Fields, in that order and
	// under those names. With List it is an array of them, which is never NULL.
	Object  *Object `json:"object,omitempty"`
	List    bool    `json:"list,omitempty"`
	NotNull bool    `json:"notNull,omitempty"`
	// Hidden fields are stored, for links, search and access, and are never served.
	Hidden bool `json:"hidden,omitempty"`
}

// Link joins a view to another at query time.
type Link struct {
	Name        string `json:"name"`
	Description string `json:"description,omitempty"`
	Projection  string `json:"projection"`
	View        string `json:"view"`
	// Match maps fields of the target to fields of this view.
	Match map[string]string `json:"match"`
}

// Access says who sees a row: everyone, or those who pass every test of any one alternative.
type Access struct {
	Public       bool     `json:"public,omitempty"`
	Alternatives [][]Test `json:"alternatives,omitempty"`
}

// Test holds when the claim, or any element of it, equals the row's Field (or any element of an
// array field), or, where Field is empty, equals Value.
type Test struct {
	Claim string `json:"claim"`
	Field string `json:"field,omitempty"`
	Value string `json:"value,omitempty"`
}

// SearchDocument is the tsvector expression that a view's full-text index holds. The prefix, a
// table alias and a dot or else empty, goes before each column.
func SearchDocument(prefix string, fields []string) string {
	return "to_tsvector('simple', " + sqltext.Join(fields, " || ' ' || ", func(field string) string {
		return "coalesce(" + prefix + sqltext.Name(field) + ", '')"
	}) + ")"
}

// Inbox names the table of the event ids that a consumer has applied: (id uuid, seen bigint),
// where id is an InboxID and seen is the record's time in Unix seconds.
func Inbox(consumer int32) string { return "viewfold.inbox_" + strconv.Itoa(int(consumer)) }

// InboxIDBytes is how much of an InboxID is not zero. Two of a billion ids are equal with odds of 1 in 10^11.
const InboxIDBytes = 12

// InboxID is the form in which the inbox and the dead letters hold an event's id.
func InboxID(topic string, id []byte) (hash [16]byte) {
	text := append(append(append(make([]byte, 0, 128), topic...), 0), id...)
	sum := sha256.Sum256(text)
	copy(hash[:], sum[:InboxIDBytes])
	return hash
}
