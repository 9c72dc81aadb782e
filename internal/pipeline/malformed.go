package pipeline

import (
	"context"
	"slices"

	"github.com/inorder/inorder/internal/entity"
	"github.com/inorder/inorder/internal/store"
)

const maxMalformedBytes = 4 << 20

// malformed stores records that hold no event, one batch of one machine's at a time.
type malformed struct {
	l       *loop
	waiting map[*Machine]*queue[*record]
	// turns has the machines with records that wait.
	turns   queue[*Machine]
	running bool
}

func (s *malformed) idle() bool { return !s.running && s.turns.len() == 0 }

func (s *malformed) add(m *Machine, r *record) {
	if s.waiting[m] == nil {
		s.waiting[m] = new(queue[*record])
		s.turns.push(m)
	}
	s.waiting[m].push(r)
}

func (s *malformed) start() {
	if s.running || s.turns.len() == 0 {
		return
	}
	l, m := s.l, s.turns.pop()
	batch, _ := s.waiting[m].take(maxMalformedBytes, func(r *record) int { return int(r.Size) })
	if s.waiting[m].len() > 0 {
		s.turns.push(m)
	} else {
		delete(s.waiting, m)
	}
	var records []store.BadRecord
	if batch = slices.DeleteFunc(batch, func(r *record) bool {
		if l.gaveUp(m, r) {
			l.finish(r, false)
			return true
		}
		records = append(records, store.BadRecord{Key: r.key, Type: r.Type, Seq: r.Seq, Cause: r.malformed.Error(), Body: &r.Body})
		return false
	}); len(batch) == 0 {
		s.start()
		return
	}
	l.log.warn("a record is malformed; it is kept and consumption goes on", "machine", m.Name,
		"partition", batch[0].Record.Partition.String(), "offset", batch[0].Record.Offset, "cause", batch[0].malformed.Error())
	s.running = true
	at, entities := l.process.Now, l.entities(m).In(&m.loopEra.Era)
	l.offload(storeTimeout, func(ctx context.Context) func() {
		kept, forgotten, err := entities.KeepMalformed(ctx, records, at)
		return func() {
			m.Counters.Events.add(entity.Malformed, kept)
			m.Counters.Events.add(entity.Forgotten, forgotten)
			s.ended(m, batch, err)
		}
	})
}

func (s *malformed) ended(m *Machine, batch []*record, err error) {
	l := s.l
	s.running = false
	l.storeAnswered(err)
	for _, r := range batch {
		if gone := l.gaveUp(m, r); err == nil || gone {
			l.finish(r, err == nil && !r.chunk.track.retired.Load())
		} else {
			s.add(m, r)
		}
	}
}
