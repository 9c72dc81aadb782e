package metrics_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/internal/outgoing"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/internal/test/admintest"
)

func TestOutboxAgeIsThatOfItsOldestMessage(t *testing.T) {
	t.Parallel()
	const series = `inorder_oldest_outbox_seconds{machine="order"} `
	admintest.EachStore(t, func(t *testing.T, db consumer.Store) {
		cfg, d := idleConfig(t, "order"), store.DriverOf(db)
		cfg.Store = db
		s := newService(t, cfg)
		eventually(t, func() error { return s.shows(t, series+"0") })

		for _, topic := range []string{"a", "b", "b", "c"} {
			_, err := outgoing.Append(t.Context(), d, topic, "k", outgoing.Message{Type: "sent"})
			check(t, err)
		}
		_, err := d.Exec(t.Context(), "UPDATE inorder_outbox SET at = at - $1 WHERE topic = 'b' AND seq = 1", time.Hour.Microseconds())
		check(t, err)
		eventually(t, func() error {
			var age float64
			_, rest, _ := strings.Cut(s.scrape(t), series)
			if _, err := fmt.Sscan(rest, &age); err != nil || age < 3600 || age > 7200 {
				return fmt.Errorf("the age is %v, not about an hour", age)
			}
			return nil
		})
	})
}
