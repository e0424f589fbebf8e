package extract_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/viewfold/viewfold/internal/extract"
	"github.com/viewfold/viewfold/schema"
)

func FuzzParsePath(f *testing.F) {
	for _, text := range []string{"a.b", "$key", "$value.a", "$header.a.b", "$index", "$", "."} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if p, err := extract.ParsePath(text); err == nil {
			require.False(t, p.IsZero())
			require.Equal(t, p, path(p.String()))
		}
	})
}

// shelf is a registry in memory, where schema n is at index n and has no other versions.
type shelf struct {
	schema.Client
	texts []string
}

func (s shelf) ByID(_ context.Context, id int) (schema.Entry, error) {
	if id < 0 || id >= len(s.texts) {
		return schema.Entry{}, schema.ErrNotFound
	}
	return schema.Entry{Text: s.texts[id]}, nil
}

func (shelf) IDOf(context.Context, string) (int, error)           { return 0, schema.ErrNotFound }
func (shelf) Uses(context.Context, int) ([]schema.Version, error) { return nil, nil }

// A reader that has seen other records, bad ones too, must answer as a new one does.
func FuzzExtract(f *testing.F) {
	fields := []string{`id ["long", "string", "null"]`, "copies " + array(`["null", `+record("Copy", "price "+money, "colour "+colour)+`]`),
		`extra {"type": "map", "values": ["null", "double", "Copy"]}`}
	reg := must(schema.NewRegistry(schema.Config{Client: shelf{texts: []string{`"long"`, record("Book", fields...), envelope(fields...), wrapper}}}))
	routes := []extract.Route{
		row("id bigint key", "extra.a jsonb", "extra.b.price numeric optional", "$key text"), on(extract.Delete, "id text key"),
		each("copies", row("$index int", "$item.price numeric", "$item jsonb")), event("Book", "$value jsonb"), on(extract.Truncate),
	}
	specs := []extract.Spec{
		{Routes: routes}, {Debezium: true, EventID: path("$source.lsn"), Routes: routes},
		{EventType: path("payload"), Routes: []extract.Route{event("Deposit", "payload.amount smallint")}},
	}
	var used []*extract.Extractor
	for _, spec := range specs {
		used = append(used, extract.New(reg, spec))
	}
	const book = "\x00\x02\x02\x02\x02\xfb\x02\x00\x02\x02b\x04\x02\x01\x00\x00"
	f.Add([]byte("7"), []byte("\x00\x00\x00\x00\x01"+book))
	f.Add([]byte("\x00\x00\x00\x00\x00\x02"), []byte("\x00\x00\x00\x00\x02\x00\x02"+book+"\x02\x02u"))
	f.Add([]byte("7"), []byte("\x00\x00\x00\x00\x02\x00\x00\x02\x02d"))
	f.Add([]byte{}, []byte("\x00\x00\x00\x00\x03\x02\x02\x04"))
	f.Fuzz(func(t *testing.T, key, value []byte) {
		for i, spec := range specs {
			for _, m := range []*extract.Message{{Key: key, Value: value}, {Key: key}} {
				want, wantErr := extract.New(reg, spec).Extract(t.Context(), m)
				got, err := used[i].Extract(t.Context(), m)
				require.NotErrorIs(t, err, schema.ErrUnavailable)
				require.Equal(t, wantErr, err)
				r := reader{TB: t, spec: spec}
				require.Equal(t, r.show(want.Matches), r.show(got.Matches))
			}
		}
	})
}
