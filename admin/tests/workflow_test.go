package admin_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/internal/statefile"
	"github.com/inorder/inorder/internal/test/admintest"
	"github.com/inorder/inorder/internal/test/testenv"
	"github.com/inorder/inorder/sequence"
)

// newWorkflow returns a shop with sources and a deadline. An edit's payload becomes its order's data.
func newWorkflow(t *testing.T, store consumer.Store, mode sequence.Mode) *shop {
	s := newShop(t, store, mode)
	s.Machine = admintest.Workflow()
	s.Machine.Sequence.Mode = mode
	s.Handlers["edit"] = func(_ context.Context, e consumer.Event, w *consumer.Write) error {
		w.SetData(e.Payload)
		return nil
	}
	s.Admin = must(admin.New(store, s.Machine))
	return s
}

func eachWorkflow(t *testing.T, mode sequence.Mode, fn func(*testing.T, *shop)) {
	t.Parallel()
	admintest.EachStore(t, func(t *testing.T, store consumer.Store) { fn(t, newWorkflow(t, store, mode)) })
}

// sources checks an entity against its state, each "source@seq" and each "source:kind".
func (s *shop) sources(key, want string) {
	s.t.Helper()
	x := s.explain(key)
	got := x.State
	for _, at := range x.Sources {
		got += fmt.Sprintf(" %s@%s", at.Source, show(at.Seq))
	}
	for _, w := range x.Waits {
		got += fmt.Sprintf(" %s:%s", w.Source, w.Kind)
	}
	equal(s.t, key, got, want)
}

func (s *shop) commands(key string) (commands []string) {
	for _, r := range s.explain(key).Remedies {
		commands = append(commands, r.Command)
	}
	return commands
}

func (s *shop) rows(selection admin.Selection) string {
	var rows []string
	for _, item := range must(s.List(s.ctx, selection, "", 10)).Items {
		rows = append(rows, fmt.Sprintf("%s/%s:%s", item.Key, item.Source, item.Kind))
	}
	return strings.Join(rows, " ")
}

func TestSourcesAreExplainedAndRepairedOneByOne(t *testing.T) {
	eachWorkflow(t, sequence.Dense, func(t *testing.T, s *shop) {
		s.Send("o", "shop.1:create shop.2:edit bank.3:pay depot.1:ship")
		s.sources("o", "unpaid bank@- depot@- shop@2 bank:gap depot:deferred")
		x := s.explain("o")
		equal(t, "summary", x.Summary, `Source "bank" waits for numbers 1 to 2, with 1 event parked. `+
			`The event "ship" of source "depot" is deferred until state "paid", with 1 event parked.`)
		equal(t, "awaits", x.Waits[1].Awaits, `"paid"`)
		equal(t, "commands", s.commands("o"), []string{"inorder skip --machine=order --source=bank o", "inorder skip --machine=order --source=depot o"})
		equal(t, "deadline", x.Deadlines[0].Event+" "+x.Deadlines[0].Status, "expire pending")
		const data = `{"secret":"shop.2:edit"}`
		equal(t, "data without payloads", fmt.Sprint(x.DataBytes, x.Data), fmt.Sprint(len(data)))
		equal(t, "data", must(s.Explain(s.ctx, "o", admin.ExplainOptions{Payloads: true})).Data, data)
		equal(t, "attention", s.status().Attention, []string{})

		_, err := s.Reset(s.ctx, admin.Request{Key: "o"})
		contains(t, err, "name the source to reset")
		_, err = s.Skip(s.ctx, admin.Request{Key: "o", Source: "typo"})
		contains(t, err, `no source "typo"`)
		_, err = s.Skip(s.ctx, admin.Request{Key: "o", Source: "shop"})
		equal(t, "nothing to do", errors.Is(err, admin.ErrNothingToDo), true)
		_, err = s.Retry(s.ctx, admin.Request{Where: admin.Filter{Reason: "malformed"}, Source: "shop"})
		equal(t, "malformed records of a source", errors.Is(err, admin.ErrInvalid), true)
		_, err = must(admin.New(s.Store, admintest.Orders())).Skip(s.ctx, admin.Request{Key: "o", Source: "shop"})
		contains(t, err, "has no sources")

		s.payWith(consumer.Hold(errors.New("ask the bank")))
		s.carryOut(s.Skip(s.ctx, admin.Request{Key: "o", Source: "bank"}))
		s.Send("o", "shop.5:edit")
		equal(t, "a wait behind a hold", s.rows(admin.Selection{Of: admin.OfWaits, Kind: admin.AnyDeferred}), "o/depot:deferred")
		equal(t, "the most pressing", s.rows(admin.Selection{Of: admin.OfWaits}), "o/bank:hold")
		s.payWith(nil)
		s.carryOut(s.Retry(s.ctx, admin.Request{Key: "o"}))
		s.sources("o", "shipped shop@2 bank@3 depot@1 shop:gap")
		for table, want := range map[admin.Table]string{admin.History: "shop", admin.Parked: "shop", admin.Repairs: "bank", admin.Violations: "depot"} {
			contains(t, s.export(table), "source:"+want)
		}

		s.Send("again", "shop.1:create bank.1:edit shop.1:edit")
		equal(t, "commands", s.commands("again"), []string{"inorder reset --machine=order --source=shop again"})
		s.carryOut(s.Reset(s.ctx, admin.Request{Key: "again", Source: "shop"}))
		s.history("again", "1:create 1:edit 1:edit")
	})
}

func TestFiltersSelectSourcesAndCountsCountEntities(t *testing.T) {
	eachWorkflow(t, sequence.Dense, func(t *testing.T, s *shop) {
		s.Send("a", "x.1:pay y.1:ship z.2:edit")
		s.Send("b", "x.2:edit y.2:edit")
		s.Send("c", "x.1:create x.1:edit y.1:edit y.1:pay")
		b := must(s.Backlog(s.ctx))
		equal(t, "counts", []int64{b.Parked, b.Waits["gap"], b.Waits["deferred"], b.Deferred, b.Waiting(""), b.Waiting(admin.AnyGap)}, []int64{5, 2, 1, 1, 2, 2})

		for _, c := range []struct {
			do      func(context.Context, admin.Request) (admin.Receipt, error)
			request admin.Request
			want    string
		}{
			{s.Skip, admin.Request{Where: admin.Filter{Reason: "gap"}}, "3 of 2: a/z b/x b/y"},
			{s.Skip, admin.Request{Where: admin.Filter{State: "new"}, Source: "y"}, "2 of 2: a/y b/y"},
			{s.Skip, admin.Request{Where: admin.Filter{Reason: "deferred", Type: "ship"}}, "1 of 1: a/y"},
			{s.Reset, admin.Request{Where: admin.Filter{Reason: "conflict"}}, "2 of 1: c/x c/y"},
			{s.Reset, admin.Request{Where: admin.Filter{State: "unpaid"}, Source: "y"}, "1 of 1: c/y"},
		} {
			c.request.DryRun = true
			r := must(c.do(s.ctx, c.request))
			got := fmt.Sprintf("%d of %d:", r.Requested, r.Entities)
			for _, e := range r.Sample {
				got += fmt.Sprintf(" %s/%s", e.Key, e.Source)
			}
			equal(t, fmt.Sprint(c.request), got, c.want)
		}
		s.carryOut(s.Skip(s.ctx, admin.Request{Where: admin.Filter{Reason: "deferred"}}))
		s.sources("a", "new z@- x@1 y@1 z:gap")
	})
}

// A request names only a source, and is carried out on the most pressing of its lines.
func TestAFilterNeverSkipsAnotherTypeOfItsSource(t *testing.T) {
	eachWorkflow(t, sequence.Arrival, func(t *testing.T, s *shop) {
		s.Send("o", "x.0:pay")
		s.Send("o", "x.0:ship")
		equal(t, "requested", must(s.Skip(s.ctx, admin.Request{Where: admin.Filter{Type: "ship"}})).Requested, 0)
		s.carryOut(s.Skip(s.ctx, admin.Request{Where: admin.Filter{Type: "pay"}}))
		s.history("o", "1:pay!")
		equal(t, "pruned", s.explain("o").Pruned, false)
	})
}

func TestDeadlinesSayWhatTheyWaitFor(t *testing.T) {
	eachWorkflow(t, sequence.Dense, func(t *testing.T, s *shop) {
		failure := consumer.Hold(errors.New("no stock service"))
		s.Handlers["expire"] = func(context.Context, consumer.Event, *consumer.Write) error { return failure }
		deadline := func(key string) string {
			d := s.explain(key).Deadlines[0]
			return d.Status + ": " + d.Detail
		}
		s.Ago = 20 * time.Minute
		s.Send("idle", "shop.1:create")
		s.Send("gap", "shop.1:create bank.2:pay")
		contains(t, deadline("idle"), "lagging: a running consumer")
		contains(t, s.status().Attention, "2 deadlines are due, the oldest for 5m")

		s.Ago = 0
		s.Consume()
		due := s.status().Deadlines
		equal(t, "due", []int64{due.Lagging, due.Delayed}, []int64{0, 1})
		equal(t, "listed", s.rows(admin.Selection{Of: admin.OfDeadlines}), "gap/:delayed")
		contains(t, deadline("gap"), `delayed: the entity's own events come first (gap in source "bank": missing number 1)`)
		contains(t, deadline("idle"), "raised: its event waits (hold: no stock service)")
		equal(t, "commands", s.commands("idle"), []string{"inorder retry --machine=order idle", "inorder skip --machine=order idle"})
		equal(t, "parked", s.export(admin.Parked)[1]["deadline"], any(true))
	})
}

func TestARejectedDeadlineIsRetriedPastAnotherSourcesWait(t *testing.T) {
	eachWorkflow(t, sequence.Dense, func(t *testing.T, s *shop) {
		s.Handlers["expire"] = func(context.Context, consumer.Event, *consumer.Write) error {
			return consumer.Reject(errors.New("not now"))
		}
		s.Ago = 20 * time.Minute
		s.Send("o", "shop.1:create depot.1:ship")
		s.Ago = 0
		s.Consume()
		equal(t, "commands", s.commands("o"), []string{"inorder skip --machine=order --source=depot o", "inorder retry --machine=order o"})
		contains(t, s.explain("o").Deadlines[0].Detail, "its event was rejected")
		for _, r := range []admin.Request{{Key: "o", DryRun: true}, {Where: admin.Filter{Reason: "handler"}, DryRun: true}} {
			contains(t, must(s.Retry(s.ctx, r)).Sample, `raise the deadline "expire" again`)
		}
	})
}

func (s *shop) importText(text string) (admin.Imported, error) {
	return s.Import(s.ctx, statefile.Rows(strings.NewReader(text), s.Machine))
}

func (s *shop) exportedEntities() string {
	var out bytes.Buffer
	testenv.Check(s.t, s.Export(s.ctx, admin.Entities, &out))
	return out.String()
}

func TestSourcesAndDataSurviveExportAndImport(t *testing.T) {
	eachWorkflow(t, sequence.Dense, func(t *testing.T, s *shop) {
		first := newWorkflow(t, admintest.SQLite(t), sequence.Dense)
		first.Send("many", "f.1:create e.1:edit d.1:edit c.1:edit \xff.1:edit a.1:edit a.2:edit:\xff")
		first.Send("one", "shop.1:create")
		exported := first.exportedEntities()
		contains(t, exported, `{"key":"one","seq":1,"state":"unpaid","source":"shop"}`)
		equal(t, "rows, and those with data", []int{strings.Count(exported, "\n"), strings.Count(exported, `"data`)}, []int{7, 1})
		equal(t, "imported", must(s.importText(exported)), admin.Imported{Created: 2})
		equal(t, "again", must(s.importText(exported)), admin.Imported{Unchanged: 2})
		equal(t, "exported", s.exportedEntities(), exported)

		equal(t, "from CSV", must(s.importText("key,state,source,seq,data\nc,paid,shop,2,\nc,paid,bank,1,12\n")), admin.Imported{Created: 1})
		s.Send("c", "bank.1:pay depot.1:ship")
		s.sources("c", "shipped bank@1 depot@1 shop@2")
		for text, want := range map[string]string{
			"key,state,seq\nk,paid,1":                              "line 2: the machine has sources, so a number needs the source",
			"key,state,source,seq\nk,paid,b,1\nk,new,a,1":          `line 3: the key "k" is also on line 2, with another state`,
			"key,state,source,seq\nk,paid,a,1\nk,paid,a,2":         "with another state or number",
			"key,state,source,data\nk,paid,a,1\nk,paid,b,2":        "with other data",
			"key,state,source\nk,paid," + strings.Repeat("s", 257): "over the limit of 256",
		} {
			_, err := s.importText(text)
			contains(t, err, want)
		}
	})
}

func TestExplainIsBoundedForManySources(t *testing.T) {
	eachWorkflow(t, sequence.Dense, func(t *testing.T, s *shop) {
		var rows, gaps strings.Builder
		for i := range 1500 {
			fmt.Fprintf(&rows, `{"key":"k","state":"unpaid","source":"s%d","seq":1}`+"\n", i)
		}
		for i := range 30 {
			fmt.Fprintf(&gaps, "s%d.3:edit ", 1000+i)
		}
		must(s.importText(rows.String()))
		s.Send("k", gaps.String())
		x := must(s.Explain(s.ctx, "k", admin.ExplainOptions{Limit: 5}))
		equal(t, "counts", []int64{x.SourceCount, x.WaitCount, x.Parked}, []int64{1500, 30, 30})
		equal(t, "listed", []int{len(x.Sources), len(x.Waits), len(x.Remedies)}, []int{5, 5, 3})
		equal(t, "the first source waits", x.Sources[0].Source, x.Wait.Source)
		contains(t, x.Summary, "It has 27 more waits.")
		if size := len(must(json.Marshal(x))); size > 8<<10 {
			t.Errorf("the explanation has %d bytes", size)
		}
	})
}

func TestPositionsSurviveExportAndImport(t *testing.T) {
	eachWorkflow(t, sequence.Increasing, func(t *testing.T, s *shop) {
		const row = `{"key":"k","seq":2,"state":"unpaid","source":"shop","position_base64":"MDFI"}` + "\n"
		equal(t, "imported", must(s.importText(row)), admin.Imported{Created: 1})
		equal(t, "again", must(s.importText(row)), admin.Imported{Unchanged: 1})
		equal(t, "exported", s.exportedEntities(), row)
	})
}
