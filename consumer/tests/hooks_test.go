package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/sequence"
	"github.com/inorder/inorder/statemachine"
)

func TestAGapTimesOutOnceAndKeepsWaiting(t *testing.T) {
	onEachStore(t, func(t *testing.T, s consumer.Store) {
		r := newRig(t, s)
		r.send("1:create 4:pay")
		r.advance(4 * time.Minute)
		r.send("2:edit") // the gap narrows, and its clock runs on
		equal(t, "counts", r.counted(), "gap=1")
		r.advance(time.Minute)
		equal(t, "counts", r.counted(), "gap=1 gap_timeout=1")
		r.send("5:note")
		r.advance(time.Hour)
		r.send("3:edit")
		equal(t, "history", r.history(), "1:create 2:edit 3:edit 4:pay 5:note?")
		equal(t, "counts", r.counted(), "gap=1 gap_timeout=1")
	})
}

func TestASkippedNumberIsStale(t *testing.T) {
	onEachStore(t, func(t *testing.T, s consumer.Store) {
		r := newRig(t, s)
		r.machine.Sequence.OnGapTimeout = config.Skip
		r.send("1:create 4:pay")
		r.advance(5 * time.Minute)
		r.send("2:edit 2:edit")
		equal(t, "history", r.history(), "1:create 4:pay")
		equal(t, "counts", r.counted(), "duplicate=1 gap=1 gap_timeout=1 stale=1")
	})
}

func TestTheGapHookBackfillsBeforeAnythingIsSkipped(t *testing.T) {
	onEachStore(t, func(t *testing.T, s consumer.Store) {
		for _, handled := range []bool{false, true} {
			r := newRig(t, s)
			r.machine.Sequence.OnGapTimeout = config.Skip
			var asked []string
			r.setUp = func(c *consumer.Consumer, machine string) {
				if handled {
					c.Handle(machine, "edit", noop)
				}
				c.OnGapTimeout(machine, func(_ context.Context, g consumer.Gap) ([]stream.Record, error) {
					if asked = append(asked, fmt.Sprint(g.Key, g.From, g.To)); len(asked) == 1 {
						return nil, errBroken
					}
					return r.records(g.Key, "3:edit 2:edit"), nil
				})
			}
			r.send("1:create 5:pay")
			r.advance(5 * time.Minute)
			equal(t, "history", r.history()+" "+r.counted(), "1:create gap=1 gap_timeout=1")
			r.advance(time.Second)
			equal(t, "history", r.history(), "1:create 2:edit 3:edit 5:pay")
			equal(t, "asked", strings.Join(asked[:2], ", "), "a2 4, a2 4")
		}
	})
}

func TestAChangedMachineFreesWhatItHeld(t *testing.T) {
	onEachStore(t, func(t *testing.T, s consumer.Store) {
		r := newRig(t, s)
		holdIllegal(&r.machine)
		r.run(slices.Concat(r.records("a", "1:create 2:refund"), r.records("b", "0:create 1:pay"), r.records("c", "1:pay"))...)
		equal(t, "waits", r.wait(), "unknown_event below_first illegal_transition")
		r.machine.Transitions = append(r.machine.Transitions, statemachine.Transition{Event: "refund", From: []string{"created"}, To: "new"})
		r.run()
		equal(t, "waits", r.wait(), "below_first illegal_transition")
		equal(t, "counts", r.counted(), "conflict=1 illegal_transition=1 unknown_event=1")
		firstIs(0)(&r.machine)
		r.run()
		equal(t, "history", r.history(), "1:create 2:refund 0:create 1:pay")
	})
}

func TestTheLookupHookJoinsEntitiesMidLife(t *testing.T) {
	onEachStore(t, func(t *testing.T, s consumer.Store) {
		r, calls := newRig(t, s), 0
		r.setUp = func(c *consumer.Consumer, machine string) {
			c.OnUnseen(machine, func(context.Context, []string) (map[string]consumer.Standing, error) {
				if calls++; calls == 1 {
					return nil, errBroken
				}
				return map[string]consumer.Standing{"a": {State: "created", Seq: new(sequence.Number(7))}, "b": {State: "created"}}, nil
			})
		}
		r.run(r.record("a", "7:edit"))
		equal(t, "while the hook fails", r.parked()+" "+r.wait(), "7:edit retry")
		r.advance(time.Second)
		r.run(r.records("b", "40:edit 39:edit 41:pay")...)
		r.run(r.record("c", "1:create"))
		r.send("9:pay 8:edit")
		equal(t, "history", r.history(), "8:edit 9:pay 40:edit 41:pay 1:create")
		equal(t, "counts", fmt.Sprint(r.counted(), " calls=", calls), "duplicate=1 gap=1 stale=1 calls=4")
	})
}

func TestADecoderBlamesTheRecordOnlyWhenItShould(t *testing.T) {
	onEachStore(t, func(t *testing.T, s consumer.Store) {
		r, outage := newRig(t, s), 2
		r.setUp = func(c *consumer.Consumer, machine string) {
			c.DecodeWith(machine, func(_ context.Context, record stream.Record) (consumer.Decoded, error) {
				if outage--; outage >= 0 {
					return consumer.Decoded{}, errors.Join(errBroken, consumer.ErrTryLater)
				}
				return consumer.Decoded{Key: "a", Seq: sequence.Number(record.Value[0]), Type: string(record.Value[1:])}, nil
			})
		}
		r.run(stream.Record{Value: []byte("\x01create")}, stream.Record{Value: []byte{}, Offset: 1},
			stream.Record{Value: []byte("\x02"), Offset: 2}, stream.Record{Offset: 3})
		equal(t, "history", r.history(), "1:create")
		equal(t, "counts", r.counted(), "malformed=2 tombstone=1")
	})
}
