package entity

import "cmp"

// A pure handler reads only its event, and has no effect but what it stages. So its
// event is consumed on the assumption that it will succeed, and the handlers of such
// a run of events are called when the change is complete, in order. If one does not
// succeed, or what they staged does not, the change is dropped. Shorter runs then
// commit the events before that one, which itself gets an ordinary call. A handler
// that can choose a state is taken to choose the first. If it does not, the change is
// decided again with its choice.

// firstRun is the most events in an entity's first run.
const firstRun = 64

// runLimit is the most events in an entity's next run. Its zero value stands for firstRun.
type runLimit int

func (l runLimit) events() int { return int(l) + firstRun }

func limitOf(events int) runLimit { return runLimit(min(events, MaxEvents) - firstRun) }

// mayRun says that an event of that type can join the draft's run.
func (d *decision) mayRun(eventType string) bool {
	pure, _ := d.m.handler(eventType)
	return pure && len(d.run) < d.e.runLimit.events() && !d.e.HasCall()
}

// joinRun reports whether w's handler is left to the run, and sets where it is taken to lead.
func (d *decision) joinRun(w *Waiter, to *string) bool {
	if !d.mayRun(w.Type) || w.Body == nil || d.line.wait.Kind == WaitRetry && d.line.waitsOn(w) {
		return false
	}
	events := len(d.line.Page) + len(d.e.queue) - d.admitted
	if d.run == nil {
		if events == 1 && !d.advanced() && len(d.m.Table.Targets(d.Row.State, w.Type)) > 1 {
			return false // alone, it has nothing to gain from a guess
		}
		d.run = d.makeRoom(d.p, min(events, d.e.runLimit.events()))
	}
	d.run = append(d.run, d.task(Handle, w, *to))
	t := &d.run[len(d.run)-1]
	if d.e.choices != nil {
		*to = cmp.Or(d.e.choices[choiceOf(t)], *to)
	}
	t.assumed = *to
	return true
}

// choice is an event in a state. What its handler chose there is the best guess for the next run.
type choice struct {
	Identity
	from string
}

func choiceOf(t *Task) choice { return choice{t.Identity, t.From} }

// Follow takes what the next handler of a run has left, and reports whether it succeeded.
// If so, the handler after it gets the data as it now is.
func (r *Result) Follow(m *Machine, run []Task, o Output) bool {
	t := &run[r.Succeeded]
	if r.Staged, r.Err = max(r.Staged, o.Staged), o.check(m, t); r.Err != nil || r.Staged == StagedCode {
		return false
	}
	if to := o.choice(t.To); to != t.assumed {
		r.To = to
		return false
	}
	data := t.Data
	if o.SetsData {
		data, r.Data, r.SetsData = o.Data, o.Data, true
	}
	if t.Data, r.Succeeded = nil, r.Succeeded+1; r.Succeeded < len(run) {
		run[r.Succeeded].Data = data
	}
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
	case !whole && c.output.To != "":
		e.noteChoice(&c.Run[c.succeeded], c.output.To)
	case !whole && (c.err != nil || c.output.Staged == StagedCode):
		e.runLimit = limitOf(c.succeeded)
	case !whole || c.err != nil || !e.awaitsRun(): // it took too long
		e.runLimit = limitOf(c.succeeded / 4)
	default:
		e.view.useCall(&c.output)
		e.choices = nil
		return true
	}
	if *c = (call{}); e.awaitsRun() {
		e.forget(p)
	}
	return false
}

// noteChoice shortens the run after a second wrong guess, so that each event is called
// only a few times, and so that even a handler that keeps changing its mind gets on.
func (e *Entity) noteChoice(t *Task, to string) {
	_, again := e.choices[choiceOf(t)]
	switch {
	case e.choices == nil:
		e.choices = map[choice]string{}
	case again:
		e.runLimit = limitOf(e.call.succeeded)
	default:
		e.runLimit = limitOf(e.call.succeeded + 1)
	}
	e.choices[choiceOf(t)] = to
}

// lengthenRuns follows a commit that has used the entity's call.
func (e *Entity) lengthenRuns() {
	if n := e.runLimit.events(); n == 0 || n == len(e.call.Run) && e.call.quick {
		e.runLimit = limitOf(max(1, 2*n))
	}
}
