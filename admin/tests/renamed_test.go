package admin_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/sequence"
	"github.com/inorder/inorder/statemachine"
)

// rename deploys a definition in which some states and events have other names.
func (s *shop) rename(r statemachine.Renamed) {
	s.Machine.Renamed = r
	for i := range s.Machine.Transitions {
		t := &s.Machine.Transitions[i]
		if name := r.Events[t.Event]; name != "" {
			t.Event = name
		}
		for _, state := range []*string{&t.From[0], &t.From[len(t.From)-1], &t.To} {
			if name := r.States[*state]; name != "" {
				*state = name
			}
		}
	}
	for old, name := range r.Events {
		if h := s.Handlers[old]; h != nil {
			s.Handlers[name] = h
			delete(s.Handlers, old)
		}
	}
	s.Admin = must(admin.New(s.Store, s.Machine))
}

func TestOldNamesAreShownCountedAndSelectedAsNew(t *testing.T) {
	eachShop(t, sequence.Dense, func(t *testing.T, s *shop) {
		s.payWith(consumer.Hold(errors.New("review")))
		s.Send("a", "1:create 2:ship 3:pay")
		s.rename(statemachine.Renamed{States: map[string]string{"created": "open"}, Events: map[string]string{"pay": "capture", "ship": "send"}})
		s.Send("b", "1:create 2:send 3:capture")

		equal(t, "states", s.status().States, map[string]int64{"open": 2})
		equal(t, "stranded", len(must(s.StrandedStates(s.ctx))), 0)
		moves := must(s.IllegalMoves(s.ctx))
		equal(t, "illegal moves", moves, []admin.IllegalMove{{State: "open", Type: "send", Count: 2, Last: moves[0].Last}})
		equal(t, "entity", must(s.Entity(s.ctx, "a")).State, "open")
		s.stands("a", "open@2 hold*1")
		s.history("a", "1:create 2:send!")
		x := s.explain("a")
		shown := fmt.Sprintln(x.Wait.Type, x.Summary, x.Remedies)
		for _, e := range x.Timeline {
			shown += fmt.Sprintln(e.Type, e.From, e.To)
		}
		for _, table := range []admin.Table{admin.Entities, admin.History, admin.Parked, admin.Rejected, admin.Violations} {
			for _, row := range s.export(table) {
				shown += fmt.Sprintln(row["type"], row["state"], row["from"], row["to"])
			}
		}
		for _, selection := range []admin.Selection{
			{Of: admin.OfEntities, State: "open"}, {Of: admin.OfEntities, State: "created"}, {Of: admin.OfWaits},
			{Of: admin.OfViolations, State: "open", Type: "send"}, {Of: admin.OfRejected, Type: "ship"},
		} {
			items := must(s.List(s.ctx, selection, "", 10)).Items
			equal(t, fmt.Sprint(selection), len(items), 2)
			shown += fmt.Sprintln(items[0].State, items[0].Type, items[1].State, items[1].Type)
		}
		for _, old := range []string{"created", "pay", "ship"} {
			equal(t, old+" in "+shown, strings.Contains(shown, old), false)
		}
		for _, where := range []admin.Filter{{State: "open", Type: "capture"}, {State: "created", Type: "pay"}} {
			equal(t, "retries", must(s.Retry(s.ctx, admin.Request{Where: where, DryRun: true})).Requested, 2)
		}
		equal(t, "resets", must(s.Reset(s.ctx, admin.Request{Where: admin.Filter{State: "open"}, DryRun: true})).Requested, 2)

		must(s.importText("key,state,seq\nc,created,1\n"))
		s.stands("c", "open@1")
	})
}

func TestRenamedDeadlineCountsOnceAndKeepsItsKey(t *testing.T) {
	eachWorkflow(t, sequence.Dense, func(t *testing.T, s *shop) {
		var calls, keys []string
		s.Handlers["expire"] = func(_ context.Context, e consumer.Event, _ *consumer.Write) error {
			calls, keys = append(calls, e.Type+" in "+e.From), append(keys, e.IdempotencyKey())
			return consumer.Hold(errors.New("review"))
		}
		s.Ago = time.Hour
		s.Send("raised", "shop.1:create")
		s.Ago = 30 * time.Minute
		s.Send("old", "shop.1:create")
		s.rename(statemachine.Renamed{States: map[string]string{"unpaid": "due"}, Events: map[string]string{"expire": "lapse"}})
		due := func(n int) {
			t.Helper()
			equal(t, "due", []int{int(s.status().Deadlines.Lagging), len(strings.Fields(s.rows(admin.Selection{Of: admin.OfDeadlines, Type: "lapse"})))}, []int{n, n})
			deadlines := s.explain("old").Deadlines
			equal(t, "deadlines", fmt.Sprint(len(deadlines), " ", deadlines[0].Event), "1 lapse")
		}
		due(1)
		s.Send("new", "shop.1:create")
		due(2)
		s.carryOut(s.Retry(s.ctx, admin.Request{Key: "raised"}))
		equal(t, "calls", calls, []string{"expire in unpaid", "lapse in due"})
		equal(t, "key", keys[1], keys[0])
	})
}

func TestRetentionCountsFromBeforeARename(t *testing.T) {
	eachWorkflow(t, sequence.Dense, func(t *testing.T, s *shop) {
		s.Ago = 2 * time.Hour
		s.Send("old", "shop.1:create shop.2:pay shop.3:ship")
		s.Ago = 0
		s.Send("recent", "shop.1:create shop.2:pay shop.3:ship")
		s.Machine.Final[0], s.Machine.Retain = "sent", time.Hour
		s.rename(statemachine.Renamed{States: map[string]string{"shipped": "sent"}})
		s.Consume()
		s.Consume()
		equal(t, "states", s.status().States, map[string]int64{"sent": 1})
		s.stands("recent", "sent@-")
	})
}
