//go:build proof

package proof

import (
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/viewfold/viewfold/internal/registry"
	"github.com/viewfold/viewfold/internal/testenv"
	"github.com/viewfold/viewfold/schema"
)

// startApicurio returns the address of its Confluent-compatible API.
func startApicurio(t *testing.T) string {
	t.Helper()
	const version = "2.3.1.Final"
	dir, address := t.TempDir(), freeAddress(t)
	run(t, nil, "mvn", "--batch-mode", "--quiet", "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy",
		"-Dartifact=io.apicurio:apicurio-registry-app:"+version+":tar.gz:all", "-DoutputDirectory="+dir)
	program := filepath.Join(dir, "apicurio-registry-app-"+version)
	run(t, nil, "tar", "-C", dir, "-xzf", program+"-all.tar.gz")
	host, port, _ := strings.Cut(address, ":")
	start(t, nil, jvm(".", "-Dquarkus.http.host="+host, "-Dquarkus.http.port="+port, "-jar", program+"-runner.jar")...)
	url := "http://" + address + "/apis/ccompat/v6"
	client, err := sr.NewClient(sr.URLs(url), sr.HTTPClient(&http.Client{Timeout: *patience}))
	require.NoError(t, err)
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		_, err := client.Subjects(t.Context())
		assert.NoError(c, err)
	}, *patience, 300*time.Millisecond)
	return url
}

func book(fields string) string {
	return `{"type": "record", "name": "Book", "fields": [{"name": "id", "type": "long"}` + fields + `]}`
}

func TestApicurioServesAsTheRegistry(t *testing.T) {
	url := startApicurio(t)
	theirs, err := sr.NewClient(sr.URLs(url))
	require.NoError(t, err)
	ours, err := schema.NewRegistry(schema.Config{URL: url})
	require.NoError(t, err)
	encode := func(t *testing.T, subject, text, value string) []byte {
		t.Helper()
		writer, err := ours.Register(t.Context(), subject, text)
		require.NoError(t, err)
		data, err := writer.EncodeJSON([]byte(value))
		require.NoError(t, err)
		return data
	}

	t.Run("an unknown id or subject is not an outage", func(t *testing.T) {
		_, err := ours.JSON(t.Context(), []byte{0, 0, 0, 99, 99, 0})
		assert.ErrorIs(t, err, schema.ErrNotFound)
		_, err = ours.Latest(t.Context(), "none-value")
		assert.ErrorIs(t, err, schema.ErrNotFound)
	})
	t.Run("an old record takes a later version's alias and default", func(t *testing.T) {
		old := encode(t, "a/b-value", book(`, {"name": "name", "type": "string"}`), `{"id": 1, "name": "Emma"}`)
		encode(t, "a/b-value", book(`, {"name": "title", "type": "string", "aliases": ["name"]}, {"name": "copies", "type": "int", "default": 7}`), `{"id": 2, "title": ""}`)
		var got struct {
			Title  string
			Copies int
		}
		require.NoError(t, ours.Decode(t.Context(), old, &got))
		assert.Equal(t, "Emma", got.Title)
		assert.Equal(t, 7, got.Copies)
	})
	t.Run("a reference is read at its pinned version", func(t *testing.T) {
		encode(t, "state", `{"type": "enum", "name": "State", "symbols": ["IN"]}`, `"IN"`)
		encode(t, "state", `{"type": "enum", "name": "State", "symbols": ["OUT", "IN"]}`, `"IN"`)
		id, err := theirs.RegisterSchema(t.Context(), "loans-value", sr.Schema{
			Schema: book(`, {"name": "state", "type": "State"}`), References: []sr.SchemaReference{{Name: "State", Subject: "state", Version: 1}},
		}, -1, -1)
		require.NoError(t, err)
		text, err := ours.JSON(t.Context(), []byte{0, 0, 0, byte(id >> 8), byte(id), 2, 0})
		require.NoError(t, err)
		assert.JSONEq(t, `{"id": 1, "state": "IN"}`, string(text))
	})
	t.Run("it judges a proposed schema", func(t *testing.T) {
		encode(t, "judged-value", book(""), `{"id": 1}`)
		breaking := book(`, {"name": "isbn", "type": "string"}`)
		verdict, err := (*registry.Registry)(ours).Compatible(t.Context(), "judged-value", breaking)
		require.NoError(t, err)
		assert.Equal(t, registry.Verdict{Level: "NONE", Compatible: true}, verdict)

		require.NoError(t, theirs.SetCompatibility(t.Context(), sr.SetCompatibility{Level: sr.CompatBackward}, "judged-value")[0].Err)
		for text, want := range map[string]bool{breaking: false, book(`, {"name": "isbn", "type": "string", "default": ""}`): true} {
			verdict, err := (*registry.Registry)(ours).Compatible(t.Context(), "judged-value", text)
			require.NoError(t, err)
			assert.Equal(t, "BACKWARD", verdict.Level)
			assert.Equal(t, want, verdict.Compatible)
		}
		_, err = ours.Register(t.Context(), "judged-value", breaking)
		assert.ErrorIs(t, err, schema.ErrRefused)

		encode(t, "judged-value", book(`, {"name": "isbn", "type": "string", "default": ""}`), `{"id": 1}`)
		for level, want := range map[sr.CompatibilityLevel]bool{sr.CompatBackward: true, sr.CompatBackwardTransitive: false} {
			require.NoError(t, theirs.SetCompatibility(t.Context(), sr.SetCompatibility{Level: level}, "judged-value")[0].Err)
			verdict, err := (*registry.Registry)(ours).Compatible(t.Context(), "judged-value", breaking)
			require.NoError(t, err)
			assert.Equal(t, want, verdict.Compatible, level)
		}
	})
	t.Run("schemas that evolve at random are checked and projected", func(t *testing.T) {
		var evolving []avroCase
		for _, c := range decodeLines[avroCase](t, run(t, nil, python(t, "cases.py", *seed, "5")...)) {
			if len(c.Values) > 1 {
				evolving = append(evolving, c)
			}
		}
		s := newSite(t, testenv.Brokers(t), url)
		definition := s.project(evolving)
		s.succeeds("check", "--views", definition)
		s.succeeds("run", "--until-caught-up", "--views", definition)
		s.serves(evolving)
	})
}
