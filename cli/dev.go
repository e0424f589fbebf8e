package cli

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v3"
	"golang.org/x/sync/errgroup"

	"github.com/viewfold/viewfold/cli/internal/monitor"
	"github.com/viewfold/viewfold/examples/shop"
	"github.com/viewfold/viewfold/internal/catalog"
	"github.com/viewfold/viewfold/internal/relay"
	"github.com/viewfold/viewfold/internal/retry"
	"github.com/viewfold/viewfold/projector"
	"github.com/viewfold/viewfold/query"
	"github.com/viewfold/viewfold/views"
)

// firstBuildWait is how long the addresses are held back, so that the query beside them works.
const firstBuildWait = 10 * time.Second

func devCommand(own definitions) *cli.Command {
	connections := connectionFlags()
	for _, flag := range connections {
		// A shell that is set up for production must not send a trial there.
		*sourcesOf(flag) = variable("dev-" + flag.Names()[0])
	}
	return &cli.Command{
		Name:  "dev",
		Usage: "try definitions, with no set-up: servers, worker and GraphQL in one",
		Description: "It starts PostgreSQL, a Kafka broker and a schema registry, unless a flag names your own, and\n" +
			"applies your definitions whenever you save them. Without any, it runs a shop with live traffic.\n\n" +
			examples("projector dev", "projector dev --views library.yaml --data .viewfold"),
		Flags: slices.Concat([]cli.Flag{
			viewsFlag(), lostHistoryFlag(),
			&cli.StringFlag{Name: "data", TakesFile: true, Usage: "keep events, schemas and views in the folder `DIR`; by default they go at the end"},
			&cli.Uint16Flag{Name: "rate", Value: 20, Usage: "the shop's `EVENTS` a second"},
		}, queryFlags(), connections),
		Action: func(ctx context.Context, cmd *cli.Command) error {
			d := &dev{cmd: cmd, own: own, demo: len(own) == 0 && cmd.String("views") == ""}
			if err := d.start(ctx); ctx.Err() == nil {
				return err
			}
			return nil
		},
	}
}

// dev is a run of `projector dev`.
type dev struct {
	cmd *cli.Command
	own definitions
	// demo is set where the shop stands in for the user's definitions.
	demo bool
	// embedded holds the address flags of the servers that this process runs.
	embedded []string

	projections []*views.Projection
	api         query.Config
	guard       func(http.Handler) http.Handler
	listener    net.Listener
}

// start finds the mistakes that it can before it spends time on the servers.
func (d *dev) start(ctx context.Context) (err error) {
	if d.demo {
		if d.cmd.String(kafkaBrokers) != "" || d.cmd.String(registryURL) != "" {
			return usagef(d.cmd, "the shop's traffic goes only to the embedded broker and registry; with your own, give --views")
		}
		p, err := shop.Projection("")
		if err != nil {
			return err
		}
		d.own = definitions{p}
	}
	if d.projections, err = d.own.load(d.cmd); err != nil {
		return err
	}
	if d.api, err = queryConfig(d.cmd); err != nil {
		return err
	}
	if d.guard, err = queryGuard(d.cmd, d.api); err != nil {
		return err
	}
	if d.listener, err = listen(ctx, d.cmd.String("listen")); err != nil {
		return err
	}
	defer d.listener.Close()
	stop, err := d.startServers(ctx)
	defer stop()
	if err != nil {
		return err
	}
	return withEnv(d.run)(ctx, d.cmd)
}

func (d *dev) run(ctx context.Context, cmd *cli.Command, env projector.Env) (err error) {
	var traffic *shop.Traffic
	if d.demo {
		if traffic, err = shop.Open(ctx, env.Kafka, env.Registry); err != nil {
			return err
		}
	}
	if err := d.deploy(ctx, env, d.projections); err != nil {
		return err
	}
	tasks, ctx := errgroup.WithContext(ctx)
	d.api.DatabaseURL, d.api.GraphiQL = cmd.String(databaseURL), true
	api, err := query.New(ctx, d.api)
	if err != nil {
		return err
	}
	defer api.Close()
	routes := http.NewServeMux()
	routes.Handle("/graphql", api)
	routes.Handle("/", monitor.New(env))

	tasks.Go(func() error { return serve(ctx, d.listener, d.guard(routes)) })
	tasks.Go(func() error { return d.work(ctx, env) })
	if d.demo {
		tasks.Go(func() error { return traffic.Stream(ctx, env.Kafka, int(cmd.Uint16("rate"))) })
	}
	// A relay between a server of the user's and an embedded one would lose real events, or send trial ones.
	if d.embeds(databaseURL) && d.embeds(kafkaBrokers) {
		tasks.Go(func() error { return (&relay.Relay{DB: env.DB, Kafka: env.Kafka, Log: env.Log}).Run(ctx) })
	}
	for start := time.Now(); retry.Sleep(ctx, 20*time.Millisecond); {
		if len(api.Views()) > 0 || time.Since(start) > firstBuildWait {
			d.welcome(cmd.Root().Writer)
			break
		}
	}
	return tasks.Wait()
}

func (d *dev) welcome(out io.Writer) {
	address, sample := "http://"+d.listener.Addr().String(), sampleQuery(d.projections[0].Views[0])
	if d.demo {
		sample = strings.Join(strings.Fields(shop.Query), " ")
	}
	text := fmt.Sprintf("\nViewfold is running. Ctrl-C stops it.\n\n  GraphQL  %s/graphql\n  Status   %[1]s/\n\n"+
		"Try a query:\n\n  curl %[1]s/graphql -H 'Content-Type: application/json' \\\n    -d '{\"query\": \"%s\"}'\n\n", address, sample)
	if len(d.embedded) > 0 {
		text += "For `projector produce`, the other commands and psql, in another terminal:\n\n"
		for _, flag := range d.embedded {
			text += fmt.Sprintf("  export %s='%s'\n", addressVariables[flag], d.cmd.String(flag))
		}
	}
	fmt.Fprintln(out, text)
}

func sampleQuery(view views.View) string {
	var fields []string
	for _, f := range slices.Concat(view.GroupBy, view.Fields) {
		if name := catalog.Camel(f.Name); len(f.Fields) == 0 && !f.Hidden {
			fields = append(fields, name)
		}
	}
	if len(fields) == 0 {
		fields = []string{"__typename"}
	}
	return fmt.Sprintf("{ %s(first: 3) { nodes { %s } } }", catalog.Camel(view.Name), strings.Join(fields, " "))
}
