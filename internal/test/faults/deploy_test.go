package faults

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/stream"
)

// runCounter counts a handler's runs, which last until finish is closed.
type runCounter struct {
	finish chan struct{}

	mu                sync.Mutex
	running           map[string]int
	runs, overlapping int
}

func (c *runCounter) handle(ctx context.Context, e consumer.Event, w *consumer.Write) error {
	c.mu.Lock()
	c.runs++
	if c.running[e.Key]++; c.running[e.Key] > 1 {
		c.overlapping++
	}
	c.mu.Unlock()
	defer func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.running[e.Key]--
	}()
	return errors.Join(wait(ctx, c.finish), noteEvent(ctx, e, w))
}

func (c *runCounter) String() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return fmt.Sprintf("%d runs, %d overlapping", c.runs, c.overlapping)
}

func TestRebalanceRepeatsNoSlowHandlerOfAProcessThatStays(t *testing.T) {
	t.Parallel()
	const keys = 20
	// A silent process loses its entities after four seconds.
	const outlastsALease = 5 * time.Second
	for name, parkFirst := range map[string]bool{"handlers have just started": false, "their events are parked": true} {
		onEachSite(t, name, func(t *testing.T, s *site) {
			counter := &runCounter{finish: make(chan struct{}), running: map[string]int{}}
			s.handlers["create"] = counter.handle
			next := s.start(newTape(1))
			// Otherwise the former owner may win back a lease that it let run out.
			s.tune = func(c *consumer.Config) { c.NoTimers = true }
			former := s.start(s.tape)
			finish := sync.OnceFunc(func() { close(counter.finish) })
			defer finish()
			for key := range keys {
				s.tape.send(fmt.Sprintf("k%d-1 create", key), fmt.Sprintf("k%d-2 pay", key))
			}
			once := fmt.Sprintf("%d runs, 0 overlapping", keys)
			eventually(t, "handlers", once, counter.String)
			if parkFirst {
				eventually(t, "the offset", 2*keys, former.safe)
			}
			former.move(t, nil)
			next.move(t, s.tape)
			throughout(t, outlastsALease, "handlers", once, counter.String)

			finish()
			for key := range keys {
				s.awaitEffects(fmt.Sprintf("k%d-", key), "1 create, 2 pay")
			}
			equal(t, "handlers", once, counter.String())
		})
	}
}

// versions returns functions that make the site's next consumer the old version,
// or the new one, which has a further transition.
func (s *site) versions(added string) (older, newer func()) {
	base := s.machine.Transitions
	return func() { s.machine.Transitions = base },
		func() { s.machine.Transitions = append(moves(added), base...) }
}

func TestNewVersionFreesWhatAnOldOneHeld(t *testing.T) {
	t.Parallel()
	for kind, c := range map[string]struct{ added, event string }{
		"unknown_event":      {"refund open refunded", "refund"},
		"illegal_transition": {"ship open refunded", "ship"},
	} {
		// The old version is given an entity's events just before it stops.
		for _, steps := range []string{
			"start new, start old, stop old",
			"start old, start new, stop old",
			"start old, stop old, start new",
			"start new, stop new, start old, stop old, start new",
			"start old, stop old, start new, start old, stop old",
		} {
			onEachSite(t, kind+": "+steps, func(t *testing.T, s *site) {
				s.machine.OnIllegal = config.Hold
				older, newer := s.versions(c.added)
				var oldOne, newOne replica
				var keys []string
				for step := range strings.SplitSeq(steps, ", ") {
					switch step {
					case "start new":
						newer()
						newOne = s.start(newTape(1))
					case "stop new":
						newOne.stop()
					case "start old":
						older()
						oldOne = s.start(s.tape)
					case "stop old":
						key := strings.Repeat("A", len(keys)+1)
						keys = append(keys, key)
						s.tape.send(key+"1 create", key+"2 "+c.event)
						eventually(t, "the old version's offset", stream.Offset(2*len(keys)), oldOne.safe)
						oldOne.stop()
					}
				}
				newer()
				for _, key := range keys {
					s.awaitStanding(key, "refunded at 2")
				}
			})
		}
	}
}
