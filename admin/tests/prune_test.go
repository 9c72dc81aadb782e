package admin_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/test/admintest"
	"github.com/inorder/inorder/sequence"
)

const day = 24 * time.Hour

func (s *shop) sendOld(key, script string) []stream.Record {
	s.Ago = 2 * day
	defer func() { s.Ago = 0 }()
	return s.Send(key, script)
}

// prune checks that a dry run foretells the real one.
func (s *shop) prune(history, violations int64) {
	s.t.Helper()
	for _, dry := range []bool{true, false} {
		got := must(s.Prune(s.ctx, admin.PruneOptions{OlderThan: day, DryRun: dry, Reason: "retention"}))
		equal(s.t, "pruned", [2]int64{got.History, got.Violations}, [2]int64{history, violations})
	}
}

// repeats checks that the records change nothing when they come again.
func (s *shop) repeats(records []stream.Record) {
	s.t.Helper()
	history, status := s.export(admin.History), s.status()
	s.Consume(records...)
	equal(s.t, "history after repeats", s.export(admin.History), history)
	equal(s.t, "status after repeats", s.status(), status)
}

func TestPrunedEventsAreDuplicatesWhenRedelivered(t *testing.T) {
	eachMode(t, func(t *testing.T, s *shop) {
		records := append(s.sendOld("a", "1:create 2:edit 3:ship 4:edit"), s.Send("a", "5:edit 6:refund")...)
		s.prune(4, 1)
		s.prune(0, 0)
		s.history("a", "5:edit 6:refund!")
		s.repeats(records)
		s.Send("a", "7:pay")
		s.stands("a", "paid@7")
		equal(t, "kept rejections", s.status().Rejected, 2)
		repair := s.export(admin.Repairs)[0]
		equal(t, "recorded", []any{repair["action"], repair["reason"]}, []any{"prune", "retention"})
		contains(t, repair["result"], "removed 4 history rows and 1 violation")
	})
}

func TestPruneKeepsTheLastNumber(t *testing.T) {
	eachShop(t, sequence.Increasing, func(t *testing.T, s *shop) {
		records := s.sendOld("last", "10:create 20:edit 20:pay")
		records = append(records, s.sendOld("tie", "10:create 20:edit")...)
		records = append(records, s.Send("tie", "20:pay 30:ship")...)
		s.prune(3, 0)
		s.repeats(records)
		s.Send("last", "20:ship")
		s.history("last", "20:edit 20:pay 20:ship")
		s.history("tie", "20:pay 30:ship")
	})
}

func TestPrunedEventsOfAnOldNumberingStayDuplicates(t *testing.T) {
	eachShop(t, sequence.Dense, func(t *testing.T, s *shop) {
		s.Ago = 3 * day
		records := s.Send("a", "1:create 2:edit 3:edit")
		s.Ago = 2 * day
		s.carryOut(s.Reset(s.ctx, admin.Request{Key: "a"}))
		records = append(records, s.sendOld("a", "1:edit:new")...)
		s.prune(4, 0)
		s.history("a", "")
		s.repeats(records)
	})
}

func TestPruneSparesParkedEventsSkipsAndRequests(t *testing.T) {
	eachShop(t, sequence.Dense, func(t *testing.T, s *shop) {
		s.sendOld("low", "1:create 0:edit")
		s.Ago = 2 * day
		s.Send("a", "1:create 3:edit 5:cancel")
		s.carryOut(s.Skip(s.ctx, admin.Request{Key: "a"}))
		s.Ago = 0
		receipt, err := s.Skip(s.ctx, admin.Request{Key: "a"})
		s.prune(3, 3)
		s.carryOut(receipt, err)
		s.stands("a", "cancelled@5")
		s.stands("low", "created@1 below_first*1")
		s.Send("a", "2:edit")
		equal(t, "a skipped number", s.export(admin.Rejected)[0]["reason"], "stale")
	})
}

func TestPrunedRejectionCannotBeRewound(t *testing.T) {
	eachMode(t, func(t *testing.T, s *shop) {
		s.sendOld("a", "1:create 2:ship 3:edit")
		s.Send("a", "4:note")
		s.prune(3, 1)
		if _, err := s.Retry(s.ctx, admin.Request{Key: "a"}); !errors.Is(err, admin.ErrNothingToDo) {
			t.Errorf("got %v", err)
		}
	})
}

func TestPruneTrimsDirectTransitions(t *testing.T) {
	t.Parallel()
	store := admintest.SQLite(t)
	s := newShop(t, store, sequence.Dense)
	must(s.Import(s.ctx, rows("a,created")))
	tx := must(store.DB().Begin())
	must(store.Transition(s.ctx, tx, must(s.Machine.Compile()), "a", "edit"))
	must(0, tx.Commit())
	s.history("a", "-:edit")
	if pruned := must(s.Prune(s.ctx, admin.PruneOptions{OlderThan: time.Nanosecond})); pruned.History != 1 {
		t.Errorf("pruned %d steps", pruned.History)
	}
	s.Send("a", "8:cancel")
	s.history("a", "8:cancel")
	if _, err := s.Prune(s.ctx, admin.PruneOptions{}); !errors.Is(err, admin.ErrInvalid) {
		t.Errorf("no age gave %v", err)
	}
}

func TestPruneTrimsALongHistoryInSlices(t *testing.T) {
	eachShop(t, sequence.Dense, func(t *testing.T, s *shop) {
		const n = 5100
		script := []string{"1:create"}
		for seq := 2; seq <= n; seq++ {
			script = append(script, fmt.Sprint(seq, ":edit"))
		}
		records := s.sendOld("a", strings.Join(script, " "))
		s.Send("a", "5101:cancel")
		s.prune(n, 0)
		s.history("a", "5101:cancel")
		s.repeats(records[n-2:])
	})
}
