package consumer

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/decode"
	"github.com/inorder/inorder/internal/store"
)

// Store is where entities live: a store of package pgstore, mysqlstore or sqlitestore.
type Store = store.Store

// Registry turns framed keys and values into JSON: a *registry.Client. An error
// keeps the record as malformed, unless it wraps [ErrTryLater].
type Registry = decode.Registry

// ErrBound is returned by Run when the store remembers a machine with another
// group, sequence mode or key mapping, or with handlers where this process has
// none, or the reverse. The message says how to change that on purpose.
var ErrBound = store.ErrBound

// Config describes a consumer. Machines, Source and Store are required.
type Config struct {
	Machines []config.Machine
	Source   stream.Source
	Store    Store
	// Registry serves the machines with format registry. Without one they can read
	// framed JSON, and Avro and Protobuf are malformed.
	Registry Registry

	// Logger defaults to slog.Default().
	Logger *slog.Logger
	// Observer, if set, receives timings. Counts are in [Consumer.Stats].
	Observer Observer

	// Concurrency is how many handlers may run at once, each for a different
	// entity. Further events wait. The default is 1024.
	Concurrency int
	// HandlerTimeout ends the context of a handler or hook, and counts as its
	// failure. The default is 30 seconds.
	HandlerTimeout time.Duration
	// RetryMin is the wait after an event's first failure. It doubles with each
	// further one, up to RetryMax. The defaults are 100 ms and one minute.
	RetryMin, RetryMax time.Duration
	// StopTimeout is how long running handlers may take to finish once Run's
	// context has ended. The default is 10 seconds.
	StopTimeout time.Duration
	// MaxMemory bounds the bytes of events in flight; at the bound, reading
	// waits. The default is 48 MiB, which keeps a process within 256 MiB.
	MaxMemory int64

	// Now is the clock of retries, gap timeouts and stored times. The default is
	// time.Now.
	Now func() time.Time
	// NoTimers leaves retries, gap timeouts and repairs to other consumers.
	NoTimers bool
}

func (c Config) withDefaults() (Config, error) {
	switch {
	case c.Source == nil || c.Store == nil || len(c.Machines) == 0:
		return c, errors.New("a Source, a Store and at least one machine are required")
	case c.Concurrency < 0 || min(c.HandlerTimeout, c.RetryMin, c.RetryMax, c.StopTimeout) < 0:
		return c, errors.New("limits and timeouts must not be negative")
	case c.MaxMemory != 0 && c.MaxMemory < 64<<10:
		return c, fmt.Errorf("MaxMemory (%d) must be at least 64 KiB", c.MaxMemory)
	}
	c.Logger = cmp.Or(c.Logger, slog.Default())
	c.Concurrency = cmp.Or(c.Concurrency, 1024)
	c.HandlerTimeout = cmp.Or(c.HandlerTimeout, 30*time.Second)
	c.RetryMax = cmp.Or(c.RetryMax, max(c.RetryMin, time.Minute))
	c.RetryMin = cmp.Or(c.RetryMin, min(c.RetryMax, 100*time.Millisecond))
	c.StopTimeout = cmp.Or(c.StopTimeout, 10*time.Second)
	c.MaxMemory = cmp.Or(c.MaxMemory, 48<<20)
	if c.Now == nil {
		c.Now = time.Now
	}
	if c.Observer == nil {
		c.Observer = noObserver{}
	}
	if c.RetryMin > c.RetryMax {
		return c, fmt.Errorf("RetryMin (%v) must not be longer than RetryMax (%v)", c.RetryMin, c.RetryMax)
	}
	return c, config.Validate(c.Machines)
}

// Consumer feeds machines from a source. Register handlers and hooks, then call
// [Consumer.Run].
type Consumer struct {
	cfg      Config
	machines []*machine
	flow     atomic.Pointer[Flow]

	mu       sync.Mutex
	running  bool
	mistakes []error
	wrappers []func(Handler) Handler
}

// New checks cfg and returns a consumer. It does no I/O.
func New(cfg Config) (*Consumer, error) {
	cfg, err := cfg.withDefaults()
	if err != nil {
		return nil, fmt.Errorf("consumer: %w", err)
	}
	c := &Consumer{cfg: cfg}
	c.flow.Store(&Flow{})
	for _, declared := range cfg.Machines {
		m, err := newMachine(declared)
		if err != nil {
			return nil, fmt.Errorf("consumer: machine %q: %w", declared.Name, err)
		}
		c.machines = append(c.machines, m)
	}
	return c, nil
}
