package plan

import (
	"slices"
	"strconv"
	"strings"

	"github.com/viewfold/viewfold/query/internal/document"
	"github.com/viewfold/viewfold/query/internal/fault"
	"github.com/viewfold/viewfold/query/internal/model"
)

// A batch is one _entities field. The number of its representations is no part of the plan.
type batch struct {
	representations func(document.Variables) any
	rowsEach        int
}

// entityType writes the rows of one type, which arrive in the order of their representations.
type entityType struct {
	name     string
	position int
	write    writer
}

// entities answers a federation gateway, with one array parameter for each key field of each type.
func (c *compiler) entities(top scope, s selection) writer {
	in := c.argument(s, "representations")
	b := batch{representations: in.Source()}
	var types []entityType
	for _, representation := range document.List(in.Value) {
		name := document.Typename(representation)
		if slices.ContainsFunc(types, func(t entityType) bool { return t.name == name }) {
			continue
		}
		view := c.schema.Entity(name)
		if view == nil {
			c.fail(fault.BadInput, "a representation has the __typename %q, which is no entity of this subgraph", fault.Clip(name))
			return nil
		}
		before := c.rows
		types = append(types, c.entity(top, s, view, in))
		b.rowsEach, c.rows = max(b.rowsEach, 1+c.rows-before), before
	}
	c.batches = append(c.batches, b)
	return func(out *output, row [][]byte) {
		writeEntities(out, row, types, document.List(b.representations(out.variables)))
	}
}

func (c *compiler) entity(top scope, s selection, view *model.View, representations document.Input) entityType {
	from, keys := c.open(view), c.alias()
	var arrays, names []string
	for i, key := range view.Key {
		values := representations.Map(func(list any) any { return keysOf(document.List(list), view.Type, key.Name) })
		o := operand{Type: key.Scalar.Comparand(), name: "the " + key.Name + " of a " + view.Type + " representation", list: true, nulls: !key.NotNull, loose: true}
		arrays, names = append(arrays, c.param(values, o)), append(names, "k"+strconv.Itoa(i))
		match := from.column(key) + " = " + keys + "." + names[i]
		if !key.NotNull {
			match = either([]string{match, all([]string{isNull(from.column(key), true), isNull(keys+"."+names[i], true)})})
		}
		from.where(match)
	}
	inner := scope{record: &record{}, from: from, times: 1}
	write := inRecord(0, inner.record, c.row(inner, s))
	rows := "ARRAY(SELECT (SELECT " + inner.sql() + from.sql() + ") FROM unnest(" + strings.Join(arrays, ", ") + ") WITH ORDINALITY " +
		keys + " (" + strings.Join(names, ", ") + ", n) ORDER BY " + keys + ".n)"
	return entityType{name: view.Type, position: top.add(rows, 0), write: write}
}

func keysOf(representations []any, typeName, field string) []any {
	keys := []any{}
	for _, representation := range representations {
		if document.Typename(representation) == typeName {
			keys = append(keys, document.Object(representation)[field])
		}
	}
	return keys
}

func writeEntities(out *output, row [][]byte, types []entityType, representations []any) {
	start := len(out.stack)
	left := make([][][]byte, len(types))
	for i, t := range types {
		left[i] = out.array(row[t.position])
	}
	out.text = append(out.text, '[')
	for n, representation := range representations {
		if n > 0 {
			out.text = append(out.text, ',')
		}
		name := document.Typename(representation)
		i := slices.IndexFunc(types, func(t entityType) bool { return t.name == name })
		types[i].write(out, left[i])
		left[i] = left[i][1:]
	}
	out.text = append(out.text, ']')
	out.pop(out.stack[start:])
}
