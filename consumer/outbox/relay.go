// Package outbox publishes what a store's Append and a handler's Emit wrote.
//
// Every committed message is published at least once, keyed, and never before
// the earlier ones of its topic and key. A crash, a timeout or a takeover can
// publish a message again, even after later ones; a consumer drops that copy by
// its number.
//
// Any number of relays may run on one store. Each topic is leased to one of them
// at a time. They hold no transaction or session state, so they work behind
// PgBouncer.
//
// A topic that is missing or unavailable holds up no other. A record that the
// broker refuses, as when it is over the topic's max.message.bytes, holds up
// only its own key: that key is stuck, and is tried again for ever. Both are
// logged, and show in [Relay.Backlog]. Meanwhile the key's later rows in
// inorder_outbox may have a topic that begins with "~"; leave them there.
package outbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/store"
)

const (
	// maxTopics is how many topics have a batch in flight at once. Those whose
	// last batch failed get half of that.
	maxTopics    = 8
	storeTimeout = 15 * time.Second
	// After a failure the pause doubles from minPause to maxPause.
	minPause, maxPause = 100 * time.Millisecond, 5 * time.Second
)

// Config describes a relay. Store and Publisher are required.
type Config struct {
	Store consumer.Store
	// Publisher is called concurrently for different topics.
	Publisher stream.Publisher
	// Logger defaults to slog.Default().
	Logger *slog.Logger
	// Poll is how often an idle relay looks for messages, with one read, and so
	// the most that it adds to their delay. The default is 25 ms.
	Poll time.Duration
	// Lease is how long other relays leave a topic to one that has died, frozen
	// or is waiting for the broker. The default is five seconds.
	Lease time.Duration
}

// Relay moves messages from a store's outbox to a broker. It holds at most eight
// batches, each of 4 MiB and one record.
type Relay struct {
	cfg   Config
	store store.Driver
}

// NewRelay checks cfg and returns a relay. It does no I/O.
func NewRelay(cfg Config) (*Relay, error) {
	if cfg.Store == nil || cfg.Publisher == nil {
		return nil, errors.New("outbox: a Store and a Publisher are required")
	}
	if cfg.Poll < 0 || cfg.Lease < 0 {
		return nil, fmt.Errorf("outbox: Poll (%v) and Lease (%v) must not be negative", cfg.Poll, cfg.Lease)
	}
	cfg.Logger = cmp.Or(cfg.Logger, slog.Default())
	cfg.Poll, cfg.Lease = cmp.Or(cfg.Poll, 25*time.Millisecond), cmp.Or(cfg.Lease, 5*time.Second)
	return &Relay{cfg: cfg, store: bounded{store.DriverOf(cfg.Store)}}, nil
}

// Run relays until ctx ends, then hands its topics over and returns nil. It logs
// and rides out every failure of the store or the broker. No goroutine outlives
// it.
func (r *Relay) Run(ctx context.Context) error {
	s := &shift{Relay: r, owner: rand.Int64(), topics: map[string]*topic{}, done: make(chan *topic, maxTopics)}
	for ctx.Err() == nil {
		s.wait(ctx, s.look(ctx))
	}
	s.workers.Wait()
	parting, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	s.release(parting, "")
	return nil
}

// shift is one Run. Its goroutine owns every topic that is not busy.
type shift struct {
	*Relay
	owner   int64
	topics  map[string]*topic
	busy    []*topic
	done    chan *topic
	workers sync.WaitGroup
	pause   time.Duration // since the store last answered
}

// look starts a batch for the topics that have messages, and returns how long to
// wait before looking again.
func (s *shift) look(ctx context.Context) time.Duration {
	names, err := s.pendingTopics(ctx)
	if err != nil {
		s.warn(ctx, "the relay cannot read the outbox; trying again", "error", err)
		s.pause = longer(s.pause)
		return s.pause
	}
	s.pause = 0
	for _, t := range s.due(names, time.Now()) {
		if s.hasRoom(t) {
			t.failing = t.pause > 0
			s.busy = append(s.busy, t)
			s.workers.Go(func() {
				t.serve(ctx)
				s.done <- t
			})
		}
	}
	return s.cfg.Poll
}

// due returns those of the named topics whose turn it is, longest waiting first.
func (s *shift) due(names []string, now time.Time) (due []*topic) {
	maps.DeleteFunc(s.topics, func(_ string, t *topic) bool {
		return !slices.Contains(s.busy, t) && now.Sub(t.next) > time.Minute
	})
	for _, name := range names {
		t := s.topics[name]
		if t == nil {
			t = &topic{shift: s, name: name, next: now}
			s.topics[name] = t
		}
		if !slices.Contains(s.busy, t) && !t.next.After(now) {
			due = append(due, t)
		}
	}
	slices.SortFunc(due, func(a, b *topic) int { return a.next.Compare(b.next) })
	return due
}

func (s *shift) hasRoom(t *topic) bool {
	failing := 0
	for _, other := range s.busy {
		if other.failing {
			failing++
		}
	}
	return len(s.busy) < maxTopics && (t.pause == 0 || failing < maxTopics/2)
}

// wait returns after d, or as soon as a batch is done.
func (s *shift) wait(ctx context.Context, d time.Duration) {
	select {
	case t := <-s.done:
		s.busy = slices.DeleteFunc(s.busy, func(other *topic) bool { return other == t })
	case <-time.After(d):
	case <-ctx.Done():
	}
}

// warn logs a failure, unless stopping caused it.
func (s *shift) warn(ctx context.Context, message string, args ...any) {
	if ctx.Err() == nil {
		s.cfg.Logger.Warn(message, args...)
	}
}

func longer(pause time.Duration) time.Duration { return min(max(2*pause, minPause), maxPause) }

// bounded is a store whose sets give up when it does not answer at all.
type bounded struct{ store.Driver }

func (b bounded) Run(ctx context.Context, sets ...*store.Set) error {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	return b.Driver.Run(ctx, sets...)
}
