package fold

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/viewfold/viewfold/internal/cell"
	"github.com/viewfold/viewfold/internal/extract"
	"github.com/viewfold/viewfold/projector"
	"github.com/viewfold/viewfold/views"
	"github.com/viewfold/viewfold/views/internal/bits"
)

// handlerRows turns the calls of a Go handler into the ops that YAML actions give.
type handlerRows struct {
	ops     []op
	actions map[rowForm]*action
	tuple   cell.Buffer
	slab    []byte
	// values holds the row in hand, by column.
	values [bits.Size]any

	// The rest describes the call in progress.
	decode func(any) error
	table  *Table
	record *projector.Record
	err    error
}

type rowForm struct {
	table   *Table
	verb    verb
	mode    mode
	columns bits.Set
}

func (h *handlerRows) run(ctx context.Context, a *action, r *reader, record *projector.Record) error {
	h.table, h.record, h.err = a.table, record, nil
	h.decode = func(v any) error { return r.Into(ctx, &r.message, v) }
	if err := a.handler(h); err != nil {
		h.err = err
	}
	if h.err != nil {
		return fmt.Errorf("the handler of table %s: %w", a.table.Name, h.err)
	}
	return nil
}

func (h *handlerRows) Record() *projector.Record { return h.record }
func (h *handlerRows) Decode(v any) error        { return h.decode(v) }
func (h *handlerRows) Set(row views.Row)         { h.emit(write, set, row) }
func (h *handlerRows) Add(row views.Row)         { h.emit(write, add, row) }
func (h *handlerRows) Delete(row views.Row)      { h.emit(remove, set, row) }

func (h *handlerRows) emit(v verb, m mode, row views.Row) {
	if h.err == nil {
		h.err = h.encode(rowForm{table: h.table, verb: v, mode: m}, row)
	}
}

func (h *handlerRows) encode(form rowForm, row views.Row) (err error) {
	t := form.table
	values := &h.values
	for name, value := range row {
		i, err := t.Column(name)
		if err != nil {
			return err
		}
		if form.columns.Has(i) {
			return fmt.Errorf("the row gives column %s twice", t.Columns[i].Name)
		}
		form.columns.Add(i)
		values[i] = value
	}
	if t.version >= 0 && !form.columns.Has(t.version) {
		values[t.version] = nil
	}
	a := h.actions[form]
	if a == nil {
		if a, err = form.action(); err != nil {
			return err
		}
		h.actions[form] = a
	}
	h.tuple.B = h.tuple.B[:0]
	for n, i := range a.shape.columns {
		if err := h.putKey(&t.Columns[i], values[i], n); err != nil {
			return fmt.Errorf("the key column %s: %w", t.Columns[i].Name, err)
		}
	}
	put := func(i int) {
		if err != nil {
			return
		}
		if _, err = h.put(&t.Columns[i], values[i]); err != nil {
			err = fmt.Errorf("column %s: %w", t.Columns[i].Name, err)
		}
	}
	if t.version >= 0 {
		put(t.version)
	}
	for _, to := range a.assign {
		put(to.column)
	}
	h.ops = append(h.ops, op{a, append(take(&h.slab, len(h.tuple.B))[:0], h.tuple.B...)})
	return err
}

func (h *handlerRows) put(column *Column, value any) (null bool, err error) {
	before := len(h.tuple.B)
	start := h.tuple.Open()
	if null, err = h.tuple.Go(column.Type, value); null {
		h.tuple.B = cell.Append(h.tuple.B[:before], nil)
	} else if err == nil {
		h.tuple.Close(start)
	}
	return null, err
}

// putKey adds the nth cell of a key, under the rules for one that comes from a path.
func (h *handlerRows) putKey(column *Column, value any, n int) error {
	replaced := h.tuple.Replaced
	null, err := h.put(column, value)
	switch size := len(h.tuple.B) - 4*(n+1); {
	case err != nil:
		return err
	case null:
		return errors.New("it is NULL")
	case h.tuple.Replaced > replaced:
		return errors.New("it holds U+0000, which PostgreSQL cannot store")
	case size > extract.MaxKeySize:
		return fmt.Errorf("the key takes %d bytes, and the limit is %d", size, extract.MaxKeySize)
	}
	return nil
}

func (f rowForm) action() (*action, error) {
	t, given := f.table, 0
	for given < len(t.Key) && f.columns.Has(t.Key[given]) {
		given++
	}
	switch {
	case given == 0 || given < len(t.Key) && f.verb == write:
		return nil, fmt.Errorf("the row lacks the key column %s", t.Columns[t.Key[given]].Name)
	case t.version >= 0 && f.mode == add:
		return nil, fmt.Errorf("table %s has a version, so Add would depend on the order of arrival", t.Name)
	}
	a := &action{table: t, verb: f.verb, shape: t.shape(t.Key[:given])}
	a.lookup = t.lookupFor(a)
	for i, column := range t.Columns {
		switch {
		case !f.columns.Has(i) || i == t.version || slices.Contains(a.shape.columns, i):
		case f.verb == remove:
			return nil, fmt.Errorf("a delete takes the key or its first columns, and not %s", column.Name)
		case f.mode == add && !exact(column.Type):
			return nil, fmt.Errorf("only integer and numeric columns can be added to; %s is %s", column.Name, column.Type)
		default:
			a.assign = append(a.assign, assignment{i, f.mode})
		}
	}
	return a, nil
}
