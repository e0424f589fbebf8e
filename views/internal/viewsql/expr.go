package viewsql

import (
	"regexp"
	"slices"
	"strings"

	"github.com/viewfold/viewfold/internal/nearmiss"
	"github.com/viewfold/viewfold/internal/sqltext"
	"github.com/viewfold/viewfold/views/internal/sqlexpr"
)

// longestSQL bounds an expression with the fields that it uses written out.
const longestSQL = 1 << 20

var clockWord = regexp.MustCompile(`(?i)^E?'\s*(now|today|tomorrow|yesterday)\b[\s\d:.+-]*'$`)

// A scope is where an expression stands.
type scope struct {
	at    string
	query *query
	// over is set where aggregates are allowed. Their arguments see over.input.
	over *aggregation
}

func (c *compiler) parse(at, sql string) []sqlexpr.Node {
	nodes, err := sqlexpr.Parse(sql)
	c.refuse(err != nil, at, "%v", err)
	c.unknown = ""
	return nodes
}

// expression compiles and types the SQL of a definition.
func (c *compiler) expression(s scope, sql string) expr { return c.whole(s, c.parse(s.at, sql)) }

func (c *compiler) whole(s scope, nodes []sqlexpr.Node) expr {
	if len(nodes) == 1 && nodes[0].Kind == sqlexpr.Name {
		if e, found := c.resolve(s, nodes[0].Parts); found {
			return e
		}
	}
	return c.typed(s.at, combine(sqlType{}, "(%s)", c.render(s, nodes)))
}

func (c *compiler) condition(s scope, sql string) *expr {
	if sql == "" {
		return nil
	}
	e := c.expression(s, sql)
	c.refuse(e.typ.oid != boolean.oid, s.at, "expected a condition, which is true or false")
	return &e
}

func (c *compiler) render(s scope, nodes []sqlexpr.Node) expr {
	e := literal("", sqlType{})
	for i, n := range nodes {
		if c.refuse(len(e.sql[kept]) > longestSQL, s.at, "with the fields that it uses written out, the expression is longer than the limit of 1 MiB"); c.err != nil {
			break
		}
		if n.Spaced && i > 0 {
			e.write(" ")
		}
		e.append(c.node(s, n))
	}
	return e
}

func (c *compiler) node(s scope, n sqlexpr.Node) expr {
	e := literal(n.SQL, sqlType{})
	switch n.Kind {
	case sqlexpr.Name:
		if resolved, found := c.resolve(s, n.Parts); found {
			return resolved
		}
	case sqlexpr.String:
		if clockWord.MatchString(n.SQL) {
			e.sql[probe] = clockMarker
		}
	case sqlexpr.Brackets:
		e.append(c.render(s, n.Inner))
		e.write(map[string]string{"(": ")", "[": "]"}[n.SQL])
	case sqlexpr.Call:
		if c.function(s.at, n).aggregate {
			return c.aggregate(s, n)
		}
		c.refuse(n.Filter != nil || n.Within != nil, s.at, "%s() is not an aggregate", n.SQL)
		e.append(combine(sqlType{}, "(%s)", c.render(s, n.Inner)))
	case sqlexpr.Other:
	}
	return e
}

// resolve finds what a name means, from the innermost query outwards: an earlier field, else a
// column. A bare name that means nothing may be a keyword, so it is left to PostgreSQL.
func (c *compiler) resolve(s scope, parts []string) (expr, bool) {
	var known []string
	for q := s.query; q != nil; q = q.outer {
		if e, found := c.resolveIn(s.at, q, parts); found || c.err != nil {
			return e, found
		}
		known = append(known, each(q.fields, func(f *field) string { return f.def.Name })...)
		for _, source := range q.sources {
			if len(parts) > 1 && source.given != "" {
				known = append(known, source.given)
			} else if source.given != "" {
				known = append(known, each(source.columns, func(c column) string { return c.name })...)
			}
		}
	}
	name := strings.Join(parts, ".")
	if s.over != nil {
		_, found := c.resolveIn(s.at, s.over.input, parts)
		c.refuse(found, s.at, "%s has many values here, so it must be inside an aggregate such as max(%[1]s)%s", name,
			map[bool]string{true: ", or be named in group_by and used by that name"}[s.over.grouped])
	}
	c.refuse(len(parts) > 1, s.at, "in %s, there is no table or join %q here%s", name, parts[0], nearmiss.Hint(parts[0], known))
	if c.unknown == "" {
		c.unknown, c.known = name, known
	}
	return expr{}, false
}

func (c *compiler) resolveIn(at string, q *query, parts []string) (e expr, found bool) {
	name := parts[0]
	if i := slices.IndexFunc(q.sources, func(s *source) bool { return strings.EqualFold(s.given, name) }); i >= 0 && len(parts) > 1 {
		column, err := q.sources[i].table.Column(parts[1])
		c.refuse(err != nil, at, "%v", err)
		c.refuse(len(parts) > 2, at, "%s.%s has no parts; for jsonb, use -> and ->>", name, parts[1])
		return columnOf(q.sources[i], column), true
	}
	if f := findField(q.fields, name); f != nil {
		return c.partOf(at, f, parts[1:]), true
	}
	for _, s := range q.sources {
		if s.given == "" || len(parts) > 1 {
			continue
		}
		if column, err := s.table.Column(name); err == nil {
			if found {
				c.fail(at, "both %s and %s have a column %s; put the table's name before it", e.source.given, s.given, name)
			}
			e, found = columnOf(s, column), true
		}
	}
	// If the order of fields could decide between a field and a column, reordering would change a view.
	for _, later := range q.later {
		value := strings.ToLower(strings.TrimSpace(later.Value))
		isColumn := found && later.From == "" && (value == strings.ToLower(name) || strings.HasSuffix(value, "."+strings.ToLower(name)))
		c.refuse(strings.EqualFold(later.Name, name) && !isColumn, at,
			"the field %s comes later: move it up to use it, or put a table's name before %[1]s to mean a column", later.Name)
	}
	return e, found
}

func findField(fields []*field, name string) *field {
	if i := slices.IndexFunc(fields, func(f *field) bool { return strings.EqualFold(f.def.Name, name) }); i >= 0 {
		return fields[i]
	}
	return nil
}

// partOf follows a path into a nested object.
func (c *compiler) partOf(at string, f *field, path []string) expr {
	e := f.expr
	for _, name := range path {
		if e.object == nil || e.object.list {
			c.fail(at, "%s has no part %s: only a field with `one: true` has parts", f.def.Name, name)
			return e
		}
		part := findField(e.object.fields, name)
		if part == nil {
			c.fail(at, "%s shows no field %q%s", f.def.Name, name, nearmiss.Hint(name, each(e.object.fields, func(f *field) string { return f.def.Name })))
			return e
		}
		e = combine(part.typ, "(%s)."+sqltext.Name(part.def.Name), e)
		e.object, e.sql[probe], f = part.object, part.sql[probe], part
	}
	return e
}
