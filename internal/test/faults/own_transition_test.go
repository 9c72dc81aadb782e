package faults

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/inorder/inorder/consumer"
)

// flags returns a handler that sends its own entity to review, and the state
// that its Transition last found.
func (s *site) flags() (consumer.Handler, *atomic.Value) {
	machine, err := s.machine.Compile()
	check(s.t, err)
	var found atomic.Value
	return func(_ context.Context, e consumer.Event, w *consumer.Write) error {
		s.inTx(w, func(transition transitionFunc) error {
			move, err := transition(machine, e.Key, "flag")
			found.Store(move.From)
			return err
		})
		return nil
	}, &found
}

func TestHandlersOwnTransitionComesBeforeLaterEvents(t *testing.T) {
	t.Parallel()
	const reviewed = "create>open, pay>paid, flag>review, ship rejected"
	for batching, feed := range batchings {
		for order, events := range map[string][]string{
			"in order": {"A1 create", "A2 pay", "A3 ship"}, "parked": {"A1 create", "A3 ship", "A2 pay"},
		} {
			onEachSite(t, "no handler "+order+" "+batching, func(t *testing.T, s *site) {
				pay, found := s.flags()
				s.handlers = map[string]consumer.Handler{"pay": pay}
				feed(s, events...)
				equal(t, "history", reviewed, s.history("A"))
				equal[any](t, "the state that InTx found", "paid", found.Load())
			})
			onEachSite(t, "a handler "+order+" "+batching, func(t *testing.T, s *site) {
				s.handlers["pay"], _ = s.flags()
				s.handlers["ship"] = func(_ context.Context, e consumer.Event, _ *consumer.Write) error {
					t.Errorf("ship was started from the state %q", e.From)
					return nil
				}
				feed(s, events...)
				equal(t, "history", reviewed, s.history("A"))
			})
		}
	}
}

func TestRejectHooksOwnTransitionComesBeforeLaterEvents(t *testing.T) {
	t.Parallel()
	for batching, feed := range batchings {
		onEachSite(t, batching, func(t *testing.T, s *site) {
			flag, _ := s.flags()
			s.handlers = nil
			s.hooks = func(c *consumer.Consumer) {
				c.OnReject("order", func(ctx context.Context, e consumer.Event, _ consumer.Rejection, w *consumer.Write) error {
					if e.Type != "ship" {
						return nil
					}
					return flag(ctx, e, w)
				})
			}
			feed(s, "A1 create", "A2 ship", "A3 pay")
			equal(t, "history", "create>open, ship rejected, flag>review, pay rejected", s.history("A"))
		})
	}
}

func TestStagedStatementSeesEveryEarlierEventAndNoLaterOne(t *testing.T) {
	t.Parallel()
	for batching, feed := range batchings {
		onEachSite(t, batching, func(_ *testing.T, s *site) {
			s.hooks = noteRejections
			s.handlers["edit"] = execs("INSERT INTO effects (key, what) SELECT 'A', concat('saw ', count(*)) FROM effects")
			feed(s, "A1 create", "A2 edit", "A3 ship", "A5 pay", "A4 edit")
			s.wantEffects("A", "1 create, saw 1, undo 3 ship, saw 3, 5 pay")
		})
	}
}
