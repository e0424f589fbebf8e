// Package avro reads and writes Avro's binary encoding by plans compiled from a writer's schema.
//
// Index.Load is the one gate for untrusted bytes: it bounds depth and counts, and needs every byte
// to be used. Everything else that reads takes a Spot of a loaded Index.
package avro

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/viewfold/viewfold/internal/cell"
	"github.com/viewfold/viewfold/internal/nearmiss"
)

// Kind is one of Avro's types.
type Kind uint8

// Avro's types.
const (
	Null Kind = iota
	Boolean
	Int
	Long
	Float
	Double
	Bytes
	String
	Fixed
	Enum
	Record
	Array
	Map
	Union
)

var kindNames = []string{"null", "boolean", "int", "long", "float", "double", "bytes", "string", "fixed", "enum", "record", "array", "map", "union"}

// Type is a parsed schema, or a part of one. It never changes, and it may contain itself.
type Type struct {
	Kind Kind
	// Name is the full name of a record, enum or fixed, and else the kind's name.
	Name     string
	Aliases  []string
	Fields   []Field // of a record
	Branches []*Type // of a union
	Elem     *Type   // of an array or a map
	// Cell is the column type that holds a scalar as its writer meant it. Other types have none.
	Cell cell.Type
	// Connect is the name that Kafka Connect gave the type, if it came from there.
	Connect string

	symbols          []string
	size             int
	logical          string
	unit             time.Duration // of a date, time or timestamp
	scale, precision int
}

// Field is a field of a record.
type Field struct {
	Name       string
	Aliases    []string
	Type       *Type
	HasDefault bool
	fallback   any // the default, as decoded JSON
}

// ShortName returns a name without its namespace.
func ShortName(name string) string { return name[strings.LastIndexByte(name, '.')+1:] }

// Is reports whether name is the short or the full form of the type's name or of an alias.
func (t *Type) Is(name string) bool {
	matches := func(own string) bool { return own == name || ShortName(own) == name }
	return matches(t.Name) || slices.ContainsFunc(t.Aliases, matches)
}

// String describes the type for messages.
func (t *Type) String() string {
	switch {
	case t.Kind == Union:
		names := make([]string, len(t.Branches))
		for i, branch := range t.Branches {
			names[i] = branch.String()
		}
		return "union of " + strings.Join(names, ", ")
	case t.Elem != nil:
		return t.Name + " of " + t.Elem.String()
	case t.logical != "":
		return t.logical
	case t.Kind >= Fixed:
		return kindNames[t.Kind] + " " + ShortName(t.Name)
	}
	return t.Name
}

// Alternatives returns the branches of a union other than null, or else the type itself.
func (t *Type) Alternatives() []*Type {
	if t.Kind != Union {
		return []*Type{t}
	}
	return slices.DeleteFunc(slices.Clone(t.Branches), func(b *Type) bool { return b.Kind == Null })
}

// Symbols returns those of an enum. The caller must not change them.
func (t *Type) Symbols() []string { return t.symbols }

// Records returns every record type in t, each once.
func (t *Type) Records() []*Type {
	var records []*Type
	seen := map[*Type]bool{}
	for queue := []*Type{t}; len(queue) > 0; queue = queue[1:] {
		next := queue[0]
		if next == nil || seen[next] {
			continue
		}
		if seen[next] = true; next.Kind == Record {
			records = append(records, next)
		}
		queue = append(append(queue, next.Elem), next.Branches...)
		for _, f := range next.Fields {
			queue = append(queue, f.Type)
		}
	}
	return records
}

// Fold returns a field name without its case and its underscores.
func Fold(name string) string { return strings.ToLower(strings.ReplaceAll(name, "_", "")) }

// Find returns the index of the record's field that name stands for, or -1. It tries the exact
// name, then the name without case and underscores, then aliases.
func (t *Type) Find(name string) (int, error) {
	if i := slices.IndexFunc(t.Fields, func(f Field) bool { return f.Name == name }); i >= 0 {
		return i, nil
	}
	folded := Fold(name)
	same := func(other string) bool { return Fold(other) == folded }
	for _, matches := range []func(Field) bool{
		func(f Field) bool { return same(f.Name) },
		func(f Field) bool { return slices.ContainsFunc(f.Aliases, same) },
	} {
		i := slices.IndexFunc(t.Fields, matches)
		if i < 0 {
			continue
		}
		if j := slices.IndexFunc(t.Fields[i+1:], matches); j >= 0 {
			return -1, fmt.Errorf("%q could mean %q or %q of %s; use the exact name", name, t.Fields[i].Name, t.Fields[i+1+j].Name, t)
		}
		return i, nil
	}
	return -1, nil
}

// Has reports whether t, or a branch of it, is a record with a field that name could mean.
func (t *Type) Has(name string) bool {
	return slices.ContainsFunc(t.Alternatives(), func(branch *Type) bool {
		i, err := branch.Find(name)
		return i >= 0 || err != nil
	})
}

func (t *Type) fieldNames() []string {
	names := make([]string, len(t.Fields))
	for i, f := range t.Fields {
		names[i] = f.Name
	}
	return names
}

// MissingError says that a record lacks a field, and that nothing stands in for it. A version
// registered later can mend that, so a plan that gave this error must not be kept.
type MissingError struct {
	Record *Type
	Field  string
}

func (e *MissingError) Error() string {
	return fmt.Sprintf("%s has no field %q, and no alias or default stands in for it%s", e.Record, e.Field, nearmiss.Hint(e.Field, e.Record.fieldNames()))
}

// Choice is where a record's value for some name comes from. With neither part, there is none.
type Choice struct {
	// Field is the index of the record's own field, or -1.
	Field int
	// Donor is a field with a default, from another version of the record.
	Donor *Field
}

// Chooser looks for a field in a record and in its other versions. A caller that can do without the
// field says so, since finding nothing is then an answer to keep for replays.
type Chooser func(record *Type, name string, dispensable bool) (Choice, error)
