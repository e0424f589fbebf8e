package avro

import (
	"errors"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"time"

	"github.com/viewfold/viewfold/internal/cell"
)

const (
	day = 24 * time.Hour

	bigDecimal      = "big-decimal"
	variableDecimal = "io.debezium.data.VariableScaleDecimal"
	connectDecimal  = "org.apache.kafka.connect.data.Decimal"
	debeziumJSON    = "io.debezium.data.Json"
	debeziumUUID    = "io.debezium.data.Uuid"
)

var plainCells = [Union + 1]cell.Type{
	Boolean: cell.Boolean, Int: cell.Integer, Long: cell.Bigint, Float: cell.Real, Double: cell.Double,
	Bytes: cell.Bytea, Fixed: cell.Bytea, String: cell.Text, Enum: cell.Text,
}

// temporals holds Avro's logical types and Connect's names for dates and times.
var temporals = map[string]struct {
	cell cell.Type
	unit time.Duration
}{
	"date":                   {cell.Date, day},
	"time-millis":            {cell.Time, time.Millisecond},
	"time-micros":            {cell.Time, time.Microsecond},
	"timestamp-millis":       {cell.Timestamptz, time.Millisecond},
	"timestamp-micros":       {cell.Timestamptz, time.Microsecond},
	"timestamp-nanos":        {cell.Timestamptz, time.Nanosecond},
	"local-timestamp-millis": {cell.Timestamp, time.Millisecond},
	"local-timestamp-micros": {cell.Timestamp, time.Microsecond},
	"local-timestamp-nanos":  {cell.Timestamp, time.Nanosecond},

	"io.debezium.time.Date":           {cell.Date, day},
	"io.debezium.time.Time":           {cell.Time, time.Millisecond},
	"io.debezium.time.MicroTime":      {cell.Time, time.Microsecond},
	"io.debezium.time.NanoTime":       {cell.Time, time.Nanosecond},
	"io.debezium.time.Timestamp":      {cell.Timestamp, time.Millisecond},
	"io.debezium.time.MicroTimestamp": {cell.Timestamp, time.Microsecond},
	"io.debezium.time.NanoTimestamp":  {cell.Timestamp, time.Nanosecond},

	"org.apache.kafka.connect.data.Date":      {cell.Date, day},
	"org.apache.kafka.connect.data.Time":      {cell.Time, time.Millisecond},
	"org.apache.kafka.connect.data.Timestamp": {cell.Timestamptz, time.Millisecond},
}

// interpret sets what the type's logical type or Connect name means. As Avro prescribes, one that
// is unknown or does not suit the type is ignored.
func (t *Type) interpret(source map[string]any) {
	t.Cell = plainCells[t.Kind]
	t.Connect, _ = source["connect.name"].(string)
	logical, _ := source["logicalType"].(string)
	for _, name := range []string{logical, t.Connect, t.Name} {
		if t.adopt(name, source) {
			t.logical = name
			return
		}
	}
}

func (t *Type) adopt(name string, source map[string]any) bool {
	switch name {
	case "decimal", connectDecimal:
		if name == connectDecimal {
			source, _ = source["connect.parameters"].(map[string]any)
		}
		if t.Cell != cell.Bytea {
			return false
		}
		t.Cell, t.scale, t.precision = cell.Numeric, number(source["scale"]), number(source["precision"])
	case bigDecimal, variableDecimal:
		isPair := len(t.Fields) == 2 && t.Fields[0].Type.Kind == Int && t.Fields[1].Type.Kind == Bytes
		if name == bigDecimal && t.Kind != Bytes || name == variableDecimal && !isPair {
			return false
		}
		t.Cell = cell.Numeric
	case "uuid", debeziumUUID:
		if t.Kind == Fixed && t.size == 16 {
			t.Cell = cell.UUID
		}
		return t.Cell == cell.UUID || t.Kind == String
	case debeziumJSON:
		return t.Kind == String
	default:
		temporal, ok := temporals[name]
		if !ok || t.Kind != Int && t.Kind != Long {
			return false
		}
		t.Cell, t.unit = temporal.cell, temporal.unit
	}
	return true
}

// number reads an attribute that Avro gives as a number and Connect as a string. It defaults to 0.
func number(attribute any) int {
	n, _ := strconv.ParseInt(fmt.Sprint(attribute), 10, 32)
	return int(n)
}

// What Debezium's PostgreSQL connector writes for infinity and -infinity. Its snapshots write numbers
// that are further out still.
const lastStamp, firstStamp = 9223372036825200000, -9223372036832400000

var (
	lastDate  = time.Date(5877611, time.June, 21, 0, 0, 0, 0, time.UTC).Unix() / 86400
	firstDate = time.Date(-5877611, time.June, 22, 0, 0, 0, 0, time.UTC).Unix() / 86400
)

// infinities returns the numbers that stand for -infinity and infinity in a type from Connect.
func (t *Type) infinities() (first, last int64) {
	switch t.unit {
	case day:
		return firstDate, lastDate
	case time.Nanosecond:
		return math.MinInt64, math.MaxInt64
	}
	return firstStamp, lastStamp
}

// instant returns the time that n of the type's units stand for, unless n is Debezium's infinity.
func (t *Type) instant(n int64) (at time.Time, finite bool) {
	if t.Connect != "" {
		if first, last := t.infinities(); n <= first || n >= last {
			return at, false
		}
	}
	switch t.unit {
	case day:
		return time.Unix(min(max(n, math.MinInt32), math.MaxInt32)*86400, 0), true
	case time.Millisecond:
		return time.UnixMilli(n), true
	case time.Microsecond:
		return time.UnixMicro(n), true
	}
	return time.Unix(0, n), true
}

// temporal writes n of the type's units as a cell of the date or time type to.
func (t *Type) temporal(b *cell.Buffer, to cell.Type, n int64) error {
	if to == cell.Time {
		if n < 0 || n > int64(day/t.unit) {
			return fmt.Errorf("%d is not a time of day in %s", n, t)
		}
		return b.Clock(time.Duration(n) * t.unit)
	}
	at, finite := t.instant(n)
	if finite {
		return b.Moment(to, at)
	}
	b.Infinity(to, n > 0)
	return nil
}

// isMoment reports whether t is a date or a timestamp.
func (t *Type) isMoment() bool { return t.unit != 0 && t.Cell != cell.Time }

// momentText writes a date or a timestamp as text, which holds more years than its own cell does.
func (t *Type) momentText(r *Reader, b *cell.Buffer) {
	n := r.Long()
	switch at, finite := t.instant(n); {
	case finite:
		b.B = t.Cell.AppendInstant(b.B, at)
	case n > 0:
		b.B = append(b.B, "infinity"...)
	default:
		b.B = append(b.B, "-infinity"...)
	}
}

// decimal writes a numeric cell.
func (t *Type) decimal(r *Reader, b *cell.Buffer) error {
	var raw []byte // two's complement, big-endian
	scale := t.scale
	switch {
	case t.Kind == Record:
		scale = int(r.Long())
		raw = r.Bytes()
	case t.logical == bigDecimal:
		inner := Reader{data: r.Bytes()}
		raw = inner.Bytes()
		if scale = int(inner.int()); inner.err != nil || inner.pos < len(inner.data) {
			return errors.New("the bytes are not a big-decimal")
		}
	default:
		raw = t.raw(r)
	}
	if len(raw) == 0 {
		return b.Decimal(0, scale)
	}
	if len(raw) <= 8 {
		n := int64(int8(raw[0]))
		for _, c := range raw[1:] {
			n = n<<8 | int64(c)
		}
		return b.Decimal(n, scale)
	}
	n := new(big.Int).SetBytes(raw)
	if raw[0] >= 0x80 {
		n.Sub(n, new(big.Int).Lsh(big.NewInt(1), 8*uint(len(raw))))
	}
	return b.BigDecimal(n, scale)
}

// raw reads bytes, a string or a fixed.
func (t *Type) raw(r *Reader) []byte {
	if t.Kind == Fixed {
		return r.take(int64(t.size))
	}
	return r.Bytes()
}
