package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/examples/internal/demo"
	"github.com/inorder/inorder/internal/test/testenv"
)

// Each kill comes when the bank has moved money and billing has not heard so.
// Customers shop throughout.
func TestNothingIsLostOrChargedTwiceWhenEachPartIsKilled(t *testing.T) {
	postgres, kafka := testenv.NewPostgres(t), testenv.NewKafka(t)
	port, err := testenv.FreePort()
	testenv.Check(t, err)
	trap := &trap{bank: newBank(), calls: map[string]int{}, victims: map[int][]*testenv.Process{}}
	bankServer := httptest.NewServer(trap)
	defer bankServer.Close()
	testenv.Check(t, errors.Join(kafka.CreateTopic(requestsTopic, 4), kafka.CreateTopic(resultsTopic, 4)))

	self, err := os.Executable()
	testenv.Check(t, err)
	start := func(part string) *testenv.Process {
		p, err := testenv.StartProcess(testenv.Spec{Name: part, Path: self, Env: []string{asProgram + "=1"}, Args: []string{
			"-part", part, "-brokers", kafka.Addr, "-postgres", postgres.URL,
			"-shop", testenv.Addr(port), "-bank", bankServer.Listener.Addr().String(),
		}})
		return testenv.Own(t, p, err)
	}
	// The consumers die together, so that their sessions time out together.
	victims := map[int][]*testenv.Process{
		40: {start("relay")}, 90: {postgres.Process}, 140: {start("billing"), start("shop")},
	}
	trap.mu.Lock()
	trap.victims = victims
	trap.mu.Unlock()

	customers := newCustomers(160)
	testenv.Check(t, goShopping(t.Context(), "http://"+testenv.Addr(port), trap.bank, customers))
	trap.mu.Lock()
	defer trap.mu.Unlock()
	testenv.Check(t, trap.err)
	if len(trap.victims) > 0 || trap.repeats == 0 {
		t.Errorf("%d kills did not happen, and the bank saw %d repeats", len(trap.victims), trap.repeats)
	}
	checkNothingIsLeft(t, postgres.URL)
}

// checkNothingIsLeft waits for both outboxes to empty, and wants no event refused.
func checkNothingIsLeft(t *testing.T, url string) {
	conn, err := pgx.Connect(t.Context(), url)
	testenv.Check(t, err)
	defer conn.Close(context.Background())
	for _, schema := range []string{"shop", "billing"} {
		for _, table := range []string{"outbox", "parked", "rejected", "malformed"} {
			testenv.Check(t, demo.Await(t.Context(), func() error {
				var rows int
				if err := conn.QueryRow(t.Context(), "SELECT count(*) FROM "+schema+".inorder_"+table).Scan(&rows); err != nil || rows == 0 {
					return err
				}
				return fmt.Errorf("%s has %d rows in %s", schema, rows, table)
			}))
		}
	}
}

// trap is a bank that kills and restarts processes before it gives some answers.
type trap struct {
	bank    *bank
	mu      sync.Mutex
	victims map[int][]*testenv.Process // by the number of instructions carried out
	calls   map[string]int
	repeats int
	err     error
}

func (t *trap) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.bank.ServeHTTP(w, r) // the answer is sent as this function returns
	key := r.Header.Get("Idempotency-Key")
	if t.calls[key]++; t.calls[key] > 1 {
		t.repeats++
	}
	for _, p := range t.victims[len(t.calls)] {
		t.err = errors.Join(t.err, p.Kill(), p.Start())
	}
	delete(t.victims, len(t.calls))
}
