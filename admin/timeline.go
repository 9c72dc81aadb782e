package admin

import (
	"context"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/inorder/inorder/internal/entity"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/sequence"
)

// Entry is one line of an entity's timeline.
type Entry struct {
	At time.Time `json:"at"`
	// Kind is applied, ignored, rejected, parked (still), malformed, violation,
	// skipped (a range of numbers) or repair.
	Kind string           `json:"kind"`
	Seq  *sequence.Number `json:"seq"`
	Type string           `json:"type,omitempty"`
	// From and To are set for an event that was consumed.
	From string `json:"from,omitempty"`
	To   string `json:"to,omitempty"`
	// Reason is a rejection's reason, a violation's kind or a repair's action.
	// A violation that is a rejection has only the rejection's entry.
	Reason string `json:"reason,omitempty"`
	Detail string `json:"detail,omitempty"`
	// Record is set only on request.
	Record *Record `json:"record,omitempty"`
	Sourced
	// Deadline says that a deadline raised the event.
	Deadline bool `json:"deadline,omitempty"`
}

type timeline struct {
	// scope asks for one row more than is shown, to tell whether there are more.
	scope        store.Scope
	payloadBytes int

	entries               []Entry
	steps                 []entity.Step
	rejections, malformed []store.Kept
	truncated             bool
	err                   error
}

// take returns the rows to show of a table, in the order that it streams them.
func take[T any](ctx context.Context, t *timeline, table func(context.Context, store.Scope, func(T) error) error) (rows []T) {
	if t.err == nil {
		t.err = table(ctx, t.scope, store.Into(&rows))
	}
	if len(rows) == t.scope.Limit {
		t.truncated, rows = true, rows[:len(rows)-1]
	}
	return rows
}

// takeKept is take for records, which it cuts as they arrive.
func (t *timeline) takeKept(ctx context.Context, table func(context.Context, store.Scope, func(store.Kept) error) error) []store.Kept {
	return take(ctx, t, func(ctx context.Context, scope store.Scope, fn func(store.Kept) error) error {
		return table(ctx, scope, func(k store.Kept) error {
			if k.Body != nil && t.payloadBytes > 0 {
				r := &k.Body.Record
				r.Value = cut(r.Value, t.payloadBytes)
				for i, h := range r.Headers {
					r.Headers[i].Value = cut(h.Value, t.payloadBytes)
				}
			}
			return fn(k)
		})
	})
}

// cut keeps up to n bytes, and splits no character.
func cut(b []byte, n int) []byte {
	if len(b) <= n {
		return b
	}
	for least := max(0, n-utf8.UTFMax+1); n > least && !utf8.RuneStart(b[n]); {
		n--
	}
	return slices.Clone(b[:n])
}

// read gathers the entries in the order that they have within one instant.
func (t *timeline) read(ctx context.Context, a *Admin) error {
	entities := a.entities
	var since entity.Micros // violations from before the steps that are shown would lack their sequel
	steps, err := a.latestSteps(ctx, t.scope.Key, t.scope.Limit)
	if t.entries, t.err = []Entry{}, err; len(steps) == t.scope.Limit {
		t.truncated, since, steps = true, steps[0].At, steps[1:]
	}
	for _, p := range slices.Backward(take(ctx, t, entities.Repairs)) {
		t.entries = append(t.entries, repairEntry(repairOf(p)))
	}
	for _, s := range slices.Backward(take(ctx, t, entities.Skips)) {
		t.entries = append(t.entries, Entry{At: moment(s.At), Kind: entity.Skipped, Seq: number(s.From), Detail: s.String(), Sourced: sourced(s.Source)})
	}
	rejections := t.takeKept(ctx, entities.Rejected)
	t.steps, t.rejections = steps, rejections
	t.addSteps(steps, slices.Clone(rejections))
	for _, v := range slices.Backward(take(ctx, t, entities.Violations)) {
		if v.At >= since && !slices.ContainsFunc(rejections, func(k store.Kept) bool { return k.Reason == v.Kind && k.Cause == v.Detail && k.At == v.At }) {
			t.entries = slices.Insert(t.entries, t.placeOf(v, a), Entry{
				At: moment(v.At), Kind: "violation", Seq: number(v.Seq), Type: v.Type, Reason: v.Kind, Detail: v.Detail, Sourced: sourced(v.Source),
			})
		}
	}
	for _, k := range t.takeKept(ctx, entities.Parked) {
		t.entries = append(t.entries, keptEntry(entity.Parked, k))
	}
	t.malformed = t.takeKept(ctx, entities.Malformed)
	for _, k := range slices.Backward(t.malformed) {
		kind := k.Reason
		k.Reason = ""
		t.entries = append(t.entries, keptEntry(kind, k))
	}
	for i := range t.entries {
		e := &t.entries[i]
		e.Type, e.From, e.To = a.event(e.Type), a.state(e.From), a.state(e.To)
	}
	slices.SortStableFunc(t.entries, func(a, b Entry) int { return a.At.Compare(b.At) })
	return t.err
}

// placeOf returns where a violation goes. If its event came too soon and was consumed in the
// same instant, that is before the step which left the violation's state, or before the event's own.
func (t *timeline) placeOf(v store.Violation, a *Admin) int {
	at := moment(v.At)
	own := slices.IndexFunc(t.entries, func(e Entry) bool {
		return e.To != "" && e.At.Equal(at) && e.Type == v.Type && e.Source == sourced(v.Source).Source && (v.Seq < 0 || e.Seq != nil && *e.Seq == v.Seq)
	})
	if own < 0 || v.Kind != entity.EarlyEvent && v.Kind != entity.Gap {
		return len(t.entries)
	}
	if left := slices.IndexFunc(t.entries[:own], func(e Entry) bool { return e.At.Equal(at) && a.state(e.From) == a.state(v.State) && e.To != e.From }); left >= 0 {
		return left
	}
	return own
}

// suspects returns the malformed records that may be what an entity at a gap is missing.
func (t *timeline) suspects(s *entity.Snapshot) []store.Kept {
	if !s.AtGap() {
		return nil
	}
	missing := s.Missing()
	return slices.DeleteFunc(slices.Clone(t.malformed), func(k store.Kept) bool {
		return k.Seq >= 0 && (k.Seq < missing.From || k.Seq > missing.To)
	})
}

// pruned looks for what a prune leaves of a step. Of an event with no number it leaves
// none, but those are counted.
func (t *timeline) pruned(ctx context.Context, entities store.Entities, s *entity.Snapshot) (bool, error) {
	earliest, err := entities.EarliestSteps(ctx, s.Key)
	for name := range s.Row.Sources.All() {
		s.OpenSource(name)
	}
	return hasPruned(earliest) || slices.ContainsFunc(s.Sources, func(src *entity.Source) bool {
		return hasPruned(src.Steps) || s.Machine.Rules.Mode == sequence.Arrival && !t.truncated && t.lost(src) > max(src.Floor, 0)
	}), err
}

func hasPruned(steps entity.Steps) bool {
	for step := range steps.All() {
		if step.Outcome == entity.Pruned {
			return true
		}
	}
	return false
}

// lost returns a source's last number before the steps that were read.
func (t *timeline) lost(src *entity.Source) sequence.Number {
	if i := slices.IndexFunc(t.steps, func(s entity.Step) bool { return s.Source == src.Name && s.Seq >= 0 }); i >= 0 {
		return t.steps[i].Seq - 1
	}
	return src.Last
}

// addSteps adds the history, each rejected step with its cause, and then the
// rejections that have no step. They are given newest first.
func (t *timeline) addSteps(steps []entity.Step, rejections []store.Kept) {
	var at entity.Micros
	for _, s := range steps {
		at = max(at, s.At) // consumers' clocks differ, and commit order must hold
		entry := Entry{At: moment(at), Kind: s.Outcome, Seq: number(s.Seq), Type: s.Type, From: s.From, To: s.To, Sourced: sourced(s.Source), Deadline: s.ByDeadline}
		if i := slices.IndexFunc(rejections, func(k store.Kept) bool { return k.Version == s.Version }); i >= 0 {
			entry.Reason, entry.Detail, entry.Record = rejections[i].Reason, rejections[i].Cause, recordOf(rejections[i].Body)
			rejections = slices.Delete(rejections, i, i+1)
		}
		t.entries = append(t.entries, entry)
	}
	for _, k := range slices.Backward(rejections) {
		t.entries = append(t.entries, keptEntry(entity.Rejected, k))
	}
}

func keptEntry(kind string, k store.Kept) Entry {
	return Entry{
		At: moment(k.At), Kind: kind, Seq: number(k.Seq), Type: k.Type, Reason: k.Reason, Detail: k.Cause, Record: recordOf(k.Body),
		Sourced: sourced(k.Source), Deadline: k.ByDeadline,
	}
}

func repairEntry(p Repair) Entry {
	entry := Entry{At: p.DoneAt, Kind: "repair", Reason: p.Action, Detail: p.Result, Sourced: p.Sourced}
	if p.DoneAt.IsZero() {
		entry.At, entry.Detail = p.RequestedAt, "requested; waits for a running consumer"
	}
	if p.Reason != "" {
		entry.Detail += " (" + p.Reason + ")"
	}
	return entry
}
