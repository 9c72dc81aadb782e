package entity

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/inorder/inorder/sequence"
	"github.com/inorder/inorder/statemachine"
)

// MaxSource is the most bytes in the name of a source.
const MaxSource = 256

// Standing is where an entity already is, as an import or the lookup hook says.
// The zero Standing is that of an entity which is new.
type Standing struct {
	State string
	// Seq is the last number that State reflects, and Sources that of each named source.
	// With neither, every source's numbering starts at the next number seen.
	Seq     *sequence.Number
	Sources map[string]sequence.Number
	// Wide has the position of each source, named or not, whose number only counts events.
	Wide map[string]string
	// Data replaces the entity's, unless it is nil.
	Data []byte
}

// hookStanding is as much of a Standing as the lookup hook can say.
type hookStanding = struct {
	State   string
	Seq     *sequence.Number
	Sources map[string]sequence.Number
}

// Standings checks the lookup hook's answer, and returns a standing for each key.
func Standings[S ~hookStanding](keys []string, answer map[string]S) ([]Standing, error) {
	standings := make([]Standing, len(keys))
	for i, key := range keys {
		found, underWay := answer[key]
		if !underWay {
			continue
		}
		said := hookStanding(found)
		s := Standing{State: said.State, Seq: said.Seq, Sources: said.Sources}
		if err := statemachine.CheckName(s.State); err != nil {
			return standings, fmt.Errorf("the state of %q: %w", key, err)
		}
		if standings[i] = s; s.Seq != nil && *s.Seq < 0 {
			return standings, fmt.Errorf("the number of %q is negative", key)
		}
		for name, n := range s.Sources {
			if name == "" || len(name) > MaxSource || n < 0 {
				return standings, fmt.Errorf("source %q of %q needs a name of 1 to %d bytes, and a number that is not negative", name, key, MaxSource)
			}
		}
	}
	return standings, nil
}

// Open puts the sources that it names at hand, and reports whether all are read.
func (s *Standing) Open(in *Snapshot) (read bool) {
	read = true
	for _, name := range slices.Sorted(maps.Keys(s.Sources)) {
		read = !in.OpenSource(name).Unread && read
	}
	return read
}

// of returns where it puts a source, if it says.
func (s *Standing) of(m *Machine, name string) (sequence.Position, bool) {
	if name == "" {
		return m.Rules.Import(s.Seq), s.Seq != nil || len(s.Sources) == 0
	}
	n, named := s.Sources[name]
	return m.Rules.Import(&n), named
}

// stand puts the entity at a standing, and no source further back than it is.
func (c *Change) stand(s *Snapshot, to Standing, now Micros) {
	wasUnseen, was := c.Row.Unseen, c.Row.State
	if c.Row.Unseen = false; to.State != "" {
		c.Row.State, c.Unrecorded = s.Machine.Table.CurrentState(to.State), ByImport
		for _, src := range s.Sources {
			if at, said := to.of(s.Machine, src.Name); said {
				src.stand(s.Machine, at, now)
			}
			if wide := to.Wide[src.Name]; wide > src.Wide {
				src.Wide, src.Place, src.Floor, src.FloorAt = wide, cmp.Or(src.Place, 1), src.Last, now
			}
		}
		c.Row.Numbering = s.Sources[0].Numbering
	}
	if to.Data != nil {
		c.Data, c.SetsData = to.Data, true
	}
	if wasUnseen || c.Base.Revision == 0 || c.Row.State != was {
		c.startDeadlines(s.Machine, now)
	}
}

func (n *Numbering) stand(m *Machine, to sequence.Position, now Micros) {
	was := n.Floor
	if n.High = max(n.High, to.High); n.Last == sequence.None && n.Floor < 0 {
		n.Last, n.Floor = to.Last, to.Floor
	} else {
		n.Last, n.Floor = max(n.Last, to.Last), max(n.Floor, to.Floor)
	}
	if n.Floor != was && !m.unnumbered() {
		n.FloorAt = now
	}
}

// positionOf returns that of one of the entity's sources. If its standing had no number,
// none is known for a source that has yet to consume one.
func (r *Row) positionOf(n *Numbering) sequence.Position {
	at := n.Position
	if r.Floor == sequence.Unknown && at.Last == sequence.None && at.Floor == sequence.None && n.FloorAt == 0 && n.ResetAt == 0 {
		at.Floor = sequence.Unknown
	}
	return at
}

// join starts an unknown numbering at n. Nothing says that the state reflects the
// lower numbers, so only records from before it was set are taken for repeats.
func (d *decision) join(n sequence.Number) {
	src, at := d.src, d.Row.positionOf(&d.src.Numbering)
	if at.Floor != sequence.Unknown {
		return
	}
	if at = d.m.Rules.Join(at, n); at.Floor != sequence.Unknown {
		src.Position, src.FloorAt = at, max(src.FloorAt, d.Row.FloorAt)
		src.OldFloor, src.Floor = max(src.OldFloor, at.Floor), sequence.None
	}
}

// mustLookUp says that the hook is to be asked where the entity stands. After a
// failure it is asked again only by the process that claims the entity's timer.
func (e *Entity) mustLookUp(p *Process) bool {
	v := e.view
	return v.Row.Unseen && v.lookupFailure == nil && !v.loaded.Forgotten &&
		(!v.Row.Parks() || slices.ContainsFunc(v.loaded.Lines, func(l *Line) bool { return l.wait.Owner == p.Owner }))
}

// LookupFailures is how often the hook has failed for an entity that is LookingUp.
func (e *Entity) LookupFailures() (n int) {
	for _, l := range e.view.loaded.Lines {
		n = max(n, int(l.wait.Attempts))
	}
	return n
}

// LookedUp gives the hook's answer. After an error the entity parks its events.
func (e *Entity) LookedUp(p *Process, s Standing, err error) {
	if e.phase, e.view.lookupFailure = Deciding, err; err == nil {
		e.standing = &s
		e.takeStanding(p)
	}
}

// takeStanding puts an unseen entity where the hook has said that it stands.
func (e *Entity) takeStanding(p *Process) {
	v := e.view
	if !v.Row.Unseen || v.loaded.Forgotten || e.standing == nil && e.Machine.OnUnseen {
		return
	}
	var to Standing
	if e.standing != nil {
		if to = *e.standing; !to.Open(&v.loaded.Snapshot) {
			e.forget(p) // the next load reads them
			return
		}
	}
	v.stand(&v.loaded.Snapshot, to, p.Now)
	for _, l := range v.loaded.Lines {
		if l.Parked > 0 && !l.Unread {
			l.wait, v.reliance = Wait{}, onParked
		}
	}
}
