package draft

import (
	"slices"
	"strings"

	"github.com/viewfold/viewfold/internal/cell"
	"github.com/viewfold/viewfold/internal/extract"
)

// chooseKey returns a table's key, and why. A wrong key merges rows in silence, so it prefers what
// the records show to what names suggest, and says when it guesses.
func (t *topic) chooseKey(table string) (key []extract.Column, reason string) {
	shared := t.sharedColumns()
	find := func(holds func(extract.Column) bool) []extract.Column {
		if i := slices.IndexFunc(shared, holds); i >= 0 {
			return shared[i : i+1]
		}
		return nil
	}
	usable := len(t.Key) > 0 && !t.lacksKeys() && !slices.ContainsFunc(t.Key, func(c extract.Column) bool { return !fitsKey(c) })
	if usable && t.Key[0].Path != "$key" {
		for _, c := range t.Key {
			// A tombstone finds such a column in the key, under the same path.
			if same := find(func(other extract.Column) bool { return "$key."+other.Path == c.Path && other.Type == c.Type }); same != nil {
				c = same[0]
			}
			key = append(key, c)
		}
		return key, "the fields of the topic's key schema"
	}
	byName := find(func(c extract.Column) bool { return !c.Nullable && (c.Name == "id" || c.Name == singular(table)+"_id") })
	byValue := find(func(c extract.Column) bool { return t.keyEquals(c.Path) })
	if byName != nil && t.keyEquals(byName[0].Path) {
		byValue = byName
	}
	switch {
	case byValue != nil:
		return byValue, "equals the record's key in the topic's first records"
	case usable:
		return t.Key, "the record's key"
	case byName != nil && (len(t.samples) == 0 || t.lacksKeys()):
		return byName, "a guess from its name: check that it tells rows apart"
	case t.lacksKeys():
		return []extract.Column{{Name: "kafka_partition", Path: "$partition", Type: cell.Integer}, {Name: "kafka_offset", Path: "$offset", Type: cell.Bigint}},
			"the records have no key, so each is a row of its own"
	case t.hasBinaryKeys():
		return []extract.Column{{Name: "key", Path: "$key", Type: cell.Bytea}}, "the bytes of the record's key"
	case len(t.samples) == 0:
		return []extract.Column{{Name: "key", Path: "$key", Type: cell.Text}}, "a guess, with no record to look at: the record's key, as text"
	}
	return []extract.Column{{Name: "key", Path: "$key", Type: cell.Text}}, "the record's key"
}

// sharedColumns lists the fields that every type of record has, and that a key can hold.
func (t *topic) sharedColumns() []extract.Column {
	return slices.DeleteFunc(slices.Clone(t.Records[0].Columns), func(c extract.Column) bool {
		return !fitsKey(c) || c.Type == cell.Boolean || strings.HasPrefix(c.Path, "$") || slices.ContainsFunc(t.Records, func(r extract.Record) bool {
			return !slices.ContainsFunc(r.Columns, func(other extract.Column) bool { return other.Path == c.Path && other.Type == c.Type })
		})
	})
}

func fitsKey(c extract.Column) bool { return !c.Type.IsArray() && c.Type != cell.JSONB }
