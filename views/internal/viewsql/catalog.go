package viewsql

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/viewfold/viewfold/internal/catalog"
	"github.com/viewfold/viewfold/internal/nearmiss"
	"github.com/viewfold/viewfold/views"
)

// describeViews checks what the query API is told of the views, and writes it down.
func (c *compiler) describeViews() {
	c.Catalog.Name = c.projection.Name
	for _, name := range c.projection.TopicNames() {
		ids := slices.ContainsFunc(c.projection.Topics, func(t views.Topic) bool { return t.Name == name && t.EventID != "" })
		c.Catalog.Topics = append(c.Catalog.Topics, catalog.Topic{Name: name, EventIDs: ids})
	}
	for i, def := range c.projection.Views {
		v, at := c.All[i], "views/"+def.Name
		view := catalog.View{
			Name: v.Name, Table: v.sql, Object: describeObject(def.Type, def.Description, v.fields),
			Links: each(def.Links, func(l views.Link) catalog.Link { return c.link(at+"/links/"+l.Name, v, l) }), Access: c.access(at+"/access", v, def),
		}
		for _, k := range v.key {
			view.Key, view.Fields[k].NotNull = append(view.Key, v.fields[k].def.Name), !v.nullable
		}
		for _, name := range def.Search {
			f := c.fieldOf(at+"/search", v, name)
			c.refuse(f.typ.name != "text", at+"/search", "only text can be searched; make a hidden field that turns %s into text", name)
			view.Search = append(view.Search, f.def.Name)
		}
		c.declaredIndexes(at, v, def, view.Search)
		c.Catalog.Views = append(c.Catalog.Views, view)
	}
	if bad, found := errors.AsType[*catalog.NameError](c.Catalog.Check()); found {
		at := "views/" + bad.View
		if bad.Field != "" {
			at += "/fields/" + strings.ReplaceAll(bad.Field, ".", "/fields/")
		}
		c.fail(at, "%s", bad.Message)
	}
}

func describeObject(typeName, description string, fields []*field) catalog.Object {
	return catalog.Object{Type: typeName, Description: description, Fields: each(fields, func(f *field) catalog.Field {
		described := catalog.Field{Name: f.def.Name, Description: f.def.Description, Hidden: f.def.Hidden}
		if f.object == nil {
			described.Type = f.typ.name
		} else {
			described.Object = new(describeObject(f.def.Type, "", f.object.fields))
			described.List, described.NotNull = f.object.list, f.object.list
		}
		return described
	})}
}

func (c *compiler) fieldOf(at string, v *View, name string) *field {
	if f := findField(v.fields, name); f != nil {
		return f
	}
	c.fail(at, "view %s has no field %q%s", v.Name, name, nearmiss.Hint(name, each(v.fields, func(f *field) string { return f.def.Name })))
	return v.fields[0]
}

func (c *compiler) link(at string, v *View, def views.Link) catalog.Link {
	link := catalog.Link{Name: def.Name, Description: def.Description, Projection: c.projection.Name, View: def.View, Match: map[string]string{}}
	if projection, view, found := strings.Cut(def.View, "."); found {
		link.Projection, link.View = projection, view
	}
	var target *View
	if link.Projection == c.projection.Name {
		i := slices.IndexFunc(c.All, func(v *View) bool { return strings.EqualFold(v.Name, link.View) })
		if i < 0 {
			c.fail(at+"/view", "there is no view %q%s", link.View, nearmiss.Hint(link.View, each(c.All, func(v *View) string { return v.Name })))
			return link
		}
		target, link.View = c.All[i], c.All[i].Name
	}
	for _, theirs := range slices.Sorted(maps.Keys(def.Match)) {
		at := at + "/match/" + theirs
		ours := c.fieldOf(at, v, strings.TrimPrefix(def.Match[theirs], v.Name+"."))
		c.refuse(!ours.typ.isScalar(), at, "a link cannot match on %s, which is no single value", ours.def.Name)
		if target != nil {
			other := c.fieldOf(at, target, theirs)
			c.describe(at, other.sql[probe]+" = "+ours.sql[probe])
			theirs = other.def.Name
		}
		link.Match[theirs] = ours.def.Name
	}
	return link
}

func (c *compiler) access(at string, v *View, def views.View) *catalog.Access {
	if !def.Public && len(def.Access) == 0 {
		return nil
	}
	return &catalog.Access{Public: def.Public, Alternatives: each(def.Access, func(rule views.Rule) (tests []catalog.Test) {
		for _, name := range slices.Sorted(maps.Keys(rule.Fields)) {
			f := c.fieldOf(at, v, name)
			c.refuse(f.object != nil || strings.HasPrefix(f.typ.name, "jsonb"), at, "a claim cannot be compared with %s, which is no value or array of values", name)
			tests = append(tests, catalog.Test{Claim: rule.Fields[name], Field: f.def.Name})
		}
		for _, claim := range slices.Sorted(maps.Keys(rule.Claims)) {
			tests = append(tests, catalog.Test{Claim: claim, Value: rule.Claims[claim]})
		}
		c.refuse(slices.ContainsFunc(tests, func(t catalog.Test) bool { return t.Claim == "" }), at, "a claim needs a name")
		return tests
	})}
}
