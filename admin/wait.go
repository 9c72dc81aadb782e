package admin

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/inorder/inorder/internal/entity"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/sequence"
)

// Wait is what stands between an entity, or one of its sources, and its first parked event.
type Wait struct {
	// Kind is gap or gap_timeout for a missing number, retry for a failing handler
	// or hook, hold for a handler that asked for an operator, unknown_event,
	// illegal_transition or below_first for what the machine forbids, and ready
	// while a consumer is due to drain the entity. It is deferred or deferred_timeout
	// for an event that the state does not allow yet, and queued behind another of the
	// entity's waits.
	Kind  string    `json:"kind"`
	Cause string    `json:"cause"`
	Since time.Time `json:"since"`
	// Seq and Type are those of the first of the Parked events.
	Seq    *sequence.Number `json:"seq"`
	Type   string           `json:"type"`
	Parked int64            `json:"parked"`
	// Attempts and NextAttempt are set for the kind retry.
	Attempts    int64     `json:"attempts,omitempty"`
	NextAttempt time.Time `json:"next_attempt,omitzero"`
	Sourced
	// Deadline says that a deadline raised the event.
	Deadline bool `json:"deadline,omitempty"`
	// Awaits names the states that would allow an event that is deferred: `"paid" or "review"`.
	Awaits string `json:"awaits,omitempty"`
}

// Deadline is an event that is due to an entity for staying in its state.
type Deadline struct {
	Event string    `json:"event"`
	DueAt time.Time `json:"due_at"`
	// Status is one of the constants below, and Detail says what it means for this one.
	Status string `json:"status"`
	Detail string `json:"detail"`
}

// How a deadline stands.
const (
	DeadlinePending = "pending" // it is not due yet
	DeadlineLagging = "lagging" // it waits for a consumer, or for its group to catch up
	DeadlineDelayed = "delayed" // it waits for the entity's own events
	DeadlineRaised  = "raised"
)

// waitOf returns that of the line in focus, or nil.
func waitOf(s *entity.Snapshot) *Wait {
	if len(s.Page) == 0 || s.Wait.Kind == "" {
		return nil
	}
	w := &Wait{
		Kind: string(s.Wait.Kind), Cause: s.Wait.Cause, Since: moment(s.Wait.Since),
		Seq: number(s.Page[0].Seq), Type: s.Machine.Table.CurrentEvent(s.Page[0].Type), Parked: s.Parked,
		Sourced: sourced(s.Name), Deadline: s.Page[0].Seq == entity.ByDeadline,
	}
	switch {
	case s.AtGap() && w.Cause != "":
		w.Cause = "missing " + s.Missing().String() + "; the gap hook failed: " + w.Cause
	case s.AtGap():
		w.Cause = "missing " + s.Missing().String()
	case s.Deferred():
		w.Awaits = english.WordSeries(convert(s.Awaited(), strconv.Quote), "or")
		w.Cause = fmt.Sprintf("%q awaits state %s", w.Type, w.Awaits)
	case s.Wait.Kind == entity.WaitRetry:
		w.Attempts = s.Wait.Attempts
		if s.Wait.Owner == 0 && s.Wait.WakeAt > entity.WakeNow {
			w.NextAttempt = moment(s.Wait.WakeAt)
		}
	}
	return w
}

// urgency is lowest for what an operator would see to first.
func urgency(w *entity.Wait) int {
	switch {
	case w.Kind.Holds():
		return 0
	case w.OverdueAt > 0:
		return 1
	case w.Kind == entity.WaitReady || w.Kind == entity.WaitQueued:
		return 3
	}
	return 2
}

// waitsOf returns those of the lines at hand, the most pressing first.
func waitsOf(s *entity.Snapshot) (waits []Wait) {
	defer s.Focus(s.ID)
	for _, l := range slices.SortedStableFunc(slices.Values(s.Lines), func(a, b *entity.Line) int {
		return cmp.Compare(urgency(&a.Wait), urgency(&b.Wait))
	}) {
		s.Focus(l.ID)
		if w := waitOf(s); w != nil {
			waits = append(waits, *w)
		}
	}
	return waits
}

// about says whose wait it is, and what for.
func (w *Wait) about() string {
	text := w.Kind
	if w.Source != "" {
		text += fmt.Sprintf(" in source %q", w.Source)
	}
	if w.Cause != "" {
		text += ": " + w.Cause
	}
	return text
}

func deadlinesOf(s *entity.Snapshot, waits []Wait, rejections []store.Kept) (deadlines []Deadline) {
	delay := slices.IndexFunc(waits, func(w Wait) bool { return s.Machine.Delays(entity.WaitKind(w.Kind)) })
	for _, stored := range s.Deadlines {
		if clock, _ := s.Machine.Clock(s.Deadlines, stored.Event); clock != stored || stored.Event == entity.Removal {
			continue
		}
		d := Deadline{Event: s.Machine.Table.CurrentEvent(stored.Event), DueAt: moment(stored.DueAt)}
		switch own := slices.IndexFunc(waits, func(w Wait) bool { return w.Deadline && w.Type == d.Event }); {
		case stored.Raised && own >= 0:
			d.Status, d.Detail = DeadlineRaised, "its event waits ("+waits[own].about()+")"
		case stored.Raised && slices.ContainsFunc(rejections, func(k store.Kept) bool {
			return k.ByDeadline && s.Machine.SameEvent(k.Type, d.Event) && k.At >= stored.Since
		}):
			d.Status, d.Detail = DeadlineRaised, "its event was rejected, and only a retry brings it back"
		case stored.Raised:
			d.Status, d.Detail = DeadlineRaised, "that happens once for each stay in the state"
		case stored.DueAt > now():
			d.Status, d.Detail = DeadlinePending, "leaving the state cancels it"
		case delay >= 0:
			d.Status, d.Detail = DeadlineDelayed, "the entity's own events come first ("+waits[delay].about()+")"
		default:
			d.Status, d.Detail = DeadlineLagging, "a running consumer raises it once the group has read all that was written by then"
		}
		deadlines = append(deadlines, d)
	}
	return deadlines
}
