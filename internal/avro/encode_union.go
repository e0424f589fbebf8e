package avro

import (
	"bytes"
	"fmt"
	"reflect"
	"slices"

	"github.com/viewfold/viewfold/internal/cell"
)

// union picks the branch for a value: null for nil, the record that has the Go type's name, the
// branch that an object of one member names, or else the branch that fits best.
func (e *encoder) union(t *Type, v reflect.Value) error {
	null := slices.IndexFunc(t.Branches, func(b *Type) bool { return b.Kind == Null })
	empty := !v.IsValid() || (v.Kind() == reflect.Slice || v.Kind() == reflect.Map) && v.IsNil()
	switch {
	case empty && null >= 0:
		return e.branch(t, null, nil)
	case !v.IsValid():
		return misfit(t, v)
	case len(t.Branches) == 2 && null >= 0:
		return e.branch(t, 1-null, v.Interface())
	case v.Kind() == reflect.Struct:
		if i := t.branchNamed(v.Type().Name()); i >= 0 {
			return e.branch(t, i, v.Interface())
		}
	case isObject(v) && v.Len() == 1 && e.dialect != fromDefault:
		for name, inner := range entriesOf(v) {
			if i := t.branchNamed(name); i >= 0 && !t.Has(name) {
				return within(name, e.branch(t, i, inner))
			}
		}
	}
	return e.bestBranch(t, v)
}

// branchNamed returns the one branch that has the name, or -1.
func (t *Type) branchNamed(name string) int {
	is := func(b *Type) bool { return b.Kind >= Fixed && b.Kind <= Record && b.Is(name) }
	if i := slices.IndexFunc(t.Branches, is); i >= 0 && !slices.ContainsFunc(t.Branches[i+1:], is) {
		return i
	}
	return -1
}

func (e *encoder) branch(t *Type, i int, v any) error {
	e.long(int64(i))
	return e.value(t.Branches[i], v)
}

func (e *encoder) bestBranch(t *Type, v reflect.Value) error {
	var best []byte
	var winner, rival *Type
	start, before, least := len(e.out), e.stretch, 0
	failure, furthest := misfit(t, v), 1
	for i, branch := range t.Branches {
		steps := e.steps
		e.out, e.stretch = e.out[:start], 0
		err := e.branch(t, i, v.Interface())
		switch steps = e.steps - steps; {
		case e.wasted > maxDeadEnds:
			return errDeadEnds
		case e.depth >= cell.MaxDepth:
			return cell.ErrDepth
		case err != nil && steps > furthest:
			failure, furthest = within(ShortName(branch.Name), err), steps
		case err == nil && (winner == nil || e.stretch < least && e.dialect != fromDefault):
			best, winner, rival, least = bytes.Clone(e.out[start:]), branch, nil, e.stretch
		case err == nil && e.stretch == least && winner.Kind == Record && branch.Kind == Record && e.dialect != fromDefault:
			rival = branch
		}
		if winner != branch && steps > 1 {
			e.wasted += steps
		}
	}
	switch {
	case winner == nil:
		return failure
	case rival != nil:
		return fmt.Errorf("the value fits both %s and %s; name one, as in {%q: {...}}", winner, rival, winner.Name)
	}
	e.out, e.stretch = append(e.out[:start], best...), before+least
	return nil
}
