package avro

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/viewfold/viewfold/internal/cell"
	"github.com/viewfold/viewfold/internal/nearmiss"
)

// dialect says where the values come from, which decides how a string stands for bytes.
type dialect uint8

const (
	fromGo      dialect = iota // its own bytes
	fromJSON                   // base64
	fromDefault                // a code point for each byte; logical types play no part
)

// maxDeadEnds bounds the work thrown away on union branches, which nested unions multiply.
const maxDeadEnds = 1 << 22

var errDeadEnds = errors.New("the value could be too many combinations of the schema's unions; name the branches")

type encoder struct {
	out     []byte
	dialect dialect
	depth   int
	// stretch counts the liberties taken: defaults filled in, and values read as another kind.
	// Of a union's branches, the one that takes the fewest wins.
	stretch       int
	steps, wasted int
}

func newEncoder(dst []byte, d dialect) *encoder { return &encoder{out: dst, dialect: d} }

// Encode appends the encoding of a Go value to dst.
func Encode(dst []byte, t *Type, v any) ([]byte, error) { return newEncoder(dst, fromGo).finish(t, v) }

// EncodeJSON appends the encoding of a value in plain JSON to dst.
func EncodeJSON(dst []byte, t *Type, text []byte) ([]byte, error) {
	v, err := cell.DecodeJSON(bytes.TrimPrefix(text, []byte("\uFEFF")))
	if err != nil {
		return nil, err
	}
	return newEncoder(dst, fromJSON).finish(t, v)
}

func (e *encoder) finish(t *Type, v any) ([]byte, error) {
	if err := e.value(t, v); err != nil {
		return nil, err
	}
	return e.out, nil
}

func (e *encoder) long(n int64) { e.out = binary.AppendVarint(e.out, n) }

func (e *encoder) bytes(b []byte) {
	e.long(int64(len(b)))
	e.out = append(e.out, b...)
}

func (e *encoder) value(t *Type, v any) error {
	e.steps++
	e.depth++
	defer func() { e.depth-- }()
	value := reflect.ValueOf(v)
	for value.Kind() == reflect.Pointer {
		value = value.Elem()
	}
	switch {
	case e.depth > cell.MaxDepth:
		return cell.ErrDepth
	case e.wasted > maxDeadEnds:
		return errDeadEnds
	case t.Kind == Union:
		return e.union(t, value)
	case t.Kind == Null && !value.IsValid():
		return nil
	case !value.IsValid() || t.Kind == Null:
		return misfit(t, value)
	case t.Cell != 0 && (t.Kind != Record || value.Kind() != reflect.Map):
		return e.scalar(t, value)
	case t.Kind == Record:
		return e.record(t, value)
	case t.Kind == Array && (value.Kind() == reflect.Slice || value.Kind() == reflect.Array):
		return e.items(value.Len(), func(i int) error { return within(i, e.value(t.Elem, value.Index(i).Interface())) })
	case t.Kind == Map && isObject(value):
		entries := entriesOf(value)
		keys := slices.Sorted(maps.Keys(entries))
		return e.items(len(keys), func(i int) error {
			e.bytes([]byte(keys[i]))
			return within(keys[i], e.value(t.Elem, entries[keys[i]]))
		})
	}
	return misfit(t, value)
}

func misfit(t *Type, v reflect.Value) error {
	what := "null"
	if v.IsValid() {
		switch x := v.Interface().(type) {
		case string:
			what = fmt.Sprintf("%.60q", x)
		case json.Number, bool:
			what = fmt.Sprintf("%.60s", fmt.Sprint(x))
		case map[string]any:
			what = "an object"
		case []any:
			what = "a list"
		default:
			what = "a Go " + v.Type().String()
		}
	}
	return fmt.Errorf("%s does not fit the Avro %s", what, t)
}

// pathError is an error somewhere inside a value. The innermost step comes first.
type pathError struct {
	steps []any
	error
}

func (e *pathError) Unwrap() error { return e.error }

func (e *pathError) Error() string {
	path := ""
	for _, step := range e.steps {
		path = fmt.Sprintf(".%v%s", step, path)
	}
	return fmt.Sprintf("field %.200s: %v", path[1:], e.error)
}

func within(step any, err error) error {
	if err == nil {
		return nil
	}
	inner, ok := errors.AsType[*pathError](err)
	if !ok {
		inner = &pathError{error: err}
	}
	return &pathError{append(slices.Clip(inner.steps), step), inner.error}
}

func (e *encoder) items(n int, item func(i int) error) error {
	if n > 0 {
		e.long(int64(n))
	}
	for i := range n {
		if err := item(i); err != nil {
			return err
		}
	}
	e.long(0)
	return nil
}

func isObject(v reflect.Value) bool {
	return v.Kind() == reflect.Map && v.Type().Key().Kind() == reflect.String
}

func entriesOf(v reflect.Value) map[string]any {
	if entries, ok := v.Interface().(map[string]any); ok {
		return entries
	}
	entries := make(map[string]any, v.Len())
	for key, value := range v.Seq2() {
		entries[key.String()] = value.Interface()
	}
	return entries
}

// record refuses a name that the schema lacks, since its value would be lost in silence.
func (e *encoder) record(t *Type, v reflect.Value) error {
	values, given := make([]any, len(t.Fields)), make([]bool, len(t.Fields))
	set := func(name string, value any, optional bool) error {
		switch i, err := t.Find(name); {
		case err != nil || i < 0 && optional:
			return err
		case i < 0:
			return fmt.Errorf("%s has no field %q%s", t, name, nearmiss.Hint(name, t.fieldNames()))
		case given[i]:
			return fmt.Errorf("field %q of %s is given twice", t.Fields[i].Name, t)
		default:
			values[i], given[i] = value, true
			return nil
		}
	}
	switch {
	case isObject(v):
		for name, value := range entriesOf(v) {
			if err := set(name, value, e.dialect == fromDefault); err != nil {
				return err
			}
		}
	case v.Kind() == reflect.Struct && len(fieldsOf(v.Type())) > 0 || v.Kind() == reflect.Struct && v.NumField() == 0:
		for _, f := range fieldsOf(v.Type()) {
			if err := set(f.name, v.FieldByIndex(f.index).Interface(), f.optional); err != nil {
				return err
			}
		}
	default:
		return misfit(t, v)
	}
	for i := range t.Fields {
		if err := e.field(&t.Fields[i], values[i], given[i]); err != nil {
			return within(t.Fields[i].Name, err)
		}
	}
	return nil
}

func (e *encoder) field(f *Field, v any, given bool) error {
	if given {
		return e.value(f.Type, v)
	}
	if e.stretch++; f.HasDefault {
		return e.fallback(f)
	}
	if e.value(f.Type, nil) != nil {
		return errors.New("it is missing, and has no default")
	}
	return nil
}

func (e *encoder) fallback(f *Field) error {
	outer, stretch := e.dialect, e.stretch
	e.dialect = fromDefault
	if outer == fromDefault {
		e.wasted++ // defaults within defaults multiply too
	}
	err := e.value(f.Type, f.fallback)
	e.dialect, e.stretch = outer, stretch
	if err != nil && outer != fromDefault {
		return fmt.Errorf("the schema's default for %q: %w", f.Name, err)
	}
	return err
}
