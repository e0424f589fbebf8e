package plan

import (
	"strings"

	"github.com/vektah/gqlparser/v2/ast"

	"github.com/viewfold/viewfold/query/internal/fault"
)

// A selection is one key of a response object. Validation has made sure that all the fields with
// that key have the same name and arguments.
type selection struct {
	*ast.Field
	sets  []ast.SelectionSet
	depth int
}

// collector gathers the fields of one object, as the specification's CollectFields does.
type collector struct {
	*compiler
	typeName  string
	depth     int
	fields    []selection
	positions map[string]int
	spread    map[string]bool
}

// collect applies fragments, @skip and @include. Limits count what fragments expand to.
func (c *compiler) collect(parent selection, typeName string) []selection {
	k := collector{compiler: c, typeName: typeName, depth: parent.depth + 1, positions: map[string]int{}, spread: map[string]bool{}}
	// Introspection reads no rows, and the query that every tool sends is deep.
	if k.depth > c.limits.Depth && !strings.HasPrefix(typeName, "__") {
		c.fail(fault.Limit, "the query is nested more than %d deep", c.limits.Depth)
	}
	for _, set := range parent.sets {
		k.set(set)
	}
	if c.err != nil {
		return nil
	}
	return k.fields
}

func (k *collector) set(set ast.SelectionSet) {
	for _, item := range set {
		if k.visited++; k.visited > k.limits.Tokens {
			k.fail(fault.Limit, "the query's fragments expand to more than %d fields", k.limits.Tokens)
		}
		if k.err != nil {
			return
		}
		switch s := item.(type) {
		case *ast.Field:
			k.field(s)
		case *ast.InlineFragment:
			if k.included(s.Directives) && k.applies(s.TypeCondition) {
				k.set(s.SelectionSet)
			}
		case *ast.FragmentSpread:
			if k.included(s.Directives) && !k.spread[s.Name] && k.applies(s.Definition.TypeCondition) {
				k.spread[s.Name] = true
				k.set(s.Definition.SelectionSet)
			}
		}
	}
}

func (k *collector) field(field *ast.Field) {
	if !k.included(field.Directives) {
		return
	}
	i, seen := k.positions[field.Alias]
	if !seen {
		i = len(k.fields)
		k.positions[field.Alias], k.fields = i, append(k.fields, selection{Field: field, depth: k.depth})
		if field.Alias != field.Name {
			k.aliases++
		}
		if k.aliases > k.limits.Aliases {
			k.fail(fault.Limit, "the query has more than %d aliases", k.limits.Aliases)
		}
	}
	k.fields[i].sets = append(k.fields[i].sets, field.SelectionSet)
}

// applies relies on _Entity being the schema's only abstract type.
func (k *collector) applies(condition string) bool {
	return condition == "" || condition == k.typeName || condition == "_Entity"
}

func (c *compiler) included(directives ast.DirectiveList) bool {
	for _, directive := range directives {
		condition, ok := c.variables.Argument(directive.Arguments, "if").Value.(bool)
		if !ok {
			c.fail(fault.BadInput, "@%s needs true or false, not null", directive.Name)
		}
		if condition == (directive.Name == "skip") {
			return false
		}
	}
	return true
}

// object writes the selected fields of an object, and leaves all but __typename to field.
func (c *compiler) object(parent selection, typeName string, field func(selection) writer) writer {
	type member struct {
		key   string
		write writer
	}
	var members []member
	opening := "{"
	for _, s := range c.collect(parent, typeName) {
		m := member{key: opening + `"` + s.Alias + `":`, write: literal(`"` + typeName + `"`)}
		if s.Name != "__typename" {
			m.write = field(s)
		}
		members, opening = append(members, m), ","
	}
	if len(members) == 0 {
		return literal("{}")
	}
	return func(out *output, row [][]byte) {
		for _, m := range members {
			if len(out.text) > out.largest {
				return
			}
			out.text = append(out.text, m.key...)
			m.write(out, row)
		}
		out.text = append(out.text, '}')
	}
}
