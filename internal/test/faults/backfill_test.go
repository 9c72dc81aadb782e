package faults

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/stream"
)

func TestEveryGapOfABusyEntityIsOfferedBeforeItIsSkipped(t *testing.T) {
	t.Parallel()
	// Each hook is asked for 1, 3 and 5, and has all but the one that is lost.
	for name, lost := range map[string]int64{"all are found": 0, "one is lost": 3} {
		onEachSite(t, name, func(t *testing.T, s *site) {
			s.machine.Sequence = config.Sequence{GapTimeout: 20 * time.Millisecond, OnGapTimeout: config.Skip}
			s.machine.Initial, s.handlers = "open", nil
			s.machine.Transitions = moves("edit open open")
			var asked sync.Map
			s.hooks = func(c *consumer.Consumer) {
				c.OnGapTimeout("order", func(_ context.Context, g consumer.Gap) (found []stream.Record, _ error) {
					for n := int64(g.From); n <= int64(g.To); n++ {
						if asked.Store(n, true); n != lost {
							found = append(found, recordOf(fmt.Sprintf("A%d edit", n)))
						}
					}
					return found, nil
				})
			}
			s.start(s.tape)
			s.tape.send("A2 edit", "A4 edit")
			// The entity has events in flight until it has passed its gaps.
			last, busy := 5, time.NewTicker(100*time.Microsecond)
			defer busy.Stop()
			for _, ok := asked.Load(int64(5)); !ok && last < 3000; _, ok = asked.Load(int64(5)) {
				<-busy.C
				last++
				s.tape.send(fmt.Sprintf("A%d edit", last))
			}
			s.awaitStanding("A", fmt.Sprintf("open at %d", last))

			for _, n := range []int64{1, 3, 5} {
				_, ok := asked.Load(n)
				equal(t, fmt.Sprint("the hook was asked for ", n), true, ok)
			}
			steps, err := s.admin().History(t.Context(), "A", 0)
			check(t, err)
			equal(t, "events applied", last-int(min(lost, 1)), len(steps))
		})
	}
}
