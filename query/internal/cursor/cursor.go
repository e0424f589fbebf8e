// Package cursor holds the form of a paging cursor: the base64 of a JSON array, whose first element
// names the order and whose others are a row's values in that order.
package cursor

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
)

// Cursor is a place in one order of one view.
type Cursor struct {
	Order string
	// Values are as decoded from JSON, with numbers as json.Number.
	Values []any
}

// Append writes the JSON array as a cursor, in quotes.
func Append(dst, array []byte) []byte {
	return append(base64.RawURLEncoding.AppendEncode(append(dst, '"'), array), '"')
}

// Parse gives the zero Cursor, which belongs to no order, for a value that is no cursor.
func Parse(value any) Cursor {
	text, _ := value.(string)
	array, err := base64.RawURLEncoding.DecodeString(text)
	if err != nil {
		return Cursor{}
	}
	decoder := json.NewDecoder(bytes.NewReader(array))
	decoder.UseNumber()
	var values []any
	if decoder.Decode(&values) != nil || len(values) == 0 {
		return Cursor{}
	}
	order, _ := values[0].(string)
	return Cursor{Order: order, Values: values[1:]}
}
