package consumer_test

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/sequence"
	"github.com/inorder/inorder/statemachine"
)

const createEffects = `CREATE TABLE effects (id /*pg: serial */ /*sqlite: integer */ /*mysql: serial */ PRIMARY KEY,
	machine text NOT NULL, key text NOT NULL, what text NOT NULL)`

func noteEffect(w *consumer.Write, e consumer.Event, what string) {
	w.Exec("INSERT INTO effects (machine, key, what) VALUES ($1, $2, $3)", e.Machine, e.Key, fmt.Sprint(e.Key, e.Seq, e.From, e.To, what))
}

// meetFate does what the event's variant says.
func meetFate(_ context.Context, e consumer.Event, p struct{ Variant string }, w *consumer.Write) error {
	switch noteEffect(w, e, ""); {
	case p.Variant == "reject":
		return consumer.Reject(errBroken)
	case p.Variant == "miss":
		w.ExecOne("DELETE FROM effects WHERE false")
	case p.Variant == "hold":
		return consumer.Hold(errBroken)
	case e.Attempt > 1:
	case p.Variant == "error":
		return errBroken
	case p.Variant == "panic":
		panic(errBroken)
	case p.Variant == "sql":
		w.Exec("INSERT INTO effects (machine, key, what) VALUES (NULL, NULL, NULL)")
	}
	return nil
}

// keepTotal adds to the entity's data, and lets that choose the state. Half of the events stage nothing else.
func keepTotal(ctx context.Context, e consumer.Event, p struct{ Variant string }, total *int, w *consumer.Write) error {
	if *total = (*total*31 + int(e.Seq) + len(e.Source)) % 1009; e.Type == "edit" && *total%3 > 0 {
		w.To([]string{"created", "review"}[*total%2])
	}
	if p.Variant == "" && *total%4 < 2 {
		return nil
	}
	noteEffect(w, e, fmt.Sprint(" ", e.Source, "=", *total))
	return meetFate(ctx, e, p, w)
}

// asWorkflow gives the machine sources and choices. An order is paid only under review, and then open again.
func asWorkflow(m *config.Machine) {
	m.Fields.Source = []string{"header.source"}
	m.Transitions[1] = statemachine.Transition{Event: "edit", From: []string{"created", "review"}, To: "created", Or: []string{"review"}}
	m.Transitions[2] = statemachine.Transition{Event: "pay", From: []string{"review"}, To: "created"}
}

// fromSources deals one entity's events to more sources than its row holds. Some are payments, which may come too soon.
func fromSources(r *rig, rng *rand.Rand, mode sequence.Mode) (records []stream.Record) {
	var numbers [6]int
	for i := range 150 {
		source, word := rng.IntN(1+rng.IntN(len(numbers))), "edit"
		switch {
		case i == 3:
			source, word = 5, "create"
		case source < 2 && rng.IntN(8) == 0:
			word = "pay"
		case rng.IntN(12) == 0:
			word += "~" + []string{"reject", "miss", "error", "sql"}[rng.IntN(4)]
		}
		numbers[source]++
		record := r.record("a", fmt.Sprint(numbers[source], ":", word))
		record.Headers = []stream.Header{{Name: "source", Value: bytes.Repeat([]byte("s"), 1+source)}}
		if records = append(records, record); mode == sequence.Dense && i > 0 && rng.IntN(15) == 0 {
			records[i-1].Offset, records[i].Offset = records[i].Offset, records[i-1].Offset
			records[i-1], records[i] = records[i], records[i-1]
		}
	}
	return records
}

// fatedRecords are mostly in order. In increasing mode they all are, since there a
// failure lets the events that wait behind it be sorted.
func fatedRecords(r *rig, rng *rand.Rand, mode sequence.Mode) (records []stream.Record) {
	pick := func(words string) string { return strings.Split(words, ",")[rng.IntN(strings.Count(words, ",")+1)] }
	for _, key := range []string{"a", "b", "c"} {
		words := []string{"1:create"}
		for seq := 2; seq < 90; seq++ {
			word := fmt.Sprint(seq, ":", pick("edit,edit,edit,edit,edit,edit,note,create"))
			if rng.IntN(12) == 0 {
				word += "~" + pick("reject,reject,miss,miss,error,panic,sql")
			} else if seq > 80 && rng.IntN(10) == 0 {
				word = fmt.Sprint(seq, ":", pick("edit~hold,pay,refund"))
			}
			if words = append(words, word); rng.IntN(15) == 0 {
				words = append(words, words[rng.IntN(len(words))])
			}
			if last := len(words) - 1; mode == sequence.Dense && rng.IntN(15) == 0 {
				words[last-1], words[last] = words[last], words[last-1]
			}
		}
		records = append(records, r.records(key, strings.Join(words, " "))...)
	}
	return records
}

func TestPureHandlersGiveTheResultsOfOrdinaryOnes(t *testing.T) {
	onEachStore(t, func(t *testing.T, s consumer.Store) {
		_, err := store.DriverOf(s).Exec(t.Context(), createEffects)
		check(t, err)
		for _, seed := range nineSeeds(s) {
			mode := []sequence.Mode{sequence.Dense, sequence.Increasing, sequence.Arrival}[seed%3]
			results := func(handle func(*consumer.Consumer, string, string, consumer.Handler)) string {
				r := newRig(t, s)
				modeIs(mode)(&r.machine)
				handler, records := consumer.JSON(meetFate), fatedRecords
				if seed >= 6 {
					asWorkflow(&r.machine)
					handler, records = consumer.JSONData(keepTotal), fromSources
				}
				r.setUp = func(c *consumer.Consumer, machine string) {
					for _, eventType := range []string{"create", "edit", "pay"} {
						handle(c, machine, eventType, handler)
					}
					if seed%6 >= 3 || seed == 6 {
						c.OnReject(machine, func(_ context.Context, e consumer.Event, why consumer.Rejection, w *consumer.Write) error {
							noteEffect(w, e, why.Reason)
							return nil
						})
					}
				}
				for r.run(records(r, rand.New(rand.NewPCG(seed, 1)), mode)...); strings.Contains(r.wait(), "retry"); {
					r.advance(time.Second)
				}
				counted := r.counted()
				if mode == sequence.Arrival { // one that is parked early, behind its like, may not be judged yet
					counted = strings.Replace(counted, fmt.Sprint("early_event=", r.counts["early_event"]), "early_event", 1)
				}
				return strings.Join([]string{r.history(), r.parked(), counted,
					r.column("SELECT kind FROM inorder_waits WHERE machine = $1 ORDER BY key, source, apart"),
					r.column("SELECT what FROM effects WHERE machine = $1 ORDER BY key, id"),
					r.column("SELECT reason FROM inorder_rejected WHERE machine = $1 ORDER BY key, after"),
					r.column("SELECT state || ' ' || coalesce(/*pg: encode(data, 'escape') */ /*sqlite: CAST(data AS text) */, '') FROM inorder_entities WHERE machine = $1 ORDER BY key")}, "\n")
			}
			equal(t, fmt.Sprint("seed ", seed), results((*consumer.Consumer).HandlePure), results((*consumer.Consumer).Handle))
		}
	})
}

// commitCounter is a store that counts the changes with staged statements.
type commitCounter struct {
	store.Driver
	staged atomic.Int64
}

func (c *commitCounter) Commit(ctx context.Context, changes []*store.Change, report func(store.Times)) error {
	for _, change := range changes {
		c.staged.Add(int64(min(1, len(change.Ops))))
	}
	return c.Driver.Commit(ctx, changes, report)
}

func TestPureHandlersShareCommitsAlsoForParkedEvents(t *testing.T) {
	onEachStore(t, func(t *testing.T, s consumer.Store) {
		counter := &commitCounter{Driver: store.DriverOf(s)}
		_, err := counter.Exec(t.Context(), createEffects)
		check(t, err)
		r := newRig(t, store.NewHandle(counter))
		r.setUp = func(c *consumer.Consumer, machine string) { c.HandlePure(machine, "edit", consumer.JSON(meetFate)) }
		edits := func(from, to int) (records []stream.Record) {
			for seq := from; seq <= to; seq++ {
				records = append(records, r.record("a", fmt.Sprint(seq, ":edit")))
			}
			return records
		}
		r.run(edits(2, 1001)...)
		r.send("1:create")
		r.run(edits(1002, 2001)...)
		equal(t, "effects", r.column("SELECT CAST(count(DISTINCT what) AS text) FROM effects WHERE machine = $1"), "2000")
		if n := counter.staged.Load(); n > 200 {
			t.Errorf("2,000 events took %d commits", n)
		}
	})
}
