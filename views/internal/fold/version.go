package fold

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"

	"github.com/viewfold/viewfold/internal/cell"
	"github.com/viewfold/viewfold/projector"
)

// A stamp puts all writes and deletes of a table with a version in one order, whatever the order
// of their arrival. It is the version followed by what breaks ties: the offset, the partition, a
// hash of the topic, and the op's place in its record.
const tieBreakSize = 8 + 4 + 4 + 4

func (s *state) stamp(version []byte, r *projector.Record, n int) []byte {
	stamp := append(take(&s.byteSlab, len(version)+tieBreakSize)[:0], version...)
	stamp = binary.BigEndian.AppendUint64(stamp, uint64(r.Offset))
	stamp = binary.BigEndian.AppendUint32(stamp, uint32(r.Partition))
	stamp = binary.BigEndian.AppendUint32(stamp, crc32.ChecksumIEEE([]byte(r.Topic)))
	return binary.BigEndian.AppendUint32(stamp, uint32(n))
}

// before reports whether stamp a comes before b. Nil comes before all others.
func (s *state) before(a, b []byte) bool {
	if a == nil || b == nil {
		return b != nil
	}
	i, j := len(a)-tieBreakSize, len(b)-tieBreakSize
	if order := s.Columns[s.version].Type.Compare(a[:i], b[:j]); order != 0 {
		return order < 0
	}
	return bytes.Compare(a[i:], b[j:]) < 0
}

// A row has a stamp for each column, or one for all if each record is the whole row.
func (s *state) newStamps() [][]byte {
	switch {
	case s.version < 0:
		return nil
	case s.History:
		return take(&s.cellSlab, len(s.Columns)-1)
	}
	return take(&s.cellSlab, 1)
}

func (s *state) stampOf(r *row, column int) *[]byte { return &r.stamps[min(column, len(r.stamps)-1)] }

// wins reports whether a write is the latest of its column, and notes it if so.
func (s *state) wins(r *row, column int, stamp []byte) bool {
	if s.version < 0 {
		return true
	}
	last := s.stampOf(r, column)
	if s.before(stamp, *last) {
		return false
	}
	*last = stamp
	return true
}

func (s *state) unpackStamps(r *row) {
	r.stamps = s.newStamps()
	for i, rest := 0, r.now[len(r.now)-1]; i < len(r.stamps); i++ {
		r.stamps[i], _, rest = cell.Next(rest)
	}
}

func (s *state) packStamps(r *row) {
	var packed []byte
	for _, stamp := range r.stamps {
		packed = cell.Append(packed, stamp)
	}
	r.now[len(r.now)-1] = packed
}

// A floor is a remembered delete: no write with an earlier stamp counts under its key.
type floor struct {
	stamp   []byte
	changed bool
}

// floorOf returns the floor of the op in hand for a shape. Its key is the shape's number and key.
func (s *state) floorOf(by *shape) *floor {
	s.key = append(s.keyOf(by, s.cells), byte(by.number))
	f := s.floor[string(s.key)]
	if f == nil {
		f = &floor{}
		s.floor[string(s.key)] = f
	}
	return f
}

func (s *state) wantFloors(o op) {
	for _, by := range s.shapes {
		if by.deletes && (o.verb == write || by == o.shape) {
			s.floorOf(by)
		}
	}
}

func (s *state) belowFloor(stamp []byte) bool {
	for _, by := range s.shapes {
		if by.deletes && s.before(stamp, s.floorOf(by).stamp) {
			return true
		}
	}
	return false
}

// removeOlder erases from rows all that was written before a delete. A delete with no version of
// its own comes last among the writes of the latest stored version.
func (s *state) removeOlder(by *shape, rows []*row, stamp []byte) {
	if stamp == nil {
		for _, r := range rows {
			if r.now != nil && s.before(stamp, *s.stampOf(r, s.version)) {
				stamp = append(bytes.Clone(r.now[s.version]), bytes.Repeat([]byte{0xff}, tieBreakSize)...)
			}
		}
	}
	if f := s.floorOf(by); s.before(f.stamp, stamp) {
		f.stamp, f.changed = stamp, true
	}
	for _, r := range rows {
		if r.now == nil || s.before(*s.stampOf(r, s.version), stamp) {
			r.now = nil
			continue
		}
		s.claim(r)
		for i, written := range r.stamps {
			if written != nil && s.before(written, stamp) {
				r.now[i], r.stamps[i] = s.Columns[i].initial, nil
			}
		}
	}
}
