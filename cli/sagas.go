package cli

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/urfave/cli/v3"

	"github.com/viewfold/viewfold/projector"
	"github.com/viewfold/viewfold/saga"
)

func sagasCommand() *cli.Command {
	return &cli.Command{
		Name:  "sagas",
		Usage: "list the runs of sagas that have not ended, stuck ones first",
		Description: examples("projector sagas --stuck", "projector sagas --saga checkout --id 42 --ended --json",
			"projector sagas retry checkout 42"),
		Flags: append([]cli.Flag{
			&cli.StringFlag{Name: "saga", Local: true, Usage: "list only the saga of this `NAME`"},
			&cli.StringFlag{Name: "id", Local: true, Usage: "list only the run with this `ID`"},
			&cli.BoolFlag{Name: "stuck", Local: true, Usage: "list only the runs that need a person"},
			&cli.BoolFlag{Name: "ended", Local: true, Usage: "list the runs that have ended too"},
			&cli.DurationFlag{Name: "patience", Local: true, Value: saga.DefaultPatience, Usage: "`TIME` after which a step without a timeout counts as stuck"},
			&cli.Uint32Flag{Name: "limit", Local: true, Value: 100, Usage: "most runs to list; 0 lists all"},
			jsonFlag(),
		}, databaseFlags()...),
		Action: withDatabase(listSagas),
		Commands: []*cli.Command{
			nudgeSagaCommand("retry", "send a compensating run's undo again", saga.Retry),
			nudgeSagaCommand("abort", "compensate a run that is going forward", saga.Abort),
		},
	}
}

func listSagas(ctx context.Context, cmd *cli.Command, env projector.Env) error {
	filter := saga.Filter{
		Saga: cmd.String("saga"), ID: cmd.String("id"), Stuck: cmd.Bool("stuck"), Ended: cmd.Bool("ended"),
		Patience: cmd.Duration("patience"), Limit: int(cmd.Uint32("limit")),
	}
	runs, err := saga.List(ctx, env.DB, filter)
	if err != nil {
		return err
	}
	if len(runs) > 0 && len(runs) == filter.Limit {
		slog.Info("there may be more runs; raise --limit")
	}
	return report(cmd, runs, func(w io.Writer) {
		if len(runs) == 0 {
			fmt.Fprintln(w, "No run matches.")
			return
		}
		fmt.Fprintln(w, "SAGA\tID\tSTATUS\tSTEP\tFOR\tTURNED BACK BY\tSTUCK BECAUSE")
		for _, r := range runs {
			fmt.Fprintf(w, "%s\t%q\t%s\t%s\t%s\t%s\t%s\n", r.Saga, r.ID, r.Status, r.Step, time.Since(r.Since).Round(time.Second), r.Cause, r.Stuck)
		}
	})
}

func nudgeSagaCommand(name, usage string, nudge func(context.Context, *pgxpool.Pool, string, string) error) *cli.Command {
	return &cli.Command{
		Name: name, Usage: usage, ArgsUsage: "SAGA ID",
		Description: examples("projector sagas " + name + " checkout 42"),
		Before:      countArguments(2, 2),
		Action: withDatabase(func(ctx context.Context, cmd *cli.Command, env projector.Env) error {
			if err := nudge(ctx, env.DB, cmd.Args().Get(0), cmd.Args().Get(1)); err != nil {
				return err
			}
			slog.Info("the saga's orchestrator will take it from here")
			return nil
		}),
	}
}
