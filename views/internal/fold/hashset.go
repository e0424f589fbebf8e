package fold

import (
	"hash/maphash"
	"math/bits"
	"runtime"
	"sync/atomic"
)

// mostSlots bounds the process's hash sets together, to 48 MiB.
const mostSlots = 6 << 20

var usedSlots atomic.Int64

// A hashSet remembers keys by 64 bits each, in under half the memory of a map. Two keys may pass for one.
type hashSet struct {
	seed  maphash.Seed
	slots []uint64
	n     int
	// counted is the set's part of usedSlots, until the set is collected.
	counted *atomic.Int64
}

func newHashSet() *hashSet {
	s := &hashSet{seed: maphash.MakeSeed(), counted: new(atomic.Int64)}
	runtime.AddCleanup(s, func(counted *atomic.Int64) { usedSlots.Add(-counted.Load()) }, s.counted)
	return s
}

// makeRoom reports whether the set can take more keys.
func (s *hashSet) makeRoom(more int) bool {
	need := (s.n+more)*4/3 + 1
	if need <= len(s.slots) {
		return true
	}
	old, size := s.slots, 1<<bits.Len(uint(need))
	growth := int64(size - len(old))
	if usedSlots.Add(growth) > mostSlots {
		usedSlots.Add(-growth)
		return false
	}
	s.counted.Add(growth)
	s.slots = make([]uint64, size)
	clear(s.slots) // a new page that is read before it is written faults twice
	for _, hash := range old {
		if hash != 0 {
			*s.slot(hash) = hash
		}
	}
	return true
}

func (s *hashSet) slot(hash uint64) *uint64 {
	for i := hash >> 1; ; i++ {
		if slot := &s.slots[i&uint64(len(s.slots)-1)]; *slot == 0 || *slot == hash {
			return slot
		}
	}
}

// add reports whether the key is certainly new.
func (s *hashSet) add(key []byte) bool {
	hash := maphash.Bytes(s.seed, key) | 1
	slot := s.slot(hash)
	if *slot != 0 {
		return false
	}
	*slot = hash
	s.n++
	return true
}
