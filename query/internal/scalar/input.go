package scalar

import (
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/google/uuid"
)

// parseString replaces U+0000 as the projector does, so that a filter finds what was stored.
func parseString(value any) (string, bool) {
	text, ok := value.(string)
	return strings.ReplaceAll(strings.ToValidUTF8(text, "\uFFFD"), "\x00", "\uFFFD"), ok
}

func parseBoolean(value any) (string, bool) {
	b, ok := value.(bool)
	return strconv.FormatBool(b), ok
}

// parseInt takes 1.0 too: JSON does not tell it from 1.
func parseInt(value any) (string, bool) {
	number, _ := value.(json.Number)
	f, err := number.Float64()
	if err != nil || f != math.Trunc(f) || f < math.MinInt32 || f > math.MaxInt32 {
		return "", false
	}
	return strconv.Itoa(int(f)), true
}

var decimalForm = regexp.MustCompile(`^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,4})?$`)

func notFinite(text string) bool { return text == "NaN" || text == "Infinity" || text == "-Infinity" }

func parseFloat(value any) (string, bool) {
	if text, ok := value.(string); ok {
		return text, notFinite(text)
	}
	number, _ := value.(json.Number)
	_, err := number.Float64()
	return string(number), err == nil && decimalForm.MatchString(string(number))
}

func digitsOf(value any) string {
	if number, ok := value.(json.Number); ok {
		return string(number)
	}
	text, _ := value.(string)
	return text
}

func parseBigInt(value any) (string, bool) {
	text := digitsOf(value)
	_, err := strconv.ParseInt(text, 10, 64)
	return text, err == nil
}

func parseDecimal(value any) (string, bool) {
	text := digitsOf(value)
	return text, notFinite(text) || decimalForm.MatchString(text)
}

func parseUUID(value any) (string, bool) {
	text, _ := value.(string)
	id, err := uuid.Parse(text)
	return id.String(), err == nil
}

func parseBytes(value any) (string, bool) {
	text, ok := value.(string)
	raw, err := base64.StdEncoding.DecodeString(text)
	return `\x` + hex.EncodeToString(raw), ok && err == nil
}

// jsonNUL passes over escaped backslashes, so that the six characters \u0000 stay as they are.
var jsonNUL = strings.NewReplacer(`\\`, `\\`, `\u0000`, `\ufffd`)

func parseJSON(value any) (string, bool) {
	text, err := json.Marshal(value)
	return jsonNUL.Replace(string(text)), err == nil
}
