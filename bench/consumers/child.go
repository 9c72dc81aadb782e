package main

import (
	"bufio"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"runtime/pprof"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/inorder/inorder/config"
)

// childVariable, in the environment, makes this program one process of a crew.
const childVariable = "INORDER_BENCH_CHILD"

// job is what a process is to do.
type job struct {
	Contender, Workload string
	Machine             config.Machine
	Events              int
	tuning
	Kafka, Topic, Group string
	Share               int // of the partitions
	Database, Redis     string
	Profile             string // the start of the files' names
	Java                *javaJob
}

// summary is what a process measured.
type summary struct {
	// First is when its first record came, and Last when its last commit
	// returned, in Unix nanoseconds.
	First, Last      int64
	Allocs, Bytes    uint64
	Holds, Latencies []time.Duration
}

// child is a process of a crew, as it sees itself.
type child struct {
	job
	w    workload
	pool *pgxpool.Pool
	db   *sql.DB // in its place, on MySQL

	settled  chan struct{} // closed once it has its share of the partitions
	settle   sync.Once
	released chan struct{} // closed once all have

	first, last, done atomic.Int64
	mu                sync.Mutex
	summary           summary
}

// runner is a contender that is ready to consume.
type runner struct {
	run func(context.Context) error
	// count, if set, replaces the count of calls to child.finished.
	count func() int64
}

func runChild() error {
	input, output := bufio.NewReader(os.Stdin), json.NewEncoder(os.Stdout)
	reach := func(stage string) error {
		err := output.Encode(message{Stage: stage})
		_, unanswered := input.ReadString('\n')
		return errors.Join(err, unanswered)
	}
	ctx := context.Background()
	c, r, err := newChild(ctx, input)
	if err != nil {
		return err
	}
	if err := reach(connected); err != nil {
		return err
	}
	ended := make(chan error, 1)
	go func() { ended <- errors.Join(errors.New(c.Contender+" stopped"), r.run(ctx)) }()
	select {
	case <-c.settled:
	case err := <-ended:
		return err
	}
	if err := reach(joined); err != nil {
		return err
	}
	stop := make(chan struct{})
	go func() { _, _ = io.Copy(io.Discard, input); close(stop) }()
	return c.work(r, output, stop, ended)
}

func newChild(ctx context.Context, input *bufio.Reader) (c *child, r runner, err error) {
	c = &child{settled: make(chan struct{}), released: make(chan struct{})}
	line, _ := input.ReadBytes('\n') // one that is cut short is not JSON
	if err := json.Unmarshal(line, &c.job); err != nil {
		return nil, r, err
	}
	if c.w, err = workloadNamed(c.Workload); err != nil {
		return nil, r, err
	}
	if c.w.onMySQL {
		c.db, err = c.openMySQL(ctx)
	} else {
		c.pool, err = openPool(ctx, c.Database, c.Pool, c.w.latency)
	}
	if err != nil {
		return nil, r, err
	}
	switch c.Contender {
	case inorder, inorderPure, inorderSQL:
		r, err = c.newInorder(ctx)
	case batching:
		r.run = c.runBatching
	case floor:
		r.run = c.runFloor
	default:
		r, err = c.newPeer(ctx)
	}
	if r.count == nil {
		r.count = c.done.Load
	}
	return c, r, err
}

// work lets the contender go, and reports progress until it is told to stop.
func (c *child) work(r runner, output *json.Encoder, stop <-chan struct{}, ended <-chan error) error {
	endProfile, err := startProfile(c.Profile)
	if err != nil {
		return err
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	close(c.released)
	for tick := time.Tick(25 * time.Millisecond); ; {
		select {
		case err := <-ended:
			return err
		case <-tick:
			if err := output.Encode(message{Done: int(r.count())}); err != nil {
				return err
			}
		case <-stop:
			runtime.ReadMemStats(&after)
			if err := endProfile(); err != nil {
				return err
			}
			c.mu.Lock()
			defer c.mu.Unlock()
			s := &c.summary
			s.First, s.Last = c.first.Load(), c.last.Load()
			s.Allocs, s.Bytes = after.Mallocs-before.Mallocs, after.TotalAlloc-before.TotalAlloc
			return output.Encode(message{Summary: s})
		}
	}
}

func startProfile(prefix string) (end func() error, err error) {
	if prefix == "" {
		return func() error { return nil }, nil
	}
	if err := os.MkdirAll(filepath.Dir(prefix), 0o755); err != nil {
		return nil, err
	}
	cpu, cpuErr := os.Create(prefix + ".cpu.pprof")
	allocs, allocsErr := os.Create(prefix + ".allocs.pprof")
	if err := errors.Join(cpuErr, allocsErr); err != nil {
		return nil, err
	}
	return func() error {
		pprof.StopCPUProfile()
		runtime.GC()
		return errors.Join(pprof.Lookup("allocs").WriteTo(allocs, 0), cpu.Close(), allocs.Close())
	}, pprof.StartCPUProfile(cpu)
}

// assigned takes note of how many partitions the process has.
func (c *child) assigned(partitions int) {
	if partitions == c.Share {
		c.settle.Do(func() { close(c.settled) })
	}
}

// awaitRelease holds records back until every process has its partitions.
func (c *child) awaitRelease(ctx context.Context) error {
	select {
	case <-c.released:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// received starts the clock, the first time.
func (c *child) received() {
	if c.first.Load() == 0 {
		c.first.CompareAndSwap(0, time.Now().UnixNano())
	}
}

// committed moves the end of the run to now.
func (c *child) committed() {
	for now := time.Now().UnixNano(); ; {
		if last := c.last.Load(); last >= now || c.last.CompareAndSwap(last, now) {
			return
		}
	}
}

// finished counts events whose commit has just returned.
func (c *child) finished(n int) {
	c.committed()
	c.done.Add(int64(n))
}

// timeSince records the latency of an event whose commit has just returned.
func (c *child) timeSince(sent int64) {
	if sent != 0 {
		c.sample(&c.summary.Latencies, time.Since(time.Unix(0, sent)))
	}
}

func (c *child) sample(samples *[]time.Duration, d time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	*samples = append(*samples, d)
}
