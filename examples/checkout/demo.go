package main

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"net/http/httptest"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/viewfold/viewfold/internal/embedded"
	"github.com/viewfold/viewfold/internal/relay"
	"github.com/viewfold/viewfold/internal/retry"
	"github.com/viewfold/viewfold/migrations"
	"github.com/viewfold/viewfold/projector"
	"github.com/viewfold/viewfold/query"
	"github.com/viewfold/viewfold/views"
	"github.com/viewfold/viewfold/views/versions"
)

//go:embed tracking.yaml
var trackingYAML []byte

const demoLimit, glance = 2 * time.Minute, 20 * time.Millisecond

// demo stands in for a deployment: the servers, `projector relay` beside each service,
// `projector run` and `query-api`. It is the only file here that uses internal packages.
func demo(ctx context.Context, out io.Writer) error {
	postgres, err := embedded.StartPostgres(ctx, embedded.PostgresConfig{})
	if err != nil {
		return err
	}
	defer postgres.Close()
	broker, err := embedded.StartKafka("")
	if err != nil {
		return err
	}
	defer broker.Close()
	registry, err := embedded.StartRegistry("")
	if err != nil {
		return err
	}
	defer registry.Close()

	envs := map[string]projector.Env{}
	for _, name := range []string{"postgres", "orders", "stock", "payments"} {
		if envs[name], err = connect(ctx, postgres.URL(name), broker.ListenAddrs()[0], registry.URL); err != nil {
			return err
		}
		defer envs[name].Close()
	}
	if err := install(ctx, envs); err != nil {
		return err
	}
	tracking, err := views.Parse("tracking.yaml", trackingYAML)
	if err != nil {
		return err
	}

	ctx, stop := context.WithTimeout(ctx, demoLimit)
	defer stop()
	tasks, ctx := errgroup.WithContext(ctx)
	for name, s := range services {
		env := envs[name]
		tasks.Go(func() error { return s.run(ctx, env) })
		tasks.Go(func() error { return (&relay.Relay{DB: env.DB, Kafka: env.Kafka, Log: env.Log}).Run(ctx) })
	}
	tasks.Go(func() error { return versions.Run(ctx, envs["postgres"], tracking, versions.RunOptions{}) })
	tasks.Go(func() error { return cmp.Or(shop(ctx, envs["orders"], postgres.URL("postgres"), out), errDone) })
	if err := tasks.Wait(); !errors.Is(err, errDone) {
		return err
	}
	return nil
}

var errDone = errors.New("the demo is over")

// install creates the topics, and each service's database. The views live in the database postgres.
func install(ctx context.Context, envs map[string]projector.Env) error {
	admin := envs["postgres"]
	for _, topic := range topics {
		if err := admin.Kafka.CreateTopic(ctx, topic, 3, nil); err != nil {
			return err
		}
	}
	for name, s := range services {
		if _, err := admin.DB.Exec(ctx, "CREATE DATABASE "+pgx.Identifier{name}.Sanitize()); err != nil {
			return err
		}
		if _, err := envs[name].DB.Exec(ctx, s.tables); err != nil {
			return err
		}
		if err := migrations.Apply(ctx, envs[name].DB); err != nil {
			return err
		}
	}
	return migrations.Apply(ctx, admin.DB)
}

// shop places three orders, and follows each to its end.
func shop(ctx context.Context, env projector.Env, viewsURL string, out io.Writer) error {
	service, err := newOrders(ctx, env)
	if err != nil {
		return err
	}
	api, err := query.New(ctx, query.Config{DatabaseURL: viewsURL})
	if err != nil {
		return err
	}
	defer api.Close()
	server := httptest.NewServer(api)
	defer server.Close()
	for len(api.Views()) == 0 {
		if !retry.Sleep(ctx, glance) {
			return ctx.Err()
		}
	}
	for _, order := range []OrderPlaced{{"1", "ada", "tea", 2, 900}, {"2", "bob", "pot", 1, 4500}, {"3", "ada", "pot", 11, 49500}} {
		event, err := service.place(ctx, order)
		if err != nil {
			return err
		}
		seen, err := track(ctx, server.URL, order.OrderID, event)
		for err == nil && !seen.settled() && retry.Sleep(ctx, glance) {
			seen, err = track(ctx, server.URL, order.OrderID, event)
		}
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		fmt.Fprintf(out, "%s orders %d %s: %s\n", order.Customer, order.Quantity, order.SKU, seen)
	}
	return nil
}
