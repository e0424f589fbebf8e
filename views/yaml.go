package views

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/viewfold/viewfold/internal/nearmiss"
)

// mostNodes bounds what aliases may expand to, and deepestPath how far they may nest.
const (
	mostNodes   = 200_000
	deepestPath = 40
)

// A reader fills the model from YAML and notes each key's line. The model's tags give the form:
//
//	json         the key, unless a key tag gives another; fields that share one differ in kind
//	choices      the values that a string may have
//	yaml:name    a list of this struct is written as a mapping, and this field takes the key
//	yaml:short   the struct may be written as this field's value alone
//	yaml:whole   the struct is always written as this field's value alone
//	yaml:word    a flag that is written as the name in its json tag
//	yaml:constant a Source that is written as the constant itself
type reader struct {
	p     *Projection
	nodes int
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null" }

func resolve(n *yaml.Node) *yaml.Node { return cmp.Or(n.Alias, n) }

func jsonName(f reflect.StructField) string {
	name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
	return name
}

func tagged(t reflect.Type, form string) (reflect.StructField, bool) {
	if t.Kind() == reflect.Struct {
		for f := range t.Fields() {
			if f.Tag.Get("yaml") == form {
				return f, true
			}
		}
	}
	return reflect.StructField{}, false
}

// keysOf maps the keys of a struct's mapping to the fields that may take their values.
func keysOf(t reflect.Type) map[string][]reflect.StructField {
	keys := map[string][]reflect.StructField{}
	for f := range t.Fields() {
		if form := f.Tag.Get("yaml"); f.IsExported() && form != "name" && form != "-" {
			key := cmp.Or(f.Tag.Get("key"), jsonName(f))
			keys[key] = append(keys[key], f)
		}
	}
	return keys
}

func (r *reader) read(n *yaml.Node, v reflect.Value, at string, tag reflect.StructTag) error {
	n = resolve(n)
	if r.nodes++; r.nodes > mostNodes || strings.Count(at, "/") > deepestPath {
		return r.p.Mistakef(at, "the definition is too large or nested too deeply (the limits are %d values and %d levels)", mostNodes, deepestPath)
	}
	if err := r.checkSplit(n, at); err != nil {
		return err
	}
	switch {
	case v.Type() == reflect.TypeFor[Source]():
		return r.source(n, v, at, tag.Get("yaml") == "constant")
	case isNull(n):
		return r.p.Mistakef(at, "a value is missing")
	case v.Kind() == reflect.Struct:
		return r.object(n, v, at)
	case v.Kind() == reflect.Slice:
		return r.list(n, v, at)
	case v.Kind() == reflect.Map:
		v.Set(reflect.MakeMap(v.Type()))
		return r.entries(n, at, func(key string, value *yaml.Node, at string) error {
			item := reflect.New(v.Type().Elem()).Elem()
			err := r.read(value, item, at, "")
			v.SetMapIndex(reflect.ValueOf(key), item)
			return err
		})
	case n.Kind != yaml.ScalarNode:
		return r.p.Mistakef(at, "expected a single value; if this is meant as text, quote this")
	case v.Kind() == reflect.String && tag.Get("choices") != "":
		v.SetString(strings.ToLower(n.Value))
	case v.Kind() == reflect.String:
		v.SetString(n.Value)
	case n.Decode(v.Addr().Interface()) != nil:
		want := map[reflect.Kind]string{reflect.Bool: "true or false", reflect.Int: "a whole number"}[v.Kind()]
		return r.p.Mistakef(at, "expected %s, not %q", want, n.Value)
	}
	return nil
}

// checkSplit catches an expression that YAML has cut at a comma.
func (r *reader) checkSplit(n *yaml.Node, at string) error {
	for _, item := range n.Content {
		if n.Style&yaml.FlowStyle != 0 && item.Style == 0 && strings.Count(item.Value, "(") > strings.Count(item.Value, ")") {
			r.p.lines[at] = item.Line
			return r.p.Mistakef(at, "inside {} or [] YAML ends a value at a comma, which leaves %q; quote this expression", item.Value)
		}
	}
	return nil
}

// entries visits a mapping, and then what it merges with "<<".
func (r *reader) entries(n *yaml.Node, at string, visit func(key string, value *yaml.Node, at string) error) error {
	seen := map[string]bool{}
	for queue := []*yaml.Node{n}; len(queue) > 0; queue = queue[1:] {
		mapping := resolve(queue[0])
		if r.nodes++; mapping.Kind != yaml.MappingNode || r.nodes > mostNodes {
			return r.p.Mistakef(at, "expected `name: value` pairs")
		}
		for pair := range slices.Chunk(mapping.Content, 2) {
			key, value := pair[0].Value, resolve(pair[1])
			inner := strings.TrimPrefix(at+"/"+key, "/")
			switch {
			case key == "<<" && value.Kind == yaml.SequenceNode:
				queue = append(queue, value.Content...)
			case key == "<<":
				queue = append(queue, value)
			case !seen[key]:
				seen[key], r.p.lines[inner] = true, pair[0].Line
				if err := visit(key, value, inner); err != nil {
					return err
				}
			case mapping == n:
				first := r.p.lines[inner]
				r.p.lines[inner] = pair[0].Line
				return r.p.Mistakef(inner, "%q is already given on line %d", key, first)
			}
		}
	}
	return nil
}

func (r *reader) object(n *yaml.Node, v reflect.Value, at string) error {
	if f, ok := tagged(v.Type(), "whole"); ok {
		return r.read(n, v.FieldByIndex(f.Index), at, f.Tag)
	}
	if f, ok := tagged(v.Type(), "short"); ok && n.Kind != yaml.MappingNode {
		return r.read(n, v.FieldByIndex(f.Index), at, f.Tag)
	}
	keys := keysOf(v.Type())
	return r.entries(n, at, func(key string, value *yaml.Node, at string) error {
		fields := keys[key]
		if fields == nil {
			return r.p.Mistakef(at, "unknown setting %q%s", key, nearmiss.Hint(key, slices.Collect(maps.Keys(keys))))
		}
		f := fields[0]
		if value.Kind != yaml.ScalarNode {
			f = fields[len(fields)-1]
		}
		if f.Tag.Get("yaml") != "word" {
			return r.read(value, v.FieldByIndex(f.Index), at, f.Tag)
		}
		if !strings.EqualFold(value.Value, jsonName(f)) {
			return r.p.Mistakef(at, "expected %q or a list, not %q", jsonName(f), value.Value)
		}
		v.FieldByIndex(f.Index).SetBool(true)
		return nil
	})
}

// list reads a mapping of named things, a sequence, or one item that stands for a sequence of one.
func (r *reader) list(n *yaml.Node, v reflect.Value, at string) error {
	v.Set(reflect.MakeSlice(v.Type(), 0, 0))
	add := func() reflect.Value {
		v.Set(reflect.Append(v, reflect.Zero(v.Type().Elem())))
		return v.Index(v.Len() - 1)
	}
	if name, named := tagged(v.Type().Elem(), "name"); named {
		return r.entries(n, at, func(key string, value *yaml.Node, at string) error {
			item := add()
			item.FieldByIndex(name.Index).SetString(key)
			return r.read(value, item, at, "")
		})
	}
	items := []*yaml.Node{n}
	if n.Kind == yaml.SequenceNode {
		items = n.Content
	}
	for i, item := range items {
		inner := at
		if len(items) > 1 {
			inner += "/" + strconv.Itoa(i)
			r.p.lines[inner] = item.Line
		}
		if err := r.read(item, add(), inner, ""); err != nil {
			return err
		}
	}
	return nil
}

func (r *reader) source(n *yaml.Node, v reflect.Value, at string, constant bool) error {
	if n.Kind == yaml.MappingNode && len(n.Content) == 2 && n.Content[0].Value == "const" {
		n, constant = resolve(n.Content[1]), true
	}
	var value any = n.Value
	switch {
	case !constant && (n.Kind != yaml.ScalarNode || isNull(n)):
		return r.p.Mistakef(at, "expected a path or {const: VALUE}")
	case !constant:
		v.SetString(n.Value)
		return nil
	case n.Kind != yaml.ScalarNode || isNull(n):
		value = nil
		if err := n.Decode(&value); err != nil {
			return r.p.Mistakef(at, "%v", err)
		}
	}
	v.SetString(string(Const(value)))
	return nil
}
