package avro

import (
	"crypto/md5" //nolint:gosec // Debezium derives a UUID with it; nothing rests on its strength.
	"encoding/base64"
	"encoding/hex"
	"errors"

	"github.com/google/uuid"

	"github.com/viewfold/viewfold/internal/cell"
)

const placeholder = "__debezium_unavailable_value"

// ErrPlaceholder is for a place where no stored value can stand in for one that Debezium left out.
var ErrPlaceholder = errors.New("the value is Debezium's placeholder for a large value that did not change; set REPLICA IDENTITY FULL on the source table")

// Placeholders returns the encodings of what Debezium's PostgreSQL connector writes, in type t, for
// a large value that an update did not change.
func Placeholders(t *Type) (encodings [][]byte) {
	for _, v := range placeholderValues(t) {
		e := newEncoder(nil, 0)
		if e.value(t, v) == nil {
			encodings = append(encodings, e.out)
		}
	}
	return encodings
}

func placeholderValues(t *Type) (values []any) {
	switch {
	case t.logical == debeziumUUID:
		id := uuid.UUID(md5.Sum([]byte(placeholder))) //nolint:gosec // See the import.
		id[6], id[8] = id[6]&0x0f|0x30, id[8]&0x3f|0x80
		return []any{id}
	case t.Kind == String: // also hstore as JSON, and bytea under each binary.handling.mode
		return []any{
			placeholder, `{"` + placeholder + `":"` + placeholder + `"}`,
			hex.EncodeToString([]byte(placeholder)), base64.StdEncoding.EncodeToString([]byte(placeholder)),
		}
	case t.Kind == Bytes && t.Cell == cell.Bytea:
		return []any{placeholder}
	case t.Kind == Map:
		return []any{map[string]string{placeholder: placeholder}}
	case t.Kind == Array:
		for _, elem := range t.Elem.Alternatives() {
			if elem.Cell.IsNumber() || elem.unit != 0 { // one element for each byte
				values = append(values, []rune(placeholder))
			}
			for _, v := range placeholderValues(elem) {
				values = append(values, []any{v})
			}
		}
	}
	return values
}
