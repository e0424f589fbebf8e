package extract_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/viewfold/viewfold/internal/extract"
)

// orders returns a reader of orders, an event with three items, and a change of status.
func orders(t testing.TB) (r reader, placed, paid *extract.Message) {
	const id = "id=a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
	const item = `{"sku": "tea-1", "quantity": 2, "unitPrice": "4.50"}`
	w := newWorld(t)
	placed = valued(w.values(record("OrderPlaced", "orderId long", "customerId long", "placedAt "+logical("long", "timestamp-millis"),
		"items "+array(record("Item", "sku string", "quantity int", "unitPrice "+money)))).
		json(`{"orderId": 123456, "customerId": 789, "placedAt": "2026-01-02T03:04:05Z", "items": [`+item+","+item+","+item+`]}`), id)
	paid = valued(w.values(record("OrderPaid", "orderId long")).raw(123456), id)
	return w.readAs(extract.Spec{EventID: path("$header.id")},
		event("OrderPlaced", "orderId bigint key", "customerId bigint", "placedAt timestamptz"),
		each("items", event("OrderPlaced", "orderId bigint key", "$index int key", "$item.sku text", "$item.quantity int", "$item.unitPrice numeric")),
		event("OrderPaid", "orderId bigint key")), placed, paid
}

func TestExtractAllocatesOnlyItsArena(t *testing.T) {
	r, placed, paid := orders(t)
	ctx, matches := t.Context(), 0
	assert.Zero(t, testing.AllocsPerRun(1000, func() {
		matches = len(must(r.Extract(ctx, placed)).Matches) + len(must(r.Extract(ctx, paid)).Matches)
	}))
	assert.Equal(t, 5, matches)
}

func BenchmarkExtract(b *testing.B) {
	r, placed, paid := orders(b)
	for name, messages := range map[string][]*extract.Message{"placed": {placed}, "paid": {paid}, "mixed": {placed, paid, paid}} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for i, ctx := 0, b.Context(); b.Loop(); i++ {
				must(r.Extract(ctx, messages[i%len(messages)]))
			}
		})
	}
}
