package simulation

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/sequence"
)

const shopDays = 3

// shopSettings are drawn for each seed.
type shopSettings struct {
	// topicID is empty for a broker that has none.
	topicID     string
	commitEvery time.Duration
	// decoderOneIn is how rarely a record has to wait to be decoded.
	decoderOneIn int
	// What operators do, and what befalls the logs.
	rebuilds, forgets, rebinds, moves, cuts bool
	// The days on which things change. Those after the last never come.
	reportDay, dropDay, fixDay, retainDay, jumpDay, restoreDay int
}

// shop is the second, smaller world. It is about the life of the data: machines that share
// a topic, rewinds, rebuilds, and keys and machines that are removed. Of the first it uses
// only the scheduler, the faults of its links, and the story.
type shop struct {
	*world
	shopSettings
	flaw shopFlaw

	logs                [partitions]shopLog
	members, tills      []*till
	generation          int
	appends             time.Duration
	appended, regrouped chan struct{}

	orders   map[string]*order
	ordered  []*order
	sales    map[string]*sale
	keptBack []*sale

	// planned says that a rebuild has looked at the logs since one was cut, and reportedLate
	// that a former owner has told of the cut only then.
	planned, reportedLate bool
	// ahead is how far the nights have put the service's clock on.
	ahead                                                 time.Duration
	atDawn                                                [partitions]int
	reports, drops, dropping, fixed, retains, rewoundLast bool
	// prunedEarly says that steps may have been pruned before retain took hold, at retainsSince.
	prunedEarly   bool
	retainsSince  time.Time
	day, meddling int

	books           map[string]*book
	sent            map[string]int
	idempotencyKeys map[string]string
	followed        int64
	told            string
}

// runShop must run in a synctest bubble.
func runShop(db *database, seed uint64, planted shopFlaw, telling bool) *shop {
	s := &shop{
		world: &world{scheduler: &scheduler{dice: rand.New(rand.NewPCG(seed, 1))}, db: db, began: time.Now(), telling: telling, seen: map[string]bool{}},
		flaw:  planted, appended: make(chan struct{}), regrouped: make(chan struct{}),
		orders: map[string]*order{}, sales: map[string]*sale{}, idempotencyKeys: map[string]string{},
	}
	db.copy("blank_", "")
	s.drawShop()
	s.reopenBooks()
	(&host{scheduler: s.scheduler}).Go(func() {
		for day := 0; day < shopDays && s.failure == ""; day++ {
			s.night(day)
			s.trade(day)
		}
		if s.failure == "" && s.topicID != "" {
			s.seek(func(*shopLog) int { return 0 })
			s.rewoundLast = true
			s.rest()
		}
		s.closeTills()
	})
	if !s.run(time.Hour) {
		panic(fmt.Sprintf("seed %d: %d tasks never end; %s", seed, len(s.tasks), s.failure))
	}
	return s
}

func (s *shop) drawShop() {
	s.mode = pick(s.scheduler, sequence.Dense, sequence.Dense, sequence.Increasing, sequence.Arrival)
	s.lanes, s.busyOneIn, s.commitEvery = pick(s.scheduler, 1, 4), pick(s.scheduler, 5, 30), pick(s.scheduler, 150*time.Millisecond, time.Second)
	s.rebuilds, s.forgets, s.moves, s.cuts = !s.oneIn(3), s.oneIn(2), s.oneIn(6), s.oneIn(4)
	s.rebinds = !s.oneIn(4)
	s.reportDay, s.fixDay, s.restoreDay = s.roll(3), 1+s.roll(2), s.roll(9)
	if s.dropDay, s.retainDay, s.jumpDay = s.reportDay+s.roll(6), shopDays, shopDays; !s.oneIn(8) {
		s.topicID, s.retainDay, s.jumpDay = "id", s.roll(4), 1+s.roll(8)
	}
	if s.decoderOneIn = pick(s.scheduler, 4, 20, 20); s.flaw == noHandover { // where it shows
		s.mode, s.decoderOneIn, s.rebuilds, s.cuts, s.moves, s.reportDay = sequence.Arrival, 2, true, false, false, 1
	}
	for i := range s.logs {
		s.logs[i].term = 1
	}
}

func (s *shop) now() time.Time { return time.Now().Add(s.ahead) }

// machines returns those that the latest release has.
func (s *shop) machines() []string {
	if s.reports && !s.dropping {
		return []string{orderMachine, reportMachine}
	}
	return []string{orderMachine}
}

func (s *shop) closeTills() {
	for _, t := range s.open() {
		t.stop()
	}
	s.await(context.Background(), 10*time.Millisecond, func() bool { return len(s.tills) == 0 })
}

// night makes the changes that need the tills closed.
func (s *shop) night(day int) {
	s.day = day
	s.tell("day %d", day)
	if day == s.fixDay || day >= s.retainDay || day == s.jumpDay {
		s.closeTills()
		s.sendAgain()
		s.ahead += pick(s.scheduler, 40*time.Minute, 70*time.Minute)
	}
	if day == s.retainDay {
		s.retainsSince = s.now()
	}
	if s.dropping && s.rebinds {
		check(store.Unbind(context.Background(), store.DriverOf(s.db), reportMachine))
		s.db.each(insertDeed, nil, nil, s.deedOf(reportMachine, unbound, "", 0, false)...)
		s.dropping, s.drops = false, false
	}
	s.fixed, s.retains, s.reports, s.drops = day >= s.fixDay, day >= s.retainDay, day >= s.reportDay, s.drops || day == s.dropDay
	if day == s.jumpDay {
		known := len(s.ordered)
		for _, e := range s.invent(2, true) {
			s.publish(e)
		}
		for _, o := range s.ordered[known:] {
			o.jumped = true
		}
		s.seek(func(l *shopLog) int { return len(l.entries) })
		s.saw("a jump")
		s.rest()
	}
	for i, l := range s.logs {
		s.atDawn[i] = len(l.entries)
	}
}

// sendAgain repeats events of entities that may be due for removal before a till reads them.
func (s *shop) sendAgain() {
	for _, o := range s.ordered {
		if e := o.sales[0]; s.mode != sequence.Arrival && e.published && !o.wasRemoved && !o.jumped && s.jumpDay >= shopDays && s.oneIn(3) {
			o.resent = true
			s.publish(e)
		}
	}
}

// trade publishes a day's records amid faults, and then heals them.
func (s *shop) trade(day int) {
	script := slices.Clone(s.keptBack)
	s.keptBack, s.healed = nil, false
	script = append(script, s.invent(2+s.roll(5), false)...)
	steps, restore := len(script)+6, func() {}
	backUpAt, dropAt := s.roll(steps), s.roll(steps)
	restoreAt := backUpAt + 1 + s.roll(8)
	for i := 0; i < steps && s.failure == ""; i++ {
		for n := len(s.open()); n < 2 || n < 3 && s.oneIn(30); n++ {
			if day == s.reportDay && s.oneIn(2) {
				s.openTill(orderMachine)
			} else {
				s.openTill(s.machines()...)
			}
		}
		if i < len(script) {
			s.publish(script[i])
		}
		switch {
		case day == s.dropDay && i == dropAt:
			s.drop()
		case day == s.restoreDay && !s.drops && i == backUpAt:
			restore = s.snapshot()
		case i == restoreAt:
			restore()
		}
		if s.oneIn(2) || i >= len(script) {
			s.sleep(2 * s.lag())
		}
		if s.oneIn(7) {
			s.upset()
		}
		if s.oneIn(3) {
			s.manage()
		}
	}
	s.rest()
}

// rest ends the faults, gives healthy tills a generous time to finish, and checks the tables.
func (s *shop) rest() {
	s.healed = true
	s.tell("the faults end")
	s.await(context.Background(), 10*time.Millisecond, func() bool { return s.meddling == 0 })
	for _, t := range s.open() {
		if len(t.machines) < len(s.machines()) {
			t.stop()
		}
	}
	if s.fixed && s.mode == sequence.Dense {
		for _, machine := range s.machines() {
			s.ask(machine, store.RetryMalformed, "")
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	left := ""
	s.await(ctx, 200*time.Millisecond, func() bool {
		if len(s.open()) == 0 {
			s.openTill(s.machines()...)
		}
		left = s.undone(s.machines())
		return s.failure != "" || left == "" && s.meddling == 0 && len(s.open()) == len(s.tills)
	})
	if left != "" {
		s.fail("stuck: long after the faults ended, %s", left)
	}
	s.checkTables()
}
