package cli

import (
	"context"
	"path/filepath"
	"slices"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/viewfold/viewfold/internal/embedded"
)

// embeddedServers start one server each, and keep its data in dir unless that is empty. PostgreSQL
// comes first: it refuses a folder that another `dev` is using, before the others write there.
var embeddedServers = []struct {
	flag, folder string
	start        func(ctx context.Context, dir string) (address string, stop func(), err error)
}{
	{databaseURL, "postgres", func(ctx context.Context, dir string) (string, func(), error) {
		server, err := embedded.StartPostgres(ctx, embedded.PostgresConfig{Dir: dir})
		if err != nil {
			return "", nil, err
		}
		return server.URL("postgres"), server.Close, nil
	}},
	{kafkaBrokers, "kafka", func(_ context.Context, dir string) (string, func(), error) {
		cluster, err := embedded.StartKafka(dir, kfake.AllowAutoTopicCreation(), kfake.DefaultNumPartitions(1))
		if err != nil {
			return "", nil, err
		}
		return cluster.ListenAddrs()[0], cluster.Close, nil
	}},
	{registryURL, "registry", func(_ context.Context, dir string) (string, func(), error) {
		registry, err := embedded.StartRegistry(dir)
		if err != nil {
			return "", nil, err
		}
		return registry.URL, registry.Close, nil
	}},
}

// startServers starts each server that no flag names, and sets that flag. Call stop after an error too.
func (d *dev) startServers(ctx context.Context) (stop func(), err error) {
	var stops []func()
	stop = func() {
		for _, stop := range slices.Backward(stops) {
			stop()
		}
	}
	for _, server := range embeddedServers {
		if d.cmd.String(server.flag) != "" {
			continue
		}
		dir := d.cmd.String("data")
		if dir != "" {
			dir = filepath.Join(dir, server.folder)
		}
		address, stopOne, err := server.start(ctx, dir)
		if err != nil {
			return stop, err
		}
		stops, d.embedded = append(stops, stopOne), append(d.embedded, server.flag)
		if err := d.cmd.Set(server.flag, address); err != nil {
			return stop, err
		}
	}
	return stop, nil
}

func (d *dev) embeds(flag string) bool { return slices.Contains(d.embedded, flag) }
