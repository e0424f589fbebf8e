package document

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/vektah/gqlparser/v2/ast"

	"github.com/viewfold/viewfold/internal/nearmiss"
	"github.com/viewfold/viewfold/query/internal/cursor"
	"github.com/viewfold/viewfold/query/internal/fault"
	"github.com/viewfold/viewfold/query/internal/scalar"
)

// Shape checks the variables against their types, fills in their defaults, and describes all that
// SQL text may depend on: which fields are present or null, the length of lists of objects,
// booleans, enums, page sizes, and the order and the nulls of cursors. Requests of one shape share
// a plan.
func (d *Document) Shape(variables Variables) (string, error) {
	s := shaper{Document: d, shape: make([]byte, 0, 64)}
	for _, definition := range d.Operation.VariableDefinitions {
		name := definition.Variable
		value, supplied := variables[name]
		if !supplied && definition.DefaultValue != nil {
			value, supplied = variables.evaluate(definition.DefaultValue), true
			variables[name] = value
		}
		if !supplied && !definition.Type.NonNull {
			s.shape = append(s.shape, '-')
			continue
		}
		if err := s.value(definition.Type, value, 0); err != nil {
			err.Message = "variable $" + name + err.Message
			err.Locations = []fault.Location{{Line: definition.Position.Line, Column: definition.Position.Column}}
			return "", err
		}
		s.role(d.roles[name], value)
	}
	return string(s.shape), nil
}

// A shaper's errors start with the path to the value at fault.
type shaper struct {
	*Document
	shape   []byte
	objects int
}

func (s *shaper) role(r role, value any) {
	if r&asWhole != 0 {
		s.shape = strconv.AppendQuote(s.shape, encode(value))
	}
	if r&asCursor != 0 && value != nil {
		c := cursor.Parse(value)
		s.shape = strconv.AppendQuote(s.shape, c.Order)
		for _, v := range c.Values {
			s.shape = strconv.AppendBool(s.shape, v == nil)
		}
	}
}

func (s *shaper) value(t *ast.Type, value any, depth int) *fault.Error {
	switch {
	case value == nil && t.NonNull:
		return fault.New(fault.BadInput, ": a value of type %s is required", t)
	case value == nil:
		s.shape = append(s.shape, '0')
		return nil
	case t.Elem != nil:
		return s.list(t, List(value), depth)
	}
	switch definition := s.schema.Types[t.NamedType]; definition.Kind {
	case ast.InputObject:
		return s.object(definition, value, depth+1)
	case ast.Enum:
		name, _ := value.(string)
		if definition.EnumValues.ForName(name) == nil {
			return Expected("a value of "+definition.Name, value)
		}
		s.shape = strconv.AppendQuote(s.shape, name)
		return nil
	default:
		return s.scalar(definition.Name, value)
	}
}

func (s *shaper) scalar(typeName string, value any) *fault.Error {
	kind := scalar.Named(typeName)
	if kind == nil {
		s.shape = strconv.AppendQuote(s.shape, Typename(value))
		return nil
	}
	if _, ok := kind.Parse(value); !ok {
		return Expected(kind.Wants, value)
	}
	s.shape = strconv.AppendBool(s.shape, value == true)
	return nil
}

// list leaves the length of a list of scalars out of the shape, since that is one parameter.
func (s *shaper) list(t *ast.Type, items []any, depth int) *fault.Error {
	s.shape = append(s.shape, '[')
	start, typenames := len(s.shape), map[string]bool{}
	for i, item := range items {
		if err := s.value(t.Elem, item, depth); err != nil {
			err.Message = fmt.Sprintf("[%d]%s", i, err.Message)
			return err
		}
		if s.schema.Types[t.Name()].Kind == ast.Scalar {
			s.shape = s.shape[:start]
		}
		if t.Name() == "_Any" {
			typenames[Typename(item)] = true
		}
	}
	for _, name := range slices.Sorted(maps.Keys(typenames)) {
		s.shape = strconv.AppendQuote(s.shape, name)
	}
	s.shape = append(s.shape, ']')
	return nil
}

func (s *shaper) object(definition *ast.Definition, value any, depth int) *fault.Error {
	fields := Object(value)
	switch s.objects++; {
	case fields == nil:
		return Expected("an object of type "+definition.Name, value)
	case depth > s.Limits.Depth:
		return fault.New(fault.Limit, ": it is nested more than %d deep", s.Limits.Depth)
	case s.objects > s.Limits.Tokens:
		return fault.New(fault.Limit, ": the variables hold more than %d objects; use `in` in place of a long `or`", s.Limits.Tokens)
	}
	s.shape = append(s.shape, '{')
	known := 0
	for i, field := range definition.Fields {
		value, present := fields[field.Name]
		if !present {
			continue
		}
		known++
		s.shape = append(strconv.AppendInt(append(s.shape, ','), int64(i), 10), ':')
		if err := s.value(field.Type, value, depth); err != nil {
			err.Message = "." + field.Name + err.Message
			return err
		}
	}
	s.shape = append(s.shape, '}')
	if known < len(fields) {
		return unknownField(definition, fields)
	}
	return nil
}

func unknownField(definition *ast.Definition, fields map[string]any) *fault.Error {
	var names []string
	for _, field := range definition.Fields {
		names = append(names, field.Name)
	}
	unknown := slices.DeleteFunc(slices.Sorted(maps.Keys(fields)), func(name string) bool { return slices.Contains(names, name) })
	name := fault.Clip(unknown[0])
	return fault.New(fault.BadInput, ": %s has no field %q%s", definition.Name, name, nearmiss.Hint(name, names))
}

// Expected is the error for a value of the wrong form. The caller puts the value's place before it.
func Expected(wants string, value any) *fault.Error {
	return fault.New(fault.BadInput, ": expected %s, got %s", wants, fault.Clip(encode(value)))
}

func encode(value any) string {
	text, _ := json.Marshal(value) // it came from JSON
	return string(text)
}
