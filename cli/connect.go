package cli

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/urfave/cli/v3"

	"github.com/viewfold/viewfold/internal/kafka"
	"github.com/viewfold/viewfold/internal/postgres"
	"github.com/viewfold/viewfold/projector"
	"github.com/viewfold/viewfold/schema"
)

// The flags that say where the three servers are.
const (
	databaseURL  = "database-url"
	kafkaBrokers = "kafka-brokers"
	registryURL  = "registry-url"
)

// addressVariables gives those flags the names that other programs use too.
var addressVariables = map[string]string{databaseURL: "DATABASE_URL", kafkaBrokers: "KAFKA_BROKERS", registryURL: "SCHEMA_REGISTRY_URL"}

func addressFlag(category, name, usage string) cli.Flag {
	return &cli.StringFlag{Category: category, Name: name, Usage: usage, Sources: cli.EnvVars(addressVariables[name])}
}

// serverAddress returns the value of an address flag, which must be set.
func serverAddress(cmd *cli.Command, flag string) (string, error) {
	value := strings.TrimSpace(cmd.String(flag))
	if value == "" {
		return "", usagef(cmd, "set %s or --%s", addressVariables[flag], flag)
	}
	return value, nil
}

func databaseFlags() []cli.Flag {
	return []cli.Flag{addressFlag("PostgreSQL", databaseURL, "`URL`, such as postgres://user:password@host/database")}
}

func kafkaFlags() []cli.Flag {
	const category = "Kafka"
	return append([]cli.Flag{
		addressFlag(category, kafkaBrokers, "`HOST:PORT` of one or more brokers, with commas between them"),
		&cli.StringFlag{Category: category, Name: "kafka-sasl", Usage: "SASL `MECHANISM`: PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512"},
		&cli.StringFlag{Category: category, Name: "kafka-username", Usage: "SASL user `NAME`"},
		&cli.StringFlag{Category: category, Name: "kafka-password", Usage: "SASL `PASSWORD`; prefer the variable"},
		&cli.BoolFlag{Category: category, Name: "kafka-tls", Usage: "use TLS; a CA or a certificate turns it on too"},
	}, tlsFlags(category, "kafka")...)
}

func registryFlags() []cli.Flag {
	const category = "Schema registry"
	return append([]cli.Flag{
		addressFlag(category, registryURL, "`URL` of the registry, or several with commas between them"),
		&cli.StringFlag{Category: category, Name: "registry-username", Usage: "user `NAME` for basic authentication"},
		&cli.StringFlag{Category: category, Name: "registry-password", Usage: "`PASSWORD` for basic authentication; prefer the variable"},
		&cli.StringFlag{Category: category, Name: "registry-token", Usage: "bearer `TOKEN`; prefer the variable"},
	}, tlsFlags(category, "registry")...)
}

// connectionFlags returns a command's own flags, and those that withEnv reads.
func connectionFlags(own ...cli.Flag) []cli.Flag {
	return slices.Concat(own, databaseFlags(), kafkaFlags(), registryFlags())
}

// withEnv makes an action that has all three connections. Nothing is migrated.
func withEnv(action func(context.Context, *cli.Command, projector.Env) error) cli.ActionFunc {
	return func(ctx context.Context, cmd *cli.Command) (err error) {
		env := projector.Env{Log: slog.Default()}
		if env.DB, err = openDatabase(ctx, cmd); err != nil {
			return err
		}
		defer env.DB.Close()
		if env.Kafka, err = openKafka(cmd); err != nil {
			return err
		}
		defer env.Kafka.Close()
		// An action waits out an outage, but no wait mends wrong TLS or SASL settings.
		if err := env.Kafka.Check(ctx); errors.Is(err, kafka.ErrHandshake) {
			return err
		}
		if env.Registry, err = openRegistry(cmd, env.DB); err != nil {
			return err
		}
		return action(ctx, cmd, env)
	}
}

func openDatabase(ctx context.Context, cmd *cli.Command) (*pgxpool.Pool, error) {
	url, err := serverAddress(cmd, databaseURL)
	if err != nil {
		return nil, err
	}
	return postgres.Open(ctx, url)
}

func openKafka(cmd *cli.Command) (*kafka.Client, error) {
	brokers, err := serverAddress(cmd, kafkaBrokers)
	if err != nil {
		return nil, err
	}
	config := kafka.Config{
		Brokers:   strings.Split(brokers, ","),
		Mechanism: cmd.String("kafka-sasl"), Username: cmd.String("kafka-username"), Password: cmd.String("kafka-password"),
	}
	if config.TLS, err = tlsConfig(cmd, "kafka"); err != nil {
		return nil, err
	}
	if config.TLS == nil && cmd.Bool("kafka-tls") {
		config.TLS = &tls.Config{}
	}
	return kafka.New(config)
}

// openRegistry keeps the schemas that it reads in db, unless that is nil.
func openRegistry(cmd *cli.Command, db *pgxpool.Pool) (*schema.Registry, error) {
	url, err := serverAddress(cmd, registryURL)
	if err != nil {
		return nil, err
	}
	config := schema.Config{
		URL: url, DB: db,
		Username: cmd.String("registry-username"), Password: cmd.String("registry-password"), Token: cmd.String("registry-token"),
	}
	if config.TLS, err = tlsConfig(cmd, "registry"); err != nil {
		return nil, err
	}
	return schema.NewRegistry(config)
}

func tlsFlags(category, server string) []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Category: category, Name: server + "-ca", TakesFile: true, Usage: "PEM `FILE` of the authorities to trust, in place of the system's"},
		&cli.StringFlag{Category: category, Name: server + "-cert", TakesFile: true, Usage: "PEM `FILE` of a client certificate, for mutual TLS"},
		&cli.StringFlag{Category: category, Name: server + "-key", TakesFile: true, Usage: "PEM `FILE` of that certificate's key"},
	}
}

// tlsConfig returns nil if none of tlsFlags is set.
func tlsConfig(cmd *cli.Command, server string) (*tls.Config, error) {
	ca, cert, key := cmd.String(server+"-ca"), cmd.String(server+"-cert"), cmd.String(server+"-key")
	if ca == "" && cert == "" && key == "" {
		return nil, nil
	}
	if (cert == "") != (key == "") {
		return nil, usagef(cmd, "--%s-cert and --%[1]s-key go together", server)
	}
	config := &tls.Config{}
	if ca != "" {
		pem, err := os.ReadFile(ca)
		if err != nil {
			return nil, fmt.Errorf("--%s-ca: %w", server, err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("--%s-ca: %s holds no PEM certificate", server, ca)
		}
	}
	if cert != "" {
		pair, err := tls.LoadX509KeyPair(cert, key)
		if err != nil {
			return nil, fmt.Errorf("--%s-cert and --%[1]s-key: %w", server, err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}
