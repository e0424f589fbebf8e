// Package sqltext is the one place that turns names and values into SQL text.
package sqltext

import (
	"strings"

	"github.com/jackc/pgx/v5"
)

// Name quotes an identifier, or the parts of a qualified one.
func Name(parts ...string) string { return pgx.Identifier(parts).Sanitize() }

// Literal quotes a string constant, whatever standard_conforming_strings is set to.
func Literal(s string) string {
	s = strings.ReplaceAll(s, "'", "''")
	if strings.Contains(s, `\`) {
		return "E'" + strings.ReplaceAll(s, `\`, `\\`) + "'"
	}
	return "'" + s + "'"
}

// Join renders each item and puts sep between them.
func Join[T any](items []T, sep string, render func(T) string) string {
	parts := make([]string, len(items))
	for i, item := range items {
		parts[i] = render(item)
	}
	return strings.Join(parts, sep)
}

// Names quotes identifiers and joins them with commas.
func Names(names []string) string {
	return Join(names, ", ", func(name string) string { return Name(name) })
}
