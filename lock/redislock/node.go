package redislock

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/inorder/inorder/lock"
)

const (
	// lanes is how many batches are usually in flight, so that Redis works on
	// one while the callers of another wake up.
	lanes = 3
	// worthwhile is a batch in which the cost of the round trip is minor.
	worthwhile = 16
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
	direct  script // the same, with brief timeouts
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu      sync.Mutex
	arrived sync.Cond
	// alone gives each call its own script. In a Cluster a script cannot span
	// slots, and a shared pipeline would let one hung shard stall the others.
	alone    bool
	queue    []*call
	gate     *gate // of the calls in the queue
	flying   int   // batches in flight
	prompt   bool  // the last batch came back soon
	senders  int
	idle     int
	started  time.Time // of the last batch
	answered time.Time // of the last batch that succeeded
	closed   bool

	briefCtx   context.Context
	briefSince time.Time
}

func newNode(client redis.UniversalClient, ttl time.Duration, channel string) *node {
	server, oneServer := client.(*redis.Client)
	settings := []any{fmt.Sprint(ttl.Milliseconds()), fmt.Sprint(placeTerm(ttl).Milliseconds(), " ", channel)}
	n := &node{script: script{client, settings}, alone: !oneServer, answered: time.Now()}
	if oneServer {
		n.direct = script{server.WithTimeout(brief), settings}
	}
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
	case after != nil && !after.finished.Load():
		after.followers = append(after.followers, c)
	case len(n.queue) >= maxBacklog && time.Since(n.answered) > silence:
		n.finish(c, errBacklog)
	default:
		n.enqueue(c)
	}
}

// enqueue finds c a sender. The caller holds n.mu, as for the next two.
func (n *node) enqueue(c *call) {
	if n.alone {
		n.flying++
		n.running.Go(func() { n.send(n.ctx, n.script, []*call{c}) })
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
	c.finished.Store(true)
	for _, follower := range c.followers {
		n.enqueue(follower)
	}
	c.followers = nil
	if c.done != nil {
		c.done <- c
	}
}

// serve is a sender. It ends with the node, or when there are enough others.
func (n *node) serve() {
	var batch []*call
	n.mu.Lock()
	defer n.mu.Unlock()
	for n.awaitCalls() {
		var g *gate
		batch, g = n.take(batch[:0])
		n.mu.Unlock()
		n.send(n.ctx, n.script, batch)
		g.open()
		clear(batch)
		n.mu.Lock()
	}
	n.senders--
}

// awaitCalls returns true once the queue has calls, or false if the sender is
// not needed. The caller holds n.mu, as for take.
func (n *node) awaitCalls() bool {
	for {
		if n.flying > 0 && len(n.queue) > 0 && len(n.queue) < worthwhile {
			// Redis is busy anyway; let the callers that are ready join in.
			n.mu.Unlock()
			runtime.Gosched()
			n.mu.Lock()
		}
		if len(n.queue) > 0 {
			return true
		}
		if n.closed || n.senders > lanes && n.idle > 0 {
			return false
		}
		n.idle++
		n.arrived.Wait()
		n.idle--
	}
}

// take moves the next calls to batch.
func (n *node) take(batch []*call) ([]*call, *gate) {
	if len(n.queue) > maxBatch {
		batch, n.queue = append(batch, n.queue[:maxBatch]...), n.queue[maxBatch:]
		n.arrived.Signal()
	} else {
		batch, n.queue = n.queue, batch
	}
	g := n.gate
	n.gate, n.started = nil, time.Now()
	n.flying++
	return batch, g
}

func (n *node) send(ctx context.Context, s script, batch []*call) {
	start := time.Now()
	err := s.run(ctx, batch)
	took := time.Since(start)
	n.mu.Lock()
	defer n.mu.Unlock()
	n.flying--
	n.prompt = err == nil && took < nearby
	if len(batch) > 1 && err != nil && redis.HasErrorPrefix(err, "CROSSSLOT") {
		n.alone = true // a sharded service behind a single address
		for _, c := range batch {
			n.enqueue(c)
		}
		return
	}
	if err == nil {
		n.answered = start.Add(took)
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
