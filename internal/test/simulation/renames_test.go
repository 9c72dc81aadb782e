package simulation

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer"
)

// formerNames are those of the old release, in a seed with renames. The model knows only the new.
var formerNames = map[string]string{"ajar": "agape", "close": "shove", "swing": "sway", "creak": "squeak"}

func hasRenames(seed uint64) bool { return seed%7 == 2 }

func (w *world) former(name string) string {
	if !w.renames || name == "ajar" && !w.renamesState {
		return name
	}
	return cmp.Or(formerNames[name], name)
}

func current(name string) string {
	for now, former := range formerNames {
		if former == name {
			return now
		}
	}
	return name
}

func (w *world) declareRenames(r release, m *config.Machine) {
	if r == newRelease {
		m.Renamed.Events = map[string]string{"shove": "close", "heave": "close"}
		if w.timed {
			m.Renamed.Events["sway"], m.Renamed.Events["squeak"] = "swing", "creak"
		}
		if w.renamesState {
			m.Renamed.States = map[string]string{"agape": "ajar"}
		}
		return
	}
	for i := range m.Transitions {
		t := &m.Transitions[i]
		t.Event, t.To = w.former(t.Event), w.former(t.To)
		for j, from := range t.From {
			t.From[j] = w.former(from)
		}
	}
}

// respell gives e its record under the former name of its type.
func (w *world) respell(e *event) {
	old := *e
	old.typ = w.former(e.typ)
	old.body = bytes.Replace(e.body, []byte(`"`+e.typ+`"`), []byte(`"`+old.typ+`"`), 1)
	e.formerBody, w.byBody[string(old.body)], w.byFingerprint[w.fingerprint(&old)] = old.body, e, e
}

// spellsAsFormerly says how the producer sends a copy. It keeps to the old names for as long as an old release may run.
func (w *world) spellsAsFormerly() bool { return w.renames && (w.upgrades || w.oneIn(2)) }

// sendAgainRenamed repeats all events under their new names, once no old release runs.
func (w *world) sendAgainRenamed() {
	w.await(context.Background(), 10*time.Millisecond, func() bool { return w.running[oldRelease] == 0 })
	for i, log := range w.broker.logs {
		for _, r := range log {
			if r.event != nil && r.formerly && w.former(r.typ) != r.typ {
				w.broker.append(i, r.event, false)
				w.saw("a repeat under a new name in " + string(w.mode))
			}
		}
	}
}

// inCurrentNames gives a call of the old release the names that the new one must have been given.
func (p *process) inCurrentNames(e consumer.Event) consumer.Event {
	for _, name := range []*string{&e.Type, &e.From, &e.To} {
		if current(*name) != *name && p.link.by.release == newRelease {
			p.fail("call: the new release is given the name %s", *name)
		}
		*name = current(*name)
	}
	return e
}

// addDeadline takes the rows under a deadline's names for one, which must have one clock. A
// release moves, and raises, only the rows whose names it knows.
func (w *world) addDeadline(h *holding, d deadline) {
	stored := d.typ
	d.typ = current(stored)
	i := slices.IndexFunc(h.deadlines, func(o deadline) bool { return o.typ == d.typ })
	if i < 0 {
		h.deadlines = append(h.deadlines, d)
		return
	}
	w.saw("a deadline under two names")
	switch other := &h.deadlines[i]; {
	case d.clock != other.clock || d.since != other.since:
		w.fail("deadline: %v has another clock under its other name: %v", d, *other)
	case stored != d.typ:
		*other = d
	}
}
