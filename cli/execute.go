package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"reflect"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/urfave/cli/v3"

	"github.com/viewfold/viewfold/internal/nearmiss"
)

const (
	// Batches make much garbage and keep little, so the collector waits until the heap nears the limit.
	memoryLimit = 400 << 20
	gcPercent   = 800

	exitFailure     = 1
	exitUsage       = 2
	exitInterrupted = 130
)

// usageError is a mistake in the command line.
type usageError struct{ error }

// usagef reports a mistake in the command line, and points to the command's help.
func usagef(cmd *cli.Command, format string, args ...any) error {
	return usageError{fmt.Errorf("%w\nSee `%s --help`", fmt.Errorf(format, args...), cmd.FullName())}
}

// execute runs a program's root command, and exits. An action's context ends at the first SIGINT
// or SIGTERM; a second one kills the process. Actions log to slog's default.
func execute(root *cli.Command) {
	tuneCollector()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)

	root.Version, root.EnableShellCompletion = buildVersion(), true
	root.ConfigureShellCompletionCommand = func(completion *cli.Command) {
		completion.Hidden, completion.Usage = false, "print a completion script for bash, zsh, fish or pwsh"
		completion.ArgValidator = func(context.Context, *cli.Command) error { return nil }
	}
	root.Flags = append(root.Flags, logFlags()...)
	root.Before, root.ArgValidator = startLogging, refuseStrayArguments
	root.OnUsageError = func(_ context.Context, cmd *cli.Command, err error, _ bool) error { return usagef(cmd, "%w", err) }
	root.ExitErrHandler = func(context.Context, *cli.Command, error) {}
	addVariables(root)

	err := root.Run(ctx, os.Args)
	code := exitFailure
	switch {
	case err == nil:
		os.Exit(0)
	case errors.As(err, new(usageError)):
		code = exitUsage
	case ctx.Err() != nil && errors.Is(err, context.Canceled):
		code, err = exitInterrupted, errors.New("interrupted")
	}
	fmt.Fprintf(os.Stderr, "%s: %v\n", root.Name, err)
	os.Exit(code)
}

func tuneCollector() {
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(memoryLimit)
	}
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
}

// buildVersion is the tag or the commit that Go stamped on the program.
func buildVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

// addVariables lets VIEWFOLD_SOME_NAME set each flag --some-name that has no variable of its own.
func addVariables(cmd *cli.Command) {
	for _, flag := range cmd.Flags {
		if sources := sourcesOf(flag); len(sources.Chain) == 0 {
			*sources = variable(flag.Names()[0])
		}
	}
	for _, sub := range cmd.Commands {
		addVariables(sub)
	}
}

func variable(name string) cli.ValueSourceChain {
	return cli.EnvVars("VIEWFOLD_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_")))
}

// sourcesOf uses reflection since each kind of flag is its own generic type, with no setter in common.
func sourcesOf(flag cli.Flag) *cli.ValueSourceChain {
	return reflect.ValueOf(flag).Elem().FieldByName("Sources").Addr().Interface().(*cli.ValueSourceChain)
}

// refuseStrayArguments lets only a command that declares Arguments or ArgsUsage have any.
func refuseStrayArguments(_ context.Context, cmd *cli.Command) error {
	if !cmd.Args().Present() || len(cmd.Arguments) > 0 || cmd.ArgsUsage != "" {
		return nil
	}
	var known []string
	for _, sub := range cmd.VisibleCommands() {
		known = append(known, sub.Name)
	}
	if len(known) == 0 {
		return usagef(cmd, "%s takes no argument", cmd.Name)
	}
	return usagef(cmd, "there is no command %q%s", cmd.Args().First(), nearmiss.Hint(cmd.Args().First(), known))
}

// examples formats command lines for the end of a Description.
func examples(lines ...string) string {
	return "Examples:\n  " + strings.Join(lines, "\n  ")
}

func logFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "log-level", Value: "info", Usage: "least `LEVEL` to log: debug, info, warn or error"},
		&cli.BoolFlag{Name: "log-json", Usage: "log one JSON object a line"},
	}
}

func startLogging(ctx context.Context, cmd *cli.Command) (context.Context, error) {
	var level slog.Level
	if level.UnmarshalText([]byte(cmd.String("log-level"))) != nil {
		return ctx, usagef(cmd, "the log level %q is not debug, info, warn or error", cmd.String("log-level"))
	}
	options := &slog.HandlerOptions{Level: level}
	var handler slog.Handler = slog.NewTextHandler(os.Stderr, options)
	if cmd.Bool("log-json") {
		handler = slog.NewJSONHandler(os.Stderr, options)
	}
	slog.SetDefault(slog.New(handler))
	return ctx, nil
}
