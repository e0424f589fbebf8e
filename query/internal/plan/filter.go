package plan

import (
	"maps"
	"slices"

	"github.com/viewfold/viewfold/internal/sqltext"
	"github.com/viewfold/viewfold/query/internal/document"
	"github.com/viewfold/viewfold/query/internal/fault"
	"github.com/viewfold/viewfold/query/internal/model"
)

// A term is a part of a where argument.
type term struct {
	document.Input
	name, path string
	depth      int
}

// terms gives the fields of an input object, in one order so that equal filters give equal SQL.
func (c *compiler) terms(parent term) (terms []term) {
	c.notNull(parent)
	if parent.depth >= c.limits.Depth {
		c.fail(fault.Limit, "where is nested more than %d deep", c.limits.Depth)
	}
	for _, name := range slices.Sorted(maps.Keys(document.Object(parent.Value))) {
		in, _ := parent.Field(name)
		t := term{Input: in, name: name, path: parent.path + "." + name, depth: parent.depth + 1}
		c.notNull(t)
		terms = append(terms, t)
	}
	if c.visited += len(terms); c.visited > c.limits.Tokens {
		c.fail(fault.Limit, "the query has more than %d fields and conditions", c.limits.Tokens)
	}
	if c.err != nil {
		return nil
	}
	return terms
}

func (c *compiler) notNull(t term) {
	if t.Value == nil {
		c.fail(fault.BadInput, "%s is null; leave the condition out, or use isNull to find nulls", t.path)
	}
}

// not is two-valued: it holds for exactly the rows that the condition does not give.
func not(condition string) string { return "(" + condition + ") IS NOT TRUE" }

func exists(from string) string { return "EXISTS (SELECT" + from + ")" }

// filter is the condition on an object whose columns start with prefix.
func (c *compiler) filter(object *model.Object, prefix string, where term) string {
	var conditions []string
	for _, t := range c.terms(where) {
		switch t.name {
		case "and":
			conditions = append(conditions, all(c.filters(object, prefix, t)))
		case "or":
			conditions = append(conditions, either(c.filters(object, prefix, t)))
		case "not":
			conditions = append(conditions, not(c.filter(object, prefix, t)))
		default:
			conditions = append(conditions, c.fieldFilter(object.Field(t.name), prefix, t))
		}
	}
	return all(conditions)
}

func (c *compiler) filters(object *model.Object, prefix string, list term) (conditions []string) {
	for _, item := range list.Items() {
		conditions = append(conditions, c.filter(object, prefix, term{Input: item, path: list.path, depth: list.depth}))
	}
	return conditions
}

func (c *compiler) fieldFilter(field *model.Field, prefix string, where term) string {
	column := prefix + sqltext.Name(field.Column)
	switch {
	case field.Scalar == nil && !field.List && field.Link != nil:
		return exists(c.members(field, prefix, where, false))
	case field.Scalar == nil && !field.List:
		// IS NOT NULL would look at the object's attributes.
		return all([]string{column + " IS DISTINCT FROM NULL", c.filter(field.Object, "("+column+").", where)})
	}
	var conditions []string
	for _, t := range c.terms(where) {
		switch {
		case field.Scalar != nil:
			conditions = append(conditions, c.compare(field, column, t))
		case t.name == "some":
			conditions = append(conditions, exists(c.members(field, prefix, t, false)))
		default:
			conditions = append(conditions, "NOT "+exists(c.members(field, prefix, t, t.name == "every")))
		}
	}
	return all(conditions)
}

// members gives FROM and WHERE for the objects of a list or a link that pass a filter, or that fail it.
func (c *compiler) members(field *model.Field, prefix string, where term, failing bool) string {
	condition := func(object *model.Object, prefix string) string {
		if failing {
			return not(c.filter(object, prefix, where))
		}
		return c.filter(object, prefix, where)
	}
	if field.Link != nil {
		from := c.follow(prefix, field.Link)
		return from.sql(condition(&from.view.Object, from.prefix()))
	}
	alias := c.alias()
	return " FROM unnest(" + prefix + sqltext.Name(field.Column) + ") " + alias + " WHERE " + condition(field.Object, alias+".")
}

var operators = map[string]string{
	"eq": "=", "neq": "<>", "gt": ">", "gte": ">=", "lt": "<", "lte": "<=", "in": "= ANY", "notIn": "<> ALL",
	"like": "LIKE", "ilike": "ILIKE", "startsWith": "^@", "contains": "@>", "overlaps": "&&",
}

func (c *compiler) compare(field *model.Field, column string, t term) string {
	if t.name == "isNull" {
		return isNull(column, t.Value == true)
	}
	o := operand{Type: field.Scalar, name: t.path, list: field.List || t.name == "in" || t.name == "notIn", pattern: t.name == "like" || t.name == "ilike"}
	if !field.List {
		o.Type = o.Comparand()
	}
	return column + " " + operators[t.name] + " (" + c.param(t.Input, o) + ")"
}

func isNull(column string, null bool) string {
	if null {
		return column + " IS NULL"
	}
	return column + " IS NOT NULL"
}
