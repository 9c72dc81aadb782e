package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/store"
)

var errBroken = errors.New("broken \x00\xff")

func withNotes(t *testing.T, s consumer.Store) *rig {
	_, err := store.DriverOf(s).Exec(t.Context(), "CREATE TABLE IF NOT EXISTS notes (machine text NOT NULL, note text NOT NULL)")
	check(t, err)
	return newRig(t, s)
}

func note(e consumer.Event, w *consumer.Write, text any) {
	w.Exec("INSERT INTO notes VALUES ($1, $2)", e.Machine, text)
}

func (r *rig) notes() string {
	return r.column("SELECT note FROM notes WHERE machine = $1 ORDER BY note")
}

func TestAFailingEventIsRetriedAndHoldsBackOnlyItsEntity(t *testing.T) {
	failures := map[string]func(context.Context, *consumer.Write) error{
		"error":   func(context.Context, *consumer.Write) error { return errBroken },
		"panic":   func(context.Context, *consumer.Write) error { panic("at the handler") },
		"exit":    func(context.Context, *consumer.Write) error { runtime.Goexit(); return nil },
		"timeout": func(ctx context.Context, _ *consumer.Write) error { <-ctx.Done(); return consumer.Reject(ctx.Err()) },
		"statement": func(_ context.Context, w *consumer.Write) error {
			w.Exec("INSERT INTO notes VALUES (NULL, NULL)")
			return nil
		},
		"syntax": func(_ context.Context, w *consumer.Write) error { w.Exec("INSERT INTO"); return nil },
	}
	onEachStore(t, func(t *testing.T, s consumer.Store) {
		for name, fail := range failures {
			t.Run(name, func(t *testing.T) {
				r := withNotes(t, s)
				r.tune = func(c *consumer.Config) { c.HandlerTimeout, c.RetryMin = 300*time.Millisecond, time.Second }
				r.handleAll(func(ctx context.Context, e consumer.Event, w *consumer.Write) error {
					note(e, w, fmt.Sprint(e.Key, e.Seq, "/", e.Attempt))
					if e.Key == "a" && e.Seq == 2 && e.Attempt < 3 {
						return fail(ctx, w)
					}
					return nil
				})
				r.run(append(r.records("a", "1:create 2:edit 3:pay"), r.record("b", "1:create"))...)
				equal(t, "waiting", r.parked()+" "+r.wait(), "2:edit 3:pay retry")
				r.advance(time.Second)
				r.advance(time.Second) // the second wait is longer
				equal(t, "notes", r.notes(), "a1/1 b1/1")
				r.advance(time.Second)
				equal(t, "notes", r.notes(), "a1/1 a2/3 a3/1 b1/1")
				equal(t, "left over", r.parked()+r.wait()+r.counted(), "")
			})
		}
	})
}

func TestARejectionCommitsOnlyWhatItsHookStages(t *testing.T) {
	onEachStore(t, func(t *testing.T, s consumer.Store) {
		r := withNotes(t, s)
		r.setUp = func(c *consumer.Consumer, machine string) {
			c.Handle(machine, "edit", func(_ context.Context, e consumer.Event, w *consumer.Write) error {
				note(e, w, fmt.Sprint(e.Seq, "-handled"))
				switch e.Seq {
				case 2:
					return fmt.Errorf("wrapped: %w", consumer.Reject(errBroken))
				case 3:
					w.ExecOne("UPDATE notes SET note = note WHERE false")
				default:
					w.ExecOne("UPDATE notes SET note = '4-updated' WHERE note = '4-handled'")
				}
				return nil
			})
			c.OnReject(machine, func(_ context.Context, e consumer.Event, why consumer.Rejection, w *consumer.Write) error {
				note(e, w, fmt.Sprint(e.Seq, "-", why.Reason, "-", e.To))
				if e.Attempt == 1 && e.Seq == 5 {
					return errBroken
				}
				return nil
			})
		}
		r.send("1:create 2:edit 3:edit 4:edit 5:create 1:pay")
		r.advance(time.Second)
		equal(t, "history", r.history(), "1:create 2:edit! 3:edit! 4:edit 5:create!")
		equal(t, "notes", r.notes(), "1-conflict-created 2-handler-created 3-exec_one-created 4-updated 5-illegal_transition-created")
		equal(t, "counts", r.counted(), "conflict=1 illegal_transition=1")
	})
}

func TestHoldWaitsForAnOperator(t *testing.T) {
	onEachStore(t, func(t *testing.T, s consumer.Store) {
		r, calls := newRig(t, s), 0
		r.handleAll(consumer.JSON(func(context.Context, consumer.Event, struct{ Variant int }, *consumer.Write) error { return nil }))
		wrapped := r.setUp
		r.setUp = func(c *consumer.Consumer, machine string) {
			wrapped(c, machine)
			c.Use(func(next consumer.Handler) consumer.Handler {
				return func(ctx context.Context, e consumer.Event, w *consumer.Write) error { calls++; return next(ctx, e, w) }
			})
		}
		r.send("1:create")
		r.advance(24 * time.Hour)
		r.send("2:pay")
		equal(t, "waiting", fmt.Sprint(r.parked(), " ", r.wait(), " ", calls), "1:create 2:pay hold 1")
	})
}

func TestHandlersOfOnePartitionRunTogether(t *testing.T) {
	onEachStore(t, func(t *testing.T, s consumer.Store) {
		const n = 50
		r := newRig(t, s)
		var all sync.WaitGroup
		all.Add(n)
		r.handleAll(func(context.Context, consumer.Event, *consumer.Write) error { all.Done(); all.Wait(); return nil })
		var records []stream.Record
		for i := range n {
			records = append(records, r.record(fmt.Sprint(i), "1:create"))
		}
		r.run(records...)
		equal(t, "history", r.history(), strings.TrimSpace(strings.Repeat("1:create ", n)))
	})
}

func TestAParkedEventComesBackWhole(t *testing.T) {
	onEachStore(t, func(t *testing.T, s consumer.Store) {
		for _, size := range []int{10, 1 << 20} {
			r := newRig(t, s)
			r.machine.Fields.Payload, r.machine.Fields.ID = []string{"body.variant"}, []string{"header.id"}
			var seen []consumer.Event
			var keys []string
			r.handleAll(func(_ context.Context, e consumer.Event, _ *consumer.Write) error {
				e.Attempt = 0
				seen, keys = append(seen, e), append(keys, e.IdempotencyKey())
				return errBroken
			})
			record := r.record("\xff\x00", "1:create#\xfe~"+strings.Repeat("x", size)+"@xx")
			record.Headers = append(record.Headers, stream.Header{Name: "null"}, stream.Header{Name: "\xff", Value: []byte{}})
			r.run(record)
			r.advance(time.Second)
			if len(seen) != 2 || !reflect.DeepEqual(seen[0], seen[1]) || !reflect.DeepEqual(seen[1].Record, record) || keys[0] != keys[1] {
				t.Errorf("with %d bytes, the attempts differ: %.300v", size, seen)
			}
		}
	})
}

func TestMistakesAreRefusedAtTheStart(t *testing.T) {
	onEachStore(t, func(t *testing.T, s consumer.Store) {
		for want, spoil := range map[string]func(*rig){
			`no transition has the event "pya"`: func(r *rig) { r.setUp = func(c *consumer.Consumer, m string) { c.Handle(m, "pya", noop) } },
			`"odrer": it is not declared`:       func(r *rig) { r.setUp = func(c *consumer.Consumer, _ string) { c.Handle("odrer", "pay", noop) } },
			`is renamed, so handle "pay"`: func(r *rig) {
				r.machine.Renamed.Events = map[string]string{"charge": "pay"}
				r.setUp = func(c *consumer.Consumer, m string) { c.Handle(m, "charge", noop) }
			},
			"two handlers": func(r *rig) {
				r.setUp = func(c *consumer.Consumer, m string) { c.Handle(m, "pay", noop); c.Handle(m, "pay", noop) }
			},
			"must not be longer": func(r *rig) { r.tune = func(c *consumer.Config) { c.RetryMin, c.RetryMax = 2, 1 } },
			"its sequence mode":  func(r *rig) { r.send("1:create"); r.machine.Sequence.Mode = "increasing" },
			"its key is read":    func(r *rig) { r.send("1:create"); r.machine.Fields.Key = []string{"body.id"} },
		} {
			r := newRig(t, s)
			spoil(r)
			if err := r.try(); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want an error with %q", err, want)
			}
		}
	})
}
