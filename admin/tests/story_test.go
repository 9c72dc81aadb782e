package admin_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/sequence"
)

// story gives the timeline as "source.seq:kind", with a violation's own kind.
func (s *shop) story(key string, limit int) string {
	var entries []string
	for _, e := range must(s.Explain(s.ctx, key, admin.ExplainOptions{Limit: limit})).Timeline {
		if e.Kind == "violation" {
			e.Kind = e.Reason
		}
		entries = append(entries, fmt.Sprintf("%s.%s:%s", e.Source, show(e.Seq), e.Kind))
	}
	return strings.Join(entries, " ")
}

func TestBadDataIsRepairedByExportAndImport(t *testing.T) {
	eachWorkflow(t, sequence.Dense, func(t *testing.T, s *shop) {
		s.Handlers["pay"] = consumer.JSONData(func(context.Context, consumer.Event, any, *struct{ Secret int }, *consumer.Write) error { return nil })
		s.Send("o", "shop.1:create shop.2:edit")
		s.Send("o", "bank.1:pay")
		contains(t, s.explain("o").Summary, "`inorder import` them")
		exported := s.exportedEntities()
		equal(t, "as it is", must(s.importText(exported)), admin.Imported{Unchanged: 1})
		equal(t, "edited", must(s.importText(strings.Replace(exported, "secret", "other", 1))), admin.Imported{Updated: 1})
		s.Consume()
		s.sources("o", "paid bank@1 shop@2")
	})
}

func TestNoRetryIsSuggestedInAFinalState(t *testing.T) {
	eachShop(t, sequence.Dense, func(t *testing.T, s *shop) {
		s.Send("o", "1:create 2:cancel 3:pay")
		equal(t, "while it is not final", s.commands("o"), []string{"inorder retry --machine=order o"})
		s.Machine.Final = []string{"cancelled"}
		s.Admin = must(admin.New(s.Store, s.Machine))
		equal(t, "once it is", s.commands("o"), nil)
	})
}

func TestAnEarlyEventIsToldBeforeItsStep(t *testing.T) {
	eachWorkflow(t, sequence.Dense, func(t *testing.T, s *shop) {
		clear(s.Handlers) // so that one commit can take both
		s.Send("o", "bank.1:pay shop.1:create")
		equal(t, "story", s.story("o", 0), "bank.1:early_event shop.1:applied bank.1:applied")
	})
}

func TestALimitKeepsTheLatestEntries(t *testing.T) {
	eachWorkflow(t, sequence.Dense, func(t *testing.T, s *shop) {
		clear(s.Handlers)
		s.Send("o", "z.1:edit y.1:edit x.1:edit w.1:edit v.1:edit u.1:edit")
		s.Send("o", "shop.1:create")
		s.Send("o", "a.1:edit b.1:edit y.2:edit p.1:edit q.1:edit")
		equal(t, "story", s.story("o", 2), "p.1:applied q.1:applied")
		must(s.importText("key,state,source,seq\no,unpaid,n1,1\no,unpaid,n2,1\no,unpaid,n3,1\n"))
		equal(t, "after an import", s.story("o", 2), "p.1:applied q.1:applied")
	})
}
