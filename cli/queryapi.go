package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/viewfold/viewfold/query"
)

// QueryAPI runs the `query-api` program on the process's arguments, and exits.
func QueryAPI() {
	execute(&cli.Command{
		Usage: "serve the live views over GraphQL",
		Description: "It serves /graphql, /healthz, /readyz and /metrics, reads the views' shapes from the database,\n" +
			"and follows rebuilds with no restart.\n\n" +
			examples(
				"query-api --database-url postgres://localhost/shop --graphiql",
				"query-api --listen :8080 --api-keys keys.yaml",
				"query-api schema > schema.graphql"),
		Flags: slices.Concat(databaseFlags(), queryFlags(), limitFlags(), []cli.Flag{
			&cli.BoolFlag{Name: "graphiql", Local: true, Usage: "show GraphiQL to browsers that open /graphql"},
		}),
		Commands: []*cli.Command{sdlCommand()},
		Action:   runQueryAPI,
	})
}

func runQueryAPI(ctx context.Context, cmd *cli.Command) error {
	database, err := serverAddress(cmd, databaseURL)
	if err != nil {
		return err
	}
	config, err := queryConfig(cmd)
	if err != nil {
		return err
	}
	config.DatabaseURL, config.GraphiQL, config.Limits = database, cmd.Bool("graphiql"), queryLimits(cmd)
	guard, err := queryGuard(cmd, config)
	if err != nil {
		return err
	}
	api, err := query.New(ctx, config)
	if err != nil {
		return err
	}
	defer api.Close()
	listener, err := listen(ctx, cmd.String("listen"))
	if err != nil {
		return err
	}
	return serve(ctx, listener, guard(api))
}

// queryGuard keeps an API with no authentication to this machine, unless --public is set. It
// refuses a --listen that others can reach, and gives a wrapper for the handler. That refuses other
// host names, since any web page can point a name of its own at 127.0.0.1.
func queryGuard(cmd *cli.Command, config query.Config) (func(http.Handler) http.Handler, error) {
	host, _, err := net.SplitHostPort(cmd.String("listen"))
	switch {
	case err != nil:
		return nil, usagef(cmd, "--listen must be HOST:PORT, such as 127.0.0.1:8080: %w", err)
	case config.Auth.Enabled() && cmd.Bool("public"):
		return nil, usagef(cmd, "--public means no authentication; to open single views to all, give them `access: public`")
	case config.Auth.Enabled(), cmd.Bool("public"):
		return func(next http.Handler) http.Handler { return next }, nil
	case !isLoopbackHost(host):
		return nil, usagef(cmd, "other machines can reach %s: set --jwks-url, --jwt-secret or --api-keys, or pass --public to let anyone read", cmd.String("listen"))
	}
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if !isLoopbackHost((&url.URL{Host: r.Host}).Hostname()) {
				http.Error(w, "with no authentication this server answers only as localhost; behind a proxy, pass --public", http.StatusForbidden)
				return
			}
			next.ServeHTTP(w, r)
		})
	}, nil
}

func isLoopbackHost(host string) bool {
	address, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && address.IsLoopback()
}

func sdlCommand() *cli.Command {
	return &cli.Command{
		Name:        "schema",
		Usage:       "print the GraphQL schema of the live views",
		Description: examples("query-api schema > schema.graphql", "query-api schema --subgraph"),
		Flags:       []cli.Flag{&cli.BoolFlag{Name: "subgraph", Usage: "print it as an Apollo Federation subgraph"}},
		Action: func(ctx context.Context, cmd *cli.Command) error {
			database, err := serverAddress(cmd, databaseURL)
			if err != nil {
				return err
			}
			api, err := query.New(ctx, query.Config{DatabaseURL: database, Logger: slog.Default()})
			if err != nil {
				return err
			}
			defer api.Close()
			if len(api.Views()) == 0 {
				return errors.New("no view is live in this database; `projector run` builds them")
			}
			_, err = fmt.Fprint(cmd.Root().Writer, api.SDL(cmd.Bool("subgraph")))
			return err
		},
	}
}
