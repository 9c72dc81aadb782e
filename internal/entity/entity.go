package entity

import "slices"

// Entity is one that a consumer has work for. Tell it what happens, and then call
// Next. It has at most one load, lookup or commit under way, and beside that at
// most one call.
type Entity struct {
	Machine *Machine
	Key     string
	// Tag is the caller's.
	Tag any

	phase Phase
	// queue holds the events that lack a durable outcome, in arrival order.
	queue    []*Event
	view     *view
	call     call
	duty     duty
	wants    wants
	runLimit runLimit
	choices  map[choice]string
	// largeData is the size of its data, if that does not come with its row.
	largeData int64
	// leased is the lines that this process has claimed or is draining, apart from the entity's own.
	leased []LineID
	// spared is a revoked tenure of which it has no events. None arrives later.
	spared Tenure
	// standing is the lookup hook's answer.
	standing *Standing
	// leaseEnds is when its lease on stored events does, or 0.
	leaseEnds Micros
	// backedUp says that its queue is to be parked, to make room for others.
	backedUp bool
	// contested says that another process has written it since its last commit.
	contested bool
	// abandoned says that it has yet to drop what it had in hand at Abandon.
	abandoned bool

	oneEvent [1]*Event // backs queue
}

// Phase is what an entity is doing, apart from its call.
type Phase uint8

// The phases. An entity leaves the middle three when it is told their result.
const (
	Deciding   Phase = iota // it awaits its call, if anything
	Loading                 // BeginLoad, then Loaded or LoadFailed
	LookingUp               // LookedUp
	Committing              // Change, then Committed or NotCommitted
	Done                    // it can be dropped
)

// duty is what an entity has to do for its stored events.
type duty uint8

const (
	noDuty duty = iota
	toDrain
	toReload // its timer was claimed after its view was loaded
)

// wants is what its last decision found missing.
type wants struct {
	draining bool
	body     *Spot
	bodySize int64
}

// Phase returns what Next last did, unless that has had its result.
func (e *Entity) Phase() Phase { return e.phase }

// Queue returns the events that lack a durable outcome. They must not be changed
// while it is Committing.
func (e *Entity) Queue() []*Event { return e.queue }

// Arrive queues an event.
func (e *Entity) Arrive(ev *Event) {
	if e.queue == nil {
		e.queue = e.oneEvent[:0]
	}
	e.queue = append(e.queue, ev)
}

// Wake says that the process has claimed the timer of a line, with a lease. A deadline's
// comes as that of the entity's own line.
func (e *Entity) Wake(line LineID, leaseEnds Micros) {
	if e.duty, e.leaseEnds = toReload, leaseEnds; !line.Own() && !slices.Contains(e.leased, line) {
		e.leased = append(e.leased, line)
	}
}

// Draining reports whether it has stored events to see to.
func (e *Entity) Draining() bool { return e.duty != noDuty }

// RenewLease reports whether its lease should be extended now, and takes it as done.
// A call on a stored event keeps the lease for as long as it runs, whoever has the
// partition by then.
func (e *Entity) RenewLease(now Micros) bool {
	due := e.leaseEnds != 0 && e.leaseEnds-now < LeaseTime*2/3
	if due {
		e.leaseEnds = now + LeaseTime
	}
	return due
}

// Spill has the entity park its queue, even though it could go on with it.
func (e *Entity) Spill() { e.backedUp = true }

func (e *Entity) spilling() bool {
	return (e.backedUp || e.Calling() && e.call.slow) && len(e.queue) > 0
}

// Memory is that of the stored events and the data that it has loaded.
func (e *Entity) Memory() int64 {
	if e.view == nil || e.phase == Loading {
		return 0
	}
	return e.view.memory + int64(len(e.view.loaded.Data))
}

// Next takes an entity that is Deciding as far as it can go, and returns the phase
// that it has entered. In any phase it may then want a call.
func (e *Entity) Next(p *Process) Phase {
	for e.phase == Deciding {
		if e.abandoned {
			e.dropAbandoned(p)
		}
		e.dropRevoked(p)
		switch calling := e.call.active(); {
		case e.call.Kind == Run && !calling:
			if e.endRun(p) {
				e.phase = Committing
			}
		case e.awaitsRun():
			if !e.call.slow {
				return Deciding
			}
			e.forget(p)
		case calling && !e.spilling():
			if e.call.slow && len(e.queue) == 0 {
				e.forget(p)
			}
			return Deciding
		case len(e.queue) == 0 && e.duty == noDuty:
			e.forget(p)
			e.phase = Done
		case e.view == nil, e.duty == toReload && !calling:
			e.forget(p)
			e.phase = Loading
		case e.mustLookUp(p):
			e.phase = LookingUp
		default:
			d := decision{view: e.view, p: p, e: e, m: e.Machine}
			if d.advance() == atCall && !e.spilling() {
				continue // the draft stays open until the call ends, unless its event is revoked
			}
			switch {
			case !d.seal():
				e.settle(p)
			case e.awaitsRun():
				e.askForRun()
			default:
				e.phase = Committing
			}
		}
	}
	return e.phase
}

// Extra is the size of a large parked record and of large data that the load must bring.
func (e *Entity) Extra() int64 { return e.wants.bodySize + e.largeData }

// BeginLoad returns the request for the store to fill. tenure is the current one.
func (e *Entity) BeginLoad(p *Process, tenure Tenure) *Load {
	e.view = p.spareViews.Get()
	l := &e.view.loaded
	l.Machine, l.Key, l.queue, l.tenure = e.Machine, e.Key, e.queue[:min(len(e.queue), MaxEvents)], tenure
	l.Draining, l.Body, l.LargeData, l.Extra = e.wants.draining, e.wants.body, e.largeData > 0, e.Extra()
	l.leased, l.standing, l.woken = e.leased, e.standing, e.duty != noDuty
	e.duty, e.wants = min(e.duty, toDrain), wants{}
	return l
}

// Loaded says that the request is filled.
func (e *Entity) Loaded(p *Process) {
	l := &e.view.loaded
	if e.phase = Deciding; l.Data == nil && l.DataSize > 0 && (len(e.Machine.Handlers) > 0 || e.Machine.OnReject) {
		e.largeData, e.wants = l.DataSize, wants{l.Draining, l.Body, l.Extra - e.largeData}
		e.forget(p)
		return
	}
	e.view.open()
	e.takeStanding(p)
}

// LoadFailed says that the request was not, or not consistently.
func (e *Entity) LoadFailed(p *Process) {
	e.phase = Deciding
	e.forget(p)
}
