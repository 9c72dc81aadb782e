package lock

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"time"
)

// MaxKeyLength is the length in bytes of the longest key.
const MaxKeyLength = 1024

const (
	defaultTTL     = 10 * time.Second
	defaultMaxWait = 30 * time.Second
	minTTL         = 50 * time.Millisecond
	maxTTL         = 24 * time.Hour
)

var resourceName = regexp.MustCompile(`^[A-Za-z0-9_.-]{1,64}$`)

// Config describes a [Locker]. The zero value is usable.
type Config struct {
	// Resource names the class of things locked, such as "stock". Lockers
	// exclude each other only within one resource. It is also the label of
	// the measurements. Up to 64 letters, digits, '_', '.' and '-'; the
	// default is "default".
	Resource string
	// TTL is how long a lock outlives its last renewal, and so how long a
	// dead holder blocks the others. From 50ms to 24h; the default is 10s.
	TTL time.Duration
	// RenewEvery is at most half of TTL; the default is a third.
	RenewEvery time.Duration
	// MaxWait bounds one call to acquire, for all its keys together. The
	// default is 30s.
	MaxWait time.Duration
	// OnLoss says what becomes of work whose lease is lost. The default is
	// [Fail].
	OnLoss LossPolicy
	// Guard, if set, claims every grant before the caller sees it.
	Guard Guard
	// Observer, if set, receives the measurements.
	Observer Observer
}

// LossPolicy says what becomes of work whose lease is lost.
type LossPolicy int

const (
	// Fail cancels the lease's context, and Do returns [ErrLost].
	Fail LossPolicy = iota
	// Continue lets the work run on and leaves the verdict to the guard: its
	// writes land unless a later owner has claimed the key. It needs
	// Config.Guard.
	Continue
)

func (c Config) withDefaults() Config {
	c.Resource = cmp.Or(c.Resource, "default")
	c.TTL = cmp.Or(c.TTL, defaultTTL)
	c.RenewEvery = cmp.Or(c.RenewEvery, c.TTL/3)
	c.MaxWait = cmp.Or(c.MaxWait, defaultMaxWait)
	if c.Observer == nil {
		c.Observer = unobserved{}
	}
	return c
}

func (c Config) validate() error {
	switch {
	case !resourceName.MatchString(c.Resource):
		return fmt.Errorf("lock: Resource (%q) must be up to 64 letters, digits, '_', '.' and '-'", c.Resource)
	case c.TTL < minTTL || c.TTL > maxTTL:
		return fmt.Errorf("lock: TTL (%v) must be between %v and %v", c.TTL, minTTL, maxTTL)
	case c.RenewEvery < time.Millisecond || c.RenewEvery > c.TTL/2:
		return fmt.Errorf("lock: RenewEvery (%v) must be between 1ms and half of TTL (%v)", c.RenewEvery, c.TTL)
	case c.MaxWait < time.Millisecond:
		return fmt.Errorf("lock: MaxWait (%v) must be at least 1ms; use TryAcquire not to wait", c.MaxWait)
	case c.OnLoss != Fail && c.OnLoss != Continue:
		return fmt.Errorf("lock: OnLoss (%d) must be Fail or Continue", c.OnLoss)
	case c.OnLoss == Continue && c.Guard == nil:
		return errors.New("lock: OnLoss Continue needs a Guard, or nothing stops a former owner's writes")
	}
	return nil
}

type unobserved struct{}

func (unobserved) Requested(string, int, int)    {}
func (unobserved) Waited(string, time.Duration)  {}
func (unobserved) Held(string, time.Duration)    {}
func (unobserved) TimedOut(string, TimeoutCause) {}
