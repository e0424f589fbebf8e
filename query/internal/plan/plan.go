// Package plan compiles an operation to one SQL statement, and to the code that writes that
// statement's one row as JSON. One statement is one snapshot and one round trip, however many root
// fields and links the operation has.
package plan

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/vektah/gqlparser/v2/ast"

	"github.com/viewfold/viewfold/internal/sqltext"
	"github.com/viewfold/viewfold/query/internal/auth"
	"github.com/viewfold/viewfold/query/internal/document"
	"github.com/viewfold/viewfold/query/internal/fault"
	"github.com/viewfold/viewfold/query/internal/model"
	"github.com/viewfold/viewfold/query/internal/scalar"
	"github.com/viewfold/viewfold/query/internal/store"
)

// Plan answers all requests with one document, one shape of variables and one shape of grants.
type Plan struct {
	// Statement is nil where the operation reads no view.
	Statement *store.Statement
	// Reads holds the projections that the statement reads.
	Reads []*model.Projection
	// Size counts the bytes of SQL and of introspection results that the plan holds.
	Size int

	params  []param
	batches []batch
	rows    int
	limit   int
	largest int
	write   writer
}

// compiler holds the first error, after which its methods return early with useless results.
type compiler struct {
	*Plan
	schema    *model.Schema
	limits    document.Limits
	variables document.Variables
	grants    *auth.Grants

	types                    []uint32
	tables, visited, aliases int
	err                      *fault.Error
}

// Compile plans a request whose variables have passed Document.Shape.
func Compile(schema *model.Schema, doc *document.Document, variables document.Variables, grants *auth.Grants) (*Plan, error) {
	c := &compiler{Plan: &Plan{limit: doc.Limits.Rows, largest: doc.Limits.ResponseBytes}, schema: schema, limits: doc.Limits, variables: variables, grants: grants}
	typeName := "Query"
	if doc.Operation.Operation == ast.Subscription {
		typeName = "Subscription"
	}
	top := scope{record: &record{}, times: 1}
	// The first column tells whether the snapshot is of the versions that were planned for.
	top.add("", 0)
	c.write = c.object(selection{sets: []ast.SelectionSet{doc.Operation.SelectionSet}}, typeName, func(s selection) writer { return c.root(top, s) })
	if c.err != nil {
		return nil, c.err
	}
	if len(c.Reads) > 0 {
		top.columns[0] = sqltext.Join(c.Reads, " AND ", func(p *model.Projection) string {
			return fmt.Sprintf("EXISTS (SELECT FROM viewfold.projections WHERE live = %d AND revision = %d)", p.Version, p.Revision)
		})
		c.Statement = store.NewStatement("SELECT "+strings.Join(top.columns, ",\n"), c.types)
		c.Size += len(c.Statement.SQL)
	}
	return c.Plan, nil
}

func (c *compiler) root(top scope, s selection) writer {
	switch s.Name {
	case "__schema", "__type":
		return c.introspect(s)
	case "_service":
		return c.object(s, "_Service", func(selection) writer { return c.constant(scalar.AppendString(nil, c.schema.SubgraphSDL())) })
	case "_entities":
		return c.entities(top, s)
	}
	view := c.schema.Root(s.Name)
	from := c.open(view)
	if s.Name == view.List {
		return c.connection(top, s, from)
	}
	for _, key := range view.Key {
		in := c.argument(s, key.Name)
		if in.Value == nil && !key.NotNull {
			from.where(from.column(key) + " IS NULL")
		} else {
			from.where(from.column(key) + " = " + c.param(in, operand{name: key.Name, Type: key.Scalar, list: key.List}))
		}
	}
	return c.one(top, s, from)
}

func (c *compiler) constant(text []byte) writer {
	c.Size += len(text)
	return literal(string(text))
}

func (c *compiler) argument(s selection, name string) document.Input {
	return c.variables.Argument(s.Arguments, name)
}

func (c *compiler) fail(code fault.Code, format string, args ...any) {
	if c.err == nil {
		c.err = fault.New(code, format, args...)
	}
}

// count adds to the estimate of the rows that the answer holds.
func (c *compiler) count(rows int) {
	if c.rows += rows; c.rows > c.limit && c.err == nil {
		c.err = tooManyRows(c.limit)
	}
}

func tooManyRows(limit int) *fault.Error {
	return fault.New(fault.Limit, "the query may return more than %d rows; ask for smaller pages with first or last", limit)
}

// source is a view under an alias, with the conditions on its rows.
type source struct {
	view       *model.View
	alias      string
	conditions []string
}

func (c *compiler) alias() string {
	c.tables++
	return "t" + strconv.Itoa(c.tables)
}

// open is the only way to a view's table, so no route goes round the view's access rule.
func (c *compiler) open(view *model.View) *source {
	if !slices.Contains(c.Reads, view.Projection) {
		c.Reads = append(c.Reads, view.Projection)
	}
	if c.grants.Anonymous && !view.Public() {
		c.fail(fault.Unauthenticated, "%s needs a bearer token or an API key", view.List)
	}
	from := &source{view: view, alias: c.alias()}
	var alternatives []string
	for _, matches := range c.grants.Rule(view) {
		var tests []string
		for _, match := range matches {
			tests = append(tests, c.claim(from.column(match.Field), match))
		}
		alternatives = append(alternatives, all(tests))
	}
	from.where(either(alternatives))
	return from
}

// follow opens the target of a link from the row whose columns start with prefix.
func (c *compiler) follow(prefix string, link *model.Link) *source {
	from := c.open(link.Target)
	for i, here := range link.Here {
		from.where(from.column(link.There[i]) + " = " + prefix + sqltext.Name(here.Column))
	}
	return from
}

func (s *source) prefix() string { return s.alias + "." }

func (s *source) column(field *model.Field) string { return s.prefix() + sqltext.Name(field.Column) }

func (s *source) where(condition string) { s.conditions = append(s.conditions, condition) }

// sql is the FROM and WHERE clauses, with more conditions.
func (s *source) sql(more ...string) string {
	return " FROM " + s.view.Table + " " + s.alias + " WHERE " + all(slices.Concat(s.conditions, more))
}

func all(conditions []string) string { return combine(conditions, " AND ", "true") }

func either(conditions []string) string { return combine(conditions, " OR ", "false") }

func combine(conditions []string, operator, neutral string) string {
	switch conditions = slices.DeleteFunc(slices.Clone(conditions), func(c string) bool { return c == neutral }); len(conditions) {
	case 0:
		return neutral
	case 1:
		return conditions[0]
	}
	return "(" + strings.Join(conditions, operator) + ")"
}
