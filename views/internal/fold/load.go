package fold

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/viewfold/viewfold/internal/postgres"
	"github.com/viewfold/viewfold/internal/sqltext"
	"github.com/viewfold/viewfold/projector"
)

const (
	// mostAway bounds the stored keys that one transaction deletes from a keyless table.
	mostAway = 50_000
	// longestSweep is how long those deletes may take before an index is cheaper.
	longestSweep = 150 * time.Millisecond
)

// A Load is a fold by the only writer of its tables, which are not read meanwhile.
//
// An index costs far less to build at the end than to keep up row by row. So a table that starts
// empty goes without its key, and is not read, until an event writes a row that it may have stored.
type Load struct {
	*Fold
	// keyless has a place for each table once the load has begun. It is nil where the table needs its key.
	keyless []*keyless
}

// keyless is what a load knows of a table in place of an index.
type keyless struct {
	// by is the one shape that the table's events have looked for, and seen has all their keys.
	by   *shape
	seen *hashSet
	// held are the last batch's keys, in order. Their rows are still in memory, unless they are away.
	held [][]byte
	// away has the keys that this transaction may have stored rows of and has not written, and tells whether it deletes them.
	away map[string]bool
}

// NewLoad returns a load that is good for as long as no one else writes.
func (f *Fold) NewLoad() *Load { return &Load{Fold: f} }

// DropKeys returns statements that take the keys from those tables that are empty.
func (f *Fold) DropKeys() (statements []string) {
	for _, t := range f.Tables {
		// Without an identity, a publication of all tables would forbid deletes.
		statements = append(statements, onlyIf("NOT EXISTS (SELECT FROM "+t.SQL+")",
			"ALTER TABLE "+t.SQL+" DROP CONSTRAINT IF EXISTS "+t.keyName()+", REPLICA IDENTITY FULL"))
	}
	return statements
}

// AddKeys returns a statement for each table that gives it its key, if it has none.
func (f *Fold) AddKeys() (statements []string) {
	for _, t := range f.Tables {
		statements = append(statements, t.addKey())
	}
	return statements
}

func (t *Table) addKey() string {
	return onlyIf("NOT EXISTS (SELECT FROM pg_index WHERE indisprimary AND indrelid = "+sqltext.Literal(t.SQL)+"::regclass)",
		postgres.SortMemoryFor(t.SQL), "ALTER TABLE "+t.SQL+" ADD "+t.primaryKey()+", REPLICA IDENTITY DEFAULT")
}

// onlyIf makes one statement of several. Unlike IF NOT EXISTS, it takes their locks only if it runs them.
func onlyIf(condition string, statements ...string) string {
	return "DO " + sqltext.Literal("BEGIN IF "+condition+" THEN EXECUTE "+sqltext.Join(statements, "; EXECUTE ", sqltext.Literal)+"; END IF; END")
}

// Apply is [Fold.Apply] with no account of the changes.
func (l *Load) Apply(ctx context.Context, b *projector.Batch) error {
	if b.Held == nil {
		if err := l.begin(ctx, b); err != nil {
			return err
		}
	}
	p := l.planOf(b)
	for n, k := range l.keyless {
		i := slices.IndexFunc(p.states, func(s *state) bool { return s.number == n })
		switch {
		case k == nil:
		case i < 0:
			k.held = nil
		case k.spares(p.states[i]):
			p.states[i].reads, p.states[i].away = nil, k.away
		default:
			l.keyless[n] = nil
			if err := restoreKeys(ctx, b, append(k.sweep(l.Tables[n]), postgres.Statement{SQL: l.Tables[n].addKey()})); err != nil {
				return err
			}
		}
	}
	if _, err := p.apply(ctx, b); err != nil || b.More {
		return err
	}
	return l.end(ctx, b)
}

// begin starts a transaction. The one before may have been rolled back, and with it a key.
func (l *Load) begin(ctx context.Context, b *projector.Batch) error {
	if l.keyless == nil {
		found := make([]*keyless, len(l.Tables))
		var questions []postgres.Statement
		for n, t := range l.Tables {
			questions = append(questions, postgres.Statement{
				SQL: "SELECT WHERE NOT EXISTS (SELECT FROM " + t.SQL + ")", Row: func([][]byte) { found[n] = &keyless{seen: newHashSet()} },
			})
		}
		if err := postgres.Pipeline(ctx, b.Tx, questions...); err != nil {
			return err
		}
		l.keyless = found
	}
	var keys []postgres.Statement
	for n, k := range l.keyless {
		if k != nil && b.More {
			k.held, k.away = nil, map[string]bool{}
		} else { // a sweep for each small batch would cost too much
			l.keyless[n], keys = nil, append(keys, postgres.Statement{SQL: l.Tables[n].addKey()})
		}
	}
	return restoreKeys(ctx, b, keys)
}

// restoreKeys keeps a failure from being blamed on the batch's events.
func restoreKeys(ctx context.Context, b *projector.Batch, statements []postgres.Statement) error {
	err := postgres.Pipeline(ctx, b.Tx, statements...)
	if postgres.BadData(err) {
		return errors.New("something else has written to a table of this build; cancel it and start again: " + err.Error())
	}
	return err
}

func (l *Load) end(ctx context.Context, b *projector.Batch) error {
	for n, k := range l.keyless {
		if k == nil {
			continue
		}
		began := time.Now()
		if err := postgres.Pipeline(ctx, b.Tx, k.sweep(l.Tables[n])...); err != nil {
			return err
		}
		if time.Since(began) > longestSweep {
			l.keyless[n] = nil
		}
	}
	return nil
}

// spares notes a batch's keys, and reports whether it can do without reading the table.
func (k *keyless) spares(s *state) bool {
	held := k.held
	k.held = nil
	for n, keys := range s.readKeys {
		if len(keys) == 0 {
			continue
		}
		if k.by != nil && k.by != s.shapes[n] || !k.seen.makeRoom(len(keys)) {
			return false
		}
		k.by, k.held = s.shapes[n], keys
		for i, key := range keys {
			if k.seen.add(key) {
				continue
			}
			_, away := k.away[string(key)]
			if _, near := slices.BinarySearchFunc(held, key, compareKeys); near && !away {
				continue
			}
			// Under a version, a delete depends on the stored row.
			if s.written[n][i] || s.version >= 0 || len(k.away) >= mostAway {
				return false
			}
			if !away {
				k.away[string(key)] = false
			}
		}
	}
	return true
}

// sweep returns what deletes the rows that are away, in one pass over the table.
func (k *keyless) sweep(t *Table) []postgres.Statement {
	var keys [][]byte
	for key, deleted := range k.away {
		if deleted {
			keys = append(keys, []byte(key))
		}
	}
	if len(keys) == 0 {
		return nil
	}
	// Either form makes a hash table of the keys. The subqueries hide from the planner how large it will be.
	names := t.Names(k.by.columns)
	found := names + " = ANY($1)"
	if len(k.by.columns) > 1 {
		found = fmt.Sprintf("((%s) IN (SELECT * FROM unnest(%s))) IS TRUE", names, sqltext.Join(k.by.columns, ", ", func(i int) string {
			return fmt.Sprintf("(SELECT $%d)", 1+slices.Index(k.by.columns, i))
		}))
	}
	return []postgres.Statement{{SQL: "DELETE FROM " + t.SQL + " WHERE " + found, Params: t.keyParams(k.by, keys)}}
}
