package faults

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/pgstore"
)

func TestBusyKeysDoNotOvertakeAQuietOne(t *testing.T) {
	t.Parallel()
	// A round is one event of each busy key.
	const keys, earlyRounds, lateRounds = 200, 3, 5
	rounds := func(from, to int, id string) (events []string) {
		for n := from; n <= to; n++ {
			for key := range keys {
				events = append(events, fmt.Sprintf("busy%d-%d edit %s", key, n, id))
			}
		}
		return events
	}
	onEachSite(t, "", func(t *testing.T, s *site) {
		s.machine.Initial, s.machine.Transitions = "open", moves("edit open open")
		s.handlers = map[string]consumer.Handler{"edit": func(ctx context.Context, e consumer.Event, w *consumer.Write) error {
			if _, postgres := s.store.(*pgstore.Store); postgres {
				w.Exec("SELECT pg_sleep(0.01)")
			} else {
				s.inTx(w, func(transitionFunc) error { time.Sleep(2 * time.Millisecond); return nil })
			}
			return noteEvent(ctx, e, w)
		}}
		committed := func() []string { return s.column("SELECT what FROM effects ORDER BY n") }
		s.start(s.tape)
		s.tape.send(rounds(1, earlyRounds, "early")...)
		eventually(t, "the busy keys are under way", true, func() bool { return len(committed()) > keys })
		s.tape.send(append([]string{"quiet1 edit quiet"}, rounds(earlyRounds+1, earlyRounds+lateRounds, "late")...)...)
		s.awaitEffects("quiet", "1 edit quiet")

		all := committed()
		overtook := strings.Count(strings.Join(all[:slices.Index(all, "1 edit quiet")], " "), "late")
		// Commits run side by side, so the order is not exact.
		if overtook > keys {
			t.Errorf("%d of %d later events overtook the quiet key's", overtook, keys*lateRounds)
		}
	})
}
