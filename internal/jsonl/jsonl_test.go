package jsonl_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/viewfold/viewfold/internal/jsonl"
	"github.com/viewfold/viewfold/internal/kafka"
)

func read(text string) (values []string, last int, err error) {
	for line, err := range jsonl.Lines(strings.NewReader(text)) {
		if last = line.Number; err != nil {
			return values, last, err
		}
		values = append(values, string(line.JSON))
	}
	return values, last, nil
}

func TestLinesAreReadHoweverTheyWereSaved(t *testing.T) {
	const plain = "{\"a\":\"é😀\"}\n2\n"
	utf16 := func(order unicode.Endianness) string {
		text, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(plain)
		require.NoError(t, err)
		return text
	}
	for name, text := range map[string]string{
		"plain":            plain,
		"no final newline": strings.TrimSpace(plain),
		"CRLF":             strings.ReplaceAll(plain, "\n", "\r\n"),
		"blank lines":      "\n" + strings.ReplaceAll(plain, "\n", " \n\t\n"),
		"joined files":     "\ufeff" + strings.ReplaceAll(plain, "\n", "\n\ufeff"),
		"UTF-16LE":         utf16(unicode.LittleEndian),
		"UTF-16BE":         utf16(unicode.BigEndian),
	} {
		values, _, err := read(text)
		require.NoError(t, err, name)
		assert.Equal(t, []string{`{"a":"é😀"}`, "2"}, values, name)
	}
}

func TestABadLineIsNumberedAndExplained(t *testing.T) {
	for bad, want := range map[string]string{
		"{":                                    "jq -c .",
		`{"a":1},`:                             "no comma",
		"[":                                    "jq -c '.[]'",
		"{a:1}":                                "invalid character 'a'",
		"\"caf\xe9\"":                          "save the file as UTF-8",
		strings.Repeat("1", 9<<20):             "limit of 8 MiB",
		strings.Repeat(`{"a":`, 20_000) + "1}": "max depth",
	} {
		values, number, err := read("1\n\n" + bad + "\n4\n")
		require.ErrorContains(t, err, want)
		assert.Equal(t, []string{"1"}, values)
		assert.Equal(t, 3, number)
	}
}

func TestARecordKeepsItsNumbersExact(t *testing.T) {
	r, err := jsonl.ParseRecord([]byte(`{"key": 9007199254740993, "value": {"n":1.10}, "type": "Paid",
		"headers": {"id": "a\"b", "n": 1.50, "none": null, "empty": ""}, "time": "1970-01-01T01:00:02+01:00"}`))
	require.NoError(t, err)
	assert.Equal(t, jsonl.Record{
		Key: []byte("9007199254740993"), Value: []byte(`{"n":1.10}`), Type: "Paid", Time: 2000,
		Headers: []kafka.Header{{Key: "empty", Value: []byte{}}, {Key: "id", Value: []byte(`a"b`)}, {Key: "n", Value: []byte("1.50")}, {Key: "none"}},
	}, r)
}

func TestOnlyAnExplicitNullIsATombstone(t *testing.T) {
	r, err := jsonl.ParseRecord([]byte(`{"key": "a", "value": null}`))
	require.NoError(t, err)
	assert.Nil(t, r.Value)
	_, err = jsonl.ParseRecord([]byte(`{"key": "a"}`))
	require.ErrorContains(t, err, `"value" is missing`)
}

func TestAMalformedRecordIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		`[1]`:                             "a record is an object",
		`{"vaule": 1}`:                    `did you mean "value"`,
		`{"value": 1, "type": 2}`:         `"type" must be a string`,
		`{"value": 1, "headers": []}`:     `"headers" must be an object`,
		`{"value": 1, "time": "tuesday"}`: "RFC 3339",
		`{"value": 1, "time": -5}`:        "after 1970",
	} {
		_, err := jsonl.ParseRecord([]byte(text))
		assert.ErrorContains(t, err, want)
	}
}

func TestFieldFollowsAPath(t *testing.T) {
	value := []byte(`{"order": {"id": 7, "note": null}}`)
	id, err := jsonl.Field(value, "order.id")
	require.NoError(t, err)
	assert.Equal(t, "7", string(id))
	for path, want := range map[string]string{"ordr": `did you mean "order"`, "order.note": "is null", "order.id.x": "only an object"} {
		_, err := jsonl.Field(value, path)
		assert.ErrorContains(t, err, want)
	}
}

func FuzzLines(f *testing.F) {
	f.Add("\ufeff{\"key\":\"a\",\"value\":{\"a\":1},\"headers\":{\"h\":1},\"time\":5}\r\n\n[")
	f.Add("\xff\xfe1\x00\n\x00")
	f.Fuzz(func(t *testing.T, text string) {
		values, _, _ := read(text)
		for _, value := range values {
			require.True(t, json.Valid([]byte(value)))
			if r, err := jsonl.ParseRecord([]byte(value)); err == nil && r.Value != nil {
				field, err := jsonl.Field([]byte(value), "value")
				require.NoError(t, err)
				require.Equal(t, field, r.Value)
			}
		}
	})
}
