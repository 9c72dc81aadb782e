package pgstore

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// pool is where connections come from: pgx's pool or database/sql's.
type pool interface {
	take(ctx context.Context) (conn *pgx.Conn, release func(), err error)
	// dialing reports whether take may be waiting for a server, and not for other users.
	dialing() bool
	// Config returns a copy of its settings, as far as they are known.
	Config() *pgxpool.Config
	// Reset sees to it that none of its present connections is taken again.
	Reset()
}

type pgxPool struct{ *pgxpool.Pool }

func (p pgxPool) take(ctx context.Context) (*pgx.Conn, func(), error) {
	conn, err := p.Acquire(ctx)
	if err != nil {
		return nil, nil, err
	}
	return conn.Conn(), conn.Release, nil
}

func (p pgxPool) dialing() bool { return p.Stat().ConstructingConns() > 0 }
