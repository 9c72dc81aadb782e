package simulation

import (
	"context"
	"errors"
	"fmt"
	"time"

	"modernc.org/sqlite"

	"github.com/inorder/inorder/internal/store"
)

var errInjected = errors.New("injected")

// link is a faulty way to the store. Each operation happens at one instant, with a
// delay and a chance of failure before it and another before its reply.
type link struct {
	store.Driver
	w  *world
	by writer
	// cut says that its process has crashed: nothing that it still does has any effect.
	cut bool
}

func (w *world) connect(by writer) *link { return &link{Driver: store.DriverOf(w.db), w: w, by: by} }

func (l *link) step() error {
	if l.w.kind == stormy {
		l.w.sleep(l.w.lag() / 20)
	} else {
		l.w.sleep(time.Millisecond)
	}
	if l.cut || l.w.fault(50) {
		return errInjected
	}
	return nil
}

func (l *link) around(op func() error) error {
	incarnation := l.w.incarnation
	if err := l.step(); err != nil || incarnation != l.w.incarnation {
		return errInjected
	}
	if err := op(); err != nil {
		if _, refused := errors.AsType[*sqlite.Error](err); refused {
			l.w.fail("the store: %v", err)
		}
		return err
	}
	return l.step()
}

func (l *link) Exec(ctx context.Context, sql string, args ...any) (n int64, err error) {
	err = l.around(func() (err error) {
		n, err = l.Driver.Exec(ctx, sql, args...)
		return err
	})
	return n, err
}

func (l *link) Query(ctx context.Context, sql string, args []any, each func(store.Row) error) error {
	return l.around(func() error { return l.Driver.Query(ctx, sql, args, each) })
}

func (l *link) Run(ctx context.Context, sets ...*store.Set) error {
	return l.around(func() error { return l.Driver.Run(ctx, sets...) })
}

func (l *link) InTx(ctx context.Context, fn func(store.Conn) error) error {
	return l.around(func() error {
		defer l.w.auditCheckpoints()
		defer l.w.audit(l.by)
		return l.Driver.InTx(ctx, fn)
	})
}

// restoreBackup takes the store back, as its next incarnation.
func (w *world) restoreBackup() {
	w.db.copy("backup_", "")
	w.incarnation++
	w.db.each("INSERT INTO inorder_migrations VALUES (1 - ?)", nil, nil, w.incarnation)
}

func (l *link) Lanes() int { return l.w.lanes }

func (l *link) Commit(ctx context.Context, changes []*store.Change, report func(store.Times)) error {
	w := l.w
	if w.kind == crowded {
		w.sleep(time.Duration(len(changes)) * 10 * time.Millisecond)
	}
	err := l.around(func() error {
		for _, c := range changes {
			if w.fault(w.busyOneIn) {
				c.Result = store.Busy
			}
			w.plant(c)
		}
		defer w.audit(writer{committing, l.by.release})
		return l.Driver.Commit(ctx, store.Undecided(changes), report)
	})
	for _, c := range changes {
		if err != nil {
			c.Result = store.Unknown
		}
		if c.Raced() {
			w.saw("a raced commit")
		}
		w.saw(fmt.Sprint("result ", c.Result))
	}
	return err
}

// bug is a fault planted to show that the checks can fail.
type bug int

const (
	noBug bug = iota
	noVersionCheck
	earlyOffsets
	forgottenParking
	droppedEffects
)

// plant makes a commit behave as a broken store would.
func (w *world) plant(c *store.Change) {
	switch stored := w.ledgers[c.Key]; {
	case w.bug == droppedEffects && w.oneIn(10):
		c.Ops = nil
	case c.Creates() || len(c.Park)+len(c.Rejections)+len(c.Violations) > 0:
	case w.bug == noVersionCheck && stored.version != c.Base.Version, w.bug == forgottenParking && stored.version == c.Base.Version:
		c.Base.Revision, c.Row.Revision = stored.revision, stored.revision+1
	}
}
