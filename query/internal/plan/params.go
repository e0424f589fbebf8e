package plan

import (
	"strconv"
	"strings"

	"github.com/viewfold/viewfold/query/internal/auth"
	"github.com/viewfold/viewfold/query/internal/document"
	"github.com/viewfold/viewfold/query/internal/fault"
	"github.com/viewfold/viewfold/query/internal/scalar"
)

// A param gives a parameter in PostgreSQL's text form. No value of a client's gets into SQL text.
type param func(document.Variables, *auth.Grants) ([]byte, *fault.Error)

// Bind gives the statement's parameters for a request.
func (p *Plan) Bind(variables document.Variables, grants *auth.Grants) ([][]byte, error) {
	rows := p.rows
	for _, b := range p.batches {
		rows += b.rowsEach * len(document.List(b.representations(variables)))
	}
	if rows > p.limit {
		return nil, tooManyRows(p.limit)
	}
	values := make([][]byte, len(p.params))
	for i, param := range p.params {
		var err *fault.Error
		if values[i], err = param(variables, grants); err != nil {
			return nil, err
		}
	}
	return values, nil
}

// operand says what an input must be.
type operand struct {
	*scalar.Type
	// name is for errors.
	name string
	list bool
	// nulls lets a list hold nulls.
	nulls bool
	// loose takes any scalar as a string too, as cursors and gateways may hold it.
	loose   bool
	pattern bool
}

func (c *compiler) placeholder(t *scalar.Type, list bool, p param) string {
	oid := t.OID
	if list {
		oid = t.ArrayOID
	}
	c.params, c.types = append(c.params, p), append(c.types, oid)
	return "$" + strconv.Itoa(len(c.params))
}

func (c *compiler) param(in document.Input, o operand) string {
	if get := in.Get; get != nil {
		return c.placeholder(o.Type, o.list, func(v document.Variables, _ *auth.Grants) ([]byte, *fault.Error) { return o.text(get(v)) })
	}
	text, err := o.text(in.Value)
	if c.err == nil {
		c.err = err
	}
	return c.placeholder(o.Type, o.list, func(document.Variables, *auth.Grants) ([]byte, *fault.Error) { return text, nil })
}

// claim compares a column with the caller's claim.
func (c *compiler) claim(column string, match auth.Match) string {
	t := match.Field.Scalar
	if !match.Field.List {
		t = t.Comparand()
	}
	value := c.placeholder(t, match.Many, func(_ document.Variables, g *auth.Grants) ([]byte, *fault.Error) { return g.Values[match.Value], nil })
	switch {
	case match.Field.List:
		return column + " && " + value
	case match.Many:
		return column + " = ANY (" + value + ")"
	}
	return column + " = " + value
}

func (o operand) text(value any) ([]byte, *fault.Error) {
	if !o.list || value == nil {
		text, err := o.parse(value)
		return append([]byte{}, text...), err
	}
	var array scalar.Array
	for _, item := range document.List(value) {
		if item == nil && o.nulls {
			array.AddNull()
			continue
		}
		text, err := o.parse(item)
		if err != nil {
			return nil, err
		}
		array.Add(text)
	}
	return array.Text(), nil
}

func (o operand) parse(value any) (string, *fault.Error) {
	text, ok := o.Kind.Parse(value)
	if quoted, isString := value.(string); !ok && isString && o.loose {
		text, ok = o.Kind.ParseText(quoted)
	}
	if !ok || value == nil {
		err := document.Expected(o.Kind.Wants, value)
		err.Message = o.name + err.Message
		return "", err
	}
	// PostgreSQL refuses such a pattern only when a row matches up to there, which would tell a
	// caller of rows that they may not see.
	if o.pattern && (len(text)-len(strings.TrimRight(text, `\`)))%2 == 1 {
		return "", fault.New(fault.BadInput, `%s: the pattern ends in a lone backslash; write \\ for a backslash`, o.name)
	}
	return text, nil
}
