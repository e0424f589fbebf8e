package cli

import (
	"context"
	"log/slog"

	"github.com/urfave/cli/v3"

	"github.com/viewfold/viewfold/migrations"
)

func migrateCommand() *cli.Command {
	return &cli.Command{
		Name:  "migrate",
		Usage: "create or upgrade the bookkeeping schema, viewfold",
		Description: "`run` does this by itself. Use this command for a database that holds only an outbox, or to\n" +
			"migrate in a step of its own.\n\n" +
			examples("projector migrate --database-url postgres://localhost/orders"),
		Flags: databaseFlags(),
		Action: func(ctx context.Context, cmd *cli.Command) error {
			db, err := openDatabase(ctx, cmd)
			if err != nil {
				return err
			}
			defer db.Close()
			if err := migrations.Apply(ctx, db); err != nil {
				return err
			}
			slog.Info("the schema viewfold is up to date")
			return nil
		},
	}
}
