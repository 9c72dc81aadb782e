package simulation

import (
	"fmt"
	"slices"

	"github.com/inorder/inorder/consumer/stream"
)

// audit has the model follow a write, before any other task runs.
func (w *world) audit(by writer) {
	if w.failure != "" {
		return
	}
	var key string
	var revision int64
	var written []string
	w.db.each("SELECT key, revision FROM inorder_entities", []any{&key, &revision}, func() {
		if revision != w.ledgers[key].revision {
			written = append(written, key)
		}
	})
	for _, d := range w.doors {
		if l := w.ledgers[d.key]; slices.Contains(written, d.key) {
			r := review{world: w, ledger: l, door: d, by: by, now: w.readHolding(d, l.latestEffect)}
			fresh := slices.DeleteFunc(slices.Clone(r.now.steps), func(s step) bool { return s.version <= l.version })
			w.tell("%s(%d) %s: %s at %v v%d r%d, steps %v, waits %v, parked %v, rejected %v, deadlines %v, effects %v", by.role, by.release, d.key, r.now.current,
				r.now.positions, r.now.version, r.now.revision, fresh, r.now.waits, r.now.parked, r.now.rejected, r.now.deadlines, r.now.effects)
			if len(r.now.parked) > len(l.parked) && r.now.waitOf(line{}).kind == "ready" && w.handling[d] > 0 {
				w.saw("a spill")
			}
			r.run()
			for _, t := range l.waits {
				w.saw("waits: " + t.kind)
			}
			if len(l.waits) > 40 {
				w.saw("a throng")
			}
		}
	}
}

// auditCheckpoints checks the offsets that the store has, and reports whether they
// are at the ends of the logs.
func (w *world) auditCheckpoints() (atEnds bool) {
	var stored [partitions]stream.Offset
	var i int
	var offset stream.Offset
	w.db.each("SELECT part, pos FROM inorder_progress", []any{&i, &offset}, func() { stored[i] = offset })
	atEnds = true
	for i, offset := range stored {
		w.requireDurable(i, min(w.checkpoints[i], offset), offset)
		atEnds = atEnds && int(offset) == len(w.broker.logs[i])
	}
	w.checkpoints = stored
	return atEnds
}

// requireDurable checks records that an offset has passed.
func (w *world) requireDurable(partition int, from, to stream.Offset) {
	for offset := from; offset < to; offset++ {
		e := w.broker.logs[partition][offset].event
		if e != nil && !w.ledgers[e.door.key].durable(e) {
			w.fail("lost: the offset has passed %v, which the store does not have", e)
		}
		if e == nil && w.db.count("inorder_malformed WHERE CAST(envelope AS text) ->> 'partition' = ? AND CAST(envelope AS text) ->> 'offset' = ?",
			partition, int64(offset)) != 1 {
			w.fail("lost: the offset has passed a malformed record that is not kept once")
		}
	}
}

// unfinished returns what healthy consumers have yet to do, or "".
func (w *world) unfinished() string {
	switch {
	case !w.auditCheckpoints() || slices.Contains(w.broker.rewound[:], true):
		return "the logs are not read to their ends"
	case w.db.count("inorder_repairs WHERE done_at = 0") > 0:
		return "a repair is pending"
	}
	for _, d := range w.doors {
		l := w.ledgers[d.key]
		for _, t := range l.waits {
			if w.excuse(d, l, t) == "" {
				return fmt.Sprintf("%s waits (%v) in %s with %v", d.key, t, l.state, l.parked)
			}
		}
		if typ := w.unraised(l); typ != "" {
			return fmt.Sprintf("%s has yet to raise %s in %s, with %v", d.key, typ, l.state, l.deadlines)
		}
	}
	return ""
}

// auditEnd checks all records once more, and that no effect has escaped the model.
func (w *world) auditEnd() {
	for i, log := range w.broker.logs {
		w.requireDurable(i, 0, stream.Offset(len(log)))
	}
	for _, d := range w.doors {
		l := w.ledgers[d.key]
		if stray := w.readHolding(d, l.latestEffect).effects; len(stray) > 0 {
			w.fail("effects: %s has %v, without a write of its entity", d.key, stray)
		}
		for _, t := range l.waits {
			w.saw("ends waiting: " + w.excuse(d, l, t))
		}
	}
	if w.db.count("inorder_history") > 1 {
		w.saw("blocks in " + string(w.mode))
	}
	if w.db.count("inorder_sources") > 0 {
		w.saw("sources apart from the row")
	}
	if w.db.count("inorder_seen WHERE bucket > 1") > 0 {
		w.saw("a second generation of buckets")
	}
}
