package faults

import (
	"context"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/stream"
)

// rejectHook registers one that fails the first few times.
func rejectHook(failures int32) func(*setup) {
	var calls atomic.Int32
	return func(s *setup) {
		s.register = func(c *consumer.Consumer) {
			c.OnReject("order", func(context.Context, consumer.Event, consumer.Rejection, *consumer.Write) error {
				if calls.Add(1) <= failures {
					return errDown
				}
				return nil
			})
		}
	}
}

func TestConflictsDoNotReleaseAHold(t *testing.T) {
	t.Parallel()
	for name, failures := range map[string]int32{"their hook succeeds": 0, "their hook fails once": 1} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.on("A2", func(context.Context, consumer.Event, *consumer.Write) error { return consumer.Hold(errDown) })
			w.start(rejectHook(failures))
			w.journal.send("A1", "A2")
			w.await("hold", waitOf, "A")
			w.journal.send("A1 cancel", "A2 cancel")
			w.await(2, "SELECT count(*) FROM inorder_rejected")
			w.await("hold "+errDown.Error()+" 0", "SELECT kind || ' ' || cause || ' ' || wake_at FROM inorder_waits")
			equal(t, "runs of A2", 1, w.ran("A2"))
		})
	}
}

func TestConflictsDoNotMakeASlowHandlerRunAgain(t *testing.T) {
	t.Parallel()
	for name, option := range map[string]func(*setup){"no hook": func(*setup) {}, "hook": rejectHook(0)} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			started, unblock := blocks(w, "A2")
			w.start(option)
			w.journal.send("A1", "A2")
			receive(t, "A2 to start", started)
			w.await("ready", waitOf, "A")
			w.journal.send("A1 cancel", "A2 cancel", "A2", "A3")
			w.await(3, "SELECT coalesce(high, seq) FROM inorder_entities")
			unblock()
			w.applied("A", "1 2 3")
			w.await(2, "SELECT count(*) FROM inorder_rejected")
			w.unharmed("A2")
		})
	}
}

func TestBackfillSurvivesAStop(t *testing.T) {
	w := newWorld(t)
	w.machine.Sequence = config.Sequence{GapTimeout: time.Millisecond, OnGapTimeout: config.Skip}
	asked, stopping := make(chan struct{}, 1), make(chan struct{})
	backfills := func(s *setup) {
		s.register = func(c *consumer.Consumer) {
			c.OnGapTimeout("order", func(ctx context.Context, _ consumer.Gap) ([]stream.Record, error) {
				select {
				case asked <- struct{}{}:
				default:
				}
				return []stream.Record{record("A1")}, wait(ctx, stopping)
			})
		}
	}
	m := w.start(backfills)
	w.journal.send("A2")
	receive(t, "the hook", asked)
	time.AfterFunc(200*time.Millisecond, func() { close(stopping) }) // no signal says that a stop has begun
	m.stop()
	w.start(backfills)
	w.applied("A", "1 2")
}

func TestEveryOverdueGapOfAKeyIsSkipped(t *testing.T) {
	const gaps = 200 // at one a poll, they would outlast the test
	w := newWorld(t)
	w.machine.Sequence = config.Sequence{GapTimeout: time.Millisecond, OnGapTimeout: config.Skip}
	for i := 1; i <= gaps; i++ {
		w.journal.send("A" + strconv.Itoa(2*i))
	}
	w.start()
	w.await(gaps, "SELECT count(*) FROM effects")
	w.want(gaps, "SELECT count(*) FROM inorder_skips")
}

func TestGapIsSkippedThoughPartitionsAreEmptyOrNew(t *testing.T) {
	w := newWorld(t)
	k := w.onKafka(2)
	w.machine.Sequence = config.Sequence{GapTimeout: time.Second, OnGapTimeout: config.Skip}
	w.start()
	k.send(0, "A2")
	w.applied("A", "2")
	k.grow(4)
	k.send(2, "B1")
	k.send(0, "B2", "B4")
	w.applied("B", "1 2 4")
}
