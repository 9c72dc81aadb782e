package faults

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"

	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/compile"
	"github.com/inorder/inorder/internal/entity"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/sequence"
)

// These races need transactions that overlap, which the simulation's SQLite does not have.

func (s *site) entities() store.Entities {
	s.t.Helper()
	m, err := compile.Machine(s.machine)
	check(s.t, err)
	return store.Entities{Driver: store.DriverOf(s.store), Machine: m}
}

func (s *site) era() *store.Era {
	s.t.Helper()
	era, err := store.ReadEra(s.t.Context(), s.entities(), "order")
	check(s.t, err)
	return &era
}

// creation returns what a consumer commits for a new entity's first event.
func (s *site) creation(key string) *store.Change { return s.decided(key, "create", 1) }

func (s *site) decided(key, event string, seq sequence.Number) *store.Change {
	s.t.Helper()
	es, p, era := s.entities(), &entity.Process{Owner: 1, Now: 1}, s.era()
	e := &entity.Entity{Machine: es.Machine, Key: key}
	e.Arrive(&entity.Event{Identity: entity.Identity{Type: event, Seq: seq}})
	e.Next(p)
	_, err := store.Load(s.t.Context(), es, []*entity.Load{e.BeginLoad(p, 1)}, true)
	check(s.t, err)
	e.Loaded(p)
	equal(s.t, "the entity's phase", entity.Committing, e.Next(p))
	change, _ := e.Change()
	return &store.Change{Ref: store.Ref{Machine: "order", Key: key}, Change: change, Era: era}
}

// rowsOf counts a key's entities and malformed records.
func (s *site) rowsOf(key string) string {
	s.t.Helper()
	return s.column("SELECT (SELECT count(*) FROM inorder_entities WHERE key = $1) + (SELECT count(*) FROM inorder_malformed WHERE key = $1)", []byte(key))[0]
}

// stall keeps a transaction open, just before its commit.
type stall struct {
	reached, released chan struct{}
	reach, release    func()
	ended             chan error
}

// stalled returns once run has stalled.
func (s *site) stalled(run func(*stall) error) *stall {
	s.t.Helper()
	st := &stall{reached: make(chan struct{}), released: make(chan struct{}), ended: make(chan error, 1)}
	st.reach, st.release = sync.OnceFunc(func() { close(st.reached) }), sync.OnceFunc(func() { close(st.released) })
	s.t.Cleanup(st.release)
	go func() { st.ended <- run(st) }()
	receive(s.t, "the transaction stalls", st.reached)
	return st
}

func (st *stall) op() store.Op {
	return store.Op{Call: func(context.Context, any) error { st.reach(); <-st.released; return nil }}
}

func (st *stall) end() error {
	st.release()
	return <-st.ended
}

// stalling is a store whose transactions stall, and then have an outcome.
type stalling struct {
	store.Driver
	*stall
	outcome error
}

func (d stalling) InTx(ctx context.Context, fn func(store.Conn) error) error {
	return errors.Join(d.Driver.InTx(ctx, func(c store.Conn) error { return errors.Join(fn(c), d.op().Call(ctx, nil)) }), d.outcome)
}

// lateWriters store the key A in transactions that have passed every check when they stall.
var lateWriters = map[string]func(*site) *stall{
	"a new entity": func(s *site) *stall {
		es, c := s.entities(), s.creation("A")
		return s.stalled(func(st *stall) error {
			return stalling{Driver: es.Driver, stall: st}.InTx(s.t.Context(), func(conn store.Conn) error {
				return conn.Run(s.t.Context(), store.Optimistic([]*store.Change{c})...)
			})
		})
	},
	"a malformed record": func(s *site) *stall { return s.stalledMalformed(nil) },
}

var malformedA = []store.BadRecord{{Key: "A", Cause: "torn", Body: &entity.Body{Record: stream.Record{Key: []byte("A"), Value: []byte("{")}}}}

func (s *site) stalledMalformed(outcome error) *stall {
	es, era := s.entities(), s.era()
	return s.stalled(func(st *stall) error {
		es.Driver = stalling{es.Driver, st, outcome}
		_, _, err := es.In(era).KeepMalformed(s.t.Context(), malformedA, 1)
		return err
	})
}

// overtake runs work, and lets the stalled transaction commit once that has ended or waits for it.
func (s *site) overtake(st *stall, work func(store.Entities) error) (late error) {
	s.t.Helper()
	es, polls := s.entities(), &pollCounter{}
	polls.Driver, es.Driver = es.Driver, polls
	ended := make(chan error, 1)
	go func() { ended <- work(es) }()
	waiting := "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"
	if es.Dialect() == store.MySQL { // a write that is seen at all is most likely waiting
		waiting = "SELECT count(*) FROM information_schema.processlist WHERE db = database() AND info RLIKE '^(INSERT|UPDATE|DELETE)'"
	}
	eventually(s.t, "the work has ended or waits", true, func() bool {
		return len(ended) > 0 || polls.repeats() || s.column(waiting)[0] != "0"
	})
	late = st.end()
	check(s.t, <-ended)
	return late
}

// pollCounter notices when one query is all that is asked, again and again.
type pollCounter struct {
	store.Driver
	mu   sync.Mutex
	last string
	n    int
}

func (p *pollCounter) Query(ctx context.Context, sql string, args []any, each func(store.Row) error) error {
	p.mu.Lock()
	if p.n++; p.last != sql {
		p.last, p.n = sql, 0
	}
	p.mu.Unlock()
	return p.Driver.Query(ctx, sql, args, each)
}

func (p *pollCounter) repeats() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.n > 2
}

// clearing takes the machine to that stage of a rebuild.
func (s *site) clearing() store.Rebuilding {
	s.t.Helper()
	check(s.t, store.Rebuilding{Entities: s.entities(), Era: s.era()}.Enter(s.t.Context(), store.Clearing))
	return store.Rebuilding{Entities: s.entities(), Era: s.era()}
}

func onBoundPostgres(t *testing.T, name string, test func(*testing.T, *site)) {
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		s := postgresSite(t)
		s.feed("B1 create")
		test(t, s)
	})
}

func onBoundServers(t *testing.T, name string, test func(*testing.T, *site)) {
	onBoundPostgres(t, name+" on postgres", test)
	t.Run(name+" on mysql", func(t *testing.T) {
		t.Parallel()
		s := mysqlSite(t)
		s.feed("B1 create")
		test(t, s)
	})
}

func TestLateCommitOutlivesNoRebuildOrDrop(t *testing.T) {
	t.Parallel()
	for name, write := range lateWriters {
		onBoundServers(t, "a rebuild and "+name, func(t *testing.T, s *site) {
			r := store.Rebuilding{Era: s.era()}
			check(t, s.overtake(write(s), func(es store.Entities) (err error) {
				r.Entities = es
				if err = r.Enter(t.Context(), store.Clearing); err == nil { // which on MySQL is what waits
					*r.Era, err = store.ReadEra(t.Context(), es, "order")
				}
				for c, more := r.Clearer(&store.Replay{}, func(context.Context) (bool, error) { return false, nil }), true; more && err == nil; {
					more, err = c.Step(t.Context())
				}
				return err
			}))
			equal(t, "rows that are left", "0", s.rowsOf("A"))
		})
		onBoundServers(t, "a drop and "+name, func(t *testing.T, s *site) {
			check(t, s.overtake(write(s), func(es store.Entities) error {
				return es.Drop(t.Context(), "", func() entity.Micros { return 1 }, func(int64) {})
			}))
			equal(t, "rows that are left", "0", s.rowsOf("A"))
		})
	}
}

func TestFormerLeadersHookClearsNothingThatWasReplayed(t *testing.T) {
	t.Parallel()
	onBoundServers(t, "late", func(t *testing.T, s *site) {
		r, clear := s.clearing(), store.Op{SQL: "DELETE FROM effects"}
		st := s.stalled(func(st *stall) error { return r.Clearer(nil, nil).Restart(t.Context(), []store.Op{st.op(), clear}) })
		t.Log("the former leader:", s.overtake(st, func(es store.Entities) error {
			for {
				if era, err := store.ReadEra(t.Context(), es, "order"); err != nil || era.Stage == store.Replaying {
					_, inserted := es.Exec(t.Context(), insertWhat, "B", "replayed")
					return errors.Join(err, inserted)
				}
				t.Log("the leader:", r.Clearer(nil, nil).Restart(t.Context(), []store.Op{clear}))
			}
		}))
		s.wantEffects("B", "replayed")
	})
}

func TestForgetLeavesNothingOfAConcurrentWriter(t *testing.T) {
	t.Parallel()
	forget := func(s *site, key string, ops ...store.Op) func(store.Entities) error {
		return func(es store.Entities) error { return es.Forget(s.t.Context(), key, "", 1, ops) }
	}
	for _, first := range []bool{true, false} {
		run := func(name string, test func(*testing.T, *site)) {
			onBoundServers(t, fmt.Sprint(name, ", the machine's first: ", first), func(t *testing.T, s *site) {
				if !first {
					check(t, forget(s, "B")(s.entities()))
				}
				test(t, s)
				equal(t, "rows that are left", "0", s.rowsOf("A"))
				equal(t, "later events that count as forgotten", 1, s.feed("A1 create").Events["forgotten"])
			})
		}
		for name, write := range lateWriters {
			run(name+" commits late", func(t *testing.T, s *site) { check(t, s.overtake(write(s), forget(s, "A"))) })
		}
		run("the writer of a malformed record dies", func(t *testing.T, s *site) {
			died := errors.New("died")
			equal(t, "it has died", true, errors.Is(s.overtake(s.stalledMalformed(died), forget(s, "A")), died))
			_, forgotten, err := s.entities().KeepMalformed(t.Context(), malformedA, 1)
			check(t, err)
			equal(t, "records that the next owner counts as forgotten", 1, forgotten)
		})
		run("it commits late itself", func(t *testing.T, s *site) {
			c, es := s.creation("A"), s.entities()
			check(t, s.overtake(s.stalled(func(st *stall) error { return forget(s, "A", st.op())(es) }), func(es store.Entities) error {
				return es.Commit(t.Context(), []*store.Change{c}, func(store.Times) {})
			}))
		})
	}
}
