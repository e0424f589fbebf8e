package views

import (
	"cmp"
	"encoding/json"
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
	mostNodes   = 1_000_000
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
	if err := r.count(at, 1+len(n.Content)); err != nil {
		return err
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

// count bounds the work of reading, which aliases can make far larger than the file.
func (r *reader) count(at string, nodes int) error {
	if r.nodes += nodes; r.nodes > mostNodes || strings.Count(at, "/") > deepestPath {
		return r.p.Mistakef(at, "the definition is too large or nested too deeply (the limit is %d levels)", deepestPath)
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
		if mapping.Kind != yaml.MappingNode {
			return r.p.Mistakef(at, "expected `name: value` pairs")
		}
		if err := r.count(at, len(queue)+len(mapping.Content)/2); err != nil {
			return err
		}
		for pair := range slices.Chunk(mapping.Content, 2) {
			key, value := resolve(pair[0]).Value, resolve(pair[1])
			inner := strings.TrimPrefix(at+"/"+key, "/")
			switch {
			case key == "":
				return r.p.Mistakef(at, "a key on line %d is empty, or is not a name", pair[0].Line)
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

func (r *reader) source(n *yaml.Node, v reflect.Value, at string, constant bool) (err error) {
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
		if value, err = r.constant(n, at); err != nil {
			return err
		}
	}
	v.SetString(string(Const(value)))
	return nil
}

// constant reads a value for JSON. Numbers keep their digits and dates their text, which the YAML
// library's own decoding would lose.
func (r *reader) constant(n *yaml.Node, at string) (value any, err error) {
	n = resolve(n)
	if err := r.count(at, 1); err != nil {
		return nil, err
	}
	switch tag := n.ShortTag(); {
	case n.Kind == yaml.MappingNode:
		object := map[string]any{}
		return object, r.entries(n, at, func(key string, item *yaml.Node, at string) (err error) {
			object[key], err = r.constant(item, at)
			return err
		})
	case n.Kind == yaml.SequenceNode:
		list := make([]any, len(n.Content))
		for i := 0; i < len(list) && err == nil; i++ {
			list[i], err = r.constant(n.Content[i], at+"/"+strconv.Itoa(i))
		}
		return list, err
	case (tag == "!!int" || tag == "!!float") && json.Valid([]byte(n.Value)):
		return json.RawMessage(n.Value), nil
	case tag == "!!null", tag == "!!bool", tag == "!!int":
		if n.Decode(&value) == nil {
			return value, nil
		}
	}
	return n.Value, nil
}
