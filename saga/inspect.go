package saga

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// Progress is where one run stands.
type Progress struct {
	Saga   string `json:"saga"`
	ID     string `json:"id"`
	Status Status `json:"status"`
	Step   string `json:"step"`
	// Since is when the step began, or when the run ended.
	Since time.Time `json:"since"`
	// Cause is why the run turned back.
	Cause string `json:"cause,omitempty"`
	// Stuck is why the run needs a person, or empty.
	Stuck string          `json:"stuck,omitempty"`
	State json.RawMessage `json:"state"`
}

// Filter picks runs. Its zero value picks all that have not ended.
type Filter struct {
	Saga, ID string
	// Ended adds the runs that have ended, and Stuck leaves out those that are not stuck.
	Ended, Stuck bool
	// Patience is how long a step without a timeout may wait before it counts as stuck. Zero
	// means DefaultPatience.
	Patience time.Duration
	// Limit is the most runs to return. Zero means all.
	Limit int
}

// DefaultPatience is the default of [Filter.Patience].
const DefaultPatience = 5 * time.Minute

// List returns runs: the stuck ones first, and then those that have stood still longest.
func List(ctx context.Context, db *pgxpool.Pool, f Filter) ([]Progress, error) {
	rows, _ := db.Query(ctx, `
		SELECT saga, id, status, step, moved_at, coalesce(cause, ''), stuck, state
		FROM viewfold.sagas, LATERAL (SELECT status NOT IN ('running', 'compensating')) AS e (ended), LATERAL (SELECT CASE
			WHEN ended THEN ''
			WHEN error IS NOT NULL THEN error
			WHEN due_at < now() - interval '1 min' THEN 'it is overdue; is an orchestrator running?'
			WHEN due_at IS NULL AND moved_at < now() - $5::interval THEN 'it has had no reply, and has no timeout'
			ELSE '' END) AS s (stuck)
		WHERE $1 IN ('', saga) AND $2 IN ('', id) AND ($3 OR status IN ('running', 'compensating')) AND (NOT $4 OR stuck <> '')
		ORDER BY stuck = '', ended, moved_at, saga, id LIMIT nullif($6::bigint, 0)`,
		f.Saga, f.ID, f.Ended, f.Stuck, cmp.Or(f.Patience, DefaultPatience), f.Limit)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[Progress])
}

// Retry makes an orchestrator send a compensating run's Undo again, as a new command.
func Retry(ctx context.Context, db *pgxpool.Pool, saga, id string) error {
	return makeDue(ctx, db, saga, id, Compensating)
}

// Abort makes an orchestrator compensate a run that is going forward, as if its step had timed out.
func Abort(ctx context.Context, db *pgxpool.Pool, saga, id string) error {
	return makeDue(ctx, db, saga, id, Running)
}

// makeDue stops awaiting the run's command, and leaves the rest to the timer.
func makeDue(ctx context.Context, db *pgxpool.Pool, saga, id string, status Status) error {
	changed, err := db.Exec(ctx, `UPDATE viewfold.sagas SET due_at = now(), error = NULL, awaiting = NULL WHERE saga = $1 AND id = $2 AND status = $3`,
		saga, id, status)
	if err == nil && changed.RowsAffected() == 0 {
		return fmt.Errorf("the saga %q has no run %q that is %s", saga, id, status)
	}
	return err
}
