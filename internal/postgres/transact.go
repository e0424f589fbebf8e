package postgres

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/viewfold/viewfold/internal/sqltext"
)

// SQLSTATEs that decide what happens next.
const (
	LockTimeout     = "55P03"
	UniqueViolation = "23505"
)

const (
	defaultLockTimeout = 5 * time.Second
	// stallLimit is how long a process may leave its transaction waiting before others end it.
	stallLimit = 10 * time.Second
)

// Expressions must give one answer whatever the server's or the role's settings are.
const settings = `SET LOCAL TimeZone = 'UTC'; SET LOCAL DateStyle = 'ISO, MDY'; SET LOCAL IntervalStyle = 'postgres';
SET LOCAL extra_float_digits = 1; SET LOCAL bytea_output = 'hex'; SET LOCAL jit = off; SET LOCAL statement_timeout = 0`

// Tx describes a transaction.
type Tx struct {
	// Scope names the transactions that may wait for each other: those of one projection.
	Scope string
	// Snapshot asks for REPEATABLE READ. The default is READ COMMITTED, whatever the server's is.
	Snapshot bool
	// LockTimeout bounds each wait for a lock. The default is five seconds.
	LockTimeout time.Duration
	// Setup holds statements to send along with BEGIN.
	Setup string
	// Brief, if set, names the tables of a transaction that is about few rows, and that uses only
	// [Queue] and [Pipeline]. It takes fewer round trips, and keeps plans where the connection allows.
	Brief []string
}

// Run calls fn in the transaction, and commits unless it fails.
//
// A frozen process keeps its locks for as long as its socket lives. So whoever times out on a lock
// ends the transactions of its scope that have long been waiting for their client.
func (t Tx) Run(ctx context.Context, db *pgxpool.Pool, fn func(pgx.Tx) error) error {
	isolation, timeout := "READ COMMITTED", defaultLockTimeout
	if t.Snapshot {
		isolation = "REPEATABLE READ"
	}
	if t.LockTimeout > 0 {
		timeout = t.LockTimeout
	}
	name := "viewfold " + t.Scope
	begin := fmt.Sprintf("BEGIN ISOLATION LEVEL %s; SET LOCAL application_name = %s; SET LOCAL lock_timeout = %d; %s; %s",
		isolation, sqltext.Literal(name), timeout.Milliseconds(), settings, t.Setup)
	run := fn
	if t.Brief != nil {
		begin += "; SET LOCAL plan_cache_mode = force_generic_plan"
		run = func(tx pgx.Tx) error { return runBrief(ctx, tx, t.Brief, fn) }
	}
	err := pgx.BeginTxFunc(ctx, db, pgx.TxOptions{BeginQuery: begin}, run)
	if Is(err, LockTimeout) {
		_, endErr := db.Exec(ctx, `
			SELECT pg_terminate_backend(pid) FROM pg_stat_activity
			WHERE datname = current_database() AND application_name = $1
			  AND wait_event IN ('ClientRead', 'ClientWrite') AND state_change < now() - $2::interval`, name, stallLimit)
		return errors.Join(err, endErr)
	}
	return err
}

// ErrRace means that a row changed between a read and the write that rested on it.
var ErrRace = errors.New("another transaction changed a row meanwhile")

// Conflict reports whether err comes from a race with another transaction, which a new try settles.
func Conflict(err error) bool { return Is(err, "40", LockTimeout) || errors.Is(err, ErrRace) }

// BadData reports whether PostgreSQL refused a value: a data exception, a broken constraint, a
// value past one of its limits, or an exception raised by a function.
func BadData(err error) bool { return Is(err, "22", "23", "54", "P0") }
