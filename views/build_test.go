package views_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/viewfold/viewfold/projector"
	"github.com/viewfold/viewfold/views/internal/rig"
)

const shelved = `
projection: shelved
tables:
  shelves: {topic: shelves, key: id, columns: {id: integer, label: text}}
  books:
    topic: books
    key: [shelf_id, line]
    columns: {shelf_id: integer, line: {type: integer, from: $index}, price: {type: integer, from: $item}}
    each: prices
views:
  shelves:
    type: Shelf
    from: shelves
    fields:
      id: shelves.id
      n: {from: books, match: {shelf_id: shelves.id}, value: count(*)}
      most: {from: books, match: {shelf_id: shelves.id}, value: max(price) + shelves.id}
      books: {type: Book, from: books, match: {shelf_id: shelves.id}, order_by: [price DESC], fields: {share: 60 / price}}`

// stock gives the shelves from 0 on their books' prices.
func (c *crowd) stock(prices ...[]any) (records []projector.Record) {
	writer, err := c.env.Registry.Register(c.t.Context(), "books", record("Books", "shelfId", "string", "prices", array(`"int"`)))
	require.NoError(c.t, err)
	for i := range prices {
		value, err := writer.Encode(row{"shelfId": strconv.Itoa(i), "prices": prices[i]})
		require.NoError(c.t, err)
		records = append(records, c.history.Append(projector.Record{Topic: "books", Value: value}))
	}
	return records
}

func TestABuildGroupsChildrenByKeyAndDoesNotFailOnOnesWithNoParent(t *testing.T) {
	t.Parallel()
	const shelves = 4000 // with long labels, so that the fill has several slices
	for name, orphanPrice := range map[string]int{"with a sound orphan": 1, "with an orphan that divides by zero": 0} {
		t.Run(name, func(t *testing.T) {
			ctx, c := t.Context(), &crowd{t: t, env: newEnv(t)}
			var prices [][]any
			for i := range shelves {
				prices = append(prices, []any{2, 5, 3}[:i%4])
			}
			r, err := rig.Build(ctx, c.env, parse(t, shelved), c.stock(append(prices, []any{orphanPrice})...),
				c.records("shelves", shelves, func(i int) row { return row{"id": i, "label": strings.Repeat("x", 300)} }))
			require.NoError(t, err)
			require.True(t, r.Views.All[0].FillsByKey())
			require.NoError(t, r.Verify(ctx))
			rows, err := r.View(ctx, "shelves")
			require.NoError(t, err)
			require.Len(t, rows, shelves)
			assert.JSONEq(t, `{"id": 0, "n": 0, "most": null, "books": []}`, rows[0])
			assert.JSONEq(t, `{"id": 3, "n": 3, "most": 8, "books": [{"share": 12}, {"share": 20}, {"share": 30}]}`, rows[3])
		})
	}
}

func TestChildrenThatReadTheirParentAreBuiltToo(t *testing.T) {
	t.Parallel()
	for _, edit := range [][2]string{
		{"order_by:", "join: {next: {table: shelves, match: {id: shelves.id + 1}}}, order_by:"},
		{"price DESC", "price * shelves.id"},
		{"60 / price", "shelves.id"},
		{"max(price)", "max(price * shelves.id)"},
	} {
		ctx, c := t.Context(), &crowd{t: t, env: newEnv(t)}
		r, err := rig.Build(ctx, c.env, parse(t, strings.Replace(shelved, edit[0], edit[1], 1)),
			c.stock([]any{1}, []any{3, 2}), c.records("shelves", 3, func(i int) row { return row{"id": i} }))
		require.NoError(t, err, edit[1])
		require.NoError(t, r.Verify(ctx), edit[1])
	}
}

func TestRowsThatALoadHoldsBackGoWithTheirParentWhateverTheTypeOfItsKey(t *testing.T) {
	t.Parallel()
	for _, typ := range []string{"smallint", "integer", "bigint", "numeric", "text"} {
		ctx, c := t.Context(), &crowd{t: t, env: newEnv(t)}
		definition := strings.NewReplacer("id: integer", "id: "+typ, " + shelves.id", "").Replace(shelved)
		r, err := rig.Build(ctx, c.env, parse(t, definition), append(c.stock([]any{1, 2}), c.stock([]any{})...))
		require.NoError(t, err, typ)
		rows, err := r.Table(ctx, "books")
		require.NoError(t, err)
		assert.Empty(t, rows, typ)
	}
}
