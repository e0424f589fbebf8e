package embedded

import (
	"archive/zip"
	"bytes"
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	fetcher "github.com/fergusstrange/embedded-postgres"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/sr"
)

func TestPostgresNeedsItsPassword(t *testing.T) {
	t.Parallel()
	server, err := StartPostgres(t.Context(), PostgresConfig{})
	require.NoError(t, err)
	defer server.Close()
	_, err = pgconn.Connect(t.Context(), strings.Replace(server.URL("postgres"), server.password, "guess", 1))
	require.ErrorContains(t, err, "password authentication failed")
}

func TestAServerThatCannotStartShowsItsOutput(t *testing.T) {
	t.Parallel()
	_, err := Server{
		Command: []string{"sh", "-c", "echo no such setting; exit 1"},
		Ready:   func(context.Context) error { return errors.New("not yet") },
	}.Start(t.Context())
	require.ErrorContains(t, err, "no such setting")
}

func TestTheRegistryKeepsItsIDsAcrossARestart(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	register := func(subject, text string) int {
		registry, err := StartRegistry(dir)
		require.NoError(t, err)
		defer registry.Close()
		client, err := sr.NewClient(sr.URLs(registry.URL))
		require.NoError(t, err)
		registered, err := client.CreateSchema(t.Context(), subject, sr.Schema{Schema: text})
		require.NoError(t, err)
		return registered.ID
	}
	first := register("a", `"string"`)
	assert.NotEqual(t, first, register("b", `"long"`))
	assert.Equal(t, first, register("a", `"string"`))
}

// repository serves an archive in the form of the real download, with a stand-in for the server.
func repository(t *testing.T) *httptest.Server {
	t.Helper()
	dir := t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(dir, "bin"), 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "bin", "postgres"), []byte("stand-in"), 0o700))
	packed, err := exec.CommandContext(t.Context(), "tar", "-C", dir, "-cJf", "-", "bin").Output()
	require.NoError(t, err)
	var jar bytes.Buffer
	archive := zip.NewWriter(&jar)
	entry, err := archive.Create("postgres.txz")
	require.NoError(t, err)
	_, err = entry.Write(packed)
	require.NoError(t, errors.Join(err, archive.Close()))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasSuffix(r.URL.Path, ".jar") {
			http.NotFound(w, r)
			return
		}
		_, _ = w.Write(jar.Bytes())
	}))
	t.Cleanup(server.Close)
	return server
}

func TestPostgresIsDownloadedOnce(t *testing.T) {
	t.Parallel()
	server, cache := repository(t), t.TempDir()
	config := fetcher.DefaultConfig().BinaryRepositoryURL(server.URL)
	for range 2 {
		bin, err := download(t.Context(), cache, config)
		require.NoError(t, err)
		assert.FileExists(t, filepath.Join(bin, "postgres"))
		server.Close()
	}
	_, err := download(t.Context(), t.TempDir(), config)
	require.ErrorContains(t, err, "install version 15 or later")
}
