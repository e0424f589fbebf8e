package cli

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/viewfold/viewfold/projector"
	"github.com/viewfold/viewfold/views/versions"
)

func explainCommand(own definitions) *cli.Command {
	return &cli.Command{
		Name:  "explain",
		Usage: "print the tables, indexes and SQL that definitions make",
		Description: "It changes nothing. Any PostgreSQL database will do: it only tells the types of expressions.\n\n" +
			examples("projector explain --views shop.yaml"),
		Flags: append(databaseFlags(), viewsFlag(), jsonFlag()),
		Action: withDatabase(func(ctx context.Context, cmd *cli.Command, env projector.Env) error {
			projections, err := own.load(cmd)
			if err != nil {
				return err
			}
			all := make([]*versions.Explanation, len(projections))
			for i, p := range projections {
				if all[i], err = versions.Explain(ctx, env, p); err != nil {
					return err
				}
			}
			if cmd.Bool("json") {
				return report(cmd, all, nil)
			}
			// Not through report, which would line up a tab inside an SQL string.
			var script strings.Builder
			for _, x := range all {
				printExplanation(&script, x)
			}
			_, err = io.WriteString(cmd.Root().Writer, strings.TrimSuffix(script.String(), "\n"))
			return err
		}),
	}
}

func printExplanation(w io.Writer, x *versions.Explanation) {
	section := func(comment string, statements ...string) {
		fmt.Fprintf(w, "-- %s\n%s;\n\n", comment, strings.Join(statements, ";\n"))
	}
	section("Projection "+x.Projection+". Each version has its own schema; this is the first.", x.Schemas...)
	for _, t := range x.Tables {
		section("Table "+t.Name+", folded from "+strings.Join(t.Topics, " and "), t.Create...)
	}
	for _, v := range x.Views {
		section("View "+v.Name+": its storage, and its name for SQL users", v.Create...)
		section("After every commit, view "+v.Name+" holds the rows of this query", v.Select)
	}
}
