// Package postgres opens connection pools, and sorts database errors by what should happen next.
package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

const defaultConnections = 12

// Open makes a pool that rests on no state of its connections, so that it works behind a pooler in
// transaction mode. It connects on first use.
func Open(ctx context.Context, url string) (*pgxpool.Pool, error) {
	config, err := pgxpool.ParseConfig(url)
	if err != nil {
		return nil, fmt.Errorf("database URL: %w", err)
	}
	config.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
	if !strings.Contains(url, "pool_max_conns") {
		config.MaxConns = defaultConnections
	}
	return pgxpool.NewWithConfig(ctx, config)
}

// Is reports whether err is a PostgreSQL error whose SQLSTATE starts with one of the prefixes.
func Is(err error, prefixes ...string) bool {
	var pgErr *pgconn.PgError
	return errors.As(err, &pgErr) && slices.ContainsFunc(prefixes, func(p string) bool { return strings.HasPrefix(pgErr.Code, p) })
}
