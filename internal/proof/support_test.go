//go:build proof || interop

package proof

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/viewfold/viewfold/internal/testenv"
	"github.com/viewfold/viewfold/query"
)

func TestMain(m *testing.M) { testenv.Main(m) }

var patience = flag.Duration("patience", 4*time.Minute, "how long to wait for each thing")

// output runs a program to its end. A failure holds what the program said.
func output(input []byte, program string, args ...string) ([]byte, error) {
	var said bytes.Buffer
	cmd := exec.Command(program, args...) //nolint:noctx // Tests share some results.
	cmd.Stdin, cmd.Stderr = bytes.NewReader(input), &said
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %w\n%s", filepath.Base(program), err, &said)
	}
	return out, nil
}

func run(t *testing.T, input []byte, command ...string) []byte {
	t.Helper()
	out, err := output(input, command[0], command[1:]...)
	require.NoError(t, err)
	return out
}

var classPath = sync.OnceValues(func() ([]byte, error) { return output(nil, "testdata/java/build.sh") })

func jvm(classPath string, args ...string) []string {
	return append([]string{"java", "-Xmx400m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1",
		"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", classPath}, args...)
}

// java returns the command that runs a class of testdata/java or of its libraries.
func java(t *testing.T, args ...string) []string {
	t.Helper()
	path, err := classPath()
	require.NoError(t, err)
	return jvm(strings.TrimSpace(string(path)), args...)
}

const venv = "../../.cache/proof-venv"

var installPython = sync.OnceValue(func() error {
	if _, err := output(nil, "python3", "-m", "venv", venv); err != nil {
		return err
	}
	_, err := output(nil, venv+"/bin/pip", "install", "--quiet", "--requirement", "../../testdata/avro/requirements.txt")
	return err
})

func python(t *testing.T, script string, args ...string) []string {
	t.Helper()
	require.NoError(t, installPython())
	return append([]string{venv + "/bin/python", "-B", "testdata/python/" + script}, args...)
}

func writeFile(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// fill copies a file of testdata with values for its variables.
func fill(t *testing.T, name string, values map[string]string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("testdata", name))
	require.NoError(t, err)
	return writeFile(t, filepath.Base(name), os.Expand(string(text), func(key string) string { return values[key] }))
}

// A process is killed when the test ends, and a failed test shows the end of its output.
type process struct {
	*exec.Cmd
	log   string
	ended chan struct{}
}

func start(t *testing.T, environment []string, command ...string) *process {
	t.Helper()
	log, err := os.CreateTemp(t.TempDir(), "")
	require.NoError(t, err)
	defer log.Close()
	p := &process{exec.CommandContext(t.Context(), command[0], command[1:]...), log.Name(), make(chan struct{})}
	p.Env, p.Stdout, p.Stderr = append(os.Environ(), environment...), log, log
	require.NoError(t, p.Start())
	go func() {
		_ = p.Wait()
		close(p.ended)
	}()
	t.Cleanup(func() {
		<-p.ended
		if said := p.said(); t.Failed() {
			t.Logf("%s said:\n%s", p.Args[len(p.Args)-1], said[max(len(said)-3000, 0):])
		}
	})
	return p
}

func (p *process) said() string {
	text, _ := os.ReadFile(p.log)
	return string(text)
}

// wait returns the exit code.
func (p *process) wait(t *testing.T) int {
	t.Helper()
	select {
	case <-p.ended:
	case <-time.After(*patience):
		require.FailNow(t, "it has not ended", p.String())
	}
	return p.ProcessState.ExitCode()
}

// A site is Viewfold's programs on a database of their own. Neither has UTC as its zone.
type site struct {
	t                     *testing.T
	db                    *pgxpool.Pool
	databaseURL, registry string
	brokers               []string
}

const (
	zone = "America/Los_Angeles"
	// inUTC ends the URL of a connection that the test reads times through.
	inUTC = "&timezone=UTC"
)

func newSite(t *testing.T, brokers []string, registry string) *site {
	t.Helper()
	url := testenv.DatabaseURL(t)
	db := testenv.Open(t, url+inUTC)
	_, err := db.Exec(t.Context(), "ALTER DATABASE "+db.Config().ConnConfig.Database+" SET TimeZone = '"+zone+"'")
	require.NoError(t, err)
	return &site{t, db, url, registry, brokers}
}

func (s *site) projector(args ...string) *process {
	s.t.Helper()
	environment := []string{"TZ=" + zone, "DATABASE_URL=" + s.databaseURL, "KAFKA_BROKERS=" + strings.Join(s.brokers, ","), "SCHEMA_REGISTRY_URL=" + s.registry}
	return start(s.t, environment, append([]string{testenv.Binary(s.t, "cmd/projector")}, args...)...)
}

func (s *site) succeeds(args ...string) {
	s.t.Helper()
	require.Zero(s.t, s.projector(args...).wait(s.t), "projector %s", args)
}

// graphQL returns a function that gives the data of a query, once the views have the given events.
func (s *site) graphQL() func(text string, after ...string) json.RawMessage {
	s.t.Helper()
	api, err := query.New(s.t.Context(), query.Config{DatabaseURL: s.databaseURL, Limits: query.Limits{Wait: *patience}, Logger: slog.New(slog.DiscardHandler)})
	require.NoError(s.t, err)
	s.t.Cleanup(api.Close)
	return func(text string, after ...string) json.RawMessage {
		body, err := json.Marshal(map[string]string{"query": text})
		require.NoError(s.t, err)
		request, out := httptest.NewRequestWithContext(s.t.Context(), http.MethodPost, "/graphql", bytes.NewReader(body)), httptest.NewRecorder()
		request.Header.Set("Content-Type", "application/json")
		request.Header["Viewfold-After"] = after
		api.ServeHTTP(out, request)
		var answer struct{ Data, Errors json.RawMessage }
		require.NoError(s.t, json.Unmarshal(out.Body.Bytes(), &answer))
		require.Empty(s.t, string(answer.Errors))
		return answer.Data
	}
}

// lines returns the first column of a query.
func lines(t *testing.T, db *pgxpool.Pool, sql string) ([]string, error) {
	t.Helper()
	rows, _ := db.Query(t.Context(), sql)
	return pgx.CollectRows(rows, pgx.RowTo[string])
}

// holds waits until a query gives the lines, in any order, and reports those that differ if it never does.
func (s *site) holds(sql string, want []string) {
	s.t.Helper()
	require.NotEmpty(s.t, want)
	require.EventuallyWithT(s.t, func(c *assert.CollectT) {
		got, err := lines(s.t, s.db, sql)
		require.NoError(c, err)
		surplus := map[string]int{}
		for _, line := range got {
			surplus[line]++
		}
		for _, line := range want {
			surplus[line]--
		}
		var differences []string
		for line, n := range surplus {
			if n != 0 && len(differences) < 40 {
				differences = append(differences, fmt.Sprintf("%+d %.200s", n, line))
			}
		}
		if differences != nil {
			c.Errorf("rows too many (+) and missing (-):\n%s", strings.Join(differences, "\n"))
		}
	}, *patience, 300*time.Millisecond)
}
