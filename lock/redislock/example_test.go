package redislock_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/redis/go-redis/v9"

	"github.com/inorder/inorder/lock"
	"github.com/inorder/inorder/lock/pgxguard"
	"github.com/inorder/inorder/lock/redislock"
)

// The examples need servers, so they are compiled but not run.

func rebuild(context.Context) error { return nil }

func Example() {
	ctx := context.Background()
	client := redis.NewClient(&redis.Options{Addr: os.Getenv("REDIS_ADDR")})
	defer client.Close()

	locker, err := redislock.New(client, lock.Config{Resource: "report"})
	if err != nil {
		log.Fatal(err)
	}
	defer locker.Close()

	err = locker.Do(ctx, "monthly", func(ctx context.Context, _ *lock.Lease) error {
		return rebuild(ctx) // ctx ends before the lease can have expired
	})
	fmt.Println(err)
}

func Example_fenced() {
	ctx := context.Background()
	client := redis.NewClient(&redis.Options{Addr: os.Getenv("REDIS_ADDR")})
	defer client.Close()
	pool, err := pgxpool.New(ctx, os.Getenv("DATABASE_URL"))
	if err != nil {
		log.Fatal(err)
	}
	defer pool.Close()

	guard, err := pgxguard.New(pool)
	if err != nil {
		log.Fatal(err)
	}
	if err := guard.Migrate(ctx); err != nil {
		log.Fatal(err)
	}
	locker, err := redislock.New(client, lock.Config{Resource: "stock", Guard: guard})
	if err != nil {
		log.Fatal(err)
	}
	defer locker.Close()

	err = locker.Do(ctx, "teapot", func(ctx context.Context, lease *lock.Lease) error {
		var units int
		if err := pool.QueryRow(ctx, `SELECT units FROM stock WHERE sku = 'teapot'`).Scan(&units); err != nil {
			return err
		}
		return guard.Write(ctx, lease, func(tx pgx.Tx) error {
			_, err := tx.Exec(ctx, `UPDATE stock SET units = $1 WHERE sku = 'teapot'`, units-1)
			return err
		})
	})
	if errors.Is(err, lock.ErrFenced) {
		fmt.Println("a later owner took over; nothing was written")
	}
}

func ExampleNewRedlock() {
	var masters []*redis.Client
	for _, addr := range os.Args[1:] {
		masters = append(masters, redis.NewClient(&redis.Options{Addr: addr}))
	}
	locker, err := redislock.NewRedlock(masters, lock.Config{Resource: "account", TTL: 5 * time.Second})
	if err != nil {
		log.Fatal(err)
	}
	defer locker.Close()

	lease, err := locker.TryAcquire(context.Background(), "1001", "1002")
	if err != nil {
		fmt.Println(err)
		return
	}
	fmt.Println(errors.Join(rebuild(lease.Context()), lease.Release()))
}
