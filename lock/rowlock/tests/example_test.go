package rowlock_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/inorder/inorder/lock"
	"github.com/inorder/inorder/lock/rowlock"
)

// transfer moves all of one account's balance to another.
func transfer(ctx context.Context, tx pgx.Tx, from, to int64) error {
	var amount int64
	if err := tx.QueryRow(ctx, `SELECT balance FROM accounts WHERE id = $1`, from).Scan(&amount); err != nil {
		return err
	}
	if _, err := tx.Exec(ctx, `UPDATE accounts SET balance = 0 WHERE id = $1`, from); err != nil {
		return err
	}
	_, err := tx.Exec(ctx, `UPDATE accounts SET balance = balance + $2 WHERE id = $1`, to, amount)
	return err
}

// The example needs a server, so it is compiled but not run.
func Example() {
	ctx := context.Background()
	pool, err := pgxpool.New(ctx, os.Getenv("DATABASE_URL"))
	if err != nil {
		log.Fatal(err)
	}
	defer pool.Close()
	const from, to = 1002, 1001

	accounts, err := rowlock.New[int64](pool, rowlock.Config{Table: pgx.Identifier{"accounts"}, Column: "id"})
	if err != nil {
		log.Fatal(err)
	}
	err = accounts.Do(ctx, []int64{from, to}, func(ctx context.Context, tx pgx.Tx) error {
		return transfer(ctx, tx, from, to) // commits if it returns nil
	})
	if errors.Is(err, lock.ErrTimeout) {
		fmt.Println("the accounts are busy; nothing was written")
	}
}
