package plan

import (
	"slices"
	"strconv"
	"strings"

	"github.com/viewfold/viewfold/internal/sqltext"
)

// A stretch is a run of an order's rows that an index on the order's columns holds side by side.
// PostgreSQL cannot start an index scan from "a > $1 OR a IS NULL", so a page is the union of
// stretches, each of which it can.
type stretch struct {
	condition string
	// settled counts the leading columns that are NULL in all of the stretch's rows, or in none.
	settled int
}

// whole covers all rows. An ascending index has its NULLs last, so other places for them take two stretches.
func (o order) whole() []stretch {
	if len(o) == 0 || !o[0].nullable || o[0].nullsFirst == o[0].descending {
		return []stretch{{condition: "true"}}
	}
	return []stretch{{isNull(o[0].column, true), 1}, {isNull(o[0].column, false), 1}}
}

// after covers, once each, the rows that follow a place.
func (o order) after(place []string) (stretches []stretch) {
	var equal []string
	add := func(condition string) {
		stretches = append(stretches, stretch{all(append(slices.Clone(equal), condition)), len(equal) + 1})
	}
	compared := 0
	for i, key := range o {
		if place[i] == "" {
			if key.nullsFirst {
				add(isNull(key.column, false))
			}
			equal = append(equal, isNull(key.column, true))
			continue
		}
		// One row comparison serves all the next columns that go the same way.
		if i >= compared {
			for compared = i; compared < len(o) && place[compared] != "" && o[compared].descending == key.descending; {
				compared++
			}
			add(o[i:compared].beyond(place[i:compared]))
		}
		if key.nullable && !key.nullsFirst {
			add(isNull(key.column, true))
		}
		equal = append(equal, key.column+" = "+place[i])
	}
	if len(stretches) == 0 {
		return []stretch{{condition: "false"}}
	}
	return stretches
}

func (o order) beyond(values []string) string {
	operator := ") > ("
	if o[0].descending {
		operator = ") < ("
	}
	return "(" + sqltext.Join(o, ", ", func(key sortKey) string { return key.column }) + operator + strings.Join(values, ", ") + ")"
}

// within is the condition that a row lies in one of the stretches.
func within(stretches []stretch) string {
	return "(" + sqltext.Join(stretches, " OR ", func(s stretch) string { return s.condition }) + ")"
}

// sql names a place for NULLs only where it matters, since that keeps PostgreSQL from the index.
func (o order) sql(settled int) string {
	var b strings.Builder
	separator := " ORDER BY "
	for i, key := range o {
		b.WriteString(separator + key.column)
		separator = ", "
		if key.descending {
			b.WriteString(" DESC")
		}
		switch {
		case i < settled || !key.nullable || key.nullsFirst == key.descending:
		case key.nullsFirst:
			b.WriteString(" NULLS FIRST")
		default:
			b.WriteString(" NULLS LAST")
		}
	}
	return b.String()
}

// first gives the clauses, from FROM on, for the first n rows of the stretches that pass a bound.
// The limit is a constant: with a parameter PostgreSQL would plan the statement on every run.
func (o order) first(n int, from *source, stretches []stretch, bound string) string {
	limit := " LIMIT " + strconv.Itoa(n)
	// Even one stretch is a subquery, or a sort would build the record of each row that it then drops.
	rows := " FROM (" + sqltext.Join(stretches, " UNION ALL ", func(s stretch) string {
		return "(SELECT *" + from.sql(s.condition, bound) + o.sql(s.settled) + limit + ")"
	}) + ") " + from.alias
	if len(stretches) == 1 {
		return rows + o.sql(stretches[0].settled)
	}
	return rows + o.sql(0) + limit
}
