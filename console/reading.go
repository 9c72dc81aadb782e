package console

import (
	"context"
	"maps"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// A page waits this long for its readings. It then shows the ones before, or leaves room.
	defaultPatience = 700 * time.Millisecond
	// A slow reading serves for this many times as long as it took, so that watching
	// costs the store little, but no longer than these.
	reuse                     = 10
	longestReuse, failedReuse = time.Minute, 5 * time.Second
	// Past this many, finished readings that no longer serve are dropped.
	keptReadings = 200
)

// readings runs what may take longer than a page can wait. All who watch share them.
type readings struct {
	patience time.Duration

	mu    sync.Mutex
	byKey map[any]*reading
}

type reading struct {
	// running is closed when the reading under way ends, and nil if there is none.
	running chan struct{}
	// The rest is of the latest that ended, if at is not zero.
	value      any
	err        error
	at, serves time.Time
}

// glance is how long a page waits for what is not its subject. A reading that takes longer is slow.
func (rs *readings) glance() time.Duration { return rs.patience / 4 }

// start reads again, unless that is under way or the latest reading still serves.
func (rs *readings) start(ctx context.Context, key any, read func(context.Context) (any, error)) *reading {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	began := time.Now()
	r := rs.byKey[key]
	if r == nil {
		if len(rs.byKey) >= keptReadings {
			maps.DeleteFunc(rs.byKey, func(_ any, r *reading) bool { return r.running == nil && r.serves.Before(began) })
		}
		r = new(reading)
		rs.byKey[key] = r
	}
	if r.running != nil || began.Before(r.serves) {
		return r
	}
	r.running = make(chan struct{})
	go func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), pageTimeout)
		defer cancel()
		value, err := read(ctx)
		rs.mu.Lock()
		defer rs.mu.Unlock()
		close(r.running)
		*r = reading{value: value, err: err, at: began}
		if took := time.Since(began); err != nil && took > rs.glance() {
			r.serves = time.Now().Add(failedReuse)
		} else if took > rs.glance() {
			r.serves = time.Now().Add(min(reuse*took, longestReuse))
		}
	}()
	return r
}

// await returns how r stands when it ends, or at the deadline.
func (rs *readings) await(r *reading, deadline time.Time) reading {
	current := func() reading {
		rs.mu.Lock()
		defer rs.mu.Unlock()
		return *r
	}
	if running := current().running; running != nil {
		select {
		case <-running:
		case <-time.After(time.Until(deadline)):
		}
	}
	return current()
}

// asked is a reading that a page has started.
type asked[T any] struct {
	p *page
	r *reading
}

// ask starts a reading of the store. It takes one of the lanes, since the store's
// connections are the consumer's too.
func ask[T any](ctx context.Context, p *page, lanes *semaphore.Weighted, key any, read func(context.Context) (T, error)) asked[T] {
	return asked[T]{p, p.readings.start(ctx, key, func(ctx context.Context) (any, error) {
		if lanes != nil {
			if err := lanes.Acquire(ctx, 1); err != nil {
				return nil, err
			}
			defer lanes.Release(1)
		}
		return read(ctx)
	})}
}

// answer returns nil if there is none yet. What is the page's subject gets all its patience.
func (a asked[T]) answer(subject bool) (*T, error) {
	p, patience := a.p, a.p.readings.glance()
	if subject {
		patience = p.readings.patience
	}
	r := p.readings.await(a.r, p.began.Add(patience))
	if r.at.IsZero() {
		p.Pending = true
		return nil, nil
	}
	if subject && r.at.Before(p.AsOf) {
		p.AsOf = r.at
	}
	if r.running != nil && (subject || p.began.Sub(r.at) > longestReuse) {
		p.Pending = true
	}
	if r.err != nil {
		return nil, r.err
	}
	return new(r.value.(T)), nil
}
