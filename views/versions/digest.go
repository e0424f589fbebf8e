package versions

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"slices"

	"github.com/viewfold/viewfold/internal/cell"
	"github.com/viewfold/viewfold/views"
)

// Three digests say what a change of definition costs. None depends on the order of things.

// fullDigest tells definitions apart.
func fullDigest(p *views.Projection) string { return digest(sorted(p)) }

// storageDigest is equal for definitions that store the same rows. One can replace the other in place.
func storageDigest(p *views.Projection) string {
	return digest(sorted(dressed(p, &views.Projection{})))
}

// tablesDigest is equal for definitions whose tables hold the same rows. One can start from the other's.
func tablesDigest(p *views.Projection) string {
	p = sorted(dressed(p, &views.Projection{}))
	p.Views, p.OnError = nil, ""
	return digest(p)
}

func encode(p *views.Projection) []byte {
	text, _ := json.Marshal(p) // a definition is strings, numbers and booleans
	return text
}

func digest(p *views.Projection) string {
	sum := sha256.Sum256(encode(p))
	return hex.EncodeToString(sum[:])
}

func clone(p *views.Projection) (c *views.Projection) {
	_ = json.Unmarshal(encode(p), &c) // it reads what it wrote
	return c
}

func sortBy[T any](items []T, name func(T) string) {
	slices.SortFunc(items, func(a, b T) int { return cmp.Compare(name(a), name(b)) })
}

func sorted(p *views.Projection) *views.Projection {
	if p = clone(p); p.OnError == views.Stop {
		p.OnError = ""
	}
	sortBy(p.Topics, func(t views.Topic) string { return t.Name })
	sortBy(p.Tables, tableName)
	for _, t := range p.Tables {
		slices.Sort(t.Topic)
		sortBy(t.Columns, columnName)
		sortBy(t.Events, func(e views.Event) string { return e.Name })
		sortBy(t.Handlers, func(h views.Handler) string { return h.Event })
		for i, column := range t.Columns {
			if typ, err := cell.ParseType(column.Type); err == nil {
				t.Columns[i].Type = typ.String()
			}
		}
	}
	sortBy(p.Views, viewName)
	for _, v := range p.Views {
		sortQuery(v.Join, v.Fields)
		sortBy(v.Links, func(l views.Link) string { return l.Name })
		slices.SortFunc(v.Indexes, slices.Compare)
	}
	return p
}

func sortQuery(joins []views.Join, fields []views.Field) {
	sortBy(joins, func(j views.Join) string { return j.Name })
	sortBy(fields, fieldName)
	for _, f := range fields {
		sortQuery(f.Join, f.Fields)
	}
}

func tableName(t views.Table) string   { return t.Name }
func columnName(c views.Column) string { return c.Name }
func viewName(v views.View) string     { return v.Name }
func fieldName(f views.Field) string   { return f.Name }

// pairUp calls fn for each item, with the other list's item of its name or else a zero one.
func pairUp[T any](items, others []T, name func(T) string, fn func(item *T, other T)) {
	for i := range items {
		var other T
		if j := slices.IndexFunc(others, func(o T) bool { return name(o) == name(items[i]) }); j >= 0 {
			other = others[j]
		}
		fn(&items[i], other)
	}
}

// dressed returns p, in its own order, with all that changes no stored row taken from another definition.
func dressed(p, from *views.Projection) *views.Projection {
	p = clone(p)
	p.Description = from.Description
	pairUp(p.Tables, from.Tables, tableName, func(t *views.Table, from views.Table) {
		t.Description = from.Description
		pairUp(t.Columns, from.Columns, columnName, func(c *views.Column, from views.Column) { c.Description = from.Description })
	})
	pairUp(p.Views, from.Views, viewName, func(v *views.View, from views.View) {
		v.Description, v.Type, v.Indexes, v.Search = from.Description, from.Type, from.Indexes, from.Search
		v.Links, v.Public, v.Access = from.Links, from.Public, from.Access
		pairUp(v.GroupBy, from.GroupBy, fieldName, dressField)
		pairUp(v.Fields, from.Fields, fieldName, dressField)
	})
	return p
}

func dressField(f *views.Field, from views.Field) {
	f.Description, f.Type = from.Description, from.Type
	pairUp(f.Fields, from.Fields, fieldName, dressField)
}
