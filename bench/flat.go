package main

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"

	"github.com/viewfold/viewfold/internal/kafka"
	"github.com/viewfold/viewfold/schema"
)

// A flat topic has whole rows of bigints and texts. The first column is id, the records' key.
type flat struct {
	topic   string
	columns []column
	writer  *schema.Writer
}

type column struct{ name, kind string }

var avroTypes = map[string]string{"bigint": "long", "text": "string"}

// list joins a format's text for each column. It is given the name, the SQL type and the Avro type.
func (f *flat) list(format string) string {
	var parts []string
	for _, c := range f.columns {
		parts = append(parts, fmt.Sprintf(format, c.name, c.kind, avroTypes[c.kind]))
	}
	return strings.Join(parts, ", ")
}

func newFlat(ctx context.Context, at stand, topic string, columns ...column) (f *flat, err error) {
	f = &flat{topic: at.prefix + topic, columns: append([]column{{"id", "bigint"}}, columns...)}
	f.writer, err = at.registry.Register(ctx, f.topic+"-value", `{"type": "record", "name": "Row", "fields": [`+f.list(`{"name": "%[1]s", "type": "%[3]s"}`)+"]}")
	return f, err
}

// table is the topic as a table of a definition.
func (f *flat) table() string {
	return fmt.Sprintf("{topic: %s, key: [id], columns: {%s}}", f.topic, f.list("%[1]s: %[2]s"))
}

func (f *flat) record(id int, fields map[string]any) (kafka.Record, error) {
	fields["id"] = id
	value, err := f.writer.Encode(fields)
	return kafka.Record{Topic: f.topic, Key: []byte(strconv.Itoa(id)), Value: value}, err
}

// flatFingerprint stands for every value of some tables.
func flatFingerprint(tables ...string) string {
	var parts []string
	for _, table := range tables {
		parts = append(parts, fmt.Sprintf("SELECT hashtextextended('%[1]s' || t::text, 0) FROM %[1]s t", table))
	}
	return "SELECT count(*) || ' rows, checksum ' || coalesce(sum(hash), 0) FROM (" + strings.Join(parts, " UNION ALL ") + ") hashes (hash)"
}

// rows shapes the workloads whose views are their topics' latest rows.
type rows struct {
	hotKeys, projections int
	wide                 bool
}

const rowsDefinition = `
projection: %s
tables:
  things: %s
views:
  things: {type: %s, from: things, fields: {%s}}
`

func (r rows) scene(ctx context.Context, at stand) (*scene, error) {
	columns := make([]column, 5)
	if r.wide {
		columns, at.size = make([]column, 99), max(1, at.size/10)
	}
	for i := range columns {
		columns[i] = column{fmt.Sprint("c", i), []string{"bigint", "text"}[i%2]}
	}
	s := &scene{view: "rows", opening: warmEvents, round: at.size}
	topics := make([]*flat, cmp.Or(r.projections, 1))
	for i := range topics {
		name := fmt.Sprint("p", i)
		f, err := newFlat(ctx, at, name, columns...)
		if err != nil {
			return nil, err
		}
		topics[i], s.topics, s.tables = f, append(s.topics, f.topic), append(s.tables, name+".things")
		s.definitions = append(s.definitions, fmt.Sprintf(rowsDefinition, name, f.table(), fmt.Sprint("Thing", i), f.list("%[1]s: things.%[1]s")))
		s.setUp += fmt.Sprintf("CREATE SCHEMA %[1]s; CREATE TABLE %[1]s.things (%s, PRIMARY KEY (id)) WITH (fillfactor = 70);", name, f.list("%[1]s %[2]s"))
	}
	s.fingerprint = flatFingerprint(s.tables...)

	random, keys := rand.New(rand.NewPCG(1, 0)), max(1, at.population()/len(topics))
	s.next = func() (kafka.Record, error) {
		id, fields := random.IntN(keys), make(map[string]any, len(columns)+1)
		if r.hotKeys > 0 && random.IntN(10) > 0 {
			id = random.IntN(r.hotKeys)
		}
		for _, c := range columns {
			if n := random.Int64N(1 << 50); c.kind == "text" {
				fields[c.name] = strconv.FormatInt(n, 36)
			} else {
				fields[c.name] = n
			}
		}
		return topics[random.IntN(len(topics))].record(id, fields)
	}
	return s, nil
}

//go:embed baseline/family.sql
var familySetUp string

const familyDefinition = `
projection: family
tables:
  parents: %s
  children: %s
views:
  parents:
    type: Parent
    from: parents
    fields:
      id: parents.id
      name: parents.name
      children: {from: children, match: {parent: parents.id}, value: count(*)}
      total: {from: children, match: {parent: parents.id}, value: "coalesce(sum(children.amount), 0)"}
`

// newFamily returns a scene that lacks its events.
func newFamily(ctx context.Context, at stand) (s *scene, parents, children *flat, err error) {
	parents, parentsErr := newFlat(ctx, at, "parents", column{"name", "text"})
	children, err = newFlat(ctx, at, "children", column{"parent", "bigint"}, column{"amount", "bigint"})
	return &scene{
		view: "family", topics: []string{parents.topic, children.topic}, tables: []string{"family.parents"},
		definitions: []string{fmt.Sprintf(familyDefinition, parents.table(), children.table())},
		setUp:       familySetUp, fingerprint: flatFingerprint("family.parents"), opening: 1 + at.population(), round: at.size,
	}, parents, children, errors.Join(parentsErr, err)
}

func familyScene(ctx context.Context, at stand) (*scene, error) {
	s, parents, children, err := newFamily(ctx, at)
	random, sent := rand.New(rand.NewPCG(1, 0)), 0
	s.next = func() (kafka.Record, error) {
		id := sent
		if sent++; id == 0 {
			return parents.record(1, map[string]any{"name": "The parent"})
		}
		if id > at.population() {
			id = 1 + random.IntN(at.population())
		}
		return children.record(id, map[string]any{"parent": 1, "amount": random.IntN(1_000_000)})
	}
	return s, err
}
