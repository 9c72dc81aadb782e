package pipeline

import (
	"github.com/inorder/inorder/internal/entity"
	"github.com/inorder/inorder/internal/store"
)

// tracked is an entity with what the pipeline knows about it. It is in memory only
// while it has work in flight.
type tracked struct {
	entity.Entity
	m *Machine
	// era is the one in which it was last loaded.
	era *era
	// index is its place in the table.
	index int
	// queued and resident are the memory of its arrivals, and of its stored events.
	queued, resident int64
	touched          bool
	// claimed says that it counts towards shared.claimed.
	claimed bool

	call   callRun
	commit commitRun
}

func (t *tracked) ref() store.Ref { return store.Ref{Machine: t.m.Name, Key: t.Key} }

// table is the entities in memory.
type table struct {
	l     *loop
	byKey map[*Machine]map[string]*tracked
	all   []*tracked
	// touched are those that were told something in this round.
	touched []*tracked
	spares  entity.Spares[tracked]
}

func (tb *table) get(m *Machine, key string) *tracked {
	t := tb.byKey[m][key]
	if t == nil {
		t = tb.spares.Get()
		t.Machine, t.Key, t.Tag, t.m, t.index = m.Machine, key, t, m, len(tb.all)
		tb.byKey[m][key], tb.all = t, append(tb.all, t)
	}
	return t
}

func (tb *table) remove(t *tracked) {
	last := len(tb.all) - 1
	tb.all[t.index], tb.all[last].index = tb.all[last], t.index
	tb.all[last], tb.all = nil, tb.all[:last]
	if delete(tb.byKey[t.m], t.Key); t.claimed {
		tb.l.claimed.Add(-1)
	}
	if !t.call.inLine {
		tb.spares.Put(t)
	}
}

func (tb *table) touch(t *tracked) {
	if !t.touched {
		t.touched, tb.touched = true, append(tb.touched, t)
	}
}

func (tb *table) touchAll() {
	for _, t := range tb.all {
		tb.touch(t)
	}
}

// advance steps the touched entities.
func (tb *table) advance() {
	for _, t := range tb.touched {
		t.touched = false
		tb.step(t)
	}
	clear(tb.touched)
	tb.touched = tb.touched[:0]
}

// step hands an entity to the stage that it needs, unless advance will. A batch is larger
// than the processor's cache, so each of its entities goes on as soon as it has its result.
func (tb *table) step(t *tracked) {
	l := tb.l
	if t.touched {
		return
	}
	if t.Phase() == entity.Deciding && !t.commit.resting() {
		switch t.Next(&l.process) {
		case entity.Loading:
			l.loads.add(t)
		case entity.LookingUp:
			l.lookups.add(t)
		case entity.Committing:
			l.commits.add(t)
		}
	}
	resident := t.Memory()
	if l.resident, t.resident = l.resident+resident-t.resident, resident; t.Phase() == entity.Done {
		tb.remove(t)
	} else if t.WantsCall() {
		l.calls.add(t)
	}
}

// accept queues each record with its entity.
func (tb *table) accept(m *Machine, records []*record) {
	l, age := tb.l, tb.l.age()
	for _, r := range records {
		switch {
		case l.gaveUp(m, r):
			l.finish(r, false)
		case r.tombstone:
			m.Counters.Events.add(entity.Tombstone, 1)
			l.finish(r, true)
		case r.malformed != nil:
			l.malformed.add(m, r)
		default:
			t := tb.get(m, r.key)
			r.arrived, t.queued = age, t.queued+r.Size
			t.Arrive(&r.Event)
			tb.touch(t)
		}
	}
}

// gaveUp says that a record is to get no outcome in this process.
func (l *loop) gaveUp(m *Machine, r *record) bool {
	return r.Tenure != 0 && r.Tenure <= l.process.Revoked || r.chunk != nil && r.chunk.track.retired.Load() ||
		r.retry != nil && !m.loopEra.continues(r.retry.era) || !m.loopEra.Stage.Open()
}

// wake takes in entities whose timers were claimed, and counted as such.
func (tb *table) wake(m *Machine, timers []store.Claimed, leaseEnds entity.Micros) {
	if !m.loopEra.Stage.Open() {
		tb.l.claimed.Add(-int32(len(timers)))
		return
	}
	for _, timer := range timers {
		t := tb.get(m, timer.Key)
		if t.claimed {
			tb.l.claimed.Add(-1)
		}
		t.claimed = true
		t.Wake(timer.Line, leaseEnds)
		tb.touch(t)
	}
}

// Settled implements entity.Listener.
func (tb *table) Settled(e *entity.Entity, c *entity.Change) {
	t := e.Tag.(*tracked)
	t.m.Counters.add(c)
	t.commit.trouble = trouble{}
	tb.l.monitor.settled(t, c)
}

// Released implements entity.Listener. The budget of an event that a running call
// still uses is given back when the call ends.
func (tb *table) Released(e *entity.Entity, ev *entity.Event, durable bool) {
	t, r := e.Tag.(*tracked), ev.Tag.(*record)
	if t.queued -= r.Size; r.charged && t.uses(ev) {
		t.call.charge, r.charged = t.call.charge+r.Size, false
	}
	tb.l.finish(r, durable)
}
