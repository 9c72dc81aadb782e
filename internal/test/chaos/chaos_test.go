package main

import (
	"context"
	"log"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/inorder/inorder/internal/test/testenv"
)

func TestMain(m *testing.M) {
	becomeMember()
	testenv.Main(m)
}

func TestChaos(t *testing.T) {
	t.Parallel()
	testenv.NeedsCluster(t)
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	// The faults that take long strike together.
	s := settings{events: 10_000, rebuilds: 1, seed: 1, patience: 90 * time.Second,
		bursts: [][]fault{{cutDatabase, cutBrokers}, {electUnclean, failOver, killMember}, {crashDatabase, pauseMember}}}
	r, err := run(ctx, s, log.New(t.Output(), "", log.Ltime))
	testenv.Check(t, err)
	t.Log(r)
	testenv.Check(t, r.failure())
	if min(r.resent, r.expired, r.cleared, r.done.forgotten, r.done.removed) < 1 {
		t.Error("want a log that lost events, and some orders expired, rows rebuilt, keys forgotten and tickets removed")
	}
}

// emptyTables returns a new database with the handlers' tables.
func emptyTables(t *testing.T) *pgxpool.Pool {
	t.Helper()
	pool, err := pgxpool.New(t.Context(), testenv.PostgresURL(t))
	testenv.Check(t, err)
	t.Cleanup(pool.Close)
	_, err = pool.Exec(t.Context(), createTables)
	testenv.Check(t, err)
	return pool
}

func TestCheckerNoticesEachKind(t *testing.T) {
	t.Parallel()
	db, w := emptyTables(t), newWorkload(1, 3000)
	for _, c := range []struct {
		damage string
		want   verdict
	}{
		{"SELECT", verdict{}},
		{"DELETE FROM effects WHERE entity = 7 AND seq IN (1, 4)", verdict{events: counts{lost: 2}}},
		{"INSERT INTO effects SELECT * FROM effects WHERE entity = 7 AND seq = 4", verdict{events: counts{repeated: 1}}},
		{"UPDATE effects SET id = DEFAULT WHERE entity = 7 AND seq = 4", verdict{events: counts{reordered: 1}}},
		{"UPDATE effects SET to_state = 'ajar' WHERE entity = 7 AND seq = 4", verdict{events: counts{illegal: 1}}},
		{"UPDATE effects SET rejected = false WHERE id = (SELECT min(id) FROM effects WHERE rejected)", verdict{events: counts{illegal: 1}}},
		{"INSERT INTO effects VALUES (DEFAULT, 7, 11, 'open', 'closed', 'opened', false)", verdict{events: counts{illegal: 1}}},
		{"DELETE FROM effects WHERE entity = 7 AND seq > 7 OR entity = 8", verdict{events: counts{stuck: 13}}},
		{"DELETE FROM receipts WHERE entity = 7 AND seq = 3", verdict{messages: counts{lost: 1}}},
		{"INSERT INTO receipts SELECT * FROM receipts WHERE entity = 7 AND seq = 3", verdict{messages: counts{repeated: 1}}},
		{"UPDATE receipts SET id = DEFAULT WHERE entity = 263 AND seq = 7", verdict{messages: counts{reordered: 1}}},
		{"UPDATE receipts SET seq = 11 - seq WHERE entity = 7", verdict{messages: counts{reordered: 1}}},
		{"INSERT INTO receipts VALUES (DEFAULT, 7, 5, 7, 5)", verdict{messages: counts{illegal: 1}}},
		{"UPDATE receipts SET number = 5 WHERE tally = 7 AND number = 4", verdict{messages: counts{illegal: 1}}},
		{"DELETE FROM receipts WHERE tally = 7 AND number > 1", verdict{messages: counts{stuck: 3}}},
		// A number that was given out twice: one message is applied again in place of another.
		{"UPDATE receipts SET entity = 7, seq = 3 WHERE entity = 263 AND seq = 2", verdict{messages: counts{repeated: 1, lost: 1}}},
	} {
		var rows pgx.Batch
		rows.Queue("TRUNCATE effects, receipts")
		var numbers [tallies]int
		for e := range w.inOrder() {
			s := w.step(e)
			rows.Queue(insertEffect, e.entity, e.seq, s.kind, s.from, s.to, s.rejected, 0)
			if e.emits() {
				numbers[e.tally()]++
				rows.Queue(insertReceipt, e.tally(), numbers[e.tally()], e.entity, e.seq)
			}
		}
		rows.Queue(c.damage)
		testenv.Check(t, db.SendBatch(t.Context(), &rows).Close())
		got, err := check(t.Context(), stdlib.OpenDBFromPool(db), w)
		testenv.Check(t, err)
		if got != c.want {
			t.Errorf("after %q: got %+v, want %+v", c.damage, got, c.want)
		}
	}
}

func TestWorkloadSendsEveryEventWithSomeLateOrRepeated(t *testing.T) {
	w := newWorkload(1, 30_000)
	seen, last := map[string]bool{}, map[string]int{}
	var repeated, late, aside int
	for _, r := range w.records() {
		key, seq := string(r.Key), string(r.Header("seq"))
		n, _ := strconv.Atoi(seq)
		if seen[key+" "+seq] {
			repeated++
		} else if n < last[key] {
			late++
		}
		if r.Partition.Topic == sideTopic {
			aside++
		}
		seen[key+" "+seq], last[key] = true, max(n, last[key])
	}
	if len(seen) != w.events() || min(repeated, late, aside) < 100 {
		t.Errorf("%d distinct events, %d repeated, %d late, %d on the side topic", len(seen), repeated, late, aside)
	}
}

func TestPlanGivesAsManyFaultsAsAsked(t *testing.T) {
	for _, n := range []int{0, 3, 20, 203} {
		if got := len(slices.Concat(plan(n, rand.New(rand.NewPCG(1, 1)))...)); got != n {
			t.Errorf("asked for %d faults, got %d", n, got)
		}
	}
}
