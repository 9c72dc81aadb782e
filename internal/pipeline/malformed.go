package pipeline

import (
	"context"

	"github.com/inorder/inorder/internal/entity"
	"github.com/inorder/inorder/internal/store"
)

const maxMalformedBytes = 4 << 20

// malformed stores records that hold no event, one batch at a time.
type malformed struct {
	l       *loop
	waiting queue[badRecord]
	running bool
}

type badRecord struct {
	m *Machine
	*record
}

func (s *malformed) idle() bool { return !s.running && s.waiting.len() == 0 }

func (s *malformed) start() {
	if s.running || s.waiting.len() == 0 {
		return
	}
	l := s.l
	s.running = true
	batch, _ := s.waiting.take(maxMalformedBytes, func(b badRecord) int { return int(b.Size) })
	records := make([]store.BadRecord, len(batch))
	for i, b := range batch {
		records[i] = store.BadRecord{
			Ref: store.Ref{Machine: b.m.Name, Key: b.key}, Type: b.Type, Seq: b.Seq, Cause: b.malformed.Error(), Body: &b.Body,
		}
	}
	l.log.warn("a record is malformed; it is kept and consumption goes on", "machine", records[0].Machine,
		"partition", batch[0].Record.Partition.String(), "offset", batch[0].Record.Offset, "cause", records[0].Cause)
	at := l.process.Now
	l.offload(storeTimeout, func(ctx context.Context) func() {
		kept, err := store.KeepMalformed(ctx, l.Store, records, at)
		return func() { s.kept(batch, kept, err) }
	})
}

func (s *malformed) kept(batch []badRecord, byMachine map[string]int, err error) {
	l := s.l
	s.running = false
	l.storeAnswered(err)
	for _, b := range batch {
		if err == nil || b.Tenure <= l.process.Revoked {
			l.finish(b.record, err == nil)
		} else {
			s.waiting.push(b)
		}
	}
	for _, m := range l.Machines {
		if err == nil {
			m.Counters.Events.add(entity.Malformed, byMachine[m.Name])
		}
	}
}
