// Package scalar converts values: from PostgreSQL's binary form to JSON on the way out, and from
// JSON to PostgreSQL's text form on the way in. Whatever goes out comes back in as the same value,
// which cursors rely on.
package scalar

import (
	"encoding/json"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"
)

// Kind is a GraphQL scalar.
type Kind struct {
	Name string
	// Description is empty for the scalars of the GraphQL specification.
	Description string
	// Parse turns a decoded JSON value (numbers as json.Number) into PostgreSQL's text.
	Parse func(value any) (text string, ok bool)
	// Wants ends the sentence "expected ...".
	Wants string
}

// The GraphQL scalars.
var (
	String   = &Kind{"String", "", parseString, "a string"}
	Boolean  = &Kind{"Boolean", "", parseBoolean, "true or false"}
	Int      = &Kind{"Int", "", parseInt, "a 32-bit integer"}
	Float    = &Kind{"Float", "", parseFloat, "a number"}
	BigInt   = &Kind{"BigInt", "An integer. It leaves as a string and comes in as a string or a number.", parseBigInt, "a 64-bit integer"}
	Decimal  = &Kind{"Decimal", "An exact decimal number. It leaves as a string and comes in as a string or a number.", parseDecimal, "a decimal number"}
	UUID     = &Kind{"UUID", "A UUID in its usual text form.", parseUUID, "a UUID"}
	Date     = &Kind{"Date", "A day, such as 2026-01-31.", parseDate, `a date such as "2026-01-31"`}
	Time     = &Kind{"Time", "A time of day, such as 09:30:00.", parseTime, `a time such as "09:30:00"`}
	DateTime = &Kind{"DateTime", "An instant in RFC 3339. It leaves in UTC and keeps microseconds.", parseDateTime, `an RFC 3339 time such as "2026-01-31T09:30:00Z"`}
	Duration = &Kind{"Duration", "An ISO 8601 duration, such as P1DT2H.", parseDuration, `an ISO 8601 duration such as "P1DT2H"`}
	Bytes    = &Kind{"Bytes", "Bytes in base64.", parseBytes, "base64"}
	JSON     = &Kind{"JSON", "Any JSON value.", parseJSON, "a JSON value"}
)

// Kinds lists the GraphQL scalars.
var Kinds = []*Kind{String, Boolean, Int, Float, BigInt, Decimal, UUID, Date, Time, DateTime, Duration, Bytes, JSON}

// Named finds a GraphQL scalar, or returns nil.
func Named(name string) *Kind {
	for _, kind := range Kinds {
		if kind.Name == name {
			return kind
		}
	}
	return nil
}

// ParseText is Parse for a value whose JSON type does not matter, such as a claim.
func (k *Kind) ParseText(text string) (string, bool) {
	switch k {
	case Int, Float:
		return k.Parse(json.Number(text))
	case Boolean:
		return text, text == "true" || text == "false"
	}
	return k.Parse(text)
}

// Type is a PostgreSQL type.
type Type struct {
	SQL           string
	Kind          *Kind
	OID, ArrayOID uint32
	// Append writes a value that is not NULL as JSON.
	Append func(dst, value []byte) []byte
	// Sum and Avg name the types of those aggregates, where the type has them.
	Sum, Avg string
	// MinMax tells whether PostgreSQL has min and max for the type.
	MinMax bool
}

var types = []*Type{
	{"text", String, pgtype.TextOID, pgtype.TextArrayOID, AppendString[[]byte], "", "", true},
	{"boolean", Boolean, pgtype.BoolOID, pgtype.BoolArrayOID, appendBool, "", "", false},
	{"smallint", Int, pgtype.Int2OID, pgtype.Int2ArrayOID, appendInt2, "bigint", "numeric", true},
	{"integer", Int, pgtype.Int4OID, pgtype.Int4ArrayOID, appendInt4, "bigint", "numeric", true},
	{"bigint", BigInt, pgtype.Int8OID, pgtype.Int8ArrayOID, appendInt8, "numeric", "numeric", true},
	{"real", Float, pgtype.Float4OID, pgtype.Float4ArrayOID, appendFloat4, "real", "double precision", true},
	{"double precision", Float, pgtype.Float8OID, pgtype.Float8ArrayOID, appendFloat8, "double precision", "double precision", true},
	{"numeric", Decimal, pgtype.NumericOID, pgtype.NumericArrayOID, appendNumeric, "numeric", "numeric", true},
	{"uuid", UUID, pgtype.UUIDOID, pgtype.UUIDArrayOID, appendUUID, "", "", false},
	{"date", Date, pgtype.DateOID, pgtype.DateArrayOID, appendDate, "", "", true},
	{"time", Time, pgtype.TimeOID, pgtype.TimeArrayOID, appendTime, "", "", true},
	{"timestamp", DateTime, pgtype.TimestampOID, pgtype.TimestampArrayOID, appendTimestamp, "", "", true},
	{"timestamptz", DateTime, pgtype.TimestamptzOID, pgtype.TimestamptzArrayOID, appendTimestamp, "", "", true},
	{"interval", Duration, pgtype.IntervalOID, pgtype.IntervalArrayOID, appendInterval, "interval", "interval", true},
	{"bytea", Bytes, pgtype.ByteaOID, pgtype.ByteaArrayOID, appendBytes, "", "", false},
	{"jsonb", JSON, pgtype.JSONBOID, pgtype.JSONBArrayOID, appendJSONB, "", "", false},
}

// Of finds a PostgreSQL type by its name in the catalog, or returns nil.
func Of(sql string) *Type {
	for _, t := range types {
		if t.SQL == sql {
			return t
		}
	}
	return nil
}

// SameForm tells whether a value of the type got can be read as one of the type want.
func SameForm(want, got uint32) bool {
	return want == got ||
		want == pgtype.TextOID && (got == pgtype.VarcharOID || got == pgtype.BPCharOID) ||
		want == pgtype.TextArrayOID && (got == pgtype.VarcharArrayOID || got == pgtype.BPCharArrayOID)
}

// Comparand is the type of a value that a column of this type is compared with. It holds every
// value of the Kind, so that "less than 100000" is no error on a smallint.
func (t *Type) Comparand() *Type {
	if t.Kind == Int {
		return Of("integer")
	}
	return t
}

var arrayEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

// Array builds PostgreSQL's text for an array. The zero value is empty.
type Array struct{ items []byte }

// Add appends a value that is in PostgreSQL's text form.
func (a *Array) Add(text string) {
	a.items = append(append(append(a.items, ',', '"'), arrayEscapes.Replace(text)...), '"')
}

// AddNull appends NULL.
func (a *Array) AddNull() { a.items = append(a.items, ",NULL"...) }

// Text ends the array.
func (a *Array) Text() []byte {
	if len(a.items) == 0 {
		return []byte("{}")
	}
	a.items[0] = '{'
	return append(a.items, '}')
}
