package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/viewfold/viewfold/projector"
	"github.com/viewfold/viewfold/views"
	"github.com/viewfold/viewfold/views/versions"
)

const largestSchemaFile = 8 << 20

func checkCommand(own definitions) *cli.Command {
	return &cli.Command{
		Name:  "check",
		Usage: "try definitions on every registered schema, or on a proposed one",
		Description: "It changes nothing, and fails if a record of some schema could not be applied. It needs the\n" +
			"registry, and checks the views' expressions too if it is given a database.\n\n" +
			examples("projector check --views shop.yaml", "projector check --views shop.yaml --schema order-placed.avsc"),
		Flags: slices.Concat([]cli.Flag{
			viewsFlag(), jsonFlag(),
			&cli.StringFlag{Name: "schema", TakesFile: true, Usage: "`FILE` of an Avro schema that a producer means to write values with"},
			&cli.StringFlag{Name: "topic", Usage: "the `TOPIC` of --schema, where the name of its record does not tell"},
			&cli.BoolFlag{Name: "strict", Usage: "fail on warnings too"},
		}, registryFlags(), databaseFlags()),
		Action: func(ctx context.Context, cmd *cli.Command) error {
			if cmd.String("topic") != "" && cmd.String("schema") == "" {
				return usagef(cmd, "--topic goes with --schema")
			}
			projections, err := own.load(cmd)
			if err != nil {
				return err
			}
			found, err := check(ctx, cmd, projections)
			if err != nil {
				return err
			}
			failure := found.failure(cmd.Bool("strict"))
			found.OK = failure == nil
			return errors.Join(report(cmd, found, found.print), failure)
		},
	}
}

// findings is the report of `check`.
type findings struct {
	OK                 bool               `json:"ok"`
	ExpressionsChecked bool               `json:"expressionsChecked"`
	Proposal           *versions.Proposal `json:"proposal,omitempty"`
	Problems           []versions.Problem `json:"problems"`

	projections []*views.Projection
}

func check(ctx context.Context, cmd *cli.Command, projections []*views.Projection) (f *findings, err error) {
	env := projector.Env{Log: slog.Default()}
	if env.Registry, err = openRegistry(cmd, nil); err != nil {
		return nil, err
	}
	if strings.TrimSpace(cmd.String(databaseURL)) != "" {
		if env.DB, err = openDatabase(ctx, cmd); err != nil {
			return nil, err
		}
		defer env.DB.Close()
	}
	f = &findings{ExpressionsChecked: env.DB != nil, Problems: []versions.Problem{}, projections: projections}
	if file := cmd.String("schema"); file != "" {
		text, err := readProposed(file)
		if err != nil {
			return nil, err
		}
		if f.Proposal, err = versions.Propose(ctx, env, projections, cmd.String("topic"), text); err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
	}
	for _, p := range projections {
		problems, err := versions.Check(ctx, env, p, f.Proposal)
		if err != nil {
			return nil, err
		}
		f.Problems = append(f.Problems, problems...)
	}
	return f, nil
}

// readProposed leaves the parsing to the registry's client, since the schema may refer to others.
func readProposed(file string) (string, error) {
	f, err := os.Open(file)
	if err != nil {
		return "", err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, largestSchemaFile+1))
	if len(data) > largestSchemaFile {
		return "", fmt.Errorf("%s is larger than the limit of %d MiB", file, largestSchemaFile>>20)
	}
	return strings.TrimPrefix(string(data), "\ufeff"), err
}

func (f *findings) failure(strict bool) error {
	switch {
	case slices.ContainsFunc(f.Problems, func(p versions.Problem) bool { return !p.Warning && p.Proposed }):
		return errors.New("the proposed schema does not fit the definitions")
	case slices.ContainsFunc(f.Problems, func(p versions.Problem) bool { return !p.Warning }):
		return errors.New("the definitions do not fit the registered schemas")
	case f.Proposal != nil && f.Proposal.Verdict != nil && !f.Proposal.Verdict.Compatible:
		return errors.New("the registry would refuse the proposed schema")
	case strict && len(f.Problems) > 0:
		return errors.New("there are warnings, and --strict is set")
	}
	return nil
}

func (f *findings) print(w io.Writer) {
	for _, p := range f.projections {
		for _, topic := range p.TopicNames() {
			printProblems(w, p.Name+", topic "+topic, slices.DeleteFunc(slices.Clone(f.Problems), func(problem versions.Problem) bool {
				return problem.Projection != p.Name || problem.Topic != topic
			}))
		}
	}
	switch p := f.Proposal; {
	case p == nil:
	case p.Verdict == nil:
		fmt.Fprintf(w, "registry: %s would be a new subject\n", printable(p.Subject))
	default:
		verdict := map[bool]string{true: "compatible", false: "not compatible"}[p.Verdict.Compatible]
		fmt.Fprintf(w, "registry: %s with %s, at the level %s\n", verdict, printable(p.Subject), p.Verdict.Level)
		for _, message := range p.Verdict.Messages {
			fmt.Fprintln(w, "  "+printable(message))
		}
	}
	if !f.ExpressionsChecked {
		fmt.Fprintln(w, "The views' expressions were not checked; set DATABASE_URL for that.")
	}
}

func printProblems(w io.Writer, title string, problems []versions.Problem) {
	if len(problems) == 0 {
		fmt.Fprintln(w, title+": ok")
		return
	}
	fmt.Fprintln(w, title+":")
	var broken []string
	for _, p := range problems {
		level := "warning"
		if !p.Warning {
			level, broken = "error", p.Views
		}
		fmt.Fprintf(w, "  %s: %s\n", level, printable(p.Message))
	}
	if len(broken) > 0 {
		fmt.Fprintf(w, "  views that would break: %s\n", strings.Join(broken, ", "))
	}
}
