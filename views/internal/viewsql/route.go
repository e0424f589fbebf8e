package viewsql

import (
	"fmt"
	"slices"
	"strings"

	"github.com/viewfold/viewfold/internal/postgres"
	"github.com/viewfold/viewfold/internal/sqltext"
)

// A route leads from changed rows of a source back to the roots that may show them.
//
// It follows the links as they are now, from both the old and the new value of each row. That is
// enough: if a link on the way has changed too, that change leads to the root by its own route.
type route struct {
	*source
	// direct, if set, gives the source's column for each column of the root's key.
	direct []int
	// holders, if set, are the view's own fields by which the rows are found.
	holders []string
	// sql selects the roots' keys, from one array parameter for each pair of the match.
	sql string
}

func (c *compiler) route(t *stored, s *source) *route {
	r, root := &route{source: s}, t.query.root()
	if s.table != nil && s == s.query.root() {
		c.index(s.relation, s.matchedNames(), len(s.match))
	} else if s.table != nil {
		c.hashKey(s.relation)
	}
	for _, k := range root.key {
		for _, p := range s.match {
			if p.value.source == root && p.value.column == k && s.columns[p.column].typ.oid == p.value.typ.oid && !root.nullable {
				r.direct = append(r.direct, p.column)
				break
			}
		}
	}
	if len(r.direct) == len(root.key) {
		return r
	}
	r.direct = nil
	if t.isView {
		if r.holders = t.holders(s); r.holders != nil {
			return r
		}
	}

	indexed, from := c.indexBackwards(t, s), root.sql+" "+root.alias
	for _, step := range stepsTo(t.query, s)[1:] {
		join := " LEFT JOIN "
		if step == step.query.root() {
			join = " JOIN "
		}
		from += join + step.sql + " " + step.alias + " ON " + and(step.backwards(step.matchedRefs()))
	}
	changed, keys := unnest(len(s.match))+" _changed", list(root.keyRefs())
	if indexed {
		names := numbered("c", len(s.match))
		r.sql = fmt.Sprintf("SELECT DISTINCT _root.* FROM %s (%s), LATERAL (SELECT %s FROM %s WHERE %s OFFSET 0) _root",
			changed, list(names), keys, from, and(s.backwards(prefixed("_changed.", names))))
	} else {
		// IS TRUE makes it one scan, against a hash table of the changed values.
		values := list(each(s.match, func(p pair) string { return p.value.sql[kept] }))
		r.sql = fmt.Sprintf("SELECT DISTINCT %s FROM %s WHERE ((%s) IN (SELECT * FROM %s)) IS TRUE", keys, from, values, changed)
	}
	return r
}

// stepsTo lists the sources, from the top query's root on, that a source's match can see.
func stepsTo(top *query, s *source) (steps []*source) {
	steps = slices.Clone(s.query.sources[:slices.Index(s.query.sources, s)])
	for q := s.query; q != top; {
		q = q.outer
		steps = slices.Concat(q.sources, steps)
	}
	return steps
}

// backwards says that a source's match holds for the given columns, in a form that the indexes of the way back serve.
func (s *source) backwards(columns []string) (conditions []string) {
	for i, p := range s.match {
		if conditions = append(conditions, columns[i]+" = "+p.value.sql[kept]); p.hashed {
			conditions = append(conditions, hashOf(columns[i])+" = "+hashOf(p.value.sql[kept]))
		}
	}
	return conditions
}

func hashOf(text string) string { return "hashtext(" + text + ")" }

func (s *source) matchedRefs() []string {
	return each(s.match, func(p pair) string { return s.ref(p.column) })
}

func (s *source) matchedNames() []string {
	return each(s.match, func(p pair) string { return sqltext.Name(s.columns[p.column].name) })
}

// indexBackwards indexes the values that lead to a source, and reports whether it found any to index.
func (c *compiler) indexBackwards(t *stored, s *source) (indexed bool) {
	for _, step := range stepsTo(t.query, s) {
		var terms []string
		for _, p := range s.match {
			if _, reads := p.value.reads[step]; !reads || len(p.value.reads) > 1 {
				continue
			}
			if term := strings.ReplaceAll(p.value.sql[kept], step.alias+".", ""); p.value.source != nil || c.indexable(step.relation, term) {
				terms = append(terms, term)
			}
		}
		// Many rows share a value, and numbers sort in half the time of equal texts.
		if s.matchesPlainText(step) {
			s.match[0].hashed, terms[0] = true, hashOf(terms[0])
		}
		if len(terms) > 0 {
			c.ensure(step.relation, terms, len(terms))
			if indexed = true; step != t.query.root() {
				c.route(t, step) // for the indexes of the rest of the way
			}
		}
	}
	return indexed
}

// matchesPlainText reports whether the whole match is one text column of a step, outside that step's key.
func (s *source) matchesPlainText(step *source) bool {
	if len(s.match) != 1 {
		return false
	}
	p := s.match[0]
	return p.value.source == step && p.value.typ.name == "text" && s.columns[p.column].typ.name == "text" && !slices.Contains(step.key, p.value.column)
}

// indexable asks PostgreSQL whether an index can hold an expression.
func (c *compiler) indexable(r *relation, term string) bool {
	if c.err != nil {
		return false
	}
	columns := sqltext.Join(r.columns, ", ", func(c column) string { return sqltext.Name(c.name) + " " + c.typ.name })
	_, err := c.conn.Exec(c.ctx, fmt.Sprintf("CREATE TEMP TABLE _probe (%s) ON COMMIT DROP; CREATE INDEX ON _probe (%s)", columns, term))
	if err != nil && !postgres.Is(err, "42", "0A") {
		c.err = err
	}
	return err == nil
}
