package faults

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/inorder/inorder/consumer/pgstore"
	"github.com/inorder/inorder/internal/test/testenv"
)

// pairWorld has a standby that has caught up with a consumer's first event. Its
// observer moves to the standby. The consumer's pool has no setting but its size.
func pairWorld(t *testing.T, url func(*testenv.PostgresPair) string, options ...func(*setup)) (*world, *testenv.PostgresPair, *member) {
	t.Parallel()
	pair := testenv.NewPostgresPair(t, "fsync=off")
	w := worldAt(t, pair.Primary().URL)
	m := w.start(append(options, func(s *setup) { s.url = url(pair) })...)
	w.journal.send("A1")
	w.landed("A1")
	check(t, pair.AwaitStandby())
	w.db = w.pool(pair.Standby().URL, func(*pgxpool.Config) {})
	return w, pair, m
}

func oneAddress(pair *testenv.PostgresPair) string { return pair.URL }

func bothHosts(pair *testenv.PostgresPair) string {
	return strings.Replace(pair.URL, pair.Front.Addr, pair.Front.Addr+","+pair.Standby().Addr, 1)
}

func promote(t *testing.T, pair *testenv.PostgresPair) *testenv.Postgres {
	former, err := pair.Promote()
	return testenv.Own(t, former, err)
}

// goesOn requires that the next event commits long before a hung connection attempt ends.
func goesOn(w *world) {
	began := time.Now()
	w.journal.send("A2")
	w.applied("A", "1 2")
	if took := time.Since(began); took > 30*time.Second {
		w.t.Errorf("it took %v", took)
	}
}

func TestReadOnlyConnectionsAreDropped(t *testing.T) {
	w, pair, _ := pairWorld(t, oneAddress)
	meetsTheStandby(w, pair)
}

func meetsTheStandby(w *world, pair *testenv.PostgresPair) {
	pair.Front.PointAt(pair.Standby().Addr)
	pair.Front.Cut()
	w.journal.send("B1")
	eventually(w.t, "the standby is met", true, func() bool { return strings.Contains(pair.Standby().Log(), "read-only transaction") })
	pair.Front.PointAt(pair.Primary().Addr)
	goesOn(w)
}

func TestHungFirstHostIsLeftForThePromotedOne(t *testing.T) {
	w, pair, m := pairWorld(t, bothHosts)
	pair.Front.Stall()
	defer pair.Front.Refuse() // so that the pools close at once
	promote(t, pair)
	var starting error
	started := make(chan struct{})
	go func() {
		defer close(started)
		ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
		defer cancel()
		starting = pgstore.Migrate(ctx, w.pool(m.pool.Config().ConnString(), func(*pgxpool.Config) {}))
	}()
	goesOn(w)
	<-started
	check(t, starting)

	// The primary moves back to the first host, and the second one dies.
	check(t, pair.AddStandby())
	w.db = w.pool(pair.Standby().URL, func(*pgxpool.Config) {})
	check(t, pair.Failover())
	pair.Front.Cut()
	pair.Front.Resume()
	w.journal.send("A3")
	w.applied("A", "1 2 3")
}

func TestHungConnectionsAreLeftWhenTheAddressMoves(t *testing.T) {
	w, pair, _ := pairWorld(t, oneAddress)
	former := promote(t, pair)
	check(t, former.Freeze())
	defer pair.Front.Refuse()
	pair.Front.PointAt(pair.Primary().Addr)
	goesOn(w)
}

func TestFirstHostThatBecameAStandbyIsPassedOver(t *testing.T) {
	w, pair, m := pairWorld(t, bothHosts)
	m.stop()
	check(t, promote(t, pair).Kill())
	pair.Front.Refuse()
	check(t, pair.AddStandby())
	pair.Front.PointAt(pair.Standby().Addr)
	pair.Front.Resume()
	w.start(func(s *setup) {
		s.url = strings.Replace(pair.URL, pair.Front.Addr, pair.Front.Addr+","+pair.Primary().Addr, 1)
	})
	goesOn(w)
}
