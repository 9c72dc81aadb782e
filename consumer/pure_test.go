package consumer_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/sequence"
)

const createEffects = `CREATE TABLE effects (id /*pg: serial */ /*sqlite: integer */ PRIMARY KEY,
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
	onBothStores(t, func(t *testing.T, s consumer.Store) {
		_, err := store.DriverOf(s).Exec(t.Context(), createEffects)
		check(t, err)
		for seed := range uint64(6) {
			mode := []sequence.Mode{sequence.Dense, sequence.Increasing, sequence.Arrival}[seed%3]
			results := func(handle func(*consumer.Consumer, string, string, consumer.Handler)) string {
				r := newRig(t, s)
				modeIs(mode)(&r.machine)
				r.setUp = func(c *consumer.Consumer, machine string) {
					for _, eventType := range []string{"create", "edit", "pay"} {
						handle(c, machine, eventType, consumer.JSON(meetFate))
					}
					if seed >= 3 {
						c.OnReject(machine, func(_ context.Context, e consumer.Event, why consumer.Rejection, w *consumer.Write) error {
							noteEffect(w, e, why.Reason)
							return nil
						})
					}
				}
				for r.run(fatedRecords(r, rand.New(rand.NewPCG(seed, 1)), mode)...); strings.Contains(r.wait(), "retry"); {
					r.advance(time.Second)
				}
				return strings.Join([]string{r.history(), r.parked(), r.wait(), r.counted(),
					r.column("SELECT what FROM effects WHERE machine = $1 ORDER BY key, id"),
					r.column("SELECT reason FROM inorder_rejected WHERE machine = $1 ORDER BY key, after")}, "\n")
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
	onBothStores(t, func(t *testing.T, s consumer.Store) {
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
