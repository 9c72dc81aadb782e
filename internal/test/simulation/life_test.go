package simulation

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/inorder/inorder/sequence"
)

// writeScript invents the doors, and returns their records in the order to publish them.
func (w *world) writeScript() (script []sending) {
	doors := 2 + w.roll(3)
	if w.duels {
		doors = 10
	}
	for range doors {
		script = append(script, w.writeLife(w.addDoor())...)
	}
	if w.throng {
		script = append(script, w.writeThrong(w.addDoor())...)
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
	restartAt, joinAt, state := 1+w.roll(length), w.roll(5*length), initial
	if w.renumbers {
		d.restarts, restartAt, joinAt, length = true, 1, math.MaxInt, length+4
	}
	counts, reached, delays := map[string]int64{}, map[string]sequence.Number{}, map[string]float64{}
	if w.sourced {
		d.addSources(pick(w.scheduler, 1, 2, 3, 3, 6, 9))
		length, joinAt = length+len(d.sources), w.roll(3*length)
		for _, source := range d.sources {
			delays[source] = w.dice.Float64() * float64(w.roll(5))
		}
	}
	if w.timed && w.oneIn(3) {
		d.lateFate = pick(w.scheduler, rejects, misses, holds, fails, stumbles, stumbles)
	}
	start, pace := w.dice.Float64()*4, min(1, 10/float64(length))
	for i := range length {
		source := d.sources[0]
		if w.sourced {
			source = pick(w.scheduler, d.sources...)
		}
		if counts[source]++; d.restarts && i == restartAt {
			counts[source] = 1
			maps.DeleteFunc(d.latest, func(n number, _ *event) bool { return n.source == source })
		}
		seq, order := counts[source], start+delays[source]+pace*float64(i)
		if w.mode == sequence.Increasing {
			seq = 10 + seq*2/3*10 // sparse, with ties
		}
		typ, f := w.invent(state, long && !w.oneIn(12))
		e := w.addEvent(d, number{source, seq}, typ, f)
		if to, legal := moves[move{state, typ}]; legal && f == succeeds {
			state = to
		}
		if reached[source] = sequence.Number(seq); i == joinAt {
			if d.standing = (&standing{state: state}); !w.oneIn(3) {
				d.standing.seqs = maps.Clone(reached)
			}
		}
		if !w.oneIn(4) {
			d.latest[e.number] = e
		}
		lost := w.mode == sequence.Dense && w.lossy && w.oneIn(max(3, length/3))
		if !lost && (i > joinAt || joinAt >= length || w.oneIn(2)) {
			script = append(script, w.send(e, order)...)
		}
		if w.mode != sequence.Arrival && w.rivals && (w.duels || w.oneIn(max(2, length/6))) {
			if w.oneIn(30) && w.mode == sequence.Dense {
				seq = 0 // below the first
			}
			rival := w.addEvent(d, number{source, seq}, pick(w.scheduler, typ, typ, typ, "knock"), pick(w.scheduler, succeeds, stumbles, stumbles))
			script = append(script, w.send(rival, order)...)
		}
	}
	return script
}

func (d *door) addSources(n int) {
	d.sources = nil
	for i := range n {
		d.sources = append(d.sources, fmt.Sprintf("s%d.", i))
	}
}

// writeThrong has many sources wait at once: for a state, for their first numbers, or behind a hold.
func (w *world) writeThrong(d *door) (script []sending) {
	d.addSources(42 + w.roll(20))
	gaps, held := w.mode == sequence.Dense && w.oneIn(2), w.oneIn(3)
	for i, source := range d.sources {
		n, order := number{source, 1}, w.dice.Float64()*3
		add := func(typ string, f fate, order float64) {
			e := w.addEvent(d, n, typ, f)
			d.latest[n], script = e, append(script, w.send(e, order)...)
			n.seq++
		}
		switch {
		case i == 0 && held:
			add("open", holds, -1)
		case i%12 == 1:
			for range 8 {
				add("open", succeeds, 8+order+float64(n.seq)/10)
			}
		case gaps:
			add(pick(w.scheduler, "open", "knock", "note"), succeeds, 6+order)
			fallthrough
		default:
			add("close", succeeds, order)
		}
	}
	return script
}

// invent mostly returns an event that the state allows. A quiet one has no handler.
func (w *world) invent(state string, quiet bool) (string, fate) {
	typ := map[string]string{"shut": "open", "ajar": "close", "locked": "unlock", "wrecked": "close"}[state]
	switch {
	case w.defers && !quiet && w.oneIn(25):
		return "wreck", succeeds
	case w.chooses && !quiet && state == "shut" && w.oneIn(25):
		return "open", strays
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
		s := sending{e, e.door.homeOf(e.source), order}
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
