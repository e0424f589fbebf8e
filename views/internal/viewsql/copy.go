package viewsql

import (
	"fmt"
	"slices"

	"github.com/viewfold/viewfold/internal/sqltext"
	"github.com/viewfold/viewfold/views/internal/bits"
	"github.com/viewfold/viewfold/views/internal/fold"
)

// A view often only copies a join's columns, as an order does its customer's name, and its items
// their products' names. A change to such a join goes straight to the view's rows, and computes
// nothing else. No one else has seen it yet, so there is no need to test that they differ.

// holders returns the quoted names of those of a query's fields that hold what one of its joins matches, or nil.
func holders(s *source, fields []*field) []string {
	var holding []*field
	for _, p := range s.match {
		if p.value.source != s.query.root() || p.value.typ.oid != s.columns[p.column].typ.oid {
			return nil
		}
		holding = append(holding, holderOf(fields, p.value.source, p.value.column))
	}
	if slices.Contains(holding, nil) {
		return nil
	}
	return namesOf(holding)
}

// onlyCopy reports whether each of the fields either is a column of s or does not depend on s.
func (t *stored) onlyCopy(s *source, fields []*field) bool {
	_, decides := t.members[s]
	return !decides && !slices.ContainsFunc(fields, func(f *field) bool { return f.source != s && t.depends(f.reads, s) })
}

func (t *stored) depends(r reads, s *source) bool {
	_, does := r.closed(t.query.root())[s]
	return does
}

// joined selects from the row of a join that has the given values, or from NULLs.
func (s *source) joined(what string, values []string) string {
	return fmt.Sprintf("(SELECT %s FROM (SELECT) _one LEFT JOIN %s %s ON %s OFFSET 0)", what, s.sql, s.alias, same(s.matchedRefs(), values, false))
}

func found(columns, values []string) string {
	conditions := make([]string, len(columns))
	for i := range columns {
		conditions[i] = fold.Found(columns[i], values[i])
	}
	return and(conditions)
}

// copyAlong returns the statement that writes the marked fields of the rows that hold the changed values.
func (t *stored) copyAlong(s *source, holders []string) func(bits.Set) string {
	return func(marks bits.Set) string {
		fields, given := each(marks.Members(), func(i int) *field { return t.fields[i] }), numbered("_k.k", len(s.match))
		assignments, _ := assign(fields, "_new.")
		return fmt.Sprintf("UPDATE %s _v SET %s FROM %s _k (%s), LATERAL %s _new WHERE %s", t.sql, assignments,
			unnest(len(given)), list(numbered("k", len(given))), s.joined(selectList(fields, kept), given), found(prefixed("_v.", holders), given))
	}
}

// listOf returns the one field that depends on s, if it is a list whose objects only copy s.
func (t *stored) listOf(s *source) *field {
	users := slices.DeleteFunc(slices.Clone(t.fields), func(f *field) bool { return !t.depends(f.reads, s) })
	if len(users) != 1 || users[0].listing == nil || t.nullable {
		return nil
	}
	f := users[0]
	if f.listing.query != s.query || s == s.query.root() || t.depends(f.listing.arranges, s) ||
		!t.onlyCopy(s, f.object.fields) || holders(s, f.object.fields) == nil {
		return nil
	}
	return f
}

// patchList returns the statement that renews, in the lists of the given roots, the objects that hold the changed values.
func (t *stored) patchList(s *source, f *field, roots string) func(bits.Set) string {
	name, held := sqltext.Name(f.def.Name), prefixed("(_object).", holders(s, f.object.fields))
	parts := each(f.object.fields, func(part *field) string {
		if part.source == s {
			return part.sql[kept]
		}
		return "(_object)." + sqltext.Name(part.def.Name)
	})
	sql := fmt.Sprintf("UPDATE %s _v SET %s = ARRAY(SELECT CASE WHEN (%s) IN (SELECT * FROM %s) THEN %s ELSE _object END "+
		"FROM (SELECT unnest(_v.%[2]s) AS _object) _list) FROM %[6]s WHERE %[7]s",
		t.sql, name, list(held), unnest(len(held)), s.joined("ROW("+list(parts)+")::"+f.object.sql, held),
		keysFrom(t.relation, "("+roots+" ORDER BY 1)"), found(prefixed("_v.", t.keyNames), t.given()))
	return func(bits.Set) string { return sql }
}
