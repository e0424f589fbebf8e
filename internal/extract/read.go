package extract

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/viewfold/viewfold/internal/avro"
	"github.com/viewfold/viewfold/internal/cell"
	"github.com/viewfold/viewfold/internal/nearmiss"
)

var (
	valueLeaf   = leaf{outcome: gotValue}
	nothingLeaf = leaf{outcome: gotNothing}

	errNoSource = errors.New("$source is known only in a Debezium change event")
	errNoItem   = errors.New("there is no array element outside `each`")
)

// read follows a want's path in the record that is open. If it ends at a value that converts to a
// cell, the cell's bytes are added to x.cells.
func (x *Extractor) read(ctx context.Context, w *want) (*leaf, error) {
	switch m := x.message; w.Path.origin {
	case fromValue:
		if x.row != nil {
			l, err := x.readIn(ctx, x.row, w)
			if err != nil || l.outcome == gotValue || x.on != Delete || !w.Key {
				return l, err
			}
		} else if !w.Key {
			return unknown(w, errors.New("the record holds no row"))
		}
		return x.readKey(ctx, w)
	case fromKey:
		return x.readKey(ctx, w)
	case fromKeyNumber:
		return x.readKeyNumber(w)
	case fromItem, fromIndex:
		if x.item == nil {
			return unknown(w, errNoItem)
		}
		if w.Path.IsIndex() {
			return &valueLeaf, x.cells.Int(w.plainType(), x.position)
		}
		return x.readIn(ctx, x.item, w)
	case fromSource:
		if x.source == nil {
			return unknown(w, errNoSource)
		}
		return x.readIn(ctx, x.source, w)
	case fromHeader:
		value, found := m.header(w.Path.rest)
		if !found {
			return &nothingLeaf, nil
		}
		return x.readText(w, value)
	case fromTimestamp:
		return x.readTime(w.plainType(), m.Time)
	case fromPartition:
		return &valueLeaf, x.cells.Int(w.plainType(), int64(m.Partition))
	case fromOffset:
		return &valueLeaf, x.cells.Int(w.plainType(), m.Offset)
	}
	if w.Const == nil {
		return &nullLeaf, nil
	}
	x.cells.B = append(x.cells.B, w.Const...)
	return &valueLeaf, nil
}

func unknown(w *want, why error) (*leaf, error) {
	if w.Optional {
		return &nullLeaf, nil
	}
	return nil, why
}

func (w *want) plainType() cell.Type {
	if w.purpose == forColumn {
		return w.Type
	}
	return cell.Text
}

func (x *Extractor) readIn(ctx context.Context, s *scope, w *want) (*leaf, error) {
	l, err := s.find(ctx, w)
	if err != nil || l.convert == nil {
		return l, err
	}
	x.reader.Seek(l.at)
	return l, l.convert(&x.reader, &x.cells)
}

// readText reads a header or a plain key. No UUID is 16 characters long, so 16 bytes are its own.
func (x *Extractor) readText(w *want, text []byte) (*leaf, error) {
	switch {
	case text == nil:
		return &nullLeaf, nil
	case w.purpose == forID || w.Type == cell.Bytea || w.Type == cell.UUID && len(text) == 16:
		x.cells.B = append(x.cells.B, text...)
		return &valueLeaf, nil
	}
	return &valueLeaf, x.cells.Parse(w.plainType(), text)
}

func (x *Extractor) readTime(to cell.Type, millis int64) (*leaf, error) {
	switch {
	case millis < 0:
		return &nullLeaf, nil
	case to.IsNumber():
		return &valueLeaf, x.cells.Int(to, millis)
	case to == cell.Timestamptz || to == cell.Timestamp:
		return &valueLeaf, x.cells.Moment(to, time.UnixMilli(millis))
	case to == cell.Text:
		x.cells.B = time.UnixMilli(millis).UTC().AppendFormat(x.cells.B, time.RFC3339Nano)
		return &valueLeaf, nil
	}
	return nil, fmt.Errorf("a record's time does not convert to %s; use timestamptz", to)
}

// absent says why a path that had to give a value gave none.
func (x *Extractor) absent(w *want, l *leaf) error {
	switch {
	case l.outcome == gotUnchanged:
		return avro.ErrPlaceholder
	case l.outcome == gotValue:
		return errors.New("it is empty")
	case l.outcome == gotNull:
		return errors.New("it is null")
	case w.Path.origin != fromHeader:
		return errors.New("the record does not have it")
	}
	var names []string
	for _, h := range x.message.Headers {
		names = append(names, fmt.Sprintf("%.60s", h.Key))
	}
	return fmt.Errorf("the record has no header %q%s", w.Path.rest, nearmiss.Hint(w.Path.rest, names))
}

// column adds a want's cell to the tuple at the end of x.cells.
func (x *Extractor) column(ctx context.Context, w *want) error {
	b := &x.cells
	replaced, start := b.Replaced, b.Open()
	l, err := x.read(ctx, w)
	switch {
	case err != nil:
		return err
	case w.Key && b.Replaced > replaced:
		return errors.New("it holds U+0000, which PostgreSQL cannot store, and a key must not be changed")
	case l.outcome == gotValue:
		b.Close(start)
	case l.outcome == gotNothing && w.HasDefault && w.Default != nil:
		b.B = cell.Append(b.B[:start-4], w.Default)
	case w.Key:
		return fmt.Errorf("a key column needs a value: %w", x.absent(w, l))
	case l.outcome == gotUnchanged:
		b.B, x.result.Partial = cell.AppendUnavailable(b.B[:start-4]), true
	default:
		b.B = cell.Append(b.B[:start-4], nil)
	}
	return nil
}
