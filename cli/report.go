package cli

import (
	"encoding/json"
	"io"
	"text/tabwriter"

	"github.com/urfave/cli/v3"
)

func jsonFlag() cli.Flag {
	return &cli.BoolFlag{Name: "json", Usage: "print the report as JSON"}
}

// report prints a command's result to standard output: value under --json, and else what text
// writes, with tab-separated cells lined up.
func report(cmd *cli.Command, value any, text func(w io.Writer)) error {
	out := cmd.Root().Writer
	if cmd.Bool("json") {
		encoder := json.NewEncoder(out)
		encoder.SetEscapeHTML(false)
		encoder.SetIndent("", "  ")
		return encoder.Encode(value)
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	text(table)
	return table.Flush()
}
