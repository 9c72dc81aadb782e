package entity

// await returns free once w's call has ended well and is part of the change. It
// asks for the call if there is none, but never before the entity's earlier events
// are committed, nor for a stored event before this process has the lease. A call
// that has ended serves any equal one, so a commit that is redone does not repeat it.
func (d *decision) await(w *Waiter, to string, refusal *Refusal) stop {
	c := &d.e.call
	wanted := purpose{
		kind: Handle, version: d.Row.Version, state: d.Row.State, line: d.line.ID, seq: w.Seq, fingerprint: w.Fingerprint, compensate: d.compensates(w),
	}
	if refusal != nil {
		wanted.kind, wanted.reason = Compensate, refusal.Reason
	}
	switch equal := c.purpose == wanted; {
	case d.advanced() || d.callUsed:
		return atCommit
	case c.phase == running, equal && c.phase == asked:
		return atCall
	case !equal && w.arrived == nil && d.line.Wait.Owner != d.p.Owner:
		return atCommit
	case w.Body == nil:
		return d.needBody(w)
	case !equal:
		d.ask(wanted, w, to, refusal)
		return atCall
	}
	if d.Failure = c.err; c.err != nil {
		d.callUsed = true
		d.waitAfterFailure(w, c.err)
		return blocked
	}
	d.useCall(&c.output)
	return free
}

// useCall makes what a call has left part of the change.
func (v *view) useCall(o *Output) {
	if v.callUsed, v.Staged = true, o.Staged; o.SetsData {
		v.SetsData, v.Data, v.loaded.Data = true, o.Data, o.Data
		v.bytes += int64(len(o.Data))
	}
}

func (d *decision) ask(p purpose, w *Waiter, to string, refusal *Refusal) {
	c := &d.e.call
	*c = call{purpose: p, phase: asked, Task: d.task(p.kind, w, to)}
	if c.Refusal = refusal; d.line.retries(w) {
		c.Attempt += int(d.line.wait.Attempts)
	}
}

func (d *decision) task(kind CallKind, w *Waiter, to string) Task {
	_, number := d.after(w)
	t := Task{
		Kind: kind, Identity: w.Identity, Body: w.Body, Number: number, Data: d.loaded.Data,
		From: d.Row.State, To: to, Attempt: 1, Arrived: w.arrived, Size: w.Size,
	}
	if w.Seq != ByDeadline {
		t.ResetAt = d.src.ResetAt
	} else {
		t.DueAt = d.Deadlines[indexOfDeadline(d.Deadlines, &w.Identity)].DueAt
	}
	return t
}

func (d *decision) needBody(w *Waiter) stop {
	d.outgrown, d.e.wants.body, d.e.wants.bodySize = true, &Spot{d.line.ID, w.Slot}, w.Size
	return atLoad
}
