package store

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"

	"github.com/inorder/inorder/internal/entity"
)

// Change is one entity's part in a commit.
type Change struct {
	Ref
	*entity.Change
	// Ops is what a handler staged.
	Ops []Op
	// Era is the one in which it was decided. It commits in no other, and creates no entity
	// whose key was forgotten. With nil, neither is checked.
	Era *Era
	// Vouched spares it that check while it writes only its row, from the revision that it read.
	Vouched bool

	Result Result
	// Err is the error of the op to blame for Busy, Failed or Missed. With
	// Unknown, it says that the connection broke while only this change used it.
	Err error

	// usual says that it is known to write only the usual columns of its row.
	usual bool
	// upkeep, if set, is written in place of a decision.
	upkeep func() []*Set
}

// NewChange looks at a change while it is fresh in the processor's cache.
func NewChange(ref Ref, decided *entity.Change) Change {
	c := Change{Ref: ref, Change: decided}
	c.usual = c.OnlyRow && widthOf(&c) == usualWidth
	return c
}

// Creates reports whether the change is its entity's first.
func (c *Change) Creates() bool { return c.Base.Revision == 0 && c.upkeep == nil }

// Result is what became of a Change.
type Result int

// The results.
const (
	Unknown   Result = iota // not decided, or the reply was lost
	Committed               // it is durable
	Outdated                // the entity has moved on
	Busy                    // it must wait, or be tried alone; nobody's fault
	Failed                  // one of its ops failed
	Missed                  // an ExecOne did not change exactly one row
)

// ErrOutdated is the failure of an Exact set.
var ErrOutdated = errors.New("an entity changed since it was read")

// ErrMissed is the failure of an ExecOne.
var ErrMissed = entity.ErrMissed

// Blame decides a change by the error of one of its ops, unless it is decided.
func (c *Change) Blame(err error, transient bool) {
	switch {
	case c.Result != Unknown:
		return
	case errors.Is(err, ErrMissed):
		c.Result = Missed
	case transient:
		c.Result = Busy
	default:
		c.Result = Failed
	}
	c.Err = err
}

// Undecided returns the changes whose Result is Unknown.
func Undecided(changes []*Change) []*Change {
	open := make([]*Change, 0, len(changes))
	for _, c := range changes {
		if c.Result == Unknown {
			open = append(open, c)
		}
	}
	return open
}

// Decide gives r to every undecided change.
func Decide(changes []*Change, r Result) {
	for _, c := range changes {
		if c.Result == Unknown {
			c.Result = r
		}
	}
}

// Unmiss reopens the changes of a transaction that did not commit, if they missed
// or failed for good: that may have been because of writes that are now undone.
func Unmiss(changes []*Change) {
	for _, c := range changes {
		if c.Result == Missed || c.Result == Failed && entity.Final(c.Err) {
			c.Result, c.Err = Unknown, nil
		}
	}
}

// Isolate handles a transaction that the database refused without saying on
// whose account: a lone change is to blame, and several must be tried alone.
func Isolate(changes []*Change, err error, transient bool) {
	if len(changes) == 1 && len(changes[0].Ops) > 0 {
		changes[0].Blame(err, transient)
	}
	Decide(changes, Busy)
}

// Op is one staged piece of work: a statement, or a call.
type Op struct {
	SQL  string
	Args []any
	// One requires that exactly one row changes.
	One bool
	// Own marks SQL of this module, which the driver must render.
	Own bool
	// Call is handed the driver's own transaction.
	Call func(ctx context.Context, tx any) error
}

// Staged is embedded by consumer.Write, so that the stores can stage too.
type Staged struct {
	ops   []Op
	first [1]Op // backs ops
}

func (s *Staged) staged() *Staged { return s }

// Stager is a *consumer.Write.
type Stager interface{ staged() *Staged }

// Stage adds ops.
func Stage(w Stager, ops ...Op) {
	s := w.staged()
	if s.ops == nil {
		s.ops = s.first[:0]
	}
	s.ops = append(s.ops, ops...)
}

// Unstage removes and returns all ops.
func Unstage(w Stager) []Op {
	ops := w.staged().ops
	w.staged().ops = []Op{} // whatever is staged too late goes nowhere
	return ops
}

// UnstageChecked is Unstage after code that has returned err. It returns that, or else why the ops must not run.
func UnstageChecked(w Stager, err error) ([]Op, error) {
	ops := Unstage(w)
	for i := 0; i < len(ops) && err == nil; i++ {
		if ops[i].Call == nil {
			err = CheckStatement(ops[i].SQL)
		}
	}
	return ops, err
}

// StageCall stages fn for a store whose transactions are of type Tx.
func StageCall[Tx any](w Stager, fn func(context.Context, Tx) error) {
	Stage(w, Op{Call: func(ctx context.Context, tx any) (err error) {
		defer Recover(&err)
		own, ok := tx.(Tx)
		if !ok {
			return errors.New("InTx of one store was used with a consumer on another")
		}
		return fn(ctx, own)
	}})
}

// Recover turns a panic in a user's code into an error. It must be deferred.
func Recover(err *error) {
	if v := recover(); v != nil {
		*err = fmt.Errorf("panic: %v\n%s", v, debug.Stack())
	}
}
