package fold

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	"github.com/viewfold/viewfold/internal/cell"
	"github.com/viewfold/viewfold/internal/extract"
	"github.com/viewfold/viewfold/views"
)

type verb uint8

const (
	write verb = iota
	remove
	truncate
	handle
)

type mode uint8

const (
	set mode = iota
	add
	subtract
)

// An action says what a tuple of extracted values does. The tuple holds the columns of the shape,
// then the version if the table has one, then one value for each assignment.
type action struct {
	table   *Table
	verb    verb
	shape   *shape
	assign  []assignment
	handler func(views.Rows) error
	// lookup is the shape by which the stored row is read.
	lookup    *shape
	skipNulls bool
}

type assignment struct {
	column int
	mode   mode
}

func (c *compiler) actions() {
	if !c.History {
		c.wholeRows()
	}
	var all []*action
	byName := func(a, b views.Event) int { return cmp.Compare(a.Name, b.Name) }
	for _, event := range slices.SortedFunc(slices.Values(c.def.Events), byName) {
		c.refuse(len(event.Actions) == 0, c.at+"/events/"+event.Name, "an event needs an action")
		for i, def := range event.Actions {
			at := c.at + "/events/" + event.Name
			if len(event.Actions) > 1 {
				at += "/" + strconv.Itoa(i)
			}
			all = append(all, c.action(at, extract.Route{On: extract.Event, Type: event.Name}, def)...)
		}
	}
	for _, h := range c.def.Handlers {
		c.route(extract.Route{On: extract.Event, Type: h.Event}, &action{table: c.Table, verb: handle, handler: h.Handle})
		for n := range c.Key {
			c.shape(c.Key[:n+1]).deletes = true
		}
		// Code has no paths to look at, but the key's columns may say where they come from.
		c.noteParent(c.keyFields(c.at, c.shapes[0], nil))
	}
	c.checkOrder(all)
	for _, a := range all {
		a.lookup = c.lookupFor(a)
	}
}

// lookupFor picks the shape by which an action's stored rows are read. One probe finds all rows of
// a parent, which is cheaper than one for each of them.
func (t *Table) lookupFor(a *action) *shape {
	if n := len(t.Parent); a.verb == write && n > 0 && slices.Equal(t.Parent, t.Key[:n]) {
		return t.shape(t.Parent)
	}
	return a.shape
}

func (c *compiler) wholeRows() {
	c.overwrites.Store(c.version < 0)
	def := views.Action{Set: map[string]views.Source{}, Each: c.def.Each, Replace: c.def.Each != ""}
	for i, column := range c.Columns {
		if !slices.Contains(c.Key, i) && i != c.version && column.Name != stampsColumn {
			def.Set[column.Name] = c.sourceOf(i, nil)
		}
	}
	actions := c.action(c.at, extract.Route{On: extract.Row}, def)
	// With each, the first action drops the parent's rows, and a tombstone does the same.
	deleted := actions[0].shape
	actions[len(actions)-1].lookup = deleted
	deleted.deletes = true
	route := extract.Route{On: extract.Delete, Fields: c.keyFields(c.at, deleted, nil)}
	if c.version >= 0 {
		// A tombstone has no value to hold a version, and Debezium's old row may hold a made-up one.
		version := &route.Fields[len(route.Fields)-1]
		if version.Optional = true; version.Path.FromValue() {
			*version = extract.Field{Name: version.Name, Type: version.Type}
		}
	}
	c.route(route, &action{table: c.Table, verb: remove, shape: deleted, lookup: deleted})
	c.route(extract.Route{On: extract.Truncate}, &action{table: c.Table, verb: truncate})
}

// action compiles one action of the definition into a write, a delete, or a delete and a write.
func (c *compiler) action(at string, route extract.Route, def views.Action) (actions []*action) {
	emit := func(route extract.Route, a *action) {
		for _, f := range route.Fields {
			c.refuse(f.Path.FromItem() && route.Each.IsZero(), at, "column %s comes from %s, which needs `each`%s", f.Name, f.Path,
				map[verb]string{remove: "; to delete a parent's rows, list the parent's key columns in `delete`"}[a.verb])
		}
		a.table, a.lookup = c.Table, a.shape
		a.shape.deletes = a.shape.deletes || a.verb == remove
		c.route(route, a)
		actions = append(actions, a)
	}
	key := map[int]views.Source{}
	for name, source := range def.Key {
		i := c.column(at+"/key/"+name, name)
		c.refuse(!slices.Contains(c.Key, i) && i != c.version, at+"/key/"+name, "%s is not a key column", name)
		key[i] = source
	}
	for name, source := range def.Set {
		if i := c.column(at+"/set/"+name, name); i == c.version || slices.Contains(c.Key, i) {
			c.refuse(i != c.version, at+"/set/"+name, "%s is a key column; give its path under `key`", name)
			key[i] = source
		}
	}
	if def.Replace {
		c.refuse(def.Each == "", at+"/replace", "`replace` needs `each`")
		parent := c.parent(at, key)
		route.Fields = c.keyFields(at, parent, key)
		emit(route, &action{verb: remove, shape: parent})
	}
	if def.Each != "" {
		route.Each = c.path(at+"/each", def.Each)
		c.refuse(route.Each.FromItem(), at+"/each", "`each` takes the path of an array in the record")
	}
	a := &action{shape: c.shapes[0], skipNulls: def.SkipNulls}
	if def.Delete || def.DeleteBy != nil {
		c.refuse(len(def.Set)+len(def.Add)+len(def.Subtract) > 0 || def.Replace, at, "an action either deletes or writes; give a list of actions to do both")
		a.verb, a.shape = remove, c.deleteShape(at+"/delete", def)
	}
	route.Fields = c.keyFields(at, a.shape, key)
	if a.verb == write {
		c.noteParent(route.Fields)
		route.Fields = append(route.Fields, c.assignments(at, a, def)...)
	}
	emit(route, a)
	return actions
}

func (c *compiler) deleteShape(at string, def views.Action) *shape {
	if def.DeleteBy == nil {
		return c.shapes[0]
	}
	c.refuse(len(def.DeleteBy) == 0, at, "list at least one key column")
	var columns []int
	for _, name := range def.DeleteBy {
		i := c.column(at, name)
		c.refuse(!slices.Contains(c.Key, i), at, "%s is not a key column", name)
		columns = append(columns, i)
	}
	return c.shape(columns)
}

// parent is the key columns that do not come from the array's element.
func (c *compiler) parent(at string, key map[int]views.Source) *shape {
	var columns []int
	for _, i := range c.Key {
		if !c.field(at, i, c.sourceOf(i, key)).Path.FromItem() {
			columns = append(columns, i)
		}
	}
	c.refuse(len(columns) == 0, at+"/each", "the key needs a column from outside the array, to tell whose rows are replaced")
	c.refuse(len(columns) == len(c.Key), at+"/each", "the key needs a column from $item or $index, or all elements would be one row")
	return c.shape(columns)
}

// noteParent keeps Parent set only while every write takes the same one key column from $index.
func (c *compiler) noteParent(fields []extract.Field) {
	var parent []int
	for n, i := range c.Key {
		if !fields[n].Path.IsIndex() {
			parent = append(parent, i)
		}
	}
	if c.writes++; len(parent) == len(c.Key) || c.writes > 1 && !slices.Equal(parent, c.Parent) {
		parent = nil
	}
	c.Parent = parent
}

func (c *compiler) assignments(at string, a *action, def views.Action) (fields []extract.Field) {
	assigned := func(i int) bool {
		return slices.ContainsFunc(a.assign, func(other assignment) bool { return other.column == i })
	}
	for m, sources := range []map[string]views.Source{set: def.Set, add: def.Add, subtract: def.Subtract} {
		for _, name := range slices.Sorted(maps.Keys(sources)) {
			at := at + "/" + []string{"set", "add", "subtract"}[m] + "/" + name
			i := c.column(at, name)
			if !c.History {
				at = c.at + "/columns/" + name
			}
			if typ := c.Columns[i].Type; mode(m) != set {
				c.refuse(slices.Contains(c.Key, i) || i == c.version, at, "nothing can be added to a key or a version")
				c.refuse(!exact(typ), at, "only integer and numeric columns add up the same in any order; %s is %s", name, typ)
			} else if i == c.version {
				continue
			}
			c.refuse(assigned(i) && mode(m) != subtract, at, "%s is written twice by one action", name)
			field := c.field(at, i, sources[name])
			// A default starts a sum, and is not what a patch or an addend means by a missing field.
			field.HasDefault = field.HasDefault && mode(m) == set && !def.SkipNulls
			a.assign, fields = append(a.assign, assignment{i, mode(m)}), append(fields, field)
		}
	}
	for i, column := range c.Columns {
		if column.from != "" && !slices.Contains(c.Key, i) && i != c.version && !assigned(i) {
			a.assign, fields = append(a.assign, assignment{i, set}), append(fields, c.field(c.at+"/columns/"+column.Name, i, column.from))
		}
	}
	return fields
}

func exact(typ cell.Type) bool { return typ.IsNumber() && typ != cell.Real && typ != cell.Double }

// checkOrder refuses what would make a row depend on the order in which partitions are read.
func (c *compiler) checkOrder(actions []*action) {
	modes := map[int]mode{}
	var adds, sets, deletes bool
	for _, a := range actions {
		deletes = deletes || a.verb == remove
		for _, to := range a.assign {
			m := min(to.mode, add)
			other, seen := modes[to.column]
			c.refuse(c.version >= 0 && seen && other != m, c.at+"/events",
				"under a version, %s cannot be both set and added to: the result would depend on the order of arrival", c.Columns[to.column].Name)
			modes[to.column], adds, sets = m, adds || m == add, sets || m == set
		}
	}
	c.refuse(c.version >= 0 && adds && deletes, c.at+"/events",
		"under a version, a table cannot have both `add` and `delete`: the result would depend on the order of arrival; keep the sum in a table of its own")
	c.refuse(c.version < 0 && len(c.Topics) > 1 && (!c.History || sets || deletes || len(c.def.Handlers) > 0), c.at+"/topic",
		"topics have no order between them, so a list of topics needs a `version`, unless every action only adds")
}

// keyFields extracts a shape's columns and then the version.
func (c *compiler) keyFields(at string, s *shape, key map[int]views.Source) (fields []extract.Field) {
	field := func(i int) extract.Field {
		if key[i] == "" {
			return c.field(c.at+"/columns/"+c.Columns[i].Name, i, c.sourceOf(i, key))
		}
		return c.field(at+"/key/"+c.Columns[i].Name, i, key[i])
	}
	for _, i := range s.columns {
		f := field(i)
		f.Key = true
		c.refuse(f.Path.IsZero() && f.Const == nil, at, "the key column %s cannot be NULL", f.Name)
		fields = append(fields, f)
	}
	if c.version >= 0 {
		fields = append(fields, field(c.version))
	}
	return fields
}

func (c *compiler) sourceOf(i int, key map[int]views.Source) views.Source {
	return cmp.Or(key[i], c.Columns[i].from, views.Source(c.Columns[i].Name))
}

func (c *compiler) field(at string, i int, source views.Source) extract.Field {
	column := c.Columns[i]
	f := extract.Field{Name: c.Name + "." + column.Name, Type: column.Type, HasDefault: column.hasDefault, Default: column.initial}
	if text, constant := source.Constant(); constant {
		f.Const = c.constant(at, column.Type, text)
	} else {
		f.Path = c.path(at, string(source))
	}
	return f
}

func (c *compiler) path(at, text string) extract.Path {
	path, err := extract.ParsePath(text)
	c.refuse(err != nil, at, "%v", err)
	return path
}

func (c *compiler) route(route extract.Route, a *action) {
	for _, name := range c.Topics {
		t := c.topics[name]
		if route.On != extract.Truncate || t.spec.Debezium {
			t.spec.Routes, t.actions = append(t.spec.Routes, route), append(t.actions, a)
		}
	}
}
