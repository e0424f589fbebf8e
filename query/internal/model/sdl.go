package model

import (
	"fmt"
	"slices"
	"strings"

	"github.com/viewfold/viewfold/internal/catalog"
	"github.com/viewfold/viewfold/query/internal/scalar"
)

// SDL is the schema as introspection shows it.
func (s *Schema) SDL() string {
	p := printer{}
	roots := p.roots(s)
	federation := []string{"_service: _Service!"}
	var entities []string
	for _, view := range s.Views {
		if view.isEntity() {
			entities = append(entities, view.Type)
		}
	}
	if len(entities) > 0 {
		federation = append(federation, "_entities(representations: [_Any!]!): [_Entity]!")
	}
	p.block("", "type Query", slices.Concat(roots, federation))
	p.rest(s, roots)
	p.block("", "type _Service", []string{"sdl: String!"})
	if len(entities) > 0 {
		p.definition("", "scalar _Any")
		p.definition("", "union _Entity = "+strings.Join(entities, " | "))
	}
	return strings.Join(p.definitions, "\n")
}

// SubgraphSDL is the schema as an Apollo Federation 2 gateway composes it.
func (s *Schema) SubgraphSDL() string {
	p := printer{subgraph: true}
	p.definition("", `extend schema @link(url: "https://specs.apollo.dev/federation/v2.4", import: ["@key", "@shareable"])`)
	roots := p.roots(s)
	p.block("", "type Query", roots)
	p.rest(s, roots)
	return strings.Join(p.definitions, "\n")
}

type printer struct {
	subgraph    bool
	definitions []string
	// used holds the scalars and scalar filters that some field needs.
	used []string
}

func described(description, indent, text string) string {
	if description == "" {
		return text
	}
	return string(scalar.AppendString(nil, description)) + "\n" + indent + text
}

func (p *printer) definition(description, text string) {
	p.definitions = append(p.definitions, described(description, "", text)+"\n")
}

// block leaves out a type with no fields, which GraphQL forbids, and reports whether it printed.
func (p *printer) block(description, head string, fields []string) bool {
	if len(fields) > 0 {
		p.definition(description, head+" {\n  "+strings.Join(fields, "\n  ")+"\n}")
	}
	return len(fields) > 0
}

func (p *printer) use(name string) string {
	p.used = append(p.used, name)
	return name
}

func (p *printer) roots(s *Schema) (fields []string) {
	for _, view := range s.Views {
		var keys []string
		for _, key := range view.Key {
			keys = append(keys, key.Name+": "+p.scalarType(key, "!"))
		}
		arguments := ""
		if len(keys) > 0 {
			arguments = "(" + strings.Join(keys, ", ") + ")"
		}
		fields = append(fields,
			described(view.Description, "  ", view.ByKey+arguments+": "+view.Type),
			described(view.Description, "  ", view.List+connection(view)))
	}
	return fields
}

func (p *printer) rest(s *Schema, roots []string) {
	if !p.block("Each field sends its result at once, and again whenever it changes.", "type Subscription", roots) {
		return
	}
	for _, view := range s.Views {
		p.view(view)
	}
	pageInfo := "type PageInfo"
	if p.subgraph {
		pageInfo += " @shareable"
	}
	p.block("", pageInfo, []string{"hasNextPage: Boolean!", "hasPreviousPage: Boolean!", "startCursor: String", "endCursor: String"})
	p.block("ASC puts nulls last and DESC puts them first.", "enum SortDirection", []string{"ASC", "DESC", "ASC_NULLS_FIRST", "DESC_NULLS_LAST"})
	for _, kind := range scalar.Kinds {
		p.scalar(kind)
	}
}

func connection(view *View) string {
	arguments := "where: " + view.Type + catalog.FilterSuffix
	if len(view.Search) > 0 {
		arguments += ", search: String"
	}
	if slices.ContainsFunc(view.Fields, (*Field).Sortable) {
		arguments += ", orderBy: [" + view.Type + catalog.OrderBySuffix + "!]"
	}
	return "(" + arguments + ", first: Int, after: String, last: Int, before: String): " + view.Type + catalog.ConnectionSuffix + "!"
}

func (p *printer) view(view *View) {
	directive := ""
	if p.subgraph && view.isEntity() {
		var keys []string
		for _, key := range view.Key {
			keys = append(keys, key.Name)
		}
		directive = fmt.Sprintf(" @key(fields: %q)", strings.Join(keys, " "))
	}
	p.object(&view.Object, directive, true)

	t := view.Type
	fields := []string{"nodes: [" + t + "!]!", "edges: [" + t + catalog.EdgeSuffix + "!]!", "pageInfo: PageInfo!", "totalCount: Int!"}
	var functions []string
	if p.aggregate(view, "sum", catalog.SumSuffix) && p.aggregate(view, "avg", catalog.AvgSuffix) {
		functions = append(functions, "sum: "+t+catalog.SumSuffix+"!", "avg: "+t+catalog.AvgSuffix+"!")
	}
	if p.aggregate(view, "min", catalog.MinMaxSuffix) {
		functions = append(functions, "min: "+t+catalog.MinMaxSuffix+"!", "max: "+t+catalog.MinMaxSuffix+"!")
	}
	if p.block("Over all rows that match, whatever the page.", "type "+t+catalog.AggregateSuffix, functions) {
		fields = append(fields, "aggregate: "+t+catalog.AggregateSuffix+"!")
	}
	p.block("", "type "+t+catalog.ConnectionSuffix, fields)
	p.block("", "type "+t+catalog.EdgeSuffix, []string{"cursor: String!", "node: " + t + "!"})
}

func (p *printer) aggregate(view *View, function, suffix string) bool {
	var fields []string
	for _, field := range view.Fields {
		if result := field.Aggregate(function); result != nil {
			fields = append(fields, field.Name+": "+p.use(result.Kind.Name))
		}
	}
	return p.block("", "type "+view.Type+suffix, fields)
}

func (p *printer) object(object *Object, directive string, listed bool) {
	var fields, filters, orders []string
	for _, field := range object.Fields {
		fields = append(fields, described(field.Description, "  ", field.Name+p.signature(field)))
		filters = append(filters, field.Name+": "+p.filterType(field))
		if field.Sortable() && field.Object != nil {
			orders = append(orders, field.Name+": "+field.Object.Type+catalog.OrderBySuffix)
		} else if field.Sortable() {
			orders = append(orders, field.Name+": SortDirection")
		}
	}
	filter := object.Type + catalog.FilterSuffix
	p.block(object.Description, "type "+object.Type+directive, fields)
	p.block("", "input "+filter, append(filters, "and: ["+filter+"!]", "or: ["+filter+"!]", "not: "+filter))
	if listed {
		p.block("", "input "+object.Type+catalog.ListFilterSuffix, []string{"some: " + filter, "every: " + filter, "none: " + filter})
	}
	p.block("Name one field in each item of orderBy.", "input "+object.Type+catalog.OrderBySuffix, orders)
	for _, field := range object.Fields {
		if field.Object != nil {
			p.object(field.Object, "", field.List)
		}
	}
}

// signature is what follows a field's name.
func (p *printer) signature(field *Field) string {
	switch {
	case field.Link != nil && field.List:
		return connection(field.Link.Target)
	case field.Link != nil:
		return ": " + field.Link.Target.Type
	case field.Object != nil && field.List:
		return ": [" + field.Object.Type + "!]!"
	case field.Object != nil:
		return ": " + field.Object.Type
	}
	return ": " + p.scalarType(field, "")
}

func (p *printer) scalarType(field *Field, elementMark string) string {
	name := p.use(field.Scalar.Kind.Name)
	if field.List {
		name = "[" + name + elementMark + "]"
	}
	if field.NotNull {
		name += "!"
	}
	return name
}

func (p *printer) filterType(field *Field) string {
	object := field.Object
	if field.Link != nil {
		object = &field.Link.Target.Object
	}
	switch {
	case object != nil && field.List:
		return object.Type + catalog.ListFilterSuffix
	case object != nil:
		return object.Type + catalog.FilterSuffix
	case field.List:
		return p.use(field.Scalar.Kind.Name + catalog.ArrayFilterSuffix)
	}
	return p.use(field.Scalar.Kind.Name + catalog.FilterSuffix)
}

func (p *printer) scalar(kind *scalar.Kind) {
	if kind.Description != "" && slices.Contains(p.used, kind.Name) {
		p.definition(kind.Description, "scalar "+kind.Name)
	}
	one, many := kind.Name, "["+kind.Name+"!]"
	operators := func(operand string, names ...string) []string {
		for i := range names {
			names[i] += ": " + operand
		}
		return names
	}
	fields := slices.Concat(operators(one, "eq", "neq"), operators(many, "in", "notIn"), operators("Boolean", "isNull"))
	if kind == scalar.JSON {
		fields = append(fields, operators(one, "contains")...)
	} else {
		fields = append(fields, operators(one, "gt", "gte", "lt", "lte")...)
	}
	if kind == scalar.String {
		fields = append(fields, operators(one, "like", "ilike", "startsWith")...)
	}
	if name := kind.Name + catalog.FilterSuffix; slices.Contains(p.used, name) {
		p.block("", "input "+name, fields)
	}
	if name := kind.Name + catalog.ArrayFilterSuffix; slices.Contains(p.used, name) {
		p.block("", "input "+name, append(operators(many, "eq", "neq", "contains", "overlaps"), "isNull: Boolean"))
	}
}
