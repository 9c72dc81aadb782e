package metrics_test

import (
	"strings"
	"testing"
	"time"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/internal/test/admintest"
)

func TestGaugesCountDeferredEntitiesAndDueDeadlines(t *testing.T) {
	t.Parallel()
	shop := &admintest.Service{TB: t, Store: admintest.SQLite(t), Machine: admintest.Workflow()}
	shop.Send("pending", "shop.1:create")
	shop.Ago = 20 * time.Minute
	shop.Send("due", "shop.1:create")
	shop.Send("early", "bank.1:pay depot.1:ship")
	s := newService(t, consumer.Config{Machines: []config.Machine{shop.Machine}, Store: shop.Store, Source: feedOf("orders")})
	eventually(t, func() error {
		return s.shows(t, `inorder_parked_events{machine="order"} 2`, `inorder_deferred_entities{machine="order"} 1`,
			`inorder_waiting_entities{machine="order",reason="deferred"} 1`, `inorder_oldest_gap_seconds{machine="order"} 0`,
			`inorder_due_deadlines{machine="order",reason="lagging"} 1`, `inorder_due_deadlines{machine="order",reason="delayed"} 0`)
	})
	body := s.scrape(t)
	for _, age := range []string{`inorder_oldest_due_deadline_seconds{machine="order",reason="lagging"} 3`, `inorder_oldest_deferred_seconds{machine="order"} 12`} {
		if !strings.Contains(body, age) {
			t.Errorf("no line starts with %s:\n%s", age, body)
		}
	}
}
