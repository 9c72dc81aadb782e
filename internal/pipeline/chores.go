package pipeline

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/inorder/inorder/internal/entity"
	"github.com/inorder/inorder/internal/store"
)

const (
	// choreTime is about the longest that chores keep the timers waiting, but for a hook.
	choreTime = 250 * time.Millisecond
	// choreRest is the wait after one has failed.
	choreRest = 2 * entity.Micros(time.Second/time.Microsecond)
)

// doChores sees to the requests that are for the machine's leader, and reports whether any goes on.
func (u *upkeep) doChores(ctx context.Context) (more bool, err error) {
	if a := u.latest(); (a == nil || !a.leads(u.m)) && u.retry == nil {
		return false, nil
	}
	limited, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	chores, err := u.entities(u.m).Chores(limited)
	if u.retry != nil && err == nil && !slices.ContainsFunc(chores, func(c store.Repair) bool { return c.ID == u.retry.id }) {
		u.retry = nil // another has finished it
	}
	began, rested := time.Now(), u.micros() >= u.choresRest
	for i := 0; i < len(chores) && ctx.Err() == nil; i++ {
		if time.Since(began) > choreTime {
			return true, err
		}
		if c := &chores[i]; c.Result == "" || rested {
			goesOn, failure := u.doChore(ctx, c)
			more, err = more || goesOn, errors.Join(err, failure)
		}
	}
	return more, err
}

// doChore leaves what went wrong where the operator sees it.
func (u *upkeep) doChore(ctx context.Context, c *store.Repair) (more bool, err error) {
	limited, cancel := context.WithTimeout(ctx, u.HandlerTimeout+commitTimeout)
	defer cancel()
	switch c.Action {
	case store.RetryMalformed:
		more, err = u.retryMalformed(limited, c.ID)
	case store.Rebuild:
		more, err = u.stepRebuild(limited, c.ID)
	case store.Forget:
		err = u.forget(limited, c)
	}
	trouble := ""
	if errors.Is(err, store.ErrOutdated) || ctx.Err() != nil {
		return false, nil
	} else if err != nil {
		trouble, more, u.choresRest = err.Error(), false, u.micros()+choreRest
		u.log.warn("an operator's request failed; trying again", "machine", u.m.Name, "action", c.Action, "error", err)
	}
	if trouble == c.Result {
		return more, nil
	}
	return more, u.entities(u.m).NoteTrouble(limited, c.ID, trouble)
}

func (u *upkeep) forget(ctx context.Context, c *store.Repair) error {
	if u.m.Erase == nil { // the request was made for the hook's sake
		return errors.New("the consumer that has the machine's first partition has no OnForget hook; deploy one, or run `inorder forget` again to do without")
	}
	var ops []store.Op
	if _, err := u.invoke(func(ctx context.Context) (err error) {
		ops, err = u.m.Erase(ctx, c.Key)
		return err
	}); err != nil {
		return fmt.Errorf("the OnForget hook failed: %w", err)
	}
	return u.entities(u.m).Forget(ctx, c.Key, c.Reason, u.micros(), ops)
}
