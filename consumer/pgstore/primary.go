package pgstore

import (
	"context"
	"errors"
	"net"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

const (
	// hostLimit is how long a search for the primary waits for each host.
	hostLimit = 4 * time.Second
	// searchEvery spaces the searches out.
	searchEvery = time.Second
	// substituteIdle is how long a substitute pool is kept without use.
	substituteIdle = 30 * time.Second
)

// server is one run of a database server.
type server struct {
	startedAt string
	writable  bool
}

func identify(ctx context.Context, conn *pgx.Conn) (s server, err error) {
	err = conn.QueryRow(ctx, "SELECT extract(epoch FROM pg_postmaster_start_time())::text, current_setting('transaction_read_only') = 'off'",
		pgx.QueryExecModeExec).Scan(&s.startedAt, &s.writable)
	return s, err
}

// leadsTo returns the server behind a pool, or none if it does not answer in time.
func leadsTo(ctx context.Context, pool pool, limit time.Duration) (s server) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	// The work that waits reports its own error.
	if conn, release, err := pool.take(ctx); err == nil {
		defer release()
		s, _ = identify(ctx, conn)
	}
	return s
}

func hosts(cfg *pgx.ConnConfig) int {
	all := map[pgconn.FallbackConfig]bool{{Host: cfg.Host, Port: cfg.Port}: true}
	for _, other := range cfg.Fallbacks {
		all[pgconn.FallbackConfig{Host: other.Host, Port: other.Port}] = true
	}
	return len(all)
}

// searchLimit is the time for finding the primary if all other hosts hang.
func searchLimit(cfg *pgxpool.Config) time.Duration {
	return time.Duration(hosts(cfg.ConnConfig)) * hostLimit
}

// substitute is a pool like the service's that passes over hosts which hang or
// are read-only. After pin it dials only the address that it dialled last, so that
// it neither waits for those hosts again nor goes back to a former primary.
func (c *connections) substitute(ctx context.Context) (pool pgxPool, pin func(), err error) {
	cfg := c.service.Config()
	cfg.MinConns, cfg.MinIdleConns = 0, 0
	conn := cfg.ConnConfig
	if conn.ConnectTimeout == 0 || conn.ConnectTimeout > hostLimit {
		conn.ConnectTimeout = hostLimit
	}
	if conn.ValidateConnect == nil {
		conn.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsReadWrite
	}
	var last, pinned atomic.Pointer[string]
	dial := conn.DialFunc
	conn.DialFunc = func(ctx context.Context, network, addr string) (net.Conn, error) {
		if only := pinned.Load(); only != nil && *only != addr {
			return nil, errors.New("passed over, as it was not the primary")
		}
		last.Store(&addr)
		return dial(ctx, network, addr)
	}
	pool.Pool, err = pgxpool.NewWithConfig(ctx, cfg)
	return pool, func() { pinned.Store(last.Load()) }, err
}

// findPrimary asks over a new connection which server is the primary, and sees to
// it that the store's connections lead there. misled says that one did not.
// The result is not writable if there is none to be found just now.
func (c *connections) findPrimary(ctx context.Context, misled bool) server {
	if !c.searching.TryLock() {
		return c.foundPrimary()
	}
	defer c.searching.Unlock()
	if time.Since(c.searchedAt) < searchEvery {
		return c.foundPrimary()
	}
	c.primary.Store(nil)
	defer func() { c.searchedAt = time.Now() }()
	fresh, pin, err := c.substitute(ctx)
	if err != nil {
		return server{}
	}
	// A name may stand for several addresses, so there is time for one more.
	primary := leadsTo(ctx, fresh, searchLimit(fresh.Config())+hostLimit)
	_, replaceable := c.service.(pgxPool)
	if !primary.writable && !replaceable && misled {
		c.service.Reset() // the search may have failed only for want of a hook
	}
	if primary.writable && !c.redirect(ctx, primary, misled) && replaceable && ctx.Err() == nil {
		pin()
		c.moveTo(fresh)
	} else {
		fresh.Close()
	}
	c.primary.Store(&primary)
	return primary
}

func (c *connections) foundPrimary() server {
	if primary := c.primary.Load(); primary != nil {
		return *primary
	}
	return server{}
}

// redirect reports whether the current pool leads to the primary, if need be
// after dropping its connections.
func (c *connections) redirect(ctx context.Context, primary server, misled bool) bool {
	pool := c.current.Load().pool
	if misled || *c.seen.Load() != primary {
		pool.Reset()
	} else if !pool.dialing() {
		return true // it is only busy
	}
	if leadsTo(ctx, pool, patience) != primary {
		return false
	}
	c.seen.Store(&primary)
	c.moveTo(pool) // for those who await a connection that hangs
	return true
}

// moveTo has all who await a connection ask this pool for it.
func (c *connections) moveTo(pool pool) {
	next := newRoute(pool)
	c.retire(c.current.Swap(next), pool)
	if pool != c.service {
		c.expire(next, -1)
	}
}

func (c *connections) retire(former *route, inUse pool) {
	if former.leave(); former.pool != c.service && former.pool != inUse {
		go former.pool.(pgxPool).Close() // it waits for connections that may hang
	}
}

// expire goes back to the service's pool once a substitute has been left unused,
// as a Store is never closed.
func (c *connections) expire(r *route, uses int64) {
	switch now := r.uses.Load(); {
	case r.left.Err() != nil:
	case now != uses || r.users.Load() > 0:
		time.AfterFunc(substituteIdle, func() { c.expire(r, now) })
	case c.current.CompareAndSwap(r, newRoute(c.service)):
		c.retire(r, c.service)
	}
}
