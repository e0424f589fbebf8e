package avro

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
	"sync"
)

// goField is a field of a Go struct, or of a struct embedded in it.
type goField struct {
	name     string // the tag's, or else the field's
	index    []int
	of       reflect.Type
	optional bool
}

var structFields sync.Map // reflect.Type to []goField

func fieldsOf(t reflect.Type) []goField {
	if known, ok := structFields.Load(t); ok {
		return known.([]goField)
	}
	var fields, promoted []goField
	for f := range t.Fields() {
		name, option, _ := strings.Cut(f.Tag.Get("avro"), ",")
		switch {
		case f.Anonymous && f.Type.Kind() == reflect.Struct && name == "" && f.Type != timeType:
			for _, inner := range fieldsOf(f.Type) {
				inner.index = slices.Concat(f.Index, inner.index)
				promoted = append(promoted, inner)
			}
		case f.IsExported() && name != "-":
			fields = append(fields, goField{cmp.Or(name, f.Name), f.Index, f.Type, option == "optional"})
		}
	}
	for _, inner := range promoted {
		if !slices.ContainsFunc(fields, func(f goField) bool { return f.name == inner.name }) {
			fields = append(fields, inner)
		}
	}
	structFields.Store(t, fields)
	return fields
}
