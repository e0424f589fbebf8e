package fold

import (
	"context"
	"fmt"
	"slices"

	"github.com/viewfold/viewfold/internal/cell"
	"github.com/viewfold/viewfold/projector"
	"github.com/viewfold/viewfold/views"
	"github.com/viewfold/viewfold/views/internal/bits"
)

// handlerRows turns the calls of a Go handler into the ops that YAML actions give.
type handlerRows struct {
	ops     []op
	actions map[rowForm]*action
	scratch []byte
	tuple   []byte
	slab    []byte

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
	var values [bits.Size]any
	for name, value := range row {
		i, err := t.Column(name)
		if err != nil {
			return err
		}
		form.columns.Add(i)
		values[i] = value
	}
	a := h.actions[form]
	if a == nil {
		if a, err = form.action(); err != nil {
			return err
		}
		h.actions[form] = a
	}
	h.tuple = h.tuple[:0]
	put := func(i int, key bool) {
		if err == nil {
			err = h.put(&t.Columns[i], values[i], key)
		}
	}
	for _, i := range a.shape.columns {
		put(i, true)
	}
	if t.version >= 0 {
		put(t.version, false)
	}
	for _, to := range a.assign {
		put(to.column, false)
	}
	tuple := take(&h.slab, len(h.tuple))
	copy(tuple, h.tuple)
	h.ops = append(h.ops, op{a, tuple})
	return err
}

func (h *handlerRows) put(column *Column, value any, key bool) error {
	if text, ok := value.(string); ok && key && slices.Contains([]byte(text), 0) {
		return fmt.Errorf("the key column %s holds U+0000, which PostgreSQL cannot store", column.Name)
	}
	if h.scratch == nil {
		h.scratch = make([]byte, 0, 512)
	}
	c, err := column.Type.FromGo(h.scratch, value)
	switch {
	case err != nil:
		return fmt.Errorf("column %s: %w", column.Name, err)
	case c == nil && key:
		return fmt.Errorf("the key column %s is NULL", column.Name)
	}
	h.tuple = cell.Append(h.tuple, c)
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
	a.lookup = a.shape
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
