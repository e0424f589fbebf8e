package cell

import (
	"bytes"
	"cmp"
	"errors"
	"math"
	"math/big"
	"strconv"
	"strings"
)

// A numeric cell is four int16 (count of groups, weight of the first, sign, scale) and then groups
// of four decimal digits, with no zero group at either end.
const (
	signPlus     = 0x0000
	signMinus    = 0x4000
	signNaN      = 0xc000
	signPlusInf  = 0xd000
	signMinusInf = 0xf000

	maxScale       = 16383
	maxWholeDigits = 131072
)

var (
	errNumericRange = errors.New("the number is out of range for numeric, which holds 131072 digits before the point and 16383 after it")
	powersOfTen     = [...]int64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18}
)

type numeric []byte

func (n numeric) groups() int     { return int(be.Uint16(n)) }
func (n numeric) weight() int     { return int(int16(be.Uint16(n[2:]))) }
func (n numeric) sign() uint16    { return be.Uint16(n[4:]) }
func (n numeric) scale() int      { return int(be.Uint16(n[6:])) }
func (n numeric) group(i int) int { return int(be.Uint16(n[8+2*i:])) }
func (n numeric) finite() bool    { return n.sign() < signNaN }

func (b *Buffer) numericHeader(groups, weight int, sign uint16, scale int) {
	b.B = be.AppendUint64(b.B, uint64(groups)<<48|uint64(uint16(weight))<<32|uint64(sign)<<16|uint64(scale))
}

// special writes NaN or an infinity.
func (b *Buffer) special(f float64) {
	const infinityScale = 32 // what PostgreSQL sends: bits of the sign, read as a scale
	switch {
	case f > 0:
		b.numericHeader(0, 0, signPlusInf, infinityScale)
	case f < 0:
		b.numericHeader(0, 0, signMinusInf, infinityScale)
	default:
		b.numericHeader(0, 0, signNaN, 0)
	}
}

// special returns NaN or an infinity, and 0 for any finite value.
func (n numeric) special() float64 {
	switch n.sign() {
	case signNaN:
		return math.NaN()
	case signPlusInf:
		return math.Inf(1)
	case signMinusInf:
		return math.Inf(-1)
	}
	return 0
}

// Decimal writes the numeric unscaled / 10^scale.
func (b *Buffer) Decimal(unscaled int64, scale int) error {
	if scale < 0 || scale > maxScale || unscaled <= -1e15 || unscaled >= 1e15 {
		var text [20]byte
		return b.digits(strconv.AppendInt(text[:0], unscaled, 10), scale)
	}
	sign := uint16(signPlus)
	if unscaled < 0 {
		sign, unscaled = signMinus, -unscaled
	}
	var groups [5]uint16
	n, weight := 0, -(scale+3)/4-1
	for rest := uint64(unscaled * powersOfTen[-scale&3]); rest > 0; rest /= 10000 {
		if weight++; n > 0 || rest%10000 != 0 {
			groups[n] = uint16(rest % 10000)
			n++
		}
	}
	if n == 0 {
		weight = 0
	}
	b.numericHeader(n, weight, sign, scale)
	for n--; n >= 0; n-- {
		b.B = be.AppendUint16(b.B, groups[n])
	}
	return nil
}

// BigDecimal writes the numeric unscaled / 10^scale.
func (b *Buffer) BigDecimal(unscaled *big.Int, scale int) error {
	if unscaled.BitLen() > 4*(maxWholeDigits+maxScale) { // before the costly change of base
		return errNumericRange
	}
	return b.digits(unscaled.Append(nil, 10), scale)
}

// digits writes the numeric whose unscaled value is the decimal integer in text.
func (b *Buffer) digits(text []byte, scale int) error {
	sign := uint16(signPlus)
	if text[0] == '-' {
		sign = signMinus
	}
	text = bytes.TrimLeft(text, "+-0")
	top := len(text) - scale - 1 // the power of ten of the first digit
	if scale > maxScale || len(text) > 0 && top >= maxWholeDigits {
		return errNumericRange
	}
	if text = bytes.TrimRight(text, "0"); len(text) == 0 {
		b.numericHeader(0, 0, signPlus, max(scale, 0))
		return nil
	}
	weight, last := top>>2, (top-len(text)+1)>>2
	b.numericHeader(weight-last+1, weight, sign, max(scale, 0))
	for w := weight; w >= last; w-- {
		var group uint16
		for i := top - 4*w - 3; i <= top-4*w; i++ {
			if group *= 10; i >= 0 && i < len(text) {
				group += uint16(text[i] - '0')
			}
		}
		b.B = be.AppendUint16(b.B, group)
	}
	return nil
}

func (b *Buffer) parseNumeric(text string) error {
	mantissa, exponent := text, int64(0)
	if i := strings.IndexAny(text, "eE"); i >= 0 {
		var err error
		if exponent, err = strconv.ParseInt(text[i+1:], 10, 24); err != nil {
			return errSyntax
		}
		mantissa = text[:i]
	}
	whole, fraction, _ := strings.Cut(mantissa, ".")
	var space [40]byte
	digits := append(append(space[:0], whole...), fraction...)
	unsigned := digits
	if whole != "" && (whole[0] == '-' || whole[0] == '+') {
		unsigned = digits[1:]
	}
	if len(unsigned) > 0 && len(bytes.TrimLeft(unsigned, "0123456789")) == 0 {
		return b.digits(digits, len(fraction)-int(exponent))
	}
	f, err := strconv.ParseFloat(text, 64)
	if err != nil || !math.IsNaN(f) && !math.IsInf(f, 0) {
		return errSyntax
	}
	b.special(f)
	return nil
}

// appendText writes a finite value with the given number of digits after the point.
func (n numeric) appendText(dst []byte, scale int) []byte {
	if n.sign() == signMinus {
		dst = append(dst, '-')
	}
	started := false
	for power := max(4*n.weight()+3, 0); power >= -scale; power-- {
		digit := 0
		if i := n.weight() - power>>2; i >= 0 && i < n.groups() {
			digit = n.group(i) / int(powersOfTen[power&3]) % 10
		}
		if power == -1 {
			dst = append(dst, '.')
		}
		if started = started || digit != 0 || power <= 0; started {
			dst = append(dst, '0'+byte(digit))
		}
	}
	return dst
}

// leastScale returns the number of digits after the point, less the zeros at the end.
func (n numeric) leastScale() int {
	if n.groups() == 0 {
		return 0
	}
	scale := 4 * (n.groups() - 1 - n.weight())
	for last := n.group(n.groups() - 1); last%10 == 0; last /= 10 {
		scale--
	}
	return max(scale, 0)
}

// small returns n * 10^scale, if that is surely under 10^18. The scale is at least n's own.
func (n numeric) small(scale int) (unscaled int64, ok bool) {
	if 4*(max(n.weight(), 0)+1)+scale > 18 {
		return 0, false
	}
	for i := range n.groups() {
		if power := 4*(n.weight()-i) + scale; power >= 0 {
			unscaled += int64(n.group(i)) * powersOfTen[power]
		} else {
			unscaled += int64(n.group(i)) / powersOfTen[-power]
		}
	}
	if n.sign() == signMinus {
		return -unscaled, true
	}
	return unscaled, true
}

// Unscaled returns a numeric cell's value times 10^scale, unless that is no whole number.
func Unscaled(c []byte, scale int) (*big.Int, bool) {
	n := numeric(c)
	if !n.finite() || n.leastScale() > scale || scale > maxScale {
		return nil, false
	}
	if scale >= n.scale() {
		if unscaled, ok := n.small(scale); ok {
			return big.NewInt(unscaled), true
		}
	}
	return new(big.Int).SetString(strings.Replace(string(n.appendText(nil, scale)), ".", "", 1), 10)
}

// Scale returns the number of digits that a numeric cell has after the point.
func Scale(c []byte) int { return numeric(c).scale() }

func (b *Buffer) addNumerics(x, y numeric) error {
	if !x.finite() || !y.finite() {
		b.special(x.special() + y.special())
		return nil
	}
	scale := max(x.scale(), y.scale())
	if i, ok := x.small(scale); ok {
		if j, ok := y.small(scale); ok {
			return b.Decimal(i+j, scale)
		}
	}
	i, _ := Unscaled(x, scale)
	j, _ := Unscaled(y, scale)
	return b.BigDecimal(i.Add(i, j), scale)
}

func compareNumerics(x, y numeric) int {
	if !x.finite() || !y.finite() {
		return compareFloats(x.special(), y.special())
	}
	if x.direction() != y.direction() {
		return cmp.Compare(x.direction(), y.direction())
	}
	return x.direction() * cmp.Or(cmp.Compare(x.weight(), y.weight()), bytes.Compare(x[8:], y[8:]))
}

func (n numeric) direction() int {
	if n.sign() == signMinus {
		return -1
	}
	return min(n.groups(), 1)
}
