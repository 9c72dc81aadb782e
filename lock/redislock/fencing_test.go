package redislock

import (
	"context"
	"database/sql"
	"errors"
	"math/rand/v2"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	"github.com/redis/go-redis/v9"
	_ "modernc.org/sqlite"

	"github.com/inorder/inorder/internal/test/testenv"
	"github.com/inorder/inorder/lock"
	"github.com/inorder/inorder/lock/sqlguard"
)

// counter is the resource: a number that is read and written in separate steps.
type counter struct {
	db    *sql.DB
	guard *sqlguard.Guard
}

func newCounter(t *testing.T) counter {
	db, err := sql.Open("sqlite", filepath.Join(t.TempDir(), "db")+"?_pragma=synchronous(off)")
	want(t, err, nil)
	t.Cleanup(func() { _ = db.Close() })
	db.SetMaxOpenConns(1)
	guard, err := sqlguard.New(db, sqlguard.SQLite)
	want(t, err, nil)
	want(t, guard.Migrate(t.Context()), nil)
	_, err = db.Exec(`CREATE TABLE counter AS SELECT 0 AS n`)
	want(t, err, nil)
	return counter{db, guard}
}

func (c counter) read() (n int, err error) {
	err = c.db.QueryRow(`SELECT n FROM counter`).Scan(&n)
	return n, err
}

// write ignores the lease's context, as a process does that was paused.
func (c counter) write(lease *lock.Lease, n int) error {
	return c.guard.Write(context.Background(), lease, func(tx *sql.Tx) error {
		_, err := tx.Exec(`UPDATE counter SET n = ?`, n)
		return err
	})
}

func (c counter) writeUnguarded(_ *lock.Lease, n int) error {
	_, err := c.db.Exec(`UPDATE counter SET n = ?`, n)
	return err
}

// failOver promotes a replica that lacks the lock, under a holder.
func failOver(t *testing.T, client redis.UniversalClient, master, replica *testenv.Redis) {
	c := newCounter(t)
	x := open(t, client, lock.Config{TTL: time.Hour, RenewEvery: 100 * time.Millisecond, Guard: c.guard})
	y := open(t, client, lock.Config{TTL: time.Hour, Guard: c.guard})
	want(t, replica.Client(t).ConfigSet(t.Context(), "masterauth", "cannot reconnect").Err(), nil)
	want(t, master.Client(t).ClientKillByFilter(t.Context(), "type", "replica").Err(), nil)
	former := acquire(t, x)
	want(t, master.Kill(), nil)

	eventually(t, "the loss of the lease", func() bool { return former.Context().Err() != nil })
	want(t, context.Cause(former.Context()), lock.ErrLost)
	current := acquire(t, y)
	want(t, c.write(current, 1), nil)
	want(t, c.write(former, 2), lock.ErrFenced)
	want(t, former.Release(), lock.ErrLost)
	want(t, current.Release(), nil)
}

func TestSentinelFailover(t *testing.T) {
	t.Parallel()
	master := testenv.NewRedis(t)
	replica := testenv.NewRedisReplica(t, master)
	sentinel := testenv.NewRedisSentinel(t, master)
	failOver(t, closing(t, redis.NewFailoverClient(&redis.FailoverOptions{
		MasterName: testenv.SentinelMaster, SentinelAddrs: []string{sentinel.Addr},
	})), master, replica)
}

func TestClusterFailover(t *testing.T) {
	t.Parallel()
	nodes := testenv.NewRedisCluster(t, 3)
	master := nodes[nodes[0].Client(t).ClusterKeySlot(t.Context(), redisKey).Val()*3/16384]
	replica := testenv.NewRedisClusterReplica(t, nodes, master)
	failOver(t, closing(t, redis.NewClusterClient(&redis.ClusterOptions{
		Addrs: []string{nodes[0].Addr, nodes[1].Addr}, ClusterStateReloadInterval: time.Hour,
	})), master, replica)
}

// history has workers increment the counter, with faults between some reads and
// their writes.
type history struct {
	counter
	write func(*lock.Lease, int) error
	// loseData makes the servers forget the lock.
	loseData func() error
	began    time.Time

	faulting sync.Mutex
	mu       sync.Mutex
	ops      []porcupine.Operation
}

func (h *history) increment(ctx context.Context, worker int, l *lock.Locker, fault func() error) error {
	called := time.Since(h.began)
	err := l.Do(ctx, "k", func(_ context.Context, lease *lock.Lease) error {
		n, err := h.read()
		if err == nil && fault != nil {
			err = fault()
		}
		if err == nil {
			err = h.write(lease, n+1)
		}
		if err == nil {
			h.mu.Lock()
			defer h.mu.Unlock()
			h.ops = append(h.ops, porcupine.Operation{ClientId: worker, Call: int64(called), Output: n, Return: int64(time.Since(h.began))})
		}
		return err
	})
	if errors.Is(err, lock.ErrFenced) || errors.Is(err, lock.ErrLost) || errors.Is(err, lock.ErrUnavailable) {
		return nil // it wrote nothing, or is recorded
	}
	return err
}

func (h *history) run(t *testing.T, connect func(lock.Config) (*lock.Locker, *network), cfg lock.Config) bool {
	const workers = 4
	seed := rand.Uint64()
	t.Logf("seed %d", seed)
	rival, _ := connect(cfg)
	h.began = time.Now()
	lockers, networks := make([]*lock.Locker, workers), make([]*network, workers)
	for i := range workers {
		lockers[i], networks[i] = connect(cfg)
	}
	inParallel(t, workers, func(i int) error {
		faults := map[int]func() error{}
		for _, step := range rand.New(rand.NewPCG(seed, uint64(i))).Perm(25)[:1+i%2] {
			faults[step] = func() error { return h.overtake(t.Context(), rival, workers, i == 0, networks[i]) }
		}
		for step := range 25 {
			if err := h.increment(t.Context(), i, lockers[i], faults[step]); err != nil {
				return err
			}
		}
		return nil
	})
	if len(h.ops) < 50 {
		t.Fatalf("only %d increments succeeded", len(h.ops))
	}
	return porcupine.CheckOperations(porcupine.Model{
		Init: func() any { return 0 },
		Step: func(state, _, read any) (bool, any) { return state == read, state.(int) + 1 },
	}, h.ops)
}

// overtake takes the lock from under its holder, by cutting the holder off or
// by losing data, and lets a rival increment.
func (h *history) overtake(ctx context.Context, rival *lock.Locker, id int, cutOff bool, n *network) error {
	if cutOff {
		n.stall()
		defer n.resume()
	} else {
		h.faulting.Lock()
		err := h.loseData()
		h.faulting.Unlock()
		if err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second) // Redlock may ride out the fault
	defer cancel()
	if err := h.increment(ctx, id, rival, nil); ctx.Err() == nil {
		return err
	}
	return nil
}

func TestHistoriesUnderFaultsAreLinearizable(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		name             string
		redlock, guarded bool
	}{{"Single", false, true}, {"Redlock", true, true}, {"ButNotWithoutTheGuard", false, false}} {
		t.Run(test.name, func(t *testing.T) {
			servers := newMasters(t)
			h := &history{counter: newCounter(t)}
			cfg := lock.Config{TTL: 500 * time.Millisecond}
			if h.write = h.writeUnguarded; test.guarded {
				h.write, cfg.Guard, cfg.OnLoss = h.counter.write, h.guard, lock.Continue
			}
			h.loseData = func() (err error) {
				// All down at once; a renewal would mend one restart at a time.
				for _, fault := range []func(*testenv.Process) error{kill, start} {
					for _, server := range servers[:3] {
						err = errors.Join(err, fault(server.Process))
					}
				}
				return err
			}
			linearizable := h.run(t, func(cfg lock.Config) (*lock.Locker, *network) {
				n := newNetwork(t, servers...)
				if test.redlock {
					return openRedlock(t, servers, n, cfg), n
				}
				return open(t, closing(t, redis.NewClient(&redis.Options{Addr: servers[0].Addr, Dialer: n.dial})), cfg), n
			}, cfg)
			if linearizable != test.guarded {
				t.Fatalf("linearizable: %v", linearizable)
			}
		})
	}
}
