package main

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/viewfold/viewfold/outbox"
	"github.com/viewfold/viewfold/projector"
)

const stockTables = `
	CREATE TABLE shelves (sku text PRIMARY KEY, quantity integer NOT NULL);
	CREATE TABLE reservations (order_id text PRIMARY KEY, sku text NOT NULL, quantity integer NOT NULL);
	INSERT INTO shelves VALUES ('tea', 1000), ('pot', 10)`

// stock obeys the saga's commands. It also ships each confirmed order, which no one tells it to do.
type stock struct {
	reserved *outbox.Type[StockReserved]
	refused  *outbox.Type[StockRefused]
	released *outbox.Type[StockReleased]
	shipped  *outbox.Type[ParcelShipped]
}

func runStock(ctx context.Context, env projector.Env) error {
	s, r := &stock{}, env.Registry
	err := errors.Join(register(ctx, r, stockEvents, &s.reserved), register(ctx, r, stockEvents, &s.refused),
		register(ctx, r, stockEvents, &s.released), register(ctx, r, stockEvents, &s.shipped))
	if err != nil {
		return err
	}
	return consume(ctx, env, "stock", []string{stockCommands, orderEvents},
		map[string]handler{"ReserveStock": s.reserve, "ReleaseStock": s.release, "OrderConfirmed": s.ship})
}

func (s *stock) reserve(ctx context.Context, tx pgx.Tx, m *projector.Message) error {
	var c ReserveStock
	if err := m.Decode(ctx, &c); err != nil {
		return err
	}
	taken, err := tx.Exec(ctx, `
		WITH taken AS (UPDATE shelves SET quantity = quantity - $3 WHERE sku = $2 AND quantity >= $3 RETURNING sku)
		INSERT INTO reservations SELECT $1, sku, $3 FROM taken`, c.OrderID, c.SKU, c.Quantity)
	if err != nil {
		return err
	}
	if taken.RowsAffected() == 0 {
		return answer(ctx, tx, m, s.refused, StockRefused{c.OrderID})
	}
	return answer(ctx, tx, m, s.reserved, StockReserved{c.OrderID})
}

// release succeeds when there is no reservation too, since it is also sent after a timeout.
func (s *stock) release(ctx context.Context, tx pgx.Tx, m *projector.Message) error {
	order := string(m.Key)
	_, err := tx.Exec(ctx, `
		WITH freed AS (DELETE FROM reservations WHERE order_id = $1 RETURNING sku, quantity)
		UPDATE shelves SET quantity = shelves.quantity + freed.quantity FROM freed WHERE shelves.sku = freed.sku`, order)
	if err != nil {
		return err
	}
	return answer(ctx, tx, m, s.released, StockReleased{order})
}

func (s *stock) ship(ctx context.Context, tx pgx.Tx, m *projector.Message) error {
	order := string(m.Key)
	_, err := s.shipped.Write(ctx, tx, order, ParcelShipped{order, "parcel-" + order})
	return err
}
