// Package outbox publishes what a store's Append and a handler's Emit wrote.
//
// Every committed message is published at least once, keyed, and never before
// the earlier ones of its topic and key. A crash, a timeout or a takeover can
// publish a message again, even after later ones; a consumer drops that copy by
// its number. On PostgreSQL a message waits until the standbys have it, so that
// a failover cannot give its number to another; see [Config.StandbyWait].
//
// Any number of relays may run on one store. Each topic is leased to one of them
// at a time. They hold no transaction or session state, so they work behind
// PgBouncer.
//
// A topic or partition that is missing or unavailable holds up no other. A record
// that the broker refuses, as when it is over the topic's max.message.bytes, holds
// up only its own key: that key is stuck, and is tried again for ever. Both are
// logged, and show in [Relay.Backlog].
package outbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/delay"
	"github.com/inorder/inorder/internal/outgoing"
	"github.com/inorder/inorder/internal/store"
)

const (
	memoryBytes  = 16 * batchBytes
	storeTimeout = 15 * time.Second
	// After a failure the pause doubles from minPause to maxPause.
	minPause, maxPause = 100 * time.Millisecond, 5 * time.Second
)

// Config describes a relay. Store and Publisher are required.
type Config struct {
	Store consumer.Store
	// Publisher is called concurrently for different topics and, if it is a
	// [stream.Partitioner], for different partitions.
	Publisher stream.Publisher
	// Logger defaults to slog.Default().
	Logger *slog.Logger
	// Poll is how often a relay looks for new messages, with one read, and so the
	// most that it adds to their delay; twice that with a standby. The default
	// is 25 ms.
	Poll time.Duration
	// Lease is how long other relays leave a topic to one that has died or frozen.
	// They leave it twelve times as long to one that is waiting for the broker.
	// The default is five seconds.
	Lease time.Duration
	// StandbyWait is how long a message may wait for a PostgreSQL standby that is
	// behind or disconnected. The relay then logs an error and goes on without
	// that standby until it has caught up; promoting it meanwhile can give numbers
	// out twice. The default is 30 seconds. If it is negative, nothing waits.
	StandbyWait time.Duration
}

// Relay moves messages from a store's outbox to a broker. It holds at most
// sixteen batches, each of 4 MiB and one record.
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
	cfg.Logger, cfg.StandbyWait = cmp.Or(cfg.Logger, slog.Default()), cmp.Or(cfg.StandbyWait, 30*time.Second)
	cfg.Poll, cfg.Lease = cmp.Or(cfg.Poll, 25*time.Millisecond), cmp.Or(cfg.Lease, 5*time.Second)
	return &Relay{cfg: cfg, store: bounded{store.DriverOf(cfg.Store)}}, nil
}

// Run relays until ctx ends, then hands its topics over and returns nil. It logs
// and rides out every failure of the store or the broker. No goroutine outlives
// it.
func (r *Relay) Run(ctx context.Context) error {
	s := &session{Relay: r, owner: rand.Int64(), memory: semaphore.NewWeighted(memoryBytes)}
	p := &poller{session: s, topics: map[string]*topic{}, standbys: standbyQueue{limit: r.cfg.StandbyWait, log: r.cfg.Logger}}
	for pause := time.Duration(0); ctx.Err() == nil; delay.For(ctx, cmp.Or(pause, r.cfg.Poll)) {
		if err := p.poll(ctx); err != nil {
			s.warn(ctx, "the relay cannot read the outbox; trying again", "error", err)
			p.seen, pause = nil, longer(pause)
		} else {
			pause = 0
		}
	}
	p.running.Wait()
	parting, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	s.release(parting, "")
	return nil
}

// session is what the goroutines of one Run share.
type session struct {
	*Relay
	owner int64
	// memory counts the bytes of records that are being read or published.
	memory *semaphore.Weighted
}

// poller finds new commits, and passes them to their topics once the standbys
// have them.
type poller struct {
	*session
	seen     *outgoing.Snapshot // nil until everything has been found
	standbys standbyQueue
	topics   map[string]*topic
	running  sync.WaitGroup
}

func (p *poller) poll(ctx context.Context) error {
	reading, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	found, err := p.find(reading)
	if err != nil {
		return err
	}
	p.seen = &found.Snapshot
	ready := []outgoing.Commits{found}
	if p.store.Dialect() == store.Postgres && p.cfg.StandbyWait > 0 {
		if ready, err = p.standbys.exchange(reading, p.store, found); err != nil {
			return err
		}
	}
	for _, commits := range ready {
		for name, ids := range commits.Topics {
			if p.topics[name] == nil {
				t := newTopic(p.session, name)
				p.topics[name] = t
				p.running.Go(func() { t.run(ctx) })
			}
			p.topics[name].tell(news{commits.Snapshot, ids})
		}
	}
	return nil
}

func (p *poller) find(ctx context.Context) (outgoing.Commits, error) {
	if p.seen != nil {
		return outgoing.CommitsSince(ctx, p.store, *p.seen)
	}
	found, err := outgoing.AllCommits(ctx, p.store)
	if err != nil {
		return found, err
	}
	for name := range p.topics { // even an empty one needs this server's snapshot
		found.Topics[name] = outgoing.Span{Last: found.Topics[name].Last}
	}
	return found, nil
}

// warn logs a failure, unless stopping caused it.
func (s *session) warn(ctx context.Context, message string, args ...any) {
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
