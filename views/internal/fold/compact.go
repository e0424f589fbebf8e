package fold

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"hash/maphash"
	"iter"
	"slices"

	"github.com/viewfold/viewfold/projector"
)

const (
	pageBytes = 64 << 10
	// An entry starts with the number of its action and the room for its tuple.
	entryHeader = 6
	// placeBytes is about what a map takes for each of its places.
	placeBytes = 28
	// rowBytes is about what a plan takes for each row, beside copies of its tuple.
	rowBytes = 400
	// lookAhead is how many events have their entries fetched together.
	lookAhead = 64
)

// A compaction keeps the last op on each row of tables where that op decides all of the row. Its
// entries lie in pages with no pointers, which cost the garbage collector nothing.
type compaction struct {
	actions []*action
	pages   [][]byte
	// places finds an entry by a hash of its table and key.
	places map[uint64]place
	order  []ranked
	seed   maphash.Seed
	// states only make keys.
	states      []*state
	rows, bytes int
	coming      []keyedOp
	// touched only keeps the compiler from dropping the reads of touch.
	touched byte
}

// A keyedOp is an op on its way in.
type keyedOp struct {
	op
	suits           bool
	event, keyBytes int
	hash            uint64
	last            place
}

type place struct{ page, at uint32 }

type ranked struct {
	table int
	short uint64
	place
}

// NewCompaction returns an empty compaction, whose events suit [Fold.Apply].
func (f *Fold) NewCompaction() projector.Compaction {
	c := &compaction{places: map[uint64]place{}, seed: maphash.MakeSeed()}
	for _, t := range f.Tables {
		c.states = append(c.states, newState(t))
	}
	return c
}

func (c *compaction) Size() (rows, bytes int) { return c.rows, c.bytes }

// Add may take some ops of the event that it refuses. To apply those twice does no harm.
func (c *compaction) Add(events []*projector.Event) (taken int) {
	for run := range slices.Chunk(events, lookAhead) {
		c.coming = c.coming[:0]
		for n, e := range run {
			for _, o := range opsOf(e) {
				c.coming = append(c.coming, c.identify(o, taken+n))
			}
		}
		c.touch()
		for i := range c.coming {
			if o := &c.coming[i]; !o.suits || !c.put(o) {
				return o.event
			}
		}
		taken += len(run)
	}
	return taken
}

func (c *compaction) identify(o op, event int) keyedOp {
	if o.verb == truncate || !o.table.lastOpWins() {
		return keyedOp{event: event}
	}
	s := c.states[o.table.number]
	keyBytes := len(o.tuple) - len(s.open(o.shape, o.tuple))
	hash := maphash.Bytes(c.seed, s.keyOf(o.shape, s.cells)) + uint64(o.table.number)
	return keyedOp{op: o, suits: true, event: event, keyBytes: keyBytes, hash: hash}
}

// touch brings the entries of the coming ops into the processor's cache. A large compaction does not
// fit there, and in these short loops the waits for memory overlap.
func (c *compaction) touch() {
	for i := range c.coming {
		c.coming[i].last = c.places[c.coming[i].hash]
	}
	for i := 0; i < len(c.coming) && len(c.pages) > 0; i++ {
		o := &c.coming[i]
		entry := c.pages[o.last.page][o.last.at:]
		c.touched += entry[0] + entry[min(entryHeader+len(o.tuple), len(entry))-1]
	}
}

func (c *compaction) put(o *keyedOp) bool {
	hash := o.hash
	p, known := c.places[hash]
	if !known {
		p, c.rows, c.bytes = c.grow(hash, len(o.tuple)), c.rows+1, c.bytes+placeBytes
	} else if last := c.opAt(p); last.table != o.table || !bytes.HasPrefix(last.tuple, o.tuple[:o.keyBytes]) {
		return false // another key has the hash, or this one was spelled another way
	} else if len(last.tuple) < len(o.tuple) {
		p = c.grow(hash, len(o.tuple))
	}
	n := slices.Index(c.actions, o.action)
	if n < 0 {
		n, c.actions = len(c.actions), append(c.actions, o.action)
	}
	entry := c.pages[p.page][p.at:]
	binary.BigEndian.PutUint16(entry, uint16(n))
	copy(entry[entryHeader:], o.tuple)
	return true
}

// grow adds an entry, with some room to spare for a longer tuple.
func (c *compaction) grow(hash uint64, size int) place {
	room := size + size/32 + 2
	if n := len(c.pages); n == 0 || cap(c.pages[n-1])-len(c.pages[n-1]) < entryHeader+room {
		page := make([]byte, 0, max(pageBytes, entryHeader+room))
		c.pages, c.bytes = append(c.pages, page), c.bytes+cap(page)
	}
	n := len(c.pages) - 1
	at := len(c.pages[n])
	c.pages[n], c.places[hash] = c.pages[n][:at+entryHeader+room], place{uint32(n), uint32(at)}
	binary.BigEndian.PutUint32(c.pages[n][at+2:], uint32(room))
	return place{uint32(n), uint32(at)}
}

// opAt returns an entry's op, whose tuple runs on to the end of its room.
func (c *compaction) opAt(p place) op {
	entry := c.pages[p.page][p.at:]
	return op{c.actions[binary.BigEndian.Uint16(entry)], entry[entryHeader:][:binary.BigEndian.Uint32(entry[2:])]}
}

// sort puts an order in place of the map: by table and nearly by key, so that each part works on its own pages of the index.
func (c *compaction) sort() {
	c.order = make([]ranked, 0, c.rows)
	for _, p := range c.places {
		o := c.opAt(p)
		c.order = append(c.order, ranked{o.table.number, short(o.tuple), p})
	}
	c.places = nil
	slices.SortFunc(c.order, func(a, b ranked) int { return cmp.Or(a.table-b.table, cmp.Compare(a.short, b.short)) })
}

func (c *compaction) Parts(most int) iter.Seq[*projector.Event] {
	if c.order == nil {
		c.sort()
	}
	return func(yield func(*projector.Event) bool) {
		ops, size := new([]op), 0
		for _, r := range c.order {
			if size >= most {
				if !yield(&projector.Event{Data: ops}) {
					return
				}
				ops, size = new(make([]op, 0, len(*ops))), 0
			}
			o := c.opAt(r.place)
			*ops, size = append(*ops, o), size+rowBytes+2*len(o.tuple)
		}
		yield(&projector.Event{Data: ops})
	}
}
