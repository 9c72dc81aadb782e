package admin_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/internal/test/admintest"
	"github.com/inorder/inorder/internal/test/testenv"
	"github.com/inorder/inorder/sequence"
)

var errDeclined = consumer.Reject(errors.New("card declined"))

func TestLostEventIsExplainedSkippedAndDrained(t *testing.T) {
	eachShop(t, sequence.Dense, func(t *testing.T, s *shop) {
		s.Ago = time.Hour
		s.Send("a", "1:create 4:pay 5:ship")
		s.Ago = 0
		s.Consume()
		s.stands("a", "created@1 gap_timeout*2")
		contains(t, s.status().Attention, "A gap has timed out for 1 entity")
		equal(t, "summary", s.explain("a").Summary, "It waits for numbers 2 to 3, with 2 events parked.")

		s.follow("a", 0, "inorder skip --machine=order a")
		s.stands("a", "shipped@5")
		equal(t, "payments", s.paid, 1)
		equal(t, "attention", s.status().Attention, []string{})

		s.Send("a", "2:edit")
		var story []string
		for _, e := range s.explain("a").Timeline {
			story = append(story, fmt.Sprintf("%s %s %s", e.Kind, show(e.Seq), e.Reason))
			if e.Kind == "repair" {
				equal(t, "repair", e.Detail, "give up on numbers 2 to 3 (ticket 7)")
			}
		}
		equal(t, "timeline", story, []string{"applied 1 ", "violation 4 gap", "violation 2 gap_timeout",
			"repair - skip", "skipped 2 ", "applied 4 ", "applied 5 ", "rejected 2 stale"})
	})
}

func TestFailingHandlerIsExplainedRetriedAndDrained(t *testing.T) {
	eachMode(t, func(t *testing.T, s *shop) {
		s.payWith(errors.New("gateway down"))
		s.Send("a", "1:create 2:pay 3:ship")
		s.payWith(consumer.Hold(errors.New("needs review")))
		s.Send("b", "1:create 2:pay 3:cancel")
		s.stands("a", "created@1 retry*2")
		s.stands("b", "created@1 hold*2")
		wait := s.explain("a").Wait
		if wait.Cause != "gateway down" || wait.Attempts != 1 || !wait.NextAttempt.After(time.Now()) {
			t.Errorf("wait is %+v", wait)
		}

		s.payWith(nil)
		s.follow("a", 0, "inorder retry --machine=order a")
		s.stands("a", "shipped@3")
		s.follow("b", 1, "inorder skip --machine=order b")
		s.history("b", "1:create 2:pay! 3:cancel")
		equal(t, "payments", s.paid, 1)
		equal(t, "reason", s.export(admin.Rejected)[0]["reason"], "skipped")
	})
}

func TestRestartedSequenceIsExplainedResetAndDrained(t *testing.T) {
	for _, mode := range []sequence.Mode{sequence.Dense, sequence.Increasing} {
		t.Run(string(mode), func(t *testing.T) {
			eachShop(t, mode, func(t *testing.T, s *shop) {
				old := s.Send("a", "1:create 2:edit 3:edit")
				s.Send("a", "2:cancel") // a stray, which the reset must leave rejected
				old = append(old, s.Send("a", "4:edit 5:edit")...)
				s.Send("a", "2:ship 1:pay")

				s.follow("a", 0, "inorder reset --machine=order a")
				s.stands("a", "shipped@2")
				s.Consume(old...)
				s.Send("a", "3:deliver")
				s.history("a", "1:create 2:edit 3:edit 4:edit 5:edit 1:pay 2:ship 3:deliver")
				s.stands("a", "delivered@3")
				equal(t, "rejected", s.status().Rejected, 1)
			})
		})
	}
}

func TestResetRecoversEventsThatTheNewNumberingOvertook(t *testing.T) {
	eachShop(t, sequence.Dense, func(t *testing.T, s *shop) {
		s.Send("a", "1:create 2:edit")
		s.Send("a", "1:edit:new 2:pay 4:deliver")
		s.follow("a", 0, "inorder reset --machine=order a")
		s.stands("a", "paid@2 gap*1")
		s.Send("a", "3:ship")
		s.stands("a", "delivered@4")
	})
}

// An event of the new numbering whose number was free is consumed under the old
// one. A reset takes it back, unless it was applied.
func TestResetAfterTheNewNumberingCaughtUp(t *testing.T) {
	eachShop(t, sequence.Dense, func(t *testing.T, s *shop) {
		s.Send("a", "1:create 2:edit")
		s.Send("a", "1:edit:new 2:pay")
		s.Send("a", "3:ship 4:note")
		s.history("a", "1:create 2:edit 3:ship! 4:note~")
		s.follow("a", 0, "inorder reset --machine=order a")
		s.Send("a", "5:deliver")
		s.history("a", "1:create 2:edit 1:edit 2:pay 3:ship 4:note~ 5:deliver")

		s.Send("b", "1:create")
		s.Send("b", "1:edit")
		s.Send("b", "2:edit")
		contains(t, s.explain("b").Remedies, "1 event consumed since cannot be taken back")
		s.follow("b", 0, "inorder reset --machine=order b")
		s.Send("b", "3:cancel")
		s.history("b", "1:create 2:edit 1:edit 2:edit~ 3:cancel")
	})
}

func TestRetryRewindsToTheFirstRejection(t *testing.T) {
	eachMode(t, func(t *testing.T, s *shop) {
		s.payWith(errDeclined)
		records := s.Send("a", "1:create 2:pay 3:note 4:ship")
		s.history("a", "1:create 2:pay! 3:note~ 4:ship!")

		s.follow("a", 0, "inorder retry --machine=order a")
		s.history("a", "1:create 2:pay! 3:note~ 4:ship!")
		s.payWith(nil)
		s.follow("a", 0, "inorder retry --machine=order a")
		s.Consume(records...)
		s.history("a", "1:create 2:pay 3:note~ 4:ship")
		s.stands("a", "shipped@4")
		equal(t, "payments", s.paid, 1)
		equal(t, "rejected", s.status().Rejected, 0)
		equal(t, "violations", s.status().Violations, map[string]int64{"illegal_transition": 2})
	})
}

func TestRetryRewindsTheVeryFirstEvent(t *testing.T) {
	eachMode(t, func(t *testing.T, s *shop) {
		s.Send("a", "1:ship")
		s.Machine.Transitions[3].From = []string{"new", "paid"}
		s.carryOut(s.Retry(s.ctx, admin.Request{Key: "a"}))
		s.history("a", "1:ship")
	})
}

func TestRetryRewindsBeforeAHeldEvent(t *testing.T) {
	eachMode(t, func(t *testing.T, s *shop) {
		s.Machine.OnIllegal = config.Hold
		s.payWith(errDeclined)
		s.Send("a", "1:create 2:pay 3:ship 4:deliver")
		if s.Machine.Sequence.Mode == sequence.Increasing { // where a rejected event uses no number up
			s.stands("a", "created@1 illegal_transition*2")
		} else {
			s.stands("a", "created@2 illegal_transition*2")
		}
		s.payWith(nil)
		s.follow("a", 1, "inorder retry --machine=order a")
		s.history("a", "1:create 2:pay 3:ship 4:deliver")
	})
}

func TestRewindStopsAtSkippedNumbers(t *testing.T) {
	eachShop(t, sequence.Dense, func(t *testing.T, s *shop) {
		s.payWith(errDeclined)
		s.Send("a", "1:create 2:pay 4:pay")
		s.carryOut(s.Skip(s.ctx, admin.Request{Key: "a"}))
		s.payWith(nil)
		s.carryOut(s.Retry(s.ctx, admin.Request{Key: "a"}))
		s.history("a", "1:create 2:pay! 4:pay")
	})
}

func TestSkipFreesWhatTheMachineHolds(t *testing.T) {
	eachShop(t, sequence.Dense, func(t *testing.T, s *shop) {
		s.Send("unknown", "1:create 2:teleport 3:cancel")
		s.Send("low", "0:create 1:create")
		s.stands("low", "new@- below_first*2")
		s.carryOut(s.Retry(s.ctx, admin.Request{Key: "unknown"}))
		s.stands("unknown", "created@1 unknown_event*2")
		equal(t, "violations", s.status().Violations["unknown_event"], 1)

		s.follow("unknown", 0, "inorder skip --machine=order unknown")
		s.follow("low", 0, "inorder skip --machine=order low")
		s.stands("unknown", "cancelled@3")
		s.stands("low", "created@1")
	})
}

func TestOverdueGapIsSkippedAndRecorded(t *testing.T) {
	eachShop(t, sequence.Dense, func(t *testing.T, s *shop) {
		s.Machine.Sequence.OnGapTimeout = config.Skip
		s.Ago = time.Hour
		s.Send("a", "1:create 3:cancel")
		s.Ago = 0
		s.Consume()
		s.stands("a", "cancelled@3")
		equal(t, "reason", s.export(admin.Repairs)[0]["reason"], "on_gap_timeout: skip")
	})
}

func TestRequestThatCouldDoNothingIsRefused(t *testing.T) {
	eachShop(t, sequence.Dense, func(t *testing.T, s *shop) {
		s.Send("fine", "1:create 2:ship 3:edit")
		s.Send("gap", "2:edit")
		for _, c := range []struct {
			do      func(context.Context, admin.Request) (admin.Receipt, error)
			request admin.Request
			want    error
			cause   string
		}{
			{s.Skip, admin.Request{Key: "fine"}, admin.ErrNothingToDo, "waits for nothing"},
			{s.Retry, admin.Request{Key: "fine"}, admin.ErrNothingToDo, "none was rejected since"},
			{s.Retry, admin.Request{Key: "gap"}, admin.ErrNothingToDo, "waits for number 1"},
			{s.Reset, admin.Request{Key: "gap"}, admin.ErrNothingToDo, "consumed no number"},
			{s.Skip, admin.Request{Key: "typo"}, admin.ErrNotFound, `"typo"`},
			{s.Skip, admin.Request{}, admin.ErrInvalid, "either a key"},
			{s.Skip, admin.Request{Key: "gap", Where: admin.Filter{State: "new"}}, admin.ErrInvalid, "either a key"},
			{s.Skip, admin.Request{Where: admin.Filter{Reason: "gaps"}}, admin.ErrInvalid, `"gap_timeout"`},
			{newShop(t, s.Store, sequence.Increasing).Skip, admin.Request{Key: "gap"}, consumer.ErrBound, "dense"},
		} {
			_, err := c.do(s.ctx, c.request)
			if contains(t, err, c.cause); !errors.Is(err, c.want) {
				t.Errorf("%+v: got %v, want %v", c.request, err, c.want)
			}
		}
		equal(t, "repairs", len(s.export(admin.Repairs)), 0)
	})
}

func TestRequestIsNotDoubledAndLapsesIfTheEntityMovesOn(t *testing.T) {
	eachShop(t, sequence.Dense, func(t *testing.T, s *shop) {
		s.Send("a", "1:create 3:edit 5:edit")
		dry := must(s.Skip(s.ctx, admin.Request{Key: "a", DryRun: true}))
		equal(t, "effect", dry.Sample[0].Effect, "give up on number 2")
		equal(t, "pending after a dry run", s.status().PendingRepairs, 0)
		must(s.Skip(s.ctx, admin.Request{Key: "a"}))
		again := must(s.Skip(s.ctx, admin.Request{Key: "a"}))
		equal(t, "already pending", again.AlreadyPending, 1)
		equal(t, "pending", s.status().PendingRepairs, 1)

		brief, cancel := context.WithTimeout(s.ctx, 10*time.Millisecond)
		defer cancel()
		if results, err := s.Await(brief, again); err == nil || results.Pending != 1 {
			t.Errorf("with no consumer, Await gave %+v, %v", results, err)
		}
		must(s.Import(s.ctx, rows("a,created,3")))
		s.Consume()
		equal(t, "lapsed", must(s.Await(s.ctx, again)).Lapsed, 1)
		s.stands("a", "created@3 gap*1")
	})
}

func TestFiltersSelectOnlyWhatTheyName(t *testing.T) {
	eachShop(t, sequence.Dense, func(t *testing.T, s *shop) {
		s.payWith(errDeclined)
		s.Send("declined", "1:create 2:pay")
		s.Send("declined-long-ago", "1:create 2:pay 3:edit 4:ship")
		s.payWith(errors.New("down"))
		s.Send("failing", "1:create 2:pay")
		s.Send("gap-created", "1:create 3:ship")
		s.Send("gap-new", "2:pay")
		s.Send("restarted", "1:create 2:cancel 1:edit")
		for _, c := range []struct {
			do    func(context.Context, admin.Request) (admin.Receipt, error)
			where admin.Filter
			want  string
		}{
			{s.Skip, admin.Filter{Reason: "gap"}, "[gap-created gap-new]"},
			{s.Skip, admin.Filter{Reason: "gap_timeout"}, "[]"},
			{s.Skip, admin.Filter{State: "created"}, "[failing gap-created]"},
			{s.Skip, admin.Filter{Type: "pay", State: "new"}, "[gap-new]"},
			{s.Retry, admin.Filter{Reason: "handler"}, "[declined]"},
			{s.Retry, admin.Filter{Reason: "illegal_transition"}, "[declined-long-ago]"},
			{s.Retry, admin.Filter{Type: "pay"}, "[declined failing]"},
			{s.Retry, admin.Filter{State: "created"}, "[declined declined-long-ago failing]"},
			{s.Reset, admin.Filter{Reason: "conflict"}, "[restarted]"},
			{s.Reset, admin.Filter{Type: "pay"}, "[]"},
			{s.Reset, admin.Filter{State: "cancelled"}, "[restarted]"},
		} {
			receipt := must(c.do(s.ctx, admin.Request{Where: c.where, DryRun: true}))
			var keys []admin.Text
			for _, e := range receipt.Sample {
				keys = append(keys, e.Key)
			}
			equal(t, fmt.Sprint(receipt.Action, c.where), fmt.Sprint(keys), c.want)
		}
	})
}

func TestBulkRepairsBesideTwoRunningConsumers(t *testing.T) {
	eachShop(t, sequence.Dense, func(t *testing.T, s *shop) {
		const gaps, declined = 1010, 60 // the gaps fill more than a page
		var records []stream.Record
		for i := range gaps + declined {
			script := "2:create"
			if i < declined {
				script = "1:create 2:pay"
			}
			records = append(records, s.Records(fmt.Sprint("o", i), script)...)
		}
		s.payWith(errDeclined)
		s.Consume(records...)
		s.payWith(nil)
		s.Start()
		s.Start()
		skips := must(s.Skip(s.ctx, admin.Request{Where: admin.Filter{Reason: "gap"}}))
		retries := must(s.Retry(s.ctx, admin.Request{Where: admin.Filter{Reason: "handler"}}))
		equal(t, "skipped", must(s.Await(s.ctx, skips)).Done, gaps)
		equal(t, "retried", must(s.Await(s.ctx, retries)).Done, declined)
		for deadline := time.Now().Add(time.Minute); must(s.Backlog(s.ctx)).Parked > 0 && time.Now().Before(deadline); {
			s.Consume()
		}
		equal(t, "states", s.status().States, map[string]int64{"created": gaps, "paid": declined})
		equal(t, "history", len(s.export(admin.History)), gaps+2*declined)
	})
}

func TestLockedEntityHoldsUpNoOtherRepair(t *testing.T) {
	t.Parallel()
	s := newShop(t, admintest.SharedPostgres(t), sequence.Dense)
	s.Send("a", "2:create")
	s.Send("b", "2:create")
	receipt, err := s.Skip(s.ctx, admin.Request{Where: admin.Filter{Reason: "gap"}})
	testenv.Check(t, store.DriverOf(s.Store).InTx(s.ctx, func(c store.Conn) error {
		_, err := c.Exec(s.ctx, "SELECT FROM inorder_entities WHERE key = 'a' FOR UPDATE")
		s.Consume()
		s.stands("a", "new@- gap*1")
		s.stands("b", "created@2")
		return err
	}))
	s.carryOut(receipt, err)
	s.stands("a", "created@2")
}
