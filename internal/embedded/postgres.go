package embedded

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"syscall"

	"github.com/jackc/pgx/v5/pgconn"
)

// PostgresConfig describes a PostgreSQL server. Its zero value works.
type PostgresConfig struct {
	// Dir keeps the data between runs. Without it the data goes when the server does.
	Dir string
	// Port is a free one by default.
	Port int
	// Settings are more server settings, each as name=value.
	Settings []string
	// Trust lets every local user in as any role. By default a random password is needed.
	Trust bool
}

// Postgres is a running server, with wal_level=logical.
type Postgres struct {
	*Process
	// Port is the loopback port that it listens on.
	Port int

	password string
}

// URL is the superuser's address for a database. The database postgres always exists.
func (p *Postgres) URL(database string) string {
	address := url.URL{
		Scheme: "postgres", User: url.UserPassword("postgres", p.password),
		Host: net.JoinHostPort(loopback, strconv.Itoa(p.Port)), Path: database, RawQuery: "sslmode=disable",
	}
	return address.String()
}

// StartPostgres starts the installed PostgreSQL, or downloads one if there is none.
func StartPostgres(ctx context.Context, config PostgresConfig) (*Postgres, error) {
	bin, err := postgresBinaries(ctx)
	if err != nil {
		return nil, err
	}
	if config.Dir != "" {
		return startPostgres(ctx, bin, config, "")
	}
	if config.Dir, err = os.MkdirTemp("", "viewfold-postgres-"); err != nil {
		return nil, err
	}
	server, err := startPostgres(ctx, bin, config, config.Dir)
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(config.Dir))
	}
	return server, nil
}

func startPostgres(ctx context.Context, bin string, config PostgresConfig, scratch string) (*Postgres, error) {
	home, err := openHome(config.Dir)
	if err != nil {
		return nil, err
	}
	defer home.Close()
	p := &Postgres{Port: config.Port}
	if p.password, err = home.initialize(ctx, bin, config.Trust); err != nil {
		return nil, err
	}
	if p.Port == 0 {
		if p.Port, err = FreePort(ctx); err != nil {
			return nil, err
		}
	}
	server := Server{
		Command: []string{filepath.Join(bin, "postgres"), "-D", home.path("data"), "-h", loopback, "-p", strconv.Itoa(p.Port), "-k", "", "-c", "wal_level=logical"},
		Signal:  "INT", Scratch: scratch, Unprivileged: true, files: []*os.File{home.File},
		Ready: func(ctx context.Context) error {
			conn, err := pgconn.Connect(ctx, p.URL("postgres"))
			if err != nil {
				return err
			}
			return conn.Close(ctx)
		},
	}
	if scratch != "" {
		server.Signal = "QUIT" // No checkpoint of data that is about to go.
	}
	for _, setting := range config.Settings {
		server.Command = append(server.Command, "-c", setting)
	}
	if p.Process, err = server.Start(ctx); err != nil {
		return nil, err
	}
	return p, nil
}

// home is the open folder that holds a server's data and its password.
type home struct{ *os.File }

func openHome(dir string) (home, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return home{}, err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return home{}, err
	}
	if err := HandOver(dir); err != nil {
		return home{}, err
	}
	folder, err := os.Open(dir)
	return home{folder}, err
}

// path names a file for a child that has the folder as its first extra file. Root's own folders
// are closed to the server's user, so on Linux the path goes through the descriptor instead.
func (h home) path(name string) string {
	if runtime.GOOS == "linux" && os.Geteuid() == 0 {
		return "/proc/self/fd/3/" + name
	}
	return filepath.Join(h.Name(), name)
}

// initialize creates the cluster unless it is there, and returns its password.
func (h home) initialize(ctx context.Context, bin string, trust bool) (string, error) {
	data, draft, passwordFile := filepath.Join(h.Name(), "data"), filepath.Join(h.Name(), "draft"), filepath.Join(h.Name(), "password")
	if _, err := os.Stat(data); !errors.Is(err, fs.ErrNotExist) {
		password, err := os.ReadFile(passwordFile)
		return string(password), err
	}
	password, auth, locale := rand.Text(), "scram-sha-256", "C.UTF-8"
	if trust {
		auth = "trust"
	}
	if runtime.GOOS == "darwin" {
		locale = "en_US.UTF-8"
	}
	if err := errors.Join(os.RemoveAll(draft), os.WriteFile(passwordFile, []byte(password), 0o600), HandOver(passwordFile)); err != nil {
		return "", err
	}
	cmd := exec.CommandContext(ctx, filepath.Join(bin, "initdb"), "-D", h.path("draft"), "--pwfile", h.path("password"),
		"--username=postgres", "--auth="+auth, "--encoding=UTF8", "--locale="+locale, "--no-sync")
	cmd.ExtraFiles, cmd.SysProcAttr = []*os.File{h.File}, &syscall.SysProcAttr{}
	if err := dropRoot(cmd); err != nil {
		return "", err
	}
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("create a PostgreSQL cluster in %s: %w\n%s", h.Name(), err, output)
	}
	// An interrupted initdb must not pass for a cluster on the next start.
	return password, os.Rename(draft, data)
}
