package redislock

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"
)

// vote counts the masters' answers to one operation.
type vote struct {
	calls []*call // by node
	done  chan *call

	ayes    []*call
	noes    int
	errors  int
	highest int64 // result among the ayes
	cause   error
}

func newVote(masters int) *vote {
	return &vote{calls: make([]*call, masters), done: make(chan *call, masters)}
}

func (v *vote) majority() int { return len(v.calls)/2 + 1 }

func (v *vote) won() bool { return len(v.ayes) >= v.majority() }

// lost reports whether the noes alone rule out a majority.
func (v *vote) lost() bool { return len(v.calls)-v.noes < v.majority() }

// quorate reports whether enough masters answered to tell contention from an
// outage.
func (v *vote) quorate() bool { return v.lost() || len(v.ayes)+v.noes >= v.majority() }

func (v *vote) agreed(node int) bool { return slices.Contains(v.ayes, v.calls[node]) }

// count returns as soon as the outcome is certain, so a dead minority costs
// nothing. Once a majority has answered, it waits only for grace more.
func (v *vote) count(ctx context.Context, deadline time.Time, grace time.Duration) {
	for range v.calls {
		c, ok := receive(ctx, deadline, v.done)
		if !ok {
			return
		}
		v.add(c)
		if v.won() || v.lost() || len(v.calls)-v.errors < v.majority() {
			return
		}
		if v.quorate() {
			deadline = within(grace, deadline)
		}
	}
}

func (v *vote) add(c *call) {
	switch {
	case c.err != nil:
		v.errors++
		v.cause = c.err
	case c.result > 0:
		v.ayes = append(v.ayes, c)
		v.highest = max(v.highest, c.result)
	default:
		v.noes++
	}
}

func (v *vote) failure() error {
	return fmt.Errorf("%d of %d masters agreed: %w", len(v.ayes), len(v.calls), cmp.Or(v.cause, errNoAnswer))
}
