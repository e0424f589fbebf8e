package jsonl

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/viewfold/viewfold/internal/kafka"
	"github.com/viewfold/viewfold/internal/nearmiss"
)

// Record is a Kafka record whose key and value are still JSON.
type Record struct {
	// Key is nil for a record with no key, and Value for a tombstone.
	Key, Value json.RawMessage
	// Type names the value's Avro record, if the line does.
	Type    string
	Headers []kafka.Header
	// Time is in milliseconds since 1970, or zero.
	Time int64
}

var members = []string{"key", "value", "type", "headers", "time"}

// ParseRecord reads an object with the member value, and any of key, type, headers and time.
func ParseRecord(text json.RawMessage) (Record, error) {
	var object map[string]json.RawMessage
	if json.Unmarshal(text, &object) != nil {
		return Record{}, errors.New(`a record is an object such as {"key": "a", "value": {...}}`)
	}
	for _, name := range slices.Sorted(maps.Keys(object)) {
		if !slices.Contains(members, name) {
			return Record{}, fmt.Errorf("a record has no member %q%s", name, nearmiss.Hint(name, members))
		}
	}
	if object["value"] == nil {
		return Record{}, errors.New(`the member "value" is missing; for a tombstone write "value": null`)
	}
	maps.DeleteFunc(object, func(_ string, v json.RawMessage) bool { return isNull(v) })

	r := Record{Key: object["key"], Value: object["value"]}
	if name := object["type"]; name != nil && json.Unmarshal(name, &r.Type) != nil {
		return Record{}, errors.New(`"type" must be a string`)
	}
	var headers map[string]json.RawMessage
	if given := object["headers"]; given != nil && json.Unmarshal(given, &headers) != nil {
		return Record{}, errors.New(`"headers" must be an object`)
	}
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		r.Headers = append(r.Headers, kafka.Header{Key: name, Value: Text(headers[name])})
	}
	var err error
	if given := object["time"]; given != nil {
		r.Time, err = milliseconds(given)
	}
	return r, err
}

func milliseconds(text json.RawMessage) (ms int64, err error) {
	var at time.Time
	if json.Unmarshal(text, &at) == nil {
		ms = at.UnixMilli()
	} else {
		err = json.Unmarshal(text, &ms)
	}
	if err != nil || ms <= 0 {
		return 0, errors.New(`"time" must be after 1970, in RFC 3339 ("2026-01-31T09:00:00Z") or in milliseconds`)
	}
	return ms, nil
}

// Field follows a dotted path through objects, to a value that is not null.
func Field(value json.RawMessage, path string) (json.RawMessage, error) {
	for name := range strings.SplitSeq(path, ".") {
		var object map[string]json.RawMessage
		if json.Unmarshal(value, &object) != nil {
			return nil, fmt.Errorf("only an object could have the field %q", name)
		}
		if value = object[name]; value == nil {
			return nil, fmt.Errorf("there is no field %q%s", name, nearmiss.Hint(name, slices.Collect(maps.Keys(object))))
		}
		if isNull(value) {
			return nil, fmt.Errorf("the field %q is null", name)
		}
	}
	return value, nil
}

// Text gives a string's contents, nil for null, and any other value as it is written.
func Text(value json.RawMessage) []byte {
	if isNull(value) {
		return nil
	}
	var s string
	if json.Unmarshal(value, &s) == nil {
		return []byte(s)
	}
	return value
}

func isNull(value json.RawMessage) bool { return string(value) == "null" }
