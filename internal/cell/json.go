package cell

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

const (
	jsonbVersion = 1
	// MaxDepth bounds nesting, well below where PostgreSQL's parser runs out of stack.
	MaxDepth = 1000
	// MaxSize bounds the bytes that one event may turn into. Ten bytes of input can stand for a
	// number of 100,000 digits.
	MaxSize = 128 << 20
)

// Errors for input past a limit.
var (
	ErrDepth = fmt.Errorf("the value is nested more than %d deep", MaxDepth)
	ErrSize  = fmt.Errorf("the value would take more than %d MiB", MaxSize>>20)
)

// DecodeJSON reads exactly one JSON value, and keeps its numbers as json.Number.
func DecodeJSON(text []byte) (any, error) {
	if !utf8.Valid(text) {
		return nil, errUTF8
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	var value any
	if err := decoder.Decode(&value); err != nil {
		return nil, fmt.Errorf("not valid JSON: %w", err)
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return nil, errors.New("not valid JSON: there is more after the first value")
	}
	return value, nil
}

// OpenJSONB starts a jsonb cell. Its text must follow as PostgreSQL prints it: ", " and ": "
// between the parts, keys in the order of CompareKeys, and numbers with no exponent.
func (b *Buffer) OpenJSONB() { b.B = append(b.B, jsonbVersion) }

// CompareKeys gives the order of a jsonb object's keys.
func CompareKeys(a, b string) int { return cmp.Or(len(a)-len(b), strings.Compare(a, b)) }

// JSON writes JSON text again as PostgreSQL prints it.
func (b *Buffer) JSON(text []byte) error { return b.json(text, false) }

func (b *Buffer) json(text []byte, leastScale bool) error {
	value, err := DecodeJSON(text)
	if err != nil {
		return err
	}
	return b.jsonValue(value, leastScale, 0)
}

func (b *Buffer) jsonValue(value any, leastScale bool, depth int) error {
	switch {
	case depth > MaxDepth:
		return ErrDepth
	case len(b.B) > MaxSize:
		return ErrSize
	}
	switch v := value.(type) {
	case nil:
		b.B = append(b.B, "null"...)
	case bool:
		b.B = strconv.AppendBool(b.B, v)
	case string:
		b.Quote(b.Storable(v))
	case json.Number:
		n, err := Numeric.Parse(string(v))
		if err != nil {
			return err
		}
		if leastScale {
			n = Numeric.Key(n)
		}
		b.B = Numeric.AppendText(b.B, n)
	case []any:
		return b.jsonList('[', ']', len(v), func(i int) error { return b.jsonValue(v[i], leastScale, depth+1) })
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(v)) {
			if storable := b.Storable(key); storable != key {
				v[storable] = v[key]
				delete(v, key)
			}
		}
		keys := slices.SortedFunc(maps.Keys(v), CompareKeys)
		return b.jsonList('{', '}', len(keys), func(i int) error {
			b.Quote(keys[i])
			b.B = append(b.B, ": "...)
			return b.jsonValue(v[keys[i]], leastScale, depth+1)
		})
	}
	return nil
}

func (b *Buffer) jsonList(opening, closing byte, n int, item func(i int) error) error {
	b.B = append(b.B, opening)
	for i := range n {
		if i > 0 {
			b.B = append(b.B, ", "...)
		}
		if err := item(i); err != nil {
			return err
		}
	}
	b.B = append(b.B, closing)
	return nil
}

// Storable returns s with U+FFFD for each U+0000, and counts them.
func (b *Buffer) Storable(s string) string {
	if strings.IndexByte(s, 0) < 0 {
		return s
	}
	b.Replaced += strings.Count(s, "\x00")
	return strings.ReplaceAll(s, "\x00", "\uFFFD")
}

// Quote writes a JSON string with PostgreSQL's choice of escapes, which is not encoding/json's.
func (b *Buffer) Quote(s string) {
	const escaped, letters = "\"\\\b\f\n\r\t", `"\bfnrt`
	b.B = append(b.B, '"')
	for i := range len(s) {
		if c := s[i]; c >= ' ' && c != '"' && c != '\\' {
			b.B = append(b.B, c)
		} else if j := strings.IndexByte(escaped, c); j >= 0 {
			b.B = append(b.B, '\\', letters[j])
		} else {
			b.B = fmt.Appendf(b.B, `\u%04x`, c)
		}
	}
	b.B = append(b.B, '"')
}
