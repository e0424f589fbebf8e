package draft

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/viewfold/viewfold/internal/catalog"
)

// These leave room for a prefix and a number, within the limits of a definition.
const (
	longestTable  = 38
	longestColumn = 58
)

// names holds those that are taken, in a form in which neither SQL nor GraphQL tells two apart.
type names map[string]bool

// columnNames starts with the names that PostgreSQL and GraphQL's filters keep for themselves.
func columnNames() names {
	taken := names{}
	for name := range strings.FieldsSeq("tableoid xmin cmin xmax cmax ctid and or not") {
		taken[name] = true
	}
	return taken
}

// take returns the wanted name, cut to a length, and with a number if it is taken.
func (taken names) take(wanted string, longest int) string {
	wanted = strings.TrimRight(wanted[:min(len(wanted), longest)], "_")
	for name, n := wanted, 2; ; name, n = wanted+"_"+strconv.Itoa(n), n+1 {
		if form := strings.ToLower(catalog.Camel(name)); !taken[form] {
			taken[form] = true
			return name
		}
	}
}

var (
	separators = regexp.MustCompile(`[^a-z0-9]+`)
	filler     = regexp.MustCompile(`^(v?\d*|events?|changes|changelog|updates|state|cdc|topic|avro)$`)
)

// tableName takes the last part of a topic's name that says what it is about: "orders" from
// "shop.orders.events.v1".
func tableName(topic string) string {
	for _, part := range slices.Backward(strings.Split(strings.ToLower(topic), ".")) {
		words := separators.Split(part, -1)
		for len(words) > 0 && filler.MatchString(words[len(words)-1]) {
			words = words[:len(words)-1]
		}
		if name := strings.TrimLeft(strings.Join(words, "_"), "_0123456789"); name != "" {
			return name
		}
	}
	return "events"
}

func singular(name string) string {
	for _, rule := range [][2]string{
		{"ies", "y"}, {"sses", "ss"}, {"xes", "x"}, {"ches", "ch"}, {"shes", "sh"}, {"ss", "ss"}, {"us", "us"}, {"is", "is"}, {"s", ""},
	} {
		if stem, found := strings.CutSuffix(name, rule[0]); found && stem != "" && !strings.HasSuffix(stem, "_") {
			return stem + rule[1]
		}
	}
	return name
}

func pascal(name string) string { return catalog.Camel("_" + name) }
