package projector

import "encoding/binary"

// mostIDsInMemory bounds an idSet to about 200 MiB.
const mostIDsInMemory = 10_500_000

// An idSet stands in for the inbox's index during a load, so that the index can be built once, at
// the end. It is an open hash table of 16 bytes a slot; a Go map would take twice the memory.
// It keeps 96 bits of each id, which is itself a hash.
type idSet struct {
	slots    []idSlot
	n, limit int
}

type idSlot struct {
	id   [12]byte
	seen uint32 // never zero in a used slot
}

func newIDSet(expected int64) *idSet {
	limit := int(min(expected+expected/16+1024, mostIDsInMemory))
	return &idSet{slots: make([]idSlot, limit+limit/5), limit: limit}
}

func (s *idSet) fits(more int) bool { return s.n+more <= s.limit }

func (s *idSet) slot(id [16]byte) *idSlot {
	i := int(binary.LittleEndian.Uint64(id[8:]) % uint64(len(s.slots)))
	for s.slots[i].seen != 0 && s.slots[i].id != [12]byte(id[:]) {
		if i++; i == len(s.slots) {
			i = 0
		}
	}
	return &s.slots[i]
}

func (s *idSet) get(id [16]byte) (int64, bool) {
	seen := s.slot(id).seen
	return int64(seen), seen != 0
}

func (s *idSet) put(id [16]byte, seen int64) {
	*s.slot(id) = idSlot{[12]byte(id[:]), uint32(seen)}
	s.n++
}
