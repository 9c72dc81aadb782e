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
			w.tell("%s %s: %s at %d v%d r%d, steps %v, wait %q, parked %v, rejected %v, effects %v", by.role, d.key,
				r.now.current, r.now.seq, r.now.version, r.now.revision, fresh, r.now.wait, r.now.parked, r.now.rejected, r.now.effects)
			if len(r.now.parked) > len(l.parked) && r.now.wait == "ready" && w.handling[d] > 0 {
				w.saw("a spill")
			}
			if r.run(); l.wait != "" {
				w.saw("waits: " + l.wait)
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
		if l := w.ledgers[d.key]; l.waiting && w.excuse(d, l) == "" {
			return fmt.Sprintf("%s waits (%s) with %v", d.key, l.wait, l.parked)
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
		if len(l.parked) > 0 {
			w.saw("ends waiting: " + w.excuse(d, l))
		}
	}
	if w.db.count("inorder_history") > 1 {
		w.saw("blocks in " + string(w.mode))
	}
	if w.db.count("inorder_seen WHERE bucket > 1") > 0 {
		w.saw("a second generation of buckets")
	}
}
