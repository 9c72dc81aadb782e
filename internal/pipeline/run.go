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
	if err := s.bind(ctx); err != nil {
		if ctx.Err() != nil {
			return nil
		}
		return err
	}
	l := newLoop(s)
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
func (s *shared) bind(ctx context.Context) error {
	for _, m := range s.Machines {
		var err error
		if s.persist(ctx, "binding the machine", func() error {
			ctx, cancel := context.WithTimeout(ctx, startTimeout)
			defer cancel()
			if err = store.Bind(ctx, s.Store, m.Name, s.binding(m), m.OnUnseen); errors.Is(err, store.ErrLocked) {
				return err
			}
			return nil
		}) != nil || err != nil {
			return err
		}
		s.rereadFirst(ctx, m)
	}
	return nil
}

func (s *shared) binding(m *Machine) store.Binding {
	b := m.Binding
	b.Group = s.Source.Group()
	return b
}
