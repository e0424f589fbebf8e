package main

import (
	"context"
	"errors"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/viewfold/viewfold/outbox"
	"github.com/viewfold/viewfold/projector"
	"github.com/viewfold/viewfold/saga"
)

const orderTables = `CREATE TABLE orders (id text PRIMARY KEY, status text NOT NULL)`

// orders takes orders, and orchestrates their checkout.
type orders struct {
	env       projector.Env
	placed    *outbox.Type[OrderPlaced]
	confirmed *outbox.Type[OrderConfirmed]
	cancelled *outbox.Type[OrderCancelled]
	reserve   *outbox.Type[ReserveStock]
	release   *outbox.Type[ReleaseStock]
	charge    *outbox.Type[ChargePayment]
	refund    *outbox.Type[RefundPayment]
}

func newOrders(ctx context.Context, env projector.Env) (*orders, error) {
	s, r := &orders{env: env}, env.Registry
	return s, errors.Join(
		register(ctx, r, orderEvents, &s.placed), register(ctx, r, orderEvents, &s.confirmed), register(ctx, r, orderEvents, &s.cancelled),
		register(ctx, r, stockCommands, &s.reserve), register(ctx, r, stockCommands, &s.release),
		register(ctx, r, paymentCommands, &s.charge), register(ctx, r, paymentCommands, &s.refund))
}

// place only publishes. The service listens to itself: it stores the order when the event comes back.
func (s *orders) place(ctx context.Context, order OrderPlaced) (event uuid.UUID, err error) {
	err = pgx.BeginFunc(ctx, s.env.DB, func(tx pgx.Tx) error {
		event, err = s.placed.Write(ctx, tx, order.OrderID, order)
		return err
	})
	return event, err
}

// checkout reserves stock and then takes the money. Its state is the order.
func (s *orders) checkout(timeout time.Duration) *saga.Saga[OrderPlaced] {
	type (
		state   = OrderPlaced
		action  = saga.Action[state]
		replies = []saga.Reply[state]
	)
	return &saga.Saga[state]{
		Name: "checkout", Replies: []string{stockEvents, paymentEvents}, Finish: s.finish,
		Steps: []saga.Step[state]{{
			Name: "reserve", Timeout: timeout,
			Do: action{
				Command: func(o state) (outbox.Message, error) {
					return s.reserve.Message(o.OrderID, ReserveStock{o.OrderID, o.SKU, o.Quantity})
				},
				Replies: replies{saga.Success[state, StockReserved](nil), saga.Failure[state, StockRefused](nil)},
			},
			Undo: action{
				Command: func(o state) (outbox.Message, error) { return s.release.Message(o.OrderID, ReleaseStock{o.OrderID}) },
				Replies: replies{saga.Success[state, StockReleased](nil)},
			},
		}, {
			Name: "charge", Timeout: timeout,
			Do: action{
				Command: func(o state) (outbox.Message, error) {
					return s.charge.Message(o.OrderID, ChargePayment{o.OrderID, o.Customer, o.Cents})
				},
				Replies: replies{saga.Success[state, PaymentCharged](nil), saga.Failure[state, PaymentDeclined](nil)},
			},
			Undo: action{
				Command: func(o state) (outbox.Message, error) { return s.refund.Message(o.OrderID, RefundPayment{o.OrderID}) },
				Replies: replies{saga.Success[state, PaymentRefunded](nil)},
			},
		}},
	}
}

func (s *orders) finish(ctx context.Context, tx pgx.Tx, o OrderPlaced, outcome saga.Outcome) error {
	_, err := tx.Exec(ctx, `UPDATE orders SET status = CASE WHEN $2 THEN 'confirmed' ELSE 'cancelled' END WHERE id = $1`, o.OrderID, outcome.Completed)
	switch {
	case err != nil:
	case outcome.Completed:
		_, err = s.confirmed.Write(ctx, tx, o.OrderID, OrderConfirmed{o.OrderID})
	default:
		_, err = s.cancelled.Write(ctx, tx, o.OrderID, OrderCancelled{o.OrderID, outcome.Cause})
	}
	return err
}

func runOrders(ctx context.Context, env projector.Env, timeout time.Duration) error {
	s, err := newOrders(ctx, env)
	if err != nil {
		return err
	}
	checkout := s.checkout(timeout)
	accept := func(ctx context.Context, tx pgx.Tx, m *projector.Message) error {
		var order OrderPlaced
		if err := m.Decode(ctx, &order); err != nil {
			return err
		}
		if _, err := tx.Exec(ctx, `INSERT INTO orders VALUES ($1, 'placed')`, order.OrderID); err != nil {
			return err
		}
		return checkout.Start(ctx, tx, order.OrderID, order)
	}
	tasks, ctx := errgroup.WithContext(ctx)
	tasks.Go(func() error { return checkout.Run(ctx, env) })
	tasks.Go(func() error {
		return consume(ctx, env, "orders", []string{orderEvents}, map[string]handler{"OrderPlaced": accept})
	})
	return tasks.Wait()
}
