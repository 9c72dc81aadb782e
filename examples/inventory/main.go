//go:build unix

// Command inventory shows why a lock needs a fence. Four processes sell ten
// teapots from MySQL under a Redis lock, and one is frozen past its lease.
// Without the guard they oversell; with it they do not.
//
// It starts throwaway servers, so redis-server and mariadbd must be installed:
//
//	go run ./examples/inventory
//
// What a service would write is in shop.go.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"sync"

	"github.com/inorder/inorder/internal/test/testenv"
)

func main() {
	var err error
	if len(os.Args) > 1 && os.Args[1] == "shop" {
		err = shopMain(os.Args[2:])
	} else {
		err = demonstrate(context.Background(), os.Stdout)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "inventory:", err)
		os.Exit(1)
	}
}

// shopMain is a child process. Before its first write it prints a line, and
// waits for the end of its input.
func shopMain(args []string) error {
	flags := flag.NewFlagSet("shop", flag.ContinueOnError)
	redisAddr := flags.String("redis", "", "host and port of Redis")
	dsn := flags.String("mysql", "", "DSN of MySQL")
	guarded := flags.Bool("guard", false, "have MySQL check the fence")
	if err := flags.Parse(args); err != nil {
		return err
	}
	if *redisAddr == "" || *dsn == "" {
		return errors.New("a shop needs -redis and -mysql")
	}
	return runShop(context.Background(), *redisAddr, *dsn, *guarded, sync.OnceFunc(func() {
		fmt.Println("has read the stock")
		_, _ = io.Copy(io.Discard, os.Stdin)
	}))
}

func demonstrate(ctx context.Context, out io.Writer) error {
	redis, err := testenv.StartRedis()
	if err != nil {
		return err
	}
	defer redis.Close()
	mysql, err := testenv.StartMySQL()
	if err != nil {
		return err
	}
	defer mysql.Close()

	fmt.Fprintln(out, "With the lock alone")
	if err := (sale{redis.Addr, mysql.DSN, false, out}).run(ctx); err != nil {
		return err
	}
	fmt.Fprintln(out, "With the lock and the guard")
	return sale{redis.Addr, mysql.DSN, true, out}.run(ctx)
}
