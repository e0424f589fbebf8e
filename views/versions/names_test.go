package versions_test

import (
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/viewfold/viewfold/internal/testenv"
	"github.com/viewfold/viewfold/query"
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

func TestTheAPIFollowsAChangeOfTypeThroughPgBouncerWithAReadOnlyRole(t *testing.T) {
	t.Parallel()
	direct := testenv.EmptyDatabaseURL(t)
	l := openLibrary(t, testenv.PgBouncer(t, direct))
	l.send(l.bookRecord(1, "Emma", 5), l.loanRecord(1, 3))
	l.run()
	l.worker()
	reader := l.newRole()
	l.exec("SELECT viewfold.grant_reader('" + reader + "')")
	asReader, err := url.Parse(direct)
	require.NoError(t, err)
	asReader.User = url.User(reader)

	var asks []func() string
	for _, database := range []string{l.url, asReader.String()} {
		api, err := query.New(l.ctx(), query.Config{DatabaseURL: database, Logger: l.Env.Log})
		require.NoError(t, err)
		t.Cleanup(api.Close)
		asks = append(asks, func() string {
			w := httptest.NewRecorder()
			api.ServeHTTP(w, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/graphql?query="+url.QueryEscape("{book(id: 1) {price days}}"), nil))
			body, _ := io.ReadAll(w.Body)
			return strings.TrimSpace(string(body))
		})
	}
	const before, after = `{"data":{"book":{"price":5,"days":3}}}`, `{"data":{"book":{"price":"5","days":3}}}`
	for _, ask := range asks {
		require.Equal(t, before, ask())
	}
	rebuilt := make(chan error, 1)
	go func() {
		_, err := l.rebuild(plainly, widePrices...)
		rebuilt <- err
	}()
	for deadline, done := time.Now().Add(time.Minute), 0; done < len(asks); {
		require.True(t, time.Now().Before(deadline), "the API does not follow the swap")
		done = 0
		for _, ask := range asks {
			if answer := ask(); answer != before {
				require.Equal(t, after, answer)
				done++
			}
		}
	}
	require.NoError(t, <-rebuilt)
	l.lend(1, 4)
	l.await(shelfSQL, "1 Emma 5 7")
}
