package extract

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/viewfold/viewfold/internal/avro"
	"github.com/viewfold/viewfold/internal/cell"
	"github.com/viewfold/viewfold/internal/registry"
	"github.com/viewfold/viewfold/schema"
)

const (
	// A record that is nested deeper, or has more fields, is suggested as one jsonb column.
	mostNested, mostFlattened = 2, 16
	// mostLetters leaves room for a number within PostgreSQL's 63 bytes.
	mostLetters = 58
)

// Outline is what a topic's schemas offer to a first definition.
type Outline struct {
	Debezium bool
	// Key holds the columns of an Avro key. It is empty for a topic with no key schema.
	Key []Column
	// Records holds the newest version of each record in the values, or for Debezium of the row.
	Records []Record
}

// Record is one type of value.
type Record struct {
	Name    string
	Columns []Column
}

// Column is a field, with a column that suits it.
type Column struct {
	// Name is in snake_case, and unique among its siblings.
	Name string
	Path string
	Type cell.Type
	// Nullable is set if the field, or a record on the way to it, may be null.
	Nullable bool
	// Items holds, for an array of records, the columns of a table that has the Path as its `each`.
	Items []Column
}

// Describe lists the fields of a topic's schemas. Subjects that are named after a record alone name
// no topic, so those are found only by the given record names.
func Describe(ctx context.Context, reg *schema.Registry, topic string, records ...string) (*Outline, error) {
	r := (*registry.Registry)(reg)
	versions, err := r.Topic(ctx, topic, records)
	if err != nil {
		return nil, err
	}
	o, failure := &Outline{}, fmt.Errorf("topic %s: its subject %s-value is %w", topic, topic, registry.ErrNotFound)
	for _, v := range versions {
		if v.Err != nil {
			failure = v.Err
			continue
		}
		for _, t := range v.Schema.Type.Alternatives() {
			o.add(t)
		}
	}
	if len(o.Records) == 0 {
		return nil, failure
	}
	keys, err := r.History(ctx, topic+"-key")
	for _, v := range keys {
		if v.Err == nil {
			o.Key = columnsOf(v.Schema.Type, fromKey)
		}
	}
	return o, err
}

func (o *Outline) add(t *avro.Type) {
	if i, _ := t.Find("after"); isEnvelope(t) && i >= 0 && onlyRecord(t.Fields[i].Type) != nil {
		o.Debezium, o.Records, t = true, nil, onlyRecord(t.Fields[i].Type)
	}
	record := Record{avro.ShortName(t.Name), columnsOf(t, fromValue)}
	if i := slices.IndexFunc(o.Records, func(r Record) bool { return r.Name == record.Name }); i >= 0 {
		o.Records[i] = record
	} else {
		o.Records = append(o.Records, record)
	}
}

// onlyRecord returns the record that t is, with or without null, or else nil.
func onlyRecord(t *avro.Type) *avro.Type {
	if branches := t.Alternatives(); len(branches) == 1 && branches[0].Kind == avro.Record && branches[0].Cell == 0 {
		return branches[0]
	}
	return nil
}

func columnsOf(t *avro.Type, from origin) []Column {
	columns := flatten(t, Path{origin: from}, nil, false)
	taken := map[string]bool{}
	for i := range columns {
		name := columns[i].Name
		for n := 2; taken[columns[i].Name]; n++ {
			columns[i].Name = fmt.Sprintf("%s_%d", name, n)
		}
		taken[columns[i].Name] = true
	}
	return columns
}

func flatten(t *avro.Type, p Path, outer []*avro.Type, nullable bool) (columns []Column) {
	nullable = nullable || len(t.Alternatives()) < len(t.Branches)
	record := onlyRecord(t)
	if record != nil && (outer == nil || len(outer) <= mostNested && len(record.Fields) <= mostFlattened && !slices.Contains(outer, record)) {
		for _, f := range record.Fields {
			inner := Path{p.origin, strings.TrimPrefix(p.rest+"."+f.Name, ".")}
			columns = append(columns, flatten(f.Type, inner, append(slices.Clip(outer), record), nullable)...)
		}
		return columns
	}
	c := Column{Name: columnName(p), Path: p.String(), Type: t.Column(), Nullable: nullable}
	if branches := t.Alternatives(); p.FromValue() && len(branches) == 1 && branches[0].Kind == avro.Array && onlyRecord(branches[0].Elem) != nil {
		c.Items = columnsOf(branches[0].Elem, fromItem)
	}
	return []Column{c}
}

var (
	wordStart = regexp.MustCompile(`([a-z0-9])([A-Z])|([A-Z])([A-Z][a-z]{2})`)
	notName   = regexp.MustCompile(`[^a-z0-9]+`)
)

func columnName(p Path) string {
	name := p.rest
	if name == "" {
		name = p.String()
	}
	name = strings.ToLower(wordStart.ReplaceAllString(name, "$1${3}_$2$4"))
	if name = strings.Trim(notName.ReplaceAllString(name, "_"), "_"); name == "" || name[0] <= '9' {
		name = "field_" + name
	}
	return strings.TrimRight(name[:min(len(name), mostLetters)], "_")
}
