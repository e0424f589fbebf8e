package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/procfs"
	"github.com/urfave/cli/v3"

	"github.com/viewfold/viewfold/internal/embedded"
	"github.com/viewfold/viewfold/internal/nearmiss"
)

const (
	viewfold    = "Viewfold"
	handWritten = "hand-written"
	logTail     = 4000
)

var peerNames = []string{handWritten, "streams", "flink"}

// lineUp says who runs what, in the benchmarks whose contenders keep running.
type lineUp struct {
	peers          []string
	workloads      []workload
	rate, products int
	// threads and the lingers tune the JVM peers, and classPaths has those that are built.
	threads             int
	linger, shortLinger time.Duration
	classPaths          map[string]string
}

func lineUpFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringSliceFlag{Name: "peers", Value: []string{handWritten}, Usage: "`NAMES` out of " + strings.Join(peerNames, ", ") + ", or none"},
		&cli.StringSliceFlag{Name: "workloads", Value: []string{"shop"}, Usage: "`NAMES` out of " + strings.Join(workloadNames(), ", ") + ", or all"},
		&cli.UintFlag{Name: "products", DefaultText: "one for each 500 events of a round, and 1,000 at least", Usage: "`N` products in the shop of a workload"},
		&cli.UintFlag{Name: "rate", DefaultText: "half of the slowest contender's", Usage: "`N` events a second while latency is measured"},
		&cli.UintFlag{Name: "threads", Value: uint(runtime.NumCPU()), Usage: "`N` stream threads or task slots in a JVM peer"},
		&cli.DurationFlag{Name: "linger", Value: 500 * time.Millisecond, Usage: "commit, mini-batch and flush interval of a JVM peer"},
		&cli.DurationFlag{Name: "short-linger", Value: 50 * time.Millisecond, Usage: "the same, where the time of one event counts: latency, and the workload rename"},
	}
}

func workloadNames() (names []string) {
	for _, w := range workloads {
		names = append(names, w.name)
	}
	return names
}

// newLineUp reads the flags, and builds the JVM peers that they name.
func newLineUp(ctx context.Context, cmd *cli.Command) (*lineUp, error) {
	l := &lineUp{
		rate: int(cmd.Uint("rate")), products: int(cmd.Uint("products")), threads: int(cmd.Uint("threads")), classPaths: map[string]string{},
		linger: cmd.Duration("linger"), shortLinger: cmd.Duration("short-linger"),
	}
	if l.threads == 0 || min(l.linger, l.shortLinger) < 2*time.Millisecond {
		return nil, errors.New("--threads must be above zero, and each linger 2ms or more")
	}
	for _, name := range cmd.StringSlice("workloads") {
		if i := slices.Index(workloadNames(), name); i >= 0 {
			l.workloads = append(l.workloads, workloads[i])
		} else if name == "all" {
			l.workloads = append(l.workloads, workloads...)
		} else {
			return nil, fmt.Errorf("there is no workload %q%s", name, nearmiss.Hint(name, workloadNames()))
		}
	}
	for _, name := range cmd.StringSlice("peers") {
		switch {
		case name == "none":
			continue
		case !slices.Contains(peerNames, name):
			return nil, fmt.Errorf("there is no peer %q%s", name, nearmiss.Hint(name, peerNames))
		case name == handWritten:
		case os.Getenv("VIEWFOLD_TEST_KAFKA") == "":
			return nil, fmt.Errorf("the peer %s needs Apache Kafka: run this under testdata/kafka/with-kafka.sh", name)
		default:
			build := exec.CommandContext(ctx, "peers/build.sh", name)
			build.Stderr = os.Stderr
			classPath, err := build.Output()
			if err != nil {
				return nil, fmt.Errorf("build the peer %s: %w", name, err)
			}
			l.classPaths[name] = strings.TrimSpace(string(classPath))
		}
		l.peers = append(l.peers, name)
	}
	return l, nil
}

// A contender is Viewfold or a peer, and the number of its processes.
type contender struct {
	name      string
	processes int
}

// contenders has Viewfold first: its offsets say when it is done, and so its view can be what the others must reach.
func (l *lineUp) contenders() []contender {
	all := []contender{{viewfold, 1}}
	for _, name := range l.peers {
		all = append(all, contender{name, 1})
	}
	return all
}

// A runner is one process of a contender.
type runner struct {
	*embedded.Process
	proc procfs.Proc
	log  string
	// metrics is the HOST:PORT of one of Viewfold's workers.
	metrics string
}

// startRunner starts a process that keeps a scene's view until it is closed. Its files go to dir.
func (t *trial) startRunner(ctx context.Context, name string, s *scene, linger time.Duration, databaseURL, dir string) (*runner, error) {
	r := &runner{log: filepath.Join(dir, "log")}
	var command []string
	switch name {
	case viewfold:
		port, err := embedded.FreePort(ctx)
		for i, text := range s.definitions {
			err = errors.Join(err, os.WriteFile(filepath.Join(dir, fmt.Sprint(i, ".yaml")), []byte(text), 0o600))
		}
		if err != nil {
			return nil, err
		}
		r.metrics = net.JoinHostPort("127.0.0.1", strconv.Itoa(port))
		command = t.program("projector", "run", "--views", dir, "--listen", r.metrics)
	case handWritten:
		command = t.program("baseline", append([]string{"-follow", "-view", s.view}, s.topics...)...)
	default:
		command = append([]string{
			"java", "-XX:+UseParallelGC", "-XX:InitialRAMPercentage=10", "-XX:MaxRAMPercentage=50", "-XX:+ExitOnOutOfMemoryError", "-Duser.timezone=UTC",
			"-Djava.io.tmpdir=" + dir, "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", t.classPaths[name],
			"peers.Main", strconv.Itoa(t.threads), fmt.Sprint(linger.Milliseconds()), s.view,
		}, s.topics...)
	}
	var err error
	r.Process, err = embedded.Server{
		Command: slices.Concat([]string{"sh", "-c", `echo $$ >"$0/pid"; exec env "$@" >"$0/log" 2>&1`, dir},
			t.environment(""), []string{"DATABASE_URL=" + databaseURL}, command),
		Signal: "KILL",
		Ready: func(context.Context) error {
			text, _ := os.ReadFile(filepath.Join(dir, "pid")) // Until it is written, there is no number.
			pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
			if err == nil {
				r.proc, err = procfs.NewProc(pid)
			}
			return err
		},
	}.Start(ctx)
	return r, err
}

// usage returns the CPU time that the process has had, and its peak memory.
func (r *runner) usage() (cpu time.Duration, peak int64, err error) {
	stat, statErr := r.proc.Stat()
	status, err := r.proc.NewStatus()
	if err = errors.Join(statErr, err); err != nil {
		return 0, 0, fmt.Errorf("its process has ended: %w", err)
	}
	return seconds(stat.CPUTime()), int64(status.VmHWM), nil
}

func (r *runner) logTail() []byte {
	text, _ := os.ReadFile(r.log) // It only adds to another error.
	return text[max(0, len(text)-logTail):]
}

func seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }
