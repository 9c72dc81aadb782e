// Package rowlock is the narrow row lock: Postgres rows locked in key order,
// inside one transaction, bounded and measured.
//
// It needs no lease and no fencing, because the lock and the write it protects
// end together. Do slow work first, and lock only for the final local write.
package rowlock

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/lock"
)

// ErrMissing reports a key with no row. There is nothing to lock for it, so
// carrying on would give no mutual exclusion.
var ErrMissing = errors.New("rowlock: a key has no row")

// Config names the rows to lock.
type Config struct {
	Table pgx.Identifier
	// Column holds the keys. Every row that has a key is locked.
	Column string
	// Wait bounds the wait for the rows. The default is one second.
	Wait time.Duration
	// Hold bounds the time they stay locked. The default is five seconds.
	Hold time.Duration
	// Observer, if set, receives measurements, with the table as the resource.
	Observer lock.Observer
}

// DB is a pgx pool or connection.
type DB interface {
	BeginTx(ctx context.Context, opts pgx.TxOptions) (pgx.Tx, error)
}

// Locker locks rows of one table by keys of type K.
type Locker[K comparable] struct {
	db       DB
	cfg      Config
	resource string
	begin    string
	sql      string
}

// New checks cfg and returns a Locker.
func New[K comparable](db DB, cfg Config) (*Locker[K], error) {
	if db == nil || len(cfg.Table) == 0 || cfg.Column == "" {
		return nil, errors.New("rowlock: a database, a Table and a Column are required")
	}
	if cfg.Wait < 0 || cfg.Hold < 0 {
		return nil, fmt.Errorf("rowlock: Wait (%v) and Hold (%v) must not be negative", cfg.Wait, cfg.Hold)
	}
	cfg.Wait, cfg.Hold = cmp.Or(cfg.Wait, time.Second), cmp.Or(cfg.Hold, 5*time.Second)
	sql := fmt.Sprintf("SELECT %[2]s AS key FROM %[1]s WHERE %[2]s = ANY($1) ORDER BY %[2]s FOR NO KEY UPDATE",
		cfg.Table.Sanitize(), pgx.Identifier{cfg.Column}.Sanitize())
	// The limits cannot be in the batch that locks: pgx prepares all of a batch
	// before it runs any, and preparing waits for a lock on the table.
	begin := "BEGIN ISOLATION LEVEL READ COMMITTED; " + Limits{Wait: cfg.Wait, Statement: cfg.Wait, Idle: cfg.Hold}.SQL()
	return &Locker[K]{db: db, cfg: cfg, resource: cfg.Table[len(cfg.Table)-1], begin: begin, sql: sql}, nil
}

// Do locks the rows of keys, runs fn and commits, unless fn fails. It returns
// lock.ErrTimeout if the rows stay locked by others for Wait. The context that
// fn gets ends after Hold.
func (l *Locker[K]) Do(ctx context.Context, keys []K, fn func(ctx context.Context, tx pgx.Tx) error) error {
	if len(keys) == 0 {
		return errors.New("rowlock: no key given")
	}
	tx, err := l.db.BeginTx(ctx, pgx.TxOptions{BeginQuery: l.begin})
	if err != nil {
		return fmt.Errorf("rowlock: %w", err)
	}
	defer func() { _ = tx.Rollback(ctx) }() // closes the connection if it cannot roll back
	if err := l.acquire(ctx, tx, keys); err != nil {
		return err
	}
	granted := time.Now()
	held, cancel := context.WithTimeout(ctx, l.cfg.Hold)
	defer cancel()
	if err = fn(held, tx); err == nil {
		err = tx.Commit(held)
	}
	if o := l.cfg.Observer; o != nil {
		o.Held(l.resource, time.Since(granted))
		if err != nil && held.Err() != nil && ctx.Err() == nil {
			o.TimedOut(l.resource, lock.CauseLease)
		}
	}
	return err
}

// acquire first tries without waiting, which is how contention is told apart.
func (l *Locker[K]) acquire(ctx context.Context, tx pgx.Tx, keys []K) error {
	asked := time.Now()
	n, err := l.lockRows(ctx, tx, keys, " NOWAIT")
	contended := 0
	if Contended(err) {
		contended = 1
	}
	// If it was preparing that gave up, it has waited already.
	if contended > 0 && !errors.As(err, new(pgx.ErrPreprocessingBatch)) {
		if _, err = tx.Exec(ctx, "ROLLBACK TO rowlock"); err == nil {
			n, err = l.lockRows(ctx, tx, keys, "")
		}
	}
	if o := l.cfg.Observer; o != nil {
		o.Requested(l.resource, 1, contended)
		if err == nil {
			o.Waited(l.resource, time.Since(asked))
		} else if Contended(err) {
			o.TimedOut(l.resource, lock.CauseWait)
		}
	}
	distinct := make(map[K]bool, len(keys))
	for _, key := range keys {
		distinct[key] = true
	}
	switch {
	case Contended(err):
		return fmt.Errorf("rowlock: %s: %w", l.resource, lock.ErrTimeout)
	case err != nil:
		return fmt.Errorf("rowlock: %w", err)
	case n < int64(len(distinct)):
		return fmt.Errorf("%w in %s", ErrMissing, l.resource)
	}
	return nil
}

// lockRows returns how many of the keys have a row.
func (l *Locker[K]) lockRows(ctx context.Context, tx pgx.Tx, keys []K, mode string) (n int64, err error) {
	var b pgx.Batch
	b.Queue("SAVEPOINT rowlock")
	b.Queue("SELECT count(DISTINCT key) FROM ("+l.sql+mode+") AS locked", keys).
		QueryRow(func(row pgx.Row) error { return row.Scan(&n) })
	b.Queue("RELEASE rowlock")
	b.Queue(Limits{Wait: l.cfg.Wait, Statement: l.cfg.Hold, Idle: l.cfg.Hold}.SQL())
	err = tx.SendBatch(ctx, &b).Close()
	return n, err
}
