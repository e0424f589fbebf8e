package projector

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math/bits"
	"slices"

	"github.com/viewfold/viewfold/internal/catalog"
)

// mostIDsInMemory bounds a load's idSet to about 200 MiB.
var mostIDsInMemory = 10_500_000

// warmRun is how many ids are warmed before they are used.
const warmRun = 128

// An idSet gives event ids the record time, in seconds, at which they were applied. During a load
// it stands in for the inbox's index, so that the index can be built once, at the end.
//
// It is an open hash table of 16 bytes a slot; a Go map would take twice the memory. Ids are hashes
// already, and their slots rise with them, so the table is nearly sorted.
type idSet struct {
	slots    []idSlot
	n, limit int
	// stagedBytes is what the staged table holds, if all that was sent to it has lasted.
	stagedBytes int64
	warmed      uint32 // keeps the reads of warm from being compiled away
}

type idSlot struct {
	id   [catalog.InboxIDBytes]byte
	seen uint32 // never zero in a used slot
}

func newIDSet(limit int) *idSet {
	// Free slots keep searches short. The largest set makes do with a sixth.
	slots := make([]idSlot, 1+limit+min(limit, mostIDsInMemory/5))
	clear(slots) // a new page that is read before it is written faults twice
	return &idSet{slots: slots, limit: limit}
}

func (s *idSet) fits(more int) bool { return s.n+more <= s.limit }

func (s *idSet) home(id []byte) uint64 {
	i, _ := bits.Mul64(binary.BigEndian.Uint64(id), uint64(len(s.slots)))
	return i
}

// warm brings an id's slot into the processor's cache. The misses of a run of calls overlap, which
// those of searches cannot.
func (s *idSet) warm(id []byte) { s.warmed += s.slots[s.home(id)].seen }

func (s *idSet) slot(id *[16]byte) *idSlot {
	i := s.home(id[:])
	for s.slots[i].seen != 0 && s.slots[i].id != [catalog.InboxIDBytes]byte(id[:]) {
		if i++; i == uint64(len(s.slots)) {
			i = 0
		}
	}
	return &s.slots[i]
}

// get returns zero for an id that is not there.
func (s *idSet) get(id *[16]byte) uint32 { return s.slot(id).seen }

// put returns the id's time before. To undo puts, put those times back, the last one first.
func (s *idSet) put(id *[16]byte, seen uint32) (before uint32) {
	slot := s.slot(id)
	before, *slot = slot.seen, idSlot{[catalog.InboxIDBytes]byte(id[:]), seen}
	s.n += int(min(seen, 1)) - int(min(before, 1))
	return before
}

// compareIDs orders ids as PostgreSQL does.
func compareIDs(a, b []byte) int {
	if order := cmp.Compare(binary.BigEndian.Uint64(a), binary.BigEndian.Uint64(b)); order != 0 {
		return order
	}
	return bytes.Compare(a, b)
}

// sorted returns the ids in order, and leaves the set unfit for use.
func (s *idSet) sorted() []idSlot {
	used := slices.DeleteFunc(s.slots, func(slot idSlot) bool { return slot.seen == 0 })
	// All but the few that wrapped around are close to their places, so an insertion sort is the quickest.
	for i := len(used) - 2; i >= 0; i-- {
		for j := i; j+1 < len(used) && compareIDs(used[j].id[:], used[j+1].id[:]) > 0; j++ {
			used[j], used[j+1] = used[j+1], used[j]
		}
	}
	return used
}
