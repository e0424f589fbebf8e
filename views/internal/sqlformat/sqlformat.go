// Package sqlformat lays out generated SQL for reading. It changes only white space between tokens,
// and quotes that a name does not need.
package sqlformat

import (
	"regexp"
	"slices"
	"strings"
)

const (
	width  = 100
	indent = "    "
)

var (
	token     = regexp.MustCompile(`(?s)(\s*)([Ee]'(?:[^'\\]|''|\\.)*'|'(?:[^']|'')*'|"(?:[^"]|"")*"|\w+|\S)`)
	plainName = regexp.MustCompile(`^"[a-z_][a-z0-9_]*"$`)
	clauses   = []string{"SELECT", "FROM", "LEFT", "JOIN", "WHERE", "GROUP", "ORDER", "LIMIT"}
)

// A node is a token, or brackets with what is inside them.
type node struct {
	// space is the one blank that came before the node, or nothing.
	space, text, closer string
	inner               []node
}

// Format breaks a statement that has no comments into lines. Names among keywords keep their quotes.
func Format(sql string, keywords []string) string {
	var tokens []node
	for _, match := range token.FindAllStringSubmatch(sql, -1) {
		n := node{text: match[2]}
		if match[1] != "" {
			n.space = " "
		}
		if name := strings.Trim(n.text, `"`); plainName.MatchString(n.text) && !slices.Contains(keywords, name) {
			n.text = name
		}
		tokens = append(tokens, n)
	}
	nodes, _ := nest(tokens, false)
	w := &writer{}
	w.block(nodes, "")
	return w.String()
}

// nest reads tokens up to the closing bracket, which starts rest.
func nest(tokens []node, inside bool) (nodes, rest []node) {
	for len(tokens) > 0 && (!inside || tokens[0].text != ")") {
		n := tokens[0]
		if tokens = tokens[1:]; n.text == "(" {
			if n.inner, tokens = nest(tokens, true); len(tokens) > 0 {
				n.closer, tokens = ")", tokens[1:]
			}
		}
		nodes = append(nodes, n)
	}
	return nodes, tokens
}

func flat(nodes []node) string {
	var b strings.Builder
	for _, n := range nodes {
		b.WriteString(n.space + n.text + flat(n.inner) + n.closer)
	}
	return strings.TrimPrefix(b.String(), " ")
}

// split cuts before each node for which starts holds.
func split(nodes []node, starts func(previous, n node) bool) (parts [][]node) {
	for i, n := range nodes {
		if i == 0 || starts(nodes[i-1], n) {
			parts = append(parts, nil)
		}
		parts[len(parts)-1] = append(parts[len(parts)-1], n)
	}
	return parts
}

type writer struct{ strings.Builder }

func (w *writer) fits(nodes []node) bool {
	return w.Len()-strings.LastIndexByte(w.String(), '\n')+len(flat(nodes)) < width
}

// block writes what does not fit on one line with a line for each clause, and then for each item.
func (w *writer) block(nodes []node, margin string) {
	if w.fits(nodes) {
		w.WriteString(flat(nodes))
		return
	}
	isClause := func(n node) bool { return slices.Contains(clauses, n.text) }
	for i, clause := range split(nodes, func(previous, n node) bool { return isClause(n) && n.space != "" && previous.text != "LEFT" }) {
		if i > 0 {
			w.WriteString("\n" + margin)
		}
		if w.fits(clause) {
			w.WriteString(flat(clause))
			continue
		}
		// An index's table and a join's condition are the halves of a long line.
		items := split(clause, func(previous, n node) bool {
			return previous.text == "," || n.space != "" && (previous.text == "SELECT" || n.text == "ON")
		})
		for j, item := range items {
			itemMargin := margin
			if j > 0 && (isClause(clause[0]) || item[0].text == "ON") {
				itemMargin += indent
			}
			if j > 0 {
				w.WriteString("\n" + itemMargin)
			}
			w.item(item, itemMargin)
		}
	}
}

// item opens those brackets that do not fit.
func (w *writer) item(nodes []node, margin string) {
	for i, n := range nodes {
		if i > 0 {
			w.WriteString(n.space)
		}
		if len(n.inner) <= 1 && len(flat(n.inner)) < width/2 || w.fits(nodes[i:]) || w.fits(nodes[i:i+1]) && len(flat(n.inner)) < width/4 {
			w.WriteString(flat(nodes[i : i+1]))
			continue
		}
		w.WriteString(n.text)
		if n.inner != nil {
			w.WriteString("\n" + margin + indent)
			w.block(n.inner, margin+indent)
			w.WriteString("\n" + margin + n.closer)
		}
	}
}
