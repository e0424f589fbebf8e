package viewsql

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/viewfold/viewfold/internal/sqltext"
	"github.com/viewfold/viewfold/views"
)

// A summary is a hidden table with one row per group: its key (g0, g1, ...), its number of rows
// (n), and for aggregate i the number (ni), sum (si) and tally (ti) of its values. A changed row
// takes its old values out and puts its new ones in, so the cost does not grow with the group.
type summary struct {
	*relation
	*aggregation
	keys   []expr
	source *source
	// parts, if set, holds what each root row has put in: its key (k0, ...), group and values (a0,
	// ...). It is needed where a join may have changed since, and to find a minimum or maximum.
	parts    *stored
	partsSQL string
}

func (c *compiler) newSummary(at string, g *aggregation, keys []expr, in *query) *summary {
	name := generatedName("s", c.view.Name, at)
	r := &relation{name: name, sql: sqltext.Name(c.schema, name), nullable: g.grouped}
	for i, k := range keys {
		r.columns, r.key = append(r.columns, column{"g" + strconv.Itoa(i), k.typ}), append(r.key, i)
	}
	s := &summary{relation: r, aggregation: g, keys: keys, partsSQL: sqltext.Name(c.schema, "p"+name[1:])}
	s.source = &source{relation: r, alias: in.alias("_summary"), query: in, number: c.nextSource()}
	in.sources = []*source{s.source}
	return s
}

func (s *summary) groupNames() []string { return numbered("g", len(s.keys)) }

// finishSummary lays out a summary once all of its aggregates are known.
func (c *compiler) finishSummary(s *summary) {
	c.view.summaries = append(c.view.summaries, s)
	columns := each(s.columns, func(c column) string { return c.name + " " + c.typ.name })
	for _, state := range s.states() {
		columns = append(columns, state.name+" "+state.typ+" NOT NULL")
	}
	c.DDL = append(c.DDL, fmt.Sprintf("CREATE TABLE %s (%s) WITH (fillfactor = 70)", s.sql, list(columns)),
		fmt.Sprintf("ALTER TABLE %s REPLICA IDENTITY FULL", s.sql),
		fmt.Sprintf("CREATE UNIQUE INDEX %s ON %s (%s)", sqltext.Name("k"+s.name), s.sql, list(comparands(s.groupNames(), s.nullable))))
	needsRows := func(a *call) bool { return a.name == "" || a.name == "min" || a.name == "max" }
	if len(s.input.sources) == 1 && !slices.ContainsFunc(s.calls, needsRows) {
		return
	}
	root := s.input.root()
	key := named("k", each(root.key, func(i int) expr { return columnOf(root, i) }))
	fields := slices.Concat(key, s.contribution())
	// A row's part is renewed if any aggregate reads what changed, even one whose value it does not hold.
	fields[0].reads.merge(s.reads())
	s.parts = c.store("p"+s.name[1:], s.input, fields, key, false)
	for i, a := range s.calls {
		if columns := comparands(s.groupNames(), s.nullable); a.name == "" {
			c.index(s.parts.relation, columns, len(columns))
		} else if needsRows(a) {
			c.index(s.parts.relation, append(columns, "a"+strconv.Itoa(i)), len(columns))
		}
	}
}

func named(prefix string, values []expr) (fields []*field) {
	for i, value := range values {
		fields = append(fields, &field{expr: value, def: views.Field{Name: prefix + strconv.Itoa(i)}})
	}
	return fields
}

// contribution is what one row gives: its group and a value for each aggregate.
func (s *summary) contribution() []*field {
	return append(named("g", s.keys), named("a", each(s.calls, func(a *call) expr { return a.value }))...)
}

// A state is a column of a summary. Delta computes its change from contributions that have a _sign.
type state struct{ name, typ, delta string }

func (s *summary) states() []state {
	states := []state{{"n", "bigint", "sum(_sign)"}}
	for i, a := range s.calls {
		value := "a" + strconv.Itoa(i)
		signed := func(prefix, typ, of string) {
			delta := fmt.Sprintf("coalesce(sum(CASE WHEN _sign > 0 THEN %s ELSE -%[1]s END), '0')", of)
			states = append(states, state{prefix + strconv.Itoa(i), typ, delta})
		}
		if a.countsRows || !slices.Contains([]string{"count", "sum", "avg"}, a.name) {
			continue
		}
		signed("n", "bigint", "num_nonnulls("+value+")")
		switch {
		case a.name == "count":
		case a.value.typ.oid == interval.oid:
			signed("s", "interval", value)
		case a.value.typ.oid == numeric.oid:
			signed("s", "numeric", "viewfold.finite("+value+")")
			signed("t", "numeric", "viewfold.tally("+value+")")
		default:
			signed("s", "numeric", value+"::numeric")
		}
	}
	return states
}

// result reads aggregate i from the summary's row, which may be all NULLs for a group with no rows.
func (s *summary) result(i int) string {
	a, alias := s.calls[i], s.source.alias
	state := func(prefix string) string { return alias + "." + prefix + strconv.Itoa(i) }
	inGroup := same(prefixed("_part.", s.groupNames()), prefixed(alias+".", s.groupNames()), s.nullable)
	sum := state("s")
	if a.value.typ.oid == numeric.oid {
		sum = fmt.Sprintf("viewfold.total(%s, %s)", sum, state("t"))
	}
	sql := fmt.Sprintf("CASE WHEN %s > 0 THEN %s END", state("n"), sum)
	switch a.name {
	case "count":
		if sql = "coalesce(" + state("n") + ", 0)"; a.countsRows {
			sql = "coalesce(" + alias + ".n, 0)"
		}
	case "avg":
		sql += " / nullif(" + state("n") + ", 0)"
	case "min", "max":
		sql = fmt.Sprintf("SELECT %s(a%d) FROM %s _part WHERE %s", a.name, i, s.partsSQL, inGroup)
	case "":
		root := s.input.root()
		rows := s.input.from(kept, s.partsSQL+" _part CROSS JOIN "+root.sql, inGroup, same(root.keyRefs(), numbered("_part.k", len(root.key)), false))
		sql = "SELECT " + a.whole.sql[kept] + rows
	}
	return "(" + sql + ")::" + a.whole.typ.name
}

// contributions selects what the rows of a FROM item give, with a sign.
func (s *summary) contributions(sign int, root string) string {
	return fmt.Sprintf("SELECT %d AS _sign, %s%s", sign, selectList(s.contribution(), kept), s.input.from(kept, root))
}

// add inserts the totals of signed contributions. A child that matches no parent is left out.
func (s *summary) add(contributions string) string {
	states, groups, where := s.states(), list(s.groupNames()), ""
	if !s.nullable {
		where = " WHERE num_nulls(" + groups + ") = 0"
	}
	return fmt.Sprintf("INSERT INTO %s AS _s SELECT %s, %s FROM (%s) _rows%s GROUP BY %[2]s",
		s.sql, groups, list(each(states, func(s state) string { return s.delta })), contributions, where)
}

// merge adds signed contributions to their groups, and returns each group's key and whether it is empty.
func (s *summary) merge(contributions string) string {
	sums := each(s.states(), func(s state) string { return fmt.Sprintf("%s = _s.%[1]s + excluded.%[1]s", s.name) })
	return fmt.Sprintf("%s ON CONFLICT (%s) DO UPDATE SET %s RETURNING %s, n = 0",
		s.add(contributions), list(comparands(s.groupNames(), s.nullable)), list(sums), list(s.groupNames()))
}

// fillSQL computes an empty summary afresh.
func (s *summary) fillSQL() []string {
	if s.parts == nil {
		return []string{s.add(s.contributions(1, s.input.root().sql))}
	}
	return []string{s.parts.insertAll(), s.add("SELECT 1 AS _sign, * FROM " + s.parts.sql)}
}
