package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/graphql-go/graphql"
	"github.com/graphql-go/graphql/language/parser"

	"github.com/viewfold/viewfold/query/internal/document"
	"github.com/viewfold/viewfold/query/internal/fault"
	"github.com/viewfold/viewfold/query/internal/scalar"
)

// sortBy is a key that no client's can equal, since each of those is sent on with a prefix.
const sortBy = "name"

// introspecting guards graphql-go's introspection types, which are global and fill in lazily.
var introspecting sync.Mutex

// A question is an introspection field with its fragments and directives applied.
type question struct {
	selection
	typeName string
	below    []question
}

// introspect has graphql-go answer, once for each plan, and bridges its gaps. It returns maps and
// unordered lists, so the answer is put in order here. It passes over the fields of newer
// specifications (isRepeatable, specifiedByURL, isOneOf, deprecated arguments), whose answer in
// this schema is always false or null.
func (c *compiler) introspect(s selection) writer {
	q := c.question(s)
	if c.err != nil {
		return nil
	}
	var text strings.Builder
	c.ask(&text, q)
	data, err := c.askGraphQLGo("{" + text.String() + "}")
	if err != nil {
		c.fail(fault.Internal, "introspection failed: %v", err)
	}
	return c.constant(q.answer(nil, document.Object(data)["_"+s.Alias]))
}

func (c *compiler) askGraphQLGo(text string) (any, error) {
	introspecting.Lock()
	defer introspecting.Unlock()
	types, err := c.schema.Types()
	if err != nil {
		return nil, err
	}
	parsed, err := parser.Parse(parser.ParseParams{Source: text})
	if err != nil {
		return nil, err
	}
	result := graphql.Execute(graphql.ExecuteParams{Schema: types, AST: parsed})
	if result.HasErrors() {
		return nil, result.Errors[0]
	}
	return result.Data, nil
}

func (c *compiler) question(s selection) question {
	q := question{selection: s}
	if len(s.SelectionSet) > 0 {
		q.typeName = s.Definition.Type.Name()
		for _, below := range c.collect(s, q.typeName) {
			q.below = append(q.below, c.question(below))
		}
	}
	return q
}

func (c *compiler) ask(text *strings.Builder, q question) {
	fmt.Fprintf(text, " _%s: %s", q.Alias, q.Name)
	if q.Name == "__type" {
		name, _ := c.argument(q.selection, "name").Value.(string)
		if c.schema.AST.Types[name] == nil {
			name = ""
		}
		fmt.Fprintf(text, "(name: %q)", name)
	}
	if q.typeName != "" {
		text.WriteString("{ " + sortBy)
		for _, below := range q.below {
			c.ask(text, below)
		}
		text.WriteString("}")
	}
}

func (q question) answer(dst []byte, value any) []byte {
	switch v := value.(type) {
	case []any:
		name := func(item any) string { return fmt.Sprint(document.Object(item)[sortBy]) }
		slices.SortStableFunc(v, func(a, b any) int { return cmp.Compare(name(a), name(b)) })
		return appendEach(dst, "[]", v, q.answer)
	case map[string]any:
		return appendEach(dst, "{}", q.below, func(dst []byte, below question) []byte {
			return below.answer(append(scalar.AppendString(dst, below.Alias), ':'), v["_"+below.Alias])
		})
	case string:
		if v != "" {
			return scalar.AppendString(dst, v)
		}
	}
	if t := q.Definition.Type; t.NamedType == "Boolean" && (t.NonNull || value != nil) {
		return fmt.Append(dst, value == true)
	}
	return append(dst, "null"...)
}

func appendEach[T any](dst []byte, brackets string, items []T, write func([]byte, T) []byte) []byte {
	dst = append(dst, brackets[0])
	for i, item := range items {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = write(dst, item)
	}
	return append(dst, brackets[1])
}
