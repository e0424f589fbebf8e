//go:build interop

package query_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/viewfold/viewfold/internal/testenv"
)

func TestEverythingWorksBehindPgBouncer(t *testing.T) {
	t.Parallel()
	db := newDatabase(t).deploy(fewBooks(), library()...)
	config := patient
	config.DatabaseURL = testenv.PgBouncer(t, db.url)
	c := db.serve(config)
	s := overSSE(c, "subscription"+firstBook)
	s.expect(redTea)
	holdsUntil(t, c, func() { db.commit(retitle, remember("1")) }, "books:0:0", "event:1")
	s.expect(newTitle)
	swapsUnderLoad(t, db, c)

	other := openDatabase(t, config.DatabaseURL)
	for range 30 {
		assert.Zero(t, other.number(`SELECT setting::integer FROM pg_settings WHERE name = 'statement_timeout'`), "a setting stayed on a shared connection")
	}
}
