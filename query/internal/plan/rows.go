package plan

import (
	"slices"
	"strings"

	"github.com/viewfold/viewfold/query/internal/model"
)

// A record is a list of SQL expressions, which is complete only when compiling ends.
type record struct {
	columns []string
	// types holds the OID that each column must have, or 0 for records and arrays of them.
	types []uint32
}

// add gives the position of an expression, which is read once however often it is selected.
func (r *record) add(expression string, oid uint32) int {
	if i := slices.Index(r.columns, expression); i >= 0 {
		return i
	}
	r.columns, r.types = append(r.columns, expression), append(r.types, oid)
	return len(r.columns) - 1
}

func (r *record) sql() string { return "ROW(" + strings.Join(r.columns, ", ") + ")" }

// A scope is the record of a view's row, or of the whole statement.
type scope struct {
	*record
	from *source
	// times is how many such rows the answer may hold.
	times int
}

// one selects at most one row, or null.
func (c *compiler) one(parent scope, s selection, from *source) writer {
	c.count(parent.times)
	inner := scope{record: &record{}, from: from, times: parent.times}
	write := c.row(inner, s)
	return inRecord(parent.add("(SELECT "+inner.sql()+from.sql()+")", 0), inner.record, write)
}

// row selects fields of a view's row. Links are subqueries of the same statement.
func (c *compiler) row(in scope, parent selection) writer {
	return c.object(parent, in.from.view.Type, func(s selection) writer {
		switch field := in.from.view.Field(s.Name); {
		case field.Link == nil:
			return c.stored(s, field, in.add(in.from.column(field), field.OID()))
		case field.List:
			return c.connection(in, s, c.follow(in.from.prefix(), field.Link))
		default:
			return c.one(in, s, c.follow(in.from.prefix(), field.Link))
		}
	})
}

// stored writes a stored field from a position of the current row. A nested object arrives whole,
// which costs PostgreSQL less than taking it apart.
func (c *compiler) stored(parent selection, field *model.Field, position int) writer {
	if field.Object == nil {
		return scalarAt(position, field)
	}
	composite := &record{}
	for _, attribute := range field.Object.Stored {
		composite.types = append(composite.types, attribute.OID())
	}
	write := c.object(parent, field.Object.Type, func(s selection) writer {
		attribute := field.Object.Field(s.Name)
		return c.stored(s, attribute, slices.Index(field.Object.Stored, attribute))
	})
	if field.List {
		return inArray(position, inRecord(0, composite, write))
	}
	return inRecord(position, composite, write)
}
