package faults

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/sequence"
)

// lookupFails registers a hook that fails for the key A until it is mended, and
// then finds it open at 4.
func (s *site) lookupFails() (mend func()) {
	var mended atomic.Bool
	s.hooks = func(c *consumer.Consumer) {
		c.OnUnseen("order", func(_ context.Context, keys []string) (map[string]consumer.Standing, error) {
			if slices.Contains(keys, "A") && !mended.Load() {
				return nil, errDown
			}
			return map[string]consumer.Standing{"A": {State: "open", Seq: new(sequence.Number(4))}}, nil
		})
	}
	return func() { mended.Store(true) }
}

func TestEventsOfAKeyThatCannotBeLookedUpAreParkedAndShown(t *testing.T) {
	t.Parallel()
	for name, free := range map[string]func(s *site, r replica, mend func()){
		"the hook recovers":   func(_ *site, _ replica, mend func()) { mend() },
		"the key is imported": func(s *site, _ replica, _ func()) { s.importAt("A", "open", 4) },
		"the next process asks the hook": func(s *site, r replica, mend func()) {
			r.stop()
			mend()
			s.start(s.tape)
		},
	} {
		onEachSite(t, name, func(t *testing.T, s *site) {
			mend := s.lookupFails()
			r := s.start(s.tape)
			// Number 1 would be next for a new entity, but the state found reflects it.
			s.tape.send("A1 create", "A6 pay", "B1 create", "A5 edit", "A7 ship", "B2 pay")
			s.awaitEffects("B", "1 create, 2 pay")
			eventually(t, "the offset", 6, r.safe)

			eventually(t, "explain gives the hook's error", true, func() bool {
				wait := s.explain("A").Wait
				return wait != nil && strings.Contains(wait.Cause, errDown.Error())
			})
			status := s.status()
			equal(t, "parked events", 4, status.Parked)
			equal(t, "status asks for attention", true, len(status.Attention) > 0)
			waiting, err := s.admin().Stuck(t.Context(), "", 10)
			check(t, err)
			equal(t, "entities that status names", 1, len(waiting))
			equal(t, "the one named", "A", waiting[0].Key)
			s.wantEffects("A", "")

			free(s, r, mend)
			s.awaitStanding("A", "shipped at 7")
			s.wantEffects("A", "5 edit, 6 pay, 7 ship")
			equal(t, "rejections", "", s.rejections("A"))
		})
	}
}

func TestKeyThatCannotBeLookedUpDoesNotFillMemory(t *testing.T) {
	t.Parallel()
	onEachSite(t, "", func(t *testing.T, s *site) {
		const last = 120 // several times what fits
		s.tune = func(c *consumer.Config) { c.MaxMemory = 64 << 10 }
		mend := s.lookupFails()
		var effects []string
		for n := 5; n <= last; n++ {
			s.tape.send(fmt.Sprintf("A%d edit", n))
			effects = append(effects, fmt.Sprintf("%d edit", n))
		}
		s.tape.send("B1 create")
		r := s.start(s.tape)
		s.awaitEffects("B", "1 create")
		eventually(t, "the offset", stream.Offset(len(effects)+1), r.safe)
		mend()
		s.awaitEffects("A", strings.Join(effects, ", "))
	})
}

// Parking its events must not pass the entity off as one in the initial state.
func TestKeyThatCannotBeLookedUpStaysUnseenToTransition(t *testing.T) {
	t.Parallel()
	onEachSite(t, "", func(t *testing.T, s *site) {
		s.lookupFails()
		machine, err := s.machine.Compile()
		check(t, err)
		var refused atomic.Bool
		s.handlers["create"] = func(ctx context.Context, e consumer.Event, w *consumer.Write) error {
			s.inTx(w, func(transition transitionFunc) error {
				_, err := transition(machine, "A", "create")
				refused.Store(errors.Is(err, consumer.ErrUnseen))
				return nil
			})
			return noteEvent(ctx, e, w)
		}
		r := s.start(s.tape)
		s.tape.send("A5 edit")
		eventually(t, "the offset", 1, r.safe)
		s.tape.send("B1 create")
		s.awaitEffects("B", "1 create")
		equal(t, "Transition gave ErrUnseen", true, refused.Load())
	})
}
