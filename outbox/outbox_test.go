package outbox_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/viewfold/viewfold/internal/testenv"
	"github.com/viewfold/viewfold/outbox"
	"github.com/viewfold/viewfold/schema"
)

func TestMain(m *testing.M) { testenv.Main(m) }

type BookShelved struct {
	Title string
	Price string
	At    time.Time
	Note  *string
}

var (
	books = outbox.Config{Aggregate: "book", Schema: `{"type": "record", "name": "BookShelved", "namespace": "library", "fields": [
		{"name": "title", "type": "string"},
		{"name": "price", "type": {"type": "bytes", "logicalType": "decimal", "precision": 8, "scale": 2}},
		{"name": "at", "type": {"type": "long", "logicalType": "timestamp-micros"}},
		{"name": "note", "type": ["null", "string"], "default": null}]}`}
	emma = BookShelved{Title: "Émma", Price: "-1.50", At: time.Date(2026, 1, 2, 3, 4, 5, 6000, time.UTC)}
)

func registryAt(t *testing.T, url string) *schema.Registry {
	t.Helper()
	registry, err := schema.NewRegistry(schema.Config{URL: url})
	require.NoError(t, err)
	return registry
}

func TestAnEventCommitsAndRollsBackWithItsTransaction(t *testing.T) {
	t.Parallel()
	ctx, db, registry := t.Context(), testenv.Database(t), registryAt(t, testenv.Registry(t))
	shelved, err := outbox.Register[BookShelved](ctx, registry, books)
	require.NoError(t, err)
	_, err = registry.Latest(ctx, "outbox.event.book-library.BookShelved")
	require.NoError(t, err)

	var want []uuid.UUID
	for _, outcome := range []error{nil, errors.New("roll back")} {
		var first uuid.UUID
		require.Equal(t, outcome, pgx.BeginFunc(ctx, db, func(tx pgx.Tx) (err error) {
			first, err = shelved.Write(ctx, tx, "7", emma)
			require.NoError(t, err)
			return outcome
		}))
		tx, err := stdlib.OpenDBFromPool(db).BeginTx(ctx, nil)
		require.NoError(t, err)
		second, err := shelved.WriteSQL(ctx, tx, "7", emma)
		require.NoError(t, err)
		if outcome != nil {
			require.NoError(t, tx.Rollback())
			continue
		}
		require.NoError(t, tx.Commit())
		want = append(want, first, second)
	}

	rows, _ := db.Query(ctx, `SELECT id, payload FROM viewfold.outbox
		WHERE (aggregatetype, aggregateid, type) = ('book', '7', 'BookShelved') AND topic IS NULL AND headers IS NULL ORDER BY seq`)
	got, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (id uuid.UUID, err error) {
		var payload []byte
		var event BookShelved
		require.NoError(t, row.Scan(&id, &payload))
		require.NoError(t, registry.Decode(ctx, payload, &event))
		assert.Equal(t, emma, event)
		return id, nil
	})
	require.NoError(t, err)
	assert.Equal(t, want, got)
}

func TestARoleThatMayOnlyInsertWritesTombstonesTopicsAndHeaders(t *testing.T) {
	t.Parallel()
	ctx, db := t.Context(), testenv.Database(t)
	require.NoError(t, pgx.BeginFunc(ctx, db, func(tx pgx.Tx) error {
		_, err := tx.Exec(ctx, `CREATE ROLE writer; GRANT USAGE ON SCHEMA viewfold TO writer; GRANT INSERT ON viewfold.outbox TO writer; SET LOCAL ROLE writer`)
		require.NoError(t, err)
		_, err = outbox.Write(ctx, tx,
			outbox.Message{Topic: "books", Key: "'; --", Headers: map[string]string{"trace": "abc"}},
			outbox.Message{Aggregate: "book", Key: "2", Payload: []byte{}})
		return err
	}))
	var got string
	require.NoError(t, db.QueryRow(ctx, `SELECT json_agg(json_build_array(topic, aggregateid, payload, headers) ORDER BY seq)::text FROM viewfold.outbox`).Scan(&got))
	assert.JSONEq(t, `[["books", "'; --", null, {"trace": "abc"}], [null, "2", "\\x", null]]`, got)
}

func TestABadMessageOrAMissingTableIsExplained(t *testing.T) {
	t.Parallel()
	db := testenv.Open(t, testenv.EmptyDatabaseURL(t))
	for want, m := range map[string]outbox.Message{
		"has no Key":                             {Aggregate: "book"},
		"set Aggregate or Topic":                 {Key: "1"},
		`"outbox.event.a b" cannot be a topic`:   {Aggregate: "a b", Key: "1"},
		`the header "id" is the relay's`:         {Aggregate: "book", Key: "1", Headers: map[string]string{"id": "x"}},
		"run `projector migrate` on this databa": {Aggregate: "book", Key: "1"},
	} {
		assert.ErrorContains(t, pgx.BeginFunc(t.Context(), db, func(tx pgx.Tx) error {
			_, err := outbox.Write(t.Context(), tx, m)
			return err
		}), want)
	}
}

func TestASchemaThatIsRefusedGivesTheReason(t *testing.T) {
	t.Parallel()
	const reason = "READER_FIELD_MISSING_DEFAULT_VALUE: the field 'at' has no default"
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusConflict)
		fmt.Fprintf(w, `{"error_code": 409, "message": %q}`, reason)
	}))
	t.Cleanup(server.Close)
	registry := registryAt(t, server.URL)
	_, err := outbox.Register[BookShelved](t.Context(), registry, books)
	require.ErrorIs(t, err, schema.ErrRefused)
	assert.ErrorContains(t, err, reason)
	_, err = outbox.Register[BookShelved](t.Context(), registry, outbox.Config{Aggregate: "book", Schema: `"string"`})
	assert.ErrorContains(t, err, "not an Avro record")
}
