package cell

import (
	"database/sql/driver"
	"encoding"
	"encoding/json"
	"fmt"
	"math/big"
	"reflect"
	"strconv"
	"time"
)

// Converts reports whether Convert takes scalars of type from to the type to. A given value may
// still not fit.
func Converts(from, to Type) bool {
	switch {
	case to.IsArray() || to == JSONB:
		return from == to
	case from == to || from == Text || to == Text:
		return true
	}
	return from.IsNumber() && to.IsNumber() || from.isMoment() && to.isMoment() ||
		from == Bytea && to == UUID || from == UUID && to == Bytea
}

// Convert writes the cell c of type from as a cell of type to. It rounds only into real and double
// precision; any other loss is an error. Text and bytea turn into each other as UTF-8.
func (b *Buffer) Convert(from, to Type, c []byte) error {
	switch {
	case !Converts(from, to):
		return fmt.Errorf("%s does not convert to %s", from, to)
	case from == Bytea && to == UUID && len(c) != 16:
		return fmt.Errorf("a uuid has 16 bytes, not %d", len(c))
	case to == Bytea || from == Bytea && to == UUID || from == to && to != Text:
		b.B = append(b.B, c...)
		return nil
	case from == Text || from == Bytea:
		return b.Parse(to, c)
	case from.IsInteger():
		return b.Int(to, Int(c))
	case from == Real && to == Double || from == Double && to == Real:
		return b.Float(to, Float(c))
	case from.isMoment() && to.isMoment():
		at, finite := Instant(c)
		if finite {
			return b.Moment(to, at)
		}
		b.Infinity(to, Int(c) > 0)
		return nil
	case to == Text:
		b.B = from.AppendText(b.B, c)
		return nil
	case to.IsInteger() && from != Numeric: // the shortest digits of a large float are not its value
		return b.Parse(to, strconv.AppendFloat(nil, Float(c), 'g', 20, 64))
	}
	return b.Parse(to, from.AppendText(nil, c))
}

// FromGo appends the cell for a Go value to dst. For nil, and a nil pointer, slice or map, it
// returns nil. A string is parsed, except that for jsonb it is a JSON string: pass JSON text as
// json.RawMessage or []byte. A time.Time gives a date by its own zone, and a timestamp in UTC.
func (t Type) FromGo(dst []byte, v any) ([]byte, error) {
	b := Buffer{B: dst}
	null, err := b.Go(t, v)
	if null {
		return nil, err
	}
	return b.cell(err)
}

// Go writes a Go value as FromGo does. For NULL it writes nothing.
func (b *Buffer) Go(t Type, v any) (null bool, err error) {
	value := reflect.ValueOf(v)
	switch value.Kind() {
	case reflect.Invalid:
		return true, nil
	case reflect.Pointer, reflect.Slice, reflect.Map:
		if value.IsNil() {
			return true, nil
		}
	}
	if t == JSONB {
		return false, b.goJSON(v)
	}
	switch v := v.(type) {
	case string:
		return false, b.goString(t, v)
	case time.Time:
		return false, b.goTime(t, v)
	case time.Duration:
		if t == Time {
			return false, b.Clock(v)
		}
	case big.Rat:
		return false, b.goRat(t, &v)
	case *big.Rat:
		return false, b.goRat(t, v)
	case big.Int:
		return false, b.goString(t, v.String())
	case *time.Time:
		return false, b.goTime(t, *v)
	case driver.Valuer:
		if t != UUID && t != Bytea || value.Kind() != reflect.Array { // a UUID's own bytes are quicker
			plain, err := v.Value()
			if err != nil {
				return false, err
			}
			return b.Go(t, plain)
		}
	case encoding.TextMarshaler:
		if t == Text || !value.CanInt() && !value.CanUint() {
			text, err := v.MarshalText()
			if err != nil {
				return false, err
			}
			return false, b.Parse(t, text)
		}
	}
	if value.Kind() == reflect.Pointer {
		return b.Go(t, value.Elem().Interface())
	}
	return false, b.goKind(t, value)
}

func (b *Buffer) goKind(t Type, v reflect.Value) error {
	var space [16]byte
	plain := Buffer{B: space[:0]}
	isList := v.Kind() == reflect.Slice || v.Kind() == reflect.Array
	switch {
	case v.CanInt():
		return b.Int(t, v.Int())
	case v.CanUint() && (t.IsNumber() || t == Text):
		return b.Parse(t, strconv.AppendUint(nil, v.Uint(), 10))
	case v.CanFloat():
		from := Double
		if v.Kind() == reflect.Float32 {
			from = Real
		}
		if err := plain.Float(from, v.Float()); err != nil {
			return err
		}
		return b.Convert(from, t, plain.B)
	case v.Kind() == reflect.Bool:
		plain.Bool(v.Bool())
		return b.Convert(Boolean, t, plain.B)
	case v.Kind() == reflect.String:
		return b.goString(t, v.String())
	case isList && t.IsArray():
		return b.goArray(t, v)
	case isList && v.Type().Elem() == reflect.TypeFor[byte]():
		raw := make([]byte, v.Len())
		reflect.Copy(reflect.ValueOf(raw), v)
		return b.Convert(Bytea, t, raw)
	}
	return fmt.Errorf("a Go %s does not convert to %s", v.Type(), t)
}

func (b *Buffer) goString(t Type, s string) error {
	if t == Bytea {
		b.B = append(b.B, s...)
		return nil
	}
	return b.Parse(t, []byte(s))
}

func (b *Buffer) goJSON(v any) (err error) {
	text, ok := v.([]byte)
	if !ok {
		if text, err = json.Marshal(v); err != nil {
			return err
		}
	}
	return b.Parse(JSONB, text)
}

func (b *Buffer) goTime(t Type, at time.Time) error {
	switch t {
	case Date:
		return b.Moment(t, time.Date(at.Year(), at.Month(), at.Day(), 0, 0, 0, 0, time.UTC))
	case Timestamp, Timestamptz:
		return b.Moment(t, at)
	case Time:
		return b.parseClock(at.Format("15:04:05.999999"))
	case Text:
		return b.goString(t, at.UTC().Format(time.RFC3339Nano))
	}
	return fmt.Errorf("a Go time.Time does not convert to %s", t)
}

func (b *Buffer) goRat(t Type, r *big.Rat) error {
	if t == Real || t == Double {
		f, _ := r.Float64()
		return b.Float(t, f)
	}
	scale, exact := r.FloatPrec()
	if !exact {
		return fmt.Errorf("%.60s has no exact decimal form; round it with FloatString", r.String())
	}
	return b.goString(t, r.FloatString(scale))
}

func (b *Buffer) goArray(t Type, list reflect.Value) error {
	array := b.OpenArray(t)
	for i := range list.Len() {
		start := b.Open()
		switch null, err := b.Go(t.Elem(), list.Index(i).Interface()); {
		case err != nil:
			return fmt.Errorf("element %d: %w", i, err)
		case null:
			be.PutUint32(b.B[start-4:], nullLength)
		default:
			b.Close(start)
		}
	}
	b.CloseArray(array)
	return nil
}
