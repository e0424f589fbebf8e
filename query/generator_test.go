package query_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/viewfold/viewfold/internal/catalog"
)

// generator writes one random query. What it chooses with dice makes the text, and what it chooses
// with values fills the variables, so one text can be asked many times over.
type generator struct {
	dice
	values dice
	oracle *oracle

	declarations, fragments []string
	variables               map[string]any
	aliases                 int
}

// symbol is written into a query with no quotes: an enum value or a variable.
type symbol string

func newGenerator(o *oracle, textSeed, valueSeed uint64) *generator {
	return &generator{dice: newDice(textSeed), values: newDice(valueSeed), oracle: o, variables: map[string]any{}}
}

var graphQLTypes = map[string]string{
	"text": "String", "boolean": "Boolean", "smallint": "Int", "integer": "Int", "bigint": "BigInt", "numeric": "Decimal",
	"double precision": "Float", "timestamptz": "DateTime", "text[]": "[String!]",
}

func (g *generator) view() *catalog.View {
	return g.oracle.views[pick(g.dice, "books", "books", "shelves", "stocks", "reviews")]
}

func (g *generator) query() string {
	var roots []string
	for range 1 + g.IntN(2) {
		v := g.view()
		if !g.oneIn(4) {
			roots = append(roots, g.alias()+v.Name+g.connection(v, 2))
			continue
		}
		key := row{}
		for _, m := range keep(v.Fields, func(f catalog.Field) bool { return slices.Contains(v.Key, f.Name) }) {
			if m.NotNull || !g.oneIn(4) {
				key[catalog.Camel(m.Name)] = g.input(graphQLTypes[m.Type]+"!", func(g *generator) any { return g.scalar(m.Type) })
			}
		}
		roots = append(roots, g.alias()+catalog.ByKey(v.Type)+arguments(key)+g.selection(&v.Object, 2))
	}
	head := "query"
	if len(g.declarations) > 0 {
		head += "(" + strings.Join(g.declarations, ", ") + ")"
	}
	return head + braces(roots) + strings.Join(g.fragments, "")
}

func braces(items []string) string { return " { " + strings.Join(items, " ") + " }" }

func (g *generator) alias() string {
	g.aliases++
	return fmt.Sprintf("a%d: ", g.aliases)
}

// input gives a literal or a variable, which may be left unsupplied. Inside a variable all is literal.
func (g *generator) input(graphQLType string, draw func(*generator) any) any {
	if g.variables == nil || !g.oneIn(3) {
		return draw(g)
	}
	name := fmt.Sprintf("v%d", len(g.declarations))
	g.declarations = append(g.declarations, "$"+name+": "+graphQLType)
	if strings.HasSuffix(graphQLType, "!") || !g.values.oneIn(6) {
		g.variables[name] = draw(&generator{dice: g.values, oracle: g.oracle})
	}
	return symbol("$" + name)
}

func arguments(args row) string {
	if len(args) == 0 {
		return ""
	}
	text := graphQLText(args)
	return "(" + text[1:len(text)-1] + ")"
}

func graphQLText(value any) string {
	var parts []string
	switch v := value.(type) {
	case symbol:
		return string(v)
	case row:
		for _, name := range slices.Sorted(maps.Keys(v)) {
			parts = append(parts, name+": "+graphQLText(v[name]))
		}
		return "{" + strings.Join(parts, ", ") + "}"
	case []any:
		for _, item := range v {
			parts = append(parts, graphQLText(item))
		}
		return "[" + strings.Join(parts, ", ") + "]"
	}
	text, _ := json.Marshal(value)
	return string(text)
}

func (g *generator) selection(object *catalog.Object, depth int) string {
	items := []string{"__typename"}
	for range 1 + g.IntN(4) {
		m := pick(g.dice, g.oracle.members(object)...)
		name, rest := catalog.Camel(m.Name), ""
		switch {
		case m.Object == nil:
		case m.target != nil && depth == 0:
			continue
		case m.target != nil && m.List:
			items = append(items, g.alias()+name+g.connection(m.target, depth-1))
			continue
		default:
			rest = g.selection(m.Object, max(depth-1, 0))
		}
		if g.oneIn(5) {
			name = g.alias() + name
		}
		items = append(items, g.wrap(object.Type, name, rest))
	}
	return braces(items)
}

// wrap may put a field under a directive, or in a fragment.
func (g *generator) wrap(typeName, name, rest string) string {
	directive := ""
	if g.oneIn(6) {
		directive = pick(g.dice, " @skip", " @include") + arguments(row{"if": g.input("Boolean!", func(g *generator) any { return g.oneIn(2) })})
	}
	switch g.IntN(8) {
	case 0:
		return "... on " + typeName + directive + " { " + name + rest + " }"
	case 1:
		g.fragments = append(g.fragments, fmt.Sprintf(" fragment F%d on %s { %s }", len(g.fragments), typeName, name+rest))
		return fmt.Sprintf("...F%d%s", len(g.fragments)-1, directive)
	}
	return name + directive + rest
}

func (g *generator) connection(v *catalog.View, depth int) string {
	args := row{pick(g.dice, "first", "last"): g.input("Int!", func(g *generator) any { return g.IntN(7) })}
	if !g.oneIn(4) {
		args["where"] = g.filter(&v.Object, 2)
	}
	if !g.oneIn(4) {
		args["orderBy"] = g.input("["+v.Type+"OrderBy!]", func(g *generator) any { return g.order(&v.Object) })
	}
	if len(v.Search) > 0 && g.oneIn(8) {
		args["search"] = g.input("String", func(g *generator) any { return g.scalar("text") })
	}
	numbers := keep(v.Fields, func(f catalog.Field) bool {
		return strings.Contains("smallint integer bigint numeric double precision", f.Type) && f.Type != ""
	})
	items := []string{pick(g.dice, "nodes%s", "edges { node%s }")}
	items[0] = fmt.Sprintf(items[0], g.selection(&v.Object, depth))
	return arguments(args) + braces(append(items, several(g.dice, 3, func() string {
		function := pick(g.dice, "sum", "avg", "min", "max")
		return pick(g.dice, "totalCount", "pageInfo { hasNextPage hasPreviousPage }", "aggregate { "+function+" { "+catalog.Camel(pick(g.dice, numbers...).Name)+" } }")
	})...))
}

func (g *generator) order(object *catalog.Object) []any {
	sortable := keep(object.Fields, func(f catalog.Field) bool { return !f.Hidden && !f.List && f.Type != "text[]" })
	g.Shuffle(len(sortable), func(i, j int) { sortable[i], sortable[j] = sortable[j], sortable[i] })
	return each(sortable[:g.IntN(4)], func(f catalog.Field) any {
		var direction any = pick[symbol](g.dice, "ASC", "DESC", "ASC_NULLS_FIRST", "DESC_NULLS_LAST")
		if f.Object != nil {
			direction = row{pick(g.dice, f.Object.Fields...).Name: direction}
		}
		return row{catalog.Camel(f.Name): direction}
	})
}

func (g *generator) filter(object *catalog.Object, depth int) any {
	return g.input(object.Type+"Filter", func(g *generator) any { return g.conditions(object, depth) })
}

func (g *generator) conditions(object *catalog.Object, depth int) row {
	where := row{}
	for range pick(g.dice, 0, 1, 1, 1, 1, 2) {
		m := pick(g.dice, g.oracle.members(object)...)
		name := catalog.Camel(m.Name)
		if depth > 0 && g.oneIn(3) {
			name = pick(g.dice, "and", "or", "not")
		}
		switch {
		case where[name] != nil:
		case name == "and", name == "or":
			where[name] = several(g.dice, 3, func() any { return g.conditions(object, depth-1) })
		case name == "not":
			where[name] = g.filter(object, depth-1)
		case m.Object == nil:
			where[name] = g.comparison(m.Type)
		case depth == 0:
		case m.List:
			where[name] = row{pick(g.dice, "some", "every", "none"): g.filter(m.Object, depth-1)}
		default:
			where[name] = g.filter(m.Object, depth-1)
		}
	}
	return where
}

func (g *generator) comparison(sqlType string) row {
	one := func(g *generator) any { return g.scalar(sqlType) }
	switch name := graphQLTypes[sqlType]; {
	case g.oneIn(8):
		return row{"isNull": g.input("Boolean", func(g *generator) any { return g.oneIn(2) })}
	case sqlType == "text[]":
		return row{pick(g.dice, "eq", "neq", "contains", "overlaps"): g.input(name, one)}
	case sqlType == "text" && g.oneIn(3):
		return row{pick(g.dice, "like", "ilike", "startsWith"): g.input(name, func(g *generator) any { return pick(g.dice, "ash", "a%", "%H", "_l_", "%") })}
	case g.oneIn(4):
		return row{pick(g.dice, "in", "notIn"): g.input("["+name+"!]", func(g *generator) any { return several(g.dice, 3, func() any { return one(g) }) })}
	default:
		return row{pick(g.dice, "eq", "neq", "gt", "gte", "lt", "lte"): g.input(name, one)}
	}
}
