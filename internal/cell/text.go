package cell

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5/pgtype"
)

var (
	errSyntax = errors.New("syntax")
	errUTF8   = errors.New("the text is not valid UTF-8")
)

// Parse reads a value from text. Dates and times are ISO 8601; bytea is \x and hex digits, or else
// the text's own bytes; an array is {a,b} or a JSON list.
func (t Type) Parse(text string) ([]byte, error) {
	var b Buffer
	return b.cell(b.Parse(t, []byte(text)))
}

// Parse writes the value of type t that text spells, as Type.Parse reads it.
func (b *Buffer) Parse(t Type, text []byte) error {
	switch t {
	case Text:
		if !utf8.Valid(text) {
			return errUTF8
		}
		if bytes.IndexByte(text, 0) < 0 {
			b.B = append(b.B, text...)
		} else {
			b.B = append(b.B, b.Storable(string(text))...)
		}
		return nil
	case JSONB:
		b.OpenJSONB()
		return b.JSON(text)
	}
	err := b.parse(t, text)
	if errors.Is(err, errSyntax) {
		return fmt.Errorf("%.60q is not a valid %s", text, t)
	}
	return err
}

func (b *Buffer) parse(t Type, raw []byte) (err error) {
	text := bytes.TrimSpace(raw)
	switch t {
	case Boolean:
		return b.parseBool(string(text))
	case Smallint, Integer, Bigint:
		return b.parseInt(t, text)
	case Real, Double:
		f, err := strconv.ParseFloat(string(text), t.floatBits())
		if err != nil {
			return errSyntax
		}
		return b.Float(t, f)
	case Numeric:
		return b.parseNumeric(string(text))
	case UUID:
		id, err := uuid.ParseBytes(text)
		if err != nil || len(text) == 38 && (text[0] != '{' || text[37] != '}') { // the parser skips any two bytes there
			return errSyntax
		}
		b.B = append(b.B, id[:]...)
	case Date, Timestamp, Timestamptz:
		return b.parseMoment(t, string(text))
	case Time:
		return b.parseClock(string(text))
	case Bytea:
		if digits, ok := bytes.CutPrefix(raw, []byte(`\x`)); !ok {
			b.B = append(b.B, raw...)
		} else if b.B, err = hex.AppendDecode(b.B, digits); err != nil {
			return errSyntax
		}
	default:
		return b.parseArray(t, text)
	}
	return nil
}

func (t Type) floatBits() int {
	if t == Real {
		return 32
	}
	return 64
}

// Bool writes a boolean.
func (b *Buffer) Bool(v bool) {
	if b.B = append(b.B, 0); v {
		b.B[len(b.B)-1] = 1
	}
}

func (b *Buffer) parseBool(text string) error {
	switch strings.ToLower(text) {
	case "true", "t", "yes", "y", "on", "1":
		b.Bool(true)
	case "false", "f", "no", "n", "off", "0":
		b.Bool(false)
	default:
		return errSyntax
	}
	return nil
}

// parseInt also takes 12.00 and 1e3, which are whole numbers.
func (b *Buffer) parseInt(t Type, text []byte) error {
	if n, err := strconv.ParseInt(string(text), 10, 64); err == nil {
		return b.Int(t, n)
	}
	var exact Buffer
	if err := exact.parseNumeric(string(text)); err != nil {
		return err
	}
	if n, ok := Unscaled(exact.B, 0); ok && n.IsInt64() {
		return b.Int(t, n.Int64())
	}
	return fmt.Errorf("%.60s does not fit %s", text, t)
}

func (b *Buffer) parseArray(t Type, text []byte) error {
	items, err := splitArray(text, t.Elem() == JSONB)
	if err != nil {
		return errSyntax
	}
	array := b.OpenArray(t)
	for _, item := range items {
		if item == nil {
			b.Null()
			continue
		}
		start := b.Open()
		if err := b.Parse(t.Elem(), []byte(*item)); err != nil {
			return err
		}
		b.Close(start)
	}
	b.CloseArray(array)
	return nil
}

// splitArray returns the text of each element, and nil for NULL.
func splitArray(text []byte, keepJSON bool) ([]*string, error) {
	if !utf8.Valid(text) {
		return nil, errUTF8
	}
	if !bytes.HasPrefix(text, []byte("[")) {
		var array pgtype.Array[*string]
		if err := pgtype.NewMap().Scan(pgtype.TextArrayOID, pgtype.TextFormatCode, text, &array); err != nil || len(array.Dims) > 1 || len(text) == 0 {
			return nil, errSyntax
		}
		return array.Elements, nil
	}
	var list []json.RawMessage
	if err := json.Unmarshal(text, &list); err != nil {
		return nil, err
	}
	items := make([]*string, len(list))
	for i, raw := range list {
		if string(raw) != "null" && (keepJSON || json.Unmarshal(raw, &items[i]) != nil) {
			items[i] = new(string(raw))
		}
	}
	return items, nil
}

// Text returns a cell as people read it.
func (t Type) Text(c []byte) string { return string(t.AppendText(nil, c)) }

// AppendText appends what Text returns.
func (t Type) AppendText(dst, c []byte) []byte {
	if c == nil {
		return append(dst, "NULL"...)
	}
	switch t {
	case Text:
		return append(dst, c...)
	case Boolean:
		return strconv.AppendBool(dst, c[0] != 0)
	case Smallint, Integer, Bigint:
		return strconv.AppendInt(dst, Int(c), 10)
	case Real, Double:
		return appendFloat(dst, Float(c), t.floatBits())
	case Numeric:
		if n := numeric(c); n.finite() {
			return n.appendText(dst, n.scale())
		}
		return appendFloat(dst, numeric(c).special(), 64)
	case UUID:
		return append(dst, uuid.UUID(c).String()...)
	case Date, Timestamp, Timestamptz:
		return t.appendMoment(dst, c)
	case Time:
		return appendClock(dst, c)
	case Bytea:
		return hex.AppendEncode(append(dst, `\x`...), c)
	case JSONB:
		return append(dst, c[1:]...)
	}
	var items []string
	for element := range elements(c) {
		item := t.Elem().Text(element)
		if element != nil && !t.Elem().IsNumber() {
			item = `"` + arrayEscapes.Replace(item) + `"`
		}
		items = append(items, item)
	}
	return append(dst, "{"+strings.Join(items, ",")+"}"...)
}

var arrayEscapes = strings.NewReplacer(`"`, `\"`, `\`, `\\`)

// appendFloat writes the fewest digits that read back as f, with no exponent.
func appendFloat(dst []byte, f float64, bits int) []byte {
	switch {
	case math.IsInf(f, 1):
		return append(dst, "Infinity"...)
	case math.IsInf(f, -1):
		return append(dst, "-Infinity"...)
	}
	return strconv.AppendFloat(dst, f, 'f', -1, bits)
}
