package main

import (
	"context"
	"net"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
)

// openPool returns a pool with all of its connections open.
func openPool(ctx context.Context, url string, size int, latency time.Duration) (*pgxpool.Pool, error) {
	cfg, err := pgxpool.ParseConfig(url)
	if err != nil {
		return nil, err
	}
	cfg.MaxConns = int32(size)
	if dial := cfg.ConnConfig.DialFunc; latency > 0 {
		cfg.ConnConfig.DialFunc = func(ctx context.Context, network, addr string) (net.Conn, error) {
			conn, err := dial(ctx, network, addr)
			if err != nil {
				return nil, err
			}
			return &distantConn{Conn: conn, latency: latency}, nil
		}
	}
	pool, err := pgxpool.NewWithConfig(ctx, cfg)
	if err != nil {
		return nil, err
	}
	for range size {
		conn, err := pool.Acquire(ctx)
		if err != nil {
			return nil, err
		}
		defer conn.Release()
	}
	return pool, nil
}

// distantConn delays each request that follows a reply. A proxy would also take
// processor time for every message, most of it from those who send many.
type distantConn struct {
	net.Conn
	latency time.Duration
	replied atomic.Bool
}

func (c *distantConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.replied.Store(true)
	return n, err
}

func (c *distantConn) Write(p []byte) (int, error) {
	if c.replied.Swap(false) {
		time.Sleep(c.latency)
	}
	return c.Conn.Write(p)
}
