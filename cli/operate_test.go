package cli_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/viewfold/viewfold/internal/testenv"
	"github.com/viewfold/viewfold/views/versions"
)

// parkedLibrary has built a library in which one book's two events are parked.
func parkedLibrary(t *testing.T) (p program, db *pgxpool.Pool, definition string) {
	t.Helper()
	t.Parallel()
	url := testenv.EmptyDatabaseURL(t)
	p = append(newCluster(t).program, "DATABASE_URL="+url)
	definition = "on_error: park\n" + strings.Replace(library, "bigint", "smallint", 1)
	p.succeeds(t, `{"isbn": "a", "copies": 2}
		{"isbn": "b\u001b[2J", "copies": 70000}
		{"isbn": "b\u001b[2J", "copies": 3}`, "produce", "books", "--key", "isbn", "--partitions", "1", "--schema", tempFile(t, "book.avsc", bookSchema))
	p.succeeds(t, "", "run", "--until-caught-up", "--views", tempFile(t, "library.yaml", definition))
	return p, testenv.Open(t, url), definition
}

func TestDeadLettersAreListedShownRetriedAndDiscarded(t *testing.T) {
	p, db, _ := parkedLibrary(t)
	list := p.succeeds(t, "", "dead-letters", "list", "library")
	assert.Regexp(t, `(?s)books:0:1 .*smallint.*books:0:2 .*waits behind the parked event at offset 1`, list)
	shown := p.succeeds(t, "", "dead-letters", "show", "books", "books:0:2")
	assert.Contains(t, shown, `"copies":3`)
	assert.NotContains(t, shown, "\x1b", "an event's text cannot steer the terminal")
	assert.Contains(t, p.succeeds(t, "", "status"), "2 dead letters")

	assert.Contains(t, p.fails(t, "", "dead-letters", "retry", "library"), "2 events are still parked")
	assert.Contains(t, p.fails(t, "", "dead-letters", "discard", "library"), "expected `projector dead-letters discard NAME TOPIC")
	assert.Contains(t, p.fails(t, "", "dead-letters", "discard", "library", "books:0:7"), "no such event")
	assert.Contains(t, p.fails(t, "", "dead-letters", "discard", "library", "books:x"), "such as orders:0:42")
	p.succeeds(t, "", "dead-letters", "discard", "library", "books:0:1")
	assert.JSONEq(t, "[]", p.succeeds(t, "", "dead-letters", "list", "library", "--json"))
	var held int
	require.NoError(t, db.QueryRow(t.Context(), `SELECT sum(copies_held) FROM library.books`).Scan(&held))
	assert.Equal(t, 2+3, held)
}

func TestVerifyFailsUntilItRepairs(t *testing.T) {
	p, db, _ := parkedLibrary(t)
	_, err := db.Exec(t.Context(), `DELETE FROM library.books`)
	require.NoError(t, err)
	r := p.run(t, "", "verify", "library")
	assert.Equal(t, 1, r.code)
	assert.Regexp(t, `missing +a`, r.stdout)
	assert.Contains(t, r.stderr, "projector verify library --repair")
	p.succeeds(t, "", "verify", "library", "--repair")
	assert.Contains(t, p.succeeds(t, "", "verify", "library"), "books equals its SELECT")
}

func TestRebuildPrintsHowRowCountsDifferAndCanBeCancelled(t *testing.T) {
	p, _, _ := parkedLibrary(t)
	plain := tempFile(t, "library.yaml", library)
	assert.Regexp(t, `(?s)without --no-swap.*books +1 +2 +\+1 +"viewfold_library_2"`, p.succeeds(t, "", "rebuild", "books", "--views", plain, "--no-swap"))
	var all []versions.Status
	require.NoError(t, json.Unmarshal([]byte(p.succeeds(t, "", "status", "--json")), &all))
	require.Len(t, all, 2)
	assert.Equal(t, versions.Building, all[1].Role)

	p.succeeds(t, "", "rebuild", "library", "--cancel")
	assert.NotContains(t, p.succeeds(t, "", "status"), "version 2")
	assert.Contains(t, p.fails(t, "", "skip", "library", "books:0"), "no partition is stopped")
}

func TestARemovedProjectionLeavesNothingAndCanStartAgain(t *testing.T) {
	p, db, definition := parkedLibrary(t)
	_, err := db.Exec(t.Context(), `CREATE VIEW mine AS SELECT isbn FROM library.books`)
	require.NoError(t, err)
	assert.Contains(t, p.fails(t, "", "remove", "library"), "--yes")
	assert.Contains(t, p.fails(t, "", "remove", "books", "--yes"), "no projection")
	assert.Contains(t, p.fails(t, "", "remove", "library", "--yes"), "view mine depends on")
	_, err = db.Exec(t.Context(), `DROP VIEW mine`)
	require.NoError(t, err)

	p.succeeds(t, "", "remove", "library", "--yes")
	var left int
	require.NoError(t, db.QueryRow(t.Context(), `SELECT count(*) FROM pg_class WHERE oid::regclass::text ~ 'library|inbox'`).Scan(&left))
	assert.Zero(t, left)
	p.succeeds(t, "", "run", "--until-caught-up", "--views", tempFile(t, "library.yaml", definition))
	assert.Contains(t, p.succeeds(t, "", "status"), "version 1: live")
}

func TestACommandOnAnEmptyDatabaseSaysSo(t *testing.T) {
	t.Parallel()
	p := program{"DATABASE_URL=" + testenv.EmptyDatabaseURL(t)}
	assert.Contains(t, p.fails(t, "", "verify", "shop"), "holds no projection yet")
}
