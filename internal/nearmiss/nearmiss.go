// Package nearmiss suggests what a mistyped name may have meant.
package nearmiss

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

const mostListed = 12

// Hint returns the end of an error message: the closest of known, else a list of them, else "".
func Hint(name string, known []string) string {
	best, least := "", len(name)/3+2
	known = slices.Compact(slices.Sorted(slices.Values(known)))
	for _, candidate := range known {
		if d := levenshtein.ComputeDistance(fold(name), fold(candidate)); d < least {
			best, least = candidate, d
		}
	}
	switch {
	case best != "":
		return fmt.Sprintf("; did you mean %q?", best)
	case len(known) > mostListed:
		return "; there are " + strings.Join(known[:mostListed], ", ") + " and more"
	case len(known) > 0:
		return "; the choices are " + strings.Join(known, ", ")
	}
	return ""
}

func fold(name string) string { return strings.ToLower(strings.ReplaceAll(name, "_", "")) }
