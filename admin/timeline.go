package admin

import (
	"context"
	"slices"
	"time"

	"github.com/inorder/inorder/internal/entity"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/sequence"
)

// Entry is one line of an entity's timeline.
type Entry struct {
	At time.Time `json:"at"`
	// Kind is applied, ignored, rejected, parked (still), violation, skipped
	// (a range of numbers) or repair.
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
}

type timeline struct {
	*Admin
	key, records string
	limit        int

	entries   []Entry
	truncated bool
	err       error
}

// first returns the entity's first rows in the given order, up to the limit.
func first[T any](ctx context.Context, t *timeline, sql, order string, scan func(store.Row) (T, error)) (rows []T) {
	if t.err == nil {
		rows, t.err = collect(ctx, t.Admin, sql+"AND key = $2 ORDER BY "+order+" LIMIT $3", scan, []byte(t.key), t.limit+1)
	}
	t.truncated = t.truncated || len(rows) > t.limit
	return rows[:min(len(rows), t.limit)]
}

// latest is first for an order that is newest first. It returns the oldest first.
func latest[T any](ctx context.Context, t *timeline, sql, order string, scan func(store.Row) (T, error)) []T {
	rows := first(ctx, t, sql, order, scan)
	slices.Reverse(rows)
	return rows
}

// read gathers the entries in the order that they have within one instant.
func (t *timeline) read(ctx context.Context) error {
	t.entries = []Entry{}
	for _, p := range latest(ctx, t, selectRepairs, "id DESC", scanRepair) {
		t.entries = append(t.entries, repairEntry(p))
	}
	t.entries = append(t.entries, latest(ctx, t,
		"SELECT from_seq, to_seq, at FROM inorder_skips WHERE machine = $1 ", "at DESC, from_seq DESC", scanSkip)...)
	rejections := latest(ctx, t, selectRejected(t.records), "at DESC, arrival DESC", scanKept)
	var steps []Step
	if t.err == nil {
		steps, t.err = t.History(ctx, t.key, t.limit+1)
	}
	t.truncated = t.truncated || len(steps) > t.limit
	t.addSteps(steps[max(0, len(steps)-t.limit):], rejections)
	for _, v := range latest(ctx, t, selectViolations, "at DESC, seq DESC", scanViolation) {
		if !slices.ContainsFunc(rejections, func(k kept) bool { return k.Reason == v.Kind && k.Cause == v.Detail && k.At.Equal(v.At) }) {
			t.entries = append(t.entries, Entry{At: v.At, Kind: "violation", Seq: v.Seq, Type: v.Type, Reason: v.Kind, Detail: v.Detail})
		}
	}
	for _, k := range first(ctx, t, selectParked(t.records), "rank, arrival", scanKept) {
		t.entries = append(t.entries, k.entry(entity.Parked))
	}
	slices.SortStableFunc(t.entries, func(a, b Entry) int { return a.At.Compare(b.At) })
	return t.err
}

// addSteps adds the history, each rejected step with its cause, and then the
// rejections that have no step.
func (t *timeline) addSteps(steps []Step, rejections []kept) {
	rejections = slices.Clone(rejections)
	var at time.Time
	for _, s := range steps {
		if s.At.After(at) { // consumers' clocks differ, and commit order must hold
			at = s.At
		}
		entry := Entry{At: at, Kind: s.Outcome, Seq: s.Seq, Type: s.Type, From: s.From, To: s.To}
		if i := slices.IndexFunc(rejections, func(k kept) bool { return k.version == s.version }); i >= 0 {
			entry.Reason, entry.Detail, entry.Record = rejections[i].Reason, rejections[i].Cause, rejections[i].Record
			rejections = slices.Delete(rejections, i, i+1)
		}
		t.entries = append(t.entries, entry)
	}
	for _, k := range rejections {
		t.entries = append(t.entries, k.entry(entity.Rejected))
	}
}

func (k kept) entry(kind string) Entry {
	return Entry{At: k.At, Kind: kind, Seq: k.Seq, Type: k.Type, Reason: k.Reason, Detail: k.Cause, Record: k.Record}
}

func repairEntry(p Repair) Entry {
	entry := Entry{At: p.DoneAt, Kind: "repair", Reason: p.Action, Detail: p.Result}
	if p.DoneAt.IsZero() {
		entry.At, entry.Detail = p.RequestedAt, "requested; waits for a running consumer"
	}
	if p.Reason != "" {
		entry.Detail += " (" + p.Reason + ")"
	}
	return entry
}

func scanSkip(r store.Row) (Entry, error) {
	var from, to, at int64
	err := r.Scan(&from, &to, &at)
	return Entry{At: moment(at), Kind: entity.Skipped, Seq: number(from), Detail: entity.Span{From: sequence.Number(from), To: sequence.Number(to)}.String()}, err
}
