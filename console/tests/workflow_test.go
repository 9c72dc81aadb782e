package console_test

import (
	"context"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/console"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/internal/test/admintest"
)

// workflow has an order with data and two waits, and one whose events came too soon.
func workflow(t *testing.T, store consumer.Store) *admintest.Service {
	s := &admintest.Service{TB: t, Store: store, Machine: admintest.Workflow(), Handlers: map[string]consumer.Handler{
		"edit": func(_ context.Context, _ consumer.Event, w *consumer.Write) error {
			w.SetData([]byte("total 42"))
			return nil
		},
	}}
	s.Send("open", "shop.1:create shop.2:edit bank.2:pay depot.1:ship")
	s.Send("early", "bank.1:pay depot.1:ship")
	return s
}

func TestWorkflowPages(t *testing.T) {
	admintest.EachStore(t, func(t *testing.T, store consumer.Store) {
		s := workflow(t, store)
		cfg := console.Config{Store: store, Machines: []config.Machine{s.Machine}}
		root := serve(t, cfg)
		says(t, get(t, root, http.StatusOK), "Deferred entities 2", "Due deadlines 0", "Nothing needs attention", "See all 2",
			"◷ expire after 15m", "expired 0 ◉ final", "early_event")
		says(t, get(t, root+"?view=stuck&kind=early", http.StatusOK), `depot #1 ship 1 "ship" awaits state "paid"`)
		says(t, get(t, root+"?view=violations&kind=gap", http.StatusOK), "bank #2 pay")
		page := get(t, root+"?key=open", http.StatusOK)
		says(t, page, `Source "bank" waits for number 1`, "--source=depot open", "bank none yet", "shop 2", "◷ expire", "pending", "Data, 8 bytes", "applied shop 2 edit")
		if strings.Contains(page, "total 42") {
			t.Error("the data is shown without ShowPayloads")
		}

		s.Ago, cfg.ShowPayloads = 20*time.Minute, true
		s.Send("late", "shop.1:create")
		root = serve(t, cfg)
		says(t, get(t, root+"?key=open", http.StatusOK), "total 42")
		says(t, get(t, root, http.StatusOK), "Due deadlines 1", "1 deadline is due, the oldest for 5m")
		says(t, get(t, root+"?view=deadlines&kind=lagging", http.StatusOK), "late 5m", "lagging expire")
	})
}
