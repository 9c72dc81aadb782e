package redislock

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// pingAfter is the quiet after which a subscription is tested.
	pingAfter        = 5 * time.Second
	resubscribeDelay = 250 * time.Millisecond
)

// handover is what a waiter hears: that one of its attempts was granted the
// lock or, without a token, that it should ask again.
type handover struct {
	attempt int64
	token   int64
}

// waiter is a mailbox for one handover.
type waiter chan handover

func (w waiter) tell(h handover) {
	select {
	case w <- h:
	default: // the waiter has reason to ask again already
	}
}

// listener receives the handovers of one Locker over one subscription, opened
// when the first caller has to wait.
type listener struct {
	client  redis.UniversalClient
	channel string
	running sync.WaitGroup
	heard   atomic.Bool // a handover has arrived since the last pause

	mu      sync.Mutex
	waiters map[string]waiter  // by owner
	stop    context.CancelFunc // nil until subscribed
}

func newListener(client redis.UniversalClient) *listener {
	return &listener{client: client, channel: "inorder:wake:" + rand.Text()[:16], waiters: map[string]waiter{}}
}

// busy reports whether callers have had to wait lately. If not, they save the
// cost of listening until they do.
func (l *listener) busy() bool { return l.heard.Load() }

func (l *listener) add(owner string) waiter {
	w := make(waiter, 1)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.waiters[owner] = w
	if l.stop == nil {
		ctx, stop := context.WithCancel(context.Background())
		l.stop = stop
		l.running.Go(func() { l.listen(ctx) })
	}
	return w
}

func (l *listener) remove(owner string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.waiters, owner)
}

func (l *listener) listen(ctx context.Context) {
	for ctx.Err() == nil {
		l.subscribe(ctx)
		sleepUntil(ctx, time.Now().Add(resubscribeDelay))
	}
}

// subscribe dispatches messages until the connection fails. It reads them
// itself, since go-redis's channel puts another goroutine in every handover.
func (l *listener) subscribe(ctx context.Context) {
	subscription := l.client.Subscribe(ctx, l.channel)
	defer subscription.Close()
	defer context.AfterFunc(ctx, func() { _ = subscription.Close() })()
	for pinged := false; ; {
		event, err := subscription.ReceiveTimeout(ctx, pingAfter)
		_, message := event.(*redis.Message)
		l.heard.Store(message)
		if err == nil {
			l.dispatch(event)
		} else if pinged || !errors.Is(err, os.ErrDeadlineExceeded) || subscription.Ping(ctx) != nil {
			return
		}
		pinged = err != nil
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
