package redislock

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/inorder/inorder/internal/test/testenv"
	"github.com/inorder/inorder/lock"
)

var patient = lock.Config{TTL: time.Hour}

// openProxied returns a Locker that has loaded its script through a proxy.
func openProxied(t *testing.T, server *testenv.Redis, cfg lock.Config) (*lock.Locker, *testenv.Proxy) {
	proxy := testenv.NewProxy(t, server.Addr)
	l := open(t, closing(t, redis.NewClient(&redis.Options{Addr: proxy.Addr})), cfg)
	want(t, l.Do(t.Context(), "warm", nothing), nil)
	return l, proxy
}

func awaitWaiters(t *testing.T, client *redis.Client, n int) {
	t.Helper()
	eventually(t, fmt.Sprint(n, " waiters"), func() bool {
		fields := client.HKeys(t.Context(), redisKey).Val()
		return len(slices.DeleteFunc(fields, func(f string) bool { return f[0] != '@' })) == n
	})
}

// raw runs operations on the lock "k" as one batch.
func raw(t *testing.T, client *redis.Client, ttl time.Duration, calls ...*call) {
	t.Helper()
	for _, c := range calls {
		c.key = redisKey
	}
	want(t, newNode(client, ttl, "raw").script.run(t.Context(), calls), nil)
}

// runAhead leaves the traces of a grant made while the clock was ahead.
func runAhead(t *testing.T, client *redis.Client, by time.Duration) (token int64) {
	token = time.Now().Add(by).UnixMicro()
	raw(t, client, time.Hour, &call{op: opTry, owner: "x"}, &call{op: opRenew, owner: "x", number: token})
	raw(t, client, time.Hour, &call{op: opRelease, owner: "x"})
	return token
}

func TestWaitersAreServedInTurn(t *testing.T) {
	server := testenv.NewRedis(t)
	client := server.Client(t)
	lockers := []*lock.Locker{open(t, client, patient), open(t, client, patient), open(t, client, patient)}
	lease := acquire(t, lockers[0])
	const waiters, quitter = 9, 4
	served, done := make(chan int, waiters), make(chan error, waiters)
	impatient, quit := context.WithCancel(t.Context())
	defer quit()
	for i := range waiters {
		ctx := t.Context()
		if i == quitter {
			ctx = impatient
		}
		go func() {
			done <- lockers[i%3].Do(ctx, "k", func(context.Context, *lock.Lease) error { served <- i; return nil })
		}()
		awaitWaiters(t, client, i+1)
	}
	quit()
	want(t, <-done, context.Canceled)
	want(t, lease.Release(), nil)
	for i := range waiters {
		if i == quitter {
			continue
		}
		want(t, <-done, nil)
		if got := <-served; got != i {
			t.Fatalf("waiter %d was served in the place of %d", got, i)
		}
	}
	wantNoKeys(t, server)
}

// Only a handover that was heard is shorter than the TTL; one found by asking
// again is not.
func TestWaiterIsWokenByTheRelease(t *testing.T) {
	client := testenv.NewRedis(t).Client(t)
	s := newSingle(client, lock.Config{Resource: "default", TTL: patient.TTL})
	defer s.Close()
	holder := open(t, client, patient)
	eventually(t, "a heard handover", func() bool {
		lease := acquire(t, holder)
		granted := make(chan lock.Grant)
		go func() {
			grant, _ := s.Acquire(t.Context(), lock.Request{Key: "k", Owner: "w", Wait: true, Deadline: time.Now().Add(time.Minute)})
			granted <- grant
		}()
		awaitWaiters(t, client, 1)
		want(t, lease.Release(), nil)
		grant := <-granted
		want(t, grant.Handle.Release(), nil)
		return grant.Contended && grant.TTL == placeTerm(patient.TTL)
	})
}

func TestDeadWaitersDoNotBlockTheQueue(t *testing.T) {
	t.Parallel()
	server := testenv.NewRedis(t)
	client := server.Client(t)
	l := open(t, client, patient)
	lease := acquire(t, l)
	for i := range 100 { // one after another, they would outlast MaxWait
		raw(t, client, time.Hour, &call{op: opWait, owner: strconv.Itoa(i)})
	}
	want(t, lease.Release(), nil)
	wantHeld(t, l)
	want(t, acquire(t, l).Release(), nil)
	wantNoKeys(t, server)
}

func TestWaiterNeedsNoChannel(t *testing.T) {
	t.Parallel()
	server := testenv.NewRedis(t, "user default on nopass ~inorder:lock:* resetchannels +@all")
	l := open(t, server.Client(t), patient)
	lease := acquire(t, l)
	done := make(chan error)
	go func() { done <- l.Do(t.Context(), "k", nothing) }()
	awaitWaiters(t, server.Client(t), 1)
	want(t, lease.Release(), nil)
	want(t, <-done, nil)
}

func TestLostRepliesToAcquireAndRelease(t *testing.T) {
	server := testenv.NewRedis(t)
	l, proxy := openProxied(t, server, patient)
	dropped := proxy.DropReply(redisKey)
	lease := acquire(t, l)
	<-dropped
	wantHeld(t, l)
	dropped = proxy.DropReply(redisKey)
	want(t, lease.Release(), nil)
	<-dropped
	wantNoKeys(t, server)
}

func TestFailedRenewalIsRetried(t *testing.T) {
	t.Parallel()
	server := testenv.NewRedis(t)
	l, proxy := openProxied(t, server, lock.Config{TTL: time.Second})
	lease := acquire(t, l)
	<-proxy.DropReply(redisKey)
	_, err := open(t, server.Client(t), lock.Config{MaxWait: 1200 * time.Millisecond}).Acquire(t.Context(), "k")
	want(t, err, lock.ErrTimeout)
	want(t, lease.Release(), nil)
}

func TestOperationsAreSafeToRepeat(t *testing.T) {
	server := testenv.NewRedis(t)
	client := server.Client(t)
	twice := func(op operation, owner string) (first, second int64) {
		a, b := &call{op: op, owner: owner}, &call{op: op, owner: owner}
		raw(t, client, time.Hour, a)
		raw(t, client, time.Hour, b)
		return a.result, b.result
	}
	token, again := twice(opTry, "x")
	if token <= 0 || again != token {
		t.Fatalf("tokens %d and %d", token, again)
	}
	twice(opWait, "y")
	awaitWaiters(t, client, 1)
	if first, second := twice(opRelease, "x"); first != 1 || second != 0 {
		t.Fatalf("releases gave %d and %d", first, second)
	}
	if stale, _ := twice(opRenew, "x"); stale != 0 {
		t.Fatal("the former owner renewed")
	}
	if next, again := twice(opKeep, "y"); next <= token || again != next {
		t.Fatalf("tokens %d and %d after %d", next, again, token)
	}
	twice(opRelease, "y")
	wantNoKeys(t, server)
}

func TestKeyStaysUntilTheClockPassesItsToken(t *testing.T) {
	server := testenv.NewRedis(t)
	l := open(t, server.Client(t), patient)
	last := runAhead(t, server.Client(t), 300*time.Millisecond)
	for i := range 4 {
		if i == 3 {
			wantNoKeys(t, server)
		}
		lease := acquire(t, l)
		token := lease.Fences()[0].Token
		if token <= last {
			t.Fatalf("token %d after %d", token, last)
		}
		last = token
		want(t, lease.Release(), nil)
	}
}

func TestRestartLosesTheLockButTokensGrow(t *testing.T) {
	server := testenv.NewRedis(t)
	l := open(t, server.Client(t), patient)
	former := acquire(t, l)
	want(t, server.Kill(), nil)
	_, err := l.TryAcquire(t.Context(), "other")
	want(t, err, lock.ErrUnavailable)
	want(t, server.Start(), nil)
	current := acquire(t, open(t, server.Client(t), patient))
	wantLater(t, current, former)
	want(t, former.Release(), lock.ErrLost)
	want(t, current.Release(), nil)
}

func TestForeignKeyFailsAlone(t *testing.T) {
	client := testenv.NewRedis(t).Client(t)
	want(t, client.LPush(t.Context(), "list", "x").Err(), nil)
	want(t, client.Set(t.Context(), "text", "x", 0).Err(), nil)
	want(t, client.HSet(t.Context(), "hash", "x", "y").Err(), nil)
	batch := []*call{{op: opTry, key: "free", owner: "x"}}
	for _, key := range []string{"list", "text", "hash"} {
		batch = append(batch, &call{op: opWait, key: key, owner: "x"})
	}
	want(t, newNode(client, time.Hour, "raw").script.run(t.Context(), batch), nil)
	for _, c := range batch {
		if (c.err == nil) != (c.key == "free") {
			t.Errorf("%s: result %d, error %v", c.key, c.result, c.err)
		}
	}
}

func TestFullRedisStillReleases(t *testing.T) {
	server := testenv.NewRedis(t)
	client := server.Client(t)
	l := open(t, client, patient)
	lease := acquire(t, l)
	want(t, client.ConfigSet(t.Context(), "maxmemory", "1").Err(), nil)
	_, err := l.Acquire(t.Context(), "other")
	if want(t, err, lock.ErrUnavailable); !strings.Contains(err.Error(), "OOM") {
		t.Errorf("%v does not name the cause", err)
	}
	want(t, lease.Release(), nil)
	wantNoKeys(t, server)
}

func TestManyCallersOnManyKeys(t *testing.T) {
	t.Parallel()
	for name, connect := range map[string]func(*testing.T) redis.UniversalClient{
		"standalone": func(t *testing.T) redis.UniversalClient { return testenv.NewRedis(t).Client(t) },
		// A plain client cannot know that its server refuses scripts across slots.
		"sharded": func(t *testing.T) redis.UniversalClient { return testenv.NewRedisCluster(t, 1)[0].Client(t) },
	} {
		t.Run(name, func(t *testing.T) {
			l := open(t, connect(t), patient)
			inParallel(t, 4*maxBatch, func(i int) error { return l.Do(t.Context(), strconv.Itoa(i/2), nothing) })
		})
	}
}

func FuzzParseHandover(f *testing.F) {
	f.Add("owner 1 1798865552123457")
	f.Add("owner 1")
	f.Fuzz(func(t *testing.T, payload string) {
		owner, h, ok := parseHandover(payload)
		again, same, _ := parseHandover(fmt.Sprint(owner, " ", h.attempt, " ", h.token))
		if ok && (again != owner || same != h || strings.Count(payload, " ") != 2) {
			t.Fatalf("%q gave %q %v", payload, owner, h)
		}
	})
}

// The common cases keep their own results when others in the batch meet a rival.
func TestBatchWithOneContendedLock(t *testing.T) {
	script := newNode(testenv.NewRedis(t).Client(t), time.Hour, "raw").script
	held, leaving := &call{op: opTry, key: "held", owner: "x"}, &call{op: opTry, key: "left", owner: "x"}
	want(t, script.run(t.Context(), []*call{held, leaving}), nil)
	release, stale := &call{op: opRelease, key: "left", owner: "x"}, &call{op: opRelease, key: "held", owner: "y"}
	take, wait := &call{op: opTry, key: "left", owner: "y"}, &call{op: opWait, key: "held", owner: "y"}
	want(t, script.run(t.Context(), []*call{wait, take, stale, release}), nil)
	if leaving.result <= 1 || release.result != 1 || stale.result != 0 || take.result <= leaving.result || wait.result >= 0 {
		t.Fatalf("granted %d, released %d, stale release %d, granted %d, wait %d",
			leaving.result, release.result, stale.result, take.result, wait.result)
	}
}

// The key's expiry is written only when it changes, but is never missing or early.
func TestQueueLastsAsLongAsItsHolderOrWaiters(t *testing.T) {
	t.Parallel()
	client := testenv.NewRedis(t).Client(t)
	lasts := func(least, most time.Duration) {
		t.Helper()
		if left := client.PTTL(t.Context(), redisKey).Val(); left < least || left > most {
			t.Fatalf("the key lasts %v, not %v to %v", left, least, most)
		}
	}
	raw(t, client, time.Hour, &call{op: opTry, owner: "x"})
	raw(t, client, time.Hour, &call{op: opWait, owner: "y"}, &call{op: opWait, owner: "z"})
	lasts(50*time.Minute, 61*time.Minute)
	raw(t, client, 2*time.Hour, &call{op: opRenew, owner: "x"})
	lasts(110*time.Minute, 121*time.Minute)
	raw(t, client, time.Hour, &call{op: opRelease, owner: "x"})
	eventually(t, "the dead waiters' key is gone", func() bool { return client.Exists(t.Context(), redisKey).Val() == 0 })
}
