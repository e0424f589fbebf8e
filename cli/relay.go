package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/urfave/cli/v3"
	"golang.org/x/sync/errgroup"

	"github.com/viewfold/viewfold/internal/kafka"
	"github.com/viewfold/viewfold/internal/nearmiss"
	"github.com/viewfold/viewfold/internal/relay"
	"github.com/viewfold/viewfold/migrations"
)

func relayCommand() *cli.Command {
	return &cli.Command{
		Name:  "relay",
		Usage: "send the rows of viewfold.outbox to Kafka",
		Description: "Each row is sent at least once, each key in order, and is then deleted. Start as many relays as\n" +
			"you like. It migrates the database, and needs no projection and no registry.\n\n" +
			examples("projector relay", "projector relay --mode logical --listen 127.0.0.1:9100"),
		Flags: slices.Concat([]cli.Flag{
			&cli.StringFlag{Name: "mode", Value: "polling", Usage: "how to find new rows: `polling`, woken by NOTIFY, or logical (replication)"},
			&cli.DurationFlag{Name: "poll-interval", Value: relay.DefaultInterval, Usage: "`TIME` between looks at the table when nothing wakes the relay"},
			&cli.StringFlag{Name: "replication-url", Usage: "`URL` of the same database past any pooler, for logical mode"},
			&cli.BoolFlag{Name: "until-caught-up", Usage: "exit when no row is waiting; non-zero if rows are held"},
			&cli.StringFlag{Name: "listen", Usage: "`HOST:PORT` for /metrics and /healthz"},
		}, databaseFlags(), kafkaFlags()),
		Action: runRelay,
	}
}

func runRelay(ctx context.Context, cmd *cli.Command) (err error) {
	mode, modes := cmd.String("mode"), []string{"polling", "logical"}
	r := &relay.Relay{Log: slog.Default(), Logical: mode == "logical", Interval: cmd.Duration("poll-interval"), ReplicationURL: cmd.String("replication-url")}
	switch {
	case !slices.Contains(modes, mode):
		return usagef(cmd, "the mode %q is not polling or logical%s", mode, nearmiss.Hint(mode, modes))
	case r.Interval <= 0:
		return usagef(cmd, "--poll-interval must be more than zero")
	case r.ReplicationURL != "" && !r.Logical:
		return usagef(cmd, "--replication-url is for --mode logical")
	}
	if r.DB, err = openDatabase(ctx, cmd); err != nil {
		return err
	}
	defer r.DB.Close()
	if r.Kafka, err = openKafka(cmd); err != nil {
		return err
	}
	defer r.Kafka.Close()
	if err := r.Kafka.Check(ctx); errors.Is(err, kafka.ErrHandshake) {
		return err
	} else if err != nil {
		slog.Warn("cannot reach Kafka yet", "error", err)
	}
	if err := migrations.Apply(ctx, r.DB); err != nil {
		return err
	}

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	group, ctx := errgroup.WithContext(ctx)
	if address := cmd.String("listen"); address != "" {
		listener, err := listen(ctx, address)
		if err != nil {
			return err
		}
		group.Go(func() error { return serve(ctx, listener, relayHandler(r)) })
	}
	group.Go(func() error {
		defer stop()
		if cmd.Bool("until-caught-up") {
			return drainOutbox(ctx, r)
		}
		slog.Info("relaying the outbox", "mode", mode)
		return r.Run(ctx)
	})
	return group.Wait()
}

func drainOutbox(ctx context.Context, r *relay.Relay) error {
	if err := r.Drain(ctx); err != nil {
		return err
	}
	status, err := relay.ReadStatus(ctx, r.DB)
	if err == nil && status.Held > 0 {
		return fmt.Errorf("the relay holds %d row(s) of viewfold.outbox; the first is %s", status.Held, status.Refusal)
	}
	return err
}

func relayHandler(r *relay.Relay) http.Handler {
	own := prometheus.NewRegistry()
	own.MustRegister(relay.Metrics(r.DB))
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(prometheus.Gatherers{prometheus.DefaultGatherer, own}, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	return mux
}
