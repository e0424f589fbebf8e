package viewsql

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/viewfold/viewfold/internal/catalog"
	"github.com/viewfold/viewfold/internal/nearmiss"
	"github.com/viewfold/viewfold/internal/sqltext"
	"github.com/viewfold/viewfold/views"
	"github.com/viewfold/viewfold/views/internal/fold"
	"github.com/viewfold/viewfold/views/internal/sqlexpr"
)

// Views is the compiled views of one version of a projection.
type Views struct {
	// All is in order of name, which is the order in which their locks are taken.
	All     []*View
	Catalog catalog.Projection
	// DDL creates the types and the empty tables.
	DDL []string
	// Indexes are made once the tables are full.
	Indexes []Index

	name string
}

// Stored returns the views that have a table of their own.
func (vs *Views) Stored() []*View {
	return slices.DeleteFunc(slices.Clone(vs.All), func(v *View) bool { return v.query.onlyRenames() })
}

// View is a compiled view.
type View struct {
	Name string
	*stored
	summaries []*summary
	// tables are those that the definition names.
	tables []*fold.Table
	// oracle is the FROM and WHERE of the view's plain SELECT.
	oracle string
}

// A compiler builds the views of a projection, and keeps the first error.
type compiler struct {
	*Views
	ctx        context.Context //nolint:containedctx // the compiler lives for one call
	conn       *pgx.Conn
	projection *views.Projection
	schema     string
	relations  map[string]*relation
	functions  map[string]function
	view       *View
	sources    int
	// unknown is the first name of the expression in hand that is none of known.
	unknown string
	known   []string
	err     error
}

// Compile checks a projection's views, for storing in the given SQL schema. It changes nothing in
// the database, which it needs for the types of expressions.
func Compile(ctx context.Context, conn *pgx.Conn, p *views.Projection, f *fold.Fold, schema string) (*Views, error) {
	c := &compiler{
		Views: &Views{name: p.Name}, ctx: ctx, conn: conn, projection: p, schema: schema,
		relations: map[string]*relation{}, functions: map[string]function{},
	}
	for _, t := range f.Tables {
		c.relations[strings.ToLower(t.Name)] = &relation{name: t.Name, sql: t.SQL, key: t.Key, table: t,
			columns: each(t.Columns, func(c fold.Column) column { return column{c.Name, typeOfCell(c.Type)} })}
	}
	for _, def := range p.Views {
		if c.compileView("views/"+def.Name, def); c.err != nil {
			return nil, c.err
		}
	}
	for _, t := range f.Tables {
		t.Unwatched = !slices.ContainsFunc(c.Stored(), func(v *View) bool { return slices.Contains(v.tables, t) })
	}
	c.describeViews()
	slices.SortFunc(c.All, func(a, b *View) int { return cmp.Compare(a.Name, b.Name) })
	return c.Views, c.err
}

func (c *compiler) fail(at, format string, args ...any) {
	if c.err == nil {
		c.err = c.projection.Mistakef(at, format, args...)
	}
}

func (c *compiler) refuse(wrong bool, at, format string, args ...any) {
	if wrong {
		c.fail(at, format, args...)
	}
}

func (c *compiler) compileView(at string, def views.View) {
	c.view = &View{Name: def.Name}
	q := c.open(at, nil, def.From, "", nil, def.Join)
	if c.err != nil {
		return
	}
	var key []*field
	if len(def.GroupBy) > 0 {
		q, key = c.group(at, q, def)
	} else {
		c.fields(scope{at: at + "/fields", query: q}, def.Fields)
		q.where = c.condition(scope{at: at + "/where", query: q}, def.Where)
		key = c.keyFields(at, q)
		c.view.oracle = q.from(plain, q.root().sql)
	}
	if c.refuse(len(q.fields) > goneBit, at+"/fields", "with its key, a view may have %d fields at most", goneBit); c.err != nil {
		return
	}
	c.view.stored = c.store("v_"+def.Name, q, q.fields, key, true)
	c.All = append(c.All, c.view)
}

// open starts a query: its root, how that matches the outer query, and its joins.
func (c *compiler) open(at string, outer *query, table, as string, match map[string]string, joins []views.Join) *query {
	q := &query{outer: outer}
	if outer != nil {
		q.depth = outer.depth + 1
	}
	c.source(at, "from", q, outer, table, cmp.Or(as, table), match)
	for _, join := range joins {
		at := at + "/join/" + join.Name
		s := c.source(at, "table", q, q, join.Table, join.Name, join.Match)
		if c.err != nil {
			break
		}
		s.required = join.Required
		for _, i := range s.key {
			c.refuse(!slices.ContainsFunc(s.match, func(p pair) bool { return p.column == i }), at+"/match",
				"a join finds one row, so `match` must give the whole key of %s, and %s is missing; for many rows, use a child query", s.name, s.columns[i].name)
		}
	}
	return q
}

func (c *compiler) source(at, setting string, q, sees *query, table, given string, match map[string]string) *source {
	r := c.relations[strings.ToLower(table)]
	if r == nil {
		c.fail(at+"/"+setting, "there is no table %q%s", table, nearmiss.Hint(table, each(c.projection.Tables, func(t views.Table) string { return t.Name })))
		return nil
	}
	c.refuse(slices.ContainsFunc(q.sources, func(s *source) bool { return strings.EqualFold(s.given, given) }), at,
		"%s already names the root table; give the join another name", given)
	s := &source{relation: r, given: given, alias: q.alias(given), query: q, number: c.nextSource()}
	for _, name := range slices.Sorted(maps.Keys(match)) {
		at := at + "/match/" + name
		i, err := r.table.Column(name)
		c.refuse(err != nil, at, "%v", err)
		c.refuse(!r.columns[i].typ.isScalar(), at, "a column of type %s cannot be matched; for an array, make a table with `each`", r.columns[i].typ.name)
		c.refuse(slices.ContainsFunc(s.match, func(p pair) bool { return p.column == i }), at, "%s is matched twice", name)
		nodes := c.parse(at, match[name])
		value := c.whole(scope{at: at, query: sees}, nodes)
		if len(nodes) == 1 && nodes[0].Kind == sqlexpr.String {
			value = literal(nodes[0].SQL+"::"+r.columns[i].typ.name, r.columns[i].typ)
		}
		c.describe(at, r.columns[i].typ.null()+" = "+value.sql[probe])
		s.match = append(s.match, pair{column: i, value: value})
	}
	q.sources, c.view.tables = append(q.sources, s), append(c.view.tables, r.table)
	return s
}

func (c *compiler) nextSource() int {
	c.sources++
	return c.sources
}

// alias keeps names apart by depth, so that an outer expression means the same inside a child query.
func (q *query) alias(name string) string {
	if q.depth > 0 {
		name += "@" + strconv.Itoa(q.depth)
	}
	return sqltext.Name(name)
}

func (c *compiler) fields(s scope, defs []views.Field) {
	q, parent := s.query, s.at
	for i, def := range defs {
		s.at, q.later = parent+"/"+def.Name, defs[i+1:]
		f := &field{def: def}
		if def.From == "" {
			f.expr = c.expression(s, def.Value)
			c.refuse(f.object != nil, s.at, "%s holds objects, which only a child query of their own can show", def.Value)
		} else {
			f.expr = c.child(s, def)
		}
		if c.refuse(f.typ.name == "", s.at, "a field cannot have this expression's type; cast it, for example with ::text"); c.err != nil {
			return
		}
		q.fields = append(q.fields, f)
	}
}

// keyFields finds the fields that hold the root's key, and adds a hidden one for each that is missing.
func (c *compiler) keyFields(at string, q *query) []*field {
	root := q.root()
	return each(root.key, func(column int) *field {
		if f := holderOf(q.fields, root, column); f != nil {
			return f
		}
		name := root.columns[column].name
		c.refuse(findField(q.fields, name) != nil, at+"/fields/"+name, "the view's key is %s.%s, so one field must be just that column", root.given, name)
		q.fields = append(q.fields, &field{expr: columnOf(root, column), def: views.Field{Name: name, Hidden: true}})
		return q.fields[len(q.fields)-1]
	})
}

// holderOf returns a field that is just the given column, or nil. The order of fields does not bear on which.
func holderOf(fields []*field, s *source, column int) *field {
	holds := slices.DeleteFunc(slices.Clone(fields), func(f *field) bool { return f.source != s || f.column != column })
	if len(holds) == 0 {
		return nil
	}
	return cmp.Or(findField(holds, s.columns[column].name), slices.MinFunc(holds, func(a, b *field) int { return cmp.Compare(a.def.Name, b.def.Name) }))
}

func (c *compiler) child(s scope, def views.Field) expr {
	q := c.open(s.at, s.query, def.From, def.As, def.Match, def.Join)
	if c.err != nil {
		return expr{}
	}
	c.fields(scope{at: s.at + "/fields", query: q}, def.Fields)
	q.where = c.condition(scope{at: s.at + "/where", query: q}, def.Where)
	if def.Value != "" {
		return c.childAggregate(s, q, def.Value)
	}
	o := &object{
		sql: sqltext.Name(c.schema, generatedName("o", c.view.Name, s.at)), list: !def.One,
		fields: slices.DeleteFunc(slices.Clone(q.fields), func(f *field) bool { return f.def.Hidden }),
	}
	c.DDL = append(c.DDL, fmt.Sprintf("CREATE TYPE %s AS (%s)", o.sql, columnsOf(o.fields)))
	values := each(o.fields, func(f *field) expr { return f.expr })
	row := combine(sqlType{}, "ROW("+list(slices.Repeat([]string{"%s"}, len(values)))+")::"+o.sql, values...)
	limit := def.Limit
	if def.One {
		limit = 1
	}
	q.ranged = limit == 0 && q.suitsRange()
	tail := c.ordering(s.at+"/order_by", q, def)
	if limit > 0 {
		tail.write(" LIMIT " + strconv.Itoa(limit))
	}
	e := subquery(q, row, tail)
	if e.typ.name, e.sql[probe] = o.sql, "(NULL::record)"; o.list {
		e = combine(sqlType{name: o.sql + "[]"}, "ARRAY%s", e)
		e.sql[probe] = "(NULL::record[])"
	}
	if e.object = o; limit == 0 {
		e.listing = &listing{query: q, row: row.sql[kept], order: tail.sql[kept], arranges: q.members()}
		e.listing.arranges.merge(tail.reads)
		all := maps.Clone(e.reads)
		for _, join := range q.sources {
			all.add(join) // even one that nothing reads is in the SQL
		}
		e.listing.alone = all.closed(q.root()).within(q)
	}
	return e
}

// subquery selects a value from a child query.
func subquery(q *query, value, tail expr) expr {
	e := combine(value.typ, "%s%s", value, tail)
	for _, m := range []mode{plain, kept} {
		e.sql[m] = "(SELECT " + value.sql[m] + q.from(m, q.root().sql, q.ofParent(m)...) + tail.sql[m] + ")"
	}
	e.sql[probe] = value.typ.null()
	e.reads.merge(q.members())
	e.reads.add(q.root())
	return e
}

// ordering renders ORDER BY, which ends in the child's key so that there is only one right order.
func (c *compiler) ordering(at string, q *query, def views.Field) expr {
	e := literal(" ORDER BY ", sqlType{})
	if q.ranged {
		e.sql[kept] += q.root().ref(q.root().key[0]) + ", "
	}
	var sorted []string
	for _, sql := range def.OrderBy {
		nodes, direction := sqlexpr.CutDirection(c.parse(at, sql))
		term := c.whole(scope{at: at, query: q}, nodes)
		c.describe(at, "1 ORDER BY "+term.sql[probe]+direction)
		e.append(term)
		e.write(direction + ", ")
		if term.source == q.root() && term.typ.cell != nil && term.typ.cell.Ordered() && term.typ.name != "text" {
			sorted = append(sorted, sqltext.Name(term.source.columns[term.column].name)+direction)
		}
	}
	// With an index in this order, the first few of many children are found without reading the rest.
	if root := q.root(); len(sorted) > 0 && len(sorted) == len(def.OrderBy) && (def.One || def.Limit > 0) && root.table.Parent == nil {
		c.index(root.relation, append(root.matchedNames(), sorted...), len(root.match))
	}
	e.write(list(q.root().keyRefs()))
	return e
}

func columnsOf(fields []*field) string {
	return sqltext.Join(fields, ", ", func(f *field) string { return sqltext.Name(f.def.Name) + " " + f.typ.name })
}
