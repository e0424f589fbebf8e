package avro

import (
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"reflect"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/viewfold/viewfold/internal/cell"
	"github.com/viewfold/viewfold/internal/nearmiss"
)

var numberType = reflect.TypeFor[json.Number]()

func isNumber(v reflect.Value) bool {
	return v.Type() == numberType || v.CanInt() || v.CanUint() || v.CanFloat()
}

func isString(v reflect.Value) bool { return v.Kind() == reflect.String && v.Type() != numberType }

func (e *encoder) scalar(t *Type, v reflect.Value) error {
	to := t.Cell
	if e.dialect == fromDefault && (to != cell.Numeric || isString(v)) {
		to = plainCells[t.Kind]
	}
	if t.unit != 0 && isNumber(v) && v.Type() != durationType { // already in the type's unit
		to = plainCells[t.Kind]
		e.stretch++
	}
	switch to {
	case cell.Text:
		return e.text(t, v)
	case cell.Bytea:
		return e.binary(t, v)
	case cell.Date, cell.Timestamp, cell.Timestamptz:
		return e.moment(t, v)
	case 0:
		return misfit(t, v)
	}
	if to == cell.Boolean && v.Kind() != reflect.Bool || v.Kind() == reflect.Map {
		return misfit(t, v)
	}
	c, err := toCell(t, to, v)
	if err != nil {
		return err
	}
	if isString(v) {
		e.stretch += 2
	}
	return e.cell(t, to, c)
}

func toCell(t *Type, to cell.Type, v reflect.Value) ([]byte, error) {
	c, err := to.FromGo(nil, v.Interface())
	if err == nil && c == nil {
		return nil, misfit(t, reflect.Value{})
	}
	return c, err
}

func (e *encoder) cell(t *Type, of cell.Type, c []byte) error {
	switch of {
	case cell.Integer, cell.Bigint:
		e.long(cell.Int(c))
	case cell.Time:
		e.long(cell.Int(c) * 1000 / int64(t.unit))
	case cell.Real:
		e.stretch += 2 // it may round
		e.out = binary.LittleEndian.AppendUint32(e.out, binary.BigEndian.Uint32(c))
	case cell.Double:
		e.stretch++
		e.out = binary.LittleEndian.AppendUint64(e.out, binary.BigEndian.Uint64(c))
	case cell.Numeric:
		return e.decimal(t, c)
	default:
		e.out = append(e.out, c...)
	}
	return nil
}

func (e *encoder) text(t *Type, v reflect.Value) error {
	var text []byte
	switch raw, isJSON := v.Interface().(json.RawMessage); {
	case isString(v):
		text = []byte(v.String())
	case isJSON:
		text = raw
	case (isNumber(v) || v.Kind() == reflect.Bool) && (v.Type() == numberType || v.NumMethod() == 0), v.Kind() == reflect.Map:
		return misfit(t, v)
	default:
		var err error
		if text, err = toCell(t, cell.Text, v); err != nil {
			return err
		}
		e.stretch += 2
	}
	switch {
	case !utf8.Valid(text):
		return errUTF8
	case t.Kind == Enum:
		i := slices.Index(t.symbols, string(text))
		if i < 0 {
			return fmt.Errorf("%s has no symbol %.60q%s", t, text, nearmiss.Hint(fmt.Sprintf("%.60s", text), t.symbols))
		}
		e.long(int64(i))
		return nil
	case t.logical == "uuid" && e.dialect != fromDefault:
		if _, err := cell.UUID.Parse(string(text)); err != nil {
			return err
		}
	}
	e.bytes(text)
	return nil
}

func (e *encoder) binary(t *Type, v reflect.Value) (err error) {
	var raw []byte
	switch {
	case v.Kind() == reflect.Slice && v.Type().Elem().Kind() == reflect.Uint8:
		raw = v.Bytes()
	case e.dialect == fromGo:
		e.stretch++
		raw, err = toCell(t, cell.Bytea, v)
	case !isString(v):
		return misfit(t, v)
	case e.dialect == fromJSON:
		e.stretch++
		if raw, err = base64.StdEncoding.DecodeString(v.String()); err != nil {
			return fmt.Errorf("bytes are written in base64: %w", err)
		}
	default:
		for _, r := range v.String() {
			if raw = append(raw, byte(r)); r > math.MaxUint8 {
				return misfit(t, v)
			}
		}
	}
	if err != nil {
		return err
	}
	return e.raw(t, raw)
}

func (e *encoder) raw(t *Type, raw []byte) error {
	switch {
	case t.Kind != Fixed:
		e.bytes(raw)
	case len(raw) != t.size:
		return fmt.Errorf("%s has %d bytes, not %d", t, t.size, len(raw))
	default:
		e.out = append(e.out, raw...)
	}
	return nil
}

// moment cuts a time to the type's unit, as it must for time.Now to be of use.
func (e *encoder) moment(t *Type, v reflect.Value) error {
	at, exact := v.Interface().(time.Time) // a cell would lose the nanoseconds
	if isString(v) {
		at, exact = cell.ParseInstant(v.String())
		e.stretch++
	}
	if !exact || t.unit == day && (!isString(v) || at.Unix()%86400 != 0 || at.Nanosecond() != 0) {
		c, err := toCell(t, t.Cell, v)
		if err != nil {
			return err
		}
		if at, exact = cell.Instant(c); !exact {
			return e.infinity(t, v, cell.Int(c) > 0)
		}
	}
	n := at.Unix() / 86400
	if t.unit != day {
		n = at.Unix()*int64(time.Second/t.unit) + int64(at.Nanosecond())/int64(t.unit)
	}
	if back, _ := t.instant(n); at.Sub(back).Abs() >= t.unit || t.Kind == Int && n != int64(int32(n)) {
		return fmt.Errorf("the year %d does not fit the Avro %s", at.Year(), t)
	}
	e.long(n)
	return nil
}

func (e *encoder) infinity(t *Type, v reflect.Value, after bool) error {
	n, last := t.infinities()
	if after {
		n = last
	}
	if t.Connect == "" {
		return misfit(t, v)
	}
	e.long(n)
	return nil
}

// decimal never rounds: a value with more digits than the schema allows is an error.
func (e *encoder) decimal(t *Type, c []byte) error {
	scale := t.scale
	if t.Kind == Record || t.logical == bigDecimal {
		scale = cell.Scale(c)
	}
	n, ok := cell.Unscaled(c, scale)
	if !ok || t.precision > 0 && len(new(big.Int).Abs(n).String()) > t.precision {
		return fmt.Errorf("%.60s does not fit a decimal of precision %d and scale %d", cell.Numeric.Text(c), t.precision, scale)
	}
	negative := n.Sign() < 0
	if negative {
		n.Not(n)
	}
	raw := n.FillBytes(make([]byte, max(n.BitLen()/8+1, min(t.size, cell.MaxSize))))
	for i := 0; negative && i < len(raw); i++ {
		raw[i] = ^raw[i]
	}
	if t.Kind == Record {
		e.long(int64(scale))
	} else if t.logical == bigDecimal {
		raw = binary.AppendVarint(append(binary.AppendVarint(nil, int64(len(raw))), raw...), int64(scale))
	}
	return e.raw(t, raw)
}
