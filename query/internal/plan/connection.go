package plan

import (
	"slices"
	"strconv"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/viewfold/viewfold/internal/catalog"
	"github.com/viewfold/viewfold/query/internal/fault"
	"github.com/viewfold/viewfold/query/internal/scalar"
)

const (
	defaultPage = 50
	largestPage = 1000
)

// A connection adds up to three columns to its parent's record, each only if something selected
// needs it: the page, the totals, and whether rows lie behind the page.
type connection struct {
	*compiler
	parent scope
	from   *source
	size   int
	// backward is set for last and before. The page is then read in reverse.
	backward bool
	order    order
	// near is the cursor that reading starts from, and far the one that it must not pass.
	near, far []string

	node   scope
	totals *record
	at     *positions
	// paged is set once the page is needed, and peeks once the row after it is.
	paged, peeks bool
}

// positions are known only once all of a connection's fields are compiled.
type positions struct{ page, totals int }

func (c *compiler) connection(parent scope, s selection, from *source) writer {
	if where := c.argument(s, "where"); where.Value != nil {
		from.where(c.filter(&from.view.Object, from.prefix(), term{Input: where, path: "where"}))
	}
	if search := c.argument(s, "search"); search.Value != nil {
		words := c.param(search, operand{Type: scalar.Of("text"), name: "search"})
		from.where(catalog.SearchDocument(from.prefix(), from.view.Search) + " @@ websearch_to_tsquery('simple', " + words + ")")
	}
	n := &connection{compiler: c, parent: parent, from: from, order: c.order(from, c.argument(s, "orderBy")), totals: &record{}, at: &positions{}}
	n.window(s)
	n.node = scope{record: &record{}, from: from, times: min(parent.times*n.size, c.limit+1)}
	write := c.object(s, from.view.Type+catalog.ConnectionSuffix, n.field)
	if n.paged {
		c.count(n.node.times)
		n.at.page = parent.add("ARRAY(SELECT "+n.node.sql()+n.pageSQL()+")", 0)
	}
	if len(n.totals.columns) > 0 {
		c.count(parent.times)
		n.at.totals = parent.add("(SELECT "+n.totals.sql()+from.sql()+")", 0)
	}
	return write
}

func (n *connection) window(s selection) {
	n.near, n.far = n.place(s, "after", n.from.view, n.order), n.place(s, "before", n.from.view, n.order)
	first, last := n.argument(s, "first").Value, n.argument(s, "last").Value
	name, size := "first", first
	if n.backward = last != nil || first == nil && n.near == nil && n.far != nil; n.backward {
		name, size, n.near, n.far = "last", last, n.far, n.near
	}
	n.size = defaultPage
	if text, ok := scalar.Int.Parse(size); ok {
		n.size, _ = strconv.Atoi(text) // Parse wrote it
	}
	switch {
	case first != nil && last != nil:
		n.fail(fault.BadInput, "give first or last, not both")
	case n.size < 0:
		n.fail(fault.BadInput, "%s must not be negative", name)
	case n.size > largestPage:
		n.fail(fault.Limit, "%s is %d, and a page holds %d rows at most; follow the cursors for more", name, n.size, largestPage)
	}
}

// reading is the order in which the page is read.
func (n *connection) reading() order {
	if n.backward {
		return n.order.reversed()
	}
	return n.order
}

func (n *connection) pageSQL() string {
	o, rows, bound := n.reading(), n.size, "true"
	stretches := o.whole()
	if n.near != nil {
		stretches = o.after(n.near)
	}
	if n.far != nil {
		bound = within(o.reversed().after(n.far))
	}
	if n.peeks {
		rows++
	}
	return o.first(rows, n.from, stretches, bound)
}

func (n *connection) field(s selection) writer {
	switch s.Name {
	case "nodes":
		return n.each(n.row(n.node, s))
	case "edges":
		return n.each(n.object(s, n.from.view.Type+catalog.EdgeSuffix, func(s selection) writer {
			if s.Name == "cursor" {
				return n.order.cursor(n.node)
			}
			return n.row(n.node, s)
		}))
	case "pageInfo":
		return n.object(s, "PageInfo", n.pageInfo)
	case "totalCount":
		position := n.totals.add("count(*)", pgtype.Int8OID)
		return n.total(func(out *output, row [][]byte) { out.text = strconv.AppendUint(out.text, be.Uint64(row[position]), 10) })
	}
	return n.object(s, n.from.view.Type+catalog.AggregateSuffix, n.aggregate)
}

var aggregateSuffixes = map[string]string{"sum": catalog.SumSuffix, "avg": catalog.AvgSuffix, "min": catalog.MinMaxSuffix, "max": catalog.MinMaxSuffix}

func (n *connection) aggregate(function selection) writer {
	return n.object(function, n.from.view.Type+aggregateSuffixes[function.Name], func(s selection) writer {
		field := n.from.view.Field(s.Name)
		result := field.Aggregate(function.Name)
		return n.total(valueAt(n.totals.add(function.Name+"("+n.from.column(field)+")", result.OID), result))
	})
}

func (n *connection) total(write writer) writer {
	at, inTotals := n.at, inRecord(0, n.totals, write)
	return func(out *output, row [][]byte) { inTotals(out, row[at.totals:]) }
}

// page hands write the page's rows, in the order that the client asked for, and whether more follow.
func (n *connection) page(write func(out *output, rows [][]byte, more bool)) writer {
	n.paged = true
	at, size, backward := n.at, n.size, n.backward
	return func(out *output, row [][]byte) {
		read := out.array(row[at.page])
		rows := read[:min(len(read), size)]
		if backward {
			slices.Reverse(rows)
		}
		write(out, rows, len(read) > size)
		out.pop(read)
	}
}

func (n *connection) each(write writer) writer {
	node := inRecord(0, n.node.record, write)
	return n.page(func(out *output, rows [][]byte, _ bool) { out.list(rows, node) })
}

func (n *connection) pageInfo(s selection) writer {
	ahead := (s.Name == "hasNextPage") != n.backward
	switch {
	case s.Name == "startCursor", s.Name == "endCursor":
		return n.edgeCursor(s.Name == "endCursor")
	case ahead:
		n.peeks = true
		return n.page(func(out *output, _ [][]byte, more bool) { out.text = strconv.AppendBool(out.text, more) })
	case n.near == nil:
		return literal("false")
	}
	// Rows lie behind the page if the very first row does, and an index finds that one at once.
	o := n.reading()
	behind := "coalesce((SELECT " + not(within(o.after(n.near))) + o.first(1, n.from, o.whole(), "true") + "), false)"
	return valueAt(n.parent.add(behind, pgtype.BoolOID), scalar.Of("boolean"))
}

func (n *connection) edgeCursor(end bool) writer {
	write := inRecord(0, n.node.record, n.order.cursor(n.node))
	return n.page(func(out *output, rows [][]byte, _ bool) {
		switch {
		case len(rows) == 0:
			out.null()
		case end:
			write(out, rows[len(rows)-1:])
		default:
			write(out, rows)
		}
	})
}
