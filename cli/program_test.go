package cli_test

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/viewfold/viewfold/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// program runs `projector` as a user would, with these environment variables and no others of Viewfold's.
type program []string

// result is what a finished command left.
type result struct {
	stdout, stderr string
	code           int
}

func (p program) command(t *testing.T, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), testenv.Binary(t, "cmd/projector"), args...)
	cmd.Env = append([]string{"PATH=" + os.Getenv("PATH"), "HOME=" + os.Getenv("HOME")}, p...)
	return cmd
}

func (p program) run(t *testing.T, stdin string, args ...string) result {
	t.Helper()
	var stdout, stderr strings.Builder
	cmd := p.command(t, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &stdout, &stderr
	if err := cmd.Run(); err != nil {
		require.ErrorAs(t, err, new(*exec.ExitError))
	}
	return result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// succeeds returns the standard output of a command that must succeed.
func (p program) succeeds(t *testing.T, stdin string, args ...string) string {
	t.Helper()
	r := p.run(t, stdin, args...)
	require.Zero(t, r.code, r.stderr)
	return r.stdout
}

// fails returns the standard error of a command that must fail.
func (p program) fails(t *testing.T, stdin string, args ...string) string {
	t.Helper()
	r := p.run(t, stdin, args...)
	require.NotZero(t, r.code, r.stdout)
	return r.stderr
}

// background is a running command. It is killed when the test ends.
type background struct {
	*exec.Cmd
	mu     sync.Mutex
	output bytes.Buffer
}

func start(t *testing.T, cmd *exec.Cmd) *background {
	t.Helper()
	b := &background{Cmd: cmd}
	cmd.Stdout, cmd.Stderr = b, b
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	return b
}

func (b *background) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.output.Write(p)
}

// String returns both outputs so far.
func (b *background) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.output.String()
}

func (b *background) awaitOutput(t *testing.T, text string) {
	t.Helper()
	eventually(t, func(c *assert.CollectT) { assert.Contains(c, b.String(), text) })
}

func eventually(t *testing.T, check func(*assert.CollectT)) {
	t.Helper()
	require.EventuallyWithT(t, check, 2*time.Minute, 25*time.Millisecond)
}

func tempFile(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}
