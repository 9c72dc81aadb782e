package pipeline

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/inorder/inorder/internal/entity"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/sequence"
)

const (
	lookEvery = 250 * time.Millisecond
	// slowCall is when a running call stops holding back offsets and memory.
	slowCall = time.Second
	// longQueue is when a queue behind quicker calls does.
	longQueue = 5 * time.Second
	// window is the time over which failures and parking are weighed, and
	// enough is the least number of cases that says anything.
	window = time.Second
	enough = 100
)

// monitor does what falls due as time passes: it relieves memory, renews leases,
// slows reading while most handlers fail, and reports the flow.
type monitor struct {
	l                   *loop
	looked, windowStart time.Time
	progress, alive     time.Time
	renewing            bool
	// In this window: events consumed; events that failed; entities seen for the
	// first time; and those of them that parked on a gap.
	consumed, failed, met, midLife int
}

func (s *monitor) settled(t *tracked, c *entity.Change) {
	if s.consumed += len(c.Steps); c.Base.Revision == 0 {
		s.met++
	}
	if c.OnlyRow {
		return
	}
	if len(c.Unpark) > 0 {
		s.progress = s.l.now
	}
	for i := range c.Waits {
		s.noteWait(t, c, &c.Waits[i])
	}
}

func (s *monitor) noteWait(t *tracked, c *entity.Change, w *entity.LineWait) {
	about := func(more ...any) []any {
		if w.Line.Source != "" {
			more = append(more, "source", w.Line.Source)
		}
		return append([]any{"machine", t.m.Name, "key", t.Key, "seq", max(w.HeadSeq, sequence.None), "wait", w.Kind}, more...)
	}
	switch {
	case c.Failure != nil && w.Cause != "":
		s.failed++
		s.l.log.warn("a handler or hook failed; its entity waits", about("attempts", w.Attempts, "error", c.Failure)...)
	case w.Kind == entity.WaitGap && !w.TimedOut:
		if c.Base.Revision == 0 && c.Row.Version == 0 && c.Row.Last == sequence.None {
			s.midLife++
		}
	case w.Stamps != "" && w.Kind != entity.WaitDeferred && len(c.Violations) > 0:
		s.l.log.warn("an entity is stuck; see `inorder explain`", about("cause", cmp.Or(w.Cause, string(w.Kind)))...)
	}
}

func (s *monitor) look() {
	l := s.l
	if l.now.Sub(s.looked) < lookEvery {
		return
	}
	s.looked = l.now
	var leased []store.Ref
	for _, t := range l.table.all {
		if !s.renewing && t.RenewLease(l.process.Now) {
			leased = append(leased, t.ref())
		}
		lent := t.Phase() == entity.Loading || t.Phase() == entity.Committing // another goroutine reads its events
		for _, ev := range t.Queue() {
			if !lent && !t.uses(ev) {
				ev.Tag.(*record).detach()
			}
		}
		s.relieve(t)
	}
	s.renew(leased)
	if l.now.Sub(s.windowStart) >= window {
		s.weighWindow()
	}
	s.report()
}

// relieve has an entity park its queue if that holds others up: behind a slow
// call, behind stored events, or taking much of a budget that has run out.
func (s *monitor) relieve(t *tracked) {
	l, queue := s.l, t.Queue()
	if t.Calling() && l.now.Sub(t.call.started) > slowCall {
		t.Slow()
		t.call.slow.Store(true)
		l.table.touch(t)
	}
	if len(queue) < 2 {
		return
	}
	age := l.age() - queue[len(queue)/2].Tag.(*record).arrived
	greedy := t.HasCall() && t.queued > l.budget.size/16 && l.budget.exhausted()
	if age > lookEvery && (greedy || t.Draining() || t.Calling() && age > longQueue) {
		t.Spill()
		l.table.touch(t)
	}
}

func (s *monitor) renew(refs []store.Ref) {
	if len(refs) == 0 {
		return
	}
	l := s.l
	s.renewing = true
	lease := store.Lease{Owner: l.owner, Ends: l.process.Now + entity.LeaseTime}
	l.offload(time.Duration(entity.LeaseTime)*time.Microsecond, func(ctx context.Context) func() {
		// If this fails, another consumer may repeat a handler, which is allowed.
		_ = store.RenewLeases(ctx, l.Store, refs, lease)
		return func() { s.renewing = false }
	})
}

func (s *monitor) weighWindow() {
	l := s.l
	failing := s.failed >= enough && s.failed > s.consumed
	if l.throttled.Swap(failing) != failing && failing {
		l.log.warn("most handlers fail; reading is slowed until they recover", "failed", s.failed, "consumed", s.consumed)
	}
	if s.met >= enough {
		if s.midLife*10 >= s.met*8 {
			l.log.warn("nearly every new entity starts mid-life and parks; if they were under way before "+
				"this consumer, give their states to `inorder import`", "entities", s.met, "parked", s.midLife)
		}
		s.met, s.midLife = 0, 0
	}
	s.windowStart, s.consumed, s.failed = l.now, 0, 0
}

func (s *monitor) report() {
	l := s.l
	flow := Flow{Running: true, Active: len(l.table.all), Throttled: l.throttled.Load(), Progress: s.progress, StoreErr: l.outage.err}
	if err := l.erasErr.Load(); err != nil && flow.StoreErr == nil {
		flow.StoreErr = *err
	}
	for _, m := range l.Machines {
		if stage := m.era.Load().Stage; stage != store.Live && !stage.Gone() {
			if flow.Rebuilding == nil {
				flow.Rebuilding = map[string]string{}
			}
			flow.Rebuilding[m.Name] = strings.Replace(string(stage), string(store.Stopping), string(store.Finishing), 1)
		}
	}
	if a := l.assigned(); a != nil {
		read := a.lag(&flow)
		if flow.CaughtUp = read && l.idle() && flow.Rebuilding == nil; read && (l.outage.err == nil || l.idle()) {
			s.alive = l.now
		}
	}
	if s.progress.After(s.alive) {
		s.alive = s.progress
	}
	flow.Alive = s.alive
	l.Report(flow)
}
