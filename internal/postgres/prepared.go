package postgres

import (
	"context"
	"strconv"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"github.com/jackc/pgx/v5/pgconn"
)

// These two bound the memory that one connection's prepared statements take in PostgreSQL.
const (
	mostPrepared    = 128
	longestPrepared = 16 << 10
)

// PostgreSQL takes a kilobyte for each value that it sends inside a record, and glibc hands all
// past 128 KiB back to the kernel after each statement. For a page of rows that is a third of the
// server's time. Once a process has freed one large block, glibc keeps up to twice that much.
const keepMemory = "octet_length(repeat(' ', 2 << 20))"

// Prepared holds the statements that a connection has used last.
type Prepared struct {
	conn   *pgconn.PgConn
	recent *simplelru.LRU[string, *pgconn.StatementDescription]
	names  int
}

// PreparedOn returns a connection's statements. They are nil behind a pooler, where the next
// transaction may reach another server process. A pooler makes up the process id that it gives its client.
func PreparedOn(ctx context.Context, conn *pgconn.PgConn) (*Prepared, error) {
	const key = "viewfold prepared"
	p, known := conn.CustomData()[key].(*Prepared)
	if known {
		return p, nil
	}
	result := conn.ExecParams(ctx, "SELECT pg_backend_pid(), "+keepMemory, nil, nil, nil, nil).Read()
	if result.Err != nil {
		return nil, result.Err
	}
	if string(result.Rows[0][0]) == strconv.FormatUint(uint64(conn.PID()), 10) {
		p = &Prepared{conn: conn}
		p.recent, _ = simplelru.NewLRU[string, *pgconn.StatementDescription](mostPrepared, nil) // the size is positive
	}
	conn.CustomData()[key] = p
	return p, nil
}

// Takes reports whether a statement can be prepared here.
func (p *Prepared) Takes(sql string) bool { return p != nil && len(sql) <= longestPrepared }

// Get returns the statement that is known by a key, and prepares it if there is none.
func (p *Prepared) Get(ctx context.Context, key, sql string, types []uint32) (*pgconn.StatementDescription, error) {
	if statement, ok := p.recent.Get(key); ok {
		return statement, nil
	}
	if p.recent.Len() == mostPrepared {
		_, oldest, _ := p.recent.RemoveOldest()
		if err := p.conn.Deallocate(ctx, oldest.Name); err != nil {
			return nil, err
		}
	}
	p.names++
	statement, err := p.conn.Prepare(ctx, "viewfold_"+strconv.Itoa(p.names), sql, types)
	if err == nil {
		p.recent.Add(key, statement)
	}
	return statement, err
}
