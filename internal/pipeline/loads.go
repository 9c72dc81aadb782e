package pipeline

import (
	"context"
	"time"

	"github.com/inorder/inorder/internal/entity"
	"github.com/inorder/inorder/internal/store"
)

const (
	maxLoad  = 1000
	maxLoads = 2
)

// loads reads entities in batches, first come first served.
type loads struct {
	l *loop
	// forBody are those that first need room for a large record, or large data.
	waiting, forBody queue[*tracked]
	running          int
	started          time.Time
}

func (s *loads) add(t *tracked) {
	if t.Extra() > 0 {
		s.forBody.push(t)
	} else {
		s.waiting.push(t)
	}
}

func (s *loads) room() int64 { return s.l.MaxMemory - s.l.budget.size - s.l.resident }

func (s *loads) start() {
	l := s.l
	// While half of the room is free, a record of any size may be read.
	for s.forBody.len() > 0 && (s.room() >= min(s.forBody.peek().Extra(), l.resident) || l.process.Stopping) {
		t := s.forBody.pop()
		l.resident += t.Extra()
		s.waiting.push(t)
	}
	if s.forBody.len() > 1 { // one that does not fit must not keep the others waiting
		s.forBody.push(s.forBody.pop())
	}
	// While one load runs, the next grows, unless it is large or kept waiting.
	for s.waiting.len() > 0 && s.running < maxLoads && !l.commits.aheadOfLoads() &&
		(s.running == 0 || l.commits.sizer.light() || s.waiting.len() >= maxLoad/4 || l.now.Sub(s.started) > tick) {
		batch, _ := s.waiting.take(maxLoad, func(t *tracked) int { return 1 + min(len(t.Queue()), entity.MaxEvents)/8 })
		s.load(batch)
	}
}

func (s *loads) load(batch []*tracked) {
	l := s.l
	requests, tenure := make([]*entity.Load, len(batch)), entity.Tenure(l.tenure.Load())
	for i, t := range batch {
		requests[i], t.era = t.BeginLoad(&l.process, tenure), t.m.loopEra
		requests[i].Secret = t.era.Secret
	}
	s.running, s.started = s.running+1, l.now
	roomy, session := s.room() > 0, l.session.Load()
	l.offload(storeTimeout, func(ctx context.Context) func() {
		found, err := store.Load(ctx, l.Store, requests, roomy)
		if err == nil && session != nil && session.incarnation != found.Incarnation {
			session.rewind()
		}
		return func() {
			s.running--
			l.storeAnswered(err)
			for i, t := range batch {
				if l.resident -= requests[i].Extra; err != nil || found.Torn[requests[i]] {
					t.LoadFailed(&l.process)
				} else {
					t.Loaded(&l.process)
					t.commit.justLoaded = true
				}
				l.table.step(t)
			}
		}
	})
}
