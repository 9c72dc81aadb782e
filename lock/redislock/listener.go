package redislock

import (
	"context"
	"crypto/rand"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

// handover is what a waiter hears: that one of its attempts was granted the
// lock or, without a token, that it should ask again.
type handover struct {
	attempt int64
	token   int64
}

// waiter is a mailbox for one handover, guarded by the listener's mutex. Its
// channel is made only if the lock turns out to be taken.
type waiter struct {
	early *handover
	heard chan handover
}

func (w *waiter) tell(h handover) {
	if w.heard == nil {
		w.early = &h
		return
	}
	select {
	case w.heard <- h:
	default: // the waiter has reason to ask again already
	}
}

// listener receives the handovers of one Locker over one subscription, opened
// when the first caller has to wait.
type listener struct {
	client  redis.UniversalClient
	channel string
	running sync.WaitGroup

	mu      sync.Mutex
	waiters map[string]*waiter // by owner
	stop    context.CancelFunc // nil until subscribed
}

func newListener(client redis.UniversalClient) *listener {
	return &listener{client: client, channel: "inorder:wake:" + rand.Text()[:16], waiters: map[string]*waiter{}}
}

func (l *listener) add(owner string, w *waiter) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.waiters[owner] = w
}

func (l *listener) remove(owner string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.waiters, owner)
}

// await returns what w hears by the deadline, if anything.
func (l *listener) await(ctx context.Context, deadline time.Time, w *waiter) handover {
	l.prepare(w)
	h, _ := receive(ctx, deadline, w.heard)
	return h
}

func (l *listener) prepare(w *waiter) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.stop == nil {
		ctx, stop := context.WithCancel(context.Background())
		l.stop = stop
		l.running.Go(func() { l.listen(ctx) })
	}
	if w.heard == nil {
		w.heard = make(chan handover, 1)
		if w.early != nil {
			w.tell(*w.early)
		}
	}
}

func (l *listener) listen(ctx context.Context) {
	subscription := l.client.Subscribe(ctx, l.channel)
	context.AfterFunc(ctx, func() { _ = subscription.Close() })
	for event := range subscription.ChannelWithSubscriptions() {
		l.dispatch(event)
	}
}

func (l *listener) dispatch(event any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch event := event.(type) {
	case *redis.Subscription: // what was published before it is lost
		for _, w := range l.waiters {
			w.tell(handover{})
		}
	case *redis.Message:
		if owner, h, ok := parseHandover(event.Payload); ok && l.waiters[owner] != nil {
			l.waiters[owner].tell(h)
		}
	}
}

// parseHandover reads "owner attempt token".
func parseHandover(payload string) (owner string, h handover, ok bool) {
	owner, numbers, _ := strings.Cut(payload, " ")
	attempt, token, _ := strings.Cut(numbers, " ")
	var badAttempt, badToken error
	h.attempt, badAttempt = strconv.ParseInt(attempt, 10, 64)
	h.token, badToken = strconv.ParseInt(token, 10, 64)
	return owner, h, badAttempt == nil && badToken == nil
}

func (l *listener) close() {
	l.mu.Lock()
	stop := l.stop
	l.mu.Unlock()
	if stop != nil {
		stop()
		waitAtMost(&l.running, releaseTimeout)
	}
}
