package catalog

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// The endings of the GraphQL types that are generated beside a scalar's, an object's or a view's own.
const (
	FilterSuffix      = "Filter"
	ArrayFilterSuffix = "ArrayFilter"
	ListFilterSuffix  = "ListFilter"
	OrderBySuffix     = "OrderBy"
	ConnectionSuffix  = "Connection"
	EdgeSuffix        = "Edge"
	AggregateSuffix   = "Aggregate"
	SumSuffix         = "AggregateSum"
	AvgSuffix         = "AggregateAvg"
	MinMaxSuffix      = "AggregateMinMax"
)

var (
	objectSuffixes = []string{"", FilterSuffix, ListFilterSuffix, OrderBySuffix}
	viewSuffixes   = append([]string{ConnectionSuffix, EdgeSuffix, AggregateSuffix, SumSuffix, AvgSuffix, MinMaxSuffix}, objectSuffixes...)

	scalarNames = []string{"String", "Boolean", "Int", "Float", "ID", "BigInt", "Decimal", "UUID", "Date", "Time", "DateTime", "Duration", "Bytes", "JSON"}
	fixedNames  = []string{"Query", "Mutation", "Subscription", "PageInfo", "SortDirection"}

	validName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_]*$`)
)

// NameError is a name that GraphQL cannot serve. Field is a dotted path of fields or a link's
// name, and is empty where the view's own name or type is at fault.
type NameError struct {
	View, Field, Message string
}

func (e *NameError) Error() string {
	if e.Field == "" {
		return fmt.Sprintf("view %s: %s", e.View, e.Message)
	}
	return fmt.Sprintf("view %s, field %s: %s", e.View, e.Field, e.Message)
}

// Check reports, as a *NameError, the first GraphQL name that is invalid, reserved or used twice.
// It needs no field types.
func (p Projection) Check() error {
	names := NewNamespace()
	for _, view := range p.Views {
		if err := names.Add(p.Name, view); err != nil {
			return err
		}
	}
	return nil
}

// Namespace holds the type names and root fields of one GraphQL schema.
type Namespace struct {
	types, roots owners
}

// owners maps each GraphQL name to words for what holds it.
type owners map[string]string

// NewNamespace holds only the names that every schema has.
func NewNamespace() *Namespace {
	n := &Namespace{types: owners{}, roots: owners{}}
	for _, name := range fixedNames {
		n.types[name] = "a built-in type"
	}
	for _, name := range scalarNames {
		for _, suffix := range []string{"", FilterSuffix, ArrayFilterSuffix} {
			n.types[name+suffix] = "a built-in type"
		}
	}
	return n
}

// Add takes all the names that a view needs, or none of them and returns a *NameError.
func (n *Namespace) Add(projection string, view View) error {
	c := claims{view: view.Name, owner: "view " + projection + "." + view.Name}
	c.object(n.types, "", view.Object, viewSuffixes, view.Key, view.Links)
	c.take(n.roots, "", ByKey(view.Type), "the by-key field of "+c.owner)
	c.take(n.roots, "", Camel(view.Name), "the list field of "+c.owner)
	if c.err == nil {
		return nil
	}
	for _, undo := range c.undo {
		undo()
	}
	return c.err
}

// claims are the names that one view has taken so far.
type claims struct {
	view, owner string
	undo        []func()
	err         *NameError
}

func (c *claims) fail(field, format string, args ...any) {
	if c.err == nil {
		c.err = &NameError{View: c.view, Field: field, Message: fmt.Sprintf(format, args...)}
	}
}

func (c *claims) take(names owners, field, name, owner string) {
	switch other, taken := names[name]; {
	case !validName.MatchString(name):
		c.fail(field, "%q is not a valid GraphQL name for %s; start with a letter and use only A-Z, a-z, 0-9 and _", name, owner)
	case taken:
		c.fail(field, "%s and %s are both %q in GraphQL; choose another name", other, owner, name)
	default:
		names[name] = owner
		c.undo = append(c.undo, func() { delete(names, name) })
	}
}

func (c *claims) object(types owners, path string, object Object, suffixes, key []string, links []Link) {
	owner := c.owner
	if path != "" {
		owner = "field " + path + " of " + owner
	}
	c.take(types, path, object.Type, "the type of "+owner)
	for _, suffix := range suffixes {
		if suffix != "" {
			c.take(types, path, object.Type+suffix, "a type generated for "+owner)
		}
	}

	fields := owners{"and": "the filter operator and", "or": "the filter operator or", "not": "the filter operator not"}
	for _, field := range object.Fields {
		// A hidden key field is still an argument of the by-key field.
		if field.Hidden && !slices.Contains(key, field.Name) {
			continue
		}
		at := strings.TrimPrefix(path+"."+field.Name, ".")
		c.take(fields, at, Camel(field.Name), "field "+field.Name)
		if field.Object != nil {
			c.object(types, at, *field.Object, objectSuffixes, nil, nil)
		}
	}
	for _, link := range links {
		c.take(fields, link.Name, Camel(link.Name), "link "+link.Name)
	}
	if !slices.ContainsFunc(object.Fields, func(f Field) bool { return !f.Hidden }) {
		c.fail(path, "type %s needs a field that is not hidden", object.Type)
	}
}
