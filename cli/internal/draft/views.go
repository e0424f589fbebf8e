package draft

import (
	"slices"
	"strconv"
	"strings"

	"github.com/viewfold/viewfold/internal/catalog"
	"github.com/viewfold/viewfold/internal/cell"
)

// mostJoins, with mostFields, keeps a view below its limit of fields.
const mostJoins = 8

// suggestJoins looks for columns that are named after another topic's key. A left join adds a
// field and changes no other, so a wrong guess does no harm.
func (d *draft) suggestJoins() {
	for _, parent := range d.Tables {
		aliases := names{}
		for _, t := range slices.Concat(d.Tables, parent.Children) {
			aliases.take(t.Name, longestTable)
		}
		for _, t := range append([]*table{parent}, parent.Children...) {
			for _, other := range d.Tables {
				by, shows := t.referenceTo(other), other.label()
				if other != parent && by != "" && shows != "" && len(t.Joins) < mostJoins {
					alias := aliases.take(singular(other.Name), longestTable)
					t.Joins = append(t.Joins, join{Alias: alias, Table: other, By: by, Shows: shows, Field: t.names.take(alias+"_"+shows, longestColumn)})
				}
			}
		}
	}
}

// referenceTo returns the column that seems to hold the key of another table, if there is one.
func (t *table) referenceTo(other *table) string {
	key := other.Key[0]
	for _, c := range t.Columns {
		named := c.Name == singular(other.Name)+"_"+key.Name || c.Name == key.Name && c.Name != "id" && c.Name != "key"
		if len(other.Key) == 1 && named && c.Type == key.Type {
			return c.Name
		}
	}
	return ""
}

// label returns the text column that best stands for a row, if there is one.
func (t *table) label() string {
	texts := slices.DeleteFunc(slices.Clone(t.Columns[len(t.Key):]), func(c column) bool { return c.Type != cell.Text })
	for _, ending := range []string{"name", "title", ""} {
		if i := slices.IndexFunc(texts, func(c column) bool { return strings.HasSuffix(c.Name, ending) }); i >= 0 {
			return texts[i].Name
		}
	}
	return ""
}

// nameViews picks names that GraphQL can serve side by side.
func (d *draft) nameViews() {
	taken := catalog.NewNamespace()
	for _, parent := range d.Tables {
		for _, t := range append([]*table{parent}, parent.Children...) {
			view, typ := t.Name, pascal(singular(t.Name))
			if catalog.ByKey(typ) == catalog.Camel(view) {
				view = "all_" + view
			}
			t.View, t.Type = view, typ
			for n := 1; ; n++ {
				object := catalog.Object{Type: t.Type, Fields: []catalog.Field{{Name: "id"}}}
				if taken.Add(d.Name, catalog.View{Name: t.View, Object: object}) == nil {
					break
				}
				t.View, t.Type = view+strconv.Itoa(n), typ+strconv.Itoa(n)
			}
		}
	}
}
