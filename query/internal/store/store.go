// Package store is the query API's side of the database: it runs statements, follows the catalog
// and the commits, and waits for events. It only reads.
package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/viewfold/viewfold/internal/postgres"
	"github.com/viewfold/viewfold/query/internal/fresh"
)

var binaryResults = []int16{pgx.BinaryFormatCode}

// Store is safe for concurrent use.
type Store struct {
	pool    *pgxpool.Pool
	log     *slog.Logger
	timeout time.Duration

	state   atomic.Pointer[State]
	looks   *fresh.Value[*State]
	nudge   chan struct{}
	stop    context.CancelFunc
	running sync.WaitGroup
}

// Open reads the catalog, and follows it until Close. No statement runs for longer than timeout.
func Open(ctx context.Context, url string, timeout time.Duration, log *slog.Logger) (*Store, error) {
	background, stop := context.WithCancel(context.WithoutCancel(ctx))
	pool, err := postgres.Open(background, url)
	if err != nil {
		stop()
		return nil, err
	}
	s := &Store{pool: pool, log: log, timeout: timeout, looks: fresh.New[*State](lookGap), nudge: make(chan struct{}, 1), stop: stop}
	s.state.Store(&State{next: make(chan struct{})})
	if _, err := s.Refresh(ctx); err != nil {
		s.Close()
		if postgres.Is(err, insufficientPrivilege) {
			return nil, fmt.Errorf("read the catalog: %w; as the owner of the views, run SELECT viewfold.grant_reader('ROLE')", err)
		}
		return nil, fmt.Errorf("read the catalog: %w", err)
	}
	s.running.Go(func() { s.poll(background) })
	s.running.Go(func() { s.listen(background) })
	return s, nil
}

// Close waits for running statements.
func (s *Store) Close() {
	s.stop()
	s.running.Wait()
	s.pool.Close()
}

// Connections gives the number of connections in use, and the most that there may be.
func (s *Store) Connections() (used, most int) {
	stat := s.pool.Stat()
	return int(stat.AcquiredConns()), int(stat.MaxConns())
}

// Statement is a SELECT of one row, with the types of its parameters.
type Statement struct {
	SQL   string
	Types []uint32
	key   string
}

// NewStatement makes a statement that shares a prepared one with all that equal it.
func NewStatement(sql string, types []uint32) *Statement {
	return &Statement{SQL: sql, Types: types, key: fmt.Sprint(types) + sql}
}

var (
	// ErrTimeout means that a statement, with its wait for a connection, took too long.
	ErrTimeout = errors.New("the statement timed out")
	// ErrLost means that the database could not be reached.
	ErrLost = errors.New("no connection to the database")
	// ErrSwapped means that the database serves another version than the one planned for.
	ErrSwapped = errors.New("a projection's live version has changed")
)

// Row runs a statement with parameters in text form, and hands its row in binary form to read,
// which must not keep it. If ctx ends, the statement is cancelled.
func (s *Store) Row(ctx context.Context, statement *Statement, params [][]byte, read func([][]byte) error) error {
	bounded, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	err := s.row(bounded, statement, params, read)
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case bounded.Err() != nil, postgres.Is(err, queryCanceled):
		return ErrTimeout
	}
	return err
}

func (s *Store) row(ctx context.Context, statement *Statement, params [][]byte, read func([][]byte) error) error {
	pooled, err := s.pool.Acquire(ctx)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrLost, err)
	}
	defer pooled.Release()
	conn := pooled.Conn().PgConn()
	session, err := s.session(ctx, conn)
	if err == nil {
		err = session.row(ctx, statement, params, read)
	}
	if err != nil && conn.IsClosed() && ctx.Err() == nil {
		// A restart ends all connections, and another try must not meet the next dead one.
		s.pool.Reset()
		return fmt.Errorf("%w: %w", ErrLost, err)
	}
	return err
}

// SQLSTATEs.
const (
	insufficientPrivilege = "42501"
	undefinedTable        = "42P01"
	queryCanceled         = "57014"
)

// A session is what is known of one connection.
type session struct {
	conn *pgconn.PgConn
	// settings is a statement. Its parameter tells whether they last for one transaction only.
	settings string
	prepared *postgres.Prepared
}

func (s *Store) session(ctx context.Context, conn *pgconn.PgConn) (*session, error) {
	const key = "viewfold query"
	if known, ok := conn.CustomData()[key].(*session); ok {
		return known, nil
	}
	// The server's own timeout holds even if this process dies. JIT would take longer than a page does.
	result := &session{conn: conn, settings: fmt.Sprintf(
		"SELECT set_config('jit', 'off', $1), set_config('statement_timeout', '%d', $1)", max(s.timeout.Milliseconds(), 1))}
	var err error
	if result.prepared, err = postgres.PreparedOn(ctx, conn); result.prepared != nil {
		_, err = conn.ExecParams(ctx, result.settings, [][]byte{[]byte("false")}, nil, nil, nil).Close()
	}
	if err != nil {
		return nil, err
	}
	conn.CustomData()[key] = result
	return result, nil
}

func (s *session) row(ctx context.Context, statement *Statement, params [][]byte, read func([][]byte) error) error {
	if s.prepared.Takes(statement.SQL) {
		prepared, err := s.prepared.Get(ctx, statement.key, statement.SQL, statement.Types)
		if err != nil {
			return err
		}
		return readRow(s.conn.ExecStatement(ctx, prepared, params, nil, binaryResults), read)
	}
	var batch pgconn.Batch
	batch.ExecParams(s.settings, [][]byte{[]byte("true")}, nil, nil, nil)
	batch.ExecParams(statement.SQL, params, statement.Types, nil, binaryResults)
	results := s.conn.ExecBatch(ctx, &batch)
	var err error
	for _, read := range []func([][]byte) error{func([][]byte) error { return nil }, read} {
		if err == nil && results.NextResult() {
			err = readRow(results.ResultReader(), read)
		}
	}
	return cmp.Or(results.Close(), err)
}

func readRow(result *pgconn.ResultReader, read func([][]byte) error) (err error) {
	if result.NextRow() {
		err = read(result.Values())
	}
	_, closeErr := result.Close()
	return cmp.Or(closeErr, err)
}
