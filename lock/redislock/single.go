package redislock

import (
	"context"
	"errors"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/inorder/inorder/lock"
)

// placeTerm is how long a place in the queue outlives the waiter's last sign
// of life, and so the longest that dead waiters delay the others.
func placeTerm(ttl time.Duration) time.Duration {
	return min(ttl, 2*time.Second).Truncate(time.Millisecond)
}

// single is the backend on one Redis.
type single struct {
	node     *node
	listener *listener
	prefix   string
	ttl      time.Duration
}

func newSingle(client redis.UniversalClient, cfg lock.Config) *single {
	l := newListener(client)
	return &single{node: newNode(client, cfg.TTL, l.channel), listener: l, prefix: keyPrefix(cfg), ttl: cfg.TTL}
}

func (s *single) Close() {
	s.listener.close()
	closeNodes(s.node)
}

func (s *single) Acquire(ctx context.Context, req lock.Request) (lock.Grant, error) {
	h := &singleHandle{single: s, key: s.prefix + req.Key, owner: req.Owner}
	if req.Wait && s.listener.busy() {
		// A handover can arrive ahead of the reply, so listen before asking.
		h.waiter = s.listener.add(h.owner)
	}
	grant, err := h.acquire(ctx, req)
	if h.waiter != nil {
		s.listener.remove(h.owner)
	}
	if err != nil && !errors.Is(err, lock.ErrHeld) {
		h.withdraw()
	}
	return grant, err
}

// singleHandle is one request to one Redis, from its first attempt to its
// release.
type singleHandle struct {
	*single
	key    string
	owner  string
	waiter waiter // nil while not listening
	asked  *call  // the last attempt to acquire
}

// acquire asks until the lock is granted. Each attempt also keeps the place in
// the queue alive, and is the fallback for a handover that was not heard.
func (h *singleHandle) acquire(ctx context.Context, req lock.Request) (lock.Grant, error) {
	var p progress
	for attempt := int64(0); ; attempt++ {
		since := time.Now()
		result, err := h.node.quickTrip(ctx, since, req.Deadline, h.ask(req, attempt))
		pause := retryDelay
		switch {
		case err != nil:
			p.failed(err)
		case result <= 0:
			p.foundTaken()
			holderLeft := time.Duration(1-result) * time.Millisecond
			pause = min(holderLeft, placeTerm(h.ttl)/3)
		case fresh(since, h.ttl):
			return p.grant(h, result, since, h.ttl), nil
		default:
			p.failed(errTooSlow)
		}
		if p.hopeless(req) {
			return p.refusal(req)
		}
		token := h.pause(ctx, within(pause, req.Deadline), attempt, p.contended)
		if term := placeTerm(h.ttl); token > 0 && fresh(since, term) {
			return p.grant(h, token, since, term), nil
		}
		if over(ctx, req.Deadline) {
			return p.refusal(req)
		}
	}
}

func (h *singleHandle) ask(req lock.Request, attempt int64) *call {
	h.asked = &call{op: opTry, key: h.key, owner: h.owner}
	if req.Wait && attempt > 0 {
		h.asked.op, h.asked.number = opKeep, attempt
	} else if req.Wait {
		h.asked.op = opWait
	}
	return h.asked
}

// pause waits until the deadline, and returns a token if the lock is handed
// over to this attempt. A handover to an earlier attempt may have lapsed since.
func (h *singleHandle) pause(ctx context.Context, deadline time.Time, attempt int64, queued bool) (token int64) {
	if !queued {
		sleepUntil(ctx, deadline)
		return 0
	}
	if h.waiter == nil {
		h.waiter = h.listener.add(h.owner)
		return 0 // ask again at once, in case the handover has been and gone
	}
	if heard, _ := receive(ctx, deadline, h.waiter); heard.attempt == attempt {
		return heard.token
	}
	return 0
}

// withdraw gives up the place in the queue, or a grant that was not heard.
func (h *singleHandle) withdraw() {
	c := &call{op: opRelease, key: h.key, owner: h.owner}
	_, _ = h.node.roundTrip(context.Background(), time.Now().Add(withdrawTimeout), c, h.asked) // else it expires
}

func (h *singleHandle) Renew(ctx context.Context) error {
	held, err := h.node.roundTrip(ctx, time.Now().Add(h.ttl), &call{op: opRenew, key: h.key, owner: h.owner}, nil)
	switch {
	case err != nil:
		return unavailable(err)
	case held == 0:
		return errNotOwner
	}
	return nil
}

func (h *singleHandle) Release() error {
	now := time.Now()
	ctx, deadline := context.Background(), now.Add(min(h.ttl, releaseTimeout))
	unsure := false // whether an earlier attempt freed the lock
	for attempt := 1; ; attempt++ {
		held, err := h.node.quickTrip(ctx, now, deadline, &call{op: opRelease, key: h.key, owner: h.owner})
		switch {
		case err == nil && held == 0 && !unsure:
			return errNotOwner
		case err == nil: // freed now, or by an attempt whose reply was lost
			return nil
		case attempt == maxFailures || over(ctx, deadline) || errors.Is(err, lock.ErrClosed):
			return unavailable(err)
		}
		unsure = unsure || !turnedAway(err)
		sleepUntil(ctx, within(retryDelay, deadline))
		now = time.Now()
	}
}
