package entity

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/inorder/inorder/sequence"
)

// CallKind is which of the service's functions a call runs.
type CallKind uint8

// The kinds of call.
const (
	Handle     CallKind = iota + 1 // the event's handler
	Compensate                     // the rejection hook
	Backfill                       // the gap hook
	Run                            // the pure handlers of several events, up to the first that fails or stages code
)

// Task is what a call is given.
type Task struct {
	Kind CallKind

	Identity
	Body *Body
	// Number is Seq, or in arrival mode the count of events.
	Number   sequence.Number
	From, To string
	// Data is the entity's before the event.
	Data    []byte
	Attempt int
	ResetAt Micros
	// DueAt is that of the deadline which raised the event, if one did.
	DueAt   Micros
	Refusal *Refusal
	// Arrived is the event, unless it was loaded from the store. Size is its memory.
	Arrived *Event
	Size    int64

	Gap Span
	// Run has a task for each event.
	Run []Task

	// assumed is the state that its run takes it to lead to.
	assumed string
}

// MaxData is the most bytes that an entity carries.
const MaxData = 64 << 10

// Output is what a handler or the rejection hook leaves for its event's commit.
type Output struct {
	Staged Staged
	// To is the state that it chose, if any.
	To string
	// Data replaces the entity's if SetsData.
	Data     []byte
	SetsData bool
}

func (o *Output) choice(otherwise string) string { return cmp.Or(o.To, otherwise) }

// check gives the choice its current name, and holds the entity for an output that no retry would make right.
func (o *Output) check(m *Machine, t *Task) error {
	switch o.To = m.Table.CurrentState(o.To); {
	case len(o.Data) > MaxData:
		return Hold(fmt.Errorf("SetData was given %d bytes, and the limit is %d", len(o.Data), MaxData))
	case o.To == "" || o.To == t.To:
		return nil
	case t.Kind == Compensate:
		return Hold(fmt.Errorf("it chose the state %q, but a rejected event moves nothing", o.To))
	}
	if targets := m.Table.Targets(t.From, t.Type); !slices.Contains(targets, o.To) {
		return Hold(fmt.Errorf("the handler chose the state %q, but %q leads from %q only to %q", o.To, m.Table.CurrentEvent(t.Type), t.From, targets))
	}
	return nil
}

// Result is what a call came to.
type Result struct {
	Err error
	Output
	// Supplied are the events from the gap hook.
	Supplied []*Event
	// Of a run: Succeeded counts the handlers that did, and Quick says that twice as
	// many would not have taken long.
	Succeeded int
	Quick     bool
}

// purpose is all that a call's result depends on. The result serves only a call
// whose purpose is equal.
type purpose struct {
	kind        CallKind
	version     int64
	state       string
	line        LineID
	seq         sequence.Number
	fingerprint int64
	reason      string
	// compensate says that the rejection hook follows a handler that rejects.
	compensate bool
	gap        Span
}

type callPhase uint8

const (
	noCall callPhase = iota
	asked
	running
	returned
)

// call is one run of the service's code: a handler, the rejection hook, one and
// then the other, or the gap hook.
type call struct {
	Task
	purpose purpose
	phase   callPhase
	// slow says that the entity's events are parked while it runs.
	slow bool

	// These are from its Result.
	output    Output
	quick     bool
	succeeded int
	err       error
}

func (c *call) active() bool { return c.phase == asked || c.phase == running }

func (c *call) forEvent() bool { return c.purpose.kind == Handle || c.purpose.kind == Compensate }

// fail records what went wrong in the service's code, or in what it staged.
func (c *call) fail(err error) {
	c.output = Output{}
	_, rejected := errors.AsType[rejectError](err)
	switch {
	case c.Kind == Compensate:
		c.err = fmt.Errorf("the rejection hook failed: %w", err)
		return
	case c.Kind == Handle && rejected:
		c.Refusal = &Refusal{ByHandler, err.Error()}
	case c.Kind == Handle && errors.Is(err, ErrMissed):
		c.Refusal = &Refusal{ByExecOne, ErrMissed.Error()}
	default:
		c.err = err
		return
	}
	if c.purpose.compensate {
		c.Kind, c.To, c.phase = Compensate, c.From, asked
	}
}

// ErrMissed is the failure of an ExecOne.
var ErrMissed = errors.New("the statement did not change exactly one row")

type (
	rejectError struct{ error }
	holdError   struct{ error }
)

func (e rejectError) Unwrap() error { return e.error }
func (e holdError) Unwrap() error   { return e.error }

// Reject marks a call's error as a rejection of its event.
func Reject(err error) error { return rejectError{err} }

// Hold marks a call's error as a request for an operator.
func Hold(err error) error { return holdError{err} }

// Final reports whether no retry follows an error.
func Final(err error) bool {
	_, rejected := errors.AsType[rejectError](err)
	_, held := errors.AsType[holdError](err)
	return rejected || held
}

// HasCall reports whether a call is wanted, running, or about to be committed.
func (e *Entity) HasCall() bool { return e.call.phase != noCall }

// WantsCall reports whether a call is waiting to begin.
func (e *Entity) WantsCall() bool { return e.call.phase == asked }

// Calling reports whether a call has begun, and has yet to return.
func (e *Entity) Calling() bool { return e.call.phase == running }

// BeginCall returns the task of the call that is wanted. It stays as it is until
// Returned, which must follow.
func (e *Entity) BeginCall() *Task {
	e.call.phase, e.call.slow = running, false
	return &e.call.Task
}

// Returned ends the running call.
func (e *Entity) Returned(r Result) {
	c := &e.call
	if r.Err == nil && c.forEvent() {
		r.Err = r.check(e.Machine, &c.Task)
	}
	if c.phase, c.output, c.succeeded, c.quick = returned, r.Output, r.Succeeded, r.Quick; r.Err != nil {
		c.fail(r.Err)
	} else {
		for _, ev := range r.Supplied {
			ev.supplied = true
			e.Arrive(ev)
		}
	}
}

// Slow has the entity park its events while its running call goes on, so that they
// hold back no offset and no memory.
func (e *Entity) Slow() { e.call.slow = true }
