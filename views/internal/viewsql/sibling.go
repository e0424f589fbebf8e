package viewsql

import (
	"fmt"
	"slices"
	"strconv"
)

// A listing is a field that lists all rows of a child query.
type listing struct {
	query *query
	// row and order are its object and its ORDER BY.
	row, order string
}

// A totalling is a field of count, sum, avg, min and max over a child query that has no summary.
type totalling struct {
	*aggregation
	// value is the field's expression, with slots.
	value string
}

// covers reports whether the listing has the same rows as a query, under the same names.
func (l *listing) covers(q *query) bool {
	n := len(q.sources)
	if n > len(l.query.sources) || slices.ContainsFunc(l.query.sources[n:], func(s *source) bool { return s.required }) {
		return false
	}
	shared := query{sources: l.query.sources[:n], where: l.query.where}
	return shared.children() == q.children()
}

func (q *query) children() string { return q.from(kept, q.root().sql, q.root().on(kept)...) }

// selectFrom renders fields for the roots that pass the conditions. A list and the totals of the
// same children, such as an order's items and their sum, come from one pass over them.
//
// That pass is a join, which PostgreSQL may run before the query's own conditions, and so on
// children whose values were never meant to be computed. So a query with conditions does without.
func (t *stored) selectFrom(fields []*field, conditions ...string) string {
	fields = slices.Clone(fields)
	var passes string
	for i, f := range fields {
		if f.listing != nil && len(t.members) == 0 && t.query.where == nil {
			passes += share(fields, i, "_pass"+strconv.Itoa(i))
		}
	}
	return "SELECT " + selectList(fields, kept) + t.query.joins(kept, t.query.root().sql) + passes + t.query.filter(kept, conditions)
}

// share rewrites a listing and the totallings that it covers to read from one pass, and returns that pass.
func share(fields []*field, at int, alias string) string {
	l, typ := fields[at].listing, fields[at].typ
	inner, outer := []string{l.row + " AS _row"}, []string{"array_agg(_row) AS _rows"}
	replace := func(i int, sql string) { fields[i] = &field{expr: literal(sql, fields[i].typ), def: fields[i].def} }
	for i, f := range fields {
		if f.totalling == nil || !l.covers(f.totalling.input) {
			continue
		}
		replace(i, f.totalling.fill(f.totalling.value, func(call int) string {
			a, name := f.totalling.calls[call], "_a"+strconv.Itoa(len(inner))
			inner = append(inner, a.value.sql[kept]+" AS "+name)
			outer = append(outer, fmt.Sprintf("%s(%s)::%s AS %[2]s", a.name, name, a.whole.typ.name))
			return alias + "." + name
		}))
	}
	if len(inner) == 1 {
		return ""
	}
	replace(at, fmt.Sprintf("coalesce(%s._rows, '{}'::%s)", alias, typ.name))
	// An aggregate that stands directly on a sorted subquery gets the rows in that order.
	return fmt.Sprintf(" CROSS JOIN LATERAL (SELECT %s FROM (SELECT %s%s%s) _children) %s",
		list(outer), list(inner), l.query.children(), l.order, alias)
}
