package pipeline

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

const (
	micro = time.Microsecond
	milli = time.Millisecond
)

// simulatedStore gives the time of a commit. Its processors are shared by all that run.
type simulatedStore struct {
	cores int
	// Each commit has a round trip, and each event takes a processor, then waits for
	// something, then holds rows that every other batch needs.
	trip, work, wait, shared time.Duration
	// One commit in every stallEvery stands still for stall.
	stallEvery int
	stall      time.Duration
}

// overhead is the processor time of an empty commit.
const overhead = 200 * micro

type simulatedCommit struct {
	weight             int
	ends, took, queued time.Duration
}

// simulation is a batchSizer with an endless backlog, on a clock of its own.
type simulation struct {
	sizer                  batchSizer
	random                 *rand.Rand
	running                []simulatedCommit
	now, started, rowsFree time.Duration
}

func newSimulation(seed uint64) *simulation {
	return &simulation{sizer: newBatchSizer(63), random: rand.New(rand.NewPCG(seed, 0))}
}

func (s *simulation) start(db simulatedStore, weight int) {
	events := time.Duration(weight / weightUnit)
	work, idle := overhead+events*db.work, db.trip+events*db.wait
	working := 1 + float64(len(s.running))*float64(work)/float64(work+idle)
	slowdown := max(1, working/float64(db.cores)) * (1 + s.random.ExpFloat64()/4)
	c := simulatedCommit{weight: weight, took: idle + time.Duration(slowdown*float64(work))}
	if db.stallEvery > 0 && s.random.IntN(db.stallEvery) == 0 {
		c.took += db.stall
	}
	if db.shared > 0 {
		c.queued = max(0, s.rowsFree-s.now-c.took)
		c.took += c.queued + events*db.shared
		s.rowsFree = s.now + c.took
	}
	c.ends, s.started = s.now+c.took, s.now
	s.running = append(s.running, c)
}

// run returns the events a second, and the time of the slowest commit in a hundred.
func (s *simulation) run(db simulatedStore, d time.Duration) (rate float64, p99 time.Duration) {
	const backlog = 1 << 30
	var times []time.Duration
	for end := s.now + d; s.now < end; {
		if weight := s.sizer.next(backlog, len(s.running), 0, s.now-s.started); weight > 0 {
			s.start(db, (weight+weightUnit-1)/weightUnit*weightUnit)
			continue
		}
		slices.SortFunc(s.running, func(a, b simulatedCommit) int { return cmp.Compare(a.ends, b.ends) })
		c := s.running[0]
		s.running, s.now = s.running[1:], c.ends
		s.sizer.learn(c.weight/weightUnit, c.weight, c.took, c.queued, backlog)
		rate, times = rate+float64(c.weight/weightUnit)/d.Seconds(), append(times, c.took)
	}
	slices.Sort(times)
	return rate, times[len(times)*99/100]
}

// Each rate is a share of what the store could do with no noise or overhead.
var simulatedStores = map[string]struct {
	simulatedStore
	rate float64
	p99  time.Duration
}{
	"fast":            {simulatedStore{cores: 2, trip: 300 * micro, work: 10 * micro}, 0.7 * 200_000, 25 * milli},
	"many cores":      {simulatedStore{cores: 16, trip: 300 * micro, work: 10 * micro}, 0.7 * 1_600_000, 25 * milli},
	"slow statements": {simulatedStore{cores: 8, trip: 300 * micro, work: 50 * micro, wait: milli}, 0.8 * 63_000, 25 * milli},
	"distant":         {simulatedStore{cores: 2, trip: 30 * milli, work: 10 * micro}, 0.7 * 200_000, 200 * milli},
	"contended rows":  {simulatedStore{cores: 8, trip: 300 * micro, work: 10 * micro, shared: 20 * micro}, 0.9 * 50_000, 25 * milli},
	"stalls": {simulatedStore{cores: 2, trip: 300 * micro, work: 10 * micro, stallEvery: 200, stall: 200 * milli},
		0.6 * 200_000, 30 * milli},
}

// Whatever the store was like before, the sizer has to find its way.
func TestBatchSizerFollowsTheStore(t *testing.T) {
	for before, was := range simulatedStores {
		for name, db := range simulatedStores {
			s := newSimulation(1)
			s.run(was.simulatedStore, 2*time.Second)
			s.run(db.simulatedStore, 10*time.Second)
			if rate, p99 := s.run(db.simulatedStore, 10*time.Second); rate < db.rate || p99 > db.p99 {
				t.Errorf("%s after %s: %.0f events a second and a p99 of %v, want %.0f and %v", name, before, rate, p99, db.rate, db.p99)
			}
		}
	}
}

func TestBatchSizerStartsQuickly(t *testing.T) {
	for name, db := range simulatedStores {
		s := newSimulation(1)
		s.run(db.simulatedStore, 30*max(holdTarget, db.trip))
		if rate, _ := s.run(db.simulatedStore, time.Second); rate < 0.8*db.rate {
			t.Errorf("%s: %.0f events a second, want %.0f", name, rate, 0.8*db.rate)
		}
	}
}

func TestOneSlowCommitShrinksBatchesLittleAndManyShrinkThemSoon(t *testing.T) {
	s := newSimulation(1)
	s.run(simulatedStores["fast"].simulatedStore, time.Second)
	settled := s.sizer.size
	if s.sizer.learn(100, int(settled), 10*holdTarget, 0, 0); s.sizer.size < settled/2 {
		t.Errorf("one slow commit took the size from %.0f to %.0f", settled, s.sizer.size)
	}
	for range 10 {
		s.sizer.learn(100, int(s.sizer.size), time.Duration(s.sizer.size/settled*10*float64(holdTarget)), 0, 0)
	}
	if s.sizer.size > settled/6 {
		t.Errorf("a store ten times as slow took the size from %.0f only to %.0f", settled, s.sizer.size)
	}
}

func TestWhenACommitStarts(t *testing.T) {
	idle, busy := newBatchSizer(8), newBatchSizer(8)
	busy.size, busy.usual = 100*weightUnit, 100*weightUnit
	for _, c := range []struct {
		name             string
		sizer            batchSizer
		waiting, running int
		sinceLast        time.Duration
		starts           bool
	}{
		{"none is running", busy, weightUnit, 0, 0, true},
		{"a few wait for company", busy, weightUnit, 1, 0, false},
		{"half a batch does not", busy, 50 * weightUnit, 1, 0, true},
		{"nor does one event under light load", idle, weightUnit, 1, 0, true},
		{"every lane is taken", busy, maxBatch, 2, 0, false},
		{"by commits that are stuck", busy, weightUnit, 2, time.Second, true},
		{"and so is every connection", busy, weightUnit, 8, time.Second, false},
	} {
		if got := c.sizer.next(c.waiting, c.running, 0, c.sinceLast) > 0; got != c.starts {
			t.Errorf("%s: starts = %v", c.name, got)
		}
	}
}
