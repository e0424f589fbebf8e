package registry

import (
	"context"
	"crypto/sha256"
	"errors"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/viewfold/viewfold/internal/postgres"
)

// store keeps in PostgreSQL what a replay needs. With no database it keeps nothing.
type store struct {
	db      *pgxpool.Pool
	context string
}

// row scans the one row of a query, and reports whether there was one.
func (s store) row(ctx context.Context, sql string, args []any, into ...any) (bool, error) {
	if s.db == nil {
		return false, nil
	}
	// A handler that decodes inside its transaction must not wait for good on a pool that such handlers have filled.
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	err := s.db.QueryRow(ctx, sql, args...).Scan(into...)
	if errors.Is(err, pgx.ErrNoRows) {
		return false, nil
	}
	if postgres.BadData(err) { // waiting would not mend it
		return false, err
	}
	return err == nil, outage(err)
}

func (s store) texts(ctx context.Context, ref Ref) (texts []string, err error) {
	_, err = s.row(ctx, `SELECT texts FROM viewfold.schemas WHERE context = $1 AND id = $2`, []any{s.context, ref.String()}, &texts)
	return texts, err
}

func (s store) keep(ctx context.Context, ref Ref, texts []string) error {
	// A conflict locks its row, and the commit would then wait for the disk.
	_, err := s.row(ctx, `
		INSERT INTO viewfold.schemas (context, id, texts)
		SELECT $1::text, $2::text, $3::text[] EXCEPT SELECT context, id, texts FROM viewfold.schemas WHERE context = $1 AND id = $2
		ON CONFLICT (context, id) DO UPDATE SET texts = excluded.texts`,
		[]any{s.context, ref.String(), texts})
	return err
}

// question asks what stands in for a field that a record of a schema lacks.
type question struct {
	schema        *Schema
	record, field string
}

func (q question) args() []any {
	digest := sha256.Sum256([]byte(strings.Join(q.schema.texts, "\x00")))
	return []any{digest[:], q.record, q.field}
}

// answer is a field of the writer, or a version whose default is used, or neither.
type answer struct {
	renamed *string
	donor   []string
}

func (a answer) empty() bool { return a.renamed == nil && a.donor == nil }

func (s store) recall(ctx context.Context, q question) (a answer, found bool, err error) {
	found, err = s.row(ctx, `SELECT renamed, donor FROM viewfold.schema_choices WHERE digest = $1 AND record = $2 AND field = $3`,
		q.args(), &a.renamed, &a.donor)
	return a, found, err
}

// settle stores an answer, and returns the one that holds: the first that was not empty, so that
// workers who race agree.
func (s store) settle(ctx context.Context, q question, a answer) (answer, error) {
	_, err := s.row(ctx, `
		INSERT INTO viewfold.schema_choices AS old (digest, record, field, renamed, donor) VALUES ($1, $2, $3, $4, $5)
		ON CONFLICT (digest, record, field) DO UPDATE SET
			renamed = CASE WHEN old.donor IS NULL THEN coalesce(old.renamed, excluded.renamed) END,
			donor = CASE WHEN old.renamed IS NULL THEN coalesce(old.donor, excluded.donor) END
		RETURNING renamed, donor`, append(q.args(), a.renamed, a.donor), &a.renamed, &a.donor)
	return a, err
}
