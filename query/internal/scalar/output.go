package scalar

import (
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"math"
	"strconv"
)

var be = binary.BigEndian

// AppendString writes UTF-8 text as a JSON string, which is a GraphQL string too.
func AppendString[T string | []byte](dst []byte, text T) []byte {
	const digits = "0123456789abcdef"
	dst = append(dst, '"')
	start := 0
	for i := range len(text) {
		c := text[i]
		if c >= ' ' && c != '"' && c != '\\' {
			continue
		}
		dst = append(dst, text[start:i]...)
		start = i + 1
		switch c {
		case '"', '\\':
			dst = append(dst, '\\', c)
		case '\n':
			dst = append(dst, '\\', 'n')
		default:
			dst = append(dst, '\\', 'u', '0', '0', digits[c>>4], digits[c&15])
		}
	}
	return append(append(dst, text[start:]...), '"')
}

func appendBool(dst, v []byte) []byte { return strconv.AppendBool(dst, v[0] != 0) }

func appendInt2(dst, v []byte) []byte { return strconv.AppendInt(dst, int64(int16(be.Uint16(v))), 10) }

func appendInt4(dst, v []byte) []byte { return strconv.AppendInt(dst, int64(int32(be.Uint32(v))), 10) }

func appendInt8(dst, v []byte) []byte {
	return append(strconv.AppendInt(append(dst, '"'), int64(be.Uint64(v)), 10), '"')
}

func appendFloat4(dst, v []byte) []byte {
	return appendFloat(dst, float64(math.Float32frombits(be.Uint32(v))), 32)
}

func appendFloat8(dst, v []byte) []byte {
	return appendFloat(dst, math.Float64frombits(be.Uint64(v)), 64)
}

// appendFloat writes what JSON has no number for as a string, as PostgreSQL's to_json does.
func appendFloat(dst []byte, f float64, bits int) []byte {
	switch abs := math.Abs(f); {
	case math.IsNaN(f):
		return append(dst, `"NaN"`...)
	case math.IsInf(f, 1):
		return append(dst, `"Infinity"`...)
	case math.IsInf(f, -1):
		return append(dst, `"-Infinity"`...)
	case abs != 0 && (abs < 1e-6 || abs >= 1e21):
		return strconv.AppendFloat(dst, f, 'e', -1, bits)
	}
	return strconv.AppendFloat(dst, f, 'f', -1, bits)
}

// appendNumeric reads a count of base-10000 digits, the first one's weight, a sign, the number of
// decimals to show, and the digits.
func appendNumeric(dst, v []byte) []byte {
	count, weight, scale := int(be.Uint16(v)), int(int16(be.Uint16(v[2:]))), int(be.Uint16(v[6:]))
	dst = append(dst, '"')
	switch be.Uint16(v[4:]) {
	case 0xC000:
		return append(dst, `NaN"`...)
	case 0xD000:
		return append(dst, `Infinity"`...)
	case 0xF000:
		return append(dst, `-Infinity"`...)
	case 0x4000:
		dst = append(dst, '-')
	}
	digit := func(i int) uint16 {
		if i < 0 || i >= count {
			return 0
		}
		return be.Uint16(v[8+2*i:])
	}
	if weight < 0 {
		dst = append(dst, '0')
	} else {
		dst = strconv.AppendUint(dst, uint64(digit(0)), 10)
		for i := 1; i <= weight; i++ {
			dst = appendFour(dst, digit(i))
		}
	}
	if scale > 0 {
		dst = append(dst, '.')
		end := len(dst) + scale
		for i := weight + 1; len(dst) < end; i++ {
			dst = appendFour(dst, digit(i))
		}
		dst = dst[:end]
	}
	return append(dst, '"')
}

func appendFour(dst []byte, n uint16) []byte {
	return append(dst, byte('0'+n/1000), byte('0'+n/100%10), byte('0'+n/10%10), byte('0'+n%10))
}

func appendUUID(dst, v []byte) []byte {
	dst = hex.AppendEncode(append(dst, '"'), v[:4])
	for _, group := range [][]byte{v[4:6], v[6:8], v[8:10], v[10:]} {
		dst = hex.AppendEncode(append(dst, '-'), group)
	}
	return append(dst, '"')
}

func appendBytes(dst, v []byte) []byte {
	return append(base64.StdEncoding.AppendEncode(append(dst, '"'), v), '"')
}

// appendJSONB drops the version byte. The rest is JSON on one line, with every digit kept.
func appendJSONB(dst, v []byte) []byte { return append(dst, v[1:]...) }
