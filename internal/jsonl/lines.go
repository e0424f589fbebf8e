// Package jsonl reads JSON lines as people save them, and the Kafka records that they describe.
package jsonl

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// LongestLine is the limit on a line, in bytes.
const LongestLine = 8 << 20

// Line is one JSON value.
type Line struct {
	// Number counts from 1, blank lines included.
	Number int
	JSON   json.RawMessage
}

// Lines yields each line that is not blank, and ends with the first error. The text is UTF-8, or
// UTF-16 with a byte order mark.
func Lines(r io.Reader) iter.Seq2[Line, error] {
	return func(yield func(Line, error) bool) {
		scanner := bufio.NewScanner(transform.NewReader(r, unicode.BOMOverride(transform.Nop)))
		scanner.Buffer(nil, LongestLine+len("\r\n"))
		number := 1
		for ; scanner.Scan(); number++ {
			// Files that were joined with cat have a mark at the start of each.
			text := bytes.TrimSpace(bytes.TrimPrefix(scanner.Bytes(), []byte("\ufeff")))
			if len(text) == 0 {
				continue
			}
			err := check(text)
			if !yield(Line{number, bytes.Clone(text)}, err) || err != nil {
				return
			}
		}
		if err := scanner.Err(); errors.Is(err, bufio.ErrTooLong) {
			yield(Line{Number: number}, fmt.Errorf("it is longer than the limit of %d MiB", LongestLine>>20))
		} else if err != nil {
			yield(Line{Number: number}, err)
		}
	}
}

func check(text []byte) error {
	if !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0 {
		return errors.New("it is not UTF-8; save the file as UTF-8")
	}
	if json.Valid(text) {
		return nil
	}
	err := json.Unmarshal(text, new(json.RawMessage))
	switch {
	case text[0] == '[':
		return fmt.Errorf("%w; each line holds one event, and `jq -c '.[]'` makes such lines of an array", err)
	case text[0] == '{' && text[len(text)-1] != '}':
		return fmt.Errorf("%w; each line holds one whole event with no comma after it, as `jq -c .` prints them", err)
	}
	return err
}
