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
	// arranges is what decides which objects there are, and their order.
	arranges reads
	// alone is set if only the match reads the outer row, and there is no child query inside.
	alone bool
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

func (q *query) children() string { return q.from(kept, q.root().sql, q.ofParent(kept)...) }

// suitsRange reports whether a list's match may be written as a range from the parent's value to itself.
//
// PostgreSQL plans a child query for the few rows of one parent, and so walks an index for each of
// their joins. It expects many rows in a range, and then caches the joined rows, across all parents.
// With outer joins alone and no condition, the larger estimate changes nothing else in the plan.
func (q *query) suitsRange() bool {
	root := q.root()
	return len(q.sources) > 1 && q.where == nil && len(q.members()) == 0 && len(root.match) == 1 && len(root.key) > 1 &&
		root.match[0].column == root.key[0] && root.match[0].value.source != nil && root.match[0].value.typ.oid == root.columns[root.key[0]].typ.oid
}

// ofParent says that a child query's root matches the outer row.
func (q *query) ofParent(m mode) []string {
	root := q.root()
	if !q.ranged || m != kept {
		return root.on(m)
	}
	return []string{fmt.Sprintf("%s BETWEEN %s AND %[2]s", root.ref(root.key[0]), root.match[0].value.sql[m])}
}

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
			if p := share(fields, i, "_pass"+strconv.Itoa(i), false); p != nil {
				passes += fmt.Sprintf(" CROSS JOIN LATERAL (SELECT %s FROM (SELECT %s%s%s) _children) %s",
					list(p.outer), list(p.inner), p.query.children(), p.order, p.alias)
			}
		}
	}
	return "SELECT " + selectList(fields, kept) + t.query.joins(kept, t.query.root().sql) + passes + t.query.filter(kept, conditions)
}

// A pass selects inner from a listing's children, and aggregates outer from that. An aggregate that
// stands directly on a sorted subquery gets the rows in that order.
type pass struct {
	*listing
	alias        string
	inner, outer []string
}

// share rewrites a listing and the totallings that it covers to read from one pass. A pass for one
// parent is needless, and nil, if it covers none. A grouped one is for all parents at once.
func share(fields []*field, at int, alias string, grouped bool) *pass {
	l, typ := fields[at].listing, fields[at].typ
	p := &pass{listing: l, alias: alias, inner: []string{l.row + " AS _row"}, outer: []string{"array_agg(_row) AS _rows"}}
	replace := func(i int, sql string) { fields[i] = &field{expr: literal(sql, fields[i].typ), def: fields[i].def} }
	for i, f := range fields {
		t := f.totalling
		if t == nil || !l.covers(t.input) || grouped && (!t.reads().within(t.input) || !f.reads.within(t.input, t.input.outer)) {
			continue
		}
		replace(i, t.fill(t.value, func(call int) string {
			a, name := t.calls[call], "_a"+strconv.Itoa(len(p.inner))
			p.inner = append(p.inner, a.value.sql[kept]+" AS "+name)
			p.outer = append(p.outer, fmt.Sprintf("%s(%s)::%s AS %[2]s", a.name, name, a.whole.typ.name))
			if grouped && a.name == "count" {
				return "coalesce(" + alias + "." + name + ", 0)"
			}
			return alias + "." + name
		}))
	}
	if len(p.inner) == 1 && !grouped {
		return nil
	}
	replace(at, fmt.Sprintf("coalesce(%s._rows, '{}'::%s)", alias, typ.name))
	return p
}
