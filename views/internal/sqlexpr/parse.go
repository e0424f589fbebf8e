package sqlexpr

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Node is a piece of an expression: a word or symbol, a string, a name, a call, or brackets.
type Node struct {
	Kind Kind
	// SQL is the node as written: for a Call its name, and for Brackets the opening one.
	SQL string
	// Spaced is set if white space came before it.
	Spaced bool
	// Parts are the pieces of a dotted Name, or of a Call's name.
	Parts []string
	// Inner is what a Call or Brackets holds.
	Inner []Node
	// Within and Filter are the contents of an aggregate's WITHIN GROUP and FILTER clauses.
	Within, Filter []Node
}

// Kind is the kind of a Node.
type Kind uint8

// The kinds of Node. A Name stands where a value may stand, so it is a column unless it is a
// keyword that PostgreSQL does not reserve.
const (
	Other Kind = iota
	String
	Name
	Call
	Brackets
)

// Is reports whether the node is the given keyword or symbol.
func (n Node) Is(sql string) bool { return n.Kind == Other && strings.EqualFold(n.SQL, sql) }

var (
	// A value may follow these keywords.
	beforeValue = strings.Fields(`all and any asymmetric between both by case distinct else escape for from ilike in leading like
		not or placing similar some symmetric then to trailing variadic when where zone`)
	// These are never a column, unless quoted or qualified.
	reserved = strings.Fields(`all and any array asymmetric between both case cast distinct else end false from ilike in leading
		like not null or similar some symmetric then trailing true variadic when where`)
	subquery = strings.Fields(`select table values`)
	unstable = strings.Fields(`current_catalog current_date current_role current_schema current_time current_timestamp current_user
		localtime localtimestamp session_user system_user user`)
)

func (t token) among(words []string) bool { return slices.ContainsFunc(words, t.is) }

// Parse splits one expression into nodes. It refuses all that could reach outside the brackets
// that the expression is put in, and subqueries.
func Parse(sql string) ([]Node, error) {
	tokens, err := tokenize(sql)
	if err != nil {
		return nil, err
	}
	p := &parser{tokens: tokens}
	nodes := p.sequence("", 0)
	switch {
	case p.err != nil:
		return nil, p.err
	case len(nodes) == 0:
		return nil, errors.New("the expression is empty")
	case slices.ContainsFunc(nodes, func(n Node) bool { return n.Is(",") }):
		return nil, errors.New("expected one expression, but there is a comma")
	}
	return nodes, nil
}

type parser struct {
	tokens []token
	err    error
}

func (p *parser) peek(n int) token {
	if n >= len(p.tokens) {
		return token{kind: symbol}
	}
	return p.tokens[n]
}

func (p *parser) next() token {
	t := p.peek(0)
	p.tokens = p.tokens[min(1, len(p.tokens)):]
	return t
}

func (p *parser) fail(format string, args ...any) {
	if p.err == nil {
		p.err = fmt.Errorf(format, args...)
	}
}

// sequence reads nodes up to and including a closing bracket, or to the end if that is "".
func (p *parser) sequence(closing string, depth int) (nodes []Node) {
	if depth > deepest {
		p.fail("brackets may nest %d deep at most", deepest)
	}
	for value := true; p.err == nil; {
		t := p.next()
		n := Node{SQL: t.sql, Spaced: t.spaced}
		switch {
		case t.is(closing):
			return nodes
		case t.sql == "":
			p.fail("a %q is missing", closing)
		case t.is(")") || t.is("]"):
			p.fail("there is a %q too many", t.sql)
		case t.is("("):
			n.Kind, n.Inner = Brackets, p.sequence(")", depth+1)
		case t.is("["):
			n.Kind, n.Inner = Brackets, p.sequence("]", depth+1)
		case t.kind == text:
			n.Kind = String
		case t.among(subquery) && !p.peek(0).is("."):
			p.fail("subqueries are not allowed; use a join or a child query (a column named %s needs its table's name before it)", t.sql)
		case t.is("over") && !value:
			p.fail("window functions are not allowed")
		case t.isName() && value:
			p.name(t, &n, depth)
		case t.is("operator"):
			p.fail("write the operator itself, without OPERATOR()")
		}
		nodes = append(nodes, n)
		value = n.Kind == Other && (t.among(beforeValue) || t.kind == symbol && !t.is("::") && !t.is("."))
		if t.is("not") && len(nodes) > 1 && nodes[len(nodes)-2].Is("is") {
			value = false
		}
	}
	return nil
}

// name reads what starts with a name in the place of a value.
func (p *parser) name(t token, n *Node, depth int) {
	if t.among(reserved) && !p.peek(0).is(".") || t.is("order") && p.peek(0).is("by") {
		return
	}
	n.Kind, n.Parts = Name, []string{t.name()}
	for p.peek(0).is(".") && p.peek(1).isName() {
		n.SQL += p.next().sql + p.peek(0).sql
		n.Parts = append(n.Parts, p.next().name())
	}
	switch next := p.peek(0); {
	case len(n.Parts) == 1 && t.among(unstable):
		p.fail("%s gives a different answer each time, so a view cannot use it", t.sql)
	case next.is("("):
		p.next()
		if t.is("extract") && p.peek(0).kind == word {
			p.tokens[0] = token{text, "'" + p.peek(0).sql + "'", false} // the unit is no column
		}
		n.Kind, n.Inner = Call, p.sequence(")", depth+1)
		n.Within, n.Filter = p.clause(depth, "within", "group", "("), p.clause(depth, "filter", "(", "where")
	case next.kind == text || next.is("=>") || next.is(":="):
		n.Kind = Other // a type before its literal, or the name of an argument
	}
}

// clause reads the contents of the clause that starts with the given tokens, if one is next.
func (p *parser) clause(depth int, start ...string) []Node {
	for i, sql := range start {
		if !p.peek(i).is(sql) {
			return nil
		}
	}
	p.tokens = p.tokens[len(start):]
	nodes := p.sequence(")", depth+1)
	if len(nodes) == 0 {
		p.fail("%s is empty", strings.ToUpper(start[0]))
	}
	return nodes
}

// CutDirection splits an ordering into its expression and what follows it, such as " DESC NULLS LAST".
func CutDirection(nodes []Node) (expression []Node, direction string) {
	for len(nodes) > 1 && slices.ContainsFunc([]string{"asc", "desc", "nulls", "first", "last"}, nodes[len(nodes)-1].Is) && !nodes[len(nodes)-2].Is(".") {
		nodes, direction = nodes[:len(nodes)-1], " "+strings.ToUpper(nodes[len(nodes)-1].SQL)+direction
	}
	return nodes, direction
}
