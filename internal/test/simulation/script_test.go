package simulation

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/sequence"
)

// fate is what an event's handler makes of it.
type fate string

const (
	succeeds fate = ""
	rejects  fate = "rejects" // until an operator retries it
	holds    fate = "holds"   // likewise
	misses   fate = "misses"  // with an ExecOne
	fails    fate = "fails"
	stumbles fate = "stumbles" // at once, and only at its first attempt
	// These succeed, and call Transition inside InTx.
	movesItself    fate = "moves itself"
	movesNeighbour fate = "moves its neighbour"
)

// event is what a producer meant.
type event struct {
	door *door
	name string
	seq  int64
	typ  string
	fate fate
	body []byte
	// written is when it first left its producer. Its copies bear the same time.
	written time.Time
}

func (e *event) String() string { return fmt.Sprintf("%s(%d %s %s)", e.name, e.seq, e.typ, e.fate) }

func (e *event) expose() {
	if e.written.IsZero() {
		e.written = time.Now()
	}
}

func (e *event) record() stream.Record {
	e.expose()
	return stream.Record{Key: []byte(e.door.key), Value: e.body, Time: e.written}
}

// door is an entity as its producer and its operator know it.
type door struct {
	key  string
	home int
	// events has them all, and latest those of the latest numbering that the gap hook can find.
	events []*event
	latest map[int64]*event
	// standing is where it was before the consumers started, if anywhere.
	standing *standing
	// unknowable says that the lookup hook fails for it.
	unknowable bool
	// restarts says that its producer starts its numbers afresh.
	restarts bool

	retries, skips, resets int
	// offered has the numbers for which the gap hook has answered.
	offered map[int64]bool
	// furthest is the highest number that it has ever had.
	furthest int64
}

type standing struct {
	state string
	seq   *sequence.Number
}

// sending is a record to publish. Its event is nil if it is malformed.
type sending struct {
	*event
	partition int
	order     float64
}

func (w *world) addDoor() *door {
	d := &door{key: fmt.Sprint("k", len(w.doors)), home: w.roll(partitions), latest: map[int64]*event{}, offered: map[int64]bool{}}
	w.doors, w.ledgers[d.key] = append(w.doors, d), newLedger(w.lookups)
	return d
}

func (w *world) addEvent(d *door, seq int64, typ string, f fate) *event {
	e := &event{door: d, name: fmt.Sprintf("%s/%d", d.key, len(d.events)+1), seq: seq, typ: typ, fate: f}
	padding := ""
	if w.kind == stormy && w.oneIn(25) {
		padding = strings.Repeat("x", 3000) // too large to be loaded with its entity
	}
	e.body = fmt.Appendf(nil, `{"id":%q,"seq":%d,"type":%q,"padding":%q}`, e.name, seq, typ, padding)
	d.events, w.byBody[string(e.body)], w.byFingerprint[w.fingerprint(e)] = append(d.events, e), e, e
	return e
}

// fingerprint is how the store's tables name an event.
func (w *world) fingerprint(e *event) int64 {
	field := func(s string) string { return string(rune(len(s))) + s }
	text := "i" + e.name
	if w.anonymous {
		text = "c" + field(e.typ) + string(e.body)
	} else if w.mode == sequence.Arrival {
		text = field(machineName) + field(e.door.key) + text
	}
	sum := sha256.Sum256([]byte(text))
	return int64(binary.BigEndian.Uint64(sum[:]))
}

// writeScript invents the doors, and returns their records in the order to publish them.
func (w *world) writeScript() (script []sending) {
	doors := 2 + w.roll(3)
	if w.duels {
		doors = 10
	}
	for range doors {
		script = append(script, w.writeLife(w.addDoor())...)
	}
	for w.oneIn(4) {
		script = append(script, sending{partition: w.roll(partitions), order: w.dice.Float64() * 12})
	}
	slices.SortStableFunc(script, func(a, b sending) int { return cmp.Compare(a.order, b.order) })
	return script
}

func (w *world) writeLife(d *door) (script []sending) {
	length, long := 2+w.roll(9), w.oneIn(25)
	if w.duels {
		length, long = 1, false
	} else if long {
		length = 30 + w.roll(130)
	}
	d.restarts, d.unknowable = w.mode != sequence.Arrival && w.oneIn(6), w.lookups && w.oneIn(8)
	restartAt, joinAt, state, n := 1+w.roll(length), w.roll(5*length), initial, int64(0)
	start, pace := w.dice.Float64()*4, min(1, 10/float64(length))
	for i := range length {
		if n++; d.restarts && i == restartAt {
			n, d.latest = 1, map[int64]*event{}
		}
		seq, order := n, start+pace*float64(i)
		if w.mode == sequence.Increasing {
			seq = 10 + n*2/3*10 // sparse, with ties
		}
		typ, f := w.invent(state, long && !w.oneIn(12))
		e := w.addEvent(d, seq, typ, f)
		if to, legal := moves[move{state, typ}]; legal && f == succeeds {
			state = to
		}
		if i == joinAt {
			if d.standing = (&standing{state: state}); !w.oneIn(3) {
				d.standing.seq = new(sequence.Number(seq))
			}
		}
		if !w.oneIn(4) {
			d.latest[seq] = e
		}
		lost := w.mode == sequence.Dense && w.lossy && w.oneIn(max(3, length/3))
		if !lost && (i > joinAt || joinAt >= length || w.oneIn(2)) {
			script = append(script, w.send(e, order)...)
		}
		if w.mode != sequence.Arrival && w.rivals && (w.duels || w.oneIn(max(2, length/6))) {
			if w.oneIn(30) && w.mode == sequence.Dense {
				seq = 0 // below the first
			}
			rival := w.addEvent(d, seq, pick(w.scheduler, typ, typ, typ, "knock"), pick(w.scheduler, succeeds, stumbles, stumbles))
			script = append(script, w.send(rival, order)...)
		}
	}
	return script
}

// invent mostly returns an event that the state allows. A quiet one has no handler.
func (w *world) invent(state string, quiet bool) (string, fate) {
	typ := map[string]string{"shut": "open", "ajar": "close", "locked": "unlock"}[state]
	switch {
	case quiet && state != "locked":
		return pick(w.scheduler, "knock", "knock", "note"), succeeds
	case w.upgrades && state == "shut" && w.oneIn(4):
		return "lock", succeeds
	case w.oneIn(3):
		typ = pick(w.scheduler, "open", "close", "knock", "knock", "knock", "note")
	}
	if handled[typ] && w.oneIn(4) {
		return typ, pick(w.scheduler, rejects, rejects, misses, holds, fails, movesItself, movesItself, movesNeighbour)
	}
	return typ, succeeds
}

// send publishes e once or more. Only numbers can tell that an event is late, and
// only dense ones can put right that it is on another partition.
func (w *world) send(e *event, order float64) (copies []sending) {
	for len(copies) == 0 || w.oneIn(6) {
		s := sending{e, e.door.home, order}
		if len(copies) > 0 || w.mode != sequence.Arrival && w.oneIn(6) {
			s.order += w.dice.Float64() * 6
		}
		if w.mode == sequence.Dense && (w.rivals || w.oneIn(2)) {
			s.partition = w.roll(partitions)
		}
		copies = append(copies, s)
	}
	return copies
}
