package admin_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/sequence"
)

// listed returns the sorted keys of a list, which it reads in pages of two.
func (s *shop) listed(selection admin.Selection) string {
	s.t.Helper()
	var all []admin.Item
	for after := ""; ; {
		page := must(s.List(s.ctx, selection, after, 2))
		if all, after = append(all, page.Items...), page.Next; after == "" {
			break
		}
	}
	equal(s.t, "the pages together", all, append([]admin.Item(nil), must(s.List(s.ctx, selection, "", 100)).Items...))
	var keys []string
	for _, item := range all {
		keys = append(keys, string(item.Key))
	}
	slices.Sort(keys)
	return strings.Join(keys, " ")
}

func TestListsArePagedAndSearched(t *testing.T) {
	eachShop(t, sequence.Dense, func(t *testing.T, s *shop) {
		var records []stream.Record
		for key, script := range map[string]string{
			"a%": "2:pay", "a1": "1:create 3:ship", "a\xff": "2:pay", "a\xff\xff": "2:pay", "b": "1:create 2:wrap",
			"c": "1:create 2:ship 3:ship 4:ship 5:ship 6:refund", "d": "x:create y:create z:create",
		} {
			records = append(records, s.Records(key, script)...)
		}
		s.Consume(records...)
		must(s.Skip(s.ctx, admin.Request{Key: "b"}))
		for selection, want := range map[admin.Selection]string{
			{Of: admin.OfEntities}:                                         "a% a1 a\xff a\xff\xff b c",
			{Of: admin.OfEntities, State: "created"}:                       "a1 b c",
			{Of: admin.OfEntities, State: "new", Prefix: "a\xff"}:          "a\xff a\xff\xff",
			{Of: admin.OfWaits}:                                            "a% a1 a\xff a\xff\xff b",
			{Of: admin.OfWaits, Kind: admin.AnyHeld}:                       "b",
			{Of: admin.OfWaits, Kind: "gap", Prefix: "a%"}:                 "a%",
			{Of: admin.OfViolations, State: "created", Type: "refund"}:     "c",
			{Of: admin.OfViolations, Kind: "illegal_transition"}:           "c c c c c",
			{Of: admin.OfViolations, Since: time.Now().Add(time.Hour)}:     "",
			{Of: admin.OfRejected, Type: "ship"}:                           "c c c c",
			{Of: admin.OfMalformed}:                                        "d d d",
			{Of: admin.OfMalformed, Kind: "x", State: "y", Prefix: "\xff"}: "",
			{Of: admin.OfRequests}:                                         "b",
		} {
			equal(t, fmt.Sprintf("%+v", selection), s.listed(selection), want)
		}
		equal(t, "behind the notices", [2]string{s.listed(s.status().Notices[0].About), s.listed(s.status().Notices[1].About)}, [2]string{"b", "d d d"})
		for _, after := range []string{"x", "1.1.f", "1.-1.", "99999999999999999999.1."} {
			if _, err := s.List(s.ctx, admin.Selection{Of: admin.OfRejected}, after, 2); !errors.Is(err, admin.ErrInvalid) {
				t.Errorf("after %q: %v", after, err)
			}
		}
	})
}

func TestExplainShowsMalformedRecords(t *testing.T) {
	eachShop(t, sequence.Dense, func(t *testing.T, s *shop) {
		s.Consume(s.Record("a", "1", "create", "{}"), s.Record("a", "two", "pay", "€€"), s.Record("a", "3", "ship", "{}"),
			s.Record("only", "one", "create", "{}"), s.Record("", "1", "create", "{}"))
		x := must(s.Explain(s.ctx, "a", admin.ExplainOptions{Payloads: true, PayloadBytes: 5}))
		bad := x.Timeline[slices.IndexFunc(x.Timeline, func(e admin.Entry) bool { return e.Kind == "malformed" })]
		contains(t, bad.Detail, "two")
		equal(t, "its payload", bad.Record.Value, "€")
		contains(t, x.Summary, "1 record with its key could not be read: "+bad.Detail)
		contains(t, x.Remedies[0].Advice, "have it sent again")
		contains(t, s.explain("only").Summary, "It has had no event. 1 record with its key could not be read")
		if _, err := s.Explain(s.ctx, "", admin.ExplainOptions{}); !errors.Is(err, admin.ErrNotFound) {
			t.Errorf("records with no key make an entity: %v", err)
		}
	})
}

func TestExplainSaysWhatWasPruned(t *testing.T) {
	eachMode(t, func(t *testing.T, s *shop) {
		long := "1:create"
		for seq := 2; seq < 50; seq++ {
			long += fmt.Sprintf(" %d:edit", seq)
		}
		s.Ago = 2 * time.Hour
		s.Consume(append(s.Records("long", long), s.Records("short", "1:create 2:edit")...)...)
		equal(t, "pruned before a prune", s.explain("long").Pruned, false)
		s.Ago = 0
		s.Consume(append(s.Records("long", "50:edit"), s.Records("young", "1:create")...)...)
		must(s.Prune(s.ctx, admin.PruneOptions{OlderThan: time.Hour}))
		for key, want := range map[string]bool{"long": true, "short": true, "young": false} {
			equal(t, key+" is pruned", s.explain(key).Pruned, want)
		}
	})
}
