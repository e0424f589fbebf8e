package views_test

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/viewfold/viewfold/views"
	"github.com/viewfold/viewfold/views/internal/fold"
)

func asJSON(t *testing.T, p *views.Projection) string {
	text, err := json.Marshal(p)
	require.NoError(t, err)
	return string(text)
}

func TestFilesAreReadAsEditorsSaveThem(t *testing.T) {
	text := "description: Bücher 📚\n" + sound
	windows := "\uFEFF" + strings.ReplaceAll(text, "\n", "\r\n")
	wide := func(order binary.ByteOrder) string {
		encoded, err := binary.Append(nil, order, utf16.Encode([]rune(windows)))
		require.NoError(t, err)
		return string(encoded)
	}
	for name, saved := range map[string]string{
		"BOM and CRLF": windows, "UTF-16LE": wide(binary.LittleEndian), "UTF-16BE": wide(binary.BigEndian),
		"blank lines": strings.ReplaceAll(text, "\n", "\n\n"), "no last newline": strings.TrimSpace(text), "empty documents": "---\n---\n" + text + "---\n",
	} {
		assert.Equal(t, asJSON(t, parse(t, text)), asJSON(t, parse(t, saved)), name)
	}
	_, err := views.Parse("f", []byte(strings.Replace(windows, "label: text", "label:", 1)))
	assert.ErrorContains(t, err, "f:11:")
}

func TestUnreadableFilesSayWhy(t *testing.T) {
	bomb := "tables: {t: {columns: {c: {default: [&a0 [x, x]"
	for i := range 30 {
		bomb += fmt.Sprintf(", &a%d [*a%d, *a%[2]d]", i+1, i)
	}
	for text, want := range map[string]string{
		"":                             "the file is empty",
		"# only a comment":             "the file is empty",
		"- a list":                     "expected `name: value` pairs",
		"description: B\xfccher":       "save the file as UTF-8",
		strings.Repeat("#", 1<<20+1):   "limit of 1 MiB",
		"tables: &a {<<: [*a, *a]}":    "too large or nested too deeply",
		"views: &a {v: {fields: *a}}":  "too large or nested too deeply",
		bomb + "]}}}}":                 "too large or nested too deeply",
		strings.Repeat("[", 100_000):   "depth",
		"tables: {[a, b]: {topic: t}}": "is not a name",
	} {
		_, err := views.Parse("f", []byte(text))
		assert.ErrorContains(t, err, want, "%.40s", text)
	}
}

func TestAFolderGivesEachOfItsDefinitionsOnce(t *testing.T) {
	dir := t.TempDir()
	_, err := views.Load(dir)
	assert.ErrorContains(t, err, "holds no .yaml or .yml file")
	write := func(name, text string) {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	write("a.yaml", sound+"---\n"+strings.Replace(sound, "library", "second", 1))
	write("b.YML", strings.Replace(sound, "library", "third", 1))
	write(".a.yaml", "an editor's copy")
	write("notes.txt", "no definition")
	projections, err := views.Load(dir)
	require.NoError(t, err)
	assert.Len(t, projections, 3)

	write("c.yaml", strings.Replace(sound, "library", "Library", 1))
	_, err = views.Load(dir)
	assert.ErrorContains(t, err, "c.yaml:1: projection: Library is also defined in")
}

func TestTopicNamesTakeEnvironmentVariables(t *testing.T) {
	t.Setenv("STAGE", "test")
	p := parse(t, strings.NewReplacer("topic: books", "topic: ${STAGE}.books", "  books: {event_id", "  ${STAGE}.books: {event_id").Replace(sound))
	assert.Equal(t, []string{"shelves", "test.books"}, p.TopicNames())
	assert.Equal(t, "test.books", p.Topics[0].Name)
}

// A definition is either refused with a Mistake, or survives being stored as JSON.
func FuzzParse(f *testing.F) {
	f.Add([]byte(sound))
	for _, file := range []string{"testdata/library.yaml", "testdata/bank.yaml", "../examples/shop/shop.yaml"} {
		text, err := os.ReadFile(file)
		require.NoError(f, err)
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		projections, err := views.Parse("f", text)
		for _, p := range projections {
			var stored views.Projection
			require.NoError(t, json.Unmarshal([]byte(asJSON(t, p)), &stored))
			require.NoError(t, stored.Validate())
			require.Equal(t, asJSON(t, p), asJSON(t, &stored))
			_, err = fold.Compile(p, "s")
			_, again := fold.Compile(&stored, "s")
			require.Equal(t, err == nil, again == nil)
		}
		if err != nil {
			require.ErrorAs(t, err, new(*views.Mistake))
		}
	})
}
