// Command checkout runs an order, a stock and a payment service, each with its own database and outbox.
//
// With no argument it starts the servers too, places three orders and prints what becomes of them.
// With a service's name it runs that one, on DATABASE_URL, KAFKA_BROKERS and SCHEMA_REGISTRY_URL.
package main

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/viewfold/viewfold/projector"
	"github.com/viewfold/viewfold/schema"
)

var timeout = flag.Duration("timeout", time.Minute, "how long a step of the saga waits for its reply")

// A service has its own tables, in its own database.
type service struct {
	tables string
	run    func(context.Context, projector.Env) error
}

var services = map[string]service{
	"orders":   {orderTables, func(ctx context.Context, env projector.Env) error { return runOrders(ctx, env, *timeout) }},
	"stock":    {stockTables, runStock},
	"payments": {paymentTables, runPayments},
}

func main() {
	flag.Parse()
	slog.SetLogLoggerLevel(slog.LevelWarn)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, strings.Join(flag.Args(), " "))
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "checkout:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, name string) error {
	if name == "" {
		return demo(ctx, os.Stdout)
	}
	s, ok := services[name]
	if !ok {
		return fmt.Errorf("the service %q is not orders, stock or payments", name)
	}
	env, err := connect(ctx, os.Getenv("DATABASE_URL"), os.Getenv("KAFKA_BROKERS"), os.Getenv("SCHEMA_REGISTRY_URL"))
	if err != nil {
		return err
	}
	defer env.Close()
	return s.run(ctx, env)
}

func connect(ctx context.Context, database, brokers, registry string) (projector.Env, error) {
	return projector.Connect(ctx, projector.Config{
		DatabaseURL: database, Kafka: projector.KafkaConfig{Brokers: strings.Split(brokers, ",")}, Registry: schema.Config{URL: registry},
	})
}
