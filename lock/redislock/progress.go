package redislock

import (
	"errors"
	"time"

	"github.com/inorder/inorder/lock"
)

// silence is how long Redis must go without answering to count as down rather
// than busy.
const silence = time.Second

// progress is what the attempts of one acquire have found so far.
type progress struct {
	contended bool
	answered  time.Time // when the lock was last found taken
	failures  int       // since then
	cause     error
}

func (p *progress) foundTaken() { *p = progress{contended: true, answered: time.Now()} }

func (p *progress) failed(err error) {
	p.failures++
	if p.cause == nil || !errors.Is(err, errNoAnswer) {
		p.cause = err
	}
}

// hopeless reports whether to give up before the deadline.
func (p *progress) hopeless(req lock.Request) bool {
	if p.contended {
		return !req.Wait
	}
	return p.failures >= maxFailures
}

func (p *progress) grant(h lock.Handle, token int64, since time.Time, term time.Duration) lock.Grant {
	return lock.Grant{Handle: h, Token: token, Since: since, TTL: term, Contended: p.contended}
}

func (p *progress) refusal(req lock.Request) (lock.Grant, error) {
	grant := lock.Grant{Contended: p.contended}
	cutShort := errors.Is(p.cause, errNoAnswer) && time.Since(p.answered) < silence
	switch {
	case p.cause != nil && !cutShort:
		return grant, unavailable(p.cause)
	case req.Wait:
		return grant, lock.ErrTimeout
	}
	return grant, lock.ErrHeld
}
