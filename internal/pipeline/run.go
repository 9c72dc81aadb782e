package pipeline

import (
	"context"
	"errors"
	"time"

	"github.com/inorder/inorder/internal/store"
)

const (
	// startTimeout bounds the wait for the store as Run starts. Later outages are
	// waited out.
	startTimeout = 10 * time.Second
	// storeTimeout gives up on a store that does not answer at all.
	storeTimeout = 15 * time.Second
	// maxPause is the longest wait between tries during an outage.
	maxPause = 2 * time.Second
)

// Run is consumer.Consumer.Run.
func Run(ctx context.Context, cfg Config) error {
	s := newShared(ctx, cfg)
	defer s.endWork()
	l := newLoop(s)
	if err := l.bind(ctx); err != nil {
		if ctx.Err() != nil {
			return nil
		}
		return err
	}
	defer l.stop()
	l.start()

	upkeep, endUpkeep := context.WithCancel(ctx)
	helpers, clock := newGroup(s.rt), newTimers(l)
	helpers.start(func() {
		for sleep(upkeep, s.rt, checkpointEvery) {
			if a := s.assigned(); a != nil {
				a.checkpoint(upkeep)
			}
		}
	})
	helpers.start(func() { l.watchEras(upkeep) })
	helpers.start(func() { clock.run(ctx, upkeep) })
	err := read(ctx, l)
	endUpkeep()
	helpers.wait()
	if err == nil {
		clock.runDue(ctx)
	}
	return err
}

// bind waits for a store that is only locked, and for no other.
func (l *loop) bind(ctx context.Context) error {
	for _, m := range l.Machines {
		var err error
		if l.persist(ctx, "binding the machine", func() error {
			ctx, cancel := context.WithTimeout(ctx, startTimeout)
			defer cancel()
			if err = store.Bind(ctx, l.Store, m.Name, m.Topics, l.binding(m), m.hooks()); errors.Is(err, store.ErrLocked) {
				return err
			}
			return nil
		}) != nil || err != nil {
			return err
		}
	}
	if err := l.persist(ctx, "reading the store", func() error { return l.refreshEras(ctx) }); err != nil {
		return err
	}
	for _, m := range l.Machines {
		l.rereadFirst(ctx, m)
	}
	return nil
}

func (s *shared) binding(m *Machine) store.Binding {
	b := m.Binding
	b.Group = s.Source.Group()
	return b
}

func (m *Machine) hooks() store.Hooks {
	return store.Hooks{OnUnseen: m.OnUnseen, OnRebuild: m.Clear != nil, OnForget: m.Erase != nil}
}
