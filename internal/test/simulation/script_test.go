package simulation

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/inorder/inorder/consumer"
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
	strays   fate = "strays"  // holds, by choosing a state that is not declared
	fails    fate = "fails"
	stumbles fate = "stumbles" // at once, and only at its first attempt
	// These succeed, and call Transition inside InTx.
	movesItself    fate = "moves itself"
	movesNeighbour fate = "moves its neighbour"
)

// number is a place in the numbering of one source.
type number struct {
	source string
	seq    int64
}

// event is what a producer meant, or what a deadline raises.
type event struct {
	door *door
	name string
	number
	typ  string
	fate fate
	// formerBody has the name that the old release knows.
	body, formerBody []byte
	// size is that of the data which its handler leaves, or -1 if it leaves the old.
	size int
	// mute says that its handler stages nothing.
	mute bool
	// clock is the version at which its deadline started.
	clock int64
	// written is when it first left its producer. Its copies bear the same time.
	written time.Time
}

func (e *event) String() string {
	return fmt.Sprintf("%s(%s%d %s %s)", e.name, e.source, e.seq, e.typ, e.fate)
}

func (e *event) expose() {
	if e.written.IsZero() {
		e.written = time.Now()
	}
}

func (e *event) record(formerly bool) stream.Record {
	if e.expose(); formerly {
		return stream.Record{Key: []byte(e.door.key), Value: e.formerBody, Time: e.written}
	}
	return stream.Record{Key: []byte(e.door.key), Value: e.body, Time: e.written}
}

// door is an entity as its producer and its operator know it.
type door struct {
	key  string
	home int
	// sources number its events. Without any there is one, which has no name.
	sources []string
	// events has them all, and latest those of the latest numbering that the gap hook can find.
	events []*event
	latest map[number]*event
	// standing is where it was before the consumers started, if anywhere.
	standing *standing
	// unknowable says that the lookup hook fails for it.
	unknowable bool
	// restarts says that its producer starts its numbers afresh.
	restarts bool
	// lateFate is what handlers make of the events of its deadlines, which raised has.
	lateFate fate
	raised   map[deadlineID]*event

	retries, skips, resets int
	// offered has the numbers for which the gap hook has answered.
	offered map[number]bool
	// furthest is the highest number that each source has ever had.
	furthest map[string]int64
	// left has each state that a write has left it in, with the data.
	left map[string]bool
}

type standing struct {
	state string
	// seqs is empty if no number is known.
	seqs map[string]sequence.Number
}

func (s *standing) public() consumer.Standing {
	if seq, unnamed := s.seqs[""]; unnamed {
		return consumer.Standing{State: s.state, Seq: &seq}
	}
	return consumer.Standing{State: s.state, Sources: s.seqs}
}

func (d *door) homeOf(source string) int {
	return (d.home + slices.Index(d.sources, source)) % partitions
}

// sending is a record to publish. Its event is nil if it is malformed.
type sending struct {
	*event
	partition int
	order     float64
}

func (w *world) addDoor() *door {
	d := &door{
		key: fmt.Sprint("k", len(w.doors)), home: w.roll(partitions), sources: []string{""}, latest: map[number]*event{},
		raised: map[deadlineID]*event{}, offered: map[number]bool{}, furthest: map[string]int64{}, left: map[string]bool{},
	}
	w.doors, w.ledgers[d.key] = append(w.doors, d), newLedger(w.lookups)
	return d
}

func (w *world) addEvent(d *door, n number, typ string, f fate) *event {
	e := &event{door: d, name: fmt.Sprintf("%s/%d", d.key, len(d.events)+1), number: n, typ: typ, fate: f, size: -1}
	if w.carries {
		e.size, e.mute = pick(w.scheduler, -1, 0, 20, 20, 20, 3000), w.oneIn(3)
	}
	padding := ""
	if w.kind == stormy && w.oneIn(25) {
		padding = strings.Repeat("x", 3000) // too large to be loaded with its entity
	}
	e.body = fmt.Appendf(nil, `{"id":%q,"source":%q,"seq":%d,"type":%q,"padding":%q}`, e.name, e.source, e.seq, typ, padding)
	d.events, w.byBody[string(e.body)], w.byFingerprint[w.fingerprint(e)] = append(d.events, e), e, e
	w.respell(e)
	return e
}

// fingerprint is how the store's tables name an event.
func (w *world) fingerprint(e *event) int64 {
	field := func(s string) string { return string(rune(len(s))) + s }
	text := "i" + e.name
	if w.anonymous {
		text = "c" + field(e.typ) + string(e.body)
	} else if w.mode == sequence.Arrival {
		if e.source != "" {
			text = "s" + field(e.source) + text
		}
		text = field(machineName) + field(e.door.key) + text
	}
	sum := sha256.Sum256([]byte(text))
	return int64(binary.BigEndian.Uint64(sum[:]))
}
