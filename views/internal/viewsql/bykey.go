package viewsql

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/viewfold/viewfold/internal/sqltext"
)

// Where all of a view's children have keys that start as its own does, a fill need not look up
// each parent's. It groups each child table in one pass, and joins the groups to the parents.

// FillsByKey reports whether [View.FillByKey] can fill the view.
func (v *View) FillsByKey() bool {
	_, passes := v.groupedPasses()
	return len(passes) > 0
}

// groupedPasses returns no passes unless they leave no child query among the fields.
func (v *View) groupedPasses() (fields []*field, passes []*pass) {
	root := v.query.root()
	if root.table == nil || len(v.members) > 0 || v.query.where != nil {
		return nil, nil
	}
	fields = slices.Clone(v.fields)
	for i, f := range fields {
		if f.listing != nil && f.listing.alone && f.listing.query.root().followsKeyOf(root) {
			passes = append(passes, share(fields, i, "_pass"+strconv.Itoa(i), true))
		}
	}
	if slices.ContainsFunc(fields, func(f *field) bool { return !f.reads.within(v.query) }) {
		return nil, nil
	}
	return fields, passes
}

// followsKeyOf reports whether a child's whole match is that its key and the root's start alike.
func (s *source) followsKeyOf(root *source) bool {
	if len(s.match) != 1 {
		return false
	}
	p := s.match[0]
	return p.column == s.key[0] && p.value.source == root && p.value.column == root.key[0] && p.value.typ.oid == s.columns[p.column].typ.oid
}

// within reports whether nothing is read but the queries' own sources.
func (r reads) within(queries ...*query) bool {
	for s := range r {
		if !slices.Contains(queries, s.query) {
			return false
		}
	}
	return true
}

// Bounds selects, as an array of texts, keys that cut a root of so many pages into n like ranges.
func (v *View) Bounds(pages, n int64) string {
	const sampledPages = 128
	root := v.query.root()
	return fmt.Sprintf("SELECT percentile_disc(ARRAY(SELECT i / %d::float8 FROM generate_series(1, %[1]d - 1) i)) WITHIN GROUP (ORDER BY %s)::text[] "+
		"FROM %s %s TABLESAMPLE SYSTEM (%f)", n, root.ref(root.key[0]), root.sql, root.alias, 100*float64(sampledPages)/float64(max(pages, sampledPages)))
}

// FillByKey returns two statements that each add the rows from bounds[i-1] to just before bounds[i].
// The first is quicker, but it also computes children that have no parent, and may fail on those.
func (v *View) FillByKey(bounds []string, i int) (grouped, byLookups string) {
	inRange := func(s *source) (conditions []string) {
		for at, operator := range []string{" >= ", " < "} {
			if at += i - 1; at >= 0 && at < len(bounds) {
				conditions = append(conditions, s.ref(s.key[0])+operator+sqltext.Literal(bounds[at]))
			}
		}
		return conditions
	}
	root := v.query.root()
	fields, passes := v.groupedPasses()
	from := v.query.joins(kept, root.sql)
	for _, p := range passes {
		child := p.query.root()
		key := child.ref(child.key[0])
		from += fmt.Sprintf(" LEFT JOIN (SELECT _key, %s FROM (SELECT %s AS _key, %s%s%s) _children GROUP BY _key) %s ON %[6]s._key = %s",
			list(p.outer), key, list(p.inner), p.query.from(kept, child.sql, inRange(child)...),
			strings.Replace(p.order, "ORDER BY ", "ORDER BY "+key+", ", 1), p.alias, root.ref(root.key[0]))
	}
	return "INSERT INTO " + v.sql + " SELECT " + selectList(fields, kept) + from + v.query.filter(kept, inRange(root)), v.insertAll(inRange(root)...)
}
