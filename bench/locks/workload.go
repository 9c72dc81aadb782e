package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

type workload struct {
	name       string
	goroutines int
	// clients is how many independent instances of the library the goroutines
	// are spread over, as if in separate processes.
	clients int
	oneKey  bool
	hold    time.Duration
}

var workloads = []workload{
	{name: "1 goroutine", goroutines: 1, clients: 1},
	{name: "64 goroutines, a key each", goroutines: 64, clients: 1},
	{name: "32 waiters, one key, held 1 ms", goroutines: 32, clients: 4, oneKey: true, hold: time.Millisecond},
	{name: "32 waiters, one key, held 0 ms", goroutines: 32, clients: 4, oneKey: true},
}

type result struct {
	perSecond    float64
	p99, longest float64 // waits, in milliseconds
}

// measure warms the library up and then runs the workload for about d.
func (w workload) measure(lib library, addr string, d time.Duration) (result, error) {
	lockers := make([]locker, w.clients)
	for i := range lockers {
		var err error
		if lockers[i], err = lib.open(addr); err != nil {
			return result{}, err
		}
		defer lockers[i].close()
	}
	if _, err := w.run(lockers, d/10); err != nil {
		return result{}, err
	}
	runtime.GC()
	return w.run(lockers, d)
}

// run counts the locks granted within d. Waits that are under way by then get
// the same time again, and count with the length that they have reached.
func (w workload) run(lockers []locker, d time.Duration) (result, error) {
	waits, errs := make([][]time.Duration, w.goroutines), make([]error, w.goroutines)
	var granted atomic.Int64
	var holders atomic.Int32
	var group sync.WaitGroup
	prefix := rand.Text()[:8] // a run that is cut off may leave its locks taken
	start := time.Now()
	for i := range w.goroutines {
		key, inside := prefix, &holders
		if !w.oneKey {
			key, inside = fmt.Sprint(prefix, "-", i), new(atomic.Int32)
		}
		group.Go(func() {
			ctx, cancel := context.WithDeadline(context.Background(), start.Add(2*d))
			defer cancel()
			waits[i], errs[i] = w.loop(ctx, lockers[i%len(lockers)], key, inside, start.Add(d))
			granted.Add(int64(len(waits[i]) - 1)) // the last one straddles the end
		})
	}
	group.Wait()
	if err := errors.Join(errs...); err != nil {
		return result{}, err
	}
	all := slices.Concat(waits...)
	slices.Sort(all)
	return result{
		perSecond: float64(granted.Load()) / d.Seconds(),
		p99:       all[len(all)*99/100].Seconds() * 1000,
		longest:   all[len(all)-1].Seconds() * 1000,
	}, nil
}

func (w workload) loop(ctx context.Context, l locker, key string, inside *atomic.Int32, end time.Time) ([]time.Duration, error) {
	var waits []time.Duration
	var asked time.Time
	var overlapped bool
	work := func() {
		waits = append(waits, time.Since(asked))
		overlapped = inside.Add(1) > 1
		time.Sleep(w.hold)
		inside.Add(-1)
	}
	for asked = time.Now(); len(waits) == 0 || asked.Before(end); asked = time.Now() {
		if err := l.do(ctx, key, work); err != nil {
			if deadline, _ := ctx.Deadline(); time.Now().After(deadline) {
				return append(waits, time.Since(asked)), nil
			}
			return nil, err
		}
		if overlapped {
			return nil, errors.New("two goroutines held one lock")
		}
	}
	return waits, nil
}
