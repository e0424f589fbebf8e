package viewsql

import "slices"

// onlyRenames reports whether a view shows just columns of its root, for all of its rows. Such a
// view is an SQL view over the root's table, so that no row is written twice.
func (q *query) onlyRenames() bool {
	return q.root().table != nil && len(q.sources) == 1 && q.where == nil &&
		!slices.ContainsFunc(q.fields, func(f *field) bool { return f.source != q.root() })
}

// indexed returns the table that holds the view's rows, and the name that a field has there.
func (v *View) indexed() (table string, column func(*field) string) {
	if !v.query.onlyRenames() {
		return v.sql, func(f *field) string { return f.def.Name }
	}
	return v.Root(), func(f *field) string { return f.source.columns[f.column].name }
}
