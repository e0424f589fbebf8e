// Package viewsql compiles views to SQL, and keeps their tables equal to their SELECTs.
//
// Every field is one expression over sources: the root table, joins, and child tables. Each
// expression knows which columns of which sources it reads, so a change to a table tells which
// fields of which rows to compute again.
package viewsql

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/viewfold/viewfold/internal/sqltext"
	"github.com/viewfold/viewfold/views"
	"github.com/viewfold/viewfold/views/internal/bits"
	"github.com/viewfold/viewfold/views/internal/fold"
)

// A relation is a table that views read: one of the fold's, or a summary.
type relation struct {
	name, sql string
	columns   []column
	key       []int
	// nullable is set if the key may hold NULLs, as the key of a group may.
	nullable bool
	table    *fold.Table
}

type column struct {
	name string
	typ  sqlType
}

// A source is one use of a relation.
type source struct {
	*relation
	// given is the name that the definition uses, and alias the one that SQL does.
	given, alias string
	query        *query
	match        []pair
	required     bool
	// number is its place among all sources, as they were compiled.
	number int
}

// A pair says that a column of a source equals an expression over earlier sources.
type pair struct {
	column int
	value  expr
	// hashed is set if the way back, from the column to the value, is indexed by the value's hash.
	hashed bool
}

func (s *source) ref(i int) string { return s.alias + "." + sqltext.Name(s.columns[i].name) }

func (s *source) keyRefs() []string { return each(s.key, s.ref) }

func (s *source) on(m mode) []string {
	return each(s.match, func(p pair) string { return s.ref(p.column) + " = " + p.value.sql[m] })
}

// A query is a view or a child query. It is also the scope of its expressions' names.
type query struct {
	outer *query
	depth int
	// sources holds the root and then the joins.
	sources []*source
	where   *expr
	// ranged is set if a child query gives its match as a range: see suitsRange.
	ranged bool
	// fields are those compiled so far, and later the definitions of the rest.
	fields []*field
	later  []views.Field
}

func (q *query) root() *source { return q.sources[0] }

// inside reports whether q is other, or is nested in it.
func (q *query) inside(other *query) bool {
	return q != nil && (q == other || q.outer.inside(other))
}

// from renders FROM and WHERE, with the given item in place of the root's table.
func (q *query) from(m mode, root string, conditions ...string) string {
	return q.joins(m, root) + q.filter(m, conditions)
}

func (q *query) joins(m mode, root string) string {
	sql := " FROM " + root + " " + q.root().alias
	for _, join := range q.sources[1:] {
		sql += map[bool]string{false: " LEFT JOIN ", true: " JOIN "}[join.required] + join.sql + " " + join.alias + " ON " + and(join.on(m))
	}
	return sql
}

func (q *query) filter(m mode, conditions []string) string {
	if q.where != nil {
		conditions = append(slices.Clone(conditions), q.where.sql[m])
	}
	if len(conditions) == 0 {
		return ""
	}
	return " WHERE " + and(conditions)
}

// members returns what decides which rows of the root count.
func (q *query) members() reads {
	r := reads{}
	for _, join := range q.sources[1:] {
		if join.required {
			r.add(join)
		}
	}
	if q.where != nil {
		r.merge(q.where.reads)
	}
	return r
}

// A mode is a way to render an expression.
type mode int

const (
	// plain reads the fold's tables alone. It is what the definition means.
	plain mode = iota
	// kept reads summaries in place of aggregating.
	kept
	// probe has a typed NULL for each column, so that PostgreSQL can check it before any table exists.
	probe
)

// An expr is an SQL expression that needs no brackets around it.
type expr struct {
	sql   [3]string
	reads reads
	typ   sqlType
	// source and column are set if the expression is nothing but a column.
	source *source
	column int
	// object is set for a nested object, or for a list of them.
	object *object
	// One of these may be set if the expression is nothing but a child query.
	listing   *listing
	totalling *totalling
}

func literal(sql string, typ sqlType) expr {
	return expr{sql: [3]string{sql, sql, sql}, reads: reads{}, typ: typ}
}

// combine puts expressions into a format that has a %s for each.
func combine(typ sqlType, format string, parts ...expr) expr {
	e := expr{reads: reads{}, typ: typ}
	for m := range e.sql {
		e.sql[m] = fmt.Sprintf(format, each(parts, func(part expr) any { return part.sql[m] })...)
	}
	for _, part := range parts {
		e.reads.merge(part.reads)
	}
	return e
}

func (e *expr) write(sql string) {
	e.listing, e.totalling = nil, nil
	for m := range e.sql {
		e.sql[m] += sql
	}
}

func (e *expr) append(other expr) {
	e.listing, e.totalling = nil, nil
	for m := range e.sql {
		e.sql[m] += other.sql[m]
	}
	e.reads.merge(other.reads)
}

func columnOf(s *source, i int) expr {
	ref, typ := s.ref(i), s.columns[i].typ
	// The name tells columns apart, as DISTINCT with ORDER BY in an aggregate needs.
	null := "(CASE WHEN " + sqltext.Literal(ref) + " = '' THEN " + typ.null() + " END)"
	return expr{sql: [3]string{ref, ref, null}, reads: reads{s: bits.Of(i)}, typ: typ, source: s, column: i}
}

// reads holds the sources on whose rows a value depends, with the columns that it uses.
type reads map[*source]bits.Set

func (r reads) add(s *source, columns ...int) { r[s] = bits.Or(r[s], bits.Of(columns...)) }

func (r reads) merge(other reads) {
	for s, columns := range other {
		r[s] = bits.Or(r[s], columns)
	}
}

// closed adds all that decides which row each source is, except for the given root.
func (r reads) closed(root *source) reads {
	all := maps.Clone(r)
	for queue := slices.Collect(maps.Keys(r)); len(queue) > 0; queue = queue[1:] {
		if s := queue[0]; s != root {
			for _, p := range s.match {
				all.add(s, p.column)
				for earlier := range p.value.reads {
					if _, known := all[earlier]; !known {
						queue = append(queue, earlier)
					}
				}
				all.merge(p.value.reads)
			}
		}
	}
	return all
}

// A field is a named expression.
type field struct {
	expr
	def views.Field
}

// An object is the composite type of a nested object.
type object struct {
	sql    string
	fields []*field
	list   bool
}

func each[T, U any](items []T, fn func(T) U) []U {
	out := make([]U, len(items))
	for i, item := range items {
		out[i] = fn(item)
	}
	return out
}

func and(conditions []string) string { return strings.Join(conditions, " AND ") }

func list(items []string) string { return strings.Join(items, ", ") }

// numbered returns prefix0, prefix1 and so on.
func numbered(prefix string, n int) []string {
	names := make([]string, n)
	for i := range names {
		names[i] = prefix + strconv.Itoa(i)
	}
	return names
}

func prefixed(prefix string, items []string) []string {
	return each(items, func(item string) string { return prefix + item })
}

// comparands wraps nullable keys in arrays, in which NULL equals NULL and which an index can hold.
func comparands(key []string, nullable bool) []string {
	if !nullable {
		return key
	}
	return each(key, func(k string) string { return "(ARRAY[" + k + "])" })
}

// same says that two keys are equal.
func same(a, b []string, nullable bool) string {
	a, b = comparands(a, nullable), comparands(b, nullable)
	conditions := make([]string, len(a))
	for i := range a {
		conditions[i] = a[i] + " = " + b[i]
	}
	return and(conditions)
}

// generatedName is unique for its parts, and at most 63 bytes long.
func generatedName(prefix, owner string, parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(append(parts, owner), "\x00")))
	return fmt.Sprintf("%s_%.48s_%x", prefix, owner, sum[:5])
}
