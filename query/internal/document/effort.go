package document

import "github.com/vektah/gqlparser/v2/ast"

// visitsPerToken leaves room for fragments that several operations share.
const visitsPerToken = 5

// effort counts what the validator will visit. It walks a fragment anew for each operation and
// fragment that reaches it, so a short text can cost it minutes.
type effort struct {
	left      int
	fragments map[string]*ast.FragmentDefinition
	reached   map[string]bool
}

func affordable(parsed *ast.QueryDocument, visits int) bool {
	e := effort{left: visits, fragments: map[string]*ast.FragmentDefinition{}}
	for _, fragment := range parsed.Fragments {
		// Of two with one name, the validator follows the first.
		if e.fragments[fragment.Name] == nil {
			e.fragments[fragment.Name] = fragment
		}
	}
	for _, operation := range parsed.Operations {
		e.reached = map[string]bool{}
		e.set(operation.SelectionSet, nil)
	}
	for _, fragment := range parsed.Fragments {
		e.reached = map[string]bool{}
		e.set(fragment.SelectionSet, nil)
	}
	return e.left >= 0
}

func (e *effort) set(set ast.SelectionSet, directives ast.DirectiveList) {
	e.left -= len(directives)
	for _, directive := range directives {
		e.arguments(directive.Arguments)
	}
	for _, selection := range set {
		if e.left--; e.left < 0 {
			return
		}
		switch s := selection.(type) {
		case *ast.Field:
			e.arguments(s.Arguments)
			e.set(s.SelectionSet, s.Directives)
		case *ast.InlineFragment:
			e.set(s.SelectionSet, s.Directives)
		case *ast.FragmentSpread:
			e.set(nil, s.Directives)
			if fragment := e.fragments[s.Name]; fragment != nil && !e.reached[s.Name] {
				e.reached[s.Name] = true
				e.set(fragment.SelectionSet, fragment.Directives)
			}
		}
	}
}

func (e *effort) arguments(arguments ast.ArgumentList) {
	for _, argument := range arguments {
		eachValue(argument.Value, func(*ast.Value) { e.left-- })
	}
}
