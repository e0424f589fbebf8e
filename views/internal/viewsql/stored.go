package viewsql

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/viewfold/viewfold/internal/sqltext"
)

// A stored query is a table with one row for each root row that passes the query's conditions.
type stored struct {
	*relation
	query  *query
	fields []*field
	// keyNames are the quoted names of the fields that hold the root's key.
	keyNames []string
	// reads holds what each field depends on, and members what decides whether a row is there at all.
	reads   []reads
	members reads
	// routes holds a way back to the root from each other source.
	routes []*route
	// isView is not set for the parts of a summary.
	isView bool
}

func (c *compiler) store(name string, q *query, fields, key []*field, isView bool) *stored {
	root := q.root()
	t := &stored{query: q, fields: fields, isView: isView, members: q.members().closed(root), relation: &relation{
		name: name, sql: sqltext.Name(c.schema, name), nullable: root.nullable,
		key: each(key, func(f *field) int { return slices.Index(fields, f) }),
	}}
	t.keyNames = each(key, func(f *field) string { return sqltext.Name(f.def.Name) })
	all := maps.Clone(t.members)
	for _, f := range fields {
		t.columns, t.reads = append(t.columns, column{f.def.Name, f.typ}), append(t.reads, f.reads.closed(root))
		all.merge(t.reads[len(t.reads)-1])
	}
	delete(all, root)
	// One index may make another needless, so every process must ask for them in the same order.
	for _, s := range slices.SortedFunc(maps.Keys(all), func(a, b *source) int { return cmp.Compare(a.number, b.number) }) {
		t.routes = append(t.routes, c.route(t, s))
	}

	if isView && q.onlyRenames() {
		// With a second item in FROM, no one can change the table by writing to the view.
		c.DDL = append(c.DDL, "CREATE VIEW "+t.sql+" AS "+t.selectFrom(fields)+", (SELECT) _one")
		return t
	}
	// Room on each page lets most updates stay there, and so leave the indexes alone.
	c.DDL = append(c.DDL, fmt.Sprintf("CREATE TABLE %s (%s) WITH (fillfactor = 70)", t.sql, columnsOf(fields)))
	index := Index{Name: "k" + name, Table: t.sql, Unique: true, Definition: "(" + list(t.keyNames) + ")"}
	identity := "FULL"
	if t.nullable {
		c.Indexes = append(c.Indexes, Index{Name: "n" + name, Table: t.sql, Unique: true, Definition: "(" + list(comparands(t.keyNames, true)) + ")"})
	} else {
		identity = "USING INDEX " + sqltext.Name(index.Name)
		c.DDL = append(c.DDL, "ALTER TABLE "+t.sql+" "+list(each(t.keyNames, func(k string) string { return "ALTER " + k + " SET NOT NULL" })))
	}
	// Without an identity, a publication of all tables would forbid updates.
	index.Then = "ALTER TABLE " + t.sql + " REPLICA IDENTITY " + identity
	c.Indexes = append(c.Indexes, index)
	return t
}

func selectList(fields []*field, m mode) string {
	return sqltext.Join(fields, ", ", func(f *field) string { return f.sql[m] + " AS " + sqltext.Name(f.def.Name) })
}

func namesOf(fields []*field) []string {
	return each(fields, func(f *field) string { return sqltext.Name(f.def.Name) })
}

func (t *stored) insertAll(conditions ...string) string {
	return "INSERT INTO " + t.sql + " " + t.selectFrom(t.fields, conditions...)
}

// The statements below take their keys from a FROM item named _k, with the columns k0, k1 and so
// on. Each key leads a subquery that OFFSET 0 keeps apart, and rows are changed by their place, so
// that no estimate can turn the plan into a scan for each key.

func (t *stored) given() []string { return numbered("_k.k", len(t.key)) }

func (t *stored) rowOfKey(fields []*field) string {
	return "(" + t.selectFrom(fields, same(t.query.root().keyRefs(), t.given(), t.nullable)) + " OFFSET 0)"
}

// placeOfKey finds the stored row of each key, as _old._place.
func placeOfKey(r *relation) string {
	key := each(r.key, func(i int) string { return "_old." + sqltext.Name(r.columns[i].name) })
	return fmt.Sprintf("LATERAL (SELECT ctid AS _place FROM %s _old WHERE %s OFFSET 0) _old", r.sql, same(key, numbered("_k.k", len(key)), r.nullable))
}

func deleteKeys(r *relation, keys string) string {
	return fmt.Sprintf("DELETE FROM %s _v USING %s, %s WHERE _v.ctid = _old._place", r.sql, keys, placeOfKey(r))
}

func (t *stored) deleteLeavers(keys string) string {
	return deleteKeys(t.relation, keys) + " AND NOT EXISTS " + t.rowOfKey(nil)
}

func (t *stored) insert(keys string) string {
	return fmt.Sprintf("INSERT INTO %s AS _v SELECT _new.* FROM %s, LATERAL %s _new", t.sql, keys, t.rowOfKey(t.fields))
}

// assign sets fields from another row, and tests that this changes any: 1.0 and 1.00 differ here.
func assign(fields []*field, from string) (assignments, differs string) {
	names := namesOf(fields)
	return list(each(names, func(name string) string { return name + " = " + from + name })),
		fmt.Sprintf("record_image_ne(ROW(%s), ROW(%s))", list(prefixed("_v.", names)), list(prefixed(from, names)))
}

func (t *stored) upsert(keys string) string {
	assignments, differs := assign(t.fields, "excluded.")
	return fmt.Sprintf("%s ON CONFLICT (%s) DO UPDATE SET %s WHERE %s", t.insert(keys), list(comparands(t.keyNames, t.nullable)), assignments, differs)
}

func (t *stored) update(keys string, fields []*field) string {
	assignments, differs := assign(fields, "_new.")
	return fmt.Sprintf("UPDATE %s _v SET %s FROM %s, LATERAL %s _new, %s WHERE _v.ctid = _old._place AND %s",
		t.sql, assignments, keys, t.rowOfKey(fields), placeOfKey(t.relation), differs)
}

// keysFrom makes the FROM item for keys that a query or unnest() gives.
func keysFrom(r *relation, rows string) string {
	return rows + " _k (" + list(numbered("k", len(r.key))) + ")"
}
