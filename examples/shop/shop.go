// Package shop is an example application: the definition that joins three services' events into
// orders and customers, the events' schemas, and seeded traffic.
package shop

import (
	"context"
	"embed"
	"strings"

	"github.com/viewfold/viewfold/internal/kafka"
	"github.com/viewfold/viewfold/schema"
	"github.com/viewfold/viewfold/views"
)

// The topics of the three services.
const (
	CustomersTopic = "crm.public.customers"
	ProductsTopic  = "catalog.products"
	OrdersTopic    = "orders.events"
)

var (
	//go:embed shop.yaml
	definition string
	// Query lists the latest orders.
	//
	//go:embed orders.graphql
	Query string
	// Schemas holds the events' Avro schemas, in the folder schemas.
	//
	//go:embed schemas
	Schemas embed.FS
)

// Topics lists the shop's topics. A prefix lets several shops share a cluster.
func Topics(prefix string) []string {
	return []string{prefix + CustomersTopic, prefix + ProductsTopic, prefix + OrdersTopic}
}

// Definition returns shop.yaml, with a prefix on the names of its topics.
func Definition(prefix string) string {
	text := definition
	for _, topic := range Topics("") {
		text = strings.ReplaceAll(text, topic, prefix+topic)
	}
	return text
}

// Projection returns [Definition], parsed.
func Projection(prefix string) (*views.Projection, error) {
	projections, err := views.Parse("shop.yaml", []byte(Definition(prefix)))
	if err != nil {
		return nil, err
	}
	return projections[0], nil
}

// CreateTopics creates those of the shop's topics that are missing.
func CreateTopics(ctx context.Context, client *kafka.Client, prefix string, partitions int) error {
	for _, topic := range Topics(prefix) {
		// A rebuild needs every event, so none may expire.
		if err := client.CreateTopic(ctx, topic, partitions, map[string]string{"retention.ms": "-1"}); err != nil {
			return err
		}
	}
	return nil
}

// writers encode each kind of event.
type writers struct {
	customerKey, customer, product          *schema.Writer
	placed, paid, shipped, refunded, erased *schema.Writer
}

func (w *writers) register(ctx context.Context, registry *schema.Registry, prefix string) error {
	const order = OrdersTopic + "-shop.orders.Order"
	for _, s := range []struct {
		writer        **schema.Writer
		subject, file string
	}{
		{&w.customerKey, CustomersTopic + "-key", "customer-key"},
		{&w.customer, CustomersTopic + "-value", "customer"},
		{&w.product, ProductsTopic + "-value", "product"},
		{&w.placed, order + "Placed", "order-placed"},
		{&w.paid, order + "Paid", "order-paid"},
		{&w.shipped, order + "Shipped", "order-shipped"},
		{&w.refunded, order + "Refunded", "order-refunded"},
		{&w.erased, order + "Erased", "order-erased"},
	} {
		text, err := Schemas.ReadFile("schemas/" + s.file + ".avsc")
		if err != nil {
			return err
		}
		if *s.writer, err = registry.Register(ctx, prefix+s.subject, string(text)); err != nil {
			return err
		}
	}
	return nil
}
