package main

import (
	"context"
	"embed"
	"reflect"

	"github.com/jackc/pgx/v5"

	"github.com/viewfold/viewfold/outbox"
	"github.com/viewfold/viewfold/projector"
	"github.com/viewfold/viewfold/saga"
	"github.com/viewfold/viewfold/schema"
)

// Every record's key is its order's id.
const (
	orderEvents     = "orders.events"
	stockEvents     = "stock.events"
	paymentEvents   = "payments.events"
	stockCommands   = "stock.commands"
	paymentCommands = "payments.commands"
)

var topics = []string{orderEvents, stockEvents, paymentEvents, stockCommands, paymentCommands}

// The order service's events.
type (
	OrderPlaced struct {
		OrderID, Customer, SKU string
		Quantity               int32
		Cents                  int64
	}
	OrderConfirmed struct{ OrderID string }
	OrderCancelled struct{ OrderID, Reason string }
)

// The stock service's commands and events.
type (
	ReserveStock struct {
		OrderID, SKU string
		Quantity     int32
	}
	ReleaseStock  struct{ OrderID string }
	StockReserved struct{ OrderID string }
	StockRefused  struct{ OrderID string }
	StockReleased struct{ OrderID string }
	ParcelShipped struct{ OrderID, Tracking string }
)

// The payment service's commands and events.
type (
	ChargePayment struct {
		OrderID, Customer string
		Cents             int64
	}
	RefundPayment   struct{ OrderID string }
	PaymentCharged  struct{ OrderID string }
	PaymentDeclined struct{ OrderID string }
	PaymentRefunded struct{ OrderID string }
	InvoiceIssued   struct {
		OrderID string
		Cents   int64
	}
)

//go:embed schemas
var schemas embed.FS

// register sets t to the writer of schemas/NAME.avsc, where NAME is that of T.
func register[T any](ctx context.Context, registry *schema.Registry, topic string, t **outbox.Type[T]) error {
	text, err := schemas.ReadFile("schemas/" + reflect.TypeFor[T]().Name() + ".avsc")
	if err == nil {
		*t, err = outbox.Register[T](ctx, registry, outbox.Config{Topic: topic, Schema: string(text)})
	}
	return err
}

// answer writes the reply to a saga's command.
func answer[T any](ctx context.Context, tx pgx.Tx, command *projector.Message, t *outbox.Type[T], reply T) error {
	m, err := t.Message(string(command.Key), reply)
	if err == nil {
		_, err = outbox.Write(ctx, tx, saga.Answer(command, m))
	}
	return err
}

// A handler is a service's code for one type of event.
type handler func(context.Context, pgx.Tx, *projector.Message) error

// consume runs a service's handlers, each event once: a relay may send one twice, with the same id.
func consume(ctx context.Context, env projector.Env, name string, topics []string, handlers map[string]handler) error {
	consumer := projector.Idempotent{Name: name, Handle: func(ctx context.Context, tx pgx.Tx, events []*projector.Message) error {
		for _, m := range events {
			if handle := handlers[m.Type]; handle != nil {
				if err := handle(ctx, tx, m); err != nil {
					return err
				}
			}
		}
		return nil
	}}
	for _, topic := range topics {
		consumer.Topics = append(consumer.Topics, projector.Subscription{Topic: topic, EventID: "$header.id"})
	}
	return consumer.Run(ctx, env)
}
