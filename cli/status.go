package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode"

	"github.com/urfave/cli/v3"

	"github.com/viewfold/viewfold/projector"
	"github.com/viewfold/viewfold/views/versions"
)

func statusCommand() *cli.Command {
	return &cli.Command{
		Name: "status", ArgsUsage: "[NAME]", Before: countArguments(0, 1),
		Usage: "show versions, lag, errors and dead letters",
		Description: "The command fails if a partition has stopped or a build is blocked.\n\n" +
			examples("projector status", "projector status shop --json"),
		Flags: connectionFlags(jsonFlag()),
		Action: withDatabase(func(ctx context.Context, cmd *cli.Command, env projector.Env) (err error) {
			if env.Kafka, err = openKafka(cmd); err != nil {
				return err
			}
			defer env.Kafka.Close()
			all, err := versions.Statuses(ctx, env, cmd.Args().First())
			if err != nil {
				return err
			}
			if err := report(cmd, all, func(w io.Writer) { printStatuses(w, all) }); err != nil {
				return err
			}
			if i := slices.IndexFunc(all, func(s versions.Status) bool { return !s.Healthy() }); i >= 0 {
				return fmt.Errorf("%s needs attention", all[i].Name)
			}
			return nil
		}),
	}
}

func printStatuses(w io.Writer, all []versions.Status) {
	if len(all) == 0 {
		fmt.Fprintln(w, "This database holds no projection yet. Start with `projector run`.")
	}
	for _, s := range all {
		title := s.Name
		if s.Version > 0 {
			title = fmt.Sprintf("%s, version %d", s.Name, s.Version)
		}
		fmt.Fprintf(w, "%s: %s, %s; %d dead letters; group %s\n", title, s.Role, s.State, s.DeadLetters, s.Group)
		if s.State == projector.Paused {
			continue
		}
		problems := []string{s.Error}
		if s.LagError != "" {
			problems = append(problems, "the lag is not known: "+s.LagError)
		}
		fmt.Fprintln(w, "  TOPIC\tPARTITION\tOFFSET\tEND\tLAG\tSECONDS\t")
		for _, l := range s.Partitions {
			var note string
			if problems = append(problems, l.Error); l.Error != "" {
				note = "stopped"
			}
			if s.LagError != "" {
				fmt.Fprintf(w, "  %s\t%d\t%d\t?\t?\t?\t%s\n", l.Topic, l.Partition, l.Offset, note)
			} else {
				fmt.Fprintf(w, "  %s\t%d\t%d\t%d\t%d\t%.1f\t%s\n", l.Topic, l.Partition, l.Offset, l.End, l.Events, l.Seconds, note)
			}
		}
		for _, problem := range problems {
			if problem != "" {
				fmt.Fprintln(w, "  ! "+printable(problem))
			}
		}
	}
}

func verifyCommand() *cli.Command {
	return &cli.Command{
		Name: "verify", ArgsUsage: "NAME", Before: countArguments(1, 1),
		Usage: "compare each live view with its SELECT",
		Description: "NAME is a projection, or one of its views. All views are read in one snapshot.\n\n" +
			examples("projector verify shop", "projector verify shop --repair"),
		Flags: append(databaseFlags(), jsonFlag(), &cli.BoolFlag{Name: "repair", Usage: "mend the rows that differ"}),
		Action: withDatabase(func(ctx context.Context, cmd *cli.Command, env projector.Env) error {
			verdicts, err := versions.Verify(ctx, env, cmd.Args().First(), cmd.Bool("repair"))
			if err != nil {
				return err
			}
			if slices.ContainsFunc(verdicts, func(v versions.Verdict) bool { return v.Differences > 0 && !v.Repaired }) {
				err = fmt.Errorf("a view differs from its SELECT; mend it with `projector verify %s --repair`", cmd.Args().First())
			}
			return errors.Join(report(cmd, verdicts, func(w io.Writer) { printVerdicts(w, verdicts) }), err)
		}),
	}
}

func printVerdicts(w io.Writer, verdicts []versions.Verdict) {
	for _, v := range verdicts {
		switch {
		case v.Differences == 0:
			fmt.Fprintf(w, "%s equals its SELECT\n", v.View)
		case v.Repaired:
			fmt.Fprintf(w, "%s: %d rows differed, and are mended\n", v.View, v.Differences)
		default:
			fmt.Fprintf(w, "%s: %d rows differ\n", v.View, v.Differences)
		}
		for _, d := range v.First {
			fmt.Fprintf(w, "  %s\t%s\n", d.Kind, printable(d.Key))
		}
	}
}

// printable keeps text that came from an event from steering the terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' {
			return unicode.ReplacementChar
		}
		return r
	}, text)
}
