// Package bits holds sets of columns or fields.
package bits

import "math"

// Size is one more than the largest member of a Set.
const Size = 256

// Set is a set of small numbers. The zero value is empty, and sets compare with ==.
type Set [Size / 64]uint64

// All has every member.
var All = Set{math.MaxUint64, math.MaxUint64, math.MaxUint64, math.MaxUint64}

// Of returns the set of the given members.
func Of(members ...int) (s Set) {
	for _, i := range members {
		s.Add(i)
	}
	return s
}

// Add puts i in the set.
func (s *Set) Add(i int) { s[i/64] |= 1 << (i % 64) }

// Has reports whether i is in the set.
func (s *Set) Has(i int) bool { return s[i/64]&(1<<(i%64)) != 0 }

// Empty reports whether the set has no members.
func (s *Set) Empty() bool { return s[0]|s[1]|s[2]|s[3] == 0 }

// Or returns the union.
func Or(a, b Set) Set { return Set{a[0] | b[0], a[1] | b[1], a[2] | b[2], a[3] | b[3]} }

// And returns the intersection.
func And(a, b Set) Set { return Set{a[0] & b[0], a[1] & b[1], a[2] & b[2], a[3] & b[3]} }

// Members lists the set in order.
func (s *Set) Members() (members []int) {
	for i := range Size {
		if s.Has(i) {
			members = append(members, i)
		}
	}
	return members
}
