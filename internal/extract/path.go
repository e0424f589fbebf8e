package extract

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/viewfold/viewfold/internal/nearmiss"
)

const maxSteps = 32

// origin is the part of a record where a path starts.
type origin uint8

const (
	nowhere origin = iota
	fromValue
	fromKey
	fromItem
	fromSource
	fromHeader
	fromTimestamp
	fromPartition
	fromOffset
	fromIndex
	fromKeyNumber
)

var origins = []string{
	fromValue: "$value", fromKey: "$key", fromItem: "$item", fromSource: "$source", fromHeader: "$header",
	fromTimestamp: "$timestamp", fromPartition: "$partition", fromOffset: "$offset", fromIndex: "$index",
	fromKeyNumber: "$key_number",
}

// Path names a place in a record. The zero Path names none.
type Path struct {
	origin origin
	// rest is the dotted fields after the origin, or a header's name.
	rest string
}

// ParsePath reads a dotted path into the value, or one that starts with $value, $key, $item,
// $source or $header, or one of $timestamp, $partition, $offset, $index and $key_number.
func ParsePath(text string) (Path, error) {
	if text == "" {
		return Path{}, errors.New("the path is empty")
	}
	p, dotted := Path{fromValue, text}, true
	if text[0] == '$' {
		var first string
		first, p.rest, dotted = strings.Cut(text, ".")
		i := slices.Index(origins, first)
		if i < 0 {
			return Path{}, fmt.Errorf("path %q: there is no %s%s", text, first, nearmiss.Hint(first, origins[1:]))
		}
		p.origin = origin(i)
	}
	var fault string
	switch {
	case p.origin == fromHeader && p.rest == "":
		fault = "name the header, as in $header.id"
	case p.origin == fromHeader:
	case p.origin > fromHeader && dotted:
		fault = origins[p.origin] + " has no fields"
	case dotted && slices.Contains(strings.Split(p.rest, "."), ""):
		fault = "a field's name is empty"
	case strings.ContainsAny(p.rest, "[]"):
		fault = "a path cannot pick an element; use `each`, or a jsonb column"
	case strings.ContainsFunc(p.rest, unicode.IsSpace) || strings.ContainsAny(p.rest, "()'\"$"):
		fault = "a path is field names with dots between them; write a constant as {const: X}, and an expression in a view"
	case len(p.steps()) > maxSteps:
		fault = fmt.Sprintf("it has more than %d fields", maxSteps)
	}
	if fault != "" {
		return Path{}, fmt.Errorf("path %q: %s", text, fault)
	}
	return p, nil
}

// String returns the path as ParsePath reads it.
func (p Path) String() string {
	switch {
	case p.rest == "":
		return origins[p.origin]
	case p.origin == fromValue:
		return p.rest
	}
	return origins[p.origin] + "." + p.rest
}

// IsZero reports whether p names no place.
func (p Path) IsZero() bool { return p.origin == nowhere }

// FromValue reports whether p leads into the value, which for Debezium is the row.
func (p Path) FromValue() bool { return p.origin == fromValue }

// FromItem reports whether p is $item, a path into it, or $index.
func (p Path) FromItem() bool { return p.origin == fromItem || p.origin == fromIndex }

// IsIndex reports whether p is $index.
func (p Path) IsIndex() bool { return p.origin == fromIndex }

func (p Path) steps() []string {
	if p.rest == "" {
		return nil
	}
	return strings.Split(p.rest, ".")
}
