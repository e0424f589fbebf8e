// Package model turns the catalogs of the live projections into one GraphQL schema.
package model

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/graphql-go/graphql"
	"github.com/vektah/gqlparser/v2"
	"github.com/vektah/gqlparser/v2/ast"

	"github.com/viewfold/viewfold/internal/catalog"
	"github.com/viewfold/viewfold/query/internal/scalar"
)

// Projection is the live version of a projection.
type Projection struct {
	catalog.Projection
	// Version is also the version's consumer id.
	Version  int32
	Revision int64
}

// Schema is what is served at one moment. It never changes; a swap makes a new one.
type Schema struct {
	Projections []*Projection
	Views       []*View
	// LeftOut says why views and links of the catalogs are not served.
	LeftOut []error
	// AST is what queries are validated against.
	AST *ast.Schema
	// Types is the same schema in graphql-go's type system, which answers introspection.
	Types func() (graphql.Schema, error)
}

// View is a view that is served.
type View struct {
	Object
	Projection *Projection
	// Name is PROJECTION.VIEW.
	Name string
	// ByKey and List name its root fields.
	ByKey, List string
	Table       string
	Key         []*Field
	Search      []string
	Access      *catalog.Access
}

// Object is a row of a view, or an object nested in one.
type Object struct {
	Type, Description string
	// Stored holds every stored field, hidden or not, in the order of a composite's attributes.
	Stored []*Field
	// Fields holds what clients see, links included.
	Fields []*Field
}

// Field has exactly one of Scalar, Object and Link.
type Field struct {
	// Name is the name in GraphQL, and Column the unquoted one in SQL.
	Name, Column, Description string
	Scalar                    *scalar.Type
	Object                    *Object
	Link                      *Link
	// List marks an array, a list of objects or a link to many.
	List, NotNull, Hidden bool
}

// Link leads to the rows of Target whose There fields equal this row's Here fields.
type Link struct {
	Target      *View
	Here, There []*Field
}

// New builds the schema. Where names collide, the projection that comes first keeps them.
func New(projections []*Projection) (*Schema, error) {
	s := &Schema{Projections: projections}
	names := catalog.NewNamespace()
	served := map[[2]string]*View{}
	links := map[*View][]catalog.Link{}
	for _, p := range projections {
		for _, stored := range p.Views {
			view, err := newView(p, stored)
			if err == nil {
				err = names.Add(p.Name, stored)
			}
			if err != nil {
				s.LeftOut = append(s.LeftOut, fmt.Errorf("view %s.%s is not served: %w", p.Name, stored.Name, err))
				continue
			}
			s.Views = append(s.Views, view)
			served[[2]string{p.Name, stored.Name}], links[view] = view, stored.Links
		}
	}
	for _, view := range s.Views {
		for _, link := range links[view] {
			if err := view.addLink(link, served[[2]string{link.Projection, link.View}]); err != nil {
				s.LeftOut = append(s.LeftOut, fmt.Errorf("link %s of type %s is not served: %w", link.Name, view.Type, err))
			}
		}
	}

	var err error
	if s.AST, err = gqlparser.LoadSchema(&ast.Source{Input: s.SDL()}); err != nil {
		return nil, fmt.Errorf("build the GraphQL schema: %w", err)
	}
	// gqlparser declares @defer for every schema, and this one does not honour it.
	delete(s.AST.Directives, "defer")
	s.Types = sync.OnceValues(func() (graphql.Schema, error) { return TypeSystem(s.AST) })
	return s, nil
}

func newView(p *Projection, stored catalog.View) (*View, error) {
	object, err := newObject(stored.Object)
	if err != nil {
		return nil, err
	}
	view := &View{
		Object: *object, Projection: p, ByKey: catalog.ByKey(stored.Type), List: catalog.Camel(stored.Name),
		Name: p.Name + "." + stored.Name, Table: stored.Table, Search: stored.Search, Access: stored.Access,
	}
	for _, name := range stored.Key {
		field := view.Column(name)
		if field == nil || field.Scalar == nil {
			return nil, fmt.Errorf("its key %s is not a scalar field", name)
		}
		view.Key = append(view.Key, field)
	}
	return view, nil
}

func newObject(stored catalog.Object) (*Object, error) {
	object := &Object{Type: stored.Type, Description: stored.Description}
	for _, f := range stored.Fields {
		field := &Field{Name: catalog.Camel(f.Name), Column: f.Name, Description: f.Description, NotNull: f.NotNull, Hidden: f.Hidden}
		if f.Object != nil {
			var err error
			if field.Object, err = newObject(*f.Object); err != nil {
				return nil, err
			}
			field.List = f.List
		} else {
			element, isArray := strings.CutSuffix(f.Type, "[]")
			if field.Scalar, field.List = scalar.Of(element), isArray; field.Scalar == nil {
				return nil, fmt.Errorf("field %s has the type %q, which this release does not know", f.Name, f.Type)
			}
		}
		object.Stored = append(object.Stored, field)
		if !f.Hidden {
			object.Fields = append(object.Fields, field)
		}
	}
	return object, nil
}

func (v *View) addLink(stored catalog.Link, target *View) error {
	if target == nil {
		return fmt.Errorf("its target %s.%s is not live", stored.Projection, stored.View)
	}
	link := &Link{Target: target}
	for _, name := range slices.Sorted(maps.Keys(stored.Match)) {
		here, there := v.Column(stored.Match[name]), target.Column(name)
		if here == nil || there == nil || !canEqual(here, there) {
			return fmt.Errorf("%s and the target's %s are not two fields of like type", stored.Match[name], name)
		}
		link.Here, link.There = append(link.Here, here), append(link.There, there)
	}
	many := slices.ContainsFunc(target.Key, func(key *Field) bool { return !slices.Contains(link.There, key) })
	v.Fields = append(v.Fields, &Field{Name: catalog.Camel(stored.Name), Description: stored.Description, Link: link, List: many})
	return nil
}

func canEqual(a, b *Field) bool {
	if a.Scalar == nil || b.Scalar == nil || a.List != b.List {
		return false
	}
	number := func(f *Field) bool { return !f.List && f.Scalar.Sum != "" && f.Scalar.Kind != scalar.Duration }
	return a.Scalar == b.Scalar || number(a) && number(b)
}

// Field finds a visible field by its GraphQL name, or returns nil.
func (o *Object) Field(name string) *Field {
	return find(o.Fields, func(f *Field) bool { return f.Name == name })
}

// Column finds a stored field by its name in the definition, or returns nil.
func (o *Object) Column(name string) *Field {
	return find(o.Stored, func(f *Field) bool { return f.Column == name })
}

// Root finds the view that a root field reads.
func (s *Schema) Root(field string) *View {
	return find(s.Views, func(v *View) bool { return v.ByKey == field || v.List == field })
}

// Entity finds the federation entity with a type name, or returns nil.
func (s *Schema) Entity(typeName string) *View {
	return find(s.Views, func(v *View) bool { return v.Type == typeName && v.isEntity() })
}

// Public tells whether a caller with no credentials may read the view.
func (v *View) Public() bool { return v.Access != nil && v.Access.Public }

// isEntity tells whether a gateway can select the view's key and send it back.
func (v *View) isEntity() bool {
	return len(v.Key) > 0 && !slices.ContainsFunc(v.Key, func(f *Field) bool { return f.Hidden || f.List })
}

func find[T any](items []*T, match func(*T) bool) *T {
	if i := slices.IndexFunc(items, match); i >= 0 {
		return items[i]
	}
	return nil
}

// OID is the PostgreSQL type of a scalar or an array of scalars, and 0 for other fields.
func (f *Field) OID() uint32 {
	switch {
	case f.Scalar == nil:
		return 0
	case f.List:
		return f.Scalar.ArrayOID
	}
	return f.Scalar.OID
}

// Sortable tells whether orderBy may name the field.
func (f *Field) Sortable() bool {
	switch {
	case f.List || f.Link != nil:
		return false
	case f.Object != nil:
		return slices.ContainsFunc(f.Object.Fields, (*Field).Sortable)
	}
	return f.Scalar.Kind != scalar.JSON
}

// Aggregate is the type of sum, avg, min or max over the field, or nil where it has none.
func (f *Field) Aggregate(function string) *scalar.Type {
	switch {
	case f.Scalar == nil || f.List:
		return nil
	case function == "sum":
		return scalar.Of(f.Scalar.Sum)
	case function == "avg":
		return scalar.Of(f.Scalar.Avg)
	case f.Scalar.MinMax:
		return f.Scalar
	}
	return nil
}
