package viewsql

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/viewfold/viewfold/internal/postgres"
)

type rowFunc = func([][]byte)

// A job is statements over some rows. It can be run on a range of them, to find the one that fails.
type job struct {
	size       int
	statements func(from, to int) []postgres.Statement
	describe   func(i int) string
}

func withParams(statements []string, params []postgres.Param, row rowFunc) []postgres.Statement {
	return each(statements, func(sql string) postgres.Statement { return postgres.Statement{SQL: sql, Params: params, Row: row} })
}

// unnest makes rows of n array parameters.
func unnest(n int) string { return "unnest(" + postgres.Placeholders(n) + ")" }

func keyedJob(r *relation, set *keySet, keys []markedKey, row rowFunc, statements func(keys string) []string) job {
	return job{
		size: len(keys),
		statements: func(from, to int) []postgres.Statement {
			return withParams(statements(keysFrom(r, unnest(len(r.key)))), set.params(keys[from:to]), row)
		},
		describe: func(i int) string { return ", key (" + set.describe(keys[i]) + ")" },
	}
}

func (f *flood) job(r *relation, row rowFunc, statements func(keys string) []string) job {
	return job{
		size: 1,
		statements: func(int, int) []postgres.Statement {
			return withParams(statements(keysFrom(r, "("+f.SQL+")")), f.Params, row)
		},
		describe: func(int) string { return "" },
	}
}

// do runs jobs in one round trip at most or, if careful, one by one.
func (r *refresh) do(ctx context.Context, jobs ...job) error {
	var statements []postgres.Statement
	for _, j := range jobs {
		switch {
		case j.size == 0:
		case r.careful:
			if err := r.trace(ctx, j, 0, j.size); err != nil {
				return err
			}
		default:
			statements = append(statements, j.statements(0, j.size)...)
		}
	}
	if slices.ContainsFunc(statements, func(s postgres.Statement) bool { return s.Row != nil }) {
		return postgres.Pipeline(ctx, r.tx, statements...)
	}
	return postgres.Queue(ctx, r.tx, statements...)
}

// trace runs a range of a job, and halves it until a value that PostgreSQL refuses is alone.
func (r *refresh) trace(ctx context.Context, j job, from, to int) error {
	err := pgx.BeginFunc(ctx, r.tx, func(tx pgx.Tx) error {
		return postgres.Pipeline(ctx, tx, j.statements(from, to)...)
	})
	switch middle := (from + to) / 2; {
	case !postgres.BadData(err):
	case middle == from:
		r.culprit = j.describe(from)
	default:
		if err = r.trace(ctx, j, from, middle); err == nil {
			err = r.trace(ctx, j, middle, to)
		}
	}
	return err
}
