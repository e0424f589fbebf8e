package extract

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/viewfold/viewfold/internal/avro"
	"github.com/viewfold/viewfold/internal/cell"
	"github.com/viewfold/viewfold/internal/registry"
	"github.com/viewfold/viewfold/schema"
)

const (
	// arenaSize is how many bytes of tuples are allocated at once.
	arenaSize = 64 << 10
	// mostKept is the largest scratch space that outlives its record.
	mostKept = 1 << 20
)

// Extractor reads the records of one topic, for one goroutine.
type Extractor struct {
	spec               Spec
	registry           *registry.Registry
	routes             []*route
	eventID, eventType *want
	// byRecord is set if no path names the event.
	byRecord     bool
	slots        int
	keys, values side
	named        map[string]*event

	current
	reader avro.Reader
	cells  cell.Buffer
	id     []byte
	arena  []byte
	result Result
}

// current is the record that is open. A scope is nil if the record has no such part.
type current struct {
	message *Message
	// on is what the record does to whole rows. Event means nothing.
	on                     On
	op                     []byte
	row, key, source, item *scope
	// position is the item's.
	position int64
}

type route struct {
	Route
	number  int
	each    *want
	columns []*want
}

// New returns an extractor. It sends no request.
func New(reg *schema.Registry, spec Spec) *Extractor {
	x := &Extractor{
		spec: spec, registry: (*registry.Registry)(reg), named: map[string]*event{},
		keys:   side{isKey: true, header: "__key_schema_id", forms: map[registry.Ref]*form{}},
		values: side{header: "__value_schema_id", forms: map[registry.Ref]*form{}},
	}
	for i, def := range spec.Routes {
		x.routes = append(x.routes, x.newRoute(i, def))
	}
	named := spec.EventType
	if x.byRecord = named.IsZero(); x.byRecord {
		named = Path{origin: fromValue}
	}
	x.eventType = x.newWant(forType, Field{Path: named, Type: cell.Text})
	x.eventID = x.newWant(forID, Field{Path: spec.EventID})
	return x
}

func (x *Extractor) newWant(p purpose, f Field) *want {
	x.slots++
	return &want{Field: f, purpose: p, slot: x.slots - 1}
}

func (x *Extractor) newRoute(number int, def Route) *route {
	r := &route{Route: def, number: number}
	if !def.Each.IsZero() {
		r.each = x.newWant(forEach, Field{Path: def.Each})
		if len(def.Fields) > 0 {
			r.each.Name, _, _ = strings.Cut(def.Fields[0].Name, ".")
		}
	}
	for _, f := range def.Fields {
		w := x.newWant(forColumn, f)
		w.alone = !slices.ContainsFunc(def.Fields, func(other Field) bool { return other.Key && other.Path.FromValue() && other.Path != f.Path })
		r.columns = append(r.columns, w)
	}
	return r
}

// Extract reads a record. An error that wraps [schema.ErrUnavailable] is an outage, and any other
// is the record's fault. After an error the result has no matches, but it may have the ID.
func (x *Extractor) Extract(ctx context.Context, m *Message) (*Result, error) {
	x.result = Result{Matches: x.result.Matches[:0]}
	err := x.extract(ctx, m)
	if err != nil {
		x.result.Matches = x.result.Matches[:0]
	}
	if cap(x.cells.B) > mostKept {
		x.cells.B = nil
	}
	return &x.result, err
}

func (x *Extractor) extract(ctx context.Context, m *Message) error {
	if err := x.open(ctx, m); err != nil {
		return err
	}
	e, err := x.identify(ctx)
	if err != nil {
		return err
	}
	x.result.Type, x.result.FullType = e.short, e.full
	routes := e.routes[x.on]
	if len(routes) == 0 && len(x.routes) > 0 {
		return nil
	}
	if err := x.readID(ctx); err != nil {
		return err
	}
	x.cells = cell.Buffer{B: x.cells.B[:0]}
	for _, r := range routes {
		if r.each == nil {
			err = x.match(ctx, r)
		} else {
			err = x.matchEach(ctx, r)
		}
		if err != nil {
			return err
		}
	}
	x.result.Replaced = x.cells.Replaced
	x.keep()
	return nil
}

func (x *Extractor) open(ctx context.Context, m *Message) error {
	if x.current = (current{message: m, on: Delete}); m.Value == nil {
		return nil
	}
	f, err := x.load(ctx, &x.values, m.Value)
	if err != nil {
		return err
	}
	if x.spec.Debezium {
		return x.unwrap(f)
	}
	x.on, x.row = Row, f.root
	return nil
}

// match adds a tuple to x.cells. Until keep has run, only the length of the Match's Tuple counts.
func (x *Extractor) match(ctx context.Context, r *route) error {
	start, keySize := len(x.cells.B), 0
	for _, w := range r.columns {
		before := len(x.cells.B)
		err := x.column(ctx, w)
		if w.Key {
			keySize += len(x.cells.B) - before - 4
		}
		switch {
		case err != nil:
			return w.blame(err)
		case keySize > MaxKeySize:
			return w.blame(fmt.Errorf("the key takes %d bytes, and the limit is %d", keySize, MaxKeySize))
		case len(x.cells.B) > cell.MaxSize:
			return w.blame(cell.ErrSize)
		}
	}
	x.result.Matches = append(x.result.Matches, Match{r.number, x.cells.B[start:]})
	return nil
}

func (x *Extractor) matchEach(ctx context.Context, r *route) error {
	l, err := x.read(ctx, r.each)
	switch {
	case err != nil:
		return r.each.blame(err)
	case l.outcome == gotUnchanged:
		return r.each.blame(avro.ErrPlaceholder)
	case l.outcome != gotValue:
		return nil
	case l.items == nil:
		return r.each.blame(errors.New("it is not an array"))
	}
	var elements avro.Reader
	elements.Seek(l.at)
	x.item, x.position = l.inner, 0
	for left := int64(0); elements.More(&left); x.position++ {
		l.items.Advance(&elements)
		if err := x.match(ctx, r); err != nil {
			return fmt.Errorf("element %d of %s: %w", x.position, r.Each, err)
		}
	}
	x.item = nil
	return nil
}

// keep moves the tuples from the scratch space to memory that is never written again.
func (x *Extractor) keep() {
	if len(x.arena) < len(x.cells.B) {
		x.arena = make([]byte, max(arenaSize, len(x.cells.B)))
	}
	copy(x.arena, x.cells.B)
	for i := range x.result.Matches {
		m := &x.result.Matches[i]
		n := len(m.Tuple)
		m.Tuple, x.arena = x.arena[:n:n], x.arena[n:]
	}
}

// Into decodes a record's value, or for Debezium its row, into what v points to, as
// [schema.Registry.Decode] does. It leaves the last Result as it is.
func (x *Extractor) Into(ctx context.Context, m *Message, v any) error {
	if err := x.open(ctx, m); err != nil {
		return err
	}
	if x.row == nil || x.row.spot.Written() == nil {
		return errors.New("the record holds no value to decode")
	}
	f := x.row.form
	return f.schema.Decode(ctx, &x.reader, x.row.spot.Written(), f.placeholders, v)
}
