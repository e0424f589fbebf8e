package avro

import (
	"errors"
	"fmt"

	"github.com/viewfold/viewfold/internal/cell"
)

// Converter writes the value at r as a cell. It is not safe for concurrent use.
type Converter func(r *Reader, b *cell.Buffer) error

// Convert compiles the conversion of t, which is neither null nor a union, to a column type.
func Convert(t *Type, to cell.Type) (Converter, error) {
	switch {
	case to == cell.JSONB:
		return func(r *Reader, b *cell.Buffer) error {
			b.OpenJSONB()
			return jsonWriter{r, b, true}.value(t)
		}, nil
	case to.IsArray() && t.Kind == Array:
		return convertArray(t.Elem, to)
	case t.Cell == 0 || !cell.Converts(t.Cell, to):
		return nil, mismatch(t, to)
	case t.Kind == String && to != cell.Bytea:
		return func(r *Reader, b *cell.Buffer) error { return b.Parse(to, r.Bytes()) }, nil
	case t.Cell.IsInteger():
		return func(r *Reader, b *cell.Buffer) error { return b.Int(to, r.Long()) }, nil
	case t.isMoment() && to == cell.Text:
		return func(r *Reader, b *cell.Buffer) error {
			t.momentText(r, b)
			return nil
		}, nil
	case t.unit != 0 && to != cell.Text:
		return func(r *Reader, b *cell.Buffer) error { return t.temporal(b, to, r.Long()) }, nil
	case t.Cell == to && to == cell.Numeric:
		return t.decimal, nil
	case t.Cell == to:
		return t.scalar, nil
	}
	own := cell.Buffer{B: []byte{}}
	return func(r *Reader, b *cell.Buffer) error {
		own.B = own.B[:0]
		if err := t.scalar(r, &own); err != nil {
			return err
		}
		return b.Convert(t.Cell, to, own.B)
	}, nil
}

func mismatch(t *Type, to cell.Type) error {
	hint := "; use " + t.Column().String()
	if t.Cell.IsInteger() && cell.Converts(cell.Timestamp, to) {
		hint = ": the schema gives it no logical type, so its unit is unknown" + hint + ", and convert it in the view"
	}
	return errors.New("an Avro " + t.String() + " does not convert to " + to.String() + hint)
}

// Column returns the column type that suits t best.
func (t *Type) Column() cell.Type {
	alternatives := t.Alternatives()
	if len(alternatives) != 1 {
		return cell.JSONB
	}
	switch t = alternatives[0]; {
	case t.logical == "uuid" || t.logical == debeziumUUID:
		return cell.UUID
	case t.Connect == "io.debezium.time.ZonedTimestamp":
		return cell.Timestamptz
	case t.Cell != 0 && t.logical != debeziumJSON:
		return t.Cell
	case t.Kind == Array:
		if elem := t.Elem.Column(); elem != cell.JSONB && !elem.IsArray() {
			return elem.Array()
		}
	}
	return cell.JSONB
}

// scalar writes a scalar as a cell of its own type, t.Cell.
func (t *Type) scalar(r *Reader, b *cell.Buffer) error {
	switch {
	case t.unit != 0:
		return t.temporal(b, t.Cell, r.Long())
	case t.Cell == cell.Numeric:
		return t.decimal(r, b)
	case t.Cell.IsInteger():
		return b.Int(t.Cell, r.Long())
	case t.Cell.IsNumber():
		return b.Float(t.Cell, r.float(t.Kind))
	case t.Kind == Boolean:
		b.B = append(b.B, r.take(1)...)
	case t.Kind == Enum:
		b.B = append(b.B, b.Storable(t.symbols[r.Long()])...)
	default:
		b.B = append(b.B, t.raw(r)...)
	}
	return nil
}

func convertArray(elem *Type, to cell.Type) (Converter, error) {
	branches := elem.Branches
	if elem.Kind != Union {
		branches = []*Type{elem}
	}
	converters := make([]Converter, len(branches)) // nil for null
	for i, branch := range branches {
		if branch.Kind == Null {
			continue
		}
		var err error
		if converters[i], err = Convert(branch, to.Elem()); err != nil {
			return nil, fmt.Errorf("the array's items: %w", err)
		}
	}
	return func(r *Reader, b *cell.Buffer) error {
		array := b.OpenArray(to)
		for left := int64(0); r.More(&left); {
			convert := converters[0]
			if elem.Kind == Union {
				convert = converters[r.Long()]
			}
			if convert == nil {
				b.Null()
				continue
			}
			start := b.Open()
			if err := convert(r, b); err != nil {
				return err
			}
			if b.Close(start); len(b.B) > cell.MaxSize {
				return cell.ErrSize
			}
		}
		b.CloseArray(array)
		return nil
	}, nil
}
