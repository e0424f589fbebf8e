package plan

import (
	"hash/crc32"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/viewfold/viewfold/internal/sqltext"
	"github.com/viewfold/viewfold/query/internal/cursor"
	"github.com/viewfold/viewfold/query/internal/document"
	"github.com/viewfold/viewfold/query/internal/fault"
	"github.com/viewfold/viewfold/query/internal/model"
)

// An order is total, since it ends in the view's key.
type order []sortKey

type sortKey struct {
	field                            *model.Field
	path, column                     string
	descending, nullsFirst, nullable bool
}

// order lets ties follow the last direction, so that one scan of an index that ends in the key
// gives the whole order, forwards or backwards.
func (c *compiler) order(from *source, orderBy document.Input) (o order) {
	descending := false
	add := func(key sortKey) {
		if !slices.ContainsFunc(o, func(k sortKey) bool { return k.column == key.column }) {
			o, descending = append(o, key), key.descending
		}
	}
	for _, item := range orderBy.Items() {
		if key, ok := c.sortKey(&from.view.Object, from.prefix(), item.Value); ok {
			add(key)
		}
	}
	for _, field := range from.view.Key {
		add(sortKey{field: field, path: field.Name, column: from.column(field), descending: descending, nullsFirst: descending, nullable: !field.NotNull})
	}
	return o
}

func (c *compiler) sortKey(object *model.Object, prefix string, item any) (key sortKey, ok bool) {
	fields := maps.Clone(document.Object(item))
	maps.DeleteFunc(fields, func(_ string, value any) bool { return value == nil })
	names := slices.Sorted(maps.Keys(fields))
	if len(names) > 1 {
		c.fail(fault.BadInput, "the fields of an object have no order, so give each its own item: orderBy: [{%s: ...}, {%s: ...}]", names[0], names[1])
	}
	if len(names) != 1 {
		return key, false
	}
	field := object.Field(names[0])
	column := prefix + sqltext.Name(field.Column)
	if field.Object != nil {
		key, ok = c.sortKey(field.Object, "("+column+").", fields[field.Name])
		key.path, key.nullable = field.Name+"."+key.path, true
		return key, ok
	}
	direction, _ := fields[field.Name].(string)
	return sortKey{
		field: field, path: field.Name, column: column, nullable: !field.NotNull,
		descending: strings.HasPrefix(direction, "DESC"), nullsFirst: direction == "DESC" || direction == "ASC_NULLS_FIRST",
	}, true
}

func (o order) reversed() order {
	result := slices.Clone(o)
	for i, key := range o {
		result[i].descending, result[i].nullsFirst = !key.descending, !key.nullsFirst
	}
	return result
}

// name goes into cursors. It holds nothing of the version, so cursors outlive a rebuild.
func (o order) name(view *model.View) string {
	text := []byte(view.Type)
	for _, key := range o {
		text = strconv.AppendBool(strconv.AppendBool(append(append(text, ' '), key.path...), key.descending), key.nullsFirst)
	}
	return strconv.FormatUint(uint64(crc32.ChecksumIEEE(text)), 36)
}

// place gives a parameter for each value of a cursor, and "" for a NULL. It is nil with no cursor.
func (c *compiler) place(s selection, argument string, view *model.View, o order) []string {
	in := c.argument(s, argument)
	if in.Value == nil {
		return nil
	}
	at := cursor.Parse(in.Value)
	if at.Order != o.name(view) || len(at.Values) != len(o) {
		c.fail(fault.BadInput, "%s is not a cursor of %s with this orderBy; start again from the first page", argument, view.List)
		return nil
	}
	values := make([]string, len(o))
	for i, key := range o {
		if at.Values[i] != nil {
			value := in.Map(func(text any) any { return cursor.Parse(text).Values[i] })
			values[i] = c.param(value, operand{Type: key.field.Scalar, name: argument, list: key.field.List, nulls: true, loose: true})
		}
	}
	return values
}

// cursor writes the cursor of the current row.
func (o order) cursor(in scope) writer {
	opening := `["` + o.name(in.from.view) + `"`
	var values []writer
	for _, key := range o {
		values = append(values, scalarAt(in.add(key.column, key.field.OID()), key.field))
	}
	return func(out *output, row [][]byte) {
		response := out.text
		out.text = append(out.scratch[:0], opening...)
		for _, write := range values {
			out.text = append(out.text, ',')
			write(out, row)
		}
		out.scratch = append(out.text, ']')
		out.text = cursor.Append(response, out.scratch)
	}
}
