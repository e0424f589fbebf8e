// Package testenv gives tests real servers. What a test asks for goes when the test ends, and a
// server that cannot start fails the test.
package testenv

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

// shared holds what all the tests of a binary use. Each part is made on first use.
var shared struct {
	dir      string
	binaries sync.Map // package to func() (string, error)
	server   *server
}

// Main runs a package's tests, and then stops the server that they share. Call it from TestMain.
func Main(m *testing.M) {
	var err error
	if shared.dir, err = os.MkdirTemp("", "viewfold-test-"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(shared.dir)
	m.Run() // The testing package exits with its result once TestMain returns.
	if shared.server != nil {
		shared.server.close()
	}
}

// Binary builds a main package, once for all tests, and returns the program's path. The package
// is an import path, or a path from the module's root such as "cmd/projector" or "./cmd/projector".
func Binary(t testing.TB, pkg string) string {
	t.Helper()
	require.NotEmpty(t, shared.dir, "call testenv.Main from TestMain")
	build, _ := shared.binaries.LoadOrStore(pkg, sync.OnceValues(func() (string, error) { return build(pkg) }))
	program, err := build.(func() (string, error))()
	require.NoError(t, err)
	return program
}

func build(pkg string) (string, error) {
	const module = "github.com/viewfold/viewfold/"
	if !strings.HasPrefix(pkg, module) {
		pkg = path.Join(module, pkg)
	}
	dir, err := os.MkdirTemp(shared.dir, "")
	if err != nil {
		return "", err
	}
	program := filepath.Join(dir, path.Base(pkg))
	// Linking without debug information takes half the time.
	cmd := exec.CommandContext(context.Background(), "go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", program, pkg)
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build %s: %w\n%s", pkg, err, output)
	}
	return program, nil
}
