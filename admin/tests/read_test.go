package admin_test

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/internal/test/admintest"
	"github.com/inorder/inorder/internal/test/testenv"
	"github.com/inorder/inorder/sequence"
)

func TestStatusCountsOneMachine(t *testing.T) {
	eachShop(t, sequence.Dense, func(t *testing.T, s *shop) {
		other := &admintest.Service{TB: t, Store: s.Store, Machine: admintest.Orders()}
		other.Machine.Name = "other"
		other.Send("gap", "1:ship 5:edit x:edit")
		equal(t, "an empty machine", s.status().Entities, 0)

		s.Ago = 2 * time.Minute
		s.payWith(consumer.Hold(errors.New("review")))
		s.Send("held", "1:create 2:pay")
		s.Ago = time.Minute
		s.Send("gap", "1:create 3:edit 4:edit")
		s.Ago = 0
		s.Send("done", "1:create 2:ship 3:ship 4:cancel 4:edit x:edit")

		got := s.status()
		equal(t, "states", got.States, map[string]int64{"created": 2, "cancelled": 1})
		equal(t, "counts", []int64{got.Entities, got.Parked, got.Held, got.Waits["gap"], got.Rejected, got.Malformed}, []int64{3, 3, 1, 1, 3, 1})
		equal(t, "violations", got.Violations, map[string]int64{"gap": 1, "illegal_transition": 2, "conflict": 1})
		equal(t, "lines of attention", len(got.Attention), 3)

		stuck := must(s.Stuck(s.ctx, "", 10))
		equal(t, "oldest", []time.Time{got.OldestHeld, got.OldestGap}, []time.Time{stuck[0].Wait.Since, stuck[1].Wait.Since})
		equal(t, "causes", []string{stuck[0].Wait.Cause, stuck[1].Wait.Cause}, []string{"review", "missing number 2"})
		equal(t, "of one kind", must(s.Stuck(s.ctx, "gap", 10)), stuck[1:])
		moves := must(s.IllegalMoves(s.ctx))
		equal(t, "illegal moves", moves, []admin.IllegalMove{{State: "created", Type: "ship", Count: 2, Last: moves[0].Last}})
		equal(t, "trend", must(s.ViolationTrend(s.ctx, got.OldestGap.Add(-time.Hour+time.Second), time.Hour, 2)),
			map[string][]int64{"gap": {1, 0}, "illegal_transition": {0, 2}, "conflict": {0, 1}})

		s.Machine.Transitions = s.Machine.Transitions[:3]
		changed := must(admin.New(s.Store, s.Machine))
		equal(t, "stranded", must(changed.StrandedStates(s.ctx)), map[string]int64{"cancelled": 1})
		contains(t, must(changed.Status(s.ctx)).Attention, `no longer declares state "cancelled"`)
	})
}

func TestExportedRows(t *testing.T) {
	eachShop(t, sequence.Dense, func(t *testing.T, s *shop) {
		s.Send("a", "2:ship 1:create 3:note")
		s.Consume(s.Record("\xff", "2", "edit", "\x00\xfe"), s.Record("b", "two", "edit", "{oops"))
		pick := func(table admin.Table, fields ...string) (lines []string) {
			for _, row := range s.export(table) {
				picked := map[string]any{}
				for _, field := range fields {
					if value, ok := row[field]; ok {
						picked[field] = value
					}
				}
				lines = append(lines, string(must(json.Marshal(picked))))
			}
			return lines
		}
		equal(t, "entities", pick(admin.Entities, "key", "key_base64", "seq", "state"), []string{
			`{"key":"a","seq":3,"state":"created"}`, `{"key_base64":"/w==","seq":null,"state":"new"}`})
		equal(t, "history", pick(admin.History, "key", "seq", "type", "from", "to", "outcome"), []string{
			`{"from":"new","key":"a","outcome":"applied","seq":1,"to":"created","type":"create"}`,
			`{"from":"created","key":"a","outcome":"rejected","seq":2,"to":"created","type":"ship"}`,
			`{"from":"created","key":"a","outcome":"ignored","seq":3,"to":"created","type":"note"}`})
		equal(t, "parked", pick(admin.Parked, "key", "key_base64", "seq", "type"), []string{`{"key_base64":"/w==","seq":2,"type":"edit"}`})
		equal(t, "rejected", pick(admin.Rejected, "key", "seq", "reason"), []string{
			`{"key":"a","reason":"illegal_transition","seq":2}`, `{"key":"b","reason":"malformed","seq":null}`})
		equal(t, "violations", pick(admin.Violations, "kind"), []string{`{"kind":"gap"}`, `{"kind":"illegal_transition"}`, `{"kind":"gap"}`})
		contains(t, pick(admin.Parked, "record"), `"value_base64":"`+base64.StdEncoding.EncodeToString([]byte("\x00\xfe")))
		contains(t, pick(admin.Rejected, "record"), `"value":"{oops"`)
		contains(t, pick(admin.Rejected, "record"), `{"key":"seq","value":"two"}`)

		if err := s.Export(s.ctx, "orders", io.Discard); !errors.Is(err, admin.ErrInvalid) {
			t.Errorf("an unknown table gave %v", err)
		}
		_, closed := io.Pipe()
		must(0, closed.Close())
		if err := s.Export(s.ctx, admin.Entities, closed); !errors.Is(err, io.ErrClosedPipe) {
			t.Errorf("a closed pipe gave %v", err)
		}
	})
}

func TestExplainIsBoundedAndHidesPayloads(t *testing.T) {
	eachShop(t, sequence.Dense, func(t *testing.T, s *shop) {
		s.Send("a", "1:create 2:edit 3:edit 4:ship 6:edit 7:edit 8:edit")
		x := must(s.Explain(s.ctx, "a", admin.ExplainOptions{Limit: 2}))
		var story []string
		for _, e := range x.Timeline {
			story = append(story, e.Kind+" "+show(e.Seq))
		}
		equal(t, "timeline", story, []string{"applied 3", "rejected 4", "violation 6", "parked 6", "parked 7"})
		equal(t, "truncated", []bool{x.Truncated, s.explain("a").Truncated}, []bool{true, false})
		for payloads, want := range map[bool]int{false: 0, true: 4} {
			text := must(json.Marshal(must(s.Explain(s.ctx, "a", admin.ExplainOptions{Payloads: payloads}))))
			equal(t, fmt.Sprint("payloads shown when ", payloads), strings.Count(string(text), "secret"), want)
		}
		equal(t, "latest step", must(s.History(s.ctx, "a", 1))[0].Type, "ship")
		if _, err := s.Entity(s.ctx, "b"); !errors.Is(err, admin.ErrNotFound) {
			t.Errorf("an unknown key gave %v", err)
		}
	})
}

func TestCommandSurvivesTheShell(t *testing.T) {
	t.Parallel()
	shell := testenv.Program(t, "sh")
	s := newShop(t, admintest.SQLite(t), sequence.Dense)
	for key, want := range map[string]string{
		`it's "$HOME" * ~`: `it's "$HOME" * ~`, "#1": "#1", "-5": "--|-5", "注文": "注文",
		"\xff": "--key-base64|/w==", "a\nb": "--key-base64|YQpi",
	} {
		s.Send(key, "2:edit")
		script := `inorder() { printf '%s|' "$@"; }; ` + s.explain(key).Remedies[0].Command
		equal(t, script, string(must(exec.CommandContext(s.ctx, shell, "-c", script).Output())), "skip|--machine=order|"+want+"|")
	}
}
