// Command traffic plays the shop's three services against the servers that KAFKA_BROKERS and
// SCHEMA_REGISTRY_URL name, until it is stopped.
package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/viewfold/viewfold/examples/shop"
	"github.com/viewfold/viewfold/internal/kafka"
	"github.com/viewfold/viewfold/schema"
)

func main() {
	rate := flag.Int("rate", 20, "events a second")
	flag.Parse()
	if err := run(*rate); err != nil {
		log.Fatal(err)
	}
}

func run(rate int) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	brokers, registryURL := os.Getenv("KAFKA_BROKERS"), os.Getenv("SCHEMA_REGISTRY_URL")
	if brokers == "" || registryURL == "" {
		return errors.New("set KAFKA_BROKERS and SCHEMA_REGISTRY_URL")
	}
	client, err := kafka.New(kafka.Config{Brokers: strings.Split(brokers, ",")})
	if err != nil {
		return err
	}
	defer client.Close()
	registry, err := schema.NewRegistry(schema.Config{URL: registryURL})
	if err != nil {
		return err
	}
	traffic, err := shop.Open(ctx, client, registry)
	if err != nil {
		return err
	}
	return traffic.Stream(ctx, client, rate)
}
