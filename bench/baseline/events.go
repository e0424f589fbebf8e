package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/big"
	"time"

	"github.com/google/uuid"
	"github.com/hamba/avro/v2"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"
)

const (
	placeOrder = `
		WITH index AS (INSERT INTO ordered SELECT unnest($4::text[]), $1::bigint)
		INSERT INTO orders (id, status, customer_id, placed_at, customer_name, total, items)
		SELECT $1, 'placed', $2::bigint, $3, (SELECT name FROM customers WHERE id = $2), sum(quantity * price),
			jsonb_agg(jsonb_build_object('sku', sku, 'product_name', (SELECT name FROM products p WHERE p.sku = item.sku),
				'quantity', quantity, 'unit_price', price))
		FROM unnest($4, $5::integer[], $6::numeric[]) item (sku, quantity, price)`
	setStatus   = `UPDATE orders SET status = $2 WHERE id = $1`
	refundOrder = `UPDATE orders SET refunded = refunded + $2 WHERE id = $1`
	eraseOrder  = `DELETE FROM orders WHERE id = $1`

	saveCustomer = `
		WITH saved AS (INSERT INTO customers VALUES ($1, $2, $3) ON CONFLICT (id) DO UPDATE SET name = $2, tier = $3)
		UPDATE orders SET customer_name = $2 WHERE customer_id = $1 AND customer_name IS DISTINCT FROM $2`
	saveProduct = `
		WITH saved AS (INSERT INTO products VALUES ($1, $2) ON CONFLICT (sku) DO UPDATE SET name = $2)
		UPDATE orders SET items = (
			SELECT jsonb_agg(CASE WHEN item ->> 'sku' = $1 THEN item || jsonb_build_object('product_name', $2::text) ELSE item END)
			FROM jsonb_array_elements(items) item)
		WHERE id = ANY (ARRAY (SELECT order_id FROM ordered WHERE sku = $1))`
)

// A statement applies one event.
type statement struct {
	sql  string
	args []any
}

func do(sql string, args ...any) statement { return statement{sql, args} }

// event has the fields of all the shop's records.
type event struct {
	OrderID    int64     `avro:"orderId"`
	CustomerID int64     `avro:"customerId"`
	PlacedAt   time.Time `avro:"placedAt"`
	Items      []struct {
		SKU       string   `avro:"sku"`
		Quantity  int      `avro:"quantity"`
		UnitPrice *big.Rat `avro:"unitPrice"`
	} `avro:"items"`
	Amount *big.Rat `avro:"amount"`
	After  *struct {
		ID   int64  `avro:"id"`
		Name string `avro:"name"`
		Tier string `avro:"tier"`
	} `avro:"after"`
	SKU     string `avro:"sku"`
	Details struct {
		Title string `avro:"title"`
	} `avro:"details"`
}

type decoder struct {
	registry *sr.Client
	schemas  map[uint32]avro.NamedSchema
}

// shop plans a statement for each event.
func (d *decoder) shop(ctx context.Context, records []*kgo.Record, b *batch) error {
	for _, r := range records {
		s, decodeErr := d.decode(ctx, r)
		id, idErr := eventID(r)
		if err := errors.Join(decodeErr, idErr); err != nil {
			return err
		}
		b.add(s, id)
	}
	return nil
}

func (d *decoder) decode(ctx context.Context, r *kgo.Record) (statement, error) {
	if r.Value == nil { // Only products have tombstones.
		return do(saveProduct, string(r.Key), nil), nil
	}
	schema, err := d.schema(ctx, binary.BigEndian.Uint32(r.Value[1:]))
	if err != nil {
		return statement{}, err
	}
	var e event
	if err := avro.Unmarshal(schema, r.Value[5:], &e); err != nil {
		return statement{}, err
	}
	switch schema.Name() {
	case "OrderPlaced":
		skus, quantities, prices := make([]string, len(e.Items)), make([]int32, len(e.Items)), make([]pgtype.Numeric, len(e.Items))
		for i, item := range e.Items {
			skus[i], quantities[i], prices[i] = item.SKU, int32(item.Quantity), money(item.UnitPrice)
		}
		return do(placeOrder, e.OrderID, e.CustomerID, e.PlacedAt, skus, quantities, prices), nil
	case "OrderPaid":
		return do(setStatus, e.OrderID, "paid"), nil
	case "OrderShipped":
		return do(setStatus, e.OrderID, "shipped"), nil
	case "OrderRefunded":
		return do(refundOrder, e.OrderID, money(e.Amount)), nil
	case "OrderErased":
		return do(eraseOrder, e.OrderID), nil
	case "Envelope":
		return do(saveCustomer, e.After.ID, e.After.Name, e.After.Tier), nil
	case "Product":
		return do(saveProduct, e.SKU, e.Details.Title), nil
	}
	return statement{}, fmt.Errorf("unknown event %s", schema.Name())
}

func (d *decoder) schema(ctx context.Context, id uint32) (avro.NamedSchema, error) {
	if schema, ok := d.schemas[id]; ok {
		return schema, nil
	}
	registered, err := d.registry.SchemaByID(ctx, int(id))
	if err != nil {
		return nil, err
	}
	parsed, err := avro.Parse(registered.Schema)
	if err != nil {
		return nil, err
	}
	schema, ok := parsed.(avro.NamedSchema)
	if !ok {
		return nil, errors.New("the schema is not a record")
	}
	d.schemas[id] = schema
	return schema, nil
}

func money(amount *big.Rat) pgtype.Numeric {
	cents := new(big.Int).Mul(amount.Num(), big.NewInt(100))
	return pgtype.Numeric{Int: cents.Quo(cents, amount.Denom()), Exp: -2, Valid: true}
}

// eventID is zero for a record that has none.
func eventID(r *kgo.Record) (id [16]byte, err error) {
	for _, h := range r.Headers {
		if h.Key == "id" {
			return uuid.ParseBytes(h.Value)
		}
	}
	return id, nil
}
