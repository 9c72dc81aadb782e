package consumer_test

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/sequence"
)

func firstIs(n sequence.Number) func(*config.Machine) {
	return func(m *config.Machine) { m.Sequence.First = &n }
}

func modeIs(mode sequence.Mode) func(*config.Machine) {
	return func(m *config.Machine) { m.Sequence.Mode, m.Fields.ID = mode, []string{"header.id"} }
}

func holdIllegal(m *config.Machine) { m.OnIllegal = config.Hold }

var scenarios = []struct {
	name                           string
	declare                        func(*config.Machine)
	send, history, parked, counted string
}{
	{name: "in order", send: "1:create 2:edit 3:pay", history: "1:create 2:edit 3:pay"},
	{name: "one gap however many wait behind it", send: "1:create 3:edit 4:edit 5:pay 2:edit",
		history: "1:create 2:edit 3:edit 4:edit 5:pay", counted: "gap=1"},
	{name: "a gap that stays open", send: "1:create 5:pay 3:edit 7:note",
		history: "1:create", parked: "3:edit 5:pay 7:note", counted: "gap=2"},
	{name: "repeats of consumed, parked and rejected events", send: "1:create 1:create 4:pay 4:pay 2:create 2:create",
		history: "1:create 2:create!", parked: "4:pay", counted: "duplicate=3 gap=1 illegal_transition=1"},
	{name: "conflicts", send: "1:create 1:create~x 1:create~x 3:pay 3:edit 2:edit",
		history: "1:create 2:edit 3:pay", counted: "conflict=2 duplicate=1 gap=1"},
	{name: "an id decides what is the same", declare: modeIs(sequence.Dense), send: "1:create#a 1:create#a~x 1:create#b",
		history: "1:create", counted: "conflict=1 duplicate=1"},
	{name: "ignored", send: "1:note 2:create", history: "1:note? 2:create"},
	{name: "illegal", send: "1:pay 2:create", history: "1:pay! 2:create", counted: "illegal_transition=1"},
	{name: "illegal under hold", declare: holdIllegal, send: "1:create 2:create 3:pay 2:create",
		history: "1:create", parked: "2:create 3:pay", counted: "duplicate=1 illegal_transition=1"},
	{name: "unknown type", send: "1:create 2:refund 3:pay 5:pay",
		history: "1:create", parked: "2:refund 3:pay 5:pay", counted: "gap=1 unknown_event=1"},
	{name: "below first", send: "0:create 1:edit", parked: "0:create 1:edit", counted: "conflict=1"},
	{name: "first 0", declare: firstIs(0), send: "1:pay 0:create", history: "0:create 1:pay", counted: "gap=1"},
	{name: "the largest number", declare: firstIs(math.MaxInt64), send: "9223372036854775807:create 9223372036854775807:pay",
		history: "9223372036854775807:create", counted: "conflict=1"},
	{name: "malformed", send: "x:create 1: -1:create 1:create", history: "1:create", counted: "malformed=3"},
	{name: "increasing", declare: modeIs(sequence.Increasing), send: "10:create 30:edit 20:edit 10:create 20:edit 40:pay",
		history: "10:create 30:edit 40:pay", counted: "duplicate=2 stale=1"},
	{name: "increasing ties", declare: modeIs(sequence.Increasing), send: "5:create 5:edit 5:edit~x 6:edit#a 6:edit#b 6:edit#a",
		history: "5:create 5:edit 6:edit 6:edit", counted: "conflict=1 duplicate=1"},
	{name: "arrival", declare: modeIs(sequence.Arrival), send: ":create :edit :edit :edit#a :edit#a :pay@x",
		history: "1:create 2:edit 3:edit 4:edit 5:pay", counted: "duplicate=1 partition_change=1"},
}

func noop(context.Context, consumer.Event, *consumer.Write) error { return nil }

// ways are the manners of feeding that must all give the same outcomes.
var ways = map[string]func(*rig, []stream.Record){
	"at once": func(r *rig, records []stream.Record) { r.run(records...) },
	"one by one": func(r *rig, records []stream.Record) {
		for _, record := range records {
			r.run(record)
		}
	},
	"with handlers": func(r *rig, records []stream.Record) {
		r.handleAll(noop)
		r.run(records...)
	},
	"with handlers in little memory": func(r *rig, records []stream.Record) {
		r.handleAll(noop)
		r.tune = func(c *consumer.Config) { c.MaxMemory, c.Concurrency = 64<<10, 1 }
		r.run(records...)
	},
	"with a rejection hook": func(r *rig, records []stream.Record) {
		r.setUp = func(c *consumer.Consumer, machine string) {
			c.OnReject(machine, func(context.Context, consumer.Event, consumer.Rejection, *consumer.Write) error { return nil })
		}
		r.run(records...)
	},
}

func TestOutcomes(t *testing.T) {
	onEachStore(t, func(t *testing.T, s consumer.Store) {
		for _, scenario := range scenarios {
			for name, feed := range ways {
				t.Run(scenario.name+" "+name, func(t *testing.T) {
					r := newRig(t, s)
					if scenario.declare != nil {
						scenario.declare(&r.machine)
					}
					feed(r, r.records("a\x00\xff", scenario.send))
					equal(t, "history", r.history(), scenario.history)
					equal(t, "parked", r.parked(), scenario.parked)
					equal(t, "counts", r.counted(), scenario.counted)
				})
			}
		}
	})
}

// On a slow machine a queue may be parked early. In increasing mode that can decide whether an
// event is refused as stale or as a conflict, and whether it gets in front of a held one.
func TestBatchingNeverChangesAnOutcome(t *testing.T) {
	onEachStore(t, func(t *testing.T, s consumer.Store) {
		for _, seed := range nineSeeds(s) {
			var want string
			for name, feed := range ways {
				rng, r := rand.New(rand.NewPCG(seed, 0)), newRig(t, s)
				mode := []sequence.Mode{sequence.Dense, sequence.Increasing, sequence.Arrival}[seed%3]
				modeIs(mode)(&r.machine)
				var records []stream.Record
				for i := range 60 {
					pick := func(words string) string { return strings.Split(words, ",")[rng.IntN(strings.Count(words, ",")+1)] }
					word := fmt.Sprint(1+i/8+rng.IntN(3), ":", pick("create,edit,edit,edit,edit,note,pay"), pick(",,,,,~x,#a,#b"))
					if rng.IntN(60) == 0 && mode != sequence.Increasing {
						word = fmt.Sprint(i/8, ":refund")
					}
					records = append(records, r.record(pick("a,b,c"), word))
				}
				feed(r, records)
				counted := r.counted()
				if mode == sequence.Increasing {
					counted = fmt.Sprint(r.counts["duplicate"], r.counts["illegal_transition"], r.counts["stale"]+r.counts["conflict"])
				}
				got := r.history() + " | " + r.parked() + " | " + counted
				if want == "" {
					want = got
				}
				equal(t, fmt.Sprintf("seed %d %s", seed, name), got, want)
			}
		}
	})
}

func TestALongLineDrainsInPages(t *testing.T) {
	onEachStore(t, func(t *testing.T, s consumer.Store) {
		r := newRig(t, s)
		var records []stream.Record
		want := "1:create"
		for n := 2; n <= 2500; n++ {
			word := fmt.Sprint(n, ":edit")
			if n%1000 == 0 { // too large to come with its page, and needed to reject it
				word = fmt.Sprint(n, ":create~", strings.Repeat("x", 100_000))
				want += fmt.Sprint(" ", n, ":create!")
			} else {
				want += " " + word
			}
			records = append(records, r.record("a", word))
		}
		r.run(records...)
		r.send("1:create")
		equal(t, "history", r.history(), want)
		equal(t, "left over", r.parked()+r.wait(), "")
		equal(t, "kept", r.column("SELECT CAST(length(value) AS text) FROM inorder_rejected WHERE machine = $1"), "100043 100043")
	})
}

func TestTombstonesPassAndMalformedRecordsAreKeptOnce(t *testing.T) {
	onEachStore(t, func(t *testing.T, s consumer.Store) {
		r := newRig(t, s)
		bad := stream.Record{Offset: 7, Key: []byte("a"), Value: []byte("\x00\xff{")}
		r.run(stream.Record{Key: []byte("a")}, bad, r.record("a", "1:create"), bad)
		equal(t, "history", r.history(), "1:create")
		equal(t, "counts", r.counted(), "malformed=1 tombstone=1")
		equal(t, "kept", r.column("SELECT /*pg: upper(encode(value, 'hex')) */ /*sqlite: hex(value) */ FROM inorder_malformed WHERE machine = $1"), "00FF7B")
	})
}
