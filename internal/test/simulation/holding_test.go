package simulation

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/inorder/inorder/internal/entity"
	"github.com/inorder/inorder/sequence"
)

func (db *database) skippedByTimeout(key, source string, version int64) bool {
	return db.count("inorder_repairs WHERE key = ? AND CAST(source AS text) = ? AND version = ? AND reason = 'on_gap_timeout: skip'", []byte(key), source, version) > 0
}

// holding is what the store has of one entity.
type holding struct {
	current, stored                 string // its state and its data
	version, revision, latestEffect int64
	// waiting and others are the row's flags for its own line and for the rest, and hasClocks for its deadlines.
	waiting, others, hasClocks bool
	unknown, joins             bool

	positions        map[string]position
	waits            []wait
	steps            []step
	parked, rejected []kept
	skips            []span
	deadlines        []deadline
	// effects are the new ones.
	effects []effect
}

// position is that of a source. known says that its numbering has been started.
type position struct {
	last, resetAt, version int64
	known                  bool
}

func (h *holding) joining(source string) bool {
	return h.joins && (source == "" || !h.positions[source].known)
}

type line struct{ source, apart string }

type wait struct {
	line
	kind                              string
	counted, wakeAt, owner, overdueAt int64
}

func (h *holding) waitOf(l line) wait {
	if i := slices.IndexFunc(h.waits, func(w wait) bool { return w.line == l }); i >= 0 {
		return h.waits[i]
	}
	return wait{}
}

// step has no event if it is a direct transition or a deadline's.
type step struct {
	event                          *event
	version, seq, at               int64
	source, outcome, typ, from, to string
	byDeadline                     bool
}

func (s step) String() string {
	return fmt.Sprintf("v%d:%s%d %s %s %s>%s", s.version, s.source, s.seq, s.outcome, s.typ, s.from, s.to)
}

// kept is a parked or a rejected event.
type kept struct {
	event          *event
	arrival, after int64
	hasStep        bool
	reason         string
	// These are only for a parked one.
	line              line
	skips, deferredAt int64
}

func (k kept) is(o kept) bool {
	return k.event == o.event && k.arrival == o.arrival && k.reason == o.reason
}

// isRefusal says that it was turned away for its number.
func (k kept) isRefusal() bool { return k.reason == "conflict" || k.reason == "stale" }

func (k kept) String() string { return k.event.String() + k.reason }

type span struct {
	source   string
	from, to int64
}

func (s span) has(n number) bool { return n.source == s.source && s.from <= n.seq && n.seq <= s.to }

// effect is a row that the service wrote, and the version of the entity that it saw.
type effect struct {
	version int64
	what    string
}

func (h *holding) isParked(e *event) bool {
	return slices.ContainsFunc(h.parked, func(k kept) bool { return k.event == e })
}

// refused says that e was turned away for its number, though it may await the hook.
func (h *holding) refused(e *event) bool {
	return slices.ContainsFunc(slices.Concat(h.parked, h.rejected), func(k kept) bool { return k.event == e && k.isRefusal() })
}

const ofDoor = " WHERE key = ?1 AND machine = '" + machineName + "' "

// readSources reads the row, and the positions and steps of all sources. Of the core, it
// uses only the readers of their formats.
func (w *world) readSources(key []byte) (h holding) {
	var source string
	var packed, inRow []byte
	addSteps := func(source string, steps entity.Steps) {
		for s := range steps.All() {
			if s.Outcome != entity.Pruned {
				h.steps = append(h.steps, step{nil, s.Version, int64(s.Seq), s.At, source, s.Outcome, current(s.Type), current(s.From), current(s.To), s.ByDeadline})
				if s.Seq != sequence.None {
					h.steps[len(h.steps)-1].event = w.eventOf(s.Fingerprint)
				}
			}
		}
	}
	addSource := func(source string, p entity.Packed) {
		n, version, err := p.Unpack()
		check(err)
		h.positions[source] = position{max(0, int64(n.Last)), n.ResetAt, version, n.Last >= 0 || n.FloorAt+n.ResetAt > 0}
		addSteps(source, n.Steps)
	}
	var own position
	var data []byte
	w.db.each(`SELECT steps, sources, state, data, version, revision, max(seq, 0), coalesce(reset_at, 0), waiting IS 1, others IS 1, timed IS 1,
			unknown IS 2, unknown IS 1 FROM inorder_entities`+ofDoor,
		[]any{&packed, &inRow, &h.current, &data, &h.version, &h.revision, &own.last, &own.resetAt, &h.waiting, &h.others, &h.hasClocks, &h.unknown, &h.joins},
		func() { addSteps("", entity.Steps(packed)) }, key)
	own.version, h.current = h.version, current(h.current)
	h.stored, h.positions = string(data), map[string]position{"": own}
	for source, p := range entity.Sources(inRow).All() {
		addSource(source, p)
	}
	if w.sourced {
		w.db.each("SELECT source, packed FROM inorder_sources"+ofDoor, []any{&source, &packed}, func() { addSource(source, entity.Packed(packed)) }, key)
	}
	w.db.each("SELECT source, steps FROM inorder_history"+ofDoor, []any{&source, &packed}, func() { addSteps(source, entity.Steps(packed)) }, key)
	slices.SortFunc(h.steps, func(a, b step) int { return cmp.Compare(a.version, b.version) })
	return h
}

func (w *world) readHolding(d *door, latestEffect int64) holding {
	key := []byte(d.key)
	h := w.readSources(key)
	var t wait
	w.db.each("SELECT source, apart, kind, parked, wake_at, owner, overdue_at FROM inorder_waits"+ofDoor+"ORDER BY source, apart",
		[]any{&t.source, &t.apart, &t.kind, &t.counted, &t.wakeAt, &t.owner, &t.overdueAt}, func() { h.waits = append(h.waits, t) }, key)
	var k kept
	var fingerprint, seq int64
	var typ string
	keep := func(list *[]kept, query string) {
		w.db.each(query, []any{&fingerprint, &seq, &typ, &k.arrival, &k.after, &k.hasStep, &k.reason, &k.line.source, &k.line.apart, &k.skips, &k.deferredAt}, func() {
			if seq == byDeadline {
				k.event = w.raisedBy(d, deadlineID{current(typ), fingerprint})
			} else {
				k.event = w.eventOf(fingerprint)
			}
			*list = append(*list, k)
		}, key)
	}
	keep(&h.parked, "SELECT fingerprint, seq, type, arrival, 0, 0, verdict, source, apart, skips, deferred_at FROM inorder_parked"+ofDoor+
		"ORDER BY source, apart, rank, arrival")
	keep(&h.rejected, "SELECT fingerprint, seq, type, arrival, after, has_step, reason, '', '', 0, 0 FROM inorder_rejected"+ofDoor)
	var gap span
	var resetAt int64
	w.db.each("SELECT source, reset_at, from_seq, to_seq FROM inorder_skips"+ofDoor, []any{&gap.source, &resetAt, &gap.from, &gap.to}, func() {
		if resetAt == h.positions[gap.source].resetAt {
			h.skips = append(h.skips, gap)
		}
	}, key)
	if dl := (deadline{}); w.timed {
		w.db.each("SELECT event, version, since, due_at, wake_at, raised FROM inorder_deadlines"+ofDoor+"ORDER BY event",
			[]any{&dl.typ, &dl.clock, &dl.since, &dl.dueAt, &dl.wakeAt, &dl.raised}, func() { w.addDeadline(&h, dl) }, key)
	}
	var e effect
	h.latestEffect = latestEffect
	w.db.each("SELECT id, version, what FROM effects WHERE key = ? AND id > ? ORDER BY id", []any{&h.latestEffect, &e.version, &e.what},
		func() { h.effects = append(h.effects, e) }, key, latestEffect)
	return h
}

func (w *world) eventOf(fingerprint int64) *event {
	e := w.byFingerprint[fingerprint]
	if e == nil || e.written.IsZero() {
		panic("the store holds an event that nobody sent")
	}
	return e
}
