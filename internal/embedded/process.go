// Package embedded starts PostgreSQL, a Kafka broker and a schema registry on loopback, for
// `projector dev`, tests and benchmarks.
package embedded

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"github.com/viewfold/viewfold/internal/retry"
)

const (
	loopback     = "127.0.0.1"
	startTimeout = 2 * time.Minute
	logTail      = 2000
)

// supervisor runs a server until its own standard input closes. The kernel closes that pipe
// however the parent ends, kill -9 included, on Linux and macOS alike.
const supervisor = `
signal=$1 scratch=$2; shift 2
exec 9<&0
"$@" </dev/null 9<&- & server=$!
{ read -r _ <&9; kill -"$signal" "$server"; } & watcher=$!
wait "$server"
kill "$watcher" 2>/dev/null
rm -rf "$scratch"`

// Server describes a program that must not outlive this process.
type Server struct {
	// Command is the program and its arguments.
	Command []string
	// Signal stops it, and is named as kill(1) names it. The default is TERM.
	Signal string
	// Scratch, if set, is a folder that is removed once the program has ended.
	Scratch string
	// Unprivileged runs it as the user nobody if this process is root.
	Unprivileged bool
	// Ready is tried until it succeeds.
	Ready func(context.Context) error

	files []*os.File
}

// Process is a running [Server].
type Process struct {
	lifeline io.Closer
	done     chan struct{}
}

// Start runs the server and waits until it is ready. An error holds the end of its output.
func (s Server) Start(ctx context.Context) (*Process, error) {
	// A pipe would break when this process dies, in the middle of the server's shutdown.
	output, err := os.CreateTemp("", "viewfold-log-")
	if err != nil {
		return nil, err
	}
	defer output.Close()
	if err := os.Remove(output.Name()); err != nil {
		return nil, err
	}
	if s.Signal == "" {
		s.Signal = "TERM"
	}
	// Only the supervisor may stop the server, so no context is attached.
	cmd := exec.CommandContext(context.WithoutCancel(ctx), "/bin/sh", append([]string{"-c", supervisor, "viewfold-supervisor", s.Signal, s.Scratch}, s.Command...)...)
	cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = output, output, s.files
	// In a group of its own it misses Ctrl-C, and so outlasts its clients.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if s.Unprivileged {
		if err := dropRoot(cmd); err != nil {
			return nil, err
		}
	}
	lifeline, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &Process{lifeline: lifeline, done: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // The supervisor's status says nothing about the server.
		close(p.done)
	}()
	if err := p.await(ctx, s.Ready); err != nil {
		p.Close()
		return nil, fmt.Errorf("start %s: %w\n%s", filepath.Base(s.Command[0]), err, tail(output))
	}
	return p, nil
}

func (p *Process) await(ctx context.Context, ready func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for {
		err := ready(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-p.done:
			return errors.New("it ended at once")
		default:
		}
		if !retry.Sleep(ctx, 20*time.Millisecond) {
			return errors.Join(ctx.Err(), err)
		}
	}
}

// Close stops the server and waits for it. It may be called more than once.
func (p *Process) Close() {
	_ = p.lifeline.Close()
	<-p.done
}

func tail(f *os.File) []byte {
	info, err := f.Stat()
	if err != nil {
		return nil
	}
	end := make([]byte, logTail)
	n, _ := f.ReadAt(end, max(0, info.Size()-logTail))
	return end[:n]
}

// FreePort returns a loopback port that was free a moment ago. It lies below those that the kernel
// hands out, so that no client's connection takes it while a server starts.
func FreePort(ctx context.Context) (port int, err error) {
	for range 100 {
		port = 10_000 + rand.IntN(22_000)
		var listener net.Listener
		if listener, err = new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort(loopback, strconv.Itoa(port))); err == nil {
			return port, listener.Close()
		}
	}
	return 0, err
}

// nobody returns the user that servers run as, or nil if this process is not root.
func nobody() (*syscall.Credential, error) {
	if os.Geteuid() != 0 {
		return nil, nil
	}
	account, err := user.Lookup("nobody")
	if err != nil {
		return nil, fmt.Errorf("the server refuses to run as root, and there is no user to run it as: %w", err)
	}
	// macOS gives nobody the id -2.
	uid, uidErr := strconv.Atoi(account.Uid)
	gid, gidErr := strconv.Atoi(account.Gid)
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}, errors.Join(uidErr, gidErr)
}

func dropRoot(cmd *exec.Cmd) (err error) {
	cmd.Dir = "/"
	cmd.SysProcAttr.Credential, err = nobody()
	return err
}

// HandOver gives files to the user that an unprivileged [Server] runs as.
func HandOver(paths ...string) error {
	owner, err := nobody()
	if owner == nil || err != nil {
		return err
	}
	for _, path := range paths {
		if err := os.Lchown(path, int(owner.Uid), int(owner.Gid)); err != nil {
			return err
		}
	}
	return nil
}
