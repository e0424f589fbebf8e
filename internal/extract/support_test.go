package extract_test

import (
	"encoding/binary"
	"fmt"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/viewfold/viewfold/internal/cell"
	"github.com/viewfold/viewfold/internal/extract"
	"github.com/viewfold/viewfold/internal/kafka"
	"github.com/viewfold/viewfold/internal/testenv"
	"github.com/viewfold/viewfold/schema"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// A world is a registry with one topic, books.
type world struct {
	testing.TB
	fake *srfake.Registry
	db   *pgxpool.Pool
}

func newWorld(t testing.TB) *world {
	w := &world{TB: t, fake: srfake.New()}
	t.Cleanup(w.fake.Close)
	return w
}

// registry returns a client with empty caches, as a new process has.
func (w *world) registry() *schema.Registry {
	r, err := schema.NewRegistry(schema.Config{URL: w.fake.URL(), DB: w.db})
	require.NoError(w, err)
	return r
}

type writer struct {
	testing.TB
	*schema.Writer
}

func (w *world) register(subject, text string) writer {
	w.Helper()
	registered, err := w.registry().Register(w.Context(), subject, text)
	require.NoError(w, err)
	return writer{w.TB, registered}
}

func (w *world) values(text string) writer { return w.register("books-value", text) }

func (w writer) json(text string) []byte {
	w.Helper()
	value, err := w.EncodeJSON([]byte(text))
	require.NoError(w, err)
	return value
}

// raw frames Avro that the test spells out: an int is a long, a string has its length before it,
// and bytes stand for themselves.
func (w writer) raw(parts ...any) []byte {
	value := binary.BigEndian.AppendUint32([]byte{0}, uint32(w.ID()))
	for _, part := range parts {
		switch part := part.(type) {
		case int:
			value = binary.AppendVarint(value, int64(part))
		case string:
			value = append(binary.AppendVarint(value, int64(len(part))), part...)
		default:
			value = append(value, part.([]byte)...)
		}
	}
	return value
}

// record takes fields as "NAME TYPE", where TYPE is a bare name, or JSON with any further attributes.
func record(name string, fields ...string) string {
	texts := make([]string, len(fields))
	for i, field := range fields {
		name, typ, _ := strings.Cut(field, " ")
		if !strings.ContainsAny(typ[:1], `"[{`) {
			typ = `"` + typ + `"`
		}
		texts[i] = fmt.Sprintf(`{"name": %q, "type": %s}`, name, typ)
	}
	return fmt.Sprintf(`{"type": "record", "name": %q, "fields": [%s]}`, name, strings.Join(texts, ", "))
}

func array(items string) string { return `{"type": "array", "items": ` + items + `}` }

func path(text string) extract.Path {
	if text == "" {
		return extract.Path{}
	}
	return must(extract.ParsePath(text))
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// on makes a route. A column is "PATH TYPE", and then any of key, optional, default=X and as=NAME.
func on(when extract.On, columns ...string) extract.Route {
	route := extract.Route{On: when}
	for _, column := range columns {
		words := strings.Fields(column)
		f := extract.Field{Name: "books.c", Path: path(words[0]), Type: must(cell.ParseType(words[1]))}
		for _, word := range words[2:] {
			switch option, value, _ := strings.Cut(word, "="); option {
			case "key":
				f.Key = true
			case "optional":
				f.Optional = true
			case "as":
				f.Name = "books." + value
			default:
				f.HasDefault, f.Default = true, must(f.Type.Parse(value))
			}
		}
		route.Fields = append(route.Fields, f)
	}
	return route
}

func row(columns ...string) extract.Route { return on(extract.Row, columns...) }

func event(name string, columns ...string) extract.Route {
	route := on(extract.Event, columns...)
	route.Type = name
	return route
}

func each(list string, route extract.Route) extract.Route {
	route.Each = path(list)
	return route
}

type reader struct {
	testing.TB
	*extract.Extractor
	spec extract.Spec
}

func (w *world) read(routes ...extract.Route) reader { return w.readAs(extract.Spec{}, routes...) }

func (w *world) readAs(spec extract.Spec, routes ...extract.Route) reader {
	spec.Topic, spec.Routes = "books", routes
	return reader{w.TB, extract.New(w.registry(), spec), spec}
}

func valued(value []byte, headers ...string) *extract.Message {
	m := &extract.Message{Value: value}
	for _, header := range headers {
		name, text, _ := strings.Cut(header, "=")
		m.Headers = append(m.Headers, kafka.Header{Key: name, Value: []byte(text)})
	}
	return m
}

func (r reader) result(m *extract.Message) *extract.Result {
	r.Helper()
	result, err := r.Extract(r.Context(), m)
	require.NoError(r, err)
	return result
}

// show gives tuples as "a|b; c|d". If there are several routes, each tuple starts with its own.
func (r reader) show(matches []extract.Match) string {
	var tuples []string
	for _, match := range matches {
		var cells []string
		if len(r.spec.Routes) > 1 {
			cells = append(cells, fmt.Sprint("#", match.Route))
		}
		rest := match.Tuple
		for _, f := range r.spec.Routes[match.Route].Fields {
			c, unchanged, next := cell.Next(rest)
			if rest, cells = next, append(cells, f.Type.Text(c)); unchanged {
				cells[len(cells)-1] = "UNCHANGED"
			}
		}
		require.Empty(r, rest)
		tuples = append(tuples, strings.Join(cells, "|"))
	}
	return strings.Join(tuples, "; ")
}

func (r reader) gives(m *extract.Message, want string) {
	r.Helper()
	require.Equal(r, want, r.show(r.result(m).Matches))
}

func (r reader) refuses(m *extract.Message, parts ...string) {
	r.Helper()
	result, err := r.Extract(r.Context(), m)
	require.NotErrorIs(r, err, schema.ErrUnavailable)
	for _, part := range parts {
		require.ErrorContains(r, err, part)
	}
	require.Empty(r, result.Matches)
}
