package cell

import (
	"encoding/binary"
	"iter"
)

const (
	nullLength        = 0xffff_ffff // -1
	unavailableLength = 0xffff_fffe // -2
	emptyArraySize    = 12          // dimensions, whether there are NULLs, element type
	arrayHeaderSize   = 20          // and then length and lower bound
)

var be = binary.BigEndian

// Append adds a cell to a tuple: its length as an int32, -1 for NULL, and its bytes.
func Append(tuple, c []byte) []byte {
	if c == nil {
		return be.AppendUint32(tuple, nullLength)
	}
	return append(be.AppendUint32(tuple, uint32(len(c))), c...)
}

// AppendUnavailable adds the mark of a value that Debezium left out because it did not change.
func AppendUnavailable(tuple []byte) []byte { return be.AppendUint32(tuple, unavailableLength) }

// Next splits the first cell off a tuple. An unavailable cell is nil.
func Next(tuple []byte) (c []byte, unavailable bool, rest []byte) {
	n := be.Uint32(tuple)
	if n >= unavailableLength {
		return nil, n == unavailableLength, tuple[4:]
	}
	return tuple[4 : 4+n : 4+n], false, tuple[4+n:]
}

// Buffer builds cells at the end of B. After an error, what was added to B is meaningless.
type Buffer struct {
	B []byte
	// Replaced counts the U+0000 that became U+FFFD, since PostgreSQL cannot store them.
	Replaced int
}

// Open starts a cell of a tuple or of an array. Pass the result to Close once the cell is written.
func (b *Buffer) Open() int {
	b.B = append(b.B, 0, 0, 0, 0)
	return len(b.B)
}

// Close ends the cell that Open started.
func (b *Buffer) Close(start int) { be.PutUint32(b.B[start-4:], uint32(len(b.B)-start)) }

// Null adds a NULL to a tuple or to an array.
func (b *Buffer) Null() { b.B = Append(b.B, nil) }

// OpenArray starts an array of type t. Add its elements, and pass the result to CloseArray.
func (b *Buffer) OpenArray(t Type) int {
	start := len(b.B)
	b.B = append(b.B, make([]byte, arrayHeaderSize)...)
	be.PutUint32(b.B[start+8:], t.Elem().OID())
	return start
}

// CloseArray ends the array that OpenArray started.
func (b *Buffer) CloseArray(start int) {
	array, n := b.B[start:], uint32(0)
	for c := range elements(array) {
		if n++; c == nil {
			be.PutUint32(array[4:], 1)
		}
	}
	if n == 0 {
		b.B = b.B[:start+emptyArraySize]
		return
	}
	be.PutUint32(array, 1)
	be.PutUint32(array[12:], n)
	be.PutUint32(array[16:], 1)
}

func elements(array []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for rest := array[min(len(array), arrayHeaderSize):]; len(rest) > 0; {
			var c []byte
			if c, _, rest = Next(rest); !yield(c) {
				return
			}
		}
	}
}

// cell returns B as a cell that is not NULL.
func (b *Buffer) cell(err error) ([]byte, error) {
	switch {
	case err != nil:
		return nil, err
	case b.B == nil:
		return []byte{}, nil
	}
	return b.B, nil
}
