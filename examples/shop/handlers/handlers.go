// Package handlers is the shop with its order events folded by Go code, in place of YAML actions.
package handlers

import (
	"time"

	"github.com/viewfold/viewfold/examples/shop"
	"github.com/viewfold/viewfold/views"
)

// Each struct has only the fields that its handler needs, so no others are decoded.
type (
	order  struct{ OrderID int64 }
	placed struct {
		OrderID, CustomerID int64
		PlacedAt            time.Time
	}
	basket struct {
		OrderID int64
		Items   []struct {
			SKU       string
			Quantity  int32
			UnitPrice string
		}
	}
	refunded struct {
		OrderID int64
		Amount  string
	}
)

// Projection takes shop.yaml, and gives its two order tables handlers.
func Projection(prefix string) (*views.Projection, error) {
	p, err := shop.Projection(prefix)
	if err != nil {
		return nil, err
	}
	p.Revision = "1"
	for i, table := range p.Tables {
		if handlers := byTable[table.Name]; handlers != nil {
			p.Tables[i].Events, p.Tables[i].Handlers = nil, handlers
		}
	}
	return p, nil
}

var byTable = map[string][]views.Handler{
	"orders": {
		views.On("OrderPlaced", func(e placed, rows views.Rows) error {
			rows.Set(views.Row{"id": e.OrderID, "customer_id": e.CustomerID, "placed_at": e.PlacedAt, "status": "placed"})
			return nil
		}),
		views.On("OrderPaid", becomes("paid")),
		views.On("OrderShipped", becomes("shipped")),
		views.On("OrderRefunded", func(e refunded, rows views.Rows) error {
			rows.Add(views.Row{"id": e.OrderID, "refunded": e.Amount})
			return nil
		}),
		views.On("OrderErased", erase("id")),
	},
	"order_items": {
		views.On("OrderPlaced", func(e basket, rows views.Rows) error {
			for line, item := range e.Items {
				rows.Set(views.Row{"order_id": e.OrderID, "line": line, "sku": item.SKU, "quantity": item.Quantity, "unit_price": item.UnitPrice})
			}
			return nil
		}),
		views.On("OrderErased", erase("order_id")),
	},
}

func becomes(status string) func(order, views.Rows) error {
	return func(e order, rows views.Rows) error {
		rows.Set(views.Row{"id": e.OrderID, "status": status})
		return nil
	}
}

func erase(column string) func(order, views.Rows) error {
	return func(e order, rows views.Rows) error {
		rows.Delete(views.Row{column: e.OrderID})
		return nil
	}
}
