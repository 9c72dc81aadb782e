package simulation

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"modernc.org/sqlite"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/internal/store"
)

const handlerTimeout = 2 * time.Second

var errInjected = errors.New("injected")

// process is one consumer. It is also the faulty way to its store.
type process struct {
	*world
	store.Driver
	consumer *consumer.Consumer
	stop     context.CancelFunc
	// dead: it has crashed, and nothing that it still does has any effect.
	dead atomic.Bool
	// thaw is when a freeze ends.
	thaw atomic.Int64
}

func (w *world) spawn() {
	p := &process{world: w, Driver: store.DriverOf(w.store)}
	c, err := consumer.New(consumer.Config{
		Machines: []config.Machine{declare(w.mode)}, Source: source{p}, Store: store.NewHandle(p),
		Logger: slog.New(slog.DiscardHandler), Concurrency: 1 + w.roll(8), MaxMemory: 64 << 10,
		HandlerTimeout: handlerTimeout, RetryMin: 50 * time.Millisecond, RetryMax: time.Second, StopTimeout: time.Second,
	})
	w.must(err)
	c.Handle("door", "open", consumer.JSON(p.handle))
	c.Handle("door", "close", consumer.JSON(p.handle))
	if w.hooked {
		c.OnReject("door", p.compensate)
	}
	ctx, stop := context.WithCancel(context.Background())
	p.consumer, p.stop = c, stop
	w.processes = append(w.processes, p)
	w.running.Go(func() {
		if err := c.Run(ctx); err != nil && !errors.Is(err, errInjected) && !errors.Is(err, context.DeadlineExceeded) {
			w.fail("Run: %v", err)
		}
		p.dead.Store(true)
	})
}

func (p *process) crash() {
	p.dead.Store(true)
	p.broker.rebalance(nil, p)
	p.stop()
}

// step is a point at which the process can be delayed, frozen, refused or killed.
func (p *process) step() error {
	time.Sleep(max(p.lag()/20, time.Until(time.Unix(0, p.thaw.Load()))))
	switch {
	case p.dead.Load():
	case p.fault(400):
		p.crash()
	case !p.fault(40):
		return nil
	}
	return errInjected
}

// around puts a step before an operation and another before its reply.
func (p *process) around(op func() error) error {
	if err := p.step(); err != nil {
		return err
	}
	if err := op(); err != nil {
		if _, refused := errors.AsType[*sqlite.Error](err); refused {
			p.fail("the store: %v", err)
		}
		return err
	}
	return p.step()
}

func (p *process) Query(ctx context.Context, sql string, args []any, each func(store.Row) error) error {
	return p.around(func() error { return p.Driver.Query(ctx, sql, args, each) })
}

func (p *process) Run(ctx context.Context, sets ...*store.Set) error {
	return p.around(func() error { return p.Driver.Run(ctx, sets...) })
}

func (p *process) InTx(ctx context.Context, fn func(store.Conn) error) error {
	return p.around(func() error { return p.Driver.InTx(ctx, fn) })
}

func (p *process) Lanes() int { return 4 }

func (p *process) Commit(ctx context.Context, changes []*store.Change, report func(store.Times)) error {
	err := p.around(func() error {
		for _, c := range changes {
			if p.fault(50) {
				c.Result = store.Busy
			}
			p.plant(ctx, c)
		}
		return p.Driver.Commit(ctx, store.Undecided(changes), report)
	})
	for _, c := range changes {
		if err != nil {
			c.Result = store.Unknown
		}
		if c.Raced {
			p.saw("a raced commit")
		}
		p.saw(fmt.Sprint("result ", c.Result))
	}
	return err
}

// plant makes a commit behave as a broken store would.
func (p *process) plant(ctx context.Context, c *store.Change) {
	if p.bug != noVersionCheck && p.bug != forgottenParking {
		return
	}
	rows := make([]store.Entity, 1)
	if p.Driver.Run(ctx, store.ReadEntities([]store.Ref{c.Ref}, rows)) != nil || c.Result != store.Unknown {
		return
	}
	if now := rows[0]; p.bug == noVersionCheck && now.Version != c.BaseVersion {
		c.Entity.Version += now.Version - c.BaseVersion
		for i := range c.History {
			c.History[i].Version += now.Version - c.BaseVersion
		}
		c.BaseVersion, c.BaseRevision, c.Entity.Revision = now.Version, now.Revision, now.Revision+1
		c.Park, c.Rejections = nil, nil
	} else if p.bug == forgottenParking && c.Lenient && now.Version == c.BaseVersion {
		c.BaseRevision, c.Entity.Revision = now.Revision, now.Revision+1
	}
}

func (p *process) handle(ctx context.Context, e consumer.Event, meant event, w *consumer.Write) error {
	p.requireFresh(meant)
	p.requireSameKey(meant, e.IdempotencyKey())
	w.Exec("INSERT INTO effects (key, what) VALUES (?, ?)", e.Key, fmt.Sprint(meant.N, " ", e.Type))
	if err := p.misbehave(ctx, w); err != nil {
		return err
	}
	switch meant.Fate {
	case "reject":
		return consumer.Reject(errInjected)
	case "miss":
		w.ExecOne("DELETE FROM effects WHERE false")
	case "poison":
		return errInjected
	}
	return nil
}

func (p *process) compensate(ctx context.Context, e consumer.Event, _ consumer.Rejection, w *consumer.Write) error {
	return consumer.JSON(func(ctx context.Context, _ consumer.Event, meant event, w *consumer.Write) error {
		p.requireFresh(meant)
		w.Exec("INSERT INTO effects (key, what) VALUES (?, ?)", e.Key, fmt.Sprint(meant.N, " compensated"))
		return p.misbehave(ctx, w)
	})(ctx, e, w)
}

func (p *process) misbehave(ctx context.Context, w *consumer.Write) error {
	time.Sleep(p.lag())
	if !p.fault(6) {
		return nil
	}
	switch p.roll(6) {
	case 0:
		panic(errInjected)
	case 1:
		<-ctx.Done()
		return ctx.Err()
	case 2:
		time.Sleep(handlerTimeout + time.Second) // and pays its context no heed
	case 3:
		time.Sleep(handlerTimeout * 3 / 4)
	case 4:
		w.Exec("INSERT INTO effects (key, what) VALUES (NULL, NULL)")
	default:
		return errInjected
	}
	return nil
}
