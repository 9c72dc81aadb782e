package consumertest_test

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/consumertest"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/test/callertest"
	"github.com/inorder/inorder/internal/test/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

const file = "testdata/inorder.yaml"

func onEachStore(t *testing.T, test func(*testing.T, *consumertest.Harness)) {
	t.Run("sqlite", func(t *testing.T) { test(t, consumertest.Load(t, file)) })
	t.Run("postgres", func(t *testing.T) {
		test(t, consumertest.LoadOn(t, file, callertest.Postgres(t, callertest.PostgresURL(t)).Store))
	})
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v, want %+v", got, want)
	}
}

func TestReadingBack(t *testing.T) {
	onEachStore(t, func(t *testing.T, h *consumertest.Harness) {
		h.Exec("CREATE TABLE receipts (order_id text, seq integer)")
		h.Handle("order", "pay", func(_ context.Context, e consumer.Event, w *consumer.Write) error {
			w.Exec("INSERT INTO receipts VALUES ($1, $2)", e.Key, int64(e.Seq))
			return nil
		})
		h.Send(consumertest.Events("o", "create", "note", "ship", "pay")...)
		move, err := h.Transition("o", "cancel")
		equal(t, err, nil)
		equal(t, move, consumer.Move{From: "paid", To: "cancelled"})
		equal(t, h.History("o"), []string{
			"1 create: new -> created", "2 note: ignored", "3 ship: rejected", "4 pay: created -> paid", "cancel: paid -> cancelled",
		})
		equal(t, h.Rejections("o"), []consumer.Rejection{{Reason: "illegal_transition", Cause: `"ship" is not allowed in state "created"`}})
		equal(t, h.Counts().Events["applied"], 2)
		equal(t, consumertest.Value[int](h, "SELECT seq FROM receipts WHERE order_id = $1", "o"), 4)
		equal(t, [...]string{h.State("o"), h.State("unknown"), h.Wait("o").Kind}, [...]string{"cancelled", "", ""})
	})
}

func TestAdvanceFiresEachRetryAtItsTime(t *testing.T) {
	onEachStore(t, func(t *testing.T, h *consumertest.Harness) {
		start := h.Now()
		var tries []time.Duration
		h.Handle("order", "pay", func(_ context.Context, e consumer.Event, _ *consumer.Write) error {
			if tries = append(tries, h.Now().Sub(start)); e.Attempt < 4 {
				return errors.New("the bank is down")
			}
			return nil
		})
		h.Send(consumertest.Events("o", "create", "pay", "ship")...)
		h.Advance(50 * time.Millisecond)
		equal(t, tries, []time.Duration{0})
		equal(t, [...]string{h.Wait("o").Kind, h.Wait("o").Cause}, [...]string{"retry", "the bank is down"})
		h.Advance(time.Hour)
		equal(t, h.State("o"), "shipped")
		equal(t, h.Now().Sub(start), time.Hour+50*time.Millisecond)
		if len(tries) != 4 || tries[3] < 525*time.Millisecond || tries[3] > 700*time.Millisecond {
			t.Errorf("tried at %v", tries)
		}
	})
}

func TestAdvanceTimesAGapOut(t *testing.T) {
	onEachStore(t, func(t *testing.T, h *consumertest.Harness) {
		events := consumertest.Events("o", "create", "note", "pay")
		h.Send(events[0], events[2])
		h.Advance(5*time.Minute - time.Microsecond)
		equal(t, h.Wait("o").Kind, "gap")
		h.Advance(time.Microsecond)
		equal(t, h.Counts().Violations["gap_timeout"], 1)
		equal(t, h.State("o"), "paid")
	})
}

func TestSettleCarriesOutARepair(t *testing.T) {
	h := consumertest.Load(t, file)
	h.Send(consumertest.Events("o", "create", "mystery", "pay")...)
	equal(t, h.Wait("o").Kind, "unknown_event")
	_, err := h.Admin().Skip(t.Context(), admin.Request{Key: "o"})
	equal(t, err, nil)
	h.Settle()
	equal(t, h.State("o"), "paid")
}

func TestScrambledEventsEndTheSame(t *testing.T) {
	var events []consumertest.Event
	for i := range 20 {
		events = append(events, consumertest.Events(fmt.Sprint("o", i), "create", "note", "pay", "ship")...)
	}
	for seed := range uint64(5) {
		faults := consumertest.Faults{Seed: seed, Delay: 0.3, Repeat: 0.2, Drop: 0.1}
		delivered, dropped := consumertest.Scramble(events, faults)
		again, _ := consumertest.Scramble(events, faults)
		equal(t, again, delivered)

		h := consumertest.Load(t, file)
		h.Send(delivered...)
		equal(t, h.State(dropped[0].Key) == "shipped", false)
		h.Send(dropped...)
		counts := h.Counts()
		equal(t, counts.Events["applied"], 60)
		equal(t, int(counts.Events["duplicate"]), len(delivered)+len(dropped)-len(events))
		if counts.Events["duplicate"] == 0 || counts.Violations["gap"] == 0 {
			t.Errorf("seed %d disturbed nothing: %v", seed, counts)
		}
	}
}

func TestEachFaultAlone(t *testing.T) {
	in := []int{0, 1, 2, 3, 4, 5, 6, 7, 8, 9}
	out, _ := consumertest.Scramble(in, consumertest.Faults{})
	equal(t, out, in)
	out, _ = consumertest.Scramble(in, consumertest.Faults{Delay: 0.5})
	equal(t, slices.IsSorted(out), false)
	equal(t, slices.Sorted(slices.Values(out)), in)
	out, _ = consumertest.Scramble(in, consumertest.Faults{Repeat: 1})
	equal(t, len(out), 20)
	_, dropped := consumertest.Scramble(in, consumertest.Faults{Drop: 1})
	equal(t, dropped, in)
}

func TestSecondMachineInArrivalMode(t *testing.T) {
	h := consumertest.Load(t, file)
	door := h.For("door")
	door.Send(consumertest.Event{Key: "d", Type: "open"}, consumertest.Event{Key: "d", Type: "close"})
	withID := consumertest.Event{Key: "d", Type: "open", ID: "x"}
	door.Send(withID, withID)
	door.SendRecords(stream.Record{Value: []byte("junk")})
	equal(t, door.History("d"), []string{"1 open: shut -> ajar", "2 close: ajar -> shut", "3 open: shut -> ajar"})
	equal(t, [...]int64{door.Counts().Events["duplicate"], door.Counts().Events["malformed"]}, [...]int64{1, 1})
	equal(t, h.State("d"), "")
}

func TestEmitCommitsOnlyWithItsEvent(t *testing.T) {
	onEachStore(t, func(t *testing.T, h *consumertest.Harness) {
		h.Handle("order", "create", func(_ context.Context, e consumer.Event, w *consumer.Write) error {
			w.Emit("audit", "shared", consumer.Message{Type: "created"})
			w.Emit("audit", e.Key, consumer.Message{Type: "created", Payload: []byte(e.Key)})
			switch e.Key {
			case "rejected":
				return consumer.Reject(errors.New("no"))
			case "failing":
				w.Exec("INSERT INTO no_such_table VALUES (1)")
			case "invalid":
				w.Emit("audit", "", consumer.Message{Type: "created"})
			}
			return nil
		})
		var events []consumertest.Event
		for _, key := range []string{"a", "rejected", "failing", "invalid", "b"} {
			events = append(events, consumertest.Events(key, "create")...)
		}
		h.Send(append(events, events...)...)

		emitted := h.Emitted("audit")
		slices.SortStableFunc(emitted, func(a, b consumertest.Event) int { return strings.Compare(a.Key, b.Key) })
		equal(t, emitted, []consumertest.Event{
			{Key: "a", Seq: 1, Type: "created", Payload: "a"}, {Key: "b", Seq: 1, Type: "created", Payload: "b"},
			{Key: "shared", Seq: 1, Type: "created"}, {Key: "shared", Seq: 2, Type: "created"},
		})
		equal(t, string(h.EmittedRecords("audit")[0].Header("seq")), "1")
		if w := h.Wait("invalid"); w.Kind != "hold" || !strings.Contains(w.Cause, "the key has 0 bytes") {
			t.Errorf("an invalid message gave %+v", w)
		}
	})
}

// fatality catches the end of a test.
type fatality struct {
	testing.TB
	message chan string
}

func (f fatality) Fatalf(format string, args ...any) {
	f.message <- fmt.Sprintf(format, args...)
	runtime.Goexit()
}

func TestMistakesEndTheTest(t *testing.T) {
	nothing := func(context.Context, consumer.Event, *consumer.Write) error { return nil }
	for want, mistake := range map[string]func(*consumertest.Harness){
		"use SendRecords":      func(h *consumertest.Harness) { h.Send(consumertest.Event{Key: "o"}) },
		`has the event "py"`:   func(h *consumertest.Harness) { h.Handle("order", "py", nothing); h.Settle() },
		`no machine is named`:  func(h *consumertest.Harness) { h.For("window") },
		"clock cannot go back": func(h *consumertest.Harness) { h.Advance(-1) },
		"gave 0 rows":          func(h *consumertest.Harness) { consumertest.Value[int](h, "SELECT 1 WHERE false") },
	} {
		tb := fatality{t, make(chan string, 1)}
		go func() {
			mistake(consumertest.Load(tb, file))
			tb.message <- "it passed"
		}()
		if got := <-tb.message; !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestTheStoreIsOpenToTheCodeUnderTest(t *testing.T) {
	h := consumertest.Load(t, file)
	h.Exec("CREATE TABLE seen AS SELECT 7 AS n")
	var n int
	equal(t, h.SQLite().DB().QueryRow("SELECT n FROM seen").Scan(&n), nil)
	equal(t, n, 7)
}
