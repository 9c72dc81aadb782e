package metrics

import (
	"fmt"
	"net/http"
	"time"

	"github.com/inorder/inorder/consumer"
)

// patience outlasts a rebalance, a database failover and a slow commit. The
// InorderStalled alert uses the same time.
const patience = 2 * time.Minute

// Health returns a check that tells stuck from busy. It answers 503 if c is not
// running, or if for two minutes it has had records waiting, or been unable to
// read, and has made no progress. Otherwise it answers 200: a backlog of any
// length is healthy while it moves, and so is an idle consumer, even one whose
// store is failing, as the body then says. Entities that wait for a missing event,
// a retry or an operator do not count, since a restart would not help them.
//
// The check does no I/O. Its body is one line of text, which never quotes an
// error, a key or an address.
func Health(c *consumer.Consumer) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		healthy, summary := diagnose(c.Stats().Flow, time.Now())
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		w.Header().Set("Cache-Control", "no-store")
		if !healthy {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		fmt.Fprintln(w, summary)
	})
}

func diagnose(f consumer.Flow, now time.Time) (healthy bool, summary string) {
	if !f.Running {
		return false, "stopped: the consumer is not running"
	}
	if stalled := now.Sub(f.Alive); stalled > patience {
		return false, fmt.Sprintf("stuck: no progress for %v; %s", stalled.Round(time.Second), activity(f))
	}
	return true, "ok: " + activity(f)
}

func activity(f consumer.Flow) string {
	var lag int64
	for _, records := range f.Lag {
		lag += records
	}
	switch {
	case f.StoreErr != nil:
		return fmt.Sprintf("the store is failing, %d records behind", lag)
	case f.Lag == nil:
		return "waiting for partitions"
	case len(f.Rebuilding) > 0:
		return fmt.Sprintf("rebuilding, %d records behind", lag)
	case f.Throttled:
		return fmt.Sprintf("most handlers fail, %d records behind", lag)
	case f.CaughtUp:
		return "caught up"
	}
	return fmt.Sprintf("%d records behind, %d entities in flight", lag, f.Active)
}
