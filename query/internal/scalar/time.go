package scalar

import (
	"bytes"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const (
	postgresEpoch = 946684800 // 2000-01-01 in Unix seconds
	secondsPerDay = 86400
	micro         = 1_000_000
)

func appendInfinity(dst []byte, negative bool) []byte {
	if negative {
		return append(dst, `"-infinity"`...)
	}
	return append(dst, `"infinity"`...)
}

func appendDate(dst, v []byte) []byte {
	days := int32(be.Uint32(v))
	if days == math.MaxInt32 || days == math.MinInt32 {
		return appendInfinity(dst, days < 0)
	}
	return append(appendDay(append(dst, '"'), postgresEpoch+int64(days)*secondsPerDay), '"')
}

func appendTime(dst, v []byte) []byte {
	return append(appendClock(append(dst, '"'), int64(be.Uint64(v))), '"')
}

func appendTimestamp(dst, v []byte) []byte {
	micros := int64(be.Uint64(v))
	if micros == math.MaxInt64 || micros == math.MinInt64 {
		return appendInfinity(dst, micros < 0)
	}
	days, clock := micros/(secondsPerDay*micro), micros%(secondsPerDay*micro)
	if clock < 0 {
		days, clock = days-1, clock+secondsPerDay*micro
	}
	dst = appendDay(append(dst, '"'), postgresEpoch+days*secondsPerDay)
	return append(appendClock(append(dst, 'T'), clock), 'Z', '"')
}

// appendDay gives years outside 0 to 9999 a sign and six digits or more, as ISO 8601 and JavaScript do.
func appendDay(dst []byte, unix int64) []byte {
	year, month, day := time.Unix(unix, 0).UTC().Date()
	if year < 0 || year > 9999 {
		dst = fmt.Appendf(dst, "%+07d", year)
	} else {
		dst = appendFour(dst, uint16(year))
	}
	return appendTwo(append(appendTwo(append(dst, '-'), int64(month)), '-'), int64(day))
}

func appendClock(dst []byte, micros int64) []byte {
	seconds := micros / micro
	dst = append(appendTwo(dst, seconds/3600), ':')
	dst = append(appendTwo(dst, seconds/60%60), ':')
	return appendFraction(appendTwo(dst, seconds%60), micros%micro)
}

func appendTwo(dst []byte, n int64) []byte { return append(dst, byte('0'+n/10), byte('0'+n%10)) }

func appendFraction(dst []byte, micros int64) []byte {
	if micros == 0 {
		return dst
	}
	return bytes.TrimRight(appendFour(appendTwo(append(dst, '.'), micros/10000), uint16(micros%10000)), "0")
}

// appendInterval signs each part, as PostgreSQL does: months, days and time may differ in sign.
func appendInterval(dst, v []byte) []byte {
	micros, days, months := int64(be.Uint64(v)), int64(int32(be.Uint32(v[8:]))), int64(int32(be.Uint32(v[12:])))
	switch {
	case micros == 0 && days == 0 && months == 0:
		return append(dst, `"PT0S"`...)
	case micros == math.MaxInt64 && months == math.MaxInt32, micros == math.MinInt64 && months == math.MinInt32:
		return appendInfinity(dst, micros < 0)
	}
	part := func(n int64, unit byte) {
		if n != 0 {
			dst = append(strconv.AppendInt(dst, n, 10), unit)
		}
	}
	dst = append(dst, '"', 'P')
	part(months/12, 'Y')
	part(months%12, 'M')
	part(days, 'D')
	if micros != 0 {
		dst = append(dst, 'T')
	}
	part(micros/(3600*micro), 'H')
	part(micros/(60*micro)%60, 'M')
	if rest := micros % (60 * micro); rest != 0 {
		if rest < 0 {
			dst, rest = append(dst, '-'), -rest
		}
		dst = append(appendFraction(strconv.AppendInt(dst, rest/micro, 10), rest%micro), 'S')
	}
	return append(dst, '"')
}

var (
	yearForm     = regexp.MustCompile(`^(\d{4}|[+-]\d{6,7})-`)
	timeForm     = regexp.MustCompile(`^(([01]\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d{1,9})?)?|24:00:00)$`)
	durationForm = regexp.MustCompile(`^P(-?\d{1,10}Y)?(-?\d{1,10}M)?(-?\d{1,10}W)?(-?\d{1,10}D)?(T(-?\d{1,10}H)?(-?\d{1,10}M)?(-?\d{1,12}(\.\d{1,9})?S)?)?$`)
)

func infinite(text string) bool { return text == "infinity" || text == "-infinity" }

func parseDate(value any) (string, bool) { return parseInstant(value, time.DateOnly, "-01-02") }

func parseDateTime(value any) (string, bool) {
	return parseInstant(value, time.RFC3339Nano, "-01-02 15:04:05.999999999+00")
}

// parseInstant converts to UTC, since PostgreSQL ignores the offset when it reads a timestamp.
func parseInstant(value any, layout, afterYear string) (string, bool) {
	text, _ := value.(string)
	if infinite(text) {
		return text, true
	}
	prefix := yearForm.FindString(text)
	year, err := strconv.Atoi(strings.TrimSuffix(prefix, "-"))
	if err != nil {
		return "", false
	}
	// time.Parse reads only four digits, and the calendar repeats every 400 years.
	standIn := 2000 + year%400
	t, err := time.Parse(layout, strconv.Itoa(standIn)+"-"+strings.ToUpper(text[len(prefix):]))
	if err != nil {
		return "", false
	}
	t = t.UTC()
	if year += t.Year() - standIn; year < 1 {
		return fmt.Sprintf("%04d%s BC", 1-year, t.Format(afterYear)), true
	}
	return fmt.Sprintf("%04d%s", year, t.Format(afterYear)), true
}

func parseTime(value any) (string, bool) {
	text, _ := value.(string)
	return text, timeForm.MatchString(text)
}

func parseDuration(value any) (string, bool) {
	text, _ := value.(string)
	return text, infinite(text) || durationForm.MatchString(text) && text != "P" && !strings.HasSuffix(text, "T")
}
