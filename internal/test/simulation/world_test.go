package simulation

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/sequence"
	"github.com/inorder/inorder/statemachine"
)

// kind is what a seed is about.
type kind int

const (
	stormy    kind = iota // every fault
	deploying             // slow handlers and orderly rebalances, which must repeat no work
	crowded               // a slow store and busy keys, which must not starve a quiet one
)

// settings are drawn for each seed. Leaving features out lets the others go deeper.
type settings struct {
	kind kind
	mode sequence.Mode
	// lanes is the store's, which finds a row locked one time in busyOneIn.
	lanes, busyOneIn int
	// The machine, and its hooks.
	anonymous, holdsIllegal, skipsGaps, compensates, backfills, lookups bool
	// The producer loses events, and gives two the same number.
	lossy, rivals bool
	// duels has many short lives, in which two processes hold rivals at once.
	duels bool
	// renumbers has every producer start its numbers afresh early, so that they overtake the old.
	renumbers bool
	// What else happens.
	operated, upgrades, restores bool
	// The parts of a workflow. In a throng, more lines of one entity wait than a load reads.
	sourced, defers, chooses, carries, timed, throng bool
	// formerly is how the old release's deadlines differ.
	formerly revision
	// The new release has other names for some events, and perhaps for a state.
	renames, renamesState bool
}

// world is one seed's run.
type world struct {
	*scheduler
	settings
	bug     bug
	db      *database
	broker  broker
	machine *statemachine.Machine
	healed  bool

	doors         []*door
	byBody        map[string]*event
	byFingerprint map[int64]*event

	// These go back with the store, and incarnation counts how often.
	ledgers     map[string]*ledger
	checkpoints [partitions]stream.Offset
	incarnation int64

	processes        []*process
	spawned, runs    int
	running          [newRelease + 1]int
	handling         map[*door]int
	byIdempotencyKey map[string]*event
	keyed            map[string]bool
	dueKeys          map[string]string

	began   time.Time
	story   []string
	telling bool
	seen    map[string]bool
	// failure is the first. Whatever follows it would only mislead.
	failure string
}

// simulate must run in a synctest bubble.
func simulate(db *database, seed uint64, planted bug, telling bool) *world {
	w := &world{
		scheduler: &scheduler{dice: rand.New(rand.NewPCG(seed, 0))}, bug: planted, db: db, began: time.Now(), telling: telling,
		broker: broker{appended: make(chan struct{}), rebalanced: make(chan struct{})},
		byBody: map[string]*event{}, byFingerprint: map[int64]*event{}, ledgers: map[string]*ledger{},
		handling: map[*door]int{}, byIdempotencyKey: map[string]*event{}, keyed: map[string]bool{}, seen: map[string]bool{},
		dueKeys: map[string]string{},
	}
	db.copy("blank_", "")
	w.draw(seed)
	w.machine = must(w.declare(newRelease).Compile())
	(&host{scheduler: w.scheduler}).Go(func() {
		[]func(){w.storm, w.deploy, w.crowd}[w.kind]()
		for _, p := range w.alive() {
			p.stop()
		}
	})
	if !w.run(time.Hour) {
		panic(fmt.Sprintf("seed %d: %d tasks never end; %s", seed, len(w.tasks), w.failure))
	}
	return w
}

func (w *world) draw(seed uint64) {
	w.mode = pick(w.scheduler, sequence.Dense, sequence.Dense, sequence.Increasing, sequence.Arrival)
	w.lanes, w.busyOneIn = pick(w.scheduler, 1, 4), pick(w.scheduler, 3, 30)
	if w.kind = map[uint64]kind{0: deploying, 25: crowded}[seed%50]; w.kind != stormy {
		return
	}
	if w.duels = seed%10 == 3; w.duels {
		w.mode, w.compensates, w.rivals, w.busyOneIn = sequence.Dense, true, true, 2
		return
	}
	if w.renumbers = seed%20 == 7; w.renumbers {
		w.mode, w.operated = sequence.Dense, true
		return
	}
	dense := w.mode == sequence.Dense
	w.anonymous, w.holdsIllegal = w.mode != sequence.Arrival && w.oneIn(2), w.oneIn(6)
	w.compensates, w.lookups, w.backfills, w.skipsGaps = w.oneIn(2), w.oneIn(4), dense && w.oneIn(2), dense && w.oneIn(2)
	w.lossy, w.rivals = w.oneIn(2), w.oneIn(2)
	w.operated, w.upgrades, w.restores = !w.oneIn(3), w.oneIn(4), w.oneIn(5)
	if isWorkflow(seed) {
		w.drawWorkflow()
	}
	if w.renames = hasRenames(seed); w.renames {
		w.renamesState, w.upgrades = w.oneIn(2), w.upgrades || w.oneIn(2)
	}
}

func isWorkflow(seed uint64) bool { return seed%5 == 1 || seed%5 == 4 }

func (w *world) drawWorkflow() {
	w.sourced, w.defers, w.chooses, w.carries, w.timed = !w.oneIn(3), !w.oneIn(3), w.oneIn(2), w.oneIn(2), w.oneIn(2)
	if w.throng = w.sourced && w.oneIn(12); w.defers {
		w.holdsIllegal, w.skipsGaps = false, w.oneIn(2)
	}
	if w.timed && w.oneIn(3) {
		w.upgrades, w.formerly = true, pick(w.scheduler, noDeadlines, otherTimes, moreDeadlines)
	}
}

// storm publishes a script amid faults, and then heals them.
func (w *world) storm() {
	script := w.writeScript()
	pace, restore, operating := max(1, len(script)/25), func() {}, 0
	backUpAt := w.roll(len(script) + 1)
	restoreAt := backUpAt + pace*(1+w.roll(8))
	for i := 0; i < len(script)+8*pace && w.failure == ""; i++ {
		for n := len(w.alive()); n < 2 || n < 3 && w.oneIn(30*pace); n++ {
			if w.upgrades && w.oneIn(2) {
				w.spawn(oldRelease)
			} else {
				w.spawn(newRelease)
			}
		}
		if i < len(script) {
			w.tell("%v is published to %d", script[i].event, script[i].partition)
			w.broker.append(script[i].partition, script[i].event, w.spellsAsFormerly())
		}
		if w.restores && i == backUpAt {
			restore = w.backUp()
		} else if i == restoreAt {
			restore()
		}
		if !w.oneIn(pace) {
			continue
		}
		if w.oneIn(2) || i >= len(script) {
			w.sleep(2 * w.lag())
		}
		if w.oneIn(8) {
			w.disturb()
		}
		if w.operated && w.oneIn(2) {
			operating++
			w.current.host.Go(func() {
				w.operate()
				operating--
			})
		}
	}
	w.healed = true
	w.tell("the faults end")
	w.await(context.Background(), 10*time.Millisecond, func() bool { return operating == 0 })
	for _, p := range w.alive() {
		if p.link.by.release == oldRelease {
			p.stop()
		}
	}
	if w.timed && w.upgrades { // what an old release commits after it has left the group gets its deadlines at the next rebalance
		w.await(context.Background(), 10*time.Millisecond, func() bool { return w.running[oldRelease] == 0 })
		w.broker.rebalance(nil, nil)
	}
	if w.renames {
		w.sendAgainRenamed()
	}
	if w.complete(); w.oneIn(3) {
		w.rewind()
		w.complete()
	}
}

// complete gives healthy consumers a generous time to finish.
func (w *world) complete() {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	w.await(ctx, 100*time.Millisecond, func() bool {
		if len(w.alive()) == 0 {
			w.spawn(newRelease)
		}
		return w.failure != "" || w.unfinished() == ""
	})
	if left := w.unfinished(); left != "" {
		w.fail("stuck: long after the faults ended, %s", left)
	}
	w.auditEnd()
}

// fault is true one time in n, until the world is healed.
func (w *world) fault(n int) bool { return w.kind == stormy && !w.healed && w.oneIn(n) }

func (w *world) saw(what string) { w.seen[what] = true }

func (w *world) tell(format string, args ...any) {
	if w.telling && w.failure == "" {
		w.story = append(w.story, fmt.Sprintf("%9.4f ", time.Since(w.began).Seconds())+fmt.Sprintf(format, args...))
	}
}

func (w *world) fail(format string, args ...any) {
	if w.failure == "" {
		w.failure = fmt.Sprintf(format, args...)
	}
}
