package viewsql

import (
	"fmt"
	"slices"

	"github.com/viewfold/viewfold/views/internal/bits"
)

// holders returns the quoted names of the fields that hold what a join matches, if the view only
// copies that join's columns, as an order does its customer's name. A change then goes straight
// to the view's rows, and neither reads the root's table nor computes anything for each row.
func (t *stored) holders(s *source) []string {
	if _, decides := t.members[s]; decides || s.query != t.query {
		return nil
	}
	for i, f := range t.fields {
		if _, reads := t.reads[i][s]; reads && f.source != s {
			return nil
		}
	}
	var holders []*field
	for _, p := range s.match {
		if p.value.source != t.query.root() || p.value.typ.oid != s.columns[p.column].typ.oid {
			return nil
		}
		holders = append(holders, holderOf(t.fields, p.value.source, p.value.column))
	}
	if slices.Contains(holders, nil) {
		return nil
	}
	return namesOf(holders)
}

// copyAlong writes the marked fields in the rows that match the route's parameters.
// No one else has seen the change yet, so there is no need to test that they differ.
func (t *stored) copyAlong(r *route, marks bits.Set) string {
	fields, given := each(marks.Members(), func(i int) *field { return t.fields[i] }), numbered("_k.k", len(r.match))
	assignments, _ := assign(fields, "_new.")
	return fmt.Sprintf("UPDATE %s _v SET %s FROM %s _k (%s), LATERAL (SELECT %s FROM (SELECT) _one LEFT JOIN %s %s ON %s OFFSET 0) _new, "+
		"LATERAL (SELECT ctid AS _place FROM %[1]s _old WHERE %[9]s OFFSET 0) _old WHERE _v.ctid = _old._place",
		t.sql, assignments, unnest(len(given)), list(numbered("k", len(given))), selectList(fields, kept), r.relation.sql, r.alias,
		same(each(r.match, func(p pair) string { return r.ref(p.column) }), given, false), same(prefixed("_old.", r.holders), given, false))
}
