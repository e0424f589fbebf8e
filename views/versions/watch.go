package versions

import (
	"context"
	"sync/atomic"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/viewfold/viewfold/internal/retry"
)

// A watch tells all of a worker's loops when any version or role has changed, with one query for
// them all, so that an idle worker costs next to nothing.
type watch struct{ next atomic.Pointer[chan struct{}] }

func newWatch() *watch {
	w := &watch{}
	w.next.Store(new(make(chan struct{})))
	return w
}

// changed returns a channel that is closed at the next change.
func (w *watch) changed() <-chan struct{} { return *w.next.Load() }

func (w *watch) run(ctx context.Context, db *pgxpool.Pool) {
	for last := ""; retry.Sleep(ctx, 2*pollInterval); {
		var now string
		err := db.QueryRow(ctx, `SELECT md5(concat(
			ARRAY(SELECT p FROM viewfold.projections p ORDER BY name),
			ARRAY(SELECT (id, state, auto_swap, accept_loss) FROM viewfold.versions JOIN viewfold.consumers USING (id) ORDER BY id)))`).Scan(&now)
		if err == nil && now != last { // consumers report an outage
			last = now
			close(*w.next.Swap(new(make(chan struct{}))))
		}
	}
}
