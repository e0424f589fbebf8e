package views_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"

	"github.com/viewfold/viewfold/views"
)

// An inventor makes up views over the library's tables, to combine constructs as no author would.
// All values are small integers, so that any may match any other.
type inventor struct {
	*rand.Rand
	names int
}

var integers = map[string][]string{
	"rooms": {"id", "floor"}, "shelves": {"id", "room_id"}, "books": {"id", "shelf_id", "sequel_id"},
	"chapters": {"book_id", "number", "pages", "cites"}, "loans": {"book_id", "day"},
}

func (g *inventor) name(prefix string) string {
	g.names++
	return prefix + strconv.Itoa(g.names) + "x"
}

func (g *inventor) pick(from ...string) string { return from[g.IntN(len(from))] }

// term leans to the latest of what is in scope.
func (g *inventor) term(scope []string) string {
	return scope[max(g.IntN(len(scope)), g.IntN(len(scope)))]
}

func (g *inventor) value(scope []string) string {
	a, b := g.term(scope), g.term(scope)
	return g.pick(a, a, a, a+" + 1", "coalesce("+a+", "+b+")", "("+a+" + "+b+") % 4", "length(concat("+a+"))")
}

func (g *inventor) where(scope []string) string {
	return g.pick("", "", "", g.value(scope)+" <= "+g.value(scope), g.term(scope)+" IS DISTINCT FROM 3")
}

func (g *inventor) aggregate(own, scope []string) string {
	of := g.term(own) + g.pick("", "", "", " + "+g.term(scope))
	call := g.pick("count(*)", "count("+of+")", "sum("+of+")", "avg("+of+")", "min("+of+")", "max("+of+")", "count(DISTINCT "+of+")")
	return "(" + call + g.pick("", "", " FILTER (WHERE "+g.term(own)+" > 1)") + ")::integer"
}

func columns(table, alias string) (terms []string) {
	for _, column := range integers[table] {
		terms = append(terms, alias+"."+column)
	}
	return terms
}

// joins adds their columns to own.
func (g *inventor) joins(outer []string, own *[]string) (joins []views.Join) {
	for range g.IntN(3) {
		j, scope := views.Join{Name: g.name("j"), Table: g.pick("rooms", "shelves", "books", "chapters"), Required: g.IntN(4) == 0}, slices.Concat(outer, *own)
		if j.Match = map[string]string{"id": g.value(scope)}; j.Table == "chapters" {
			j.Match = map[string]string{"book_id": g.value(scope), "number": g.pick("0", g.value(scope))}
		}
		joins, *own = append(joins, j), append(*own, columns(j.Table, j.Name)...)
	}
	return joins
}

// fields adds those that hold a value to scope.
func (g *inventor) fields(scope *[]string, depth int) (fields []views.Field) {
	for range 1 + g.IntN(3) {
		f := views.Field{Name: g.name("f"), Value: g.value(*scope), Hidden: len(fields) > 0 && g.IntN(3) == 0}
		if depth < 2 && g.IntN(depth+2) < 2 && g.IntN(4) > 0 {
			g.child(&f, *scope, depth)
		}
		if f.Value != "" {
			*scope = append(*scope, f.Name)
		} else if f.One && f.Fields[0].Value != "" {
			*scope = append(*scope, f.Name+"."+f.Fields[0].Name)
		}
		fields = append(fields, f)
	}
	return fields
}

func (g *inventor) child(f *views.Field, outer []string, depth int) {
	f.From, f.As = g.pick("rooms", "shelves", "books", "chapters", "loans"), g.name("c")
	f.Match = map[string]string{g.pick(integers[f.From]...): g.value(outer), g.pick(integers[f.From][:2]...): g.value(outer)}
	if g.IntN(3) > 0 {
		f.Match = map[string]string{g.pick(integers[f.From]...): g.value(outer)}
	}
	own := columns(f.From, f.As)
	f.Join = g.joins(outer, &own)
	scope := slices.Concat(outer, own)
	if g.IntN(2) == 0 {
		f.Value = g.aggregate(own, scope) + g.pick("", "", " + "+g.term(outer))
	} else {
		f.Value, f.Type, f.Fields = "", g.name("T"), g.fields(&scope, depth+1)
		if g.IntN(2) == 0 { // objects that only copy columns
			for _, column := range own {
				f.Fields = append(f.Fields, views.Field{Name: g.name("f"), Value: column, Hidden: g.IntN(8) == 0})
			}
		}
		f.OrderBy = []string{g.value(scope) + g.pick("", " DESC")}
		if f.One = g.IntN(2) == 0; !f.One {
			f.Limit = g.IntN(3)
		}
	}
	f.Where = g.where(scope)
}

func (g *inventor) view() views.View {
	v := views.View{Name: g.name("v"), Type: g.name("T"), From: g.pick("rooms", "shelves", "books", "chapters", "loans")}
	scope := columns(v.From, v.From)
	v.Join = g.joins(nil, &scope)
	if g.IntN(4) == 0 { // a view that only copies columns
		for _, column := range scope {
			v.Fields = append(v.Fields, views.Field{Name: g.name("f"), Value: column})
		}
		v.Where = g.where(scope)
		return v
	}
	if g.IntN(3) > 0 {
		v.Fields = g.fields(&scope, 0)
		v.Where = g.where(scope)
		return v
	}
	var outer []string
	for i := range 1 + g.IntN(2) {
		key, total := views.Field{Name: fmt.Sprint("key", i), Value: g.value(scope)}, views.Field{Name: fmt.Sprint("total", i), Value: g.aggregate(scope, scope)}
		v.GroupBy, v.Fields, outer = append(v.GroupBy, key), append(v.Fields, total), append(outer, key.Name, total.Name)
	}
	v.Where, v.Fields = g.where(scope), append(v.Fields, g.fields(&outer, 0)...)
	return v
}
