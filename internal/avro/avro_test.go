package avro_test

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/viewfold/viewfold/internal/avro"
	"github.com/viewfold/viewfold/internal/cell"
)

const everything = `{"type": "record", "name": "a.All", "fields": [
	{"name": "flag", "type": "boolean", "default": true},
	{"name": "n", "type": ["int", "null", "string"], "default": 1},
	{"name": "f", "type": "double", "default": 0.5},
	{"name": "price", "type": {"type": "fixed", "name": "Price", "size": 3, "logicalType": "decimal", "precision": 6, "scale": 2}, "default": "\u0000\u0000\u0001"},
	{"name": "at", "type": {"type": "long", "logicalType": "timestamp-micros"}, "default": 0},
	{"name": "big", "type": {"type": "bytes", "logicalType": "big-decimal"}, "default": "\u0002\u0001\u0000"},
	{"name": "kind", "type": {"type": "enum", "name": "Kind", "symbols": ["A", "B"]}, "default": "B"},
	{"name": "list", "type": {"type": "array", "items": ["null", "long"]}, "default": [null, 1]},
	{"name": "more", "type": {"type": "map", "values": "All"}, "default": {}}]}`

func TestParseTakesWhatRegistriesHold(t *testing.T) {
	parsed, err := avro.Parse(`{"type": "record", "name": "bücher-2", "namespace": "my-db.1", "fields": [
		{"name": "shelf-id", "type": ["null", "long"], "default": 9007199254740993},
		{"name": "_1_", "type": {"type": {"type": "enum", "name": "E", "symbols": ["a-b"]}}},
		{"name": "next", "type": ["null", "bücher-2"]}]}`)
	require.NoError(t, err)
	assert.Equal(t, "my-db.1.bücher-2", parsed.Name)
	assert.Equal(t, []string{"shelf-id", "_1_"}, []string{parsed.Fields[0].Name, parsed.Fields[1].Name})
	assert.Equal(t, []string{"a-b"}, parsed.Fields[1].Type.Symbols())
	assert.Same(t, parsed, parsed.Fields[2].Type.Branches[1])

	fallback, err := parsed.Fields[0].Default()
	require.NoError(t, err)
	text, err := avro.JSON(fallback)
	require.NoError(t, err)
	assert.Equal(t, "9007199254740993", string(text))
}

func TestParseRefusesWhatIsNoSchema(t *testing.T) {
	_, err := avro.Parse(everything)
	require.NoError(t, err)
	for _, text := range []string{
		"", "{", "7", `"a.All"`, `{"type": "record"}`, `["int", "int"]`, `"int" "int"`, `{"type": "fixed", "name": "F", "size": -1}`,
		strings.Repeat(`{"type": "array", "items": `, 20_000), `"int"` + strings.Repeat(" ", avro.MaxSchemaSize),
	} {
		_, err := avro.Parse(text)
		assert.ErrorContains(t, err, "not a valid Avro schema", "%.40s", text)
	}
}

func TestLoadBoundsWorkThatTakesNoBytes(t *testing.T) {
	doubling := `{"type": "record", "name": "R0", "fields": []}`
	for i := 1; i < 60; i++ {
		doubling = fmt.Sprintf(`{"type": "record", "name": "R%d", "fields": [{"name": "a", "type": %s}, {"name": "b", "type": "R%d"}]}`, i, doubling, i-1)
	}
	for text, want := range map[string]string{
		doubling: "claims more items", `{"type": "record", "name": "R", "fields": [{"name": "a", "type": "R"}]}`: "nested more than",
	} {
		parsed, err := avro.Parse(text)
		require.NoError(t, err)
		assert.ErrorContains(t, avro.NewIndex(parsed).Load(nil), want)
	}
}

// hamba's decoders trust the counts in their input, and accept a value that is cut off.
func TestHambaOnlyParsesSchemas(t *testing.T) {
	var used []string
	require.NoError(t, filepath.WalkDir("../..", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case slices.Contains([]string{"bench", "node_modules", ".cache", ".git"}, entry.Name()):
			return fs.SkipDir
		case !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go"):
			return nil
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		if err != nil || !slices.ContainsFunc(file.Imports, func(i *ast.ImportSpec) bool { return strings.Contains(i.Path.Value, "hamba/avro") }) {
			return err
		}
		assert.Equal(t, "../../internal/avro/parse.go", filepath.ToSlash(path))
		for node := range ast.Preorder(file) {
			if selector, ok := node.(*ast.SelectorExpr); ok && fmt.Sprint(selector.X) == "hamba" {
				used = append(used, selector.Sel.Name)
			}
		}
		return nil
	}))
	require.NotEmpty(t, used)
	for _, name := range used {
		assert.Regexp(t, `^(\w*Schema|SchemaCache|ParseBytesWithCache)$`, name)
	}
}

// exercise reads a value that passed Load in every way there is. None may panic or give a bad cell.
func exercise(t *testing.T, root *avro.Spot) {
	var r avro.Reader
	compiler := avro.Compiler{Debezium: true}
	r.Seek(root)
	_ = compiler.Compile(root.Type, reflect.TypeFor[any]())(&r, reflect.ValueOf(new(any)).Elem())

	spots := []*avro.Spot{root.Written()}
	for i := 0; spots[0] != nil && i < len(spots[0].Type.Fields); i++ {
		spots = append(spots, spots[0].Part(i).Written())
	}
	for _, spot := range slices.DeleteFunc(spots, func(s *avro.Spot) bool { return s == nil }) {
		for scalar := cell.Text; scalar <= cell.JSONB; scalar++ {
			for _, to := range []cell.Type{scalar, scalar.Array()} {
				b := cell.Buffer{B: []byte{}}
				r.Seek(spot)
				if convert, err := avro.Convert(spot.Type, to); err != nil || convert(&r, &b) != nil {
					continue
				}
				if text := to.Text(b.B); to == cell.JSONB {
					again, err := to.Parse(text)
					require.NoError(t, err)
					require.Equal(t, text, to.Text(again))
				}
			}
		}
	}
}

func FuzzSchemaAndValue(f *testing.F) {
	f.Add(everything, []byte("\x01\x04\x02a\x00\x00\x00\x00\x00\x00\xf0\x7f\xff\xff\xfb\x02\x06\x02\x01\x04\x02\x02\x02\x08\x00\x00"))
	f.Add(`{"type": "map", "values": ["float", {"type": "int", "logicalType": "date"}]}`, []byte("\x02\x02a\x02\x02\x00"))
	f.Add(`{"type": "string", "connect.name": "io.debezium.data.Json"}`, []byte("\x06[1]"))
	f.Add(`{"type": "fixed", "name": "U", "size": 16, "logicalType": "uuid"}`, []byte("0123456789abcdef"))
	f.Fuzz(func(t *testing.T, text string, value []byte) {
		parsed, err := avro.Parse(text)
		if err != nil {
			return
		}
		for i := range parsed.Fields {
			if fallback, err := parsed.Fields[i].Default(); err == nil {
				exercise(t, fallback)
			}
		}
		if index := avro.NewIndex(parsed); index.Load(value) == nil {
			exercise(t, index.Root)
		}
	})
}

func FuzzEncodeJSON(f *testing.F) {
	parsed, err := avro.Parse(everything)
	require.NoError(f, err)
	f.Add(`{}`)
	f.Add(`{"n": "x", "f": "NaN", "price": "-1.5", "at": "2026-01-02T03:04:05Z", "big": 1e3, "more": {"a": {"kind": "A", "list": []}}}`)
	f.Fuzz(func(t *testing.T, text string) {
		value, err := avro.EncodeJSON(nil, parsed, []byte(text))
		if err != nil {
			return
		}
		index := avro.NewIndex(parsed)
		require.NoError(t, index.Load(value))
		exercise(t, index.Root)
	})
}
