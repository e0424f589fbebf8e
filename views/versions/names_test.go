package versions_test

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func (l *library) newRole() string {
	role := "reader_" + strings.ToLower(rand.Text()[:8])
	l.exec("CREATE ROLE " + role + " LOGIN")
	return role
}

func TestUsersViewsAndGrantsSurviveAChangeOfType(t *testing.T) {
	l := newLibrary(t)
	l.shelve(1, "Emma", 5)
	l.run()
	reader, stranger := l.newRole(), l.newRole()
	l.exec(fmt.Sprintf(`
		CREATE VIEW "Cheap books" WITH (security_barrier) AS SELECT title, price FROM library.books WHERE price < 6;
		CREATE VIEW titles AS SELECT title FROM "Cheap books";
		COMMENT ON VIEW titles IS 'for the window'; COMMENT ON COLUMN library.books.days IS 'gone soon';
		GRANT SELECT ON library.books, titles TO %s; GRANT SELECT (title) ON "Cheap books" TO %[1]s;
		ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO %s`, reader, stranger))
	const described = `SELECT concat_ws(' ', relname, reloptions, obj_description(oid), (SELECT string_agg(attacl::text, '') FROM pg_attribute WHERE attrelid = oid),
		ARRAY(SELECT grantee::regrole FROM aclexplode(relacl) WHERE grantee <> relowner))
		FROM pg_class WHERE relkind = 'v' AND relnamespace::regnamespace::text IN ('public', 'library') ORDER BY 1`
	before := l.column(described)

	_, err := l.rebuild(plainly, slices.Concat(widePrices, shouting, []string{"      days: loan.days\n", ""})...)
	require.NoError(t, err)
	assert.Equal(t, before, l.column(described))
	assert.Equal(t, []string{"EMMA"}, l.column(`SELECT title FROM titles`))
	assert.Equal(t, []string{"bigint"}, l.column(`SELECT pg_typeof(price)::text FROM "Cheap books"`))
}

func TestADependentThatCannotSurviveIsNamedBeforeTheRebuildStarts(t *testing.T) {
	l := newLibrary(t)
	l.run()
	l.exec(`CREATE VIEW overdue AS SELECT id FROM library.books WHERE days > 30`)
	_, err := l.rebuild(plainly, "      days: loan.days\n", "")
	require.ErrorContains(t, err, `view "public"."overdue"`)
	l.exec(`CREATE MATERIALIZED VIEW prices AS SELECT price FROM library.books`)
	_, err = l.rebuild(plainly, widePrices...)
	require.ErrorContains(t, err, "materialized view public.prices depends on")
	assert.Equal(t, []string{"1 live"}, l.roles())

	_, err = l.rebuild(plainly, shouting...)
	require.NoError(t, err, "the same columns need no dropping")
}

func TestARelationThatHasAViewsNameIsLeftAlone(t *testing.T) {
	l := newLibrary(t)
	l.exec(`CREATE SCHEMA library; CREATE VIEW library.books AS SELECT 'mine' AS title`)
	require.ErrorContains(t, l.tryRun(), `"books" already exists`)
	assert.Equal(t, []string{"mine"}, l.column(`SELECT title FROM library.books`))
}

func TestALongReadNeverSeesAnEmptyViewAndTheNamesStayFreshMeanwhile(t *testing.T) {
	t.Parallel()
	for name, first := range map[string]string{"before it reads the view": "SELECT 1", "after it has read the view": shelfSQL} {
		t.Run(name, func(t *testing.T) {
			l := newLibrary(t)
			l.shelve(1, "Emma", 5)
			l.run()
			l.worker()
			long, err := l.DB.BeginTx(l.ctx(), pgx.TxOptions{IsoLevel: pgx.RepeatableRead})
			require.NoError(t, err)
			defer long.Rollback(t.Context()) //nolint:errcheck // it is over by then, unless the test failed
			_, err = long.Exec(l.ctx(), first)
			require.NoError(t, err)

			_, err = l.rebuild(plainly, shouting...)
			require.NoError(t, err)
			assert.Equal(t, []string{"1 previous", "2 live"}, l.roles())
			l.shelve(2, "Kim", 7)
			l.await(shelfSQL, "1 Emma 5", "2 Kim 7")
			var seen string
			require.NoError(t, long.QueryRow(l.ctx(), `SELECT string_agg(title, ' ') FROM library.books`).Scan(&seen))
			assert.Equal(t, "Emma", seen)

			require.NoError(t, long.Commit(l.ctx()))
			l.await(shelfSQL, "1 EMMA 5", "2 KIM 7")
		})
	}
}
