package simulation

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/pipeline"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/sequence"
	"github.com/inorder/inorder/statemachine"
)

// The shop's machines share its topic. The report is a projection, which may come and go.
const (
	orderMachine, reportMachine = "order", "report"

	retention  = time.Hour
	insertDeed = "INSERT INTO effects (key, version, what) VALUES (?, ?, ?)"
)

func (s *shop) machine(name string) config.Machine {
	m := config.Machine{Name: name, Topics: []string{topic}, Sequence: config.Sequence{Mode: s.mode}}
	if name == orderMachine {
		m.Initial, m.Final = "open", []string{"closed"}
		m.Transitions = []statemachine.Transition{{Event: "add", From: []string{"open"}, To: "open"}, {Event: "close", From: []string{"open"}, To: "closed"}}
		if s.retains {
			m.Retain = retention
		}
	}
	return m
}

// till is one of the shop's consumers.
type till struct {
	*shop
	id int
	// reads is the generation of its latest assignment, and since when that began.
	reads    int
	since    time.Time
	machines []string
	runtime  *host
	link     shopLink
	ctx      context.Context
	stop     context.CancelFunc
}

func (s *shop) openTill(machines ...string) {
	s.spawned++
	t := &till{shop: s, id: s.spawned, machines: machines, runtime: &host{scheduler: s.scheduler}, link: s.dial()}
	cfg := consumer.Config{
		Source: shopSource{t}, Store: store.NewHandle(t.link), Logger: slog.New(slog.DiscardHandler), Now: s.now,
		Concurrency: 1 + s.roll(6), MaxMemory: 64 << 10 << s.roll(3), HandlerTimeout: handlerTimeout, StopTimeout: time.Second,
		RetryMin: 100 * time.Millisecond, RetryMax: time.Second,
	}
	for _, name := range machines {
		cfg.Machines = append(cfg.Machines, s.machine(name))
	}
	c := must(consumer.New(cfg))
	for _, name := range machines {
		pick(s.scheduler, c.Handle, c.Handle, c.HandlePure)(name, "*", t.handle)
		c.DecodeWith(name, t.decode)
		c.OnReject(name, func(_ context.Context, e consumer.Event, _ consumer.Rejection, w *consumer.Write) error {
			return t.serve(undid, e, w)
		})
		c.OnRebuild(name, func(_ context.Context, w *consumer.Write) error {
			w.Exec(insertDeed, s.deedOf(name, cleared, "", 0, false)...)
			return t.work()
		})
		c.OnForget(name, func(_ context.Context, key string, w *consumer.Write) error {
			w.Exec(insertDeed, s.deedOf(name, erased, key, 0, false)...)
			return t.work()
		})
	}
	var rt pipeline.Runtime = t.runtime
	if s.flaw == noHandover {
		rt = hasty{t.runtime}
	}
	t.ctx, t.stop = context.WithCancel(pipeline.WithRuntime(context.Background(), rt))
	s.tills = append(s.tills, t)
	s.tell("t%d starts with %v", t.id, machines)
	t.runtime.Go(func() {
		err := c.Run(t.ctx)
		refused := errors.Is(err, store.ErrBound) && s.dropping && len(machines) > 1
		if err != nil && !refused && !errors.Is(err, errInjected) && !errors.Is(err, context.DeadlineExceeded) {
			s.fail("Run: %v", err)
		}
		t.stop()
		s.tills = slices.DeleteFunc(s.tills, func(other *till) bool { return other == t })
	})
}

// open returns the tills that are not stopping.
func (s *shop) open() []*till {
	return slices.DeleteFunc(slices.Clone(s.tills), func(t *till) bool { return t.ctx.Err() != nil })
}

func (t *till) decode(_ context.Context, r stream.Record) (consumer.Decoded, error) {
	switch e := t.sales[string(r.Value)]; {
	case t.fault(t.decoderOneIn):
		return consumer.Decoded{}, consumer.ErrTryLater
	case e.flaw == unreadable, e.flaw == misread && !t.fixed:
		return consumer.Decoded{}, errInjected
	default:
		return consumer.Decoded{Key: e.order.key, Seq: sequence.Number(e.index + 1), Type: e.typ, Payload: r.Value}, nil
	}
}

func (t *till) handle(_ context.Context, e consumer.Event, w *consumer.Write) error {
	switch flaw := t.sales[string(e.Payload)].flaw; {
	case flaw == refused && !t.fixed:
		return consumer.Reject(errInjected)
	case flaw == failing && !t.fixed:
		return errInjected
	}
	return t.serve(did, e, w)
}

// serve stages a deed and a message that say what it was called for.
func (t *till) serve(verb string, e consumer.Event, w *consumer.Write) error {
	meant := t.sales[string(e.Payload)]
	name := fmt.Sprint(e.Machine, " ", meant)
	t.tell("t%d is called for %s at %d/%d, replay: %v", t.id, name, e.Record.Partition.Index, e.Record.Offset, e.Replay)
	if meant.order.resent && t.reads != t.generation { // to a former owner it comes too late, like one that is sent after the removal
		meant.order.damaged = true
	}
	if had, found := t.idempotencyKeys[name]; found && had != e.IdempotencyKey() {
		t.fail("idempotency key: %s has a second one", name)
	}
	t.idempotencyKeys[name] = e.IdempotencyKey()
	w.Exec(insertDeed, t.deedOf(e.Machine, verb, e.Key, meant.index, e.Replay)...)
	w.Emit("news", "all", consumer.Message{Type: verb, Payload: []byte(name)})
	return t.work()
}

func (t *till) work() error {
	if t.sleep(t.lag() / 4); t.fault(40) {
		t.sleep(handlerTimeout * 7 / 8)
	} else if t.fault(20) {
		return errInjected
	}
	return nil
}

// shopFlaw is a bug that is planted to show that the shop's checks can fail.
type shopFlaw int

const (
	noFlaw shopFlaw = iota
	noEraCheck
	noUnhandledList
	noHandover
	noSpans
)

// hasty is a runtime in which a delivery does not wait for a machine that is joining.
type hasty struct{ *host }

func (h hasty) Wait(ctx context.Context, signal <-chan struct{}, limit time.Duration) bool {
	caller, _, _, _ := runtime.Caller(1)
	return strings.HasSuffix(runtime.FuncForPC(caller).Name(), ".Deliver") || h.host.Wait(ctx, signal, limit)
}

// shopLink is a link whose writes the shop's model follows, in place of the doors'.
type shopLink struct {
	*link
	s *shop
}

func (s *shop) dial() shopLink { return shopLink{s.connect(writer{}), s} }

func (l shopLink) InTx(ctx context.Context, fn func(store.Conn) error) error {
	return l.around(func() error {
		defer l.s.written()
		return l.Driver.InTx(ctx, fn)
	})
}

func (l shopLink) Commit(ctx context.Context, changes []*store.Change, report func(store.Times)) error {
	s := l.s
	err := l.around(func() error {
		parked := map[*store.Change]int{}
		for _, c := range changes {
			if s.fault(s.busyOneIn) {
				c.Result = store.Busy
			}
			if s.flaw == noEraCheck {
				c.Era = nil
			}
			if c.Removes {
				parked[c] = s.db.count("inorder_parked WHERE key = ? AND machine = ?", []byte(c.Key), c.Machine)
			}
		}
		err := l.Driver.Commit(ctx, store.Undecided(changes), report)
		for _, c := range changes {
			if c.Removes && c.Result == store.Committed {
				s.db.each(insertDeed, nil, nil, s.deedOf(c.Machine, removed, c.Key, parked[c], false)...)
			}
		}
		s.written()
		return err
	})
	for _, c := range changes {
		if err != nil {
			c.Result = store.Unknown
		}
	}
	return err
}

// written follows each transaction.
func (s *shop) written() {
	switch s.flaw {
	case noUnhandledList:
		s.db.each("DELETE FROM inorder_unhandled", nil, nil)
	case noSpans:
		s.db.each("UPDATE inorder_spans SET term = 0", nil, nil)
	}
	if !s.telling {
		return
	}
	var text string
	s.db.each(`SELECT coalesce((SELECT group_concat(concat_ws(' ', machine, 'era', era, 'round', round, stage), ', ') FROM inorder_bindings), '') || '; ' ||
		coalesce((SELECT group_concat(concat(part, ':', pos, 't', term), ' ') FROM inorder_progress), '') || '; ' ||
		coalesce((SELECT group_concat(concat(substr(machine, 1, 1), round, '/', part, ':', low, '-', pos, 't', term), ' ') FROM inorder_spans), '')`, []any{&text}, func() {})
	if text != s.told {
		s.told = text
		s.tell("the store has %s", text)
	}
	s.follow()
}
