package pipeline

import (
	"context"
	"time"

	"github.com/inorder/inorder/internal/entity"
)

const (
	maxLookups = 4
	// aloneAfter failures, a key is asked about by itself.
	aloneAfter = 5
)

// lookups asks the machines' hooks, in batches, where unseen entities stand.
type lookups struct {
	l     *loop
	lines map[*Machine]*lookupLine
}

// lookupLine has a machine's entities by how often the hook has failed for them.
// Those go in ever smaller batches, so that a bad key ends up alone.
type lookupLine struct {
	waiting [aloneAfter + 1]queue[*tracked]
	// next is the queue that goes first next time.
	next, running int
}

func (s *lookups) add(t *tracked) {
	if s.lines[t.m] == nil {
		s.lines[t.m] = &lookupLine{}
	}
	s.lines[t.m].waiting[min(t.LookupFailures(), aloneAfter)].push(t)
}

func (s *lookups) start() {
	for _, m := range s.l.Machines {
		line := s.lines[m]
		for empty := 0; line != nil && line.running < maxLookups && empty < len(line.waiting); {
			failures := line.next
			if line.next = (line.next + 1) % len(line.waiting); line.waiting[failures].len() == 0 {
				empty++
				continue
			}
			batch, _ := line.waiting[failures].take(maxLoad, func(*tracked) int { return 1 << (2 * failures) })
			empty = 0
			s.lookUp(m, line, batch)
		}
	}
}

func (s *lookups) lookUp(m *Machine, line *lookupLine, batch []*tracked) {
	l, keys := s.l, make([]string, len(batch))
	for i, t := range batch {
		keys[i] = t.Key
	}
	line.running++
	l.goroutines.start(func() {
		standings := make([]entity.Standing, len(keys))
		err := errExited
		defer l.post(func() {
			line.running--
			for i, t := range batch {
				t.LookedUp(&l.process, standings[i], err)
				l.table.touch(t)
			}
		})
		var took time.Duration
		took, err = l.invoke(func(ctx context.Context) error {
			found, err := m.LookUp(ctx, keys)
			copy(standings, found)
			return err
		})
		l.Observer.Handled(m.Name, took)
	})
}
