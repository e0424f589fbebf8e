package viewsql

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/viewfold/viewfold/views"
	"github.com/viewfold/viewfold/views/internal/bits"
	"github.com/viewfold/viewfold/views/internal/sqlexpr"
)

// An aggregation collects the aggregates over one query, while the expressions that use them are compiled.
type aggregation struct {
	input   *query
	grouped bool
	calls   []*call
	// summary is set in advance for a grouped view. For a child query it is decided afterwards.
	summary *summary
}

// A call is one aggregate.
type call struct {
	// name is count, sum, avg, min or max, or empty for one that must be computed from all of its rows.
	name string
	// whole is the aggregate itself, and value what each row gives to it: NULL for nothing.
	whole, value expr
	// countsRows is set for count(*) with no filter.
	countsRows bool
}

var ignoresOrder = strings.Fields("count sum avg min max bool_and bool_or every bit_and bit_or bit_xor")

// aggregate compiles a call. Where it stands, the result holds a slot that fill replaces.
func (c *compiler) aggregate(s scope, n sqlexpr.Node) expr {
	if s.over == nil {
		c.fail(s.at, "%s() is an aggregate, so it belongs in the `value` of a child query or in a view with group_by, and not inside another", n.SQL)
		return literal("", sqlType{})
	}
	inner, root := scope{at: s.at, query: s.over.input}, s.over.input.root()
	name := strings.ToLower(n.Parts[len(n.Parts)-1])
	has := func(sql string) bool {
		return slices.ContainsFunc(n.Inner, func(n sqlexpr.Node) bool { return n.Is(sql) })
	}
	arguments, star := c.render(inner, n.Inner), len(n.Inner) == 1 && n.Inner[0].Is("*")
	a := &call{value: literal("true", boolean), countsRows: star && n.Filter == nil}
	filter, clauses := literal("true", boolean), literal("", sqlType{})
	if n.Within != nil {
		clauses.append(combine(sqlType{}, " WITHIN GROUP (%s)", c.render(inner, n.Within)))
	}
	if n.Filter != nil {
		filter = c.whole(inner, n.Filter)
		clauses.append(combine(sqlType{}, " FILTER (WHERE %s)", filter))
	}
	head := strings.ReplaceAll(n.SQL, "%", "%%")
	a.whole = combine(sqlType{}, head+"(%s)%s", arguments, clauses)
	a.whole.typ = byOID[c.describe(s.at, a.whole.sql[probe])]
	typ := a.whole.typ
	c.refuse(typ.name == "", s.at, "%s() gives a type that a view cannot hold; cast its argument", n.SQL)
	c.refuse(len(a.whole.reads) > 0 && !a.whole.reads.touches(s.over.input), s.at, "%s() must use a column of %s or of its joins", n.SQL, root.given)
	switch simple := slices.Contains(ignoresOrder[:5], name) && !has("distinct") && !has("order") && !has("all"); {
	case simple && star:
		a.name = name
	case simple:
		a.name, a.value = name, c.whole(inner, n.Inner)
		if name == "count" {
			a.value = combine(boolean, "nullif(num_nonnulls(%s) > 0, false)", a.value)
		} else if a.value.typ.isFloat() && (name == "sum" || name == "avg") {
			a.value = combine(numeric, "%s::numeric", a.value)
			a.whole = combine(typ, head+"(%s)%s", a.value, clauses)
		}
	case n.Within == nil && !has("distinct") && !slices.Contains(ignoresOrder, name):
		tail := map[bool]string{false: " ORDER BY ", true: ", "}[has("order")] + list(root.keyRefs())
		a.whole = combine(typ, head+"(%s%s)%s", arguments, literal(tail, sqlType{}), clauses)
	}
	if n.Filter != nil {
		a.value = combine(a.value.typ, "CASE WHEN %s THEN %s END", filter, a.value)
	}
	a.whole = combine(typ, "(%s)::"+typ.name, a.whole)
	i := slices.IndexFunc(s.over.calls, func(other *call) bool { return other.whole.sql[plain] == a.whole.sql[plain] })
	if i < 0 {
		i, s.over.calls = len(s.over.calls), append(s.over.calls, a)
	}
	return s.over.use(i)
}

func (r reads) touches(q *query) bool {
	for s := range r {
		if s.query.inside(q) {
			return true
		}
	}
	return false
}

// slot stands for a child's aggregate until it is known how that is computed. No SQL holds U+0000.
func slot(i int) string { return "\x00" + strconv.Itoa(i) + "\x00" }

func (g *aggregation) use(i int) expr {
	a := g.calls[i]
	e := expr{sql: [3]string{a.whole.sql[plain], slot(i), a.whole.typ.null()}, reads: reads{}, typ: a.whole.typ}
	if g.grouped {
		e.sql[plain], e.sql[kept] = g.summary.source.alias+".a"+strconv.Itoa(i), g.summary.result(i)
		e.reads.add(g.summary.source)
	}
	return e
}

func (g *aggregation) fill(sql string, with func(i int) string) string {
	for i := range g.calls {
		sql = strings.ReplaceAll(sql, slot(i), with(i))
	}
	return sql
}

// reads returns all that the aggregates read.
func (g *aggregation) reads() reads {
	r := g.input.members()
	for _, a := range g.calls {
		r.merge(a.whole.reads)
	}
	return r
}

// childAggregate compiles a child query's value. It is kept in a summary if it can be, so that an
// event's cost does not grow with the number of its siblings.
func (c *compiler) childAggregate(s scope, q *query, sql string) expr {
	g := &aggregation{input: q}
	value := c.expression(scope{at: s.at + "/value", query: s.query, over: g}, sql)
	c.refuse(len(g.calls) == 0, s.at+"/value", "`value` needs an aggregate, such as count(*) or max(...); for one child's fields, use `one: true`")
	if c.err != nil {
		return expr{}
	}
	direct := value
	direct.sql[kept] = g.fill(value.sql[kept], func(i int) string { return g.calls[i].whole.sql[kept] })
	e, root := subquery(q, direct, literal("", sqlType{})), q.root()
	if !g.summable() {
		if e.reads.merge(g.reads()); !slices.ContainsFunc(g.calls, func(a *call) bool { return a.name == "" }) {
			e.totalling = &totalling{g, value.sql[kept]}
		}
		return e
	}
	keys := each(root.match, func(p pair) expr { return columnOf(root, p.column) })
	sum := c.newSummary(s.at, g, keys, &query{outer: s.query, depth: q.depth})
	for i, p := range root.match {
		sum.source.match = append(sum.source.match, pair{column: i, value: p.value})
	}
	c.finishSummary(sum)
	c.ensure(root.relation, root.matchedNames(), len(root.match)) // or the plain SELECT would read all children for each parent
	e.sql[kept] = fmt.Sprintf("(SELECT %s FROM (SELECT) _one LEFT JOIN %s %s ON %s)",
		g.fill(value.sql[kept], sum.result), sum.sql, sum.source.alias, and(sum.source.on(kept)))
	e.reads = reads{sum.source: bits.Set{}}
	e.reads.merge(value.reads)
	return e
}

// summable reports whether a child's aggregates can be kept by group, and whether that pays.
func (g *aggregation) summable() bool {
	root := g.input.root()
	matched := bits.Of(each(root.match, func(p pair) int { return p.column })...)
	covers := func(columns []int) bool {
		return len(columns) > 0 && bits.And(matched, bits.Of(columns...)) == bits.Of(columns...)
	}
	if covers(root.key) || covers(root.table.Parent) || slices.ContainsFunc(g.calls, func(a *call) bool { return a.name == "" }) {
		return false
	}
	for s := range g.reads().closed(root) {
		if s.query != g.input {
			return false
		}
	}
	for _, join := range g.input.sources[1:] {
		for s := range (reads{join: {}}).closed(root) {
			if s.query != g.input {
				return false
			}
		}
	}
	return true
}

// group compiles a grouped view, as a plain view whose root is the summary of its groups.
func (c *compiler) group(at string, input *query, def views.View) (q *query, key []*field) {
	q = &query{}
	c.fields(scope{at: at + "/group_by", query: input}, def.GroupBy)
	input.where = c.condition(scope{at: at + "/where", query: input}, def.Where)
	keys := each(input.fields, func(f *field) expr {
		c.refuse(!f.typ.isScalar(), at+"/group_by/"+f.def.Name, "a value of type %s cannot be a group's key", f.typ.name)
		if f.typ.oid == numeric.oid {
			return combine(numeric, "trim_scale(%s)", f.expr) // or the group of 1.0 and 1.00 would have two names
		}
		return f.expr
	})
	if c.err != nil {
		return q, nil
	}
	g := &aggregation{input: input, grouped: true}
	g.summary, input.fields = c.newSummary(at, g, keys, q), nil
	for i, def := range def.GroupBy {
		q.fields = append(q.fields, &field{expr: columnOf(g.summary.source, i), def: def})
	}
	key = slices.Clone(q.fields)
	if c.fields(scope{at: at + "/fields", query: q, over: g}, def.Fields); c.err != nil {
		return q, nil
	}
	c.finishSummary(g.summary)
	var columns, positions []string
	for i, k := range keys {
		columns, positions = append(columns, fmt.Sprintf("%s AS g%d", k.sql[plain], i)), append(positions, strconv.Itoa(i+1))
	}
	for i, a := range g.calls {
		columns = append(columns, fmt.Sprintf("%s AS a%d", a.whole.sql[plain], i))
	}
	c.view.oracle = q.from(plain, "(SELECT "+list(columns)+input.from(plain, input.root().sql)+" GROUP BY "+list(positions)+")")
	return q, key
}
