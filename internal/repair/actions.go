package repair

import (
	"fmt"

	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/sequence"
)

// Plan is what an action would do to an entity.
type Plan struct {
	// Text says what, or why nothing.
	Text  string
	write func(*writes)
}

// Possible reports whether the action would do anything.
func (p Plan) Possible() bool { return p.write != nil }

func refuse(cause string) Plan { return Plan{Text: cause} }

// carryOut adds the plan to w, and returns the result to record.
func (p Plan) carryOut(w *writes) string {
	if !p.Possible() {
		return Nothing + p.Text
	}
	p.write(w)
	return p.Text
}

// Plan decides what an action would do. It does no I/O.
func (e *Entity) Plan(action string) Plan {
	switch {
	case e.Row.Revision == 0:
		return refuse("there is no such entity")
	case action == Skip:
		return e.skip()
	case action == Retry:
		return e.retry()
	case action == Reset:
		return e.reset()
	}
	return refuse(fmt.Sprintf("the action %q is unknown", action))
}

func (e *Entity) skip() Plan {
	switch {
	case len(e.Page) == 0:
		return refuse("the entity waits for nothing")
	case e.AtGap():
		from, to := e.Missing()
		return Plan{"give up on " + Numbers(from, to), func(w *writes) {
			w.skips.Ref(e.Ref).Int(e.Row.Epoch, int64(from), int64(to), w.now)
			row := e.Row
			row.Last = to
			w.wake(e.Ref, row, 0)
		}}
	case e.Wait.Kind == store.WaitReady:
		return refuse("nothing stops the entity: its parked events are next for a consumer")
	}
	text, verdict := "give up on "+e.head(), store.Skipped
	if e.Page[0].Verdict == store.Skipped { // only its rejection hook can have kept it in line
		text, verdict = text+" without its rejection hook, which keeps failing", store.Dropped
	}
	return Plan{text, func(w *writes) {
		w.verdicts.Ref(e.Ref).Int(e.Page[0].Rank, e.Page[0].Arrival).Text(verdict)
		w.wake(e.Ref, e.Row, 0)
	}}
}

func (e *Entity) retry() Plan {
	switch {
	case e.Rewinds():
		return Plan{"rewind " + Events(e.Rewind.Events) + " and try again", e.rewind}
	case len(e.Page) == 0:
		return refuse("no event is held, and none was rejected since the last one applied")
	case e.AtGap():
		return refuse("the entity waits for " + Numbers(e.Missing()) + ", which no retry can bring")
	}
	return Plan{"try " + e.head() + " again", func(w *writes) {
		if e.Wait.Kind == store.WaitRetry || e.Wait.Kind == store.WaitHold {
			w.wake(e.Ref, e.Row, 0)
		} else { // keeping the wait spares its violation from being counted again
			w.add(Nudge([]store.Ref{e.Ref}))
		}
	}}
}

// rewind moves the entity back to before the first rejected event.
func (e *Entity) rewind(w *writes) {
	row := e.Row
	switch e.rules.Mode {
	case sequence.Dense:
		if row.Last = e.Rewind.Seq - 1; row.Last < e.rules.First && row.Last > row.Floor {
			row.Last = sequence.None
		}
	case sequence.Increasing:
		row.Last = max(e.Rewind.before, row.Floor)
	case sequence.Arrival:
		if row.Last -= sequence.Number(e.Rewind.Events); row.Last <= 0 {
			row.Last = sequence.None
		}
	}
	e.unconsume(w, e.Rewind.Version)
	w.wake(e.Ref, row, e.Rewind.Events)
}

// unconsume parks again the events consumed from a version on, none of them
// applied. It takes their history rows back; their violations stay.
func (e *Entity) unconsume(w *writes, version int64) {
	unnumbered := store.Flag(e.rules.Mode == sequence.Arrival)
	w.add(parkConsumed.Set(1).Ref(e.Ref).Int(version, w.now, unnumbered).Text("{}"))
	w.unreject.Ref(e.Ref).Int(version)
	w.unconsume.Ref(e.Ref).Int(version)
}

// reset starts a new numbering. The events that were rejected for bearing its
// numbers are parked again, to be applied.
func (e *Entity) reset() Plan {
	switch {
	case e.rules.Mode == sequence.Arrival:
		return refuse("the machine has no numbers")
	case e.Row.Last == sequence.None:
		return refuse("the entity has consumed no number")
	}
	r, text := e.Refused, "start the numbering afresh"
	again := r.Events
	if r.Applied == 0 {
		again += r.Overtook
	}
	if again > 0 {
		text += " and try " + Events(again) + " again"
	}
	if r.Applied > 0 {
		text += "; " + Events(r.Overtook) + " consumed since cannot be taken back, and may leave a gap to skip"
	}
	return Plan{text, func(w *writes) {
		row := e.Row
		row.Position, row.Epoch = sequence.Start(), max(w.now, row.Epoch+1)
		if r.Events > 0 {
			w.add(parkRefused.Set(1).Ref(e.Ref).Int(e.Row.Epoch, r.Since, w.now),
				dropRefused.Set(1).Ref(e.Ref).Int(e.Row.Epoch, r.Since))
			row.High = r.High
		}
		if again > r.Events {
			e.unconsume(w, r.version)
		}
		if row.Waiting || again > r.Events {
			row.High = max(row.High, e.Row.High)
		}
		w.wake(e.Ref, row, again)
	}}
}

func (e *Entity) head() string {
	if head := e.Page[0]; head.Seq >= 0 {
		return fmt.Sprintf("event %d (%q)", head.Seq, head.Type)
	}
	return fmt.Sprintf("the event %q", e.Page[0].Type)
}

// Numbers names a range of sequence numbers.
func Numbers(from, to sequence.Number) string {
	if from == to {
		return fmt.Sprintf("number %d", from)
	}
	return fmt.Sprintf("numbers %d to %d", from, to)
}

// Events names a count of events.
func Events(n int64) string {
	if n == 1 {
		return "1 event"
	}
	return fmt.Sprintf("%d events", n)
}
