package postgres

import (
	"bytes"
	"context"
	"encoding/binary"
	"io"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
)

// Param is a value in binary form, with its type.
type Param struct {
	OID   uint32
	Value []byte
}

// Integer makes a parameter.
func Integer(n int32) Param {
	return Param{OID: pgtype.Int4OID, Value: binary.BigEndian.AppendUint32(nil, uint32(n))}
}

// Text makes a parameter.
func Text(s string) Param { return Param{OID: pgtype.TextOID, Value: []byte(s)} }

// Texts makes a parameter.
func Texts(list []string) Param {
	array := NewArray(pgtype.TextArrayOID, pgtype.TextOID)
	for _, s := range list {
		array.Add([]byte(s))
	}
	return array.Param()
}

// Array builds a one-dimensional array parameter from values in binary form.
type Array struct {
	oid   uint32
	value []byte
	n     uint32
}

// NewArray starts an empty array of type oid, whose elements have the type element.
func NewArray(oid, element uint32) *Array {
	header := make([]byte, 20, 256) // dimensions, flags, element type, length, lower bound
	binary.BigEndian.PutUint32(header, 1)
	binary.BigEndian.PutUint32(header[8:], element)
	binary.BigEndian.PutUint32(header[16:], 1)
	return &Array{oid: oid, value: header}
}

// Add appends an element; nil is NULL.
func (a *Array) Add(value []byte) {
	if need := 4 + len(value); need > cap(a.value)-len(a.value) {
		a.value = slices.Grow(a.value, need+len(a.value)) // append alone grows by quarters, and so copies more
	}
	a.value = appendValue(a.value, value)
	a.n++
}

// AddBigint appends an element to an array of bigint.
func (a *Array) AddBigint(n int64) {
	a.Add(binary.BigEndian.AppendUint64(make([]byte, 0, 8), uint64(n)))
}

// Len is the number of elements.
func (a *Array) Len() int { return int(a.n) }

// Params returns each of the arrays as a parameter.
func Params(arrays []*Array) []Param {
	params := make([]Param, len(arrays))
	for i, array := range arrays {
		params[i] = array.Param()
	}
	return params
}

// Param returns the array.
func (a *Array) Param() Param {
	binary.BigEndian.PutUint32(a.value[12:], a.n)
	return Param{OID: a.oid, Value: a.value}
}

func appendValue(dst, value []byte) []byte {
	if value == nil {
		return append(dst, 0xff, 0xff, 0xff, 0xff)
	}
	return append(binary.BigEndian.AppendUint32(dst, uint32(len(value))), value...)
}

// Copy inserts rows, which hold every column of the table in order, in binary form. Row is called
// with 0 to n-1 while PostgreSQL works on the rows before, and returns nil to leave one out.
func Copy(ctx context.Context, tx pgx.Tx, table string, n int, row func(i int) [][]byte) error {
	stream := &copyStream{n: n, row: row}
	if !stream.encodeNext() {
		return nil
	}
	const header, trailer = "PGCOPY\n\xff\r\n\x00" + "\x00\x00\x00\x00\x00\x00\x00\x00", "\xff\xff"
	_, err := tx.Conn().PgConn().CopyFrom(ctx, io.MultiReader(strings.NewReader(header), stream, strings.NewReader(trailer)),
		"COPY "+table+" FROM STDIN (FORMAT binary)")
	return err
}

type copyStream struct {
	next, n int
	row     func(i int) [][]byte
	encoded bytes.Buffer
}

func (s *copyStream) encodeNext() bool {
	for s.next < s.n {
		s.next++
		if values := s.row(s.next - 1); values != nil {
			data := binary.BigEndian.AppendUint16(s.encoded.AvailableBuffer(), uint16(len(values)))
			for _, value := range values {
				data = appendValue(data, value)
			}
			s.encoded.Write(data)
			return true
		}
	}
	return false
}

func (s *copyStream) Read(p []byte) (int, error) {
	for more := true; more && s.encoded.Len() < len(p); {
		more = s.encodeNext()
	}
	return s.encoded.Read(p)
}
