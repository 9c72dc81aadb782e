// Chaos runs three consumer processes against three Apache Kafka brokers and a
// Postgres with a standby, all its own and on loopback. It kills, freezes, restarts
// and disconnects them, elects leaders that lack records and fails the database
// over. Each process also relays the outbox and consumes what comes out, and runs
// orders that have two sources, deferred events, data, a choice and a deadline. Part-way, an upgrade
// renames some of that and adds a projection, which an operator rebuilds and has forget keys.
// Another machine removes what is finished. Chaos then judges the rows that the handlers wrote, and
// exits with status 1 if an event or a message was lost, repeated, reordered, illegal or stuck.
//
//	go run ./internal/test/chaos -events 5000000 -faults 200
//
// With -mysql the database is MariaDB, or the MySQL that INORDER_TEST_MYSQLD names. It
// has no standby, and crashes where Postgres would fail over.
//
// The seed fixes the events, the handlers' failures and the faults, but not
// their timing. The package's benchmarks measure memory and takeover time.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"os/signal"
	"syscall"
	"time"
)

func main() {
	becomeMember()
	var s settings
	flag.IntVar(&s.events, "events", 50_000, "distinct events to send, rounded up to a multiple of 10")
	faults := flag.Int("faults", 20, "faults to inject")
	flag.IntVar(&s.rebuilds, "rebuilds", 3, "rebuilds of the projection")
	flag.Uint64Var(&s.seed, "seed", rand.Uint64N(1e9), "seed of the events and faults; random unless given")
	flag.DurationVar(&s.patience, "patience", 90*time.Second, "how long no event may commit before the rest count as stuck")
	flag.Func("plant", fmt.Sprintf("a bug for the checker to notice: %s or %s", earlyRelay, skipRewritten), func(name string) error {
		if s.bug = bug(name); s.bug != earlyRelay && s.bug != skipRewritten {
			return errors.New("there is no such bug")
		}
		return nil
	})
	flag.BoolVar(&s.onMySQL, "mysql", false, "use MariaDB or MySQL in place of Postgres")
	timeout := flag.Duration("timeout", time.Hour, "limit on the whole run")
	flag.Parse()
	if flag.NArg() > 0 || s.events < 1 || *faults < 0 || s.rebuilds < 0 {
		fmt.Fprintln(os.Stderr, "chaos takes flags only; -events must be positive, and -faults and -rebuilds not negative")
		os.Exit(2)
	}
	s.bursts = plan(*faults, rand.New(rand.NewPCG(s.seed, 3)))
	if err := judge(s, *timeout); err != nil {
		log.Fatalf("seed %d: %v", s.seed, err)
	}
}

func judge(s settings, timeout time.Duration) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	r, err := run(ctx, s, log.Default())
	if err != nil {
		return err
	}
	fmt.Print(r)
	return r.failure()
}
