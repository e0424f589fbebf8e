package embedded

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	fetcher "github.com/fergusstrange/embedded-postgres"
)

const downloadVersion = fetcher.V18

// Where Debian, Red Hat, Homebrew and Postgres.app put a server that is not on the PATH.
var installed = []string{
	"/usr/lib/postgresql/[1-9][0-9]/bin/initdb",
	"/usr/pgsql-[1-9][0-9]/bin/initdb",
	"/opt/homebrew/opt/postgresql@[1-9][0-9]/bin/initdb",
	"/usr/local/opt/postgresql@[1-9][0-9]/bin/initdb",
	"/Applications/Postgres.app/Contents/Versions/[1-9][0-9]/bin/initdb",
}

// postgresBinaries returns the folder that holds initdb and postgres.
func postgresBinaries(ctx context.Context) (string, error) {
	var candidates []string
	if initdb, err := exec.LookPath("initdb"); err == nil {
		candidates = append(candidates, initdb)
	}
	for _, pattern := range installed {
		versions, _ := filepath.Glob(pattern) // The patterns are well formed.
		slices.Reverse(versions)
		candidates = append(candidates, versions...)
	}
	for _, initdb := range candidates {
		// Client packages bring an initdb and no server.
		if initdb, err := filepath.EvalSymlinks(initdb); err == nil && hasServer(filepath.Dir(initdb)) {
			return filepath.Dir(initdb), nil
		}
	}
	cache, err := os.UserCacheDir()
	if os.Geteuid() == 0 {
		cache, err = "/var/cache", nil // Root's own cache is closed to the server's user.
	}
	if err != nil {
		return "", err
	}
	return download(ctx, filepath.Join(cache, "viewfold"), fetcher.DefaultConfig())
}

func hasServer(bin string) bool {
	_, err := os.Stat(filepath.Join(bin, "postgres"))
	return err == nil
}

// download unpacks a server under cache, unless an earlier call has.
func download(ctx context.Context, cache string, config fetcher.Config) (string, error) {
	target := filepath.Join(cache, "postgres-"+string(downloadVersion))
	bin := filepath.Join(target, "bin")
	if hasServer(bin) {
		return bin, nil
	}
	slog.Info("PostgreSQL is not installed; downloading it", "version", downloadVersion, "to", target)
	if err := os.MkdirAll(cache, 0o755); err != nil { //nolint:gosec // the server runs as another user
		return "", err
	}
	work, err := os.MkdirTemp(cache, "download-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(work)

	// The library fetches only on its way to starting a server, which it can neither supervise nor
	// run as root. A data path that cannot exist ends it once the files are unpacked.
	unpacked := filepath.Join(work, "postgres")
	fetch := fetcher.NewDatabase(config.Version(downloadVersion).Port(0).Logger(io.Discard).CachePath(work).
		BinariesPath(unpacked).RuntimePath(filepath.Join(work, "run")).DataPath(filepath.Join(os.DevNull, "data")))
	fetched := make(chan error, 1)
	go func() { fetched <- fetch.Start() }()
	select {
	case <-ctx.Done():
		return "", ctx.Err()
	case err = <-fetched:
	}
	if !hasServer(filepath.Join(unpacked, "bin")) {
		return "", fmt.Errorf("PostgreSQL is not installed and cannot be downloaded; install version 15 or later, or name a server with --database-url: %w",
			cmp.Or(err, errors.New("the archive holds no server")))
	}
	// Losing a race to another process is as good as winning it.
	if err := os.Rename(unpacked, target); err != nil && !hasServer(bin) {
		return "", err
	}
	return bin, nil
}
