package viewtest_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/viewfold/viewfold/examples/shop"
	"github.com/viewfold/viewfold/views/viewtest"
)

func openShop(t *testing.T) *viewtest.Tester {
	v := viewtest.Load(t, "../../examples/shop/shop.yaml")
	for topic, files := range map[string][]string{
		shop.CustomersTopic: {"customer"}, shop.ProductsTopic: {"product"}, shop.OrdersTopic: {"order-placed", "order-refunded", "order-erased"},
	} {
		for _, file := range files {
			text, err := shop.Schemas.ReadFile("schemas/" + file + ".avsc")
			require.NoError(t, err)
			v.Schema(topic, string(text))
		}
	}
	return v
}

func orderEvent(id, kind, value string) viewtest.Event {
	return viewtest.Event{Topic: shop.OrdersTopic, Type: kind, Headers: map[string]string{"id": id}, Value: value}
}

func TestAnOrderShowsWhatThreeServicesSent(t *testing.T) {
	t.Parallel()
	v := openShop(t)
	v.Send(orderEvent("a", "OrderPlaced", `{"orderId": 1, "customerId": 7, "placedAt": "2026-01-31T09:00:00Z",
		"items": [{"sku": "tea", "quantity": 2, "unitPrice": 4.5}, {"sku": "jam", "quantity": 1, "unitPrice": 3}]}`))
	v.Send(viewtest.Event{Topic: shop.CustomersTopic, Value: `{"op": "c", "after": {"id": 7, "name": "Ada", "email": "", "tier": "gold"}}`})
	v.Send(viewtest.Event{Topic: shop.ProductsTopic, Key: "tea", Value: map[string]any{"sku": "tea", "details": map[string]any{"title": "Green tea"}}})
	refund := orderEvent("b", "OrderRefunded", `{"orderId": 1, "amount": 1.25}`)
	v.Send(refund, refund)

	assert.JSONEq(t, `[{"id": 1, "status": "placed", "placed_at": "2026-01-31T09:00:00+00:00", "refunded": 1.25,
		"customer_id": 7, "customer_name": "Ada", "total": 12, "items": [
			{"sku": "tea", "product_name": "Green tea", "quantity": 2, "unit_price": 4.5},
			{"sku": "jam", "product_name": null, "quantity": 1, "unit_price": 3}]}]`, v.View("orders"))
	assert.JSONEq(t, `[{"id": 7, "name": "Ada", "tier": "gold", "order_count": 1}]`, v.View("customers"))
	v.Check()

	v.Send(orderEvent("c", "OrderErased", `{"orderId": 1}`))
	assert.JSONEq(t, `[]`, v.View("orders"))
	assert.JSONEq(t, `[]`, v.Table("order_items"))
	assert.JSONEq(t, `[{"id": 7, "name": "Ada", "tier": "gold", "order_count": 0}]`, v.View("customers"))
}
