package consumer

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/store"
)

const checkpointEvery = 500 * time.Millisecond

// session is one run of the source against one incarnation of the store. A store
// that restarted, failed over or was restored may have lost commits, so the
// session ends, and the next resumes from the checkpoints that survived.
type session struct {
	p           *pipeline
	group       string
	incarnation int64
	end         context.CancelFunc
	rewound     atomic.Bool
	refused     atomic.Pointer[error]
	assignment  atomic.Pointer[assignment]
}

func (p *pipeline) read(ctx context.Context, topics []string) error {
	for {
		s := &session{p: p, group: p.cfg.Source.Group()}
		if p.withStore(ctx, "reading the store", func(ctx context.Context) error {
			return p.store.Run(ctx, store.ReadIncarnation(&s.incarnation))
		}) != nil {
			return nil // ctx has ended
		}
		reading, end := context.WithCancel(ctx)
		s.end = end
		p.session.Store(s)
		err := p.cfg.Source.Run(reading, topics, s)
		if reading.Err() != nil && errors.Is(err, reading.Err()) {
			err = nil
		}
		end()
		if refused := s.refused.Load(); refused != nil {
			return *refused
		}
		if err != nil || ctx.Err() != nil || !s.rewound.Load() {
			return err
		}
	}
}

func (p *pipeline) withStore(ctx context.Context, what string, try func(context.Context) error) error {
	return p.persist(ctx, what, func() error {
		ctx, cancel := context.WithTimeout(ctx, storeTimeout)
		defer cancel()
		return try(ctx)
	})
}

var errRewound = errors.New("the store may have lost commits")

// rewind ends the session. A source with no group has nothing to resume from.
func (s *session) rewind() {
	if s.group != "" && !s.rewound.Swap(true) {
		s.p.log.Warn("the store was restarted, replaced or restored; resuming from its checkpoints")
		s.end()
	}
}

// Checkpoints implements stream.Sink.
func (s *session) Checkpoints(ctx context.Context) (stored store.Checkpoints, err error) {
	err = s.p.withStore(ctx, "reading checkpoints", func(ctx context.Context) (err error) {
		stored, err = store.ReadCheckpoints(ctx, s.p.store, s.group)
		return err
	})
	return stored, err
}

// Assign implements stream.Sink.
func (s *session) Assign(ctx context.Context, start store.Checkpoints) (stream.Assignment, error) {
	err := s.p.withStore(ctx, "writing checkpoints", func(ctx context.Context) error {
		return s.write(ctx, nil, store.SetCheckpoints(s.group, start))
	})
	if err != nil {
		return nil, err
	}
	if err := s.confirmBinding(ctx); err != nil {
		return nil, err
	}
	a := newAssignment(s, start)
	s.assignment.Store(a)
	return a, nil
}

// confirmBinding ends the session if another group took a machine before this
// one had checkpoints, which are what makes its claim stand.
func (s *session) confirmBinding(ctx context.Context) error {
	for _, m := range s.p.machines {
		var refused error
		if err := s.p.withStore(ctx, "reading the store", func(ctx context.Context) error {
			err := store.CheckBinding(ctx, s.p.store, m.Name, m.binding(s.group))
			if errors.Is(err, ErrBound) {
				refused, err = err, nil
			}
			return err
		}); err != nil {
			return err
		}
		if refused != nil {
			s.refused.Store(&refused)
			s.end()
			return context.Canceled
		}
	}
	return nil
}

// write runs set, unless the store has changed or lacks checkpoints it once had.
func (s *session) write(ctx context.Context, had store.Checkpoints, set *store.Set) error {
	if s.group == "" {
		return nil
	}
	return s.p.store.InTx(ctx, func(c store.Conn) error {
		var incarnation int64
		if err := c.Run(ctx, store.ReadIncarnation(&incarnation)); err != nil {
			return err
		}
		stored, err := store.ReadCheckpoints(ctx, c, s.group)
		if err != nil {
			return err
		}
		lost := incarnation != s.incarnation || s.rewound.Load()
		for partition, at := range had {
			lost = lost || stored[partition].Offset < at.Offset
		}
		if lost {
			s.rewind()
			return errRewound
		}
		return c.Run(ctx, set)
	})
}

// assigned returns the partitions being read, or nil.
func (p *pipeline) assigned() *assignment {
	if s := p.session.Load(); s != nil {
		if a := s.assignment.Load(); a != nil && !a.abandoned() {
			return a
		}
	}
	return nil
}

func (p *pipeline) checkpoint(ctx context.Context) {
	if a := p.assigned(); a != nil {
		a.checkpoint(ctx)
	}
}

// checkpoint stores the safe offsets. If it fails, a later one makes up for it.
func (a *assignment) checkpoint(ctx context.Context) {
	select {
	case a.saving <- struct{}{}:
		defer func() { <-a.saving }()
	case <-ctx.Done():
		return
	}
	limited, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	moved := store.Checkpoints{}
	for partition, offset := range a.Safe() {
		if at := a.saved[partition]; offset > at.Offset {
			moved[partition] = stream.Checkpoint{Offset: offset, TopicID: at.TopicID}
		}
	}
	if err := a.write(limited, a.saved, store.RaiseCheckpoints(a.group, moved)); err != nil {
		if ctx.Err() == nil && !errors.Is(err, errRewound) {
			a.p.log.warn("writing checkpoints failed; trying again", "error", err)
		}
		return
	}
	for partition, at := range moved {
		a.saved[partition] = at
	}
}
