package viewsql

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/viewfold/viewfold/internal/postgres"
	"github.com/viewfold/viewfold/internal/sqltext"
	"github.com/viewfold/viewfold/views/internal/fold"
)

// Table names the table or SQL view that has the view's rows.
func (v *View) Table() string { return v.sql }

// Sampled names the view's table for ANALYZE, with the fields whose statistics can help a plan.
func (v *View) Sampled() string {
	if fields := slices.DeleteFunc(slices.Clone(v.fields), func(f *field) bool { return f.listing != nil }); len(fields) < len(v.fields) {
		return v.sql + " (" + list(namesOf(fields)) + ")"
	}
	return v.sql
}

// Key lists the quoted names of the fields that hold the view's key.
func (v *View) Key() string { return list(v.keyNames) }

// Root names the table whose rows the view's rows stand for.
func (v *View) Root() string { return v.query.root().sql }

// Helpers names the hidden tables that the view's aggregates are kept in.
func (v *View) Helpers() (names []string) {
	for _, s := range v.summaries {
		if names = append(names, s.sql); s.parts != nil {
			names = append(names, s.parts.sql)
		}
	}
	return names
}

// FillHelpers returns the statements that fill the empty helpers, which comes before Fill.
func (v *View) FillHelpers() (statements []string) {
	for _, s := range v.summaries {
		statements = append(statements, s.fillSQL()...)
	}
	return statements
}

// PagesSQL selects the number of pages of the table that its parameter names.
const PagesSQL = "SELECT pg_relation_size($1::text::regclass) / current_setting('block_size')::bigint"

// A place is a row's page and its number in the page, as one number.
const placeBits = 16

func tid(place int64) string { return fmt.Sprintf("'(%d,%d)'", place>>placeBits, place%(1<<placeBits)) }

func (v *View) fillPlaces(from, to int64) string {
	return v.insertAll(fmt.Sprintf("%s.ctid >= %s AND %[1]s.ctid < %[3]s", v.query.root().alias, tid(from), tid(to)))
}

// Fill is the statement that adds the rows whose roots lie in a range of the root's pages.
func (v *View) Fill(fromPage, toPage int64) string {
	return v.fillPlaces(fromPage<<placeBits, toPage<<placeBits)
}

// Culprit fills the empty view by halves, and names the key of the first row that PostgreSQL refuses.
func (v *View) Culprit(ctx context.Context, tx pgx.Tx) error {
	var pages int64
	if err := tx.QueryRow(ctx, PagesSQL, v.Root()).Scan(&pages); err != nil {
		return err
	}
	r := &refresh{View: v, tx: tx}
	err := r.trace(ctx, job{
		statements: func(from, to int) []postgres.Statement {
			return []postgres.Statement{fold.ByIndex, {SQL: v.fillPlaces(int64(from), int64(to))}}
		},
		describe: func(i int) string { return tid(int64(i)) },
	}, 0, int(pages<<placeBits))
	if !postgres.BadData(err) {
		return err
	}
	var key string
	root := v.query.root()
	if err := tx.QueryRow(ctx, fmt.Sprintf("SELECT concat_ws(', ', %s) FROM %s %s WHERE ctid = %s",
		list(root.keyRefs()), root.sql, root.alias, r.culprit)).Scan(&key); err != nil {
		return err
	}
	return fmt.Errorf("view %s, key (%.200s): %w", v.Name, key, err)
}

// Select is the view's definition as one plain SELECT over the fold's tables.
func (v *View) Select() string { return "SELECT " + selectList(v.fields, plain) + v.oracle }

// Shown selects what SQL users see: all but hidden fields, with nested objects as jsonb.
func (v *View) Shown() string {
	var columns []string
	for i, f := range v.fields {
		switch name := sqltext.Name(f.def.Name); {
		case f.def.Hidden && !slices.Contains(v.key, i):
		case f.object != nil:
			columns = append(columns, "to_jsonb("+name+") AS "+name)
		default:
			columns = append(columns, name)
		}
	}
	return "SELECT " + list(columns) + " FROM " + v.sql
}

// Difference is a row in which a view is not its SELECT.
type Difference struct {
	Key string `json:"key"`
	// Kind is missing, extra or wrong.
	Kind string `json:"kind"`
}

// Verify compares the view with its SELECT, and returns the first differences and their number.
func (v *View) Verify(ctx context.Context, tx pgx.Tx, most int) (first []Difference, total int64, err error) {
	names := namesOf(v.fields)
	key := each(v.keyNames, func(k string) string { return fmt.Sprintf("coalesce(_v.%s, _s.%[1]s)", k) })
	rows, _ := tx.Query(ctx, fmt.Sprintf(`
		SELECT array_to_string(ARRAY[%s], ', ', 'NULL'), CASE WHEN _v._is IS NULL THEN 'missing' WHEN _s._is IS NULL THEN 'extra' ELSE 'wrong' END, count(*) OVER ()
		FROM (SELECT true AS _is, * FROM %s) _v FULL JOIN (SELECT true AS _is, * FROM (%s) _s) _s ON %s
		WHERE (_v._is, %s) IS DISTINCT FROM (_s._is, %s) ORDER BY %s LIMIT %d`,
		list(each(key, func(k string) string { return k + "::text" })), v.sql, v.Select(),
		same(prefixed("_v.", v.keyNames), prefixed("_s.", v.keyNames), v.nullable),
		list(prefixed("_v.", names)), list(prefixed("_s.", names)), list(key), most), pgx.QueryExecModeExec)
	var d Difference
	_, err = pgx.ForEachRow(rows, []any{&d.Key, &d.Kind, &total}, func() error {
		first = append(first, d)
		return nil
	})
	return first, total, err
}

// Recompute makes the view equal to its SELECT, whatever it holds, and writes only rows that
// differ. The caller holds the view's lock.
func (v *View) Recompute(ctx context.Context, tx pgx.Tx) error {
	statements := slices.Concat(prefixed("DELETE FROM ", v.Helpers()), v.FillHelpers(), []string{fold.ByIndex.SQL})
	root := v.query.root()
	statements = append(statements,
		v.deleteLeavers(keysFrom(v.relation, "(SELECT "+list(v.keyNames)+" FROM "+v.sql+")")),
		v.upsert(keysFrom(v.relation, "(SELECT "+list(root.keyRefs())+" FROM "+root.sql+" "+root.alias+")")))
	return postgres.Pipeline(ctx, tx, withParams(statements, nil, nil)...)
}
