package avro

import (
	"bytes"
	"encoding/base64"
	"errors"
	"slices"
	"unicode/utf8"

	"github.com/viewfold/viewfold/internal/cell"
)

var errUTF8 = errors.New("the text is not valid UTF-8")

// JSON returns the value at a spot as plain JSON, with no wrappers around unions.
func JSON(s *Spot) ([]byte, error) {
	var r Reader
	r.Seek(s)
	return plainJSON(&r, s.Type)
}

func plainJSON(r *Reader, t *Type) ([]byte, error) {
	var b cell.Buffer
	if err := (jsonWriter{r, &b, false}).value(t); err != nil {
		return nil, err
	}
	return b.B, nil
}

type jsonWriter struct {
	r *Reader
	b *cell.Buffer
	// jsonb asks for the text that PostgreSQL would print. Otherwise it is compact, keeps U+0000,
	// and has the fields in the schema's order.
	jsonb bool
}

func (w jsonWriter) write(s string) { w.b.B = append(w.b.B, s...) }

func (w jsonWriter) separate(mark byte) {
	if w.b.B = append(w.b.B, mark); w.jsonb {
		w.write(" ")
	}
}

func (w jsonWriter) value(t *Type) error {
	switch {
	case len(w.b.B) > cell.MaxSize:
		return cell.ErrSize
	case t.Kind == Null:
		w.write("null")
	case t.Kind == Union:
		return w.value(t.Branches[w.r.Long()])
	case t.logical == debeziumJSON && w.jsonb:
		return w.b.JSON(w.r.Bytes())
	case t.Kind == String:
		_, err := w.text(string(w.r.Bytes()))
		return err
	case t.isMoment():
		w.write(`"`)
		t.momentText(w.r, w.b)
		w.write(`"`)
	case t.Cell != 0:
		return w.scalar(t)
	case t.Kind == Array:
		w.write("[")
		for left, first := int64(0), true; w.r.More(&left); first = false {
			if !first {
				w.separate(',')
			}
			if err := w.value(t.Elem); err != nil {
				return err
			}
		}
		w.write("]")
	default:
		return w.object(t)
	}
	return nil
}

// text writes a string, and returns it as it was written.
func (w jsonWriter) text(s string) (string, error) {
	if !utf8.ValidString(s) {
		return "", errUTF8
	}
	if w.jsonb {
		s = w.b.Storable(s)
	}
	w.b.Quote(s)
	return s, nil
}

// scalar borrows the end of the output for the value's cell and its text.
func (w jsonWriter) scalar(t *Type) error {
	start := len(w.b.B)
	if err := t.scalar(w.r, w.b); err != nil {
		return err
	}
	end := len(w.b.B)
	if c := w.b.B[start:]; t.Cell == cell.Bytea {
		w.b.B = base64.StdEncoding.AppendEncode(w.b.B, c)
	} else {
		w.b.B = t.Cell.AppendText(w.b.B, c)
	}
	text := w.b.B[end:]
	w.b.B = w.b.B[:start]
	switch {
	case t.Cell.IsNumber() && string(text) == "-0" && w.jsonb:
		w.write("0")
	case t.Cell == cell.Boolean || t.Cell.IsNumber() && text[len(text)-1] <= '9': // not NaN or Infinity
		w.b.B = append(w.b.B, text...)
	default:
		w.b.Quote(string(text))
	}
	return nil
}

// member is where a key and its value stand in the output.
type member struct {
	key        string
	start, end int
}

func (w jsonWriter) object(t *Type) error {
	w.write("{")
	members := make([]member, 0, 16)
	for left := int64(0); len(members) < len(t.Fields) || t.Kind == Map && w.r.More(&left); {
		if len(members) > 0 {
			w.separate(',')
		}
		var name string
		of, start := t.Elem, len(w.b.B)
		if t.Kind == Map {
			name = string(w.r.Bytes())
		} else {
			name, of = t.Fields[len(members)].Name, t.Fields[len(members)].Type
		}
		key, err := w.text(name)
		if err != nil {
			return err
		}
		w.separate(':')
		if err := w.value(of); err != nil {
			return err
		}
		members = append(members, member{key, start, len(w.b.B)})
	}
	if w.jsonb && len(members) > 1 {
		w.reorder(members)
	}
	w.write("}")
	return nil
}

// reorder sorts the members at the end of the output. Of those with one key, the last is kept.
func (w jsonWriter) reorder(members []member) {
	base := members[0].start
	written := bytes.Clone(w.b.B[base:])
	w.b.B = w.b.B[:base]
	slices.SortStableFunc(members, func(a, b member) int { return cell.CompareKeys(a.key, b.key) })
	for i, m := range members {
		if i+1 < len(members) && members[i+1].key == m.key {
			continue
		}
		if len(w.b.B) > base {
			w.separate(',')
		}
		w.b.B = append(w.b.B, written[m.start-base:m.end-base]...)
	}
}
