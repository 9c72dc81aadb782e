package pipeline

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/decode"
	"github.com/inorder/inorder/internal/entity"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/lock"
)

// Config is consumer.Config with its defaults filled in.
type Config struct {
	Machines []*Machine
	Source   stream.Source
	Store    store.Driver
	Logger   *slog.Logger
	Observer Observer
	// Report receives the state of the pipeline as it changes.
	Report func(Flow)

	Concurrency                                     int
	HandlerTimeout, RetryMin, RetryMax, StopTimeout time.Duration
	MaxMemory                                       int64
	Now                                             func() time.Time
	NoTimers                                        bool
}

// Machine is a machine with its topics and the service's code.
type Machine struct {
	*entity.Machine
	Topics []string
	// Binding lacks the group, which is the source's.
	Binding  store.Binding
	Counters *Counters

	// Decode returns what it could find also with an error.
	Decode func(context.Context, *stream.Record) (decode.Event, error)
	// Call runs a handler or the rejection hook, and returns what it left.
	Call func(ctx context.Context, key string, t *entity.Task, replay bool) ([]store.Op, entity.Output, error)
	// Backfill runs the gap hook, and LookUp the one for unseen entities.
	Backfill func(ctx context.Context, key, source string, gap entity.Span) ([]stream.Record, error)
	LookUp   func(ctx context.Context, keys []string) ([]entity.Standing, error)
	// Clear runs the hook for a rebuild, and Erase the one for a key that is forgotten. Either may be nil.
	Clear func(ctx context.Context) ([]store.Op, error)
	Erase func(ctx context.Context, key string) ([]store.Op, error)

	// era is the latest that the run knows of, and loopEra the one in which the loop decides.
	era     atomic.Pointer[era]
	loopEra *era
	// alone says that its source has no group, so that no offsets are kept.
	alone bool
}

// RowLock is the resource under which entity row locks are measured.
const RowLock = "inorder_entity"

// Observer is consumer.Observer.
type Observer interface {
	lock.Observer
	Handled(machine string, d time.Duration)
	Committed(entities int, d time.Duration)
}

// Flow is consumer.Flow.
type Flow struct {
	Running    bool
	Lag        map[string]int64
	MachineLag map[string]map[string]int64
	Rebuilding map[string]string
	Active     int
	CaughtUp   bool
	Throttled  bool
	Progress   time.Time
	Alive      time.Time
	StoreErr   error
}
