package views

import (
	"encoding/json"
	"fmt"
	"strings"
)

// Source is where a value comes from: a path into the record, such as "details.title",
// "$header.id" or "$item.sku", or a constant made by [Const].
type Source string

const (
	constPrefix = "$const:"
	constNull   = "$null"
)

// Const is the constant value. Nil is NULL; slices and maps suit array and jsonb columns.
func Const(value any) Source {
	switch v := value.(type) {
	case nil:
		return constNull
	case string:
		return Source(constPrefix + v)
	}
	text, err := json.Marshal(value)
	if err != nil {
		return Source(constPrefix + fmt.Sprint(value)) // the column's type takes or refuses it
	}
	return Source(constPrefix + strings.Trim(string(text), `"`))
}

// Constant reports whether s is a constant, and returns its text, or nil for NULL.
func (s Source) Constant() (text *string, ok bool) {
	if rest, found := strings.CutPrefix(string(s), constPrefix); found {
		return &rest, true
	}
	return nil, s == constNull
}
