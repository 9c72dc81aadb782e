package pgstore

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/internal/delay"
)

// patience is how long work may take before the store makes sure that it is
// still talking to the primary.
const patience = 2 * time.Second

var errPrimaryMoved = errors.New("the database's primary is now another server")

// connections lends out connections to the primary, and follows it when it moves.
//
// They come from the service's pool for as long as that leads to the primary. It
// may not: pgx waits two minutes for a host that hangs before it tries the next,
// is content with a standby, and cannot be told otherwise once a pool is made. The
// store then uses a substitute, with the same settings and hooks. A *sql.DB gets
// none, since its hooks cannot be seen.
type connections struct {
	service  pool
	current  atomic.Pointer[route]
	watchdog watchdog
	// seen is the server that the latest new connection led to.
	seen atomic.Pointer[server]

	// primary is what the latest search found, and nil during one.
	primary    atomic.Pointer[server]
	searching  sync.Mutex
	searchedAt time.Time // guarded by searching
}

// route is a pool that connections are taken from.
type route struct {
	pool pool
	// left ends when the store gives the route up.
	left  context.Context
	leave func()
	// users counts those who have or await a connection, and uses all who had.
	users, uses atomic.Int64
}

func newRoute(pool pool) *route {
	r := &route{pool: pool}
	r.left, r.leave = context.WithCancel(context.Background())
	return r
}

func newConnections(pool pool) *connections {
	c := &connections{service: pool}
	c.current.Store(newRoute(pool))
	c.seen.Store(&server{})
	return c
}

// use runs fn with a connection. Its context ends if the primary turns out to be
// elsewhere, since a server that hangs sends no error.
func (c *connections) use(ctx context.Context, fn func(context.Context, *pgx.Conn) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	var on atomic.Pointer[server]
	defer c.watchdog.watch(func() { c.watch(ctx, &on, cancel) })()

	conn, at, release, err := c.acquire(ctx)
	if err != nil {
		if c.current.Load().pool != c.service { // a substitute knows only one address
			c.findPrimary(ctx, true)
		}
		return err
	}
	on.Store(at)
	err = func() error {
		defer release()
		return fn(ctx, conn)
	}()
	switch {
	case err == nil:
	case errors.Is(context.Cause(ctx), errPrimaryMoved):
		return errPrimaryMoved
	case sqlState(err) == codeReadOnly, sqlState(err) != "" && !at.writable:
		c.findPrimary(ctx, true)
	}
	return err
}

func (c *connections) watch(ctx context.Context, on *atomic.Pointer[server], cancel func(error)) {
	for again := true; again; again = delay.For(ctx, patience/2) {
		at := on.Load()
		if primary := c.findPrimary(ctx, false); primary.writable && at != nil && at.startedAt != primary.startedAt {
			cancel(errPrimaryMoved)
		}
	}
}

// acquire starts over whenever the route is given up.
func (c *connections) acquire(ctx context.Context) (*pgx.Conn, *server, func(), error) {
	for {
		r := c.current.Load()
		r.users.Add(1)
		r.uses.Add(1)
		waiting, cancel := context.WithCancel(ctx)
		stop := context.AfterFunc(r.left, cancel)
		conn, at, release, err := c.take(waiting, r.pool)
		stop()
		if cancel(); err == nil {
			return conn, at, func() { release(); r.users.Add(-1) }, nil
		}
		if r.users.Add(-1); r.left.Err() == nil || ctx.Err() != nil {
			return nil, nil, nil, err
		}
	}
}

// take returns a connection, and the server that it was made to.
func (c *connections) take(ctx context.Context, pool pool) (*pgx.Conn, *server, func(), error) {
	const key = "inorder.server"
	conn, release, err := pool.take(ctx)
	if err != nil {
		return nil, nil, nil, err
	}
	data := conn.PgConn().CustomData()
	if at, ok := data[key].(*server); ok {
		return conn, at, release, nil
	}
	at, err := identify(ctx, conn)
	if err != nil {
		release()
		return nil, nil, nil, err
	}
	data[key] = &at
	c.seen.Store(&at)
	return conn, &at, release, nil
}
