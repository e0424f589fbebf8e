package views_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/viewfold/viewfold/projector"
	"github.com/viewfold/viewfold/views/internal/rig"
)

const crowded = `
projection: crowd
tables:
  shelves: {topic: shelves, key: id, columns: {id: integer, label: text}}
  books: {topic: books, key: id, columns: {id: integer, shelf_id: integer, price: integer}}
views:
  shelves:
    type: Shelf
    from: shelves
    fields:
      mean: {from: books, match: {shelf_id: shelves.id}, value: avg(price)}
      dearest: {from: books, match: {shelf_id: shelves.id}, value: max(price)}
      cheapest: {type: Cheapest, from: books, match: {shelf_id: shelves.id}, order_by: [price], one: true, fields: {id: id}}
      newest: {type: Newest, from: books, match: {shelf_id: shelves.id}, order_by: [id DESC], limit: 3, fields: {id: id}}
  labels:
    type: Label
    from: books
    join: {shelf: {table: shelves, match: {id: books.shelf_id}}}
    group_by: {label: shelf.label}
    fields: {books: count(*), total: sum(price), least: min(price), most: max(price)}
  books:
    type: Book
    from: books
    join: {shelf: {table: shelves, match: {id: books.shelf_id}}, before: {table: books, match: {id: books.id - 1}}}
    fields: {label: shelf.label, step: books.price - before.price, share: 1000000 / books.price}`

type crowd struct {
	t       *testing.T
	env     projector.Env
	history rig.History
}

func (c *crowd) records(topic string, n int, value func(i int) row) (records []projector.Record) {
	writer, err := c.env.Registry.Register(c.t.Context(), topic, record("Any", "id", "int", "label?", "string", "shelfId?", "int", "price?", "int"))
	require.NoError(c.t, err)
	for i := range n {
		encoded, err := writer.Encode(value(i))
		require.NoError(c.t, err)
		records = append(records, c.history.Append(projector.Record{Topic: topic, Value: encoded}))
	}
	return records
}

// oneShelf has all the books.
func (c *crowd) oneShelf(books int) []projector.Record {
	return append(c.records("shelves", 1, func(int) row { return row{"id": 1, "label": "a"} }),
		c.records("books", books, func(i int) row { return row{"id": i, "shelfId": 1, "price": 10 + i} })...)
}

const rowsRead = `SELECT sum(pg_stat_get_xact_tuples_returned(oid))::bigint FROM pg_class WHERE relnamespace = $1::text::regnamespace`

// counting adds up the rows and index entries that batches read.
type counting struct {
	projector.Handler
	schema string
	read   *int64
}

func (c counting) Apply(ctx context.Context, b *projector.Batch) error {
	var before, after int64
	err := b.Tx.QueryRow(ctx, rowsRead, c.schema).Scan(&before)
	if err == nil {
		err = c.Handler.Apply(ctx, b)
	}
	if err == nil {
		err = b.Tx.QueryRow(ctx, rowsRead, c.schema).Scan(&after)
	}
	*c.read += after - before
	return err
}

func TestAnEventReadsFewRowsOfALargeGroup(t *testing.T) {
	t.Parallel()
	const books = 20_000
	for _, bulk := range []bool{false, true} {
		t.Run(fmt.Sprint("statistics=", bulk), func(t *testing.T) {
			ctx, c := t.Context(), &crowd{t: t, env: newEnv(t)}
			var r *rig.Rig
			var err error
			if bulk {
				r, err = rig.Build(ctx, c.env, parse(t, crowded), c.oneShelf(books))
			} else if r, err = rig.Live(ctx, c.env, parse(t, crowded)); err == nil {
				err = r.Commit(ctx, c.oneShelf(books))
			}
			require.NoError(t, err)
			var read int64
			r.Handler = counting{r.Handler, r.Schema, &read}
			for name, book := range map[string]row{
				"a new book": {"id": books, "shelfId": 1, "price": 500}, "the least rises": {"id": 0, "shelfId": 1, "price": 500},
				"the most leaves": {"id": books - 1, "shelfId": 2, "price": 500},
			} {
				read = 0
				require.NoError(t, r.Commit(ctx, c.records("books", 1, func(int) row { return book })))
				assert.Positive(t, read)
				assert.Less(t, read, int64(200), name)
			}
			assert.NoError(t, r.Verify(ctx))
		})
	}
}

func TestAPlanThatWasMadeForSmallTablesIsNotKeptForLargeOnes(t *testing.T) {
	t.Parallel()
	ctx, c := t.Context(), &crowd{t: t, env: newEnv(t)}
	config := c.env.DB.Config()
	config.MaxConns = 1
	one, err := pgxpool.NewWithConfig(ctx, config)
	require.NoError(t, err)
	defer one.Close()
	c.env.DB = one
	// While they are small, these indexes look as good for finding an id as the key's does.
	r, err := rig.Live(ctx, c.env, parse(t, `
projection: crowd
tables: {books: {topic: books, key: id, columns: {id: integer, price: integer}}}
views:
  books: {type: Book, from: books, fields: {id: books.id, price: books.price}, indexes: [[price]]}
  doubles: {type: Double, from: books, fields: {id: books.id, price: books.price * 2}, indexes: [[price]]}`))
	require.NoError(t, err)
	var read int64
	r.Handler = counting{r.Handler, r.Schema, &read}
	send := func(n, price int) {
		read = 0
		require.NoError(t, r.Commit(ctx, c.records("books", n, func(i int) row { return row{"id": i, "price": price} })))
	}
	plans := func() (n int) {
		require.NoError(t, one.QueryRow(ctx, `SELECT count(*) FROM pg_prepared_statements WHERE statement LIKE 'UPDATE %v_doubles%'`).Scan(&n))
		return n
	}
	for price := range 5 {
		send(3, price)
	}
	assert.Equal(t, 1, plans())
	send(10_000, 10)
	send(3, 11)
	assert.Equal(t, 2, plans())
	assert.Less(t, read, int64(100))
}

func TestVerifyFindsAParentsChildrenThroughAnIndex(t *testing.T) {
	t.Parallel()
	const shelves, books = 300, 3000
	ctx, c := t.Context(), &crowd{t: t, env: newEnv(t)}
	onlyMean, _, _ := strings.Cut(crowded, "\n      dearest:")
	r, err := rig.Build(ctx, c.env, parse(t, onlyMean), append(
		c.records("shelves", shelves, func(i int) row { return row{"id": i} }),
		c.records("books", books, func(i int) row { return row{"id": i, "shelfId": i * shelves / books, "price": i} })...))
	require.NoError(t, err)
	var read int64
	require.NoError(t, r.Transact(ctx, func(tx pgx.Tx) error {
		if _, _, err := r.Views.All[0].Verify(ctx, tx, 1); err != nil {
			return err
		}
		return tx.QueryRow(ctx, rowsRead, r.Schema).Scan(&read)
	}))
	assert.Less(t, read, int64(20*books))
}

func TestABuildNamesTheRowThatAViewCannotTake(t *testing.T) {
	t.Parallel()
	c := &crowd{t: t, env: newEnv(t)}
	records := append(c.oneShelf(1000), c.records("books", 1, func(int) row { return row{"id": 777, "price": 0} })...)
	_, err := rig.Build(t.Context(), c.env, parse(t, crowded), records)
	assert.ErrorContains(t, err, "view books, key (777): ERROR: division by zero")

	grouped := strings.NewReplacer("sum(price)", "sum(10 / price)", "1000000 / ", "").Replace(crowded)
	_, err = rig.Build(t.Context(), c.env, parse(t, grouped), records)
	assert.ErrorContains(t, err, "view labels: ERROR: division by zero")
}
