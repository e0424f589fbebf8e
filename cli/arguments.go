package cli

import (
	"context"
	"log/slog"
	"strconv"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/viewfold/viewfold/projector"
	"github.com/viewfold/viewfold/views"
)

// withDatabase makes an action that needs neither Kafka nor the registry.
func withDatabase(action func(context.Context, *cli.Command, projector.Env) error) cli.ActionFunc {
	return func(ctx context.Context, cmd *cli.Command) error {
		db, err := openDatabase(ctx, cmd)
		if err != nil {
			return err
		}
		defer db.Close()
		return action(ctx, cmd, projector.Env{DB: db, Log: slog.Default()})
	}
}

// loadIfAny is load for commands that can do with the stored definitions.
func (own definitions) loadIfAny(cmd *cli.Command) ([]*views.Projection, error) {
	if len(own) == 0 && cmd.String("views") == "" {
		return nil, nil
	}
	return own.load(cmd)
}

// countArguments refuses fewer or more arguments than ArgsUsage shows.
func countArguments(least, most int) cli.BeforeFunc {
	return func(ctx context.Context, cmd *cli.Command) (context.Context, error) {
		if n := cmd.NArg(); n < least || n > most {
			return ctx, usagef(cmd, "expected `%s %s`", cmd.FullName(), cmd.ArgsUsage)
		}
		return ctx, nil
	}
}

const placeUsage = "TOPIC[:PARTITION[:OFFSET]]"

// place reads a command's second argument, which picks everything if it is absent.
func place(cmd *cli.Command) (which projector.Selection, err error) {
	parts := strings.Split(cmd.Args().Get(1), ":")
	which.Topic = parts[0]
	if len(parts) > 1 {
		var n uint64
		n, err = strconv.ParseUint(parts[1], 10, 31)
		which.Partition = new(int32(n))
	}
	if len(parts) > 2 && err == nil {
		var n uint64
		n, err = strconv.ParseUint(parts[2], 10, 63)
		which.Offset = new(int64(n))
	}
	if err != nil || len(parts) > 3 || len(parts) > 1 && which.Topic == "" {
		return which, usagef(cmd, "expected %s, such as orders:0:42, not %q", placeUsage, cmd.Args().Get(1))
	}
	return which, nil
}
