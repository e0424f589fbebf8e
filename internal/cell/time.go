package cell

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// PostgreSQL counts days and microseconds from 2000-01-01, from 4714 BC on.
const (
	secondsPerDay = 86400
	epochDay      = 10957
	epochSecond   = epochDay * secondsPerDay
	firstDay      = -2451545
	endOfDates    = 2145031949
	endOfStamps   = 106751983 // in days
)

// Moment writes an instant as a date, timestamp or timestamptz, in UTC and cut to the microsecond.
// Only midnight fits a date.
func (b *Buffer) Moment(t Type, at time.Time) error {
	seconds := at.Unix() - epochSecond
	switch {
	case seconds < firstDay*secondsPerDay || seconds >= endOfDates*secondsPerDay || t != Date && seconds >= endOfStamps*secondsPerDay:
		return fmt.Errorf("the year %d does not fit %s; a text column would take it", at.UTC().Year(), t)
	case t != Date:
		b.B = be.AppendUint64(b.B, uint64(seconds*1e6+int64(at.Nanosecond()/1e3)))
	case seconds%secondsPerDay != 0 || at.Nanosecond() != 0:
		return fmt.Errorf("%s has a time of day, which date would lose; use timestamptz, and cast it in the view", at.UTC().Format(time.RFC3339Nano))
	default:
		b.B = be.AppendUint32(b.B, uint32(seconds/secondsPerDay))
	}
	return nil
}

// Infinity writes the date or timestamp that is after all others, or before them.
func (b *Buffer) Infinity(t Type, after bool) {
	bits := uint64(math.MaxInt64)
	if !after {
		bits = ^bits
	}
	if t == Date {
		b.B = be.AppendUint32(b.B, uint32(bits>>32))
	} else {
		b.B = be.AppendUint64(b.B, bits)
	}
}

// Clock writes a time of day, cut to the microsecond.
func (b *Buffer) Clock(sinceMidnight time.Duration) error {
	if sinceMidnight < 0 || sinceMidnight > 24*time.Hour {
		return fmt.Errorf("%s is not a time of day", sinceMidnight)
	}
	return b.Int(Bigint, sinceMidnight.Microseconds())
}

// Instant returns the value of a date, timestamp or timestamptz cell in UTC, unless it is infinite.
func Instant(c []byte) (at time.Time, finite bool) {
	n := Int(c)
	if len(c) == 4 {
		return time.Unix(n*secondsPerDay+epochSecond, 0).UTC(), n != math.MaxInt32 && n != math.MinInt32
	}
	return time.Unix(n/1e6+epochSecond, n%1e6*1e3).UTC(), n != math.MaxInt64 && n != math.MinInt64
}

// Go's parser takes a fraction after the seconds of any layout.
var layouts = []string{
	time.RFC3339, time.DateOnly, "2006-01-02T15:04:05", "2006-01-02T15:04:05Z07", "2006-01-02T15:04:05Z0700",
	"2006-01-02T15:04:05Z07:00:00", "2006-01-02T15:04Z07:00", "2006-01-02T15:04", "2006-01-02Z",
}

// signedYear is how ISO 8601 writes a year outside 0 to 9999.
var signedYear = regexp.MustCompile(`^[+-]\d{4,9}`)

// ParseInstant reads an ISO 8601 date, or date and time. Without an offset it is in UTC.
func ParseInstant(text string) (time.Time, bool) {
	text = strings.Replace(strings.ToUpper(text), " ", "T", 1)
	shift := 0
	if digits := signedYear.FindString(text); digits != "" {
		// Go's parser reads four digits, and the calendar repeats every 400 years.
		year, _ := strconv.Atoi(digits)
		standIn := 2000 + year%400
		text, shift = strconv.Itoa(standIn)+text[len(digits):], year-standIn
	}
	for _, layout := range layouts {
		if at, err := time.ParseInLocation(layout, text, time.UTC); err == nil {
			return at.AddDate(shift, 0, 0), true
		}
	}
	return time.Time{}, false
}

func (b *Buffer) parseMoment(t Type, text string) error {
	if strings.EqualFold(strings.TrimLeft(text, "+-"), "infinity") {
		b.Infinity(t, text[0] != '-')
		return nil
	}
	at, ok := ParseInstant(text)
	if !ok {
		return errSyntax
	}
	return b.Moment(t, at)
}

func (b *Buffer) parseClock(text string) error {
	if text = strings.TrimSuffix(text, "Z"); text == "24:00:00" {
		return b.Clock(24 * time.Hour)
	}
	at, ok := ParseInstant("1970-01-01T" + text + "Z")
	if !ok {
		return errSyntax
	}
	return b.Clock(time.Duration(at.UnixNano()))
}

func (t Type) appendMoment(dst, c []byte) []byte {
	at, finite := Instant(c)
	switch {
	case !finite && Int(c) > 0:
		return append(dst, "infinity"...)
	case !finite:
		return append(dst, "-infinity"...)
	}
	return t.AppendInstant(dst, at)
}

// AppendInstant appends the text of a date, timestamp or timestamptz, also of one that is outside
// PostgreSQL's range. Years are written as the GraphQL API writes them.
func (t Type) AppendInstant(dst []byte, at time.Time) []byte {
	layout := "2006-01-02T15:04:05.999999Z"
	switch t {
	case Date:
		layout = time.DateOnly
	case Timestamp:
		layout = strings.TrimSuffix(layout, "Z")
	}
	if at = at.UTC(); at.Year() < 0 || at.Year() > 9999 {
		dst, layout = fmt.Appendf(dst, "%+07d", at.Year()), layout[len("2006"):]
	}
	return at.AppendFormat(dst, layout)
}

func appendClock(dst, c []byte) []byte {
	if Int(c) == secondsPerDay*1e6 {
		return append(dst, "24:00:00"...)
	}
	return time.UnixMicro(Int(c)).UTC().AppendFormat(dst, "15:04:05.999999")
}
