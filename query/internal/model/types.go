package model

import (
	"strings"

	"github.com/graphql-go/graphql"
	literal "github.com/graphql-go/graphql/language/ast"
	"github.com/vektah/gqlparser/v2/ast"
)

// TypeSystem builds a schema in graphql-go's type system. Its fields have no resolvers, and its
// custom scalars pass values through.
func TypeSystem(schema *ast.Schema) (graphql.Schema, error) {
	types := typeMap{"String": graphql.String, "Boolean": graphql.Boolean, "Int": graphql.Int, "Float": graphql.Float}
	var config graphql.SchemaConfig
	for name, def := range schema.Types {
		if !def.BuiltIn {
			types[name] = types.define(def)
			config.Types = append(config.Types, types[name])
		}
	}
	config.Query, _ = types["Query"].(*graphql.Object)
	config.Subscription, _ = types["Subscription"].(*graphql.Object)
	return graphql.NewSchema(config)
}

type typeMap map[string]graphql.Type

func (m typeMap) of(t *ast.Type) graphql.Type {
	result := m[t.NamedType]
	if t.Elem != nil {
		result = graphql.NewList(m.of(t.Elem))
	}
	if t.NonNull {
		return graphql.NewNonNull(result)
	}
	return result
}

// define refers to other types only inside thunks, which run once all are in the map.
func (m typeMap) define(def *ast.Definition) graphql.Type {
	switch def.Kind {
	case ast.Object:
		return graphql.NewObject(graphql.ObjectConfig{Name: def.Name, Description: def.Description,
			Fields: graphql.FieldsThunk(func() graphql.Fields { return m.fields(def) })})
	case ast.InputObject:
		return graphql.NewInputObject(graphql.InputObjectConfig{Name: def.Name, Description: def.Description,
			Fields: graphql.InputObjectConfigFieldMapThunk(func() graphql.InputObjectConfigFieldMap {
				fields := graphql.InputObjectConfigFieldMap{}
				for _, field := range def.Fields {
					fields[field.Name] = &graphql.InputObjectFieldConfig{Type: m.of(field.Type)}
				}
				return fields
			})})
	case ast.Enum:
		values := graphql.EnumValueConfigMap{}
		for _, value := range def.EnumValues {
			values[value.Name] = &graphql.EnumValueConfig{Value: value.Name}
		}
		return graphql.NewEnum(graphql.EnumConfig{Name: def.Name, Description: def.Description, Values: values})
	case ast.Union:
		return graphql.NewUnion(graphql.UnionConfig{Name: def.Name,
			ResolveType: func(graphql.ResolveTypeParams) *graphql.Object { return nil },
			Types: graphql.UnionTypesThunk(func() (members []*graphql.Object) {
				for _, name := range def.Types {
					member, _ := m[name].(*graphql.Object)
					members = append(members, member)
				}
				return members
			})})
	default:
		same := func(v any) any { return v }
		return graphql.NewScalar(graphql.ScalarConfig{Name: def.Name, Description: def.Description,
			Serialize: same, ParseValue: same, ParseLiteral: literal.Value.GetValue})
	}
}

func (m typeMap) fields(def *ast.Definition) graphql.Fields {
	fields := graphql.Fields{}
	for _, field := range def.Fields {
		if strings.HasPrefix(field.Name, "__") {
			continue
		}
		arguments := graphql.FieldConfigArgument{}
		for _, argument := range field.Arguments {
			arguments[argument.Name] = &graphql.ArgumentConfig{Type: m.of(argument.Type)}
		}
		fields[field.Name] = &graphql.Field{Type: m.of(field.Type), Description: field.Description, Args: arguments}
	}
	return fields
}
