// Package chaos holds the tests that run real projector processes under faults.
//
// VIEWFOLD_CHAOS_SEED, VIEWFOLD_CHAOS_FAULTS and VIEWFOLD_CHAOS_EVENTS set the seed and the size
// of the mixed run. The seed fixes the events and the order of the faults, but not their timing.
package chaos
