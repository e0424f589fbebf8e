package postgres

import "github.com/viewfold/viewfold/internal/sqltext"

// SortMemoryFor is a statement that suits the rest of a transaction to building B-trees on a table.
// They sort fastest in runs that fit the processor's cache, above all where many keys are equal. So
// the runs are the smallest that merge in one pass, for which PostgreSQL wants about 280 kB each.
func SortMemoryFor(table string) string {
	return "SELECT set_config('maintenance_work_mem', least(1024 + sqrt(pg_relation_size(" + sqltext.Literal(table) +
		") / 1024 * 280), 262144)::integer::text, true)"
}
