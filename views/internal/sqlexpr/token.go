// Package sqlexpr finds the names and calls in an SQL expression. PostgreSQL does the real
// parsing; this package only has to agree with it on where each token ends.
package sqlexpr

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
)

const (
	longest = 20_000
	deepest = 64
)

type kind uint8

const (
	word kind = iota
	quoted
	text
	number
	symbol
)

type token struct {
	kind kind
	sql  string
	// spaced is set if white space or a comment came before it.
	spaced bool
}

func (t token) is(sql string) bool {
	return (t.kind == word || t.kind == symbol) && strings.EqualFold(t.sql, sql)
}

func (t token) isName() bool { return t.kind == word || t.kind == quoted }

func (t token) name() string {
	if t.kind == quoted {
		return strings.ReplaceAll(t.sql[1:len(t.sql)-1], `""`, `"`)
	}
	return t.sql
}

var (
	blank    = regexp.MustCompile(`^(?:[ \t\r\n\f]+|--[^\r\n]*|/\*(?s:.*?)\*/)+`)
	patterns = []struct {
		kind kind
		*regexp.Regexp
	}{
		{text, regexp.MustCompile(`^[Ee]'(?s:[^'\\]|''|\\.)*'`)},
		{text, regexp.MustCompile(`^(?:[BbXx]|[Uu]&)?'(?:[^']|'')*'`)},
		{quoted, regexp.MustCompile(`^"(?:[^"]|"")+"`)},
		{word, regexp.MustCompile(`^[\pL_][\pL\pN_]*`)},
		{number, regexp.MustCompile(`^(?:\d+\.?\d*|\.\d+)(?:[Ee][-+]?\d+)?`)},
		{symbol, regexp.MustCompile("^(?:::|=>|:=|[-()\\[\\],.:+*/<>=~!@#%^&|`?])")},
	}
)

func tokenize(sql string) (tokens []token, err error) {
	if len(sql) > longest {
		return nil, fmt.Errorf("the expression has %d characters; the limit is %d", len(sql), longest)
	}
	if strings.Contains(sql, "\x00") {
		return nil, errors.New("the expression holds U+0000")
	}
next:
	for {
		skipped := len(blank.FindString(sql))
		if sql = sql[skipped:]; sql == "" {
			return tokens, nil
		}
		if strings.HasPrefix(sql, "/*") || strings.HasPrefix(sql, "*/") {
			return nil, errors.New("a comment is not closed, or holds another")
		}
		for _, p := range patterns {
			if found := p.FindString(sql); found != "" {
				// A pattern falls back on a shorter match where PostgreSQL would read on.
				if strings.HasPrefix(sql[len(found):], "'") && (p.kind == text || strings.EqualFold(found, "e")) {
					return nil, fmt.Errorf("the quote in %.20s is not closed", sql)
				}
				tokens, sql = append(tokens, token{p.kind, found, skipped > 0}), sql[len(found):]
				continue next
			}
		}
		if sql[0] == '\'' || sql[0] == '"' {
			return nil, fmt.Errorf("the quote in %.20s is not closed", sql)
		}
		return nil, fmt.Errorf("%.1q has no place in an expression", sql)
	}
}
