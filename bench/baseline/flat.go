package main

import (
	"context"
	"encoding/binary"
	"fmt"
	"strings"

	"github.com/hamba/avro/v2"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	saveParents = `
		INSERT INTO family.parents (id, name) SELECT * FROM unnest($1::bigint[], $2::text[])
		ON CONFLICT (id) DO UPDATE SET name = excluded.name`
	// Every part of a statement sees the children as they were before it.
	saveChildren = `
		WITH new AS (SELECT * FROM unnest($1::bigint[], $2::bigint[], $3::bigint[]) new (id, parent, amount)),
			saved AS (INSERT INTO family.children TABLE new ON CONFLICT (id) DO UPDATE SET parent = excluded.parent, amount = excluded.amount)
		INSERT INTO family.parents AS p (id, children, total)
		SELECT parent, sum(step), sum(step * amount)
		FROM (SELECT parent, 1 AS step, amount FROM new UNION ALL SELECT parent, -1, amount FROM family.children WHERE id = ANY ($1)) changes
		GROUP BY parent
		ON CONFLICT (id) DO UPDATE SET children = p.children + excluded.children, total = p.total + excluded.total`
)

// flatViews give the SQL for a topic, by the last part of its name. Its parameters are an array for each field.
var flatViews = map[string]func(topic string, fields []*avro.Field) string{
	"rows": upsertRows,
	"family": func(topic string, _ []*avro.Field) string {
		return map[string]string{"parents": saveParents, "children": saveChildren}[topic]
	},
}

func upsertRows(schema string, fields []*avro.Field) string {
	var arrays, updates []string
	for i, field := range fields {
		arrays = append(arrays, fmt.Sprintf("$%d::%s[]", i+1, map[avro.Type]string{avro.Long: "bigint", avro.String: "text"}[field.Type().Type()]))
		updates = append(updates, fmt.Sprintf("%[1]s = excluded.%[1]s", field.Name()))
	}
	return fmt.Sprintf("INSERT INTO %s.things SELECT * FROM unnest(%s) ON CONFLICT (id) DO UPDATE SET %s",
		schema, strings.Join(arrays, ", "), strings.Join(updates[1:], ", "))
}

// flat plans one statement for each topic, from the last record of each key. A topic has one
// schema, of longs and strings.
func (d *decoder) flat(sql func(string, []*avro.Field) string) planner {
	return func(ctx context.Context, records []*kgo.Record, b *batch) error {
		latest := map[string]map[string][]byte{}
		for _, r := range records {
			if latest[r.Topic] == nil {
				latest[r.Topic] = map[string][]byte{}
			}
			latest[r.Topic][string(r.Key)] = r.Value
		}
		for topic, values := range latest {
			fields, arrays, err := d.columns(ctx, values)
			if err != nil {
				return err
			}
			b.add(do(sql(topic[strings.LastIndex(topic, ".")+1:], fields), arrays...), [16]byte{})
		}
		return nil
	}
}

// columns decodes records into an array for each field.
func (d *decoder) columns(ctx context.Context, values map[string][]byte) (fields []*avro.Field, arrays []any, err error) {
	var longs [][]int64
	var texts [][]string
	reader := avro.NewReader(nil, 0)
	for _, value := range values {
		if fields == nil {
			schema, err := d.schema(ctx, binary.BigEndian.Uint32(value[1:]))
			if err != nil {
				return nil, nil, err
			}
			fields = schema.(*avro.RecordSchema).Fields()
			longs, texts = make([][]int64, len(fields)), make([][]string, len(fields))
		}
		reader.Reset(value[5:])
		for i, field := range fields {
			if field.Type().Type() == avro.Long {
				longs[i] = append(longs[i], reader.ReadLong())
			} else {
				texts[i] = append(texts[i], reader.ReadString())
			}
		}
	}
	for i := range fields {
		if longs[i] != nil {
			arrays = append(arrays, longs[i])
		} else {
			arrays = append(arrays, texts[i])
		}
	}
	return fields, arrays, reader.Error
}
