package extract

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/viewfold/viewfold/internal/avro"
	"github.com/viewfold/viewfold/internal/cell"
	"github.com/viewfold/viewfold/internal/registry"
)

var errOneKey = errors.New("a delete takes its key columns from the record's key, which is one value and cannot fill several; " +
	"give the topic an Avro record as its key")

// keySteps returns where the record's key holds a column that other records have in their value:
// at the same path, under the path's last name, or under the column's name.
func keySteps(key *avro.Type, w *want) ([]string, error) {
	steps, isRecord := w.Path.steps(), false
	for _, t := range key.Alternatives() {
		isRecord = isRecord || t.Kind == avro.Record && t.Cell == 0
	}
	switch column := w.Name[strings.LastIndexByte(w.Name, '.')+1:]; {
	case !isRecord && w.alone:
		return nil, nil
	case !isRecord:
		return nil, errOneKey
	case len(steps) == 0 || key.Has(steps[0]):
	case key.Has(steps[len(steps)-1]):
		return steps[len(steps)-1:], nil
	case key.Has(column):
		return []string{column}, nil
	}
	return steps, nil
}

// keyScope loads an Avro key, once for a record. For a text key, or none, it returns nil.
func (x *Extractor) keyScope(ctx context.Context) (*scope, error) {
	if x.key != nil || x.message.Key == nil {
		return x.key, nil
	}
	if header, _ := x.message.header(x.keys.header); header == nil && !registry.Framed(x.message.Key) {
		return nil, nil
	}
	f, err := x.load(ctx, &x.keys, x.message.Key)
	if err != nil {
		return nil, err
	}
	x.key = f.root
	return x.key, nil
}

// isNumberSized reports whether Kafka's ShortSerializer, IntegerSerializer or LongSerializer may have written a key.
func isNumberSized(key []byte) bool { return len(key) == 2 || len(key) == 4 || len(key) == 8 }

// readKeyNumber serves $key_number. Such a key may look like text or like Avro, so it is never guessed.
func (x *Extractor) readKeyNumber(w *want) (*leaf, error) {
	switch key := x.message.Key; {
	case key == nil:
		return &nullLeaf, nil
	case !isNumberSized(key):
		return nil, fmt.Errorf("the key has %d bytes, and a binary number has 2, 4 or 8; use $key for text or Avro", len(key))
	default:
		return &valueLeaf, x.cells.Int(w.plainType(), cell.Int(key))
	}
}

// readKey serves $key, and the paths into the value of a record that has no value.
func (x *Extractor) readKey(ctx context.Context, w *want) (*leaf, error) {
	l, err := x.readAvroOrTextKey(ctx, w)
	if err != nil && x.key == nil && !errors.Is(err, registry.ErrUnavailable) && isNumberSized(x.message.Key) && !isPrintable(x.message.Key) {
		err = fmt.Errorf("%w; if Kafka's LongSerializer or IntegerSerializer wrote the key, take the column from $key_number", err)
	}
	return l, err
}

func isPrintable(key []byte) bool {
	return utf8.Valid(key) && !bytes.ContainsFunc(key, unicode.IsControl)
}

func (x *Extractor) readAvroOrTextKey(ctx context.Context, w *want) (*leaf, error) {
	switch s, err := x.keyScope(ctx); {
	case err != nil:
		return nil, err
	case s != nil:
		return x.readIn(ctx, s, w)
	case x.message.Key == nil && w.Key:
		return nil, errors.New("the record has no key")
	case x.message.Key == nil:
		return &nullLeaf, nil
	case w.Path.FromValue() && !w.alone:
		return nil, errOneKey
	case !w.Path.FromValue() && w.Path.rest != "":
		return nil, fmt.Errorf("the key is plain text, which has no field %q; use $key", w.Path.rest)
	}
	return x.readText(w, x.message.Key)
}
