package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/viewfold/viewfold/internal/retry"
	"github.com/viewfold/viewfold/projector"
	"github.com/viewfold/viewfold/views"
	"github.com/viewfold/viewfold/views/versions"
)

const reloadInterval = 300 * time.Millisecond

// deploy makes the definitions the wanted ones, and gives their topics a place on the embedded broker.
func (d *dev) deploy(ctx context.Context, env projector.Env, projections []*views.Projection) error {
	var topics []string
	for _, p := range projections {
		for _, table := range p.Tables {
			topics = append(topics, table.Topic...)
		}
	}
	if !d.embeds(kafkaBrokers) {
		topics = nil
	}
	for _, topic := range topics {
		// One partition keeps even records with no key in order.
		if err := env.Kafka.CreateTopic(ctx, topic, 1, map[string]string{"retention.ms": "-1"}); err != nil {
			return err
		}
	}
	return versions.Deploy(ctx, env, projections, d.cmd.Bool(acceptLostHistory))
}

// work runs a worker until ctx ends, and starts it afresh whenever the definitions change.
func (d *dev) work(ctx context.Context, env projector.Env) error {
	for next := d.projections; ctx.Err() == nil; {
		current := next
		unchanged, restart := context.WithCancel(ctx)
		tasks, unchanged := errgroup.WithContext(unchanged)
		tasks.Go(func() error {
			return versions.Run(unchanged, env, current, versions.RunOptions{AcceptLostHistory: d.cmd.Bool(acceptLostHistory)})
		})
		next = d.awaitChange(unchanged, env, current)
		restart()
		if err := tasks.Wait(); next == nil {
			return err
		}
	}
	return nil
}

// awaitChange returns the next definitions that were saved and could be deployed, or nil once ctx ends.
func (d *dev) awaitChange(ctx context.Context, env projector.Env, current []*views.Projection) []*views.Projection {
	for seen := loadDigest(current, nil); retry.Sleep(ctx, reloadInterval); {
		saved, err := d.own.load(d.cmd)
		now := loadDigest(saved, err)
		if now == seen {
			continue
		}
		if seen = now; err == nil {
			err = d.deploy(ctx, env, saved)
		}
		if err == nil {
			env.Log.Info("the definitions have changed")
			return saved
		}
		if ctx.Err() == nil {
			fmt.Fprintf(d.cmd.Root().ErrWriter, "%v\nThe last definitions that worked stay in use.\n", err)
		}
	}
	return nil
}

// loadDigest is equal for two loads that give the same definitions, or the same mistake.
func loadDigest(projections []*views.Projection, err error) string {
	text, _ := json.Marshal(projections) // Definitions are stored as JSON.
	return fmt.Sprint(string(text), err)
}
