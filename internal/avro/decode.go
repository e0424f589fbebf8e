package avro

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"
)

var (
	timeType     = reflect.TypeFor[time.Time]()
	durationType = reflect.TypeFor[time.Duration]()
	rawJSONType  = reflect.TypeFor[json.RawMessage]()
)

// Decoder sets v, which is addressable and zero, to the value at r. It is safe for concurrent use.
type Decoder func(r *Reader, v reflect.Value) error

// Compiler makes Decoders.
type Compiler struct {
	Choose Chooser
	// Debezium makes its placeholder for an unchanged value an error.
	Debezium bool

	records map[recordKey]*Decoder
}

type recordKey struct {
	record, union *Type
	into          reflect.Type
}

// Compile returns the decoder from t to a Go type. A mismatch is the decoder's error, and only for
// values that reach it: a branch that was not written, or an empty array, does no harm.
func (c *Compiler) Compile(t *Type, into reflect.Type) Decoder { return c.compile(t, t, into) }

func failing(err error) Decoder { return func(*Reader, reflect.Value) error { return err } }

// compile takes the union that t is a branch of, or else t again.
func (c *Compiler) compile(t, union *Type, into reflect.Type) Decoder {
	switch {
	case t.Kind == Null:
		return func(*Reader, reflect.Value) error { return nil }
	case t.Kind == Union:
		branches := make([]Decoder, len(t.Branches))
		for i, branch := range t.Branches {
			branches[i] = c.compile(branch, t, into)
		}
		return func(r *Reader, v reflect.Value) error { return branches[r.Long()](r, v) }
	case into.Kind() == reflect.Pointer:
		decode := c.compile(t, union, into.Elem())
		return func(r *Reader, v reflect.Value) error {
			v.Set(reflect.New(into.Elem()))
			return decode(r, v.Elem())
		}
	case into.Kind() == reflect.Interface && into.NumMethod() == 0:
		natural := t.goType()
		decode := c.compile(t, union, natural)
		return func(r *Reader, v reflect.Value) error {
			value := reflect.New(natural).Elem()
			err := decode(r, value)
			v.Set(value)
			return err
		}
	}
	decode := c.concrete(t, union, into)
	if !c.Debezium {
		return decode
	}
	placeholders := Placeholders(t)
	return func(r *Reader, v reflect.Value) error {
		if slices.ContainsFunc(placeholders, func(p []byte) bool { return bytes.HasPrefix(r.data[r.pos:], p) }) {
			return ErrPlaceholder
		}
		return decode(r, v)
	}
}

func (c *Compiler) concrete(t, union *Type, into reflect.Type) Decoder {
	isObject := into.Kind() == reflect.Map && into.Key().Kind() == reflect.String
	switch {
	case into == rawJSONType && t.logical != debeziumJSON:
		return func(r *Reader, v reflect.Value) error {
			text, err := plainJSON(r, t)
			v.SetBytes(text)
			return err
		}
	case t.Cell != 0:
		return scalarDecoder(t, into)
	case t.Kind == Array && into.Kind() == reflect.Slice:
		return sliceDecoder(c.Compile(t.Elem, into.Elem()))
	case t.Kind == Map && isObject:
		return mapDecoder(c.Compile(t.Elem, into.Elem()))
	case t.Kind == Record && (isObject || into.Kind() == reflect.Struct && into != timeType):
		key := recordKey{t, union, into}
		if known := c.records[key]; known != nil { // perhaps still being compiled
			return func(r *Reader, v reflect.Value) error { return (*known)(r, v) }
		}
		if c.records == nil {
			c.records = map[recordKey]*Decoder{}
		}
		decode := new(Decoder)
		if c.records[key] = decode; isObject {
			*decode = c.recordToMap(t, into)
		} else {
			*decode = c.recordToStruct(t, union, into)
		}
		return *decode
	}
	return failing(undecodable(t, into))
}

func undecodable(t *Type, into reflect.Type) error {
	return errors.New("an Avro " + t.String() + " does not convert to a Go " + into.String())
}

func sliceDecoder(item Decoder) Decoder {
	const mostAhead = 64 // items to make room for on the count's word alone
	return func(r *Reader, v reflect.Value) error {
		for left := int64(0); r.More(&left); {
			i := v.Len()
			v.Grow(int(min(left+1, mostAhead)))
			v.SetLen(i + 1)
			if err := item(r, v.Index(i)); err != nil {
				return within(i, err)
			}
		}
		if v.IsNil() { // nil stands for null
			v.Set(reflect.MakeSlice(v.Type(), 0, 0))
		}
		return nil
	}
}

func mapDecoder(item Decoder) Decoder {
	return func(r *Reader, v reflect.Value) error {
		v.Set(reflect.MakeMap(v.Type()))
		for left := int64(0); r.More(&left); {
			if err := decodeEntry(r, v, string(r.Bytes()), item); err != nil {
				return err
			}
		}
		return nil
	}
}

func decodeEntry(r *Reader, into reflect.Value, key string, decode Decoder) error {
	value := reflect.New(into.Type().Elem()).Elem()
	if err := decode(r, value); err != nil {
		return within(key, err)
	}
	into.SetMapIndex(reflect.ValueOf(key).Convert(into.Type().Key()), value)
	return nil
}

func (c *Compiler) recordToMap(t *Type, into reflect.Type) Decoder {
	fields := make([]Decoder, len(t.Fields))
	for i, f := range t.Fields {
		fields[i] = c.Compile(f.Type, into.Elem())
	}
	return func(r *Reader, v reflect.Value) error {
		v.Set(reflect.MakeMapWithSize(into, len(fields)))
		for i, decode := range fields {
			if err := decodeEntry(r, v, t.Fields[i].Name, decode); err != nil {
				return err
			}
		}
		return nil
	}
}

// target is a struct field and how to fill it.
type target struct {
	goField
	decode   Decoder
	fallback *Spot
}

func (t *target) fill(r *Reader, v reflect.Value) error {
	if err := t.decode(r, v.FieldByIndex(t.index)); err != nil {
		return within(t.name, err)
	}
	return nil
}

func (c *Compiler) recordToStruct(t, union *Type, into reflect.Type) Decoder {
	targets := make([]*target, len(t.Fields))
	var defaults []*target
	for _, f := range fieldsOf(into) {
		dispensable := f.optional || union.Has(f.name)
		switch choice, err := c.Choose(t, f.name, dispensable); {
		case err != nil:
			return failing(err)
		case choice.Field >= 0 && targets[choice.Field] != nil:
			return failing(fmt.Errorf("%s and %s of %s both read the field %q", targets[choice.Field].name, f.name, into, t.Fields[choice.Field].Name))
		case choice.Field >= 0:
			targets[choice.Field] = &target{goField: f, decode: c.Compile(t.Fields[choice.Field].Type, f.of)}
		case choice.Donor != nil:
			fallback, err := choice.Donor.Default()
			if err != nil {
				return failing(err)
			}
			defaults = append(defaults, &target{f, c.Compile(fallback.Type, f.of), fallback})
		case !dispensable:
			return failing(&MissingError{t, f.name})
		}
	}
	return func(r *Reader, v reflect.Value) error {
		for i, target := range targets {
			if target == nil {
				r.walk(t.Fields[i].Type, nil)
			} else if err := target.fill(r, v); err != nil {
				return err
			}
		}
		for _, target := range defaults {
			resume := *r
			r.Seek(target.fallback)
			if err := target.fill(r, v); err != nil {
				return err
			}
			*r = resume
		}
		return nil
	}
}
