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

	"github.com/inorder/inorder/internal/test/testenv"
)

func TestMain(m *testing.M) {
	becomeMember()
	testenv.Main(m)
}

func TestChaos(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	s := settings{events: 20_000, faults: 8, seed: 1, patience: 90 * time.Second}
	r, err := run(ctx, s, log.New(t.Output(), "", log.Ltime))
	testenv.Check(t, err)
	t.Log(r)
	if r.verdict != (verdict{}) || len(r.faults) != 7 {
		t.Error("want no broken guarantee, and faults of seven kinds")
	}
}

func TestCheckerNoticesEachKind(t *testing.T) {
	t.Parallel()
	db, err := pgxpool.New(t.Context(), testenv.PostgresURL(t))
	testenv.Check(t, err)
	defer db.Close()
	w := newWorkload(1, 1000)
	_, err = db.Exec(t.Context(), createEffects)
	testenv.Check(t, err)
	for _, c := range []struct {
		damage string
		want   verdict
	}{
		{"SELECT", verdict{}},
		{"DELETE FROM effects WHERE entity = 7 AND seq IN (1, 4)", verdict{lost: 2}},
		{"INSERT INTO effects SELECT * FROM effects WHERE entity = 7 AND seq = 4", verdict{repeated: 1}},
		{"UPDATE effects SET id = DEFAULT WHERE entity = 7 AND seq = 4", verdict{reordered: 1}},
		{"UPDATE effects SET to_state = 'ajar' WHERE entity = 7 AND seq = 4", verdict{illegal: 1}},
		{"UPDATE effects SET rejected = false WHERE id = (SELECT min(id) FROM effects WHERE rejected)", verdict{illegal: 1}},
		{"INSERT INTO effects VALUES (DEFAULT, 7, 11, 'open', 'closed', 'opened', false)", verdict{illegal: 1}},
		{"DELETE FROM effects WHERE entity = 7 AND seq > 7 OR entity = 8", verdict{stuck: 13}},
	} {
		var rows pgx.Batch
		rows.Queue("TRUNCATE effects")
		for e := range w.inOrder() {
			s := w.step(e)
			rows.Queue(insertEffect, e.entity, e.seq, s.kind, s.from, s.to, s.rejected, 0)
		}
		rows.Queue(c.damage)
		testenv.Check(t, db.SendBatch(t.Context(), &rows).Close())
		got, err := check(t.Context(), db, w)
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

func TestDealGivesAsManyFaultsAsAsked(t *testing.T) {
	for _, n := range []int{0, 3, 20, 203} {
		if got := len(slices.Concat(deal(n, rand.New(rand.NewPCG(1, 1)))...)); got != n {
			t.Errorf("asked for %d faults, got %d", n, got)
		}
	}
}
