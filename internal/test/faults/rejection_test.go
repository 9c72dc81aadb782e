package faults

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/sequence"
)

// refuses stages its effect, and then rejects its event.
func refuses(ctx context.Context, e consumer.Event, w *consumer.Write) error {
	return errors.Join(noteEvent(ctx, e, w), consumer.Reject(errors.New("no funds")))
}

// missesRow is rejected as it commits.
func missesRow(ctx context.Context, e consumer.Event, w *consumer.Write) error {
	w.ExecOne("UPDATE effects SET what = '' WHERE key = 'nobody'")
	return noteEvent(ctx, e, w)
}

func TestEventRejectedAfterItsHandlerRanWritesOnlyWhatTheHookStages(t *testing.T) {
	t.Parallel()
	for _, mode := range []sequence.Mode{sequence.Increasing, sequence.Dense} {
		onEachSite(t, string(mode), func(t *testing.T, s *site) {
			s.machine.Sequence.Mode, s.hooks = mode, noteRejections
			// Who is stored first is a race, so it is run several times.
			keys := []string{"A", "B", "C", "D", "E"}
			started, finish := make(chan struct{}, 1), map[string]chan struct{}{}
			start := map[string]func(){}
			for _, key := range keys {
				s.importAt(key, "open", 4)
				start[key], finish[key] = sync.OnceFunc(func() { started <- struct{}{} }), make(chan struct{})
			}
			s.handlers["edit"] = func(ctx context.Context, e consumer.Event, w *consumer.Write) error {
				if nameOf(e) == "5 edit slow" {
					start[e.Key]()
					return errors.Join(wait(ctx, finish[e.Key]), noteEvent(ctx, e, w))
				}
				select {
				case <-finish[e.Key]:
					return noteEvent(ctx, e, w)
				default:
					return errDown // which parks it
				}
			}
			other := newTape(1)
			s.start(s.tape)
			second := s.start(other)
			for i, key := range keys {
				s.tape.send(key + "5 edit slow")
				receive(t, "the first handler", started)
				other.send(key + "5 edit rival")
				eventually(t, "the rival's offset", stream.Offset(i+1), second.safe)
				close(finish[key])

				s.awaitStanding(key, "open at 5")
				eventually(t, "rejections", "5 edit: conflict", func() string { return s.rejections(key) })
				got := strings.Join(slices.Sorted(strings.SplitSeq(s.effects(key), ", ")), ", ")
				if got != "5 edit slow, undo 5 edit rival" {
					equal(t, "effects", "5 edit rival, undo 5 edit slow", got)
				}
			}
		})
	}
}

func TestRejectedEventMakesNothingStale(t *testing.T) {
	t.Parallel()
	for batching, feed := range batchings {
		onEachSite(t, "illegal "+batching, func(t *testing.T, s *site) {
			s.machine.Sequence.Mode = sequence.Increasing
			feed(s, "A2 pay", "A1 create")
			s.wantEffects("A", "1 create")
			equal(t, "duplicates", 2, s.feed("A2 pay", "A1 create").Events["duplicate"])
			s.feed("A3 pay")
			s.wantEffects("A", "1 create, 3 pay")
			equal(t, "rejections", "2 pay: illegal_transition", s.rejections("A"))
		})
		for reason, pay := range map[string]consumer.Handler{"handler": refuses, "exec_one": missesRow} {
			onEachSite(t, reason+" "+batching, func(t *testing.T, s *site) {
				s.machine.Sequence.Mode, s.handlers["pay"] = sequence.Increasing, pay
				feed(s, "A1 create", "A9 pay", "A5 edit", "A9 pay", "A3 edit")
				s.wantEffects("A", "1 create, 5 edit")
				equal(t, "rejections", "3 edit: stale, 9 pay: "+reason, s.rejections("A"))
			})
		}
	}
}

func TestRetriedRejectionIsCompensatedOnce(t *testing.T) {
	t.Parallel()
	for _, mode := range []sequence.Mode{sequence.Dense, sequence.Increasing, sequence.Arrival} {
		onEachSite(t, string(mode), func(t *testing.T, s *site) {
			s.machine.Sequence.Mode, s.hooks, s.handlers["pay"] = mode, noteRejections, refuses
			s.feed("A1 create", "A2 pay", "A3 ship") // one by its handler, one as illegal
			const compensated = "1 create, undo 2 pay, undo 3 ship"
			s.wantEffects("A", compensated)
			for range 2 {
				s.retry("A")
				s.wantEffects("A", compensated)
			}
			s.handlers["pay"] = noteEvent
			s.retry("A")
			s.wantEffects("A", compensated+", 2 pay, 3 ship")
			s.wantStanding("A", "shipped at 3")
		})
	}
	onEachSite(t, "the next rejection still is", func(_ *testing.T, s *site) {
		s.hooks, s.handlers["pay"] = noteRejections, missesRow
		s.feed("A1 create", "A2 pay")
		s.retry("A")
		s.feed("A3 pay")
		s.wantEffects("A", "1 create, undo 2 pay, undo 3 pay")
	})
}
