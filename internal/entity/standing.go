package entity

import (
	"fmt"

	"github.com/inorder/inorder/sequence"
	"github.com/inorder/inorder/statemachine"
)

// Standing is where an entity already is, as an import or the lookup hook says.
// The zero Standing is that of an entity which is new.
type Standing struct {
	State string
	// Seq is the last number that State reflects, or nil if that is unknown.
	Seq *sequence.Number
}

// Standings checks the lookup hook's answer, and returns a standing for each key.
func Standings[S ~struct {
	State string
	Seq   *sequence.Number
}](keys []string, answer map[string]S) ([]Standing, error) {
	standings := make([]Standing, len(keys))
	for i, key := range keys {
		found, underWay := answer[key]
		if !underWay {
			continue
		}
		s := Standing(found)
		if err := statemachine.CheckName(s.State); err != nil {
			return standings, fmt.Errorf("the state of %q: %w", key, err)
		}
		if standings[i] = s; s.Seq != nil && *s.Seq < 0 {
			return standings, fmt.Errorf("the number of %q is negative", key)
		}
	}
	return standings, nil
}

// stand puts the row at a standing, and no further back than it is.
func (r *Row) stand(m *Machine, s Standing, now Micros) {
	if r.Unseen = false; s.State == "" {
		return
	}
	to, was := m.Rules.Import(s.Seq), *r
	if r.State, r.High = s.State, max(r.High, to.High); r.Last == sequence.None && r.Floor < 0 {
		r.Last, r.Floor = to.Last, to.Floor
	} else {
		r.Last, r.Floor = max(r.Last, to.Last), max(r.Floor, to.Floor)
	}
	if r.Floor != was.Floor && !m.unnumbered() {
		r.FloorAt = now
	}
}

// join starts an unknown numbering at n. Nothing says that the state reflects the
// lower numbers, so only records from before it was set are taken for repeats.
func (r *Row) join(m *Machine, n sequence.Number) {
	if r.Floor != sequence.Unknown {
		return
	}
	if r.Position = m.Rules.Join(r.Position, n); r.Floor != sequence.Unknown {
		r.OldFloor, r.Floor = max(r.OldFloor, r.Floor), sequence.None
	}
}

// mustLookUp says that the hook is to be asked where the entity stands. After a
// failure it is asked again only by the process that claims the entity's timer.
func (e *Entity) mustLookUp(p *Process) bool {
	v := e.view
	return v.Row.Unseen && v.lookupFailure == nil && (!v.Row.Waiting || v.wait.Owner == p.Owner)
}

// LookupFailures is how often the hook has failed for an entity that is LookingUp.
func (e *Entity) LookupFailures() int { return int(e.view.wait.Attempts) }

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
	if !v.Row.Unseen || e.standing == nil && e.Machine.OnUnseen {
		return
	}
	if v.Row.Unseen = false; e.standing != nil {
		v.Row.stand(e.Machine, *e.standing, p.Now)
	}
	if v.Row.Waiting {
		v.wait, v.reliance = Wait{}, onParked
	}
}
