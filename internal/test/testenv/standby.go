package testenv

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"
)

// PostgresPair is a primary with an asynchronous standby, behind one address.
// A failover that loses commits goes:
//
//	pair.Replication.Stall() // what is committed from here on is lost
//	pair.Failover()
//	pair.AddStandby()        // for the next one
//
// The steps of Failover can also be taken singly, through Primary, Standby,
// Front and Promote.
type PostgresPair struct {
	// Front is the address that clients use. It leads to the primary.
	Front *Proxy
	// URL leads through Front to the database "postgres", as a superuser.
	URL string
	// Replication carries the log to the standby. With Stall the standby lags
	// and the primary still lists it; with Refuse it is disconnected.
	Replication *Proxy

	mu               sync.Mutex
	primary, standby *Postgres
}

// StartPostgresPair starts both servers. Settings are name=value.
func StartPostgresPair(settings ...string) (*PostgresPair, error) {
	// The standby has no slot, so the primary has to keep the log for it.
	defaults := []string{"wal_keep_size=512MB", "wal_retrieve_retry_interval=100ms"}
	primary, err := StartPostgres(append(defaults, settings...)...)
	if err != nil {
		return nil, err
	}
	pair := &PostgresPair{primary: primary}
	if pair.Front, err = StartProxy(primary.Addr); err == nil {
		pair.URL = superuserURL(pair.Front.Addr)
		pair.Replication, err = StartProxy(primary.Addr)
	}
	if err == nil {
		err = pair.AddStandby()
	}
	if err != nil {
		return nil, errors.Join(err, pair.Close())
	}
	return pair, nil
}

// NewPostgresPair is [StartPostgresPair] for a test.
func NewPostgresPair(tb testing.TB, settings ...string) *PostgresPair {
	tb.Helper()
	pair, err := StartPostgresPair(settings...)
	return Own(tb, pair, err)
}

// Primary returns the server that is the primary now.
func (p *PostgresPair) Primary() *Postgres {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.primary
}

// Standby returns the standby. It is nil between Promote and AddStandby.
func (p *PostgresPair) Standby() *Postgres {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.standby
}

// AddStandby copies the primary, and waits until the copy follows it.
func (p *PostgresPair) AddStandby() error {
	if p.Standby() != nil {
		return errors.New("the pair already has a standby")
	}
	standby, err := startPostgres(p.Primary().settings, func(standby *Process, bin string) error {
		return standby.Run(filepath.Join(bin, "pg_basebackup"), "--dbname", superuserURL(p.Replication.Addr),
			"--checkpoint=fast", "--write-recovery-conf", "-D", "data", "--no-sync")
	})
	if err != nil {
		return err
	}
	p.mu.Lock()
	p.standby = standby
	p.mu.Unlock()
	return p.AwaitStandby()
}

// AwaitStandby waits until the standby is connected, and has replayed all that
// was committed before the call.
func (p *PostgresPair) AwaitStandby() error {
	standby := p.Standby()
	if standby == nil {
		return errNoStandby
	}
	var position string
	err := queryRow(context.Background(), p.Primary().URL, "SELECT pg_current_wal_flush_lsn()::text", &position)
	if err != nil {
		return err
	}
	return standby.await(fmt.Sprintf(`SELECT pg_last_wal_replay_lsn() >= '%s'
		AND EXISTS (SELECT FROM pg_stat_wal_receiver WHERE status = 'streaming')`, position))
}

var errNoStandby = errors.New("the pair has no standby")

// Promote makes the standby the primary, with the log that has reached it, and
// returns the former primary, which is now the caller's to close. That server
// and Front are left as they are.
func (p *PostgresPair) Promote() (former *Postgres, err error) {
	standby := p.Standby()
	if standby == nil {
		return nil, errNoStandby
	}
	p.Replication.Refuse() // drops what a stall held back
	if err := execSQL(context.Background(), standby.URL, "SELECT pg_promote(false)"); err != nil {
		return nil, err
	}
	if err := standby.await("SELECT NOT pg_is_in_recovery()"); err != nil {
		return nil, err
	}
	p.Replication.PointAt(standby.Addr)
	p.Replication.Resume()
	p.mu.Lock()
	defer p.mu.Unlock()
	former, p.primary, p.standby = p.primary, standby, nil
	return former, nil
}

// Failover kills the primary, promotes the standby and points Front at it.
func (p *PostgresPair) Failover() error {
	if p.Standby() == nil {
		return errNoStandby
	}
	if err := p.Primary().Kill(); err != nil {
		return err
	}
	former, err := p.Promote()
	if err != nil {
		return err
	}
	p.Front.PointAt(p.Primary().Addr)
	return former.Close()
}

// Close ends the servers and the proxies.
func (p *PostgresPair) Close() error {
	var errs []error
	for _, proxy := range []*Proxy{p.Front, p.Replication} {
		if proxy != nil {
			errs = append(errs, proxy.Close())
		}
	}
	if standby := p.Standby(); standby != nil {
		errs = append(errs, standby.Close())
	}
	return errors.Join(append(errs, p.Primary().Close())...)
}

// Log returns the end of the primary's output.
func (p *PostgresPair) Log() string { return p.Primary().Log() }

// await waits until a query returns true.
func (pg *Postgres) await(query string) error {
	return awaitReady(func(ctx context.Context) error {
		var holds bool
		if err := queryRow(ctx, pg.URL, query, &holds); err != nil || holds {
			return err
		}
		return errors.New("false: " + query)
	}, pg.Exited())
}

func queryRow(ctx context.Context, database, query string, into any) error {
	conn, err := pgx.Connect(ctx, database)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	return conn.QueryRow(ctx, query).Scan(into)
}
