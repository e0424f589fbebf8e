package catalog

import (
	"strings"
	"unicode"
)

// Camel gives the GraphQL name of a field, link or view: placed_at becomes placedAt.
func Camel(name string) string {
	words := strings.Split(name, "_")
	for i, word := range words[1:] {
		if word != "" {
			words[i+1] = strings.ToUpper(word[:1]) + word[1:]
		}
	}
	return strings.Join(words, "")
}

// ByKey gives the name of the root field that finds one row of a type: SKUPrice becomes skuPrice.
func ByKey(typeName string) string {
	capitals := strings.IndexFunc(typeName, func(r rune) bool { return !unicode.IsUpper(r) })
	switch {
	case capitals < 0:
		capitals = len(typeName)
	case capitals > 1 && unicode.IsLower(rune(typeName[capitals])):
		capitals--
	}
	return strings.ToLower(typeName[:capitals]) + typeName[capitals:]
}
