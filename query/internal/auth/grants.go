package auth

import (
	"encoding/json"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/viewfold/viewfold/internal/catalog"
	"github.com/viewfold/viewfold/query/internal/model"
	"github.com/viewfold/viewfold/query/internal/scalar"
)

// Grants is what is left of a schema's access rules once one caller's claims are filled in.
type Grants struct {
	// Shape is equal for callers whose rules differ only in Values, and who can so share plans.
	Shape string
	// Values holds claims in PostgreSQL's text form.
	Values [][]byte
	// Anonymous is the caller's.
	Anonymous bool

	schema *model.Schema
	rules  map[*model.View]Rule
}

// Rule shows the rows that pass every match of any one alternative. So no alternatives show
// nothing, and one with no matches shows everything.
type Rule [][]Match

// Match compares a field with Grants.Values[Value], which is an array if Many is set.
type Match struct {
	Field *model.Field
	Value int
	Many  bool
}

// Rule gives a view's rule.
func (g *Grants) Rule(view *model.View) Rule { return g.rules[view] }

// Grants works out the caller's rules, once for each schema.
func (c *Caller) Grants(schema *model.Schema) *Grants {
	if g := c.grants.Load(); g != nil && g.schema == schema {
		return g
	}
	g := &Grants{Anonymous: c.Anonymous, schema: schema, rules: map[*model.View]Rule{}}
	shape := strconv.AppendBool(nil, c.Anonymous)
	for _, view := range schema.Views {
		g.rules[view] = c.rule(g, view)
		for _, matches := range g.rules[view] {
			for _, m := range matches {
				shape = strconv.AppendInt(strconv.AppendBool(strconv.AppendQuote(shape, m.Field.Column), m.Many), int64(m.Value), 10)
			}
			shape = append(shape, '|')
		}
		shape = append(shape, ';')
	}
	g.Shape = string(shape)
	c.grants.Store(g)
	return g
}

func (c *Caller) rule(g *Grants, view *model.View) (rule Rule) {
	switch {
	case view.Public(), view.Access == nil && !c.Anonymous:
		return Rule{nil}
	case c.Anonymous:
		return nil
	}
	for _, tests := range view.Access.Alternatives {
		matches, possible := c.alternative(g, view, tests)
		if possible && len(matches) == 0 {
			return Rule{nil}
		} else if possible {
			rule = append(rule, matches)
		}
	}
	return rule
}

// alternative fails closed: on no tests, an unknown field, or a claim that no row's field can equal.
func (c *Caller) alternative(g *Grants, view *model.View, tests []catalog.Test) (matches []Match, possible bool) {
	for _, test := range tests {
		texts := claimTexts(lookUp(c.claims, test.Claim))
		if test.Field == "" {
			if !slices.Contains(texts, test.Value) {
				return nil, false
			}
			continue
		}
		field := view.Column(test.Field)
		if field == nil || field.Scalar == nil {
			return nil, false
		}
		var values []string
		for _, text := range texts {
			if value, ok := field.Scalar.Kind.ParseText(text); ok && !strings.ContainsRune(text, 0) {
				values = append(values, value)
			}
		}
		if len(values) == 0 {
			return nil, false
		}
		match, value := Match{Field: field, Value: len(g.Values), Many: field.List || len(values) > 1}, []byte(values[0])
		if match.Many {
			var array scalar.Array
			for _, v := range values {
				array.Add(v)
			}
			value = array.Text()
		}
		g.Values, matches = append(g.Values, value), append(matches, match)
	}
	return matches, len(tests) > 0
}

// lookUp tries the name whole, since URLs hold dots, and then as a path whose steps may be URLs.
func lookUp(claims map[string]any, name string) any {
	if value, ok := claims[name]; ok {
		return value
	}
	for i, c := range name {
		if inner, ok := claims[name[:i]].(map[string]any); ok && c == '.' {
			if value := lookUp(inner, name[i+1:]); value != nil {
				return value
			}
		}
	}
	return nil
}

// claimTexts gives a claim, or its elements, as text. An API key's claims may be of any Go type.
func claimTexts(claim any) (texts []string) {
	switch value := reflect.ValueOf(claim); value.Kind() {
	case reflect.Invalid, reflect.Map:
	case reflect.String:
		texts = []string{value.String()}
	case reflect.Slice:
		for i := range value.Len() {
			texts = append(texts, claimTexts(value.Index(i).Interface())...)
		}
	default:
		if text, err := json.Marshal(claim); err == nil {
			texts = []string{strings.Trim(string(text), `"`)}
		}
	}
	return texts
}
