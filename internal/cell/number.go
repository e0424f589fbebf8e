package cell

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"strconv"
)

// Int returns the value of an integer cell of any width.
func Int(c []byte) int64 {
	switch len(c) {
	case 2:
		return int64(int16(be.Uint16(c)))
	case 4:
		return int64(int32(be.Uint32(c)))
	}
	return int64(be.Uint64(c))
}

// Float returns the value of a real or double precision cell.
func Float(c []byte) float64 {
	if len(c) == 4 {
		return float64(math.Float32frombits(be.Uint32(c)))
	}
	return math.Float64frombits(be.Uint64(c))
}

// Int writes n as a number of type t, or as text.
func (b *Buffer) Int(t Type, n int64) error {
	switch {
	case t == Bigint:
		b.B = be.AppendUint64(b.B, uint64(n))
	case t == Integer && n == int64(int32(n)):
		b.B = be.AppendUint32(b.B, uint32(n))
	case t == Smallint && n == int64(int16(n)):
		b.B = be.AppendUint16(b.B, uint16(n))
	case t == Numeric:
		return b.Decimal(n, 0)
	case t == Real:
		return b.Float(t, float64(float32(n)))
	case t == Double:
		return b.Float(t, float64(n))
	case t == Text:
		b.B = strconv.AppendInt(b.B, n, 10)
	default:
		return fmt.Errorf("%d does not fit %s", n, t)
	}
	return nil
}

// Float writes f as a real or a double precision. All NaNs become the one that PostgreSQL makes.
func (b *Buffer) Float(t Type, f float64) error {
	if math.IsNaN(f) {
		f = math.Float64frombits(0x7ff8 << 48)
	}
	if t == Double {
		b.B = be.AppendUint64(b.B, math.Float64bits(f))
		return nil
	}
	narrow := float32(f)
	if math.IsInf(float64(narrow), 0) != math.IsInf(f, 0) || (narrow == 0) != (f == 0) {
		return fmt.Errorf("%g does not fit real", f)
	}
	b.B = be.AppendUint32(b.B, math.Float32bits(narrow))
	return nil
}

// Add returns a + b in a new cell. Neither may be NULL. An overflow is an error.
func (t Type) Add(a, b []byte) ([]byte, error) {
	sum := Buffer{B: make([]byte, 0, max(len(a), len(b))+2)}
	switch {
	case t == Numeric:
		return sum.cell(sum.addNumerics(a, b))
	case t.IsInteger():
		if x, y := Int(a), Int(b); (x+y > x) == (y > 0) && sum.Int(t, x+y) == nil {
			return sum.B, nil
		}
	case t.IsNumber():
		x, y := Float(a), Float(b)
		overflow := math.IsInf(x+y, 0) && !math.IsInf(x, 0) && !math.IsInf(y, 0)
		if !overflow && sum.Float(t, x+y) == nil {
			return sum.B, nil
		}
	default:
		return nil, fmt.Errorf("%s is not a number type", t)
	}
	return nil, fmt.Errorf("%s + %s does not fit %s", t.Text(a), t.Text(b), t)
}

// Negate returns -c in a new cell, and NULL for NULL.
func (t Type) Negate(c []byte) ([]byte, error) {
	var out Buffer
	switch {
	case !t.IsNumber():
		return nil, fmt.Errorf("%s is not a number type", t)
	case c == nil:
		return nil, nil
	case t.IsInteger():
		if Int(c) == math.MinInt64 || out.Int(t, -Int(c)) != nil {
			return nil, fmt.Errorf("-(%d) does not fit %s", Int(c), t)
		}
	case t != Numeric:
		return out.cell(out.Float(t, -Float(c)))
	case !numeric(c).finite():
		out.special(-numeric(c).special())
	default:
		if out.B = bytes.Clone(c); numeric(c).groups() > 0 {
			be.PutUint16(out.B[4:], numeric(c).sign()^signMinus)
		}
	}
	return out.B, nil
}

// Compare orders two cells of an Ordered type as PostgreSQL does, text by its bytes. NULL comes
// first. Other types get an order of no meaning, in which equal values tie.
func (t Type) Compare(a, b []byte) int {
	switch {
	case a == nil && b == nil:
		return 0
	case a == nil:
		return -1
	case b == nil:
		return 1
	case t == Numeric:
		return compareNumerics(a, b)
	case t == Real || t == Double:
		return compareFloats(Float(a), Float(b))
	case t.IsInteger() || t.isMoment() || t == Time:
		return cmp.Compare(Int(a), Int(b))
	}
	return bytes.Compare(t.Key(a), t.Key(b))
}

// compareFloats puts NaN last, where cmp.Compare puts it first.
func compareFloats(x, y float64) int { return cmp.Compare(-y, -x) }

// Key returns a cell of the same value whose bytes are equal exactly when PostgreSQL's = holds:
// 1.0 and 1.00 have one key, as do -0 and 0. For most cells that is c itself.
func (t Type) Key(c []byte) []byte {
	switch {
	case c == nil:
	case t == Numeric:
		if n := numeric(c); n.finite() && n.leastScale() != n.scale() {
			c = bytes.Clone(c)
			be.PutUint16(c[6:], uint16(n.leastScale()))
		}
	case t == Real || t == Double:
		if Float(c) == 0 {
			return make([]byte, len(c))
		}
	case t == JSONB:
		key := Buffer{B: []byte{jsonbVersion}}
		if key.json(c[1:], true) == nil {
			return key.B
		}
	case t.IsArray():
		key := bytes.Clone(c[:min(len(c), arrayHeaderSize)])
		for element := range elements(c) {
			key = Append(key, t.Elem().Key(element))
		}
		return key
	}
	return c
}
