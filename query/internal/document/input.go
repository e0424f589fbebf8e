package document

import (
	"encoding/json"

	"github.com/vektah/gqlparser/v2/ast"
)

// Variables are a request's variables as decoded from JSON, with numbers as json.Number.
type Variables map[string]any

// Input is an argument, or a part of one. A plan may depend on what Shape covers of Value. It must
// fetch the rest with Get, since it also serves later requests.
type Input struct {
	// Value belongs to the request that is being planned. It is nil for null and for what is absent.
	Value any
	// Get finds the value in any request of the same shape. It is nil for a constant.
	Get func(Variables) any

	literal   *ast.Value
	variables Variables
}

// Argument gives the named argument of a field or directive.
func (v Variables) Argument(arguments ast.ArgumentList, name string) Input {
	if argument := arguments.ForName(name); argument != nil {
		return v.input(argument.Value)
	}
	return Input{}
}

func (v Variables) input(literal *ast.Value) Input {
	in := Input{Value: v.evaluate(literal), literal: literal, variables: v}
	eachVariable(literal, func(string) { in.Get = func(later Variables) any { return later.evaluate(literal) } })
	return in
}

// evaluate keeps every digit of a number, and leaves out fields whose variable was not supplied.
func (v Variables) evaluate(literal *ast.Value) any {
	switch literal.Kind {
	case ast.Variable:
		return v[literal.Raw]
	case ast.IntValue, ast.FloatValue:
		return json.Number(literal.Raw)
	case ast.BooleanValue:
		return literal.Raw == "true"
	case ast.NullValue:
		return nil
	case ast.ListValue:
		items := make([]any, len(literal.Children))
		for i, child := range literal.Children {
			items[i] = v.evaluate(child.Value)
		}
		return items
	case ast.ObjectValue:
		fields := map[string]any{}
		for _, child := range literal.Children {
			if _, supplied := v[child.Value.Raw]; supplied || child.Value.Kind != ast.Variable {
				fields[child.Name] = v.evaluate(child.Value)
			}
		}
		return fields
	default:
		return literal.Raw
	}
}

// Field gives a field of an input object, and whether it is present. A null is present.
func (in Input) Field(name string) (Input, bool) {
	if _, ok := Object(in.Value)[name]; !ok {
		return Input{}, false
	}
	if in.literal != nil && in.literal.Kind == ast.ObjectValue {
		return in.variables.input(in.literal.Children.ForName(name)), true
	}
	return in.Map(func(value any) any { return Object(value)[name] }), true
}

// Items gives the items of a list of input objects.
func (in Input) Items() []Input {
	if _, isList := in.Value.([]any); !isList && in.Value != nil {
		return []Input{in}
	}
	items := make([]Input, len(List(in.Value)))
	for i := range items {
		if in.literal != nil && in.literal.Kind == ast.ListValue {
			items[i] = in.variables.input(in.literal.Children[i].Value)
		} else {
			items[i] = in.Map(func(value any) any { return List(value)[i] })
		}
	}
	return items
}

// Map derives an input from this one.
func (in Input) Map(derive func(any) any) Input {
	result := Input{Value: derive(in.Value)}
	if get := in.Get; get != nil {
		result.Get = func(v Variables) any { return derive(get(v)) }
	}
	return result
}

// Source gives the value for any request of the same shape, and keeps no request alive.
func (in Input) Source() func(Variables) any {
	if in.Get != nil {
		return in.Get
	}
	constant := in.Value
	return func(Variables) any { return constant }
}

// Object gives the fields of a value, or nil if it is no object.
func Object(value any) map[string]any {
	fields, _ := value.(map[string]any)
	return fields
}

// List gives the items of a value. As the specification says, a single value is a list of one.
func List(value any) []any {
	if items, ok := value.([]any); ok || value == nil {
		return items
	}
	return []any{value}
}

// Typename gives the type of a federation representation.
func Typename(representation any) string {
	name, _ := Object(representation)["__typename"].(string)
	return name
}
