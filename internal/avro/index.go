package avro

import (
	"bytes"
	"fmt"
)

// Index notes, in one pass over a value, where the parts that were asked for begin. It is not safe
// for concurrent use.
type Index struct {
	Root  *Spot
	data  []byte
	start int
	load  uint64 // counts the values, so that no spot needs clearing between them
}

// Spot is a place in an Index's type: the root, or a field, branch or map entry under a spot.
type Spot struct {
	Type *Type

	index   *Index
	parts   []*Spot
	entries map[string]*Spot
	at      int
	load    uint64
}

// NewIndex returns an index for values of type t.
func NewIndex(t *Type) *Index {
	x := &Index{load: 1}
	x.Root = &Spot{Type: t, index: x}
	return x
}

// Load checks that data is exactly one value, and finds the spots in it. It keeps data.
func (x *Index) Load(data []byte) error {
	if data == nil {
		data = []byte{}
	}
	r := readerAt(data, 0)
	if x.Advance(&r); r.err == nil && r.pos < len(data) {
		return fmt.Errorf("%d bytes are left over after the record", len(data)-r.pos)
	}
	return r.err
}

// Advance finds the spots in the value at r, and moves r past it.
func (x *Index) Advance(r *Reader) {
	x.data, x.start = r.data, r.pos
	x.load++
	r.walk(x.Root.Type, x.Root)
}

func readerAt(data []byte, pos int) (r Reader) {
	r.reset(data, pos)
	return r
}

func (r *Reader) reset(data []byte, pos int) {
	r.data, r.pos, r.err, r.depth, r.parts = data, pos, nil, 0, freeParts+partsPerByte*len(data)
}

// grown finds a new spot in the value that is loaded.
func (x *Index) grown() {
	if x.data != nil {
		r := readerAt(x.data, x.start)
		x.Advance(&r)
	}
}

func (s *Spot) part(i int) *Spot {
	if s == nil || s.parts == nil {
		return nil
	}
	return s.parts[i]
}

// Part returns the spot of a record's field or of a union's branch.
func (s *Spot) Part(i int) *Spot {
	if s.parts == nil {
		s.parts = make([]*Spot, len(s.Type.Fields)+len(s.Type.Branches))
	}
	if s.parts[i] == nil {
		if s.parts[i] = (&Spot{index: s.index}); s.Type.Kind == Union {
			s.parts[i].Type = s.Type.Branches[i]
		} else {
			s.parts[i].Type = s.Type.Fields[i].Type
		}
		s.index.grown()
	}
	return s.parts[i]
}

// Entry returns the spot of a map's value for key.
func (s *Spot) Entry(key string) *Spot {
	if s.entries == nil {
		s.entries = map[string]*Spot{}
	}
	if s.entries[key] == nil {
		s.entries[key] = &Spot{Type: s.Type.Elem, index: s.index}
		s.index.grown()
	}
	return s.entries[key]
}

// Alternatives returns the spots of a union's branches, or else s itself, leaving out null.
func (s *Spot) Alternatives() (spots []*Spot) {
	if s.Type.Kind != Union && s.Type.Kind != Null {
		return []*Spot{s}
	}
	for i, branch := range s.Type.Branches {
		if branch.Kind != Null {
			spots = append(spots, s.Part(i))
		}
	}
	return spots
}

// Present reports whether the loaded value has this spot.
func (s *Spot) Present() bool { return s.load == s.index.load }

// Written returns the branch of a union that the loaded value has, or else s itself. For null, and
// for a spot that is not present, it returns nil.
func (s *Spot) Written() *Spot {
	if s.Present() && s.Type.Kind == Union {
		r := readerAt(s.index.data, s.at)
		s = s.Part(int(r.Long()))
	}
	if !s.Present() || s.Type.Kind == Null {
		return nil
	}
	return s
}

// Seek puts r at a spot that is present.
func (r *Reader) Seek(s *Spot) { r.reset(s.index.data, s.at) }

// Holds reports whether a spot that is present has one of the encoded values.
func (s *Spot) Holds(values [][]byte) bool {
	for _, value := range values {
		if bytes.HasPrefix(s.index.data[s.at:], value) {
			return true
		}
	}
	return false
}

// Default returns a spot that always holds the field's default.
func (f *Field) Default() (*Spot, error) {
	e := newEncoder(nil, 0)
	index := NewIndex(f.Type)
	err := e.fallback(f)
	if err == nil {
		err = index.Load(e.out)
	}
	return index.Root, err
}
