package pipeline

import (
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/entity"
	"github.com/inorder/inorder/internal/store"
)

// era is a machine's, with what it takes to work in it. It does not change.
type era struct {
	store.Era
	replay *store.Replay
	// cuts is where the stages Finishing and Replaying end. Nothing later is read until all partitions
	// have come that far, since a later copy of an event could otherwise overtake it, and count as new.
	cuts store.Stretches
}

// limit is the first offset of a partition that the machine must not take.
func (e *era) limit(p stream.Partition) stream.Offset {
	if e.Stage == store.Live {
		return noLimit
	}
	return e.cuts[p].Cut
}

// continues says that what was read in an earlier era holds in this one.
func (e *era) continues(was *era) bool {
	return e.Round == was.Round && e.Stage == was.Stage && maps.Equal(e.cuts, was.cuts)
}

// replays says that a call is one that has committed in an earlier round.
func (e *era) replays(key string, t *entity.Task) bool {
	return e.Round > 0 && e.replay.Handled(&t.Body.Record, key, &t.Identity, t.Kind == entity.Compensate)
}

func (l *loop) readEra(ctx context.Context, m *Machine, stored *store.Era) (e *era, err error) {
	e = &era{Era: *stored, replay: new(store.Replay)}
	if *e.replay, err = l.entities(m).ReadReplay(ctx, e.Round); err != nil {
		return nil, err
	}
	switch e.Stage {
	case store.Finishing:
		e.cuts, err = l.entities(m).ReadStretches(ctx, e.Round+1)
	case store.Replaying:
		e.cuts = e.replay.Stretches
	}
	return e, err
}

// watchEras looks for new ones now and then, and soon after a commit was refused. That also
// tells an idle consumer of an outage.
func (l *loop) watchEras(ctx context.Context) {
	for sleep(ctx, l.rt, tick) {
		l.rt.Wait(ctx, l.refused, checkpointEvery)
		err := l.refreshEras(ctx)
		if ctx.Err() != nil {
			return
		}
		if l.erasErr.Store(&err); err != nil {
			l.log.warn("reading the store failed; trying again", "error", err)
		}
	}
}

func (l *loop) refreshEras(ctx context.Context) error {
	if !l.placing.enter(ctx, l.rt) {
		return ctx.Err()
	}
	defer l.placing.leave()
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	return l.followEras(ctx, l.assigned())
}

// followEras takes each machine into its stored era, under the gate placing. a may be nil.
func (l *loop) followEras(ctx context.Context, a *assignment) error {
	stored := make(map[string]*store.Era, len(l.Machines))
	for _, m := range l.Machines {
		stored[m.Name] = new(store.Era)
	}
	if err := store.ReadEras(ctx, l.Store, stored); err != nil {
		return err
	}
	var errs []error
	for _, m := range l.Machines {
		if was := m.era.Load(); was == nil || was.Era != *stored[m.Name] {
			errs = append(errs, l.enter(ctx, a, m, stored[m.Name]))
		}
	}
	return errors.Join(errs...)
}

func (l *loop) enter(ctx context.Context, a *assignment, m *Machine, stored *store.Era) error {
	was := m.era.Load()
	next, err := l.readEra(ctx, m, stored)
	if err != nil {
		return err
	}
	anew := was != nil && !next.continues(was)
	var places store.Places
	if anew && a != nil {
		if m.alone {
			a.end(fatal{fmt.Errorf("machine %q is being rebuilt or dropped", m.Name)})
		}
		a.checkpoint(ctx)
		if places, err = m.reader(next).Places(ctx, l.Store); err != nil {
			return err
		}
		a.retire(m)
	}
	if anew && next.Stage.Gone() {
		l.log.Error("a machine was dropped, and is no longer fed; take it out of the config", "machine", m.Name)
	}
	m.era.Store(next)
	l.post(func() { l.entered(m, next, anew) })
	if anew && a != nil {
		a.place(m, next, places)
	}
	return nil
}

func (m *Machine) reader(in *era) store.Reader {
	return store.Reader{Machine: m.Name, Round: in.Round, Topics: m.Topics}
}

// entered is the loop's part.
func (l *loop) entered(m *Machine, e *era, anew bool) {
	if m.loopEra = e; !anew {
		return
	}
	for _, t := range l.table.all {
		if t.m == m {
			t.Abandon()
			l.table.touch(t)
		}
	}
}
