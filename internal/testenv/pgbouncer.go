package testenv

import (
	"context"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/viewfold/viewfold/internal/embedded"
)

// Round robin sends each transaction to another server connection, which exposes any reliance on one.
const pgbouncerConfig = `[databases]
* = host=%s port=%s
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %d
unix_socket_dir =
auth_type = trust
auth_file = %s
pool_mode = transaction
server_round_robin = 1
default_pool_size = 30
max_client_conn = 500
`

// PgBouncer puts a PgBouncer in transaction mode in front of a database, and returns the URL that
// goes through it.
func PgBouncer(t testing.TB, databaseURL string) string {
	t.Helper()
	program, err := exec.LookPath("pgbouncer")
	if err != nil {
		program = "/usr/sbin/pgbouncer" // Debian's place, which only root has on the PATH.
		require.FileExists(t, program, "this test needs PgBouncer: `apt-get install pgbouncer` or `brew install pgbouncer`")
	}
	address, err := url.Parse(databaseURL)
	require.NoError(t, err)
	port, err := embedded.FreePort(t.Context())
	require.NoError(t, err)

	// Unlike t.TempDir, this folder can be reached by another user.
	dir, err := os.MkdirTemp("", "viewfold-pgbouncer-")
	require.NoError(t, err)
	config, users := filepath.Join(dir, "pgbouncer.ini"), filepath.Join(dir, "users")
	password, _ := address.User.Password()
	require.NoError(t, os.WriteFile(users, fmt.Appendf(nil, "%q %q\n", address.User.Username(), password), 0o600))
	require.NoError(t, os.WriteFile(config, fmt.Appendf(nil, pgbouncerConfig, address.Hostname(), address.Port(), port, users), 0o600))
	require.NoError(t, embedded.HandOver(dir, config, users))

	address.Host = net.JoinHostPort("127.0.0.1", strconv.Itoa(port))
	process, err := embedded.Server{
		Command: []string{program, config}, Scratch: dir, Unprivileged: true,
		Signal: "KILL", // What TERM means differs between versions.
		Ready: func(ctx context.Context) error {
			conn, err := new(net.Dialer).DialContext(ctx, "tcp", address.Host)
			if err != nil {
				return err
			}
			return conn.Close()
		},
	}.Start(t.Context())
	require.NoError(t, err)
	t.Cleanup(process.Close)
	return address.String()
}
