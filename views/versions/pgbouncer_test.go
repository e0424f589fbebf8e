//go:build interop

package versions_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/viewfold/viewfold/internal/testenv"
	"github.com/viewfold/viewfold/query"
)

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
		api, err := query.New(l.ctx(), query.Config{DatabaseURL: database, Logger: l.Log})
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
