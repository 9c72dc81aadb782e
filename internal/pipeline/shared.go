package pipeline

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/inorder/inorder/internal/entity"
	"github.com/inorder/inorder/internal/store"
)

// shared is the part of a run that any of its goroutines may use.
type shared struct {
	Config
	rt  Runtime
	log *logger
	// owner tells this run's leases from others'.
	owner   int64
	byTopic map[string][]*Machine
	// work ends only when Run is about to return.
	work       context.Context
	endWork    context.CancelFunc
	goroutines *group
	mail       mailbox

	// budget is the room for delivered records, two thirds of MaxMemory.
	budget budget
	// throttled says that most handlers fail. Deliveries then pass throttle slowly.
	throttled atomic.Bool
	throttle  gate
	// claimed counts the entities in memory whose timers were claimed.
	claimed atomic.Int32

	// placing is held while eras and tracks change. refused says that an era may be over.
	placing gate
	refused chan struct{}

	session atomic.Pointer[session]
	// tenure is that of the latest assignment. The others are as in entity.Process.
	tenure, revoked, lost atomic.Int64
}

func newShared(ctx context.Context, cfg Config) *shared {
	rt := runtimeOf(ctx)
	s := &shared{
		Config: cfg, rt: rt, log: newLogger(cfg.Logger), owner: rt.Random() | 1, byTopic: map[string][]*Machine{},
		goroutines: newGroup(rt), throttle: newGate(), placing: newGate(), refused: make(chan struct{}, 1),
	}
	s.work, s.endWork = context.WithCancel(context.WithoutCancel(ctx))
	s.mail.signal = make(chan struct{}, 1)
	s.budget.size = cfg.MaxMemory * 2 / 3
	for _, m := range cfg.Machines {
		m.alone = cfg.Source.Group() == ""
		for _, topic := range m.Topics {
			s.byTopic[topic] = append(s.byTopic[topic], m)
		}
	}
	return s
}

func (s *shared) entities(m *Machine) store.Entities {
	return store.Entities{Driver: s.Store, Machine: m.Machine}
}

func (s *shared) micros() entity.Micros { return s.Now().UnixMicro() }

// post has the loop run job. It never blocks.
func (s *shared) post(job func()) { s.mail.put(job) }

// persist calls try until it succeeds or ctx ends.
func (s *shared) persist(ctx context.Context, what string, try func() error) error {
	for failures := 1; ; failures++ {
		err := try()
		if err == nil {
			return nil
		}
		if ctx.Err() == nil {
			s.log.warn(what+" failed; trying again", "error", err)
		}
		if !sleep(ctx, s.rt, entity.Backoff(failures, tick, maxPause)) {
			return ctx.Err()
		}
	}
}

// withStore is persist for a use of the store.
func (s *shared) withStore(ctx context.Context, what string, try func(context.Context) error) error {
	return s.persist(ctx, what, func() error {
		ctx, cancel := context.WithTimeout(ctx, storeTimeout)
		defer cancel()
		return try(ctx)
	})
}

// invoke runs the service's code within HandlerTimeout, and survives its panic.
func (s *shared) invoke(code func(context.Context) error) (took time.Duration, err error) {
	began := time.Now()
	ctx := newDeadline(s.work, began.Add(s.HandlerTimeout))
	defer func() {
		ctx.end()
		if took = time.Since(began); took >= s.HandlerTimeout {
			// Whatever it returned may only be the timeout's doing.
			err = fmt.Errorf("it took longer than HandlerTimeout (%v): %w", s.HandlerTimeout, context.DeadlineExceeded)
		}
	}()
	defer store.Recover(&err)
	return 0, code(ctx)
}
