package pipeline

import (
	"context"
	"errors"
	"maps"
	"slices"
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
	*loop
	incarnation int64
	group       string
	ctx         context.Context
	end         context.CancelCauseFunc
	rewound     atomic.Bool
	assignment  atomic.Pointer[assignment]
	// told is the checkpoints that the source was last given.
	told store.Checkpoints
}

// fatal ends a session for a reason that someone must act on.
type fatal struct{ error }

func (f fatal) Unwrap() error { return f.error }

// read runs sessions until the source ends, or fails.
func read(ctx context.Context, l *loop) error {
	for {
		s := &session{loop: l, group: l.Source.Group()}
		if l.withStore(ctx, "reading the store", func(ctx context.Context) (err error) {
			s.incarnation, err = store.ReadIncarnation(ctx, l.Store)
			return err
		}) != nil {
			return nil // ctx has ended
		}
		reading, end := context.WithCancelCause(ctx)
		s.ctx, s.end = reading, end
		l.session.Store(s)
		err := s.run(reading)
		if cause := context.Cause(reading); errors.As(cause, new(fatal)) {
			err = cause
		} else if cause != nil && (errors.Is(err, reading.Err()) || errors.Is(err, cause)) {
			err = nil
		}
		if end(nil); err != nil || ctx.Err() != nil || !s.rewound.Load() {
			return err
		}
	}
}

// run reads the machines' topics. If they have none, it only lets their timers run.
func (s *session) run(ctx context.Context) error {
	if len(s.byTopic) > 0 || s.group == "" {
		return s.Source.Run(ctx, slices.Sorted(maps.Keys(s.byTopic)), s)
	}
	a, err := s.Assign(ctx, nil)
	if err == nil {
		s.rt.Wait(ctx, nil, 0)
		a.Close(ctx)
	}
	return err
}

// rewind ends the session, and drops what it has delivered. A source with no group
// has nothing to resume from.
func (s *session) rewind() {
	if s.group == "" {
		return
	}
	if a := s.assignment.Load(); a != nil {
		for lost := s.lost.Load(); lost < int64(a.tenure) && !s.lost.CompareAndSwap(lost, int64(a.tenure)); {
			lost = s.lost.Load()
		}
		notify(s.mail.signal)
	}
	if !s.rewound.Swap(true) {
		s.log.Warn("the store was restarted, replaced or restored; resuming from its checkpoints")
		s.end(nil)
	}
}

// Checkpoints implements stream.Sink.
func (s *session) Checkpoints(ctx context.Context) (stored store.Checkpoints, err error) {
	err = s.withStore(ctx, "reading checkpoints", func(ctx context.Context) (err error) {
		stored, err = store.ReadCheckpoints(ctx, s.Store, s.group)
		return err
	})
	s.told = maps.Clone(stored)
	return stored, err
}

// Assign implements stream.Sink.
func (s *session) Assign(ctx context.Context, start store.Checkpoints) (stream.Assignment, error) {
	if !s.placing.enter(ctx, s.rt) {
		return nil, ctx.Err()
	}
	defer s.placing.leave()
	var places []store.Places
	err := s.withStore(ctx, "writing checkpoints", func(ctx context.Context) (err error) {
		places, err = s.begin(ctx, start)
		return err
	})
	if err == nil {
		err = s.confirmBindings(ctx)
	}
	if err == nil && s.group != "" {
		err = s.withStore(ctx, "storing which hooks there are", s.tellHooks)
	}
	if err != nil {
		return nil, err
	}
	a := newAssignment(s, start)
	for i, m := range s.Machines {
		a.place(m, m.era.Load(), places[i])
	}
	s.assignment.Store(a)
	return a, nil
}

// begin stores where the group starts, and returns each machine's places.
func (s *session) begin(ctx context.Context, start store.Checkpoints) (places []store.Places, err error) {
	if err := s.followEras(ctx, nil); err != nil {
		return nil, err
	}
	places = make([]store.Places, len(s.Machines))
	readers := make([]store.Reader, len(s.Machines))
	_, rereads := s.Source.(stream.Rereader)
	for i, m := range s.Machines {
		readers[i] = m.reader(m.era.Load())
		readers[i].Tied = !rereads
	}
	if err := s.write(func(g store.GroupProgress) (err error) {
		places, err = g.Begin(ctx, s.told, start, readers)
		return err
	}); err != nil {
		return nil, err
	}
	for _, m := range s.Machines { // a topic may have turned out to be another
		if e := m.era.Load(); e.Round > 0 {
			if e, err = s.readEra(ctx, m, &e.Era); err != nil {
				return nil, err
			}
			m.era.Store(e)
			s.post(func() { s.entered(m, e, false) })
		}
	}
	return places, nil
}

// confirmBindings ends the session if another group took a machine before this one
// had checkpoints, which are what makes its claim stand.
func (s *session) confirmBindings(ctx context.Context) error {
	for _, m := range s.Machines {
		refused := false
		if err := s.withStore(ctx, "reading the store", func(ctx context.Context) error {
			err := store.CheckBinding(ctx, s.Store, m.Name, s.binding(m))
			if refused = errors.Is(err, store.ErrBound); refused {
				s.end(fatal{err})
				return nil
			}
			return err
		}); err != nil {
			return err
		}
		if refused {
			return context.Canceled
		}
	}
	return nil
}

// tellHooks is done at each assignment, so that those of a process which has left do not stand.
func (s *session) tellHooks(ctx context.Context) error {
	for _, m := range s.Machines {
		if err := store.TellHooks(ctx, s.Store, m.Name, m.hooks()); err != nil {
			return err
		}
	}
	return nil
}

// write stores checkpoints, unless the store has changed or lacks some that it once had.
func (s *session) write(checkpoints func(store.GroupProgress) error) error {
	if s.group == "" {
		return nil
	}
	err := store.ErrLost
	if !s.rewound.Load() {
		err = checkpoints(store.GroupProgress{Driver: s.Store, Group: s.group, Incarnation: s.incarnation})
	}
	if errors.Is(err, store.ErrLost) {
		s.rewind()
	}
	return err
}

// latest returns the session's latest assignment, which may have been closed, or nil.
func (s *shared) latest() *assignment {
	if session := s.session.Load(); session != nil && !session.rewound.Load() {
		return session.assignment.Load()
	}
	return nil
}

// assigned returns the partitions being read, or nil.
func (s *shared) assigned() *assignment {
	if a := s.latest(); a != nil && int64(a.tenure) > s.revoked.Load() {
		return a
	}
	return nil
}
