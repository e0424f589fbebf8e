// Package cell holds column values in PostgreSQL's binary wire format.
//
// A cell is a []byte: nil is NULL, and an empty one is the empty text. Every cell made here has the
// very bytes that PostgreSQL sends back for its value, jsonb included, so bytes.Equal means
// "unchanged" and PostgreSQL refuses none. Functions that take a cell trust it to be of their type.
package cell

import (
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/viewfold/viewfold/internal/nearmiss"
)

// Type is a column type. The zero Type is none.
type Type uint8

// The scalar types. Array gives the array type of each.
const (
	Text Type = iota + 1
	Boolean
	Smallint
	Integer
	Bigint
	Real
	Double
	Numeric
	UUID
	Date
	Time
	Timestamp
	Timestamptz
	Bytea
	JSONB

	arrayBit Type = 1 << 4
)

var scalars = [...]struct {
	name       string
	oid, array uint32
}{
	Text:        {"text", pgtype.TextOID, pgtype.TextArrayOID},
	Boolean:     {"boolean", pgtype.BoolOID, pgtype.BoolArrayOID},
	Smallint:    {"smallint", pgtype.Int2OID, pgtype.Int2ArrayOID},
	Integer:     {"integer", pgtype.Int4OID, pgtype.Int4ArrayOID},
	Bigint:      {"bigint", pgtype.Int8OID, pgtype.Int8ArrayOID},
	Real:        {"real", pgtype.Float4OID, pgtype.Float4ArrayOID},
	Double:      {"double precision", pgtype.Float8OID, pgtype.Float8ArrayOID},
	Numeric:     {"numeric", pgtype.NumericOID, pgtype.NumericArrayOID},
	UUID:        {"uuid", pgtype.UUIDOID, pgtype.UUIDArrayOID},
	Date:        {"date", pgtype.DateOID, pgtype.DateArrayOID},
	Time:        {"time", pgtype.TimeOID, pgtype.TimeArrayOID},
	Timestamp:   {"timestamp", pgtype.TimestampOID, pgtype.TimestampArrayOID},
	Timestamptz: {"timestamptz", pgtype.TimestamptzOID, pgtype.TimestamptzArrayOID},
	Bytea:       {"bytea", pgtype.ByteaOID, pgtype.ByteaArrayOID},
	JSONB:       {"jsonb", pgtype.JSONBOID, pgtype.JSONBArrayOID},
}

var aliases = map[string]Type{
	"varchar": Text, "character varying": Text, "string": Text, "bool": Boolean,
	"int2": Smallint, "int": Integer, "int4": Integer, "int8": Bigint, "long": Bigint,
	"float4": Real, "float8": Double, "float": Double, "double": Double, "decimal": Numeric,
	"time without time zone": Time, "timestamp without time zone": Timestamp,
	"timestamp with time zone": Timestamptz, "bytes": Bytea, "json": JSONB,
}

// ParseType reads a type's SQL name, or a usual alias, in any letter case.
func ParseType(name string) (Type, error) {
	base, isArray := strings.CutSuffix(strings.Join(strings.Fields(strings.ToLower(name)), " "), "[]")
	base = strings.TrimSpace(base)
	found := aliases[base]
	var known []string
	for t := Text; t <= JSONB; t++ {
		known = append(known, t.String())
		if base == t.String() {
			found = t
		}
	}
	switch {
	case found != 0 && isArray:
		return found.Array(), nil
	case found != 0:
		return found, nil
	case strings.HasSuffix(base, "[]"):
		return 0, fmt.Errorf("type %q: arrays have one dimension; use jsonb for nested lists", name)
	case strings.Contains(base, "("):
		return 0, fmt.Errorf("type %q: leave out the part in parentheses; a column keeps each value as it was written", name)
	}
	return 0, fmt.Errorf("unknown type %q%s", name, nearmiss.Hint(base, known))
}

// String returns the SQL name.
func (t Type) String() string {
	if t.IsArray() {
		return t.Elem().String() + "[]"
	}
	return scalars[t].name
}

// OID returns PostgreSQL's id of the type.
func (t Type) OID() uint32 {
	if t.IsArray() {
		return t.ArrayOID()
	}
	return scalars[t].oid
}

// ArrayOID returns the id of an array of t. PostgreSQL has no arrays of arrays: for an array type
// it is the type's own id.
func (t Type) ArrayOID() uint32 { return scalars[t.Elem()].array }

// Array returns the type of an array of t.
func (t Type) Array() Type { return t | arrayBit }

// Elem returns the type of an array's elements, and a scalar type itself.
func (t Type) Elem() Type { return t &^ arrayBit }

// IsArray reports whether t is an array type.
func (t Type) IsArray() bool { return t&arrayBit != 0 }

// IsNumber reports whether Add and Negate work on t.
func (t Type) IsNumber() bool { return t >= Smallint && t <= Numeric }

// IsInteger reports whether t is smallint, integer or bigint.
func (t Type) IsInteger() bool { return t >= Smallint && t <= Bigint }

// Ordered reports whether values of t can serve as versions.
func (t Type) Ordered() bool { return t == Text || t >= Smallint && t <= Timestamptz }

func (t Type) isMoment() bool { return t == Date || t == Timestamp || t == Timestamptz }
