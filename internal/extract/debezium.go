package extract

import (
	"errors"
	"fmt"

	"github.com/viewfold/viewfold/internal/avro"
)

// ops are the kinds of change that Debezium writes. m is a message from the source's log, for no row.
var ops = []string{"c", "r", "u", "d", "t", "m"}

// An envelope holds the parts of a change event. Only op and after are never nil.
type envelope struct {
	op                    []*avro.Spot
	before, after, source *scope
}

func isEnvelope(t *avro.Type) bool { return t.Has("op") && t.Has("after") && t.Has("before") }

func newEnvelope(f *form, record *avro.Spot) *envelope {
	e := &envelope{}
	for i, field := range record.Type.Fields {
		switch avro.Fold(field.Name) {
		case "op":
			e.op = record.Part(i).Alternatives()
		case "before":
			e.before = &scope{form: f, spot: record.Part(i)}
		case "after":
			e.after = &scope{form: f, spot: record.Part(i)}
		case "source":
			e.source = &scope{form: f, spot: record.Part(i)}
		}
	}
	if len(e.op) != 1 || e.op[0].Type.Kind != avro.String || e.after == nil {
		return nil
	}
	return e
}

func notEnvelope(t *avro.Type) error {
	return fmt.Errorf("the value is an Avro %s, and not a Debezium change event with op, before and after; "+
		"if the connector unwraps its events, take `envelope` off the topic", t)
}

// unwrap reads the op of the change event that f holds, and finds its row.
func (x *Extractor) unwrap(f *form) error {
	e := f.envelope
	if e == nil {
		return notEnvelope(f.schema.Type)
	}
	var op []byte
	if e.op[0].Present() {
		x.reader.Seek(e.op[0])
		op = x.reader.Bytes()
	}
	x.source, x.op = e.source, op
	switch string(op) {
	case "c", "r", "u":
		if x.on, x.row = Row, e.after; e.after.spot.Written() == nil {
			return errors.New("the change event has no row in `after`")
		}
	case "d":
		if x.on = Delete; e.before != nil && e.before.spot.Written() != nil {
			x.row = e.before
		}
	case "t":
		x.on = Truncate
	case "m":
		x.on = Event
	default:
		return fmt.Errorf("the change event has the unknown op %.20q", op)
	}
	return nil
}
