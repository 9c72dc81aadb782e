// Package wire carries single requests to Kafka brokers.
//
// It takes kafka-go's messages, SASL mechanisms and codecs, but not its
// Transport, which answers metadata from a cache, cannot abandon a read and
// leaves goroutines behind. Metadata and Fetch are encoded here, because
// kafka-go's versions have no topic ids and drop a batch's last offset.
//
// Nothing here retries, and nothing runs between calls.
package wire

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"slices"
	"sync"
	"time"

	"github.com/segmentio/kafka-go/protocol"
)

const (
	// maxIdleTime is below the idle limits of brokers and load balancers.
	maxIdleTime = time.Minute
	// spareBrokers is how many discovered brokers are tried beside the seeds.
	spareBrokers = 3
	// rotateTimeout is how long Rotate waits for a broker that may be down.
	rotateTimeout = 2 * time.Second
)

// Client is a pool of connections to a cluster, safe for concurrent use.
type Client struct {
	dialer *Dialer
	order  maphash.Seed // of brokers

	mu        sync.Mutex
	idle      map[string][]*conn // nil once closed
	preferred string             // the broker that last answered for the cluster
	known     []string           // a few of the brokers in the latest metadata
	rotations int                // which of them Rotate tried last
}

// NewClient returns a client that connects on demand.
func (d *Dialer) NewClient() *Client {
	return &Client{dialer: d, order: maphash.MakeSeed(), idle: map[string][]*conn{}}
}

// Close closes idle connections. Later calls work, but keep no connection.
func (c *Client) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for addr := range c.idle {
		c.closeIdle(addr)
	}
	c.idle = nil
}

func (c *Client) closeIdle(addr string) {
	for _, cn := range c.idle[addr] {
		cn.close()
	}
	delete(c.idle, addr)
}

func (c *Client) take(addr string) *conn {
	c.mu.Lock()
	defer c.mu.Unlock()
	idle := slices.DeleteFunc(c.idle[addr], func(cn *conn) bool {
		spent := time.Since(cn.lastUsed) > maxIdleTime || !cn.retireAt.IsZero() && time.Now().After(cn.retireAt)
		if spent {
			cn.close()
		}
		return spent
	})
	if len(idle) == 0 {
		delete(c.idle, addr)
		return nil
	}
	c.idle[addr] = idle[:len(idle)-1]
	return idle[len(idle)-1]
}

func (c *Client) release(addr string, cn *conn, failed bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if failed || c.idle == nil {
		cn.close()
		c.closeIdle(addr) // whatever broke this one probably broke them
		return
	}
	cn.lastUsed = time.Now()
	c.idle[addr] = append(c.idle[addr], cn)
}

// use lends f a connection to a broker.
func (c *Client) use(ctx context.Context, addr string, f func(*conn) error) (err error) {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	cn := c.take(addr)
	if cn == nil {
		cn, err = c.dialer.dial(ctx, addr)
	}
	if err == nil {
		err = cn.until(ctx, f)
		c.release(addr, cn, err != nil)
	}
	if err != nil {
		return fmt.Errorf("broker %s: %w", addr, err)
	}
	return nil
}

// Call sends a request to a broker, which may hold it for as long as wait, and
// returns the response of type R. Error codes within that are the caller's.
func Call[R protocol.Message](ctx context.Context, c *Client, addr string, req protocol.Message, wait time.Duration) (res R, err error) {
	err = c.use(ctx, addr, func(cn *conn) error {
		res, err = call[R](cn, req, wait)
		return err
	})
	return res, err
}

// useAny lends f a connection to whichever broker can be reached.
func (c *Client) useAny(ctx context.Context, f func(*conn) error) error {
	c.mu.Lock()
	addr, candidates := c.preferred, slices.Concat(c.dialer.seeds, c.known)
	c.mu.Unlock()
	var err error
	if addr == "" {
		if addr, err = c.Reach(ctx, candidates); err != nil {
			return err
		}
	}
	if err = c.use(ctx, addr, f); err != nil {
		addr = ""
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.preferred = addr
	return err
}

// Rotate makes the next broker in turn answer for the cluster, if it is up.
func (c *Client) Rotate(ctx context.Context) {
	c.mu.Lock()
	c.rotations++
	known, rotations := c.known, c.rotations
	c.mu.Unlock()
	if len(known) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, rotateTimeout)
	defer cancel()
	if addr := known[rotations%len(known)]; c.use(ctx, addr, (*conn).learnVersions) == nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.preferred = addr
	}
}

// Reach connects to the brokers at once, and returns the first that answers.
func (c *Client) Reach(ctx context.Context, addrs []string) (string, error) {
	if len(addrs) == 0 {
		return "", errors.New("the cluster lists no broker")
	}
	addrs = slices.Compact(slices.Sorted(slices.Values(addrs)))
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	errs := make([]error, len(addrs))
	var wg sync.WaitGroup
	for i, addr := range addrs {
		wg.Go(func() {
			if errs[i] = c.use(ctx, addr, func(*conn) error { return nil }); errs[i] == nil {
				cancel()
			}
		})
	}
	wg.Wait()
	if i := slices.Index(errs, nil); i >= 0 {
		return addrs[i], nil
	}
	return "", errors.Join(errs...)
}
