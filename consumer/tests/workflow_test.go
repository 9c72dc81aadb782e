package consumer_test

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"strconv"
	"testing"
	"time"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/kafkaio"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/internal/test/callertest"
	"github.com/inorder/inorder/internal/test/fakekafka"
	"github.com/inorder/inorder/internal/test/testenv"
	"github.com/inorder/inorder/statemachine"
)

func TestMachineWithNoTopicKeepsItsDeadlines(t *testing.T) {
	t.Parallel()
	broker, err := fakekafka.Start(1, "orders")
	check(t, err)
	t.Cleanup(broker.Close)
	trial := config.Machine{Name: "trial", Initial: "new", Transitions: []statemachine.Transition{
		{Event: "start", From: []string{"new"}, To: "running"},
		{Event: "buy", From: []string{"running"}, To: "bought"},
		{Event: "end", From: []string{"running"}, To: "ended", After: time.Hour},
	}}
	table, err := trial.Compile()
	check(t, err)
	for name, others := range map[string][]config.Machine{"alone": nil, "beside another": {{Name: "order", Topics: []string{"orders"}}}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			callertest.Each(t, func(t *testing.T, db callertest.DB) {
				for _, move := range [][2]string{{"a", "start"}, {"b", "start"}, {"a", "buy"}} {
					check(t, db.Do(func(tx *callertest.Tx) error { _, err := tx.Transition(table, move[0], move[1]); return err }))
				}
				source, err := kafkaio.NewSource(config.Kafka{Brokers: []string{broker.Addr}, Group: testenv.UniqueName("group")})
				check(t, err)
				c, err := consumer.New(consumer.Config{
					Machines: append(others, trial), Source: source, Store: db.Store, Logger: slog.New(slog.DiscardHandler),
					Now: func() time.Time { return time.Now().Add(2 * time.Hour) },
				})
				check(t, err)
				ctx, stop := context.WithTimeout(t.Context(), time.Minute)
				defer stop()
				go func() {
					defer stop()
					for ctx.Err() == nil && c.Stats().Machines["trial"].Events["applied"] == 0 {
						time.Sleep(10 * time.Millisecond)
					}
				}()
				check(t, c.Run(ctx))
				r := &rig{T: t, store: db.Store, machine: trial}
				equal(t, "states", r.column("SELECT state FROM inorder_entities WHERE machine = $1 ORDER BY key"), "bought ended")
				equal(t, "deadlines", r.column("SELECT event FROM inorder_deadlines WHERE machine = $1"), "")
			})
		})
	}
}

// A customer has a source for each order. Of every ten, one waits at a gap and one for
// the customer's state.
func TestEntityWithThousandsOfSources(t *testing.T) {
	onEachStore(t, func(t *testing.T, s consumer.Store) {
		r := newRig(t, s)
		r.machine.Fields = config.Fields{Key: []string{"body.variant"}, Source: []string{"record.key"}}
		r.machine.Transitions = []statemachine.Transition{
			{Event: "order", From: []string{"new"}, To: "new"},
			{Event: "verify", From: []string{"new"}, To: "verified"},
			{Event: "order", From: []string{"verified"}, To: "verified"},
			{Event: "lend", From: []string{"verified"}, To: "verified"},
		}
		r.setUp = func(c *consumer.Consumer, machine string) {
			c.HandlePure(machine, "*", consumer.JSONData(func(_ context.Context, _ consumer.Event, _ struct{}, n *int, _ *consumer.Write) error {
				*n++
				return nil
			}))
		}
		var first, missing []stream.Record
		for i := range 2000 {
			switch order := strconv.Itoa(i); i % 10 {
			case 0:
				first, missing = append(first, r.record(order, "2:order~ann")), append(missing, r.record(order, "1:order~ann"))
			case 1:
				first = append(first, r.records(order, "1:lend~ann 2:order~ann")...)
			default:
				first = append(first, r.record(order, "1:order~ann"))
			}
		}
		want := func(handled, waits string) {
			t.Helper()
			equal(t, "handled", r.data(), handled)
			equal(t, "waits", r.column("SELECT kind || '=' || count(*) FROM inorder_waits WHERE machine = $1 GROUP BY kind ORDER BY kind"), waits)
		}
		r.run(first...)
		want("1600", "deferred=200 gap=200")
		r.run(r.record("identity", "1:verify~ann"))
		want("2001", "gap=200")
		r.run(append(missing, first[1000:1100]...)...)
		want("2401", "")
		equal(t, "counts", r.counted(), "duplicate=100 early_event=200 gap=200")
	})
}

func TestDataAtItsLimit(t *testing.T) {
	onEachStore(t, func(t *testing.T, s consumer.Store) {
		for _, handle := range []func(*consumer.Consumer, string, string, consumer.Handler){(*consumer.Consumer).Handle, (*consumer.Consumer).HandlePure} {
			r := newRig(t, s)
			after := func(seq int) []byte { return bytes.Repeat([]byte{0, byte(seq)}, consumer.MaxData/2*min(seq, 1)) }
			r.setUp = func(c *consumer.Consumer, machine string) {
				handle(c, machine, "*", func(_ context.Context, e consumer.Event, w *consumer.Write) error {
					if !bytes.Equal(e.Data, after(int(e.Seq)-1)) {
						return consumer.Reject(fmt.Errorf("the data starts with %.8q, and has %d bytes", e.Data, len(e.Data)))
					}
					if w.SetData(after(int(e.Seq))); e.Type == "pay" {
						w.SetData(make([]byte, consumer.MaxData+1))
					}
					return nil
				})
			}
			r.send("1:create 2:edit 4:edit")
			r.send("3:edit 5:edit 6:pay")
			equal(t, "history", r.history(), "1:create 2:edit 3:edit 4:edit 5:edit")
			equal(t, "wait", r.wait(), "hold")
			if got := r.data(); got != string(after(5)) {
				t.Errorf("the data starts with %.8q, and has %d bytes", got, len(got))
			}
		}
	})
}

func (r *rig) data() string {
	r.Helper()
	var data []byte
	_, err := store.QueryRow(r.Context(), store.DriverOf(r.store), "SELECT data FROM inorder_entities WHERE machine = $1", []any{r.machine.Name}, &data)
	check(r.T, err)
	return string(data)
}

func TestDeployedDeadlinesReachTheEntitiesThatAreThere(t *testing.T) {
	onEachStore(t, func(t *testing.T, s consumer.Store) {
		r := newRig(t, s)
		r.run(append(r.records("a", "1:create"), r.records("b", "1:create 2:pay")...)...)
		deploy := func(expire time.Duration) string {
			r.machine.Transitions = append(r.machine.Transitions[:3:3],
				statemachine.Transition{Event: "remind", From: []string{"created"}, To: "created", After: time.Hour},
				statemachine.Transition{Event: "expire", From: []string{"created"}, To: "expired", After: expire})
			r.advance(time.Minute)
			return r.column("SELECT event || '=' || ((due_at - " + strconv.FormatInt(r.now.Load(), 10) + ") / 60000000) FROM inorder_deadlines WHERE machine = $1 ORDER BY event")
		}
		equal(t, "minutes left", deploy(2*time.Hour), "expire=120 remind=60")
		equal(t, "minutes left", deploy(3*time.Hour), "expire=179 remind=59")
	})
}
