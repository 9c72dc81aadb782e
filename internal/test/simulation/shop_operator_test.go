package simulation

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/inorder/inorder/internal/compile"
	"github.com/inorder/inorder/internal/store"
)

func (s *shop) entitiesOf(machine string) store.Entities {
	return store.Entities{Driver: s.dial(), Machine: must(compile.Machine(s.machine(machine)))}
}

func (s *shop) micros() int64 { return s.now().UnixMicro() }

// meddle does something in a task of its own, which the day waits for.
func (s *shop) meddle(what string, do func(context.Context) error) {
	s.meddling++
	s.current.host.Go(func() {
		s.tell("the operator: %s", what)
		if err := do(context.Background()); err != nil && !errors.Is(err, errInjected) {
			s.fail("the operator: %s: %v", what, err)
		}
		s.meddling--
	})
}

func (s *shop) ask(machine, action, key string) {
	s.meddle(action+" "+machine+" "+key, func(ctx context.Context) error {
		_, _, err := s.entitiesOf(machine).RequestChore(ctx, action, key, "", s.micros(), false)
		return err
	})
}

// manage does one thing to the data.
func (s *shop) manage() {
	machine, o := pick(s.scheduler, s.machines()...), pick(s.scheduler, s.ordered...)
	if s.drops { // no consumer would see to a request for it
		machine = orderMachine
	}
	switch roll := s.roll(12); {
	case roll < 4 && s.rebuilds:
		s.ask(machine, store.Rebuild, "")
	case roll == 4 && s.forgets:
		s.ask(machine, store.Forget, o.key)
	case roll == 5 && s.forgets:
		s.meddle("forget at once "+machine+" "+o.key, func(ctx context.Context) error {
			return s.entitiesOf(machine).Forget(ctx, o.key, "", s.micros(), []store.Op{{SQL: insertDeed, Args: s.deedOf(machine, erased, o.key, 0, false)}})
		})
	case roll == 6 && s.fixed:
		s.ask(machine, store.RetryMalformed, "")
	case roll == 7:
		s.prunedEarly = s.prunedEarly || s.day <= s.retainDay
		s.meddle("prune "+machine, func(ctx context.Context) error {
			return (&store.Pruning{Entities: s.entitiesOf(machine), Before: s.micros()}).Prune(ctx)
		})
	case roll == 8 && s.moves:
		s.transition()
	case roll == 9 && s.cuts:
		s.cut(s.roll(partitions))
	}
}

// transition moves an entity that has no records, after which no rebuild may begin.
func (s *shop) transition() {
	ctx, tx := context.Background(), must(s.db.DB().Begin())
	_, err := s.db.Transition(ctx, tx, must(s.machine(orderMachine).Compile()), "outside", "add")
	if err == nil {
		must(tx.Exec(insertDeed, s.deedOf(orderMachine, moved, "", 0, false)...))
	} else if s.saw("a Transition during a rebuild"); !errors.Is(err, store.ErrRebuilding) {
		s.fail("Transition: %v", err)
	}
	check(tx.Commit())
}

// cut elects a leader that lacks the last of today's records.
func (s *shop) cut(partition int) {
	l := &s.logs[partition]
	keep := max(s.atDawn[partition], len(l.entries)-1-s.roll(5))
	for _, e := range l.entries[keep:] {
		e.lost, e.order.damaged = true, true
	}
	s.planned = false
	s.tell("log %d is cut from %d to %d", partition, len(l.entries), keep)
	if l.entries, l.term = slices.Clone(l.entries[:keep]), l.term+1; l.byHand {
		l.committed.Offset = l.holds(l.committed)
	}
	announce(&s.appended)
}

// drop removes the report, under the tills that have it.
func (s *shop) drop() {
	s.dropping = true
	s.meddle("drop", func(ctx context.Context) (err error) {
		for err = errInjected; errors.Is(err, errInjected); {
			err = s.entitiesOf(reportMachine).Drop(ctx, "", s.micros, func(int64) {})
		}
		s.follow()
		s.books[reportMachine].dropped = true
		s.saw("a drop")
		return err
	})
}

// upset does something to a till, or to the group.
func (s *shop) upset() {
	open := s.open()
	if len(open) == 0 {
		return
	}
	switch t := pick(s.scheduler, open...); s.roll(9) {
	case 0, 1:
		s.tell("t%d crashes", t.id)
		t.link.cut = true
		t.stop()
	case 2:
		s.tell("t%d is stopped", t.id)
		t.stop()
	case 3, 4, 5:
		pause := time.Duration(s.roll(300<<s.roll(5))) * time.Millisecond
		s.tell("t%d freezes for %v", t.id, pause)
		t.runtime.thaw = time.Now().Add(pause)
		s.regroup(nil, t)
		s.meddle("wait for the thaw", func(context.Context) error { s.sleep(pause); return nil })
	case 6:
		if s.topicID != "" {
			s.seek(func(*shopLog) int { return 0 })
		}
	default:
		s.regroup(nil, nil)
	}
}

// snapshot returns a function that takes the store back to now, under running tills.
func (s *shop) snapshot() (restore func()) {
	s.tell("the store is backed up")
	s.db.copy("", "backup_")
	return func() {
		s.follow()
		s.restoreBackup()
		for _, o := range s.ordered { // the store may no longer know that the group was rewound to these
			o.damaged = o.damaged || o.jumped
		}
		s.reopenBooks()
		telling := s.telling
		s.telling = false
		s.follow()
		s.telling = telling
		s.tell("the store is restored")
		s.saw("a restore")
	}
}
