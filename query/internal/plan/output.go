package plan

import (
	"encoding/binary"
	"fmt"
	"sync"

	"github.com/viewfold/viewfold/query/internal/document"
	"github.com/viewfold/viewfold/query/internal/fault"
	"github.com/viewfold/viewfold/query/internal/model"
	"github.com/viewfold/viewfold/query/internal/scalar"
	"github.com/viewfold/viewfold/query/internal/store"
)

var be = binary.BigEndian

// A writer appends JSON for values in PostgreSQL's binary form, where nil is NULL.
type writer func(out *output, row [][]byte)

type output struct {
	text      []byte
	variables document.Variables
	// largest is the size at which writing stops. Aliases can make an answer far larger than its rows.
	largest int
	// stack holds the parts of the records and arrays that are being written.
	stack   [][]byte
	scratch []byte
}

var outputs = sync.Pool{New: func() any { return new(output) }}

// Write appends the response for the statement's row, or for no row if there is no statement.
// It panics on a row that does not match the catalog, as one of a table altered by hand may not.
func (p *Plan) Write(dst []byte, row [][]byte, variables document.Variables) ([]byte, error) {
	if p.Statement != nil && row[0][0] == 0 {
		return nil, store.ErrSwapped
	}
	out, _ := outputs.Get().(*output)
	out.text, out.variables, out.largest = append(dst, `{"data":`...), variables, p.largest
	p.write(out, row)
	response := append(out.text, '}')
	out.text, out.variables, out.stack = nil, nil, out.stack[:0]
	outputs.Put(out)
	if len(response) > p.largest {
		return nil, fault.New(fault.Limit, "the answer is larger than %d bytes; ask for fewer rows or fields", p.largest)
	}
	return response, nil
}

// push takes one value, with its length, from the start of data.
func (out *output) push(data []byte) (rest []byte) {
	size := int32(be.Uint32(data))
	if size < 0 {
		out.stack = append(out.stack, nil)
		return data[4:]
	}
	out.stack = append(out.stack, data[4:4+size])
	return data[4+size:]
}

// pop gives back the last parts that record or array returned.
func (out *output) pop(parts [][]byte) { out.stack = out.stack[:len(out.stack)-len(parts)] }

// record splits a composite value: a count, and then each attribute's type and value.
func (out *output) record(data []byte, r *record) [][]byte {
	start := len(out.stack)
	data = data[4:]
	for _, want := range r.types {
		if got := be.Uint32(data); got != want && want != 0 && !scalar.SameForm(want, got) {
			panic(fmt.Sprintf("a stored value has the type %d, and the catalog says %d", got, want))
		}
		data = out.push(data[4:])
	}
	return out.stack[start:]
}

// array splits an array, whatever its dimensions, into its elements.
func (out *output) array(data []byte) [][]byte {
	start := len(out.stack)
	for data = data[12+8*be.Uint32(data):]; len(data) > 0; {
		data = out.push(data)
	}
	return out.stack[start:]
}

// list writes each item as a row of one value.
func (out *output) list(items [][]byte, write writer) {
	out.text = append(out.text, '[')
	for i := 0; i < len(items) && len(out.text) <= out.largest; i++ {
		if i > 0 {
			out.text = append(out.text, ',')
		}
		write(out, items[i:i+1])
	}
	out.text = append(out.text, ']')
}

func (out *output) null() { out.text = append(out.text, "null"...) }

func literal(text string) writer {
	return func(out *output, _ [][]byte) { out.text = append(out.text, text...) }
}

func scalarAt(position int, field *model.Field) writer {
	if field.List {
		return inArray(position, valueAt(0, field.Scalar))
	}
	return valueAt(position, field.Scalar)
}

func valueAt(position int, t *scalar.Type) writer {
	return func(out *output, row [][]byte) {
		if row[position] == nil {
			out.null()
			return
		}
		out.text = t.Append(out.text, row[position])
	}
}

// inRecord makes the record at a position the current row.
func inRecord(position int, r *record, write writer) writer {
	return func(out *output, row [][]byte) {
		if row[position] == nil {
			out.null()
			return
		}
		parts := out.record(row[position], r)
		write(out, parts)
		out.pop(parts)
	}
}

func inArray(position int, element writer) writer {
	return func(out *output, row [][]byte) {
		if row[position] == nil {
			out.null()
			return
		}
		items := out.array(row[position])
		out.list(items, element)
		out.pop(items)
	}
}
