package avro

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	hamba "github.com/hamba/avro/v2"

	"github.com/viewfold/viewfold/internal/cell"
)

// MaxSchemaSize bounds a schema's text.
const MaxSchemaSize = 8 << 20

// sourceProperty ties what hamba parsed to the JSON object that it came from.
const sourceProperty = "source"

// parser runs hamba on a stripped copy of a schema. On the original, hamba refuses names and
// defaults that registries accept, reads long defaults through a float, and drops logical types
// that it does not know. So it sees the structure alone, and the rest is read from the original.
type parser struct {
	sources []map[string]any
	defined map[string]bool
	named   map[string]*Type
}

// Parse reads the last of the texts. Those before it define the names that it refers to.
func Parse(texts ...string) (t *Type, err error) {
	defer func() {
		if p := recover(); p != nil {
			t, err = nil, fmt.Errorf("not a valid Avro schema: %v", p)
		}
	}()
	p := parser{defined: map[string]bool{}, named: map[string]*Type{}}
	cache := &hamba.SchemaCache{} // the default cache is shared by name among all versions
	for _, text := range texts {
		parsed, err := p.parse(text, cache)
		if err != nil {
			return nil, fmt.Errorf("not a valid Avro schema: %w", err)
		}
		clear(p.named) // a later text may define a name again
		t = p.convert(parsed)
	}
	return t, nil
}

func (p *parser) parse(text string, cache *hamba.SchemaCache) (hamba.Schema, error) {
	if len(text) > MaxSchemaSize {
		return nil, fmt.Errorf("it is larger than %d MiB", MaxSchemaSize>>20)
	}
	tree, err := cell.DecodeJSON([]byte(strings.TrimPrefix(text, "\uFEFF")))
	if err != nil {
		return nil, err
	}
	stripped, err := json.Marshal(p.strip(tree, ""))
	if err != nil {
		return nil, err
	}
	parsed, err := hamba.ParseBytesWithCache(stripped, "", cache)
	if err != nil {
		return nil, errors.New(unescape(strings.TrimPrefix(err.Error(), "avro: ")))
	}
	return parsed, nil
}

func (p *parser) strip(node any, namespace string) any {
	switch node := node.(type) {
	case string:
		if node == "error" || slices.Contains(kindNames, node) {
			return node
		}
		if full := qualify(node, namespace); p.defined[full] {
			return escape(full)
		}
		return escape(node)
	case []any:
		branches := make([]any, len(node))
		for i, branch := range node {
			branches[i] = p.strip(branch, namespace)
		}
		return branches
	case map[string]any:
		return p.stripObject(node, namespace)
	}
	return node
}

func (p *parser) stripObject(node map[string]any, namespace string) any {
	if _, nested := node["type"].(map[string]any); nested {
		return p.strip(node["type"], namespace)
	}
	out := p.standIn(node)
	if name, ok := node["name"].(string); ok && slices.Contains([]any{"record", "error", "enum", "fixed"}, node["type"]) {
		if own, ok := node["namespace"].(string); ok {
			namespace = own
		}
		name = qualify(name, namespace)
		namespace = name[:max(strings.LastIndexByte(name, '.'), 0)]
		p.defined[name], out["name"] = true, escape(name)
	}
	for _, key := range []string{"type", "items", "values"} {
		if part, ok := node[key]; ok {
			out[key] = p.strip(part, namespace)
		}
	}
	for _, key := range []string{"size", "logicalType"} {
		if part, ok := node[key]; ok {
			out[key] = part
		}
	}
	if symbols := texts(node["symbols"]); symbols != nil {
		for i := range symbols {
			symbols[i] = escape(symbols[i])
		}
		out["symbols"] = symbols
	}
	if fields, ok := node["fields"].([]any); ok {
		out["fields"] = p.stripFields(fields, namespace)
	}
	return out
}

func (p *parser) stripFields(fields []any, namespace string) []any {
	out := make([]any, len(fields))
	for i, field := range fields {
		field, _ := field.(map[string]any)
		stripped := p.standIn(field)
		if name, ok := field["name"].(string); ok {
			stripped["name"] = escape(name)
		}
		if t, ok := field["type"]; ok {
			stripped["type"] = p.strip(t, namespace)
		}
		out[i] = stripped
	}
	return out
}

func (p *parser) standIn(source map[string]any) map[string]any {
	p.sources = append(p.sources, source)
	return map[string]any{sourceProperty: len(p.sources) - 1}
}

func (p *parser) source(parsed any) map[string]any {
	if holder, ok := parsed.(hamba.PropertySchema); ok {
		if i, ok := holder.Prop(sourceProperty).(float64); ok {
			return p.sources[int(i)]
		}
	}
	return nil
}

func (p *parser) convert(parsed hamba.Schema) *Type {
	if ref, ok := parsed.(*hamba.RefSchema); ok {
		parsed = ref.Schema()
	}
	source := p.source(parsed)
	t := &Type{Kind: Kind(slices.Index(kindNames, string(parsed.Type()))), Name: string(parsed.Type())}
	if named, ok := parsed.(hamba.NamedSchema); ok {
		t.Name, t.Aliases = unescape(named.FullName()), texts(source["aliases"])
		if known := p.named[t.Name]; known != nil {
			return known
		}
		p.named[t.Name] = t
	}
	switch s := parsed.(type) {
	case *hamba.RecordSchema:
		for _, f := range s.Fields() {
			source := p.source(f)
			fallback, ok := source["default"]
			t.Fields = append(t.Fields, Field{unescape(f.Name()), texts(source["aliases"]), p.convert(f.Type()), ok, fallback})
		}
	case *hamba.UnionSchema:
		for _, branch := range s.Types() {
			t.Branches = append(t.Branches, p.convert(branch))
		}
	case *hamba.ArraySchema:
		t.Elem = p.convert(s.Items())
	case *hamba.MapSchema:
		t.Elem = p.convert(s.Values())
	case *hamba.EnumSchema:
		t.symbols = texts(source["symbols"])
	case *hamba.FixedSchema:
		t.size = s.Size()
	}
	t.interpret(source)
	return t
}

func qualify(name, namespace string) string {
	if namespace == "" || strings.Contains(name, ".") {
		return strings.TrimPrefix(name, ".")
	}
	return namespace + "." + name
}

func texts(list any) (out []string) {
	items, _ := list.([]any)
	for _, item := range items {
		out = append(out, fmt.Sprint(item))
	}
	return out
}

var (
	needsEscape = regexp.MustCompile(`^[0-9]|[^A-Za-z0-9]`)
	escaped     = regexp.MustCompile(`_[0-9]+_`)
)

func escape(name string) string {
	return needsEscape.ReplaceAllStringFunc(name, func(s string) string { return fmt.Sprintf("_%d_", []rune(s)[0]) })
}

func unescape(text string) string {
	return escaped.ReplaceAllStringFunc(text, func(s string) string {
		code, _ := strconv.ParseInt(strings.Trim(s, "_"), 10, 32)
		return string(rune(code))
	})
}
