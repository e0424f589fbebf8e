package views

import (
	"encoding/json"
	"flag"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/viewfold/viewfold/internal/cell"
)

var writeJSONSchema = flag.Bool("write-json-schema", false, "write viewfold.schema.json anew")

type schemaNode = map[string]any

// A schemaWriter follows the same tags as the reader of YAML, and takes its descriptions from the
// model's doc comments.
type schemaWriter struct {
	definitions schemaNode
	// comments has the keys TYPE and TYPE.FIELD.
	comments map[string]string
}

func makeJSONSchema(t *testing.T) string {
	w := &schemaWriter{definitions: schemaNode{}, comments: map[string]string{}}
	file, err := parser.ParseFile(token.NewFileSet(), "definition.go", nil, parser.ParseComments)
	require.NoError(t, err)
	var typeName string
	for node := range ast.Preorder(file) {
		switch n := node.(type) {
		case *ast.GenDecl:
			if spec, ok := n.Specs[0].(*ast.TypeSpec); ok {
				typeName = spec.Name.Name
				w.comments[typeName] = n.Doc.Text()
			}
		case *ast.Field:
			for _, name := range n.Names {
				w.comments[typeName+"."+name.Name] = n.Doc.Text()
			}
		}
	}
	root := w.object(reflect.TypeFor[Projection]())
	root["$schema"], root["title"], root["definitions"] = "http://json-schema.org/draft-07/schema#", "Viewfold definition", w.definitions
	text, err := json.MarshalIndent(root, "", "  ")
	require.NoError(t, err)
	return string(text) + "\n"
}

func anyOfNodes(nodes ...schemaNode) schemaNode {
	if len(nodes) == 1 {
		return nodes[0]
	}
	return schemaNode{"anyOf": nodes}
}

func (w *schemaWriter) value(t reflect.Type, tag reflect.StructTag) schemaNode {
	text := schemaNode{"type": []string{"string", "number", "boolean"}} // the reader takes any scalar as text
	switch {
	case tag.Get("yaml") == "constant":
		return schemaNode{}
	case t == reflect.TypeFor[Source]():
		return anyOfNodes(text, schemaNode{"type": "object", "properties": schemaNode{"const": schemaNode{}}, "required": []string{"const"}, "additionalProperties": false})
	case tag.Get("choices") != "":
		return schemaNode{"enum": strings.Split(tag.Get("choices"), ",")}
	case t.Kind() == reflect.Struct:
		if w.definitions[t.Name()] == nil {
			w.definitions[t.Name()] = schemaNode{} // a field holds fields
			w.definitions[t.Name()] = w.object(t)
		}
		return schemaNode{"$ref": "#/definitions/" + t.Name()}
	case t.Kind() == reflect.Map || t.Kind() == reflect.Slice:
		item := w.value(t.Elem(), "")
		if _, named := tagged(t.Elem(), "name"); named || t.Kind() == reflect.Map {
			return schemaNode{"type": "object", "additionalProperties": item}
		}
		return anyOfNodes(schemaNode{"type": "array", "items": item}, item)
	case t.Kind() == reflect.Bool:
		return schemaNode{"type": "boolean"}
	case t.Kind() == reflect.Int:
		return schemaNode{"type": "integer"}
	}
	return text
}

func (w *schemaWriter) field(owner reflect.Type, f reflect.StructField) schemaNode {
	if f.Tag.Get("yaml") == "word" {
		return schemaNode{"enum": []string{jsonName(f)}}
	}
	node := w.value(f.Type, f.Tag)
	if owner == reflect.TypeFor[Column]() && f.Name == "Type" {
		var types []string
		for t := cell.Text; t <= cell.JSONB; t++ {
			types = append(types, t.String())
		}
		node["examples"] = types // not an enum, since there are aliases and arrays too
	}
	return node
}

func (w *schemaWriter) object(t reflect.Type) schemaNode {
	if f, ok := tagged(t, "whole"); ok {
		return w.field(t, f)
	}
	properties, required := schemaNode{}, []string{}
	for key, fields := range keysOf(t) {
		var forms []schemaNode
		for _, f := range fields {
			if forms = append(forms, w.field(t, f)); !strings.Contains(f.Tag.Get("json"), ",omitempty") {
				required = append(required, key)
			}
		}
		if properties[key] = anyOfNodes(forms...); len(fields) == 1 {
			properties[key] = w.describe(forms[0], t, t.Name()+"."+fields[0].Name)
		}
	}
	slices.Sort(required)
	node := schemaNode{"type": "object", "properties": properties, "required": required, "additionalProperties": false}
	if f, ok := tagged(t, "short"); ok {
		node = anyOfNodes(w.field(t, f), node)
	}
	return w.describe(node, t, t.Name())
}

// describe adds a doc comment, with YAML's keys in place of the names of fields. One that links to
// a Go name is not for those who write YAML.
func (w *schemaWriter) describe(node schemaNode, owner reflect.Type, name string) schemaNode {
	comment := strings.Join(strings.Fields(w.comments[name]), " ")
	for key, fields := range keysOf(owner) {
		for _, f := range fields {
			comment = regexp.MustCompile(`\b`+f.Name+`\b`).ReplaceAllString(comment, "`"+key+"`")
		}
	}
	if comment != "" && !strings.Contains(comment, "[") {
		node["description"] = comment
	}
	return node
}

func TestTheJSONSchemaIsCurrent(t *testing.T) {
	made := makeJSONSchema(t)
	if *writeJSONSchema {
		require.NoError(t, os.WriteFile("viewfold.schema.json", []byte(made), 0o644))
		return
	}
	if made != JSONSchema {
		t.Fatal("the model or its comments have changed: run `go generate ./views`")
	}
}

// jsonSchemaVerdict validates each document of some YAML.
func jsonSchemaVerdict(t *testing.T, text string) error {
	document, err := jsonschema.UnmarshalJSON(strings.NewReader(JSONSchema))
	require.NoError(t, err)
	compiler := jsonschema.NewCompiler()
	require.NoError(t, compiler.AddResource("viewfold.schema.json", document))
	schema, err := compiler.Compile("viewfold.schema.json")
	require.NoError(t, err)
	for part := range strings.SplitSeq(text, "\n---\n") {
		var value any
		require.NoError(t, yaml.Unmarshal([]byte(part), &value))
		if err := schema.Validate(value); err != nil {
			return err
		}
	}
	return nil
}

func TestEveryDefinitionInTheRepositoryFitsTheJSONSchema(t *testing.T) {
	isDefinition, found := regexp.MustCompile(`(?m)^projection:`), 0
	require.NoError(t, filepath.WalkDir("..", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && slices.Contains([]string{".git", ".cache", "node_modules"}, entry.Name()) && entry.IsDir() {
			return fs.SkipDir
		}
		if err != nil || filepath.Ext(path) != ".yaml" {
			return err
		}
		text, err := os.ReadFile(path)
		if isDefinition.Match(text) {
			found++
			assert.NoError(t, jsonSchemaVerdict(t, string(text)), path)
		}
		return err
	}))
	assert.Positive(t, found)
}

func TestTheJSONSchemaAndTheLoaderAgree(t *testing.T) {
	const base = `
projection: p
tables:
  t: {topic: a, key: [id], columns: {id: text}, events: {E: {delete: true}}}
views:
  v: {type: V, from: t, fields: {id: t.id}, access: public}`
	for _, c := range []struct {
		from, to string
		valid    bool
	}{
		{"key: [id]", "key: id", true},
		{"topic: a", "topic: [a]", true},
		{"id: text", "id: {type: text, from: {const: 1}, default: [1]}", true},
		{"{delete: true}", "[{delete: [id]}, {set: {id: $key}}]", true},
		{"access: public", "access: [{claims: {admin: true}}]", true},
		{"id: t.id", "id: {from: t, match: {id: t.id}, type: W, fields: {n: 1}, limit: 3}", true},
		{"projection: p", "projection: p\non_error: park", true},
		{"projection: p", "projection: p\non_error: ignore", false},
		{"projection: p", "", false},
		{"columns:", "colums:", false},
		{"id: text", "id: {from: id}", false},
		{"id: text", "id: {type: text, from: [id]}", false},
		{"access: public", "access: private", false},
		{"type: V, ", "", false},
		{"id: t.id", "id: {value: t.id, hidden: perhaps}", false},
		{"events:", "handlers: [], events:", false},
	} {
		text := strings.Replace(base, c.from, c.to, 1)
		_, err := Parse("p.yaml", []byte(text))
		assert.Equal(t, c.valid, err == nil, "the loader, on %q: %v", c.to, err)
		assert.Equal(t, c.valid, jsonSchemaVerdict(t, text) == nil, "the schema, on %q", c.to)
	}
}
