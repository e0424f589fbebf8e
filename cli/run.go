package cli

import (
	"context"

	"github.com/urfave/cli/v3"
	"golang.org/x/sync/errgroup"

	"github.com/viewfold/viewfold/cli/internal/monitor"
	"github.com/viewfold/viewfold/projector"
	"github.com/viewfold/viewfold/views/versions"
)

const acceptLostHistory = "accept-lost-history"

func lostHistoryFlag() cli.Flag {
	return &cli.BoolFlag{Name: acceptLostHistory, Usage: "go on even if retention or compaction has removed events"}
}

func runCommand(own definitions) *cli.Command {
	return &cli.Command{
		Name:  "run",
		Usage: "be a worker: build what is new, and keep the views fresh",
		Description: "Start as many workers as you like. A definition that the database has never seen is built\n" +
			"beside the live version, and replaces it once it has caught up.\n\n" +
			examples("projector run --views shop.yaml --listen 127.0.0.1:9090", "projector run --views shop.yaml --until-caught-up"),
		Flags: connectionFlags(viewsFlag(), lostHistoryFlag(),
			&cli.StringFlag{Name: "listen", Usage: "`HOST:PORT` for /healthz, /readyz, /metrics and the status page, which ask for no password"},
			&cli.BoolFlag{Name: "until-caught-up", Usage: "exit at the ends of the topics, and fail if a partition has stopped"}),
		Action: withEnv(func(ctx context.Context, cmd *cli.Command, env projector.Env) error {
			projections, err := own.load(cmd)
			if err != nil {
				return err
			}
			options := versions.RunOptions{UntilCaughtUp: cmd.Bool("until-caught-up"), AcceptLostHistory: cmd.Bool(acceptLostHistory)}
			return monitored(ctx, cmd.String("listen"), env, func(ctx context.Context) error {
				return versions.Run(ctx, env, projections, options)
			})
		}),
	}
}

// monitored serves health, metrics and the status page for as long as work runs, unless address is empty.
func monitored(ctx context.Context, address string, env projector.Env, work func(context.Context) error) error {
	if address == "" {
		return work(ctx)
	}
	listener, err := listen(ctx, address)
	if err != nil {
		return err
	}
	tasks, ctx := errgroup.WithContext(ctx)
	serving, stop := context.WithCancel(ctx)
	tasks.Go(func() error { return serve(serving, listener, monitor.New(env)) })
	tasks.Go(func() error {
		defer stop()
		return work(ctx)
	})
	return tasks.Wait()
}

func deployCommand(own definitions) *cli.Command {
	return &cli.Command{
		Name:  "deploy",
		Usage: "return to a definition that another has replaced",
		Description: "`run` deploys only definitions that are new to the database, so that an old worker that restarts\n" +
			"undoes nothing. This command deploys any definition. Workers build it.\n\n" +
			examples("projector deploy --views shop.yaml"),
		Flags: append(databaseFlags(), viewsFlag(), lostHistoryFlag()),
		Action: withDatabase(func(ctx context.Context, cmd *cli.Command, env projector.Env) error {
			projections, err := own.load(cmd)
			if err != nil {
				return err
			}
			return versions.Deploy(ctx, env, projections, cmd.Bool(acceptLostHistory))
		}),
	}
}
