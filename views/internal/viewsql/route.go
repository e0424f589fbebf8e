package viewsql

import (
	"fmt"
	"slices"
	"strings"

	"github.com/viewfold/viewfold/internal/postgres"
	"github.com/viewfold/viewfold/internal/sqltext"
	"github.com/viewfold/viewfold/views/internal/bits"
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
	// copy, if set, gives the one statement that brings a change into the view, from the same parameters as sql.
	copy func(marks bits.Set) string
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
	if r.direct = t.keyIn(s); r.direct != nil {
		return r
	}
	if t.isView && s.query == t.query && t.onlyCopy(s, t.fields) {
		if r.holders = holders(s, t.fields); r.holders != nil {
			r.copy = t.copyAlong(s, r.holders)
			return r
		}
	}

	indexed, steps, keys := c.indexBackwards(t, s), stepsTo(t.query, s), root.keyRefs()
	var patched *field
	if t.isView {
		patched = t.listOf(s)
	}
	if child := s.query.root(); patched != nil && t.keyIn(child) != nil {
		// A patch touches only rows that the view has, so the children alone can give the keys.
		steps, keys = []*source{child}, each(t.keyIn(child), child.ref)
	}
	from := steps[0].sql + " " + steps[0].alias
	for _, step := range steps[1:] {
		join := " LEFT JOIN "
		if step == step.query.root() {
			join = " JOIN "
		}
		from += join + step.sql + " " + step.alias + " ON " + and(step.backwards(step.matchedRefs()))
	}
	changed := unnest(len(s.match)) + " _changed"
	if indexed {
		names := numbered("c", len(s.match))
		r.sql = fmt.Sprintf("SELECT DISTINCT _root.* FROM %s (%s), LATERAL (SELECT %s FROM %s WHERE %s OFFSET 0) _root",
			changed, list(names), list(keys), from, and(s.backwards(prefixed("_changed.", names))))
	} else {
		// IS TRUE makes it one scan, against a hash table of the changed values.
		values := list(each(s.match, func(p pair) string { return p.value.sql[kept] }))
		r.sql = fmt.Sprintf("SELECT DISTINCT %s FROM %s WHERE ((%s) IN (SELECT * FROM %s)) IS TRUE", list(keys), from, values, changed)
	}
	if patched != nil {
		r.copy = t.patchList(s, patched, r.sql)
	}
	return r
}

// keyIn returns the column of s that matches each column of the root's key, or nil.
func (t *stored) keyIn(s *source) (columns []int) {
	root := t.query.root()
	for _, k := range root.key {
		i := slices.IndexFunc(s.match, func(p pair) bool {
			return p.value.source == root && p.value.column == k && s.columns[p.column].typ.oid == p.value.typ.oid
		})
		if i < 0 || root.nullable {
			return nil
		}
		columns = append(columns, s.match[i].column)
	}
	return columns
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
