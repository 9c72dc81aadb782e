package entity

// A pure handler reads only its event, and has no effect but what it stages. So its
// event is consumed on the assumption that it will succeed, and the handlers of such
// a run of events are called when the change is complete, in order. If one does not
// succeed, or what they staged does not, the change is dropped. Shorter runs then
// commit the events before that one, which itself gets an ordinary call.

// firstRun is the most events in an entity's first run.
const firstRun = 64

// runLimit is the most events in an entity's next run. Its zero value stands for firstRun.
type runLimit int

func (l runLimit) events() int { return int(l) + firstRun }

func limitOf(events int) runLimit { return runLimit(min(events, MaxEvents) - firstRun) }

// mayRun says that an event of that type can join the draft's run.
func (d *decision) mayRun(eventType string) bool {
	return d.m.Pure[eventType] && len(d.run) < d.e.runLimit.events() && !d.e.HasCall()
}

// joinRun reports whether w's handler is left to the run.
func (d *decision) joinRun(w *Waiter, to string) bool {
	if !d.mayRun(w.Type) || w.Body == nil || d.wait.Kind == WaitRetry && d.waitsOn(w) {
		return false
	}
	if d.run == nil {
		d.run = make([]Task, 0, min(len(d.line)+len(d.e.queue)-d.admitted, d.e.runLimit.events()))
	}
	d.run = append(d.run, d.task(Handle, w, to))
	return true
}

// askForRun keeps a sealed change back until its run has been called.
func (e *Entity) askForRun() {
	e.call = call{purpose: purpose{kind: Run}, phase: asked, Task: Task{Kind: Run, Run: e.view.run}}
	for i := range e.view.run {
		if t := &e.view.run[i]; t.Arrived == nil {
			e.call.Size += t.Size
		}
	}
}

// awaitsRun says that the view's change is sealed, and lacks only its run.
func (e *Entity) awaitsRun() bool { return e.view != nil && len(e.view.run) > 0 }

// endRun reports whether the run that has returned completes the view's change.
func (e *Entity) endRun(p *Process) bool {
	c := &e.call
	switch whole := c.succeeded == len(c.Run); {
	case !whole && (c.err != nil || c.staged == StagedCode):
		e.runLimit = limitOf(c.succeeded)
	case !whole || c.err != nil || !e.awaitsRun(): // it took too long
		e.runLimit = limitOf(c.succeeded / 4)
	default:
		e.view.callUsed, e.view.Staged = true, c.staged
		return true
	}
	if *c = (call{}); e.awaitsRun() {
		e.forget(p)
	}
	return false
}

// lengthenRuns follows a commit that has used the entity's call.
func (e *Entity) lengthenRuns() {
	if n := e.runLimit.events(); n == 0 || n == len(e.call.Run) && e.call.quick {
		e.runLimit = limitOf(max(1, 2*n))
	}
}
