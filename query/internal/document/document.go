// Package document parses and validates a query's text, and checks a request's variables against it.
package document

import (
	"errors"
	"strconv"
	"strings"

	"github.com/vektah/gqlparser/v2/ast"
	"github.com/vektah/gqlparser/v2/gqlerror"
	"github.com/vektah/gqlparser/v2/lexer"
	"github.com/vektah/gqlparser/v2/parser"
	"github.com/vektah/gqlparser/v2/validator"
	"github.com/vektah/gqlparser/v2/validator/core"
	"github.com/vektah/gqlparser/v2/validator/rules"

	"github.com/viewfold/viewfold/internal/nearmiss"
	"github.com/viewfold/viewfold/query/internal/fault"
)

const (
	mostErrors  = 10
	longestName = 256
)

// Limits are documented on query.Limits.
type Limits struct {
	Tokens, Depth, Aliases, Rows, ResponseBytes int
}

// Document is one valid operation. It is safe to share.
type Document struct {
	Operation *ast.OperationDefinition
	Limits    Limits

	schema *ast.Schema
	roles  map[string]role
}

// A role says how much of a variable's value a plan depends on, beyond its structure.
type role uint8

const (
	asWhole role = 1 << iota
	asCursor
)

// Parse validates the text and picks the named operation, or the only one.
func Parse(schema *ast.Schema, text, operation string, limits Limits) (*Document, error) {
	source := &ast.Source{Input: text}
	if err := checkTokens(source, limits.Tokens); err != nil {
		return nil, err
	}
	parsed, err := parser.ParseQuery(source)
	if err != nil {
		return nil, convert(fault.Parse, err)
	}
	if !affordable(parsed, visitsPerToken*limits.Tokens) {
		return nil, fault.New(fault.Limit, "the query's operations and fragments refer to each other too often; send only those that the request needs")
	}
	if errs := validator.ValidateWithRules(schema, parsed, validation); len(errs) > 0 {
		first := convert(fault.Validation, errs[0])
		for _, err := range errs[1:min(len(errs), mostErrors)] {
			first.More = append(first.More, convert(fault.Validation, err))
		}
		return nil, first
	}
	d := &Document{Operation: parsed.Operations.ForName(operation), Limits: limits, schema: schema, roles: map[string]role{}}
	if d.Operation == nil {
		return nil, noOperation(parsed, operation)
	}
	d.findRoles(d.Operation.SelectionSet)
	for _, fragment := range parsed.Fragments {
		d.findRoles(fragment.SelectionSet)
	}
	return d, nil
}

// validation has the specification's rules, with one leniency: an Int variable may stand where a
// BigInt or a Decimal is wanted, so that widening a column breaks no client's query.
var validation = func() *rules.Rules {
	all := rules.NewDefaultRules()
	// Rules run in the order of their names, and this one must precede those for values and variables.
	all.AddRule("IntWidens", func(events *core.Events, _ core.AddErrFunc) {
		events.OnValue(func(_ *core.Walker, value *ast.Value) {
			if value.Kind == ast.Variable && value.ExpectedType != nil && value.VariableDefinition != nil && value.VariableDefinition.Type.Name() == "Int" {
				value.ExpectedType = narrowed(*value.ExpectedType)
			}
			// gqlparser refuses a whole number past 64 bits, even for a Decimal.
			if _, err := strconv.ParseInt(value.Raw, 10, 64); err != nil && value.Kind == ast.IntValue {
				value.Kind = ast.FloatValue
			}
		})
	})
	return all
}()

func narrowed(t ast.Type) *ast.Type {
	if t.Elem != nil {
		t.Elem = narrowed(*t.Elem)
	} else if t.NamedType == "BigInt" || t.NamedType == "Decimal" {
		t.NamedType = "Int"
	}
	return &t
}

// checkTokens runs before the parser, which recurses, and the search for near misses of a name.
// It leaves a token that is malformed to the parser.
func checkTokens(source *ast.Source, limit int) error {
	tokens := lexer.New(source)
	for range limit + 1 {
		token, malformed := tokens.ReadToken()
		switch {
		case malformed != nil, token.Kind == lexer.EOF:
			return nil
		case token.Kind == lexer.Name && len(token.Value) > longestName:
			return fault.New(fault.Limit, "the name %s is longer than %d characters", fault.Clip(token.Value), longestName)
		}
	}
	return fault.New(fault.Limit, "the query has more than %d tokens; pass long lists as variables", limit)
}

func convert(code fault.Code, err error) *fault.Error {
	var located *gqlerror.Error
	if !errors.As(err, &located) {
		return fault.New(code, "%v", err)
	}
	result := fault.New(code, "%s", located.Message)
	for _, at := range located.Locations {
		result.Locations = append(result.Locations, fault.Location{Line: at.Line, Column: at.Column})
	}
	return result
}

func noOperation(parsed *ast.QueryDocument, name string) error {
	var names []string
	for _, operation := range parsed.Operations {
		names = append(names, operation.Name)
	}
	switch {
	case len(names) == 0:
		return fault.New(fault.Parse, "the query holds no operation")
	case name == "":
		return fault.New(fault.BadInput, "set operationName to one of %s", strings.Join(names, ", "))
	}
	name = fault.Clip(name)
	return fault.New(fault.BadInput, "the query has no operation %q%s", name, nearmiss.Hint(name, names))
}

func (d *Document) findRoles(set ast.SelectionSet) {
	for _, selection := range set {
		switch s := selection.(type) {
		case *ast.InlineFragment:
			d.findRoles(s.SelectionSet)
		case *ast.Field:
			for _, argument := range s.Arguments {
				r := roleOf(s, argument)
				eachVariable(argument.Value, func(name string) { d.roles[name] |= r })
			}
			d.findRoles(s.SelectionSet)
		}
	}
}

func roleOf(field *ast.Field, argument *ast.Argument) role {
	switch {
	case field.Name == "__type", field.Name == "_entities" && argument.Value.Kind != ast.Variable:
		return asWhole
	case field.Definition.Arguments.ForName("where") == nil:
		return 0
	case argument.Name == "first", argument.Name == "last":
		return asWhole
	case argument.Name == "after", argument.Name == "before":
		return asCursor
	}
	return 0
}

func eachVariable(value *ast.Value, visit func(name string)) {
	eachValue(value, func(v *ast.Value) {
		if v.Kind == ast.Variable {
			visit(v.Raw)
		}
	})
}

func eachValue(value *ast.Value, visit func(*ast.Value)) {
	visit(value)
	for _, child := range value.Children {
		eachValue(child.Value, visit)
	}
}
