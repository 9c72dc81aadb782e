package rowlock_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/inorder/inorder/internal/test/testenv"
	"github.com/inorder/inorder/lock"
	"github.com/inorder/inorder/lock/rowlock"
)

func TestMain(m *testing.M) { testenv.Main(m) }

type counts struct{ requested, contended, waited, held, waits, leases atomic.Int64 }

func (c *counts) Requested(_ string, n, contended int) {
	c.requested.Add(int64(n))
	c.contended.Add(int64(contended))
}
func (c *counts) Waited(string, time.Duration) { c.waited.Add(1) }
func (c *counts) Held(string, time.Duration)   { c.held.Add(1) }
func (c *counts) TimedOut(_ string, cause lock.TimeoutCause) {
	map[lock.TimeoutCause]*atomic.Int64{lock.CauseWait: &c.waits, lock.CauseLease: &c.leases}[cause].Add(1)
}

func accounts(t *testing.T, cfg rowlock.Config) (*rowlock.Locker[int], *pgxpool.Pool) {
	pool, err := pgxpool.New(t.Context(), testenv.PostgresURL(t))
	testenv.Check(t, err)
	t.Cleanup(pool.Close)
	_, err = pool.Exec(t.Context(), `CREATE TABLE "my accounts" ("Id" int PRIMARY KEY, n int); INSERT INTO "my accounts" VALUES (2, 0), (1, 0)`)
	testenv.Check(t, err)
	cfg.Table, cfg.Column = pgx.Identifier{"my accounts"}, "Id"
	l, err := rowlock.New[int](pool, cfg)
	testenv.Check(t, err)
	return l, pool
}

func nothing(context.Context, pgx.Tx) error { return nil }

func TestKeysInAnyOrderLoseNoUpdateAndNeverDeadlock(t *testing.T) {
	l, pool := accounts(t, rowlock.Config{Wait: time.Minute})
	var workers sync.WaitGroup
	for i := range 40 {
		workers.Go(func() {
			if err := l.Do(t.Context(), []int{1 + i%2, 2 - i%2, 1}, func(ctx context.Context, tx pgx.Tx) error {
				var n int
				if err := tx.QueryRow(ctx, `SELECT min(n) FROM "my accounts"`).Scan(&n); err != nil {
					return err
				}
				_, err := tx.Exec(ctx, `UPDATE "my accounts" SET n = $1`, n+1)
				return err
			}); err != nil {
				t.Error(err)
			}
		})
	}
	workers.Wait()
	var n int
	if err := pool.QueryRow(t.Context(), `SELECT min(n) FROM "my accounts"`).Scan(&n); err != nil || n != 40 {
		t.Errorf("n = %d, %v; want 40", n, err)
	}
}

func TestTheWaitIsBoundedAndMeasured(t *testing.T) {
	var seen counts
	l, _ := accounts(t, rowlock.Config{Wait: 200 * time.Millisecond, Hold: time.Minute, Observer: &seen})
	err := l.Do(t.Context(), []int{1}, func(ctx context.Context, _ pgx.Tx) error { return l.Do(ctx, []int{2, 1}, nothing) })
	if !errors.Is(err, lock.ErrTimeout) {
		t.Errorf("got %v, want a timeout", err)
	}
	got := [...]int64{seen.requested.Load(), seen.contended.Load(), seen.waited.Load(), seen.held.Load(), seen.waits.Load()}
	if want := [...]int64{2, 1, 1, 1, 1}; got != want {
		t.Errorf("measured %v, want %v", got, want)
	}
}

func TestTheServerFreesTheRowsOfAStuckHolder(t *testing.T) {
	var seen counts
	l, _ := accounts(t, rowlock.Config{Wait: time.Minute, Hold: 500 * time.Millisecond, Observer: &seen})
	err := l.Do(t.Context(), []int{1}, func(held context.Context, _ pgx.Tx) error {
		if err := l.Do(t.Context(), []int{1}, nothing); err != nil {
			t.Errorf("the second holder: %v", err)
		}
		<-held.Done()
		return nil
	})
	if err == nil || seen.leases.Load() != 1 {
		t.Errorf("the stuck holder got %v, and %d holds timed out", err, seen.leases.Load())
	}
}

func TestAKeyWithNoRowIsRefused(t *testing.T) {
	l, _ := accounts(t, rowlock.Config{})
	if err := l.Do(t.Context(), []int{1, 3}, nothing); !errors.Is(err, rowlock.ErrMissing) {
		t.Errorf("got %v", err)
	}
}

func TestRowsThatShareAKeyDoNotStandInForAMissingOne(t *testing.T) {
	_, pool := accounts(t, rowlock.Config{})
	l, err := rowlock.New[int](pool, rowlock.Config{Table: pgx.Identifier{"my accounts"}, Column: "n"})
	testenv.Check(t, err)
	testenv.Check(t, l.Do(t.Context(), []int{0}, nothing))
	if err := l.Do(t.Context(), []int{0, 7}, nothing); !errors.Is(err, rowlock.ErrMissing) {
		t.Errorf("got %v", err)
	}
}

func TestNoKeyIsRefused(t *testing.T) {
	l, _ := accounts(t, rowlock.Config{})
	if err := l.Do(t.Context(), nil, nothing); err == nil {
		t.Error("the function ran under no lock")
	}
}
