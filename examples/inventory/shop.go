//go:build unix

package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	_ "github.com/go-sql-driver/mysql"
	"github.com/redis/go-redis/v9"

	"github.com/inorder/inorder/lock"
	"github.com/inorder/inorder/lock/redislock"
	"github.com/inorder/inorder/lock/sqlguard"
)

const sku = "teapot"

var errSoldOut = errors.New("sold out")

// shop is one process that sells from the shared stock.
type shop struct {
	db     *sql.DB
	guard  *sqlguard.Guard // nil in the run without it
	locker *lock.Locker
	pause  func() // between reading the stock and writing it
}

func runShop(ctx context.Context, redisAddr, dsn string, guarded bool, pause func()) error {
	db, err := sql.Open("mysql", dsn)
	if err != nil {
		return err
	}
	defer db.Close()
	client := redis.NewClient(&redis.Options{Addr: redisAddr})
	defer client.Close()

	s := shop{db: db, pause: pause}
	cfg := lock.Config{Resource: "stock", TTL: time.Second}
	if guarded {
		if s.guard, err = sqlguard.New(db, sqlguard.MySQL); err != nil {
			return err
		}
		if err := s.guard.Migrate(ctx); err != nil {
			return err
		}
		cfg.Guard = s.guard
	}
	if s.locker, err = redislock.New(client, cfg); err != nil {
		return err
	}
	defer s.locker.Close()
	return s.sellOut(ctx)
}

func (s shop) sellOut(ctx context.Context) error {
	for {
		err := s.locker.Do(ctx, sku, s.sellOne)
		switch {
		case errors.Is(err, errSoldOut):
			return nil
		case errors.Is(err, lock.ErrFenced):
			fmt.Println("MySQL refused its write")
		case errors.Is(err, lock.ErrLost):
			fmt.Println("it learned of the lost lease too late")
		case err != nil:
			return err
		}
	}
}

// sellOne reads, decides and writes. One conditional UPDATE would need no lock;
// the separate steps stand for work that cannot be put so.
func (s shop) sellOne(ctx context.Context, lease *lock.Lease) error {
	var left int
	if err := s.db.QueryRowContext(ctx, `SELECT units FROM stock WHERE sku = ?`, sku).Scan(&left); err != nil {
		return err
	}
	if left == 0 {
		return errSoldOut
	}

	// A pause can strike after the last look at the context, even while the
	// write is on its way. From here on, no cancellation helps.
	ctx = context.WithoutCancel(ctx)
	s.pause()

	sell := func(tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, `UPDATE stock SET units = ?, sold = sold + 1 WHERE sku = ?`, left-1, sku)
		return err
	}
	if s.guard != nil {
		return s.guard.Write(ctx, lease, sell)
	}
	return s.writeUnguarded(ctx, sell)
}

func (s shop) writeUnguarded(ctx context.Context, write func(*sql.Tx) error) error {
	tx, err := s.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	if err := write(tx); err != nil {
		return errors.Join(err, tx.Rollback())
	}
	return tx.Commit()
}
