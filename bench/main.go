// Command bench measures Viewfold beside its alternatives. README.md gives the method.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"text/tabwriter"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/viewfold/viewfold/internal/nearmiss"
)

type benchmark struct {
	name, about string
	size        int
	run         func(*trial, context.Context) error
}

var benchmarks = []benchmark{
	{"live", "events: live and rebuild beside a hand-written consumer", 500_000, (*trial).live},
	{"peers", "events a round: --workloads beside --peers", 500_000, (*trial).againstPeers},
	{"latency", "events a round: delay at a steady rate, and idle CPU, beside --peers", 200_000, (*trial).latency},
	{"growth", "events a round: --workloads beside themselves at a tenth of that", 5_000_000, (*trial).growth},
	{"workers", "events a round: --workloads with 1, 2 and 4 workers", 500_000, (*trial).workers},
	{"scale", "events: a build of a tenth of them beside a build of all", 10_000_000, (*trial).scale},
	{"graphql", "events: requests a second beside PostGraphile", 300_000, (*trial).graphQL},
	{"page", "events: the last page of orders beside the first", 630_000, (*trial).page},
	{"subscribers", "subscribers: their delay beside that of two", 1000, (*trial).subscribers},
	{"group", "rows: an event into a group of that size beside one into a group of 100", 1_000_000, (*trial).group},
	{"relay", "rows: both modes of the outbox relay beside Debezium's outbox router", 300_000, (*trial).relay},
	{"soak", "events a round: before and after --length of updates; it runs only by name", 500_000, (*trial).soak},
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	description := "With no NAME, all but soak run. Their sizes:\n"
	for _, b := range benchmarks {
		description += fmt.Sprintf("\n%-12s %d %s", b.name, b.size, b.about)
	}
	err := (&cli.Command{
		Name: "bench", Usage: "measure Viewfold beside its alternatives", ArgsUsage: "[NAME...]", Description: description,
		Flags: append([]cli.Flag{
			&cli.UintFlag{Name: "size", HideDefault: true, Usage: "`N` events, subscribers or rows, in place of each benchmark's own size"},
			&cli.UintFlag{Name: "factor", Value: 1, Usage: "multiply the size by `N`"},
			&cli.UintFlag{Name: "runs", Value: 3, Usage: "report the median of `N` runs"},
			&cli.DurationFlag{Name: "duration", Value: 5 * time.Second, Usage: "length of one run of requests or traffic"},
			&cli.DurationFlag{Name: "length", Value: time.Hour, Usage: "length of the soak"},
		}, lineUpFlags()...),
		Action: runAll,
	}).Run(ctx, os.Args)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func runAll(ctx context.Context, cmd *cli.Command) error {
	known := map[string]bool{}
	for _, b := range benchmarks {
		known[b.name] = true
	}
	for _, name := range cmd.Args().Slice() {
		if !known[name] {
			return fmt.Errorf("there is no benchmark %q%s", name, nearmiss.Hint(name, slices.Collect(maps.Keys(known))))
		}
	}
	if cmd.Uint("runs") == 0 || cmd.Uint("factor") == 0 || cmd.Duration("duration") <= 0 {
		return errors.New("--runs, --factor and --duration must be above zero")
	}
	lineUp, err := newLineUp(ctx, cmd)
	if err != nil {
		return err
	}
	programs, err := buildPrograms(ctx)
	if err != nil {
		return err
	}
	var failures []error
	for _, b := range benchmarks {
		if (cmd.Args().Present() || b.name == "soak") && !slices.Contains(cmd.Args().Slice(), b.name) || ctx.Err() != nil {
			continue
		}
		size := cmp.Or(int(cmd.Uint("size")), b.size) * int(cmd.Uint("factor"))
		t := &trial{lineUp: lineUp, programs: programs, size: size, runs: int(cmd.Uint("runs")), duration: cmd.Duration("duration"), length: cmd.Duration("length")}
		fmt.Printf("\n== %s: %d %s\n", b.name, t.size, b.about)
		if err = t.start(ctx); err == nil {
			err = b.run(t, ctx)
		}
		t.close()
		if err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", b.name, err))
		}
	}
	return errors.Join(append(failures, ctx.Err())...)
}

// table prints rows whose cells are separated by tabs.
func table(rows ...string) {
	w := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, strings.Join(rows, "\n"))
	_ = w.Flush() // There is nowhere left to report that to.
}

// quantile returns the value that the share q of the values lie below.
func quantile[T cmp.Ordered](values []T, q float64) T {
	return slices.Sorted(slices.Values(values))[int(q*float64(len(values)))]
}

func median[T cmp.Ordered](values []T) T { return quantile(values, 0.5) }

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }
