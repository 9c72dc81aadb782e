package simulation

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/inorder/inorder/consumer/sqlitestore"
	"github.com/inorder/inorder/sequence"
)

// bug is a fault planted to show that the checks can fail.
type bug int

const (
	noBug bug = iota
	noVersionCheck
	earlyOffsets
	forgottenParking
)

// world is one seed's run.
type world struct {
	mode   sequence.Mode
	hooked bool
	bug    bug
	script *script
	store  *sqlitestore.Store
	broker *broker
	healed atomic.Bool

	processes []*process
	running   sync.WaitGroup

	mu       sync.Mutex
	dice     *rand.Rand
	failures []string
	seen     map[string]bool
	keys     map[string]string // idempotency keys to events, and back
}

// simulate must run in a synctest bubble.
func simulate(seed uint64, planted bug) *world {
	w := &world{bug: planted, dice: rand.New(rand.NewPCG(seed, 0)), broker: newBroker(), seen: map[string]bool{}, keys: map[string]string{}}
	w.mode = []sequence.Mode{sequence.Dense, sequence.Dense, sequence.Increasing, sequence.Arrival}[seed%4]
	w.hooked = w.roll(3) == 0
	w.script = newScript(w.dice, w.mode, w.hooked)
	var err error
	w.store, err = sqlitestore.Open(context.Background(), sqlitestore.Memory)
	w.must(err)
	defer func() { w.must(w.store.Close()) }()
	_, err = w.store.DB().Exec("CREATE TABLE effects (id integer PRIMARY KEY, key text NOT NULL, what text NOT NULL)")
	w.must(err)

	for _, r := range w.script.records {
		w.replenish()
		w.broker.append(r)
		if w.roll(2) == 0 {
			time.Sleep(w.lag())
		}
		if w.fault(8) {
			w.disturb()
		}
	}
	time.Sleep(w.lag())
	w.healed.Store(true)
	w.awaitCompletion()
	for _, p := range w.processes {
		p.stop()
	}
	w.running.Wait()
	w.requireModel()
	return w
}

func (w *world) alive() []*process {
	return slices.DeleteFunc(slices.Clone(w.processes), func(p *process) bool { return p.dead.Load() })
}

func (w *world) replenish() {
	if len(w.alive()) < 2 || len(w.alive()) < 3 && w.roll(10) == 0 {
		w.spawn()
	}
}

func (w *world) disturb() {
	alive := w.alive()
	if len(alive) == 0 {
		return
	}
	switch p := alive[w.roll(len(alive))]; w.roll(4) {
	case 0:
		p.crash()
	case 1:
		p.stop()
	case 2:
		p.thaw.Store(time.Now().Add(time.Duration(w.roll(5000)) * time.Millisecond).UnixNano())
		w.broker.rebalance(nil, nil)
	default:
		w.broker.rebalance(nil, nil)
	}
}

// awaitCompletion gives healthy consumers a generous time to finish.
func (w *world) awaitCompletion() {
	var want int
	for _, n := range w.script.outcomes {
		want += int(n)
	}
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(250 * time.Millisecond) {
		if len(w.alive()) == 0 {
			w.spawn()
		}
		if w.broker.drained() && w.count("inorder_history") >= want && w.count("inorder_parked") <= w.script.parked {
			return
		}
	}
	w.fail("stuck: not complete a minute after the faults ended")
}

func (w *world) roll(n int) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.dice.IntN(n)
}

// fault is true one time in n, until the world is healed.
func (w *world) fault(n int) bool { return !w.healed.Load() && w.roll(n) == 0 }

// lag is mostly a few milliseconds, and now and then a hundred times that.
func (w *world) lag() time.Duration {
	return time.Duration(1+w.roll(2<<w.roll(9))) * time.Millisecond
}

func (w *world) saw(what string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.seen[what] = true
}

func (w *world) fail(format string, args ...any) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.failures = append(w.failures, fmt.Sprintf(format, args...))
}

func (w *world) must(err error) {
	if err != nil {
		panic(err)
	}
}
