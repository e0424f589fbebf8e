//go:build interop

package relay_test

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/viewfold/viewfold/internal/testenv"
)

func TestTheRelayWorksBehindPgBouncer(t *testing.T) {
	inBothModes(t, func(r *rig) {
		one := r.relay()
		one.DB, one.ReplicationURL = testenv.Open(r, testenv.PgBouncer(r, r.url)), r.url
		r.start(one)
		var want []string
		for n := range 10 {
			want = append(want, strconv.Itoa(n))
			r.insert("a", want[n])
			assert.Equal(r, want, r.await(n + 1)["a"])
		}
		r.until(`NOT EXISTS (SELECT FROM pg_stat_activity WHERE datname = current_database() AND query LIKE 'LISTEN%')`)
	})
}
