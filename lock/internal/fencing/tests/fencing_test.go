package fencing_test

import (
	"context"
	"database/sql"
	"errors"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	_ "modernc.org/sqlite"

	"github.com/inorder/inorder/internal/test/testenv"
	"github.com/inorder/inorder/lock"
	"github.com/inorder/inorder/lock/pgxguard"
	"github.com/inorder/inorder/lock/redislock"
	"github.com/inorder/inorder/lock/sqlguard"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// subject is a guard of either package, with its transaction type hidden.
type subject struct {
	lock.Guard
	db      *sql.DB
	migrate func(context.Context) error
	// check runs during while a transaction that checked f is open.
	check func(f lock.Fence, during func()) error
	// write runs a statement through Write, and then fails with err.
	write func(lease *lock.Lease, statement string, err error) error
}

func want(t *testing.T, err, target error) {
	t.Helper()
	if !errors.Is(err, target) {
		t.Fatalf("got %v, want %v", err, target)
	}
}

const serializable = "&default_transaction_isolation=serializable"

func newPool(t *testing.T, settings string) *pgxpool.Pool {
	pool, err := pgxpool.New(t.Context(), testenv.PostgresURL(t)+settings)
	want(t, err, nil)
	t.Cleanup(pool.Close)
	return pool
}

func withPgx(t *testing.T, settings string) subject {
	ctx, pool := t.Context(), newPool(t, settings)
	g, err := pgxguard.New(pool)
	want(t, err, nil)
	db := stdlib.OpenDBFromPool(pool)
	t.Cleanup(func() { _ = db.Close() })
	return subject{
		Guard: g, db: db, migrate: g.Migrate,
		check: func(f lock.Fence, during func()) error {
			return pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
				defer during()
				return g.Check(ctx, tx, f)
			})
		},
		write: func(lease *lock.Lease, statement string, fail error) error {
			return g.Write(ctx, lease, func(tx pgx.Tx) error {
				_, err := tx.Exec(ctx, statement)
				return errors.Join(err, fail)
			})
		},
	}
}

func withSQL(t *testing.T, dialect sqlguard.Dialect, driver, dsn string) subject {
	ctx := t.Context()
	db, err := sql.Open(driver, dsn)
	want(t, err, nil)
	t.Cleanup(func() { _ = db.Close() })
	g, err := sqlguard.New(db, dialect)
	want(t, err, nil)
	return subject{
		Guard: g, db: db, migrate: g.Migrate,
		check: func(f lock.Fence, during func()) error {
			tx, err := db.BeginTx(ctx, nil)
			want(t, err, nil)
			err = g.Check(ctx, tx, f)
			during()
			return errors.Join(err, tx.Rollback())
		},
		write: func(lease *lock.Lease, statement string, fail error) error {
			return g.Write(ctx, lease, func(tx *sql.Tx) error {
				_, err := tx.ExecContext(ctx, statement)
				return errors.Join(err, fail)
			})
		},
	}
}

func TestGuards(t *testing.T) {
	for name, open := range map[string]func(*testing.T) subject{
		"pgx":              func(t *testing.T) subject { return withPgx(t, "") },
		"pgx serializable": func(t *testing.T) subject { return withPgx(t, serializable) },
		"postgres serializable": func(t *testing.T) subject {
			return withSQL(t, sqlguard.Postgres, "pgx", testenv.PostgresURL(t)+serializable)
		},
		"postgres": func(t *testing.T) subject { return withSQL(t, sqlguard.Postgres, "pgx", testenv.PostgresURL(t)) },
		"mysql":    func(t *testing.T) subject { return withSQL(t, sqlguard.MySQL, "mysql", testenv.NewMySQL(t).DSN) },
		"sqlite": func(t *testing.T) subject {
			return withSQL(t, sqlguard.SQLite, "sqlite", filepath.Join(t.TempDir(), "db")+"?_pragma=busy_timeout(30000)&_pragma=synchronous(off)")
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := open(t)
			atOnce(t, func(int) error { return s.migrate(t.Context()) })
			t.Run("Rules", s.rules)
			t.Run("KeysAreBytes", s.keysAreBytes)
			t.Run("HighestClaimWins", s.highestClaimWins)
			t.Run("DistinctKeysDoNotClash", s.distinctKeysDoNotClash)
			t.Run("ClaimWaitsForAWriter", s.claimWaitsForAWriter)
			t.Run("PausedOwnerLosesNoUpdate", s.pausedOwnerLosesNoUpdate)
		})
	}
}

func atOnce(t *testing.T, work func(i int) error) {
	errs := make([]error, 8)
	var group sync.WaitGroup
	for i := range errs {
		group.Go(func() { errs[i] = work(i) })
	}
	group.Wait()
	want(t, errors.Join(errs...), nil)
}

func fence(key string, token int64, owner string) lock.Fence {
	return lock.Fence{Resource: "r", Key: key, Token: token, Owner: owner}
}

func nothing() {}

func (s subject) rules(t *testing.T) {
	const token = 1<<53 + 1 // not a float
	current := fence("rules", token, "x")
	for range 2 {
		want(t, s.Claim(t.Context(), current), nil)
	}
	for _, stale := range []lock.Fence{fence("rules", token-1, "x"), fence("rules", token-1, "y"), fence("rules", token, "X")} {
		want(t, s.Claim(t.Context(), fence("a bystander", 9, "y"), stale), lock.ErrFenced)
		want(t, s.check(stale, nothing), lock.ErrFenced)
	}
	for _, unclaimed := range []lock.Fence{fence("rules", token+1, "y"), fence("a bystander", 9, "y")} {
		if err := s.check(unclaimed, nothing); err == nil || !strings.Contains(err.Error(), "not claimed") {
			t.Errorf("check of %v: %v", unclaimed, err)
		}
	}
	for _, bad := range [][]lock.Fence{nil, {{}}, {fence(strings.Repeat("x", lock.MaxKeyLength+1), 1, "x")}} {
		if s.Claim(t.Context(), bad...) == nil {
			t.Errorf("claimed %v", bad)
		}
	}
	want(t, s.check(current, nothing), nil)
}

func (s subject) keysAreBytes(t *testing.T) {
	keys := []string{"a", "A", "a ", "a\x00", "\xff", "'; --", strings.Repeat("x", lock.MaxKeyLength)}
	for i, key := range keys { // falling tokens would clash on a shared row
		want(t, s.Claim(t.Context(), fence(key, int64(100-i), "x")), nil)
	}
}

func (s subject) highestClaimWins(t *testing.T) {
	atOnce(t, func(i int) error {
		keys := [2]string{"left", "right"}
		err := s.Claim(t.Context(), fence(keys[i%2], int64(1+i), "x"), fence(keys[1-i%2], int64(1+i), "x"))
		if errors.Is(err, lock.ErrFenced) {
			return nil
		}
		return err
	})
	want(t, s.check(fence("left", 8, "x"), nothing), nil)
	want(t, s.check(fence("right", 8, "x"), nothing), nil)
}

func (s subject) distinctKeysDoNotClash(t *testing.T) {
	atOnce(t, func(i int) (err error) {
		for token := int64(1); token <= 20 && err == nil; token++ {
			f := fence("distinct"+strconv.Itoa(i), token, "x")
			err = errors.Join(s.Claim(t.Context(), f), s.check(f, nothing))
		}
		return err
	})
}

func (s subject) claimWaitsForAWriter(t *testing.T) {
	want(t, s.Claim(t.Context(), fence("wait", 1, "x")), nil)
	claimed := make(chan error, 1)
	want(t, s.check(fence("wait", 1, "x"), func() {
		go func() { claimed <- s.Claim(t.Context(), fence("wait", 2, "y")) }()
		select {
		case err := <-claimed:
			t.Error("the claim passed an open transaction")
			claimed <- err
		case <-time.After(150 * time.Millisecond):
		}
	}), nil)
	want(t, <-claimed, nil)
}

func (s subject) pausedOwnerLosesNoUpdate(t *testing.T) {
	_, err := s.db.Exec(`CREATE TABLE counter AS SELECT 0 AS n`)
	want(t, err, nil)
	wantCount := func(expected int) {
		t.Helper()
		var n int
		if want(t, s.db.QueryRow(`SELECT n FROM counter`).Scan(&n), nil); n != expected {
			t.Fatalf("the counter is %d, want %d", n, expected)
		}
	}
	client := testenv.NewRedis(t).Client(t)
	locker, err := redislock.New(client, lock.Config{Guard: s.Guard, OnLoss: lock.Continue})
	want(t, err, nil)
	defer locker.Close()

	x, err := locker.Acquire(t.Context(), "k")
	want(t, err, nil)
	want(t, client.PExpire(t.Context(), "inorder:lock:default:k", time.Millisecond).Err(), nil)
	y, err := locker.Acquire(t.Context(), "k")
	want(t, err, nil)
	wantCount(0) // y reads, and has not written when x wakes
	want(t, s.write(x, `UPDATE counter SET n = 100`, nil), lock.ErrFenced)
	failure := errors.New("changed its mind")
	want(t, s.write(y, `UPDATE counter SET n = 200`, failure), failure)
	wantCount(0)
	want(t, s.write(y, `UPDATE counter SET n = 1`, nil), nil)
	wantCount(1)
}

// The later claim commits after the former owner has taken its snapshot.
func TestClaimDuringASerializableCheckIsErrFenced(t *testing.T) {
	s := withPgx(t, serializable)
	want(t, s.migrate(t.Context()), nil)
	locker, err := redislock.New(testenv.NewRedis(t).Client(t), lock.Config{Guard: s.Guard})
	want(t, err, nil)
	defer locker.Close()
	for key, guarded := range map[string]func(*lock.Lease) error{
		"check": func(lease *lock.Lease) error { return s.check(lease.Fences()[0], nothing) },
		"write": func(lease *lock.Lease) error { return s.write(lease, "SELECT 1", nil) },
	} {
		lease, err := locker.Acquire(t.Context(), key)
		want(t, err, nil)
		claim, err := s.db.Begin()
		want(t, err, nil)
		_, err = claim.Exec("UPDATE inorder_fences SET token = token + 1")
		want(t, err, nil)
		refused := make(chan error, 1)
		go func() { refused <- guarded(lease) }()
		for waits := false; !waits; {
			want(t, s.db.QueryRow(`SELECT count(*) > 0 FROM pg_stat_activity
				WHERE datname = current_database() AND wait_event_type = 'Lock'`).Scan(&waits), nil)
		}
		want(t, claim.Commit(), nil)
		want(t, <-refused, lock.ErrFenced)
	}
}

func TestNonsenseIsRefused(t *testing.T) {
	_, noPool := pgxguard.New(nil)
	_, noDB := sqlguard.New(nil, sqlguard.MySQL)
	_, noDialect := sqlguard.New(new(sql.DB), "oracle")
	if noPool == nil || noDB == nil || noDialect == nil {
		t.Fatal(noPool, noDB, noDialect)
	}
}
