package main

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/viewfold/viewfold/internal/embedded"
)

// buildPrograms builds the product and the baseline, and returns their folder.
func buildPrograms(ctx context.Context) (string, error) {
	dir, err := filepath.Abs("../.cache/bench")
	if err != nil {
		return "", err
	}
	for folder, packages := range map[string][]string{
		"/":          {"../cmd/projector", "../cmd/query-api", "./baseline"},
		"/handlers/": {"../examples/shop/handlers/projector"},
	} {
		build := exec.CommandContext(ctx, "go", append([]string{"build", "-o", dir + folder}, packages...)...)
		if output, err := build.CombinedOutput(); err != nil {
			return "", fmt.Errorf("build the programs, from the folder bench: %w\n%s", err, output)
		}
	}
	return dir, nil
}

func (t *trial) program(name string, args ...string) []string {
	return append([]string{filepath.Join(t.programs, name)}, args...)
}

func (t *trial) catchUp(definition string) []string {
	return t.program("projector", "run", "--views", definition, "--until-caught-up")
}

func (t *trial) environment(database string) []string {
	return []string{"DATABASE_URL=" + t.postgres.URL(database), "KAFKA_BROKERS=" + t.brokers, "SCHEMA_REGISTRY_URL=" + t.registryURL}
}

// cost is what a process took from its start to its exit.
type cost struct {
	elapsed, cpu time.Duration
	// memory is the peak of the resident set, and wal what PostgreSQL logged meanwhile, both in bytes.
	memory, wal int64
}

const costColumns = "seconds\tevents/s\tprocess CPU µs/event\tpeak MiB\tWAL bytes/event"

func (c cost) rate(events int) float64 { return float64(events) / c.elapsed.Seconds() }

func (c cost) columns(events int) string {
	return fmt.Sprintf("%.2f\t%.0f\t%.1f\t%d\t%d",
		c.elapsed.Seconds(), c.rate(events), float64(c.cpu.Microseconds())/float64(events), c.memory>>20, c.wal/int64(events))
}

// typical returns the run of median time, with the highest peak of any run.
func typical(runs []cost) cost {
	runs = slices.SortedFunc(slices.Values(runs), func(a, b cost) int { return int(a.elapsed - b.elapsed) })
	middle := runs[len(runs)/2]
	for _, run := range runs {
		middle.memory = max(middle.memory, run.memory)
	}
	return middle
}

// measure runs a program to its end, after a checkpoint, so that it pays for no earlier writes.
func (t *trial) measure(ctx context.Context, database string, command []string) (c cost, err error) {
	const logged = "SELECT (pg_current_wal_insert_lsn() - '0/0')::bigint"
	if err := t.admin(ctx, "CHECKPOINT"); err != nil {
		return c, err
	}
	before, err := selectOne[int64](ctx, t, database, logged)
	if err != nil {
		return c, err
	}
	var output bytes.Buffer
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), t.environment(database)...), &output, &output
	start := time.Now()
	if err := cmd.Start(); err != nil {
		return c, err
	}
	if c.memory, err = waitForPeak(cmd); err != nil {
		return c, fmt.Errorf("%s: %w\n%s", strings.Join(command, " "), err, &output)
	}
	c.elapsed, c.cpu = time.Since(start), cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime()
	after, err := selectOne[int64](ctx, t, database, logged)
	c.wal = after - before
	return c, err
}

var highWaterMark = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)

// waitForPeak waits for a process, and returns its peak memory. On Linux the figure that wait(2)
// gives starts from the parent's, which holds the embedded broker, so the child's own is watched.
func waitForPeak(cmd *exec.Cmd) (peak int64, err error) {
	if runtime.GOOS != "linux" {
		if err := cmd.Wait(); err != nil {
			return 0, err
		}
		return cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss, nil
	}
	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()
	for {
		select {
		case err := <-exited:
			return peak, err
		case <-time.After(10 * time.Millisecond):
		}
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid)) // It may just have exited.
		if found := highWaterMark.FindSubmatch(status); found != nil {
			kilobytes, _ := strconv.ParseInt(string(found[1]), 10, 64)
			peak = kilobytes << 10
		}
	}
}

// serve starts a server that lasts as long as the trial, and returns its HOST:PORT.
func (t *trial) serve(ctx context.Context, command func(host, port string) []string) (string, error) {
	port, err := embedded.FreePort(ctx)
	if err != nil {
		return "", err
	}
	address := net.JoinHostPort("127.0.0.1", strconv.Itoa(port))
	process, err := embedded.Server{
		Command: slices.Concat([]string{"env"}, t.environment("postgres"), command("127.0.0.1", strconv.Itoa(port))),
		Ready: func(ctx context.Context) error {
			conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
			if err != nil {
				return err
			}
			return conn.Close()
		},
	}.Start(ctx)
	if err != nil {
		return "", err
	}
	t.onClose(process.Close)
	return address, nil
}

// listening serves with one of Viewfold's programs.
func (t *trial) listening(ctx context.Context, name string, args ...string) (string, error) {
	return t.serve(ctx, func(host, port string) []string {
		return t.program(name, append(args, "--listen", net.JoinHostPort(host, port))...)
	})
}
