// Package pgstore keeps a consumer's entities in PostgreSQL, in the service's
// own database and pool, so that a handler's writes commit with its event.
//
// [New] takes pgx's pool. [NewSQL] takes a *sql.DB, for GORM, sqlx or plain database/sql.
//
// It works behind PgBouncer in transaction mode. Before PgBouncer 1.21, set
// default_query_exec_mode=cache_describe on the pool.
package pgstore

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/internal/store"
)

// ErrSchema reports tables that are missing, or of another version.
var ErrSchema = store.ErrSchema

var errNilPool = errors.New("pgstore: the pool is nil")

const (
	migrationLock = 0x696e6f7264657201 // advisory lock keys: "inorder" and a number
	serialLock    = 0x696e6f7264657202
)

type handle = store.Handle

// Store is a consumer.Store in PostgreSQL.
type Store struct {
	handle
	d    *driver
	pool *pgxpool.Pool
}

// Option changes a default. Give Migrate and New the same ones.
type Option func(*options)

type options struct{ schema string }

// Schema puts the tables in the named schema. By default the pool's search_path
// decides. Handlers' statements are not affected.
func Schema(name string) Option { return func(o *options) { o.schema = name } }

// New checks that the database is reachable and migrated; it changes nothing.
// The pool stays the caller's to close. A consumer uses up to all but one of
// its connections, and more than a few only while statements are slow.
//
// The store follows a failover by itself. It drops the pool's connections to a
// former primary, and while the pool cannot reach the new one it makes its own,
// with the pool's settings.
func New(ctx context.Context, pool *pgxpool.Pool, opts ...Option) (*Store, error) {
	if pool == nil {
		return nil, errNilPool
	}
	d, err := open(ctx, pgxPool{pool}, opts)
	if err != nil {
		return nil, err
	}
	return &Store{handle: store.NewHandle(d), d: d, pool: pool}, nil
}

// Pool returns the pool that the store was made with.
func (s *Store) Pool() *pgxpool.Pool { return s.pool }

func open(ctx context.Context, pool pool, opts []Option) (*driver, error) {
	d, err := connect(ctx, pool, opts)
	if err != nil {
		return nil, err
	}
	if err := store.CheckSchema(ctx, d); err != nil {
		return nil, fmt.Errorf("pgstore: %w", err)
	}
	return d, nil
}

// Migrate creates or upgrades the tables, in one transaction. It is safe to
// repeat, and to run from several processes at once. An upgrade locks the tables
// and can take minutes; it says so in the default logger, and stops when ctx ends.
func Migrate(ctx context.Context, pool *pgxpool.Pool, opts ...Option) error {
	if pool == nil {
		return errNilPool
	}
	return migrate(ctx, pgxPool{pool}, opts)
}

func migrate(ctx context.Context, pool pool, opts []Option) error {
	d, err := connect(ctx, pool, opts)
	if err != nil {
		return err
	}
	err = store.Migrate(ctx, d, func(fn func(store.Conn, func(string) error) error) error {
		return d.transact(ctx, readCommitted, func(tx pgx.Tx) error {
			run := func(script string) error {
				_, err := tx.Conn().PgConn().Exec(ctx, script).ReadAll()
				return err
			}
			// A service's limit on statements is not meant for this work.
			begin := fmt.Sprintf("SET LOCAL statement_timeout = 0; SELECT pg_advisory_xact_lock(%d);", migrationLock)
			if err := run(begin + d.enterSchema()); err != nil {
				return err
			}
			return fn(txConn{d, tx}, run)
		})
	})
	if err != nil {
		return fmt.Errorf("pgstore: %w", err)
	}
	return nil
}

// Migrations returns the SQL of each version in order, for another migration
// tool. Run each script in a transaction.
func Migrations(opts ...Option) []string {
	scripts := store.Migrations(store.Postgres)
	for i := range scripts {
		scripts[i] = gather(opts).enterSchema() + scripts[i]
	}
	return scripts
}

// InTx stages fn to run inside the transaction that commits the event, for
// read-modify-write and generated queries. Other events share the transaction
// and wait meanwhile, so fn should do nothing but use tx. It may run more than
// once; only one run is committed. An error, consumer.Reject or consumer.Hold
// from it counts as the handler's.
//
// A function that changes a setting or calls [Store.Transition] gets a transaction
// of its own, which is slower. One that calls tx.Conn also costs a connection.
func InTx(w *consumer.Write, fn func(ctx context.Context, tx pgx.Tx) error) { store.StageCall(w, fn) }

func connect(ctx context.Context, pool pool, opts []Option) (*driver, error) {
	d, cfg := newDriver(pool, gather(opts)), pool.Config()
	ctx, cancel := context.WithTimeout(ctx, patience+searchLimit(cfg))
	defer cancel()
	err := d.conns.use(ctx, func(ctx context.Context, conn *pgx.Conn) (err error) {
		d.text, err = escaperFor(ctx, conn)
		return errors.Join(err, conn.Ping(ctx))
	})
	if err != nil {
		at := cfg.ConnConfig
		return nil, fmt.Errorf("pgstore: cannot reach database %q at %s:%d: %w", at.Database, at.Host, at.Port, err)
	}
	if !d.conns.seen.Load().writable && len(cfg.ConnConfig.Fallbacks) > 0 {
		d.conns.findPrimary(ctx, true)
	}
	return d, nil
}

func gather(opts []Option) (o options) {
	for _, opt := range opts {
		opt(&o)
	}
	return o
}

func (o options) enterSchema() string {
	if o.schema == "" {
		return ""
	}
	name, quote := pgx.Identifier{o.schema}.Sanitize(), "$$"
	for strings.Contains(name, quote) {
		quote = "$x" + quote[1:]
	}
	// CREATE SCHEMA IF NOT EXISTS needs a right on the database even if it exists.
	return fmt.Sprintf(`SET LOCAL search_path TO %[1]s;
DO %[2]s BEGIN
    IF current_schema() IS NULL THEN
        CREATE SCHEMA IF NOT EXISTS %[1]s;
    END IF;
END %[2]s;
`, name, quote)
}
