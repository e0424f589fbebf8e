package avro

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/viewfold/viewfold/internal/cell"
)

// A value may hold this many records and items. Nulls and empty records take no bytes, so the size
// of the input alone bounds nothing.
const (
	freeParts    = 1 << 16
	partsPerByte = 16
)

var errCutOff = errors.New("the record is cut off")

// Reader is a position in Avro bytes. After an error it stays at their end and reads zeros.
type Reader struct {
	data  []byte
	pos   int
	err   error
	depth int
	parts int
}

func (r *Reader) fail(err error) {
	if r.err == nil {
		r.err = err
	}
	r.pos = len(r.data)
}

// Long reads a long.
func (r *Reader) Long() int64 {
	if r.pos < len(r.data) && r.data[r.pos] < 0x80 { // most lengths, counts and branches
		b := int64(r.data[r.pos])
		r.pos++
		return b>>1 ^ -(b & 1)
	}
	n, size := protowire.ConsumeVarint(r.data[r.pos:]) // the same encoding as encoding/binary's, read faster
	if size > 0 {
		r.pos += size
	} else if errors.Is(protowire.ParseError(size), io.ErrUnexpectedEOF) {
		r.fail(errCutOff)
	} else {
		r.fail(errors.New("a number is longer than 64 bits"))
	}
	return protowire.DecodeZigZag(n)
}

func (r *Reader) int() int64 {
	n := r.Long()
	if n != int64(int32(n)) {
		r.fail(fmt.Errorf("%d is too large for an int", n))
	}
	return n
}

func (r *Reader) take(n int64) []byte {
	if uint64(n) > uint64(len(r.data)-r.pos) {
		r.fail(errCutOff)
		return nil
	}
	r.pos += int(n)
	return r.data[r.pos-int(n) : r.pos]
}

// Bytes reads bytes or a string, with no copy.
func (r *Reader) Bytes() []byte { return r.take(r.Long()) }

func (r *Reader) float(kind Kind) float64 {
	if kind == Float {
		return float64(math.Float32frombits(binary.LittleEndian.Uint32(r.take(4))))
	}
	return math.Float64frombits(binary.LittleEndian.Uint64(r.take(8)))
}

// choose reads which of n branches or symbols was written, and returns -1 after an error.
func (r *Reader) choose(t *Type, n int) int {
	i := r.Long()
	if i < 0 || i >= int64(n) {
		r.fail(fmt.Errorf("the %s has no choice number %d", t, i))
	}
	if r.err != nil {
		return -1
	}
	return int(i)
}

// More reports whether an array or a map has another item. The caller's count starts at 0.
func (r *Reader) More(left *int64) bool {
	if *left == 0 {
		if *left = r.Long(); *left < 0 {
			*left = -*left
			r.Long() // the block's size in bytes
		}
		if *left == 0 {
			return false
		}
		r.spend(*left)
	}
	*left--
	return r.err == nil
}

func (r *Reader) spend(parts int64) {
	if r.parts -= int(parts); parts < 0 || r.parts < 0 {
		r.parts = 0
		r.fail(fmt.Errorf("it claims more items than its %d bytes may hold", len(r.data)))
	}
}

// walk passes over one value and checks it. It marks s, if that is not nil, and the spots under s.
func (r *Reader) walk(t *Type, s *Spot) {
	if s != nil {
		s.at, s.load = r.pos, s.index.load
	}
	switch t.Kind {
	case Null:
	case Long:
		r.Long()
	case Int:
		r.int()
	case String, Bytes:
		r.Bytes()
	case Boolean:
		if b := r.take(1); b != nil && b[0] > 1 {
			r.fail(fmt.Errorf("%d is not a boolean", b[0]))
		}
	case Float:
		r.take(4)
	case Double:
		r.take(8)
	case Fixed:
		r.take(int64(t.size))
	case Enum:
		r.choose(t, len(t.symbols))
	case Union:
		if i := r.choose(t, len(t.Branches)); i >= 0 {
			r.walk(t.Branches[i], s.part(i))
		}
	default:
		r.walkParts(t, s)
	}
}

func (r *Reader) walkParts(t *Type, s *Spot) {
	if r.depth++; r.depth > cell.MaxDepth {
		r.fail(cell.ErrDepth)
	}
	if t.Kind == Record {
		r.spend(1)
		for i := 0; i < len(t.Fields) && r.err == nil; i++ {
			r.walk(t.Fields[i].Type, s.part(i))
		}
	} else {
		for left := int64(0); r.More(&left); {
			var entry *Spot
			if t.Kind == Map {
				if key := r.Bytes(); s != nil {
					entry = s.entries[string(key)]
				}
			}
			r.walk(t.Elem, entry)
		}
	}
	r.depth--
}
