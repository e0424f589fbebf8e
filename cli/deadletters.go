package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/viewfold/viewfold/projector"
	"github.com/viewfold/viewfold/views/versions"
)

func deadLettersCommand(own definitions) *cli.Command {
	const some, all = "NAME " + placeUsage, "NAME [" + placeUsage + "]"
	return &cli.Command{
		Name:  "dead-letters",
		Usage: "list, show, retry or discard parked events",
		Description: examples("projector dead-letters list shop", "projector dead-letters show shop orders.events:0:42",
			"projector dead-letters retry shop", "projector dead-letters discard shop orders.events:0:42"),
		Commands: []*cli.Command{{
			Name: "list", ArgsUsage: all, Before: countArguments(1, 2), Usage: "list parked events and their causes",
			Flags: connectionFlags(jsonFlag()), Action: withDatabase(listLetters),
		}, {
			Name: "show", ArgsUsage: some, Before: countArguments(2, 2), Usage: "print parked events with their payloads",
			Flags: connectionFlags(jsonFlag()), Action: withEnv(listLetters),
		}, {
			Name: "retry", ArgsUsage: all, Before: countArguments(1, 2), Usage: "apply parked events again, each key's in order",
			Flags: connectionFlags(), Action: withEnv(own.eachConsumer(retryLetters)),
		}, {
			Name: "discard", ArgsUsage: some, Before: countArguments(2, 2), Usage: "give up on parked events, in rebuilds too, and apply those that waited behind them",
			Flags: connectionFlags(), Action: withEnv(own.eachConsumer(discardLetters)),
		}},
	}
}

type letter struct {
	Version  int       `json:"version,omitempty"`
	Place    string    `json:"place"`
	ParkedAt time.Time `json:"parkedAt"`
	Cause    string    `json:"cause"`
	// The rest is shown only on request. Bytes are base64, and Value is set if they are Avro.
	KeyBytes   []byte            `json:"keyBytes,omitempty"`
	ValueBytes []byte            `json:"valueBytes,omitempty"`
	Value      json.RawMessage   `json:"value,omitempty"`
	Headers    map[string][]byte `json:"headers,omitempty"`
}

// listLetters includes payloads if it has a registry to decode them with.
func listLetters(ctx context.Context, cmd *cli.Command, env projector.Env) error {
	which, err := place(cmd)
	if err != nil {
		return err
	}
	consumers, err := versions.List(ctx, env, cmd.Args().First())
	if err != nil {
		return err
	}
	letters, payloads := []letter{}, env.Registry != nil
	for _, c := range consumers {
		if c.State == projector.Paused {
			continue
		}
		parked, err := projector.DeadLetters(ctx, env.DB, c.ID, which, payloads)
		if err != nil {
			return err
		}
		for _, p := range parked {
			l := letter{Version: c.Version, Place: fmt.Sprintf("%s:%d:%d", p.Topic, p.Partition, p.Offset), ParkedAt: p.ParkedAt.UTC(), Cause: p.Cause}
			if payloads {
				l.KeyBytes, l.ValueBytes, l.Headers = p.Key, p.Value, map[string][]byte{}
				l.Value, _ = env.Registry.JSON(ctx, p.Value) // the cause says why it cannot be decoded
				for _, h := range p.Headers {
					l.Headers[h.Key] = h.Value
				}
			}
			letters = append(letters, l)
		}
	}
	if payloads && len(letters) == 0 {
		return errNoLetter
	}
	return report(cmd, letters, func(w io.Writer) { printLetters(w, letters) })
}

var errNoLetter = errors.New("no such event is parked; see `projector dead-letters list`")

func printLetters(w io.Writer, letters []letter) {
	fmt.Fprintln(w, "EVENT\tVERSION\tPARKED\tCAUSE")
	for _, l := range letters {
		fmt.Fprintf(w, "%s\t%d\t%s\t%s\n", l.Place, l.Version, l.ParkedAt.Format(time.RFC3339), printable(l.Cause))
		if l.Headers == nil {
			continue
		}
		fmt.Fprintf(w, "  key: %q\n  headers: %q\n", l.KeyBytes, l.Headers)
		if l.Value != nil {
			fmt.Fprintf(w, "  value: %s\n", printable(string(l.Value)))
		} else {
			fmt.Fprintf(w, "  value: %q\n", l.ValueBytes)
		}
	}
}

type letterAction func(context.Context, []*projector.Consumer, projector.Selection) error

// eachConsumer gives an action every running version of a name: a build parks events as the live version does.
func (own definitions) eachConsumer(action letterAction) func(context.Context, *cli.Command, projector.Env) error {
	return func(ctx context.Context, cmd *cli.Command, env projector.Env) error {
		which, err := place(cmd)
		if err != nil {
			return err
		}
		consumers, err := versions.Consumers(ctx, env, cmd.Args().First(), own)
		if err != nil {
			return err
		}
		return action(ctx, consumers, which)
	}
}

const noHandler = "its handlers are in another program: a projection's are reached by that program's `dead-letters retry`, " +
	"and a consumer retries its dead letters when it starts"

func retryLetters(ctx context.Context, consumers []*projector.Consumer, which projector.Selection) error {
	var errs []error
	for _, c := range consumers {
		if c.Handler == nil {
			errs = append(errs, fmt.Errorf("cannot retry the events of %s: %s", c.Name, noHandler))
			continue
		}
		tried, err := c.Retry(ctx, which)
		if err != nil {
			return err
		}
		left, err := projector.DeadLetters(ctx, c.DB, c.ID, which, false)
		if err != nil {
			return err
		}
		c.Log.Info("dead letters were retried", "tried", tried, "still_parked", len(left))
		if len(left) > 0 {
			errs = append(errs, fmt.Errorf("%d events are still parked; the first is %s:%d:%d: %s",
				len(left), left[0].Topic, left[0].Partition, left[0].Offset, printable(left[0].Cause)))
		}
	}
	return errors.Join(errs...)
}

func discardLetters(ctx context.Context, consumers []*projector.Consumer, which projector.Selection) error {
	missing := errNoLetter
	for _, c := range consumers {
		discarded, err := c.Discard(ctx, which)
		if err != nil {
			return err
		}
		if len(discarded) == 0 {
			continue
		}
		if missing = nil; c.Handler == nil {
			slog.Warn("dead letters were discarded, and any that waited behind them stay parked: "+noHandler, "discarded", len(discarded))
			continue
		}
		released, err := c.Release(ctx, discarded)
		if err != nil {
			return err
		}
		c.Log.Info("dead letters were discarded", "discarded", len(discarded), "retried_behind_them", released)
	}
	return missing
}

func skipCommand() *cli.Command {
	return &cli.Command{
		Name: "skip", ArgsUsage: "NAME " + placeUsage, Before: countArguments(2, 2),
		Usage: "move a stopped partition past a bad event, or past lost history",
		Description: "What was skipped is recorded in viewfold.skips, and rebuilds skip it too.\n\n" +
			examples("projector skip shop orders.events:0:42"),
		Flags: append(databaseFlags(), jsonFlag()),
		Action: withDatabase(func(ctx context.Context, cmd *cli.Command, env projector.Env) error {
			which, err := place(cmd)
			if err != nil {
				return err
			}
			found, err := versions.List(ctx, env, cmd.Args().First())
			if err != nil {
				return err
			}
			var skipped []projector.Skipped
			if len(found) > 0 {
				skipped, err = projector.Skip(ctx, env, found[0].Name, which)
			}
			if err == nil && len(skipped) == 0 {
				err = fmt.Errorf("no partition is stopped at %s; see `projector status`", cmd.Args().Get(1))
			}
			if err != nil {
				return err
			}
			return report(cmd, skipped, func(w io.Writer) {
				for _, s := range skipped {
					fmt.Fprintf(w, "Topic %s, partition %d: stopped at offset %d, goes on at %d.\n", s.Topic, s.Partition, s.From, s.To)
				}
			})
		}),
	}
}
