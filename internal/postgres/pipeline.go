package postgres

import (
	"cmp"
	"context"
	"encoding/binary"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// Statement is SQL with its parameters.
type Statement struct {
	SQL    string
	Params []Param
	// Row, if set, gets each row of the result. The values are valid only during the call.
	Row func(values [][]byte)
	// Done, if set, gets the number of rows. Its error is the pipeline's, though later statements have run.
	Done func(rows int64) error
}

// Placeholders returns "$1, $2, ..." for n parameters.
func Placeholders(n int) string {
	names := make([]string, n)
	for i := range names {
		names[i] = "$" + strconv.Itoa(i+1)
	}
	return strings.Join(names, ", ")
}

// A brief is a transaction of so few rows that round trips and planning would be most of its time.
type brief struct {
	pgx.Tx
	queued   []Statement
	prepared *Prepared
	// sizes is a part of each prepared statement's key. Tables start empty, and a plan that suits
	// them then would later scan them. So a plan serves only until one of them has grown fourfold.
	sizes string
}

func runBrief(ctx context.Context, tx pgx.Tx, tables []string, fn func(pgx.Tx) error) (err error) {
	b := &brief{Tx: tx}
	if b.prepared, err = PreparedOn(ctx, tx.Conn().PgConn()); err != nil {
		return err
	}
	if b.prepared != nil {
		b.queued = []Statement{{
			SQL:    "SELECT hashtextextended(string_agg(t::oid || ':' || floor(ln(pg_relation_size(t) + 1) / ln(4)), ' '), 0) FROM unnest($1::regclass[]) t",
			Params: []Param{Texts(tables)}, Row: func(v [][]byte) { b.sizes = string(v[0]) },
		}}
	}
	if err := fn(b); err != nil {
		return err
	}
	return b.send(ctx)
}

// Flush sends what is queued.
func Flush(ctx context.Context, tx pgx.Tx) error {
	if b, is := tx.(*brief); is {
		return b.send(ctx)
	}
	return nil
}

// Brief reports whether tx is a brief transaction.
func Brief(tx pgx.Tx) bool {
	_, is := tx.(*brief)
	return is
}

// Queue runs statements whose results can wait. A brief transaction sends them ahead of those of
// the next Pipeline, or on Flush or commit, and any error of theirs comes from there.
func Queue(ctx context.Context, tx pgx.Tx, statements ...Statement) error {
	if b, is := tx.(*brief); is {
		b.queued = append(b.queued, statements...)
		return nil
	}
	return Pipeline(ctx, tx, statements...)
}

// Pipeline runs the statements in order, in one round trip.
func Pipeline(ctx context.Context, tx pgx.Tx, statements ...Statement) error {
	if len(statements) == 0 {
		return nil
	}
	b, is := tx.(*brief)
	if !is {
		b = &brief{Tx: tx}
	}
	b.queued = append(b.queued, statements...)
	return b.send(ctx)
}

// mostBriefBytes is the size of a parameter past which tables may outgrow their plans within one transaction.
const mostBriefBytes = 256 << 10

func (b *brief) send(ctx context.Context) error {
	statements := b.queued
	if b.queued = nil; len(statements) == 0 {
		return nil
	}
	var batch pgconn.Batch
	formats := []int16{pgx.BinaryFormatCode}
	for n, s := range statements {
		values, oids, key := make([][]byte, len(s.Params)), make([]uint32, len(s.Params)), []byte(b.sizes)
		for i, p := range s.Params {
			if values[i], oids[i], key = p.Value, p.OID, binary.BigEndian.AppendUint32(key, p.OID); len(p.Value) > mostBriefBytes {
				b.prepared = nil
			}
		}
		// One more would push out a statement that the batch still needs.
		if n >= mostPrepared || !b.prepared.Takes(s.SQL) {
			batch.ExecParams(s.SQL, values, oids, formats, formats)
			continue
		}
		prepared, err := b.prepared.Get(ctx, string(key)+s.SQL, s.SQL, oids)
		if err != nil {
			return err
		}
		batch.ExecPrepared(prepared.Name, values, formats, formats)
	}
	var failure error
	results := b.Conn().PgConn().ExecBatch(ctx, &batch)
	for n := 0; results.NextResult(); n++ {
		rows := results.ResultReader()
		for rows.NextRow() {
			if row := statements[n].Row; row != nil {
				row(rows.Values())
			}
		}
		tag, err := rows.Close()
		if err != nil {
			break // results.Close returns it too
		}
		if done := statements[n].Done; done != nil && failure == nil {
			failure = done(tag.RowsAffected())
		}
	}
	return cmp.Or(failure, results.Close())
}
