package viewsql

import (
	"fmt"
	"slices"
	"strings"

	"github.com/viewfold/viewfold/internal/catalog"
	"github.com/viewfold/viewfold/internal/postgres"
	"github.com/viewfold/viewfold/internal/sqltext"
	"github.com/viewfold/viewfold/views"
)

// DeclaredPrefix starts the name of each index of a view's fields. Workers build and drop these in place.
const DeclaredPrefix = "x_"

// Index is an index that is built after its table is filled. Its name follows from its definition.
type Index struct {
	Name, Table string
	Unique      bool
	// Definition is all that follows the table's name in CREATE INDEX.
	Definition string
	// Then, if set, is a statement to run once all indexes are built.
	Then string
	// ForSelect is set if filling a view reads through the index, and AfterSelect if it must not.
	ForSelect, AfterSelect bool

	terms []string
}

// Create is the statement that builds the index, without blocking writers if concurrently is set.
func (i Index) Create(concurrently bool) string {
	return fmt.Sprintf("CREATE %sINDEX %sIF NOT EXISTS %s ON %s %s",
		map[bool]string{true: "UNIQUE "}[i.Unique], map[bool]string{true: "CONCURRENTLY "}[concurrently], sqltext.Name(i.Name), i.Table, i.Definition)
}

// SetMemory is the statement that gives the index's build its memory. GIN gains by all that it gets.
func (i Index) SetMemory() string {
	if strings.HasPrefix(i.Definition, "USING") {
		return "SET LOCAL maintenance_work_mem = '256MB'"
	}
	return postgres.SortMemoryFor(i.Table)
}

// index makes sure that some index of a relation starts with the given terms, for a view's SELECT.
// The first ones, up to equal, are only ever tested for equality.
func (c *compiler) index(r *relation, terms []string, equal int) {
	if index := c.ensure(r, terms, equal); index != nil {
		index.ForSelect = true
	}
}

// ensure is index for any use. It returns the index, or nil if the key serves.
func (c *compiler) ensure(r *relation, terms []string, equal int) *Index {
	starts := func(index, terms []string) bool {
		return len(terms) <= len(index) && slices.Equal(slices.Sorted(slices.Values(index[:len(terms)])), slices.Sorted(slices.Values(terms)))
	}
	key := each(r.key, func(i int) string { return sqltext.Name(r.columns[i].name) })
	holdsKey := !slices.ContainsFunc(key, func(k string) bool { return !slices.Contains(terms, k) })
	if !r.nullable && (holdsKey || starts(key, terms)) {
		return nil
	}
	if i := slices.IndexFunc(c.Indexes, func(i Index) bool { return i.Table == r.sql && starts(i.terms, terms) }); i >= 0 {
		return &c.Indexes[i]
	}
	parts := slices.Clone(terms)
	for i, term := range terms[:equal] {
		if slices.ContainsFunc(r.columns, func(c column) bool { return sqltext.Name(c.name) == term && c.typ.name == "text" }) {
			parts[i] += " text_pattern_ops" // compares bytes, which is much cheaper than a collation
		}
	}
	c.Indexes = append(c.Indexes, Index{Name: generatedName("i", r.name, terms...), Table: r.sql, Definition: "(" + list(parts) + ")", terms: terms})
	return &c.Indexes[len(c.Indexes)-1]
}

// hashKey spares each live join to a table with a text key a walk of comparisons by collation.
// A fill is quicker with the cache that PostgreSQL keeps of a join where there is no such index.
func (c *compiler) hashKey(r *relation) {
	key := r.columns[r.key[0]]
	index := Index{Name: generatedName("h", r.name), Table: r.sql, Definition: "USING hash (" + sqltext.Name(key.name) + ")", AfterSelect: true}
	if len(r.key) == 1 && key.typ.name == "text" && !slices.ContainsFunc(c.Indexes, func(other Index) bool { return other.Name == index.Name }) {
		c.Indexes = append(c.Indexes, index)
	}
}

// declaredIndexes adds the indexes that a view asks for, or is refreshed through. Each ends in the key, as every page's order does.
func (c *compiler) declaredIndexes(at string, v *View, def views.View, search []string) {
	table, column := v.indexed()
	key := each(v.key, func(i int) string { return sqltext.Name(column(v.fields[i])) })
	declare := func(definition string) {
		index := Index{Name: generatedName(strings.TrimSuffix(DeclaredPrefix, "_"), v.Name, definition), Table: table, Definition: definition}
		if !slices.ContainsFunc(c.Indexes, func(other Index) bool { return other.Name == index.Name }) {
			c.Indexes = append(c.Indexes, index)
		}
	}
	sorted := func(terms []string) {
		terms = slices.Concat(terms, slices.DeleteFunc(slices.Clone(key), func(k string) bool { return slices.Contains(terms, k) }))
		if !slices.Equal(terms, key) {
			declare("(" + list(terms) + ")")
		}
	}
	for _, r := range v.routes {
		sorted(r.holders)
	}
	for _, names := range def.Indexes {
		c.refuse(len(names) == 0 || len(names) > 16, at+"/indexes", "an index takes from 1 to 16 fields")
		var terms []string
		inverted := false
		for _, name := range names {
			path := strings.Split(name, ".")
			f := c.fieldOf(at+"/indexes", v, path[0])
			if c.err != nil {
				return
			}
			stored := &field{def: f.def, expr: literal(sqltext.Name(column(f)), f.typ)}
			stored.object = f.object
			term := c.partOf(at+"/indexes", stored, path[1:])
			c.refuse(term.object != nil, at+"/indexes", "%s holds objects, which cannot be indexed; with `one: true`, name a part: %[1]s.FIELD", name)
			if !term.typ.isScalar() {
				c.refuse(len(names) > 1, at+"/indexes", "%s is an array or jsonb, so it needs an index of its own", name)
				inverted = true
			}
			if len(path) > 1 {
				term.sql[kept] = "(" + term.sql[kept] + ")"
			}
			terms = append(terms, term.sql[kept])
		}
		if inverted {
			declare("USING gin (" + list(terms) + ")")
		} else {
			sorted(terms)
		}
	}
	if len(search) > 0 && c.err == nil {
		columns := each(search, func(name string) string { return column(findField(v.fields, name)) })
		declare("USING gin (" + catalog.SearchDocument("", columns) + ")")
	}
}
