package redislock

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/inorder/inorder/lock"
)

const (
	// lanes is how many batches are usually in flight: one for Redis to work
	// on while the callers of the other wake up.
	lanes = 2
	// maxBatch keeps one script short for Redis's other clients.
	maxBatch = 256
	// A node that has started no batch for stallAfter gets another sender, up
	// to maxSenders, in case only some connections hang.
	stallAfter = 50 * time.Millisecond
	maxSenders = 8
	// maxBacklog bounds the calls that pile up for a silent Redis.
	maxBacklog = 1 << 16
)

var errBacklog = errors.New("too many calls are waiting for Redis")

// node sends calls to one Redis from goroutines of its own, because go-redis
// does not give up a read when a context is cancelled. Calls that arrive while
// the senders are busy share the next script; nothing waits for a batch to fill.
type node struct {
	script  script
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu      sync.Mutex
	arrived sync.Cond
	// alone gives each call its own script. In a Cluster a script cannot span
	// slots, and a shared pipeline would let one hung shard stall the others.
	alone    bool
	queue    []*call
	senders  int
	idle     int
	started  time.Time // of the last batch
	answered time.Time // of the last batch that succeeded
	closed   bool
}

func newNode(client redis.UniversalClient, ttl time.Duration, channel string) *node {
	_, oneServer := client.(*redis.Client)
	settings := []any{ttl.Milliseconds(), placeTerm(ttl).Milliseconds(), channel}
	n := &node{script: script{client, settings}, alone: !oneServer, answered: time.Now()}
	n.arrived.L = &n.mu
	n.ctx, n.cancel = context.WithCancel(context.Background())
	return n
}

// submit sends c without blocking. If after is not nil, c goes only once that
// call has finished, so that a release cannot overtake its acquire.
func (n *node) submit(c, after *call) {
	n.mu.Lock()
	defer n.mu.Unlock()
	switch {
	case n.closed:
		n.finish(c, lock.ErrClosed)
	case after != nil && !after.finished:
		after.followers = append(after.followers, c)
	case len(n.queue) >= maxBacklog && time.Since(n.answered) > silence:
		n.finish(c, errBacklog)
	default:
		n.enqueue(c)
	}
}

func (n *node) hasFinished(c *call) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return c.finished
}

// enqueue finds c a sender. The caller holds n.mu, as for the next two.
func (n *node) enqueue(c *call) {
	if n.alone {
		n.running.Go(func() { n.send([]*call{c}) })
		return
	}
	n.queue = append(n.queue, c)
	first := len(n.queue) == 1
	switch {
	case n.idle > 0:
		if first {
			n.arrived.Signal()
		}
	case n.senders < lanes, n.senders < maxSenders && time.Since(n.started) > stallAfter:
		n.senders++
		n.started = time.Now()
		n.running.Go(n.serve)
	}
}

func (n *node) finish(c *call, err error) {
	if err != nil {
		c.err = err
	}
	c.finished = true
	for _, follower := range c.followers {
		n.enqueue(follower)
	}
	c.followers = nil
	if c.done != nil {
		c.done <- c
	}
}

// take waits for calls and moves them to batch. It returns none when the sender
// is no longer needed.
func (n *node) take(batch []*call) []*call {
	for len(n.queue) == 0 && !n.closed && (n.senders <= lanes || n.idle == 0) {
		n.idle++
		n.arrived.Wait()
		n.idle--
	}
	if len(n.queue) > maxBatch {
		batch, n.queue = append(batch, n.queue[:maxBatch]...), n.queue[maxBatch:]
		n.arrived.Signal()
	} else {
		batch, n.queue = n.queue, batch
	}
	n.started = time.Now()
	if len(batch) == 0 {
		n.senders--
	}
	return batch
}

func (n *node) serve() {
	var batch []*call
	for {
		n.mu.Lock()
		batch = n.take(batch[:0])
		n.mu.Unlock()
		if len(batch) == 0 {
			return
		}
		n.send(batch)
		clear(batch)
	}
}

func (n *node) send(batch []*call) {
	err := n.script.run(n.ctx, batch)
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(batch) > 1 && err != nil && redis.HasErrorPrefix(err, "CROSSSLOT") {
		n.alone = true // a sharded service behind a single address
		for _, c := range batch {
			n.enqueue(c)
		}
		return
	}
	if err == nil {
		n.answered = time.Now()
	} else if n.closed {
		n.cancel() // the rest would fail too, only slowly
	}
	for _, c := range batch {
		n.finish(c, err)
	}
}

// closeNodes lets the calls already submitted finish, for a while. A sender
// that is still stuck in a read ends with the client's timeout or its Close.
func closeNodes(nodes ...*node) {
	var drained sync.WaitGroup
	for _, n := range nodes {
		n.mu.Lock()
		n.closed = true
		n.arrived.Broadcast()
		n.mu.Unlock()
		drained.Go(n.running.Wait)
		defer n.cancel()
	}
	waitAtMost(&drained, releaseTimeout)
}

func waitAtMost(group *sync.WaitGroup, limit time.Duration) {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	go func() {
		group.Wait()
		cancel()
	}()
	<-ctx.Done()
}
