package avro

import (
	"encoding"
	"fmt"
	"math/big"
	"reflect"
	"strconv"
	"time"

	"github.com/viewfold/viewfold/internal/cell"
)

// goType returns the Go type that a value of t has inside an interface.
func (t *Type) goType() reflect.Type {
	switch {
	case t.Kind == Array:
		return reflect.TypeFor[[]any]()
	case t.Cell == 0:
		return reflect.TypeFor[map[string]any]()
	case t.Cell == cell.Boolean:
		return reflect.TypeFor[bool]()
	case t.Cell.IsInteger():
		return reflect.TypeFor[int64]()
	case t.Cell == cell.Real || t.Cell == cell.Double:
		return reflect.TypeFor[float64]()
	case t.Cell == cell.Bytea:
		return reflect.TypeFor[[]byte]()
	case t.Cell == cell.Time:
		return durationType
	case t.unit != 0:
		return timeType
	}
	return reflect.TypeFor[string]()
}

// setter sets v from a cell.
type setter func(v reflect.Value, c []byte) error

// scalarDecoder goes by way of a cell, so that Go values and columns convert by the same rules.
// The common pairs have short cuts.
func scalarDecoder(t *Type, into reflect.Type) Decoder {
	switch plain := reflect.PointerTo(into).NumMethod() == 0; {
	case plain && t.Kind == String && into.Kind() == reflect.String:
		return func(r *Reader, v reflect.Value) error { v.SetString(string(r.Bytes())); return nil }
	case t.Cell.IsInteger() && into != durationType && reflect.Zero(into).CanInt():
		return func(r *Reader, v reflect.Value) error { return setInt(v, r.Long()) }
	case t.unit != 0 && t.Cell != cell.Time && into == timeType:
		return func(r *Reader, v reflect.Value) error { return setTime(v)(t.instant(r.Long())) }
	}
	via, set := setterFor(t, into)
	if set == nil || !cell.Converts(t.Cell, via) {
		return failing(undecodable(t, into))
	}
	return func(r *Reader, v reflect.Value) error {
		var space [64]byte
		own := cell.Buffer{B: space[:0:32]}
		if err := t.scalar(r, &own); err != nil {
			return err
		}
		converted := cell.Buffer{B: space[32:32]}
		if err := converted.Convert(t.Cell, via, own.B); err != nil {
			return err
		}
		return set(v, converted.B)
	}
}

// setterFor returns the column type that a Go type is filled from, and how.
func setterFor(t *Type, into reflect.Type) (cell.Type, setter) {
	zero := reflect.Zero(into)
	isBytes := (into.Kind() == reflect.Slice || into.Kind() == reflect.Array) && into.Elem() == reflect.TypeFor[byte]()
	switch {
	case into == timeType:
		return cell.Timestamptz, func(v reflect.Value, c []byte) error { return setTime(v)(cell.Instant(c)) }
	case into == durationType:
		return cell.Time, func(v reflect.Value, c []byte) error { return setInt(v, cell.Int(c)*1000) }
	case into == reflect.TypeFor[big.Rat]():
		return cell.Numeric, setRat
	case reflect.PointerTo(into).Implements(reflect.TypeFor[encoding.TextUnmarshaler]()) && (!isBytes || t.Cell != cell.Bytea):
		return cell.Text, func(v reflect.Value, c []byte) error {
			return v.Addr().Interface().(encoding.TextUnmarshaler).UnmarshalText(c)
		}
	case into.Kind() == reflect.String:
		return cell.Text, func(v reflect.Value, c []byte) error { v.SetString(string(c)); return nil }
	case into.Kind() == reflect.Bool:
		return cell.Boolean, func(v reflect.Value, c []byte) error { v.SetBool(c[0] != 0); return nil }
	case zero.CanInt():
		return cell.Bigint, func(v reflect.Value, c []byte) error { return setInt(v, cell.Int(c)) }
	case zero.CanUint():
		return cell.Numeric, setUint
	case into.Kind() == reflect.Float32:
		return cell.Real, setFloat
	case into.Kind() == reflect.Float64:
		return cell.Double, setFloat
	case isBytes:
		return cell.Bytea, setBytes
	}
	return 0, nil
}

func setInt(v reflect.Value, n int64) error {
	if v.OverflowInt(n) {
		return fmt.Errorf("%d does not fit a Go %s", n, v.Type())
	}
	v.SetInt(n)
	return nil
}

func setUint(v reflect.Value, c []byte) error {
	n, err := strconv.ParseUint(cell.Numeric.Text(cell.Numeric.Key(c)), 10, v.Type().Bits())
	if err != nil {
		return fmt.Errorf("%.60s does not fit a Go %s", cell.Numeric.Text(c), v.Type())
	}
	v.SetUint(n)
	return nil
}

func setFloat(v reflect.Value, c []byte) error {
	v.SetFloat(cell.Float(c))
	return nil
}

func setTime(v reflect.Value) func(at time.Time, finite bool) error {
	return func(at time.Time, finite bool) error {
		if !finite {
			return fmt.Errorf("infinity does not fit a Go %s; use a string", v.Type())
		}
		*v.Addr().Interface().(*time.Time) = at.UTC()
		return nil
	}
}

func setRat(v reflect.Value, c []byte) error {
	unscaled, ok := cell.Unscaled(c, cell.Scale(c))
	if !ok {
		return fmt.Errorf("%s does not fit a Go %s", cell.Numeric.Text(c), v.Type())
	}
	v.Addr().Interface().(*big.Rat).SetFrac(unscaled, new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(cell.Scale(c))), nil))
	return nil
}

func setBytes(v reflect.Value, c []byte) error {
	if v.Kind() == reflect.Slice {
		v.SetBytes(c)
		return nil
	}
	if v.Len() != len(c) {
		return fmt.Errorf("%d bytes do not fit a Go %s", len(c), v.Type())
	}
	copy(v.Bytes(), c)
	return nil
}
