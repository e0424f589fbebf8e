package fold

import (
	"bytes"
	"encoding/binary"
	"iter"
	"slices"
	"sort"

	"github.com/viewfold/viewfold/projector"
)

// A plan is all the work on a batch that needs no database: which rows it touches, in key order.
type plan struct {
	events []*projector.Event
	states []*state
	// rows holds, for each op of the events, the row that it writes, or nil.
	rows []*row
	// outdone tells, for each op, whether a later one overwrites all that it writes.
	outdone []bool
}

// Prepare returns the plan for some events. It serves one Apply, of all or some of them.
func (f *Fold) Prepare(events []*projector.Event) any {
	p := &plan{events: events, states: make([]*state, len(f.Tables))}
	for _, e := range events {
		for _, o := range opsOf(e) {
			if p.states[o.table.number] == nil {
				p.states[o.table.number] = newState(o.table)
			}
			p.states[o.table.number].ops++
		}
	}
	at := 0
	for _, e := range events {
		for _, o := range opsOf(e) {
			p.states[o.table.number].want(o, at)
			at++
		}
	}
	p.rows, p.outdone = make([]*row, at), make([]bool, at)
	p.states = slices.DeleteFunc(p.states, func(s *state) bool { return s == nil })
	for _, s := range p.states {
		s.layOut(p)
	}
	return p
}

// A mention is one op's use of a key. Sorting mentions finds equal keys at less cost than a hash
// table, and the sorted order is needed anyway.
type mention struct {
	// short is the start of the key's first value, and decides most comparisons.
	short uint64
	// from and to are the key's place in state.keys.
	from, to uint32
	// writer is the number of the op that writes the key's row, or -1.
	writer int32
	// read is set if the op needs the stored rows under the key, and writes if it may add to them.
	read, writes bool
}

// short is equal for all keys with the same first value, whatever follows that.
func short(key []byte) uint64 {
	size := binary.BigEndian.Uint32(key)
	if size >= 8 {
		return binary.BigEndian.Uint64(key[4:])
	}
	var start [8]byte
	copy(start[:], key[4:4+size])
	return binary.BigEndian.Uint64(start[:])
}

func (s *state) keyAt(m mention) []byte { return s.keys[m.from:m.to:m.to] }

func (s *state) differ(by *shape, a, b mention) bool {
	return a.short != b.short || !by.integer && !bytes.Equal(s.keyAt(a), s.keyAt(b))
}

// want notes the keys of an op, which has the given number in its batch.
func (s *state) want(o op, number int) {
	if o.verb == truncate {
		return
	}
	s.open(o.shape, o.tuple)
	if o.verb == write {
		s.mention(o.shape, mention{writer: int32(number), read: o.lookup == o.shape, writes: true})
	}
	if o.verb != write || o.lookup != o.shape {
		s.mention(o.lookup, mention{writer: -1, read: true, writes: o.verb == write})
	}
	if n := o.shape.number; o.verb == remove && n > 0 {
		if s.groups[n] == nil {
			s.groups[n] = map[string][]*row{}
		}
		s.groups[n][string(s.keyOf(o.shape, s.cells))] = nil
	}
	if s.floors != "" {
		s.wantFloors(o)
	}
}

func (s *state) mention(by *shape, m mention) {
	key, earlier := s.keyOf(by, s.cells), s.mentions[by.number]
	if n := len(earlier) - 1; by.number > 0 && n >= 0 && bytes.Equal(s.keyAt(earlier[n]), key) {
		earlier[n].writes = earlier[n].writes || m.writes
		return
	}
	if earlier == nil && by.number == 0 {
		earlier, s.keys = make([]mention, 0, s.ops), slices.Grow(s.keys, s.ops*min(len(key), 32)*5/4)
	}
	m.short, m.from, m.to = short(key), uint32(len(s.keys)), uint32(len(s.keys)+len(key))
	s.keys, s.mentions[by.number] = append(s.keys, key...), append(earlier, m)
}

// layOut makes a row for each whole key, and gives each writer its row. All workers sort alike, so
// two that lock or insert the same keys wait for each other, and do not deadlock.
func (s *state) layOut(p *plan) {
	for n, by := range s.shapes {
		mentions := s.sorted(by, s.mentions[n])
		distinct := 0
		for range s.byKey(by, mentions) {
			distinct++
		}
		if n == 0 {
			s.rows, s.shorts, s.rowSlab = make([]*row, 0, distinct), make([]uint64, 0, distinct), make([]row, distinct)
		}
		var keys [][]byte
		var written []bool
		for same := range s.byKey(by, mentions) {
			if slices.ContainsFunc(same, func(m mention) bool { return m.read }) {
				if keys == nil {
					keys, written = make([][]byte, 0, distinct), make([]bool, 0, distinct)
				}
				keys, written = append(keys, s.keyAt(same[0])), append(written, slices.ContainsFunc(same, func(m mention) bool { return m.writes }))
			}
			if n == 0 {
				s.shorts = append(s.shorts, same[0].short)
				s.share(p, s.add(s.keyAt(same[0])), same)
			}
		}
		if s.readKeys, s.written = append(s.readKeys, keys), append(s.written, written); keys != nil {
			s.reads = append(s.reads, s.readRows(by, keys))
		}
	}
	s.mentions = nil
}

// byKey yields the runs of sorted mentions that have the same key.
func (s *state) byKey(by *shape, mentions []mention) iter.Seq[[]mention] {
	return func(yield func([]mention) bool) {
		for from, to := 0, 1; from < len(mentions); to++ {
			if to == len(mentions) || s.differ(by, mentions[from], mentions[to]) {
				if !yield(mentions[from:to]) {
					return
				}
				from = to
			}
		}
	}
}

// share gives a row to the ops that write it.
func (s *state) share(p *plan, r *row, mentions []mention) {
	var last int32
	for _, m := range mentions {
		last = max(last, m.writer)
	}
	for _, m := range mentions {
		if m.writer >= 0 {
			p.rows[m.writer], p.outdone[m.writer] = r, m.writer != last && s.overwrites.Load()
		}
	}
}

// sorted orders mentions by their shorts, with a radix sort, and then by their keys.
func (s *state) sorted(by *shape, mentions []mention) []mention {
	var varies uint64
	for _, m := range mentions {
		varies |= m.short ^ mentions[0].short
	}
	spare := make([]mention, len(mentions))
	for shift := 0; varies>>shift != 0; shift += 8 {
		if byte(varies>>shift) == 0 {
			continue
		}
		var starts [257]int
		for _, m := range mentions {
			starts[1+int(byte(m.short>>shift))]++
		}
		for digit := range 256 {
			starts[digit+1] += starts[digit]
		}
		for _, m := range mentions {
			digit := byte(m.short >> shift)
			spare[starts[digit]] = m
			starts[digit]++
		}
		mentions, spare = spare, mentions
	}
	for from, to := 0, 1; from < len(mentions) && !by.integer; to++ {
		if to == len(mentions) || mentions[to].short != mentions[from].short {
			slices.SortFunc(mentions[from:to], func(a, b mention) int { return bytes.Compare(s.keyAt(a), s.keyAt(b)) })
			from = to
		}
	}
	return mentions
}

// add makes a row with no values, and puts it in the groups that the batch deletes.
func (s *state) add(key []byte) *row {
	r := &take(&s.rowSlab, 1)[0]
	r.key, s.rows = key, append(s.rows, r)
	for n, groups := range s.groups {
		if groups == nil {
			continue
		}
		s.open(s.shapes[0], key)
		by := s.keyOf(s.shapes[n], s.cells)
		if group, deleted := groups[string(by)]; deleted {
			groups[string(by)] = append(group, r)
		}
	}
	return r
}

// find returns the row of a key. One that no op names, but that was read with its group, is added.
func (s *state) find(cells [][]byte) *row {
	key := s.keyOf(s.shapes[0], cells)
	from, _ := slices.BinarySearch(s.shorts, short(key))
	to := from + sort.Search(len(s.shorts)-from, func(i int) bool { return s.shorts[from+i] != short(key) })
	if i, found := slices.BinarySearchFunc(s.rows[from:to], key, func(r *row, key []byte) int { return bytes.Compare(r.key, key) }); found {
		return s.rows[from+i]
	}
	r := s.unnamed[string(key)]
	if r == nil {
		r = s.add(s.keep(key))
		s.unnamed[string(r.key)] = r
	}
	return r
}
