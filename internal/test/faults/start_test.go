package faults

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/pgstore"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/internal/test/testenv"
	"github.com/inorder/inorder/sequence"
)

func TestProcessThatDiffersIsRefusedUntilRebound(t *testing.T) {
	t.Parallel()
	for difference, option := range map[string]func(*setup){
		"group":         func(s *setup) { s.Source.(*journal).group = "another" },
		"sequence mode": func(s *setup) { s.Machines[0].Sequence.Mode = sequence.Increasing },
		"key":           func(s *setup) { s.Machines[0].Fields.Key = []string{"body.order", "record.key"} },
		"handlers":      func(s *setup) { s.noHandlers = true },
	} {
		t.Run(difference, func(t *testing.T) {
			w := newWorld(t)
			first := w.start()
			w.journal.send("A1")
			w.landed("A1")
			first.stop()

			w.journal.send("A2")
			err := w.start(option).result()
			if !errors.Is(err, consumer.ErrBound) || !strings.Contains(err.Error(), difference) || !strings.Contains(err.Error(), "--rebind") {
				t.Fatalf("got %v, want ErrBound with the difference and the way out", err)
			}
			w.applied("A", "1")

			check(t, store.Unbind(t.Context(), store.DriverOf(w.store()), "order"))
			w.start(option)
			eventually(t, "the history of A", "1 2", func() string { return w.historyOf("A") })
		})
	}
}

// unreachable is a source whose broker refuses it.
type unreachable struct{ stream.Source }

func (unreachable) Run(context.Context, []string, stream.Sink) error { return errUnreachable }

var errUnreachable = errors.New("no such topic")

func TestOnlyAProcessInTheGroupSaysWhichHooksThereAre(t *testing.T) {
	t.Parallel()
	onEachSite(t, "", func(t *testing.T, s *site) {
		none := s.hooks
		s.hooks = func(c *consumer.Consumer) {
			c.OnForget("order", func(context.Context, string, *consumer.Write) error { return nil })
		}
		old := s.start(s.tape)
		s.hooks, s.tune = none, func(c *consumer.Config) { c.Source = unreachable{c.Source} }
		if err := s.consumer(&tapeReader{tape: s.tape}).Run(t.Context()); !errors.Is(err, errUnreachable) {
			t.Fatal(err)
		}
		equal(t, "a hook, after a build without it failed to start", true, s.era().Erases)

		s.tune = func(*consumer.Config) {}
		s.feed()
		equal(t, "a hook, after that build has joined", false, s.era().Erases)
		old.moves <- s.tape
		eventually(t, "a hook, once it has left again", true, func() bool { return s.era().Erases })
	})
}

func TestDatabaseWithoutTablesIsRefused(t *testing.T) {
	w := newWorld(t)
	if _, err := pgstore.New(t.Context(), w.db, pgstore.Schema("elsewhere")); !errors.Is(err, pgstore.ErrSchema) {
		t.Fatalf("got %v, want ErrSchema", err)
	}
}

// It is not parallel, so that no other test starts goroutines meanwhile.
func TestNoGoroutineOutlivesRun(t *testing.T) {
	w := worldAt(t, testenv.PostgresURL(t))
	k := w.onKafka(2)
	k.send(0, "A1", "B1", "C1", "D2")
	w.on("A1", fails)
	started := make(chan struct{})
	w.on("B1", func(ctx context.Context, _ consumer.Event, _ *consumer.Write) error {
		close(started)
		return wait(ctx, nil)
	})
	k.client.Close()
	before := goleak.IgnoreCurrent()

	m := w.start(func(s *setup) { s.StopTimeout = 100 * time.Millisecond })
	receive(t, "B1 to start", started)
	w.landed("C1")
	m.stop()
	m.pool.Close()
	goleak.VerifyNone(t, before)
}
