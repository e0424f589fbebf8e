package draft

import (
	"slices"

	"github.com/viewfold/viewfold/internal/cell"
	"github.com/viewfold/viewfold/internal/extract"
)

// mostFields leaves a view room, below its limit, for what users add.
const mostFields = 200

func newTable(from *topic, tableNames names) *table {
	t := &table{Name: tableNames.take(tableName(from.Name), longestTable), Topic: from, names: columnNames()}
	key, reason := from.chooseKey(t.Name)
	t.KeyReason = reason
	for _, c := range key {
		t.addKey(c.Name, c.Path, c.Type)
	}
	b := &builder{tableNames: tableNames, columns: map[field]column{}, children: map[field]*table{}}
	var marks string
	if len(from.Records) > 1 {
		marks = t.add("last_event", "", cell.Text).Name
	}
	for _, record := range from.Records {
		if marks != "" {
			t.Events = append(t.Events, event{Name: record.Name, Marks: marks})
		}
		b.fill(t, slices.DeleteFunc(slices.Clone(record.Columns), func(c extract.Column) bool {
			return slices.ContainsFunc(key, func(k extract.Column) bool { return k.Path == c.Path })
		}))
	}
	return t
}

func (t *table) add(name, from string, typ cell.Type) column {
	t.Columns = append(t.Columns, column{Name: t.names.take(name, longestColumn), From: from, Type: typ})
	return t.Columns[len(t.Columns)-1]
}

func (t *table) addKey(name, from string, typ cell.Type) {
	t.Key = append(t.Key, t.add(name, from, typ))
}

// A field is what several types of event must agree in, to share a column or a child table.
type field struct {
	table *table
	name  string
	typ   cell.Type
}

type builder struct {
	tableNames names
	columns    map[field]column
	children   map[field]*table
}

// fill gives a table the fields of one record. In a table with events, they belong to the last event.
func (b *builder) fill(t *table, fields []extract.Column) {
	for _, f := range fields {
		id := field{t, f.Name, f.Type}
		c, known := b.columns[id]
		switch {
		case !known && b.children[id] == nil && len(t.Columns)+len(t.Children) >= mostFields:
			t.LeftOut++
		case len(f.Items) > 0:
			b.fill(b.child(id, f.Path), f.Items)
		case t.Events == nil:
			t.add(f.Name, f.Path, f.Type)
		default:
			if !known {
				c = t.add(f.Name, "", f.Type)
				b.columns[id] = c
			}
			e := &t.Events[len(t.Events)-1]
			e.Set = append(e.Set, column{Name: c.Name, From: f.Path})
		}
	}
}

// child returns the table of an array's elements, ready for their fields.
func (b *builder) child(id field, path string) *table {
	parent, t := id.table, b.children[id]
	if t == nil {
		t = &table{
			Name: b.tableNames.take(singular(parent.Name)+"_"+id.name, longestTable), Topic: parent.Topic, names: columnNames(),
			Field: parent.names.take(id.name, longestColumn), KeyReason: "the key of " + parent.Name + ", and the place in the array",
		}
		for _, k := range parent.Key {
			if k.Name == "id" { // the elements may have an id of their own
				k.Name = singular(parent.Name) + "_id"
			}
			t.addKey(k.Name, k.From, k.Type)
		}
		t.addKey("position", "$index", cell.Integer)
		parent.Children, b.children[id] = append(parent.Children, t), t
	}
	if parent.Events == nil {
		t.Each = path
	} else {
		t.Events = append(t.Events, event{Name: parent.Events[len(parent.Events)-1].Name, Each: path})
	}
	return t
}
