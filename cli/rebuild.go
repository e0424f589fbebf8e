package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strconv"

	"github.com/urfave/cli/v3"

	"github.com/viewfold/viewfold/projector"
	"github.com/viewfold/viewfold/views"
	"github.com/viewfold/viewfold/views/versions"
)

func rebuildCommand(own definitions) *cli.Command {
	return &cli.Command{
		Name: "rebuild", ArgsUsage: "NAME", Before: countArguments(1, 1),
		Usage: "replay a projection from offset zero beside the live version, then swap",
		Description: "NAME is a projection, or one of its views. Without --views, the stored definition is used.\n" +
			"A rebuild that was interrupted goes on when you run the command again, or when a worker runs.\n\n" +
			examples("projector rebuild orders --views shop.yaml", "projector rebuild shop --no-swap", "projector rebuild shop --cancel"),
		Flags: connectionFlags(viewsFlag(), lostHistoryFlag(), jsonFlag(),
			&cli.BoolFlag{Name: "no-swap", Usage: "leave the new version for inspection; the same command without this flag swaps"},
			&cli.BoolFlag{Name: "cancel", Usage: "give up the build that is under way, and remove what it made"}),
		Action: withEnv(func(ctx context.Context, cmd *cli.Command, env projector.Env) error {
			if cmd.Bool("cancel") {
				return versions.Cancel(ctx, env, cmd.Args().First())
			}
			return bringUp(ctx, cmd, env, own, versions.Rebuild)
		}),
	}
}

func rollbackCommand(own definitions) *cli.Command {
	return &cli.Command{
		Name: "rollback", ArgsUsage: "NAME", Before: countArguments(1, 1),
		Usage:       "catch the previous version up, and swap back to it",
		Description: "NAME is a projection, or one of its views.\n\n" + examples("projector rollback shop"),
		Flags:       connectionFlags(lostHistoryFlag(), jsonFlag()),
		Action: withEnv(func(ctx context.Context, cmd *cli.Command, env projector.Env) error {
			return bringUp(ctx, cmd, env, own, versions.Rollback)
		}),
	}
}

func removeCommand() *cli.Command {
	return &cli.Command{
		Name: "remove", ArgsUsage: "PROJECTION", Before: countArguments(1, 1),
		Usage:       "delete a projection with all its versions, rows, offsets and dead letters",
		Description: "Stop its workers first: one that starts builds it again.\n\n" + examples("projector remove shop --yes"),
		Flags:       connectionFlags(&cli.BoolFlag{Name: "yes", Usage: "confirm; what the topics no longer hold cannot be built again"}),
		Action: withEnv(func(ctx context.Context, cmd *cli.Command, env projector.Env) error {
			if !cmd.Bool("yes") {
				return usagef(cmd, "this deletes every row of %s; confirm with --yes", cmd.Args().First())
			}
			return versions.Remove(ctx, env, cmd.Args().First())
		}),
	}
}

type versionChange func(context.Context, projector.Env, string, []*views.Projection, versions.RebuildOptions) (*versions.Outcome, error)

func bringUp(ctx context.Context, cmd *cli.Command, env projector.Env, own definitions, change versionChange) error {
	projections, err := own.loadIfAny(cmd)
	if err != nil {
		return err
	}
	meter := newMeter()
	outcome, err := change(ctx, env, cmd.Args().First(), projections, versions.RebuildOptions{
		AcceptLostHistory: cmd.Bool(acceptLostHistory), NoSwap: cmd.Bool("no-swap"), Progress: meter.show,
	})
	meter.clear()
	if outcome == nil {
		if ctx.Err() != nil {
			slog.Info("the build is kept: run the command again to go on, or `projector rebuild --cancel " + cmd.Args().First() + "` to remove it")
		}
		return err
	}
	return errors.Join(report(cmd, outcome, func(w io.Writer) { printOutcome(w, outcome) }), err)
}

func printOutcome(w io.Writer, o *versions.Outcome) {
	if o.Live {
		fmt.Fprintf(w, "Version %d of %s is live.\n", o.Version, o.Projection)
	} else {
		fmt.Fprintf(w, "Version %d of %s has caught up. To swap, run the same command without --no-swap.\n", o.Version, o.Projection)
	}
	count := func(n *int64) string {
		if n == nil {
			return "-"
		}
		return strconv.FormatInt(*n, 10)
	}
	fmt.Fprintln(w, "VIEW\tROWS BEFORE\tROWS NOW\tCHANGE\tTABLE")
	for _, s := range o.Views {
		change := "-"
		if s.Before != nil && s.After != nil {
			change = fmt.Sprintf("%+d", *s.After-*s.Before)
		}
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\n", s.View, count(s.Before), count(s.After), change, s.Table)
	}
}
