package entity

import (
	"github.com/inorder/inorder/sequence"
	"github.com/inorder/inorder/statemachine"
)

// Micros is a time since 1970, or a duration, in microseconds. As a time, 0 is none.
type Micros = int64

// Machine is all that is declared about one kind of entity.
type Machine struct {
	Name  string
	Table *statemachine.Machine
	Rules sequence.Rules
	// In place of rejecting an illegal event, HoldIllegal holds its entity, and Defers has
	// it wait while a state that allows it can still be reached.
	HoldIllegal, Defers bool
	GapTimeout          Micros
	// SkipsGaps says that overdue waits are skipped.
	SkipsGaps bool
	// GapTimeoutText is GapTimeout for messages.
	GapTimeoutText string
	// Retention is the deadlines of a final state: its [Removal], or nil if entities stay for ever.
	Retention []statemachine.Deadline
	// Stamp is the same for all machines that would make an entity wait alike. It
	// has StampSize characters.
	Stamp string
	// Aliases returns the fingerprints that an event would have under its type's other names.
	Aliases func(m *Machine, key string, id *Identity, body *Body) []int64

	// What the service has registered. Handlers says for each type with one, or for
	// AnyType, whether it is pure.
	Handlers                  map[string]bool
	OnReject, OnGap, OnUnseen bool
}

// AnyType stands for the types that have no handler of their own.
const AnyType = "*"

func (m *Machine) handler(eventType string) (pure, found bool) {
	if pure, found = m.Handlers[m.Table.CurrentEvent(eventType)]; !found {
		pure, found = m.Handlers[AnyType]
	}
	return pure, found
}

func (m *Machine) handles(eventType string) bool {
	_, found := m.handler(eventType)
	return found
}

// lineOf returns the line that an arrival joins.
func (m *Machine) lineOf(id *Identity) LineID {
	if id.Seq == ByDeadline || m.Defers && m.unnumbered() {
		return LineID{id.Source, id.Type}
	}
	return LineID{Source: id.Source}
}

// defers says that a state does not allow an event yet.
func (m *Machine) defers(state, eventType string) bool {
	_, move := m.Table.Next(state, eventType)
	return m.Defers && move == statemachine.Illegal && m.Table.AllowsLater(state, eventType)
}

// staysPut says, from its wait alone, that a line cannot go on in a state.
func (m *Machine) staysPut(state string, w *Wait) bool {
	return w.Kind.isGap() || w.Kind.Defers() && m.defers(state, w.HeadType)
}

func (m *Machine) dense() bool { return m.Rules.Mode == sequence.Dense }

func (m *Machine) increasing() bool { return m.Rules.Mode == sequence.Increasing }

func (m *Machine) unnumbered() bool { return m.Rules.Mode == sequence.Arrival }

// Tenure numbers a process's assignments of partitions, from 1.
type Tenure int64

// Process is the consumer in which entities are decided.
type Process struct {
	Listener
	// Owner tells its leases from others'. It is not 0.
	Owner              int64
	RetryMin, RetryMax Micros

	Now Micros
	// Revoked is the latest tenure whose events are another owner's to do, and Lost
	// the latest during which the store may have lost commits.
	Revoked, Lost Tenure
	// Stopping says that only calls which have begun are still wanted.
	Stopping bool

	spareViews Spares[view]
	spareFew   Spares[few]
}

// Listener hears what an [Entity] has finished with.
type Listener interface {
	// Settled reports decisions that are durable, or needed no write.
	Settled(e *Entity, c *Change)
	// Released hands an event back. Unless its outcome is durable, it must be
	// delivered again.
	Released(e *Entity, ev *Event, durable bool)
}

// Backoff returns the wait after some failures: first, doubling up to limit.
func Backoff[D ~int64](failures int, first, limit D) D {
	for ; failures > 1 && first < limit; failures-- {
		first *= 2
	}
	return min(first, limit)
}

// Spares is a free list. Most entities pass through in milliseconds, and reusing
// their memory spares the garbage collector most of its work.
type Spares[T any] struct{ free []*T }

const maxSpares = 8192

// Get returns a zero T.
func (s *Spares[T]) Get() *T {
	n := len(s.free) - 1
	if n < 0 {
		return new(T)
	}
	item := s.free[n]
	s.free = s.free[:n]
	return item
}

// Put takes back a T that nothing refers to.
func (s *Spares[T]) Put(item *T) {
	if len(s.free) < maxSpares {
		var zero T
		*item, s.free = zero, append(s.free, item)
	}
}
