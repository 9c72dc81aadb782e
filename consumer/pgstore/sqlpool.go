package pgstore

import (
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/inorder/inorder/internal/sqltx"
)

// database/sql closes all but two idle connections unless it is told otherwise, and
// a consumer would spend its time on making new ones. So a connection that is
// released is kept as a spare, until it has lain for spareFor or was borrowed borrowFor ago.
const (
	spareFor  = 50 * time.Millisecond
	borrowFor = time.Second
)

// Keys in the data of a pgx connection.
const (
	borrowedKey = "inorder.borrowed" // its *borrowed
	metKey      = "inorder.met"      // the resets of each pool, when it first met the connection
)

var errOtherDriver = errors.New(`open it with sql.Open("pgx", url) after importing github.com/jackc/pgx/v5/stdlib`)

// sqlPool takes pgx's connections out of a *sql.DB.
type sqlPool struct {
	db  *sql.DB
	cfg *pgxpool.Config
	// latest has the settings of the newest connection, whose password may still be good.
	latest atomic.Pointer[pgx.ConnConfig]
	resets atomic.Int64
	// keepsIdle is false for a DB in front of another pool, which has no use for spares.
	keepsIdle bool

	mu       sync.Mutex
	spares   []*borrowed // the latest last
	sweeping bool
}

// stdlibConn is a connection of pgx's driver for database/sql.
type stdlibConn interface {
	sqltx.Conn
	Conn() *pgx.Conn
}

// borrowed is a connection that is out of its DB. Nothing else touches it until
// holder is closed.
type borrowed struct {
	holder          *sql.Conn
	driver          stdlibConn
	resets          int64 // of the pool, when it first met this connection
	since, released time.Time
}

func newSQLPool(ctx context.Context, db *sql.DB) (*sqlPool, error) {
	if db == nil {
		return nil, errors.New("the *sql.DB is nil")
	}
	p := &sqlPool{db: db}
	b, err := p.borrow(ctx)
	if err != nil {
		return nil, err
	}
	p.giveBack(b)
	stats := db.Stats()
	p.keepsIdle = stats.Idle > 0 || stats.MaxIdleClosed == 0
	conn := p.latest.Load()
	if hosts(conn) > 1 && (conn.ValidateConnect == nil || conn.ConnectTimeout == 0) {
		return nil, errors.New("the *sql.DB has several hosts, and would stay with one that hangs or is a standby: " +
			"add target_session_attrs=read-write&connect_timeout=5 to its URL")
	}
	if p.cfg, err = pgxpool.ParseConfig(conn.ConnString()); err != nil {
		return nil, err
	}
	if stats.MaxOpenConnections > 0 {
		p.cfg.MaxConns = int32(min(stats.MaxOpenConnections, 1<<16))
	}
	return p, nil
}

func (p *sqlPool) Config() *pgxpool.Config {
	cfg := p.cfg.Copy()
	cfg.ConnConfig = p.latest.Load().Copy()
	return cfg
}

func (p *sqlPool) Reset() { p.resets.Add(1) }

// dialing need not tell, since take gets over a server that hangs.
func (p *sqlPool) dialing() bool { return false }

func (p *sqlPool) take(ctx context.Context) (*pgx.Conn, func(), error) {
	for {
		b, err := p.spareOrBorrow(ctx)
		if err != nil {
			return nil, nil, err
		}
		conn := b.driver.Conn()
		if b.resets == p.resets.Load() {
			return conn, func() { p.release(b) }, nil
		}
		_ = conn.Close(ctx) // it is closed all the same
		p.giveBack(b)
	}
}

func (p *sqlPool) spareOrBorrow(ctx context.Context) (b *borrowed, err error) {
	p.mu.Lock()
	if last := len(p.spares) - 1; last >= 0 {
		b, p.spares = p.spares[last], p.spares[:last]
	}
	p.mu.Unlock()
	// The driver pings a connection that was idle, and a server that hangs sends no
	// error. So each try gets the time that a new connection may need, and no more.
	for late := true; b == nil && late; {
		conn := p.latest.Load()
		try, cancel := context.WithTimeout(ctx, patience+max(hostLimit, time.Duration(hosts(conn))*conn.ConnectTimeout))
		b, err = p.borrow(try)
		late = try.Err() != nil && ctx.Err() == nil
		cancel()
	}
	return b, err
}

func (p *sqlPool) borrow(ctx context.Context) (*borrowed, error) {
	holder, err := p.db.Conn(ctx)
	if err != nil {
		return nil, fmt.Errorf("cannot reach the database: %w", err)
	}
	b := &borrowed{holder: holder, resets: p.resets.Load(), since: time.Now()}
	err = holder.Raw(func(raw any) error {
		if b.driver, _ = raw.(stdlibConn); b.driver == nil {
			return fmt.Errorf("the *sql.DB is on the driver %T, not on pgx's own: %w", p.db.Driver(), errOtherDriver)
		}
		return nil
	})
	if err != nil {
		return nil, errors.Join(err, holder.Close())
	}
	if err := p.meet(ctx, b); err != nil {
		p.giveBack(b)
		return nil, err
	}
	return b, nil
}

// meet notes b on its connection, where the store and later borrowers find it.
func (p *sqlPool) meet(ctx context.Context, b *borrowed) error {
	conn := b.driver.Conn()
	data := conn.PgConn().CustomData()
	data[borrowedKey] = b
	if data[metKey] == nil {
		data[metKey] = map[*sqlPool]int64{}
	}
	met := data[metKey].(map[*sqlPool]int64)
	if resets, ok := met[p]; ok {
		b.resets = resets
		return nil
	}
	met[p] = b.resets
	p.latest.Store(conn.Config())
	return conn.Ping(ctx)
}

func (p *sqlPool) release(b *borrowed) {
	stats := p.db.Stats()
	wanted := stats.MaxOpenConnections > 0 && stats.InUse >= stats.MaxOpenConnections
	if b.released = time.Now(); wanted || !p.keepsIdle || !b.sound() || b.released.Sub(b.since) > borrowFor {
		p.giveBack(b)
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.spares = append(p.spares, b); !p.sweeping {
		p.sweeping = true
		time.AfterFunc(spareFor, p.sweep)
	}
}

func (p *sqlPool) sweep() {
	p.mu.Lock()
	n := 0
	for n < len(p.spares) && time.Since(p.spares[n].released) >= spareFor {
		n++
	}
	unused := slices.Clone(p.spares[:n])
	p.spares = slices.Delete(p.spares, 0, n)
	if p.sweeping = len(p.spares) > 0; p.sweeping {
		time.AfterFunc(spareFor, p.sweep)
	}
	p.mu.Unlock()
	for _, b := range unused {
		p.giveBack(b)
	}
}

func (p *sqlPool) giveBack(b *borrowed) {
	delete(b.driver.Conn().PgConn().CustomData(), borrowedKey)
	if !b.sound() {
		_ = b.holder.Raw(func(any) error { return sqldriver.ErrBadConn }) // which has the DB close it
	}
	_ = b.holder.Close() // it fails if that has happened
}

func (b *borrowed) sound() bool {
	conn := b.driver.Conn().PgConn()
	return !conn.IsClosed() && !conn.IsBusy() && conn.TxStatus() == 'I'
}
