package chaos

import (
	"cmp"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/viewfold/viewfold/internal/catalog"
	"github.com/viewfold/viewfold/views/versions"
)

// Texts that a process sends in the middle of a batch, of a build and of a swap.
const (
	// A batch's statements may be prepared, so this is from the Bind of its pg_notify: all binary, two parameters, 8 bytes.
	inBatch = "\x00\x01\x00\x01" + "\x00\x02" + "\x00\x00\x00\x08" + catalog.Channel
	inBuild = `INDEX IF NOT EXISTS "kv_accounts"`
	inSwap  = "SET previous = live"
	inNames = "CREATE OR REPLACE VIEW"
	commit  = "commit\x00"
)

func never(time.Time) bool { return false }

func TestThreeWorkersCountExactlyThroughKillsAndALateWaking(t *testing.T) {
	w := newWorld(t, 1)
	w.send(1000)
	workers := []*process{w.worker(), w.worker(), w.worker()}
	w.settled()
	stopWatching, stopTraffic := w.watch(never), w.traffic(100, 20*time.Millisecond)

	for i := range 2 {
		w.await(w.proxy.cutAfter(commit), "a commit")
		workers[i].kill()
		workers[i] = w.worker()
	}
	w.await(w.proxy.cutAfter(inBatch), "a batch")
	workers[2].signal(syscall.SIGSTOP)
	time.Sleep(time.Second) // events pile up in the frozen worker's sockets
	stopTraffic()
	w.settled()

	// The sleeper wakes with what it had fetched, long after the others have applied it.
	workers[2].signal(syscall.SIGCONT)
	for _, other := range workers[:2] {
		other.signal(syscall.SIGTERM)
		w.succeeds(other)
	}
	w.send(1000)
	w.settled()
	stopWatching()
}

func TestARebuildUnderLoadFailsNoRequestAndNeverGoesBackThoughItIsKilled(t *testing.T) {
	w := newWorld(t, 2)
	w.send(20_000)
	workers := []*process{w.worker(), w.worker()}
	w.settled()
	stopWatching, stopTraffic := w.watch(never), w.traffic(50, 20*time.Millisecond)
	w.succeeds(w.start("rebuild", "bank"))

	// Whoever does a step dies in it, and so do all others, since any of them would take over.
	killAll := func(rebuild *process) {
		rebuild.kill()
		for i := range workers {
			workers[i].kill()
			workers[i] = w.worker()
		}
	}
	random := rand.New(rand.NewPCG(2, 2))
	for range 3 {
		rebuild := w.start("rebuild", "bank")
		time.Sleep(time.Duration(random.IntN(700)) * time.Millisecond)
		rebuild.kill()
	}
	w.succeeds(w.start("rebuild", "bank"))
	sprung := w.proxy.cutAfter(inBuild)
	rebuild := w.start("rebuild", "bank")
	for _, next := range []string{inSwap, inNames, ""} {
		w.await(sprung, "a step of the rebuild")
		if next != "" {
			sprung = w.proxy.cutAfter(next)
		}
		killAll(rebuild)
	}
	stopTraffic()
	w.settled()
	stopWatching()

	all, err := versions.List(t.Context(), w.Env, "bank")
	require.NoError(t, err)
	require.GreaterOrEqual(t, all[len(all)-1].Version, 4)
}

func setting(t *testing.T, name string, usual int) int {
	t.Helper()
	n, err := strconv.Atoi(cmp.Or(os.Getenv("VIEWFOLD_CHAOS_"+name), strconv.Itoa(usual)))
	require.NoError(t, err)
	return n
}

// A storm is workers and a command under faults.
type storm struct {
	*world
	random  *rand.Rand
	workers [3]*process
	command *process
	// crashed is when PostgreSQL last crashed, in Unix nanoseconds.
	crashed atomic.Int64
}

func (s *storm) anyWorker() *process { return s.workers[s.random.IntN(len(s.workers))] }

func (s *storm) freeze(p *process) {
	p.signal(syscall.SIGSTOP)
	time.AfterFunc(time.Duration(1<<s.random.IntN(8))*100*time.Millisecond, func() { p.signal(syscall.SIGCONT) })
}

func (s *storm) cutAfter(text string) {
	select {
	case <-s.proxy.cutAfter(text):
	case <-time.After(time.Second): // all are frozen or waiting; the trap stays set
	}
}

// crash kills a backend, which makes the server drop all connections and recover from its log.
func (s *storm) crash() {
	var pid int
	if s.DB.QueryRow(s.Context(), "SELECT pg_backend_pid()").Scan(&pid) == nil {
		s.crashed.Store(time.Now().UnixNano())
		require.NoError(s, syscall.Kill(pid, syscall.SIGKILL))
	}
	time.Sleep(100 * time.Millisecond)
	require.Eventually(s, func() bool {
		s.crashed.Store(time.Now().UnixNano())
		return s.DB.Ping(s.Context()) == nil
	}, patience, 50*time.Millisecond)
}

func (s *storm) faults() map[string]func() {
	return map[string]func(){
		"kill a worker":       func() { s.anyWorker().kill() },
		"stop a worker":       func() { s.anyWorker().signal(syscall.SIGTERM) },
		"freeze a worker":     func() { s.freeze(s.anyWorker()) },
		"kill the rebuild":    func() { s.command.kill() },
		"freeze the rebuild":  func() { s.freeze(s.command) },
		"cut all connections": s.proxy.cutAll,
		"cut after a COMMIT":  func() { s.cutAfter(commit) },
		"cut in a batch":      func() { s.cutAfter(inBatch) },
		"crash PostgreSQL":    s.crash,
		"move the leaders":    s.cluster.ShufflePartitionLeaders,
		"move the groups":     s.cluster.RehashCoordinators,
		"fail the registry": func() {
			s.registryDown.Store(true)
			time.AfterFunc(2*time.Second, func() { s.registryDown.Store(false) })
		},
	}
}

// supervise starts again what has ended, as a service manager would, and keeps a rebuild or a rollback going.
func (s *storm) supervise() {
	for i, worker := range s.workers {
		if worker == nil || worker.over() {
			s.workers[i] = s.worker()
		}
	}
	if s.command != nil && !s.command.over() {
		return
	}
	verb := "rebuild"
	if s.command != nil && s.command.ProcessState.Success() && s.random.IntN(2) == 0 {
		verb = "rollback"
	}
	s.command = s.start(verb, "bank")
}

func TestSeededFaultsLoseNothingAndApplyNothingTwice(t *testing.T) {
	seed, faults, events := uint64(setting(t, "SEED", 1)), setting(t, "FAULTS", 12), setting(t, "EVENTS", 24_000)
	s := &storm{world: newWorld(t, seed), random: rand.New(rand.NewPCG(seed, 3))}
	s.send(1000)
	s.succeeds(s.start("run", "--views", "bank.yaml", "--until-caught-up"))
	// A pool finds its dead connections one by one, so reads may fail for a little after a crash.
	stopWatching := s.watch(func(began time.Time) bool { return began.Before(time.Unix(0, s.crashed.Load()).Add(3 * time.Second)) })

	kinds := s.faults()
	names := slices.Sorted(maps.Keys(kinds))
	for n := 0; n < faults && !t.Failed(); n++ {
		if n%len(names) == 0 {
			s.random.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
		}
		s.supervise()
		for range 4 {
			s.send(events / faults / 4)
			time.Sleep(time.Duration(s.random.IntN(300)) * time.Millisecond)
		}
		kinds[names[n%len(names)]]()
	}
	s.command.kill()
	for i, worker := range s.workers {
		worker.kill()
		s.workers[i] = s.worker()
	}
	s.settled()
	stopWatching()
	var swaps int
	require.NoError(t, s.DB.QueryRow(t.Context(), `SELECT revision - 1 FROM viewfold.projections`).Scan(&swaps))
	t.Logf("seed %d: %d faults, %d events, %d swaps", seed, faults, s.bank.made, swaps)
}
