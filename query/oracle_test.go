package query_test

import (
	"cmp"
	"fmt"
	"math/big"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/graphql-go/graphql"
	"github.com/stretchr/testify/require"
	"github.com/vektah/gqlparser/v2"
	"github.com/vektah/gqlparser/v2/ast"

	"github.com/viewfold/viewfold/internal/catalog"
	"github.com/viewfold/viewfold/query/internal/model"
)

// oracle answers with graphql-go's parser, validator and executor, over rows in memory. It shares
// the SDL with the server, and nothing else.
type oracle struct {
	schema graphql.Schema
	views  map[string]*catalog.View
	rows   contents
}

// resolver is an object whose fields graphql-go's executor asks for.
type resolver struct {
	field func(name string, args map[string]any) any
}

func resolving(field func(name string, args map[string]any) any) resolver { return resolver{field} }

func (r resolver) Resolve(p graphql.ResolveParams) (any, error) {
	return r.field(p.Info.FieldName, p.Args), nil
}

func newOracle(t testing.TB, sdl string, rows contents) *oracle {
	t.Helper()
	parsed, err := gqlparser.LoadSchema(&ast.Source{Input: sdl})
	require.NoError(t, err)
	o := &oracle{rows: rows, views: map[string]*catalog.View{}}
	o.schema, err = model.TypeSystem(parsed)
	require.NoError(t, err)
	for _, p := range library() {
		for _, v := range p.Views {
			o.views[v.Name] = &v
		}
	}
	return o
}

func (o *oracle) answer(t testing.TB, text string, variables map[string]any) string {
	t.Helper()
	root := map[string]any{}
	for _, v := range o.views {
		root[v.Name], root[catalog.ByKey(v.Type)] = v, v
	}
	for name, field := range o.schema.QueryType().Fields() {
		v, _ := root[name].(*catalog.View)
		field.Resolve = func(p graphql.ResolveParams) (any, error) {
			if name == v.Name {
				return o.connection(v, o.rows[v.Name], p.Args), nil
			}
			return o.first(v, keep(o.rows[v.Name], func(r row) bool {
				return !slices.ContainsFunc(v.Key, func(key string) bool { return !same(r[key], p.Args[catalog.Camel(key)]) })
			})), nil
		}
	}
	result := graphql.Do(graphql.Params{Schema: o.schema, RequestString: text, VariableValues: variables})
	require.Empty(t, result.Errors, text)
	return toJSON(t, result.Data)
}

func keep[T any](items []T, test func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !test(item) })
}

func each[T any](items []T, convert func(T) any) []any {
	result := []any{}
	for _, item := range items {
		result = append(result, convert(item))
	}
	return result
}

func as[T any](value any) T {
	result, _ := value.(T)
	return result
}

func exact(value any) *big.Rat {
	number, _ := new(big.Rat).SetString(fmt.Sprint(value))
	return number
}

func compare(a, b any) int {
	if x, y := exact(a), exact(b); x != nil && y != nil {
		return x.Cmp(y)
	}
	return cmp.Compare(fmt.Sprint(a), fmt.Sprint(b))
}

func same(a, b any) bool { return compare(a, b) == 0 }

// member is a field or a link of a row, with the view that a link leads to.
type member struct {
	catalog.Field
	target *catalog.View
	link   catalog.Link
}

func (o *oracle) members(object *catalog.Object) (members []member) {
	for _, f := range keep(object.Fields, func(f catalog.Field) bool { return !f.Hidden }) {
		members = append(members, member{Field: f})
	}
	for _, v := range o.views {
		for _, l := range keep(v.Links, func(catalog.Link) bool { return v.Type == object.Type }) {
			target := o.views[l.View]
			many := len(target.Key) > 1 || l.Match[target.Key[0]] == ""
			members = append(members, member{Field: catalog.Field{Name: l.Name, Object: &target.Object, List: many}, target: target, link: l})
		}
	}
	return members
}

func (o *oracle) member(object *catalog.Object, name string) member {
	return keep(o.members(object), func(m member) bool { return catalog.Camel(m.Name) == name })[0]
}

// children gives the objects of a list or a link, or the one nested object.
func (o *oracle) children(r row, m member) []row {
	for there, here := range m.link.Match {
		return keep(o.rows[m.target.Name], func(other row) bool { return r[here] != nil && same(other[there], r[here]) })
	}
	if one, ok := r[m.Name].(row); ok {
		return []row{one}
	}
	return as[[]row](r[m.Name])
}

func (o *oracle) first(v *catalog.View, rows []row) any {
	if len(rows) == 0 {
		return nil
	}
	return o.object(&v.Object, rows[0])
}

func (o *oracle) object(object *catalog.Object, r row) resolver {
	return resolving(func(name string, args map[string]any) any {
		switch m := o.member(object, name); {
		case m.Object == nil:
			return r[m.Name]
		case m.target != nil && m.List:
			return o.connection(m.target, o.children(r, m), args)
		case m.List:
			return each(o.children(r, m), func(child row) any { return o.object(m.Object, child) })
		default:
			return o.first(&catalog.View{Object: *m.Object}, o.children(r, m))
		}
	})
}

func (o *oracle) connection(v *catalog.View, rows []row, args map[string]any) resolver {
	rows = keep(rows, func(r row) bool {
		return o.passes(&v.Object, r, args["where"]) && (args["search"] == nil || same(r["title"], args["search"]))
	})
	o.sort(v, rows, as[[]any](args["orderBy"]))
	page, backward := rows[:min(len(rows), as[int](cmp.Or[any](args["first"], 50)))], args["last"] != nil
	if backward {
		page = rows[max(0, len(rows)-as[int](args["last"])):]
	}
	return resolving(func(name string, _ map[string]any) any {
		return map[string]any{
			"nodes":      each(page, func(r row) any { return o.object(&v.Object, r) }),
			"edges":      each(page, func(r row) any { return row{"node": o.object(&v.Object, r)} }),
			"pageInfo":   row{"hasNextPage": !backward && len(page) < len(rows), "hasPreviousPage": backward && len(page) < len(rows)},
			"totalCount": len(rows),
			"aggregate": resolving(func(function string, _ map[string]any) any {
				return resolving(func(field string, _ map[string]any) any {
					return aggregate(function, o.member(&v.Object, field).Field, rows)
				})
			}),
		}[name]
	})
}

func aggregate(function string, f catalog.Field, rows []row) any {
	values := keep(each(rows, func(r row) any { return r[f.Name] }), func(value any) bool { return value != nil })
	switch {
	case len(values) == 0:
		return nil
	case function == "min":
		return slices.MinFunc(values, compare)
	case function == "max":
		return slices.MaxFunc(values, compare)
	}
	total := new(big.Rat)
	for _, value := range values {
		total.Add(total, exact(value))
	}
	if function == "avg" {
		total.Quo(total, big.NewRat(int64(len(values)), 1))
	}
	if approximate, _ := total.Float64(); f.Type == "double precision" {
		return approximate
	}
	return total.FloatString(20)
}

func (o *oracle) sort(v *catalog.View, rows []row, orderBy []any) {
	type key struct {
		read      func(row) any
		direction string
	}
	var keys []key
	ties := "ASC"
	for _, item := range orderBy {
		read, object := func(r row) any { return r }, &v.Object
		for object != nil {
			for name, inner := range as[row](item) {
				m, outer := o.member(object, name), read
				read, object, item = func(r row) any { return as[row](outer(r))[m.Name] }, m.Object, inner
			}
		}
		keys = append(keys, key{read, as[string](item)})
		ties, _, _ = strings.Cut(as[string](item), "_")
	}
	for _, name := range v.Key {
		keys = append(keys, key{func(r row) any { return r[name] }, ties})
	}
	slices.SortFunc(rows, func(a, b row) int {
		for _, k := range keys {
			x, y := k.read(a), k.read(b)
			switch nullsFirst := k.direction == "DESC" || k.direction == "ASC_NULLS_FIRST"; {
			case same(x, y):
			case x == nil && nullsFirst, y == nil && !nullsFirst:
				return -1
			case x == nil, y == nil:
				return 1
			case strings.HasPrefix(k.direction, "DESC"):
				return compare(y, x)
			default:
				return compare(x, y)
			}
		}
		return 0
	})
}

func (o *oracle) passes(object *catalog.Object, r row, where any) bool {
	for name, operand := range as[row](where) {
		passing := len(keep(as[[]any](operand), func(inner any) bool { return o.passes(object, r, inner) }))
		var ok bool
		switch name {
		case "and":
			ok = passing == len(as[[]any](operand))
		case "or":
			ok = passing > 0
		case "not":
			ok = !o.passes(object, r, operand)
		default:
			ok = o.memberPasses(r, o.member(object, name), operand)
		}
		if !ok {
			return false
		}
	}
	return true
}

func (o *oracle) memberPasses(r row, m member, where any) bool {
	children := o.children(r, m)
	if m.Object != nil && !m.List {
		where = row{"some": where}
	}
	for operator, operand := range as[row](where) {
		passing := len(keep(children, func(child row) bool { return o.passes(m.Object, child, operand) }))
		ok := map[string]bool{"some": passing > 0, "none": passing == 0, "every": passing == len(children)}[operator]
		if m.Object == nil {
			ok = holds(r[m.Name], operator, operand)
		}
		if !ok {
			return false
		}
	}
	return true
}

func holds(value any, operator string, operand any) bool {
	items, elements := as[[]any](operand), as[[]any](value)
	found := len(keep(items, func(item any) bool { return same(item, value) || slices.Contains(elements, item) }))
	switch {
	case operator == "isNull":
		return (value == nil) == operand
	case value == nil:
		return operator == "notIn" && len(items) == 0
	case elements != nil && (operator == "eq" || operator == "neq"):
		return reflect.DeepEqual(elements, items) == (operator == "eq")
	case strings.HasSuffix(operator, "like"):
		pattern := strings.NewReplacer("%", ".*", "_", ".").Replace(as[string](operand))
		return regexp.MustCompile(map[string]string{"ilike": "(?i)"}[operator] + "^" + pattern + "$").MatchString(as[string](value))
	}
	order := compare(value, operand)
	return map[string]bool{
		"eq": order == 0, "neq": order != 0, "gt": order > 0, "gte": order >= 0, "lt": order < 0, "lte": order <= 0,
		"in": found > 0, "notIn": found == 0, "overlaps": found > 0, "contains": found == len(items),
		"startsWith": strings.HasPrefix(as[string](value), as[string](operand)),
	}[operator]
}
