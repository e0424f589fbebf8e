package main

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/viewfold/viewfold/outbox"
	"github.com/viewfold/viewfold/projector"
)

const paymentTables = `
	CREATE TABLE accounts (customer text PRIMARY KEY, cents bigint NOT NULL);
	CREATE TABLE charges (order_id text PRIMARY KEY, customer text NOT NULL, cents bigint NOT NULL);
	INSERT INTO accounts VALUES ('ada', 1000000), ('bob', 1000)`

// payments obeys the saga's commands. It also invoices each shipped parcel, which no one tells it to do.
type payments struct {
	charged  *outbox.Type[PaymentCharged]
	declined *outbox.Type[PaymentDeclined]
	refunded *outbox.Type[PaymentRefunded]
	invoiced *outbox.Type[InvoiceIssued]
}

func runPayments(ctx context.Context, env projector.Env) error {
	s, r := &payments{}, env.Registry
	err := errors.Join(register(ctx, r, paymentEvents, &s.charged), register(ctx, r, paymentEvents, &s.declined),
		register(ctx, r, paymentEvents, &s.refunded), register(ctx, r, paymentEvents, &s.invoiced))
	if err != nil {
		return err
	}
	return consume(ctx, env, "payments", []string{paymentCommands, stockEvents},
		map[string]handler{"ChargePayment": s.charge, "RefundPayment": s.refund, "ParcelShipped": s.invoice})
}

func (s *payments) charge(ctx context.Context, tx pgx.Tx, m *projector.Message) error {
	var c ChargePayment
	if err := m.Decode(ctx, &c); err != nil {
		return err
	}
	paid, err := tx.Exec(ctx, `
		WITH paid AS (UPDATE accounts SET cents = cents - $3 WHERE customer = $2 AND cents >= $3 RETURNING customer)
		INSERT INTO charges SELECT $1, customer, $3 FROM paid`, c.OrderID, c.Customer, c.Cents)
	if err != nil {
		return err
	}
	if paid.RowsAffected() == 0 {
		return answer(ctx, tx, m, s.declined, PaymentDeclined{c.OrderID})
	}
	return answer(ctx, tx, m, s.charged, PaymentCharged{c.OrderID})
}

// refund succeeds when there is no charge too, since it is sent after a timeout.
func (s *payments) refund(ctx context.Context, tx pgx.Tx, m *projector.Message) error {
	order := string(m.Key)
	_, err := tx.Exec(ctx, `
		WITH returned AS (DELETE FROM charges WHERE order_id = $1 RETURNING customer, cents)
		UPDATE accounts SET cents = accounts.cents + returned.cents FROM returned WHERE accounts.customer = returned.customer`, order)
	if err != nil {
		return err
	}
	return answer(ctx, tx, m, s.refunded, PaymentRefunded{order})
}

func (s *payments) invoice(ctx context.Context, tx pgx.Tx, m *projector.Message) error {
	invoice := InvoiceIssued{OrderID: string(m.Key)}
	if err := tx.QueryRow(ctx, `SELECT cents FROM charges WHERE order_id = $1`, invoice.OrderID).Scan(&invoice.Cents); err != nil {
		return err
	}
	_, err := s.invoiced.Write(ctx, tx, invoice.OrderID, invoice)
	return err
}
