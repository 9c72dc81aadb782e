package simulation

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/sqlitestore"
	"github.com/inorder/inorder/internal/pipeline"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/sequence"
)

const (
	handlerTimeout = 1600 * time.Millisecond
	insertEffect   = "INSERT INTO effects (key, version, what) SELECT key, version, ?2 FROM inorder_entities WHERE key = ?1"
)

// process is one consumer, with the service's handlers and hooks.
type process struct {
	*world
	id      int
	runtime *host
	link    *link
	pure    map[string]bool
	ctx     context.Context
	stop    context.CancelFunc
}

func (w *world) spawn(r release) {
	w.spawned++
	p := &process{world: w, id: w.spawned, runtime: &host{scheduler: w.scheduler}, link: w.connect(writer{repairing, r}), pure: map[string]bool{}}
	cfg := consumer.Config{
		Machines: []config.Machine{w.declare(r)}, Source: source{p}, Store: store.NewHandle(p.link), Logger: slog.New(slog.DiscardHandler),
		HandlerTimeout: time.Minute, StopTimeout: time.Minute, RetryMin: 100 * time.Millisecond, RetryMax: time.Second,
	}
	if w.kind == stormy {
		cfg.Concurrency, cfg.MaxMemory, cfg.HandlerTimeout, cfg.StopTimeout = 1+w.roll(6), 64<<10<<w.roll(4), handlerTimeout, time.Second
	}
	c := must(consumer.New(cfg))
	types := []string{"open", "close"}
	if w.timed {
		types = append(types, "swing", "rust")
	}
	for _, typ := range types {
		name := typ
		if r == oldRelease {
			name = w.former(typ)
		}
		if p.pure[typ] = w.kind == stormy && w.oneIn(3); p.pure[typ] {
			c.HandlePure(machineName, name, p.handle)
		} else {
			c.Handle(machineName, name, p.handle)
		}
	}
	if w.compensates {
		c.OnReject(machineName, p.compensate)
	}
	if w.backfills {
		c.OnGapTimeout(machineName, p.backfill)
	}
	if w.lookups {
		c.OnUnseen(machineName, p.lookUp)
	}
	p.ctx, p.stop = context.WithCancel(pipeline.WithRuntime(context.Background(), p.runtime))
	w.processes = append(w.processes, p)
	w.tell("p%d starts, release %d", p.id, r)
	w.running[r]++
	p.runtime.Go(func() {
		defer func() { w.running[r]-- }()
		if err := c.Run(p.ctx); err != nil && !errors.Is(err, errInjected) && !errors.Is(err, context.DeadlineExceeded) {
			w.fail("Run: %v", err)
		}
		p.stop()
	})
}

// alive returns the processes that are not stopping.
func (w *world) alive() []*process {
	w.processes = slices.DeleteFunc(w.processes, func(p *process) bool { return p.ctx.Err() != nil })
	return slices.Clone(w.processes)
}

// called checks what a handler or the rejection hook is given.
func (p *process) called(what string, e consumer.Event) *event {
	if len(e.Data) > 0 && !p.pure[e.Type] && !p.doorOf(e.Key).left[e.From+seeing(string(e.Data))] {
		p.fail("not fresh: the %s of %s is called in %s%s, which no write has left", what, e.Key, e.From, seeing(string(e.Data)))
	}
	if !e.Deadline.IsZero() {
		return p.calledByDeadline(what, e)
	}
	meant := p.byBody[string(e.Payload)]
	if meant == nil || meant.door.key != e.Key || meant.source != e.Source || meant.typ != e.Type {
		p.fail("call: the %s of %s is given a %s that nobody sent: %.80q", what, e.Key, e.Type, e.Payload)
		return nil
	}
	p.tell("p%d calls the %s of %v", p.id, what, meant)
	key, spelling := e.IdempotencyKey(), meant.name
	if p.anonymous { // its key rests on its payload
		spelling = string(e.Payload)
	}
	if other := p.byIdempotencyKey[key]; other != nil && other != meant {
		p.fail("idempotency key: %v has that of %v", meant, other)
	} else if other == nil && p.keyed[spelling] && meant.door.resets == 0 {
		p.fail("idempotency key: %v has a second one", meant)
	}
	p.byIdempotencyKey[key], p.keyed[spelling] = meant, true
	return meant
}

func (p *process) handle(ctx context.Context, e consumer.Event, w *consumer.Write) error {
	e = p.inCurrentNames(e)
	meant := p.called("handler", e)
	if meant == nil {
		return errInjected
	}
	if d := meant.door; p.mode != sequence.Increasing && d.standing == nil && int64(e.Seq) > d.furthest[e.Source]+1 {
		if p.saw("a pure handler ahead of the commits"); !p.pure[e.Type] {
			p.fail("not fresh: the handler of %v starts with only %d committed", meant, d.furthest[e.Source])
		}
	}
	p.runs++
	p.handling[meant.door]++
	defer func() { p.handling[meant.door]-- }()
	switch did := "handled " + meant.name + seeing(string(e.Data)); {
	case meant.mute:
	case p.pure[e.Type]:
		w.Exec("INSERT INTO effects (key, version, what) VALUES (?, ?, ?)", []byte(e.Key), anyVersion, did)
	default:
		w.Exec(insertEffect, []byte(e.Key), did)
	}
	p.carry(meant, e, w)
	if to := p.choice(meant, string(e.Data)); to != "" {
		w.To(p.former(to))
		p.saw(fmt.Sprint("a choice, pure: ", p.pure[e.Type]))
	}
	if meant.fate == stumbles && e.Attempt == 1 {
		return errInjected
	}
	if err := p.work(ctx, w); err != nil || meant.cured() {
		return err
	}
	switch meant.fate {
	case rejects:
		return consumer.Reject(errInjected)
	case holds:
		return consumer.Hold(errInjected)
	case strays:
		w.To("shut")
	case fails:
		return errInjected
	case misses:
		w.ExecOne("DELETE FROM effects WHERE false")
	case movesItself, movesNeighbour:
		d, typ := meant.door, map[string]string{"open": "close", "close": "open"}[e.Type]
		if meant.fate == movesNeighbour {
			d = pick(p.scheduler, p.doors...)
		}
		sqlitestore.InTx(w, func(ctx context.Context, tx *sql.Tx) error {
			p.saw("a handler " + string(meant.fate))
			return p.transition(ctx, tx, d, typ)
		})
	}
	return nil
}

// transition moves a door, if that is allowed, and records an effect if it did.
func (w *world) transition(ctx context.Context, tx *sql.Tx, d *door, typ string) error {
	var options []consumer.TransitionOption
	if w.lookups {
		options = append(options, consumer.IfUnseen(w.standings))
	}
	_, err := w.db.Transition(ctx, tx, w.machine, d.key, typ, options...)
	if _, forbidden := errors.AsType[*consumer.TransitionError](err); forbidden || errors.Is(err, errInjected) {
		return nil
	} else if err == nil {
		_, err = tx.ExecContext(context.WithoutCancel(ctx), insertEffect, []byte(d.key), "moved "+typ)
	}
	return err
}

// work takes time, and now and then goes wrong. w may be nil.
func (p *process) work(ctx context.Context, w *consumer.Write) error {
	switch p.kind {
	case crowded:
		return nil
	case deploying:
		p.sleep(time.Duration(200+p.roll(600<<p.roll(5))) * time.Millisecond)
		return nil
	}
	if p.sleep(p.lag()); !p.fault(6) {
		return nil
	}
	switch p.roll(8) {
	case 0:
		panic(errInjected)
	case 1:
		p.Wait(ctx, nil, 0)
		return ctx.Err()
	case 2:
		p.sleep(handlerTimeout + 300*time.Millisecond) // and pays its context no heed
	case 3, 4:
		p.sleep(handlerTimeout * 7 / 8)
	case 5:
		if w != nil {
			w.Exec("INSERT INTO effects (key) VALUES (NULL)")
		}
	default:
		return errInjected
	}
	return nil
}
