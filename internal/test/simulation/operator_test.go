package simulation

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/internal/compile"
	"github.com/inorder/inorder/internal/entity"
	"github.com/inorder/inorder/internal/store"
)

// operate does one thing that an operator might, with or without good reason.
func (w *world) operate() {
	ctx, d := context.Background(), pick(w.scheduler, w.doors...)
	as := func(r role) *admin.Admin {
		return must(admin.New(store.NewHandle(w.connect(writer{r, newRelease})), w.declare(newRelease)))
	}
	var err error
	switch roll := w.roll(10); {
	case d.restarts && roll < 5:
		d.resets++
		err = w.request(ctx, d, entity.Reset, as(repairing).Reset)
	case d.standing != nil && roll < 5 && w.sourced:
		at := d.standing.public()
		_, err = w.entities(importing).Import(ctx, []string{d.key}, []entity.Standing{{State: w.former(at.State), Seq: at.Seq, Sources: at.Sources}}, time.Now().UnixMicro())
	case d.standing != nil && roll < 5:
		row := admin.ImportRow{Key: d.key, State: w.former(d.standing.state), Seq: d.standing.public().Seq}
		_, err = as(importing).Import(ctx, func(yield func(admin.ImportRow, error) bool) { yield(row, nil) })
	case roll < 3, roll == 5:
		d.retries++
		err = w.request(ctx, d, entity.Retry, as(repairing).Retry)
	case roll < 7:
		d.skips++
		err = w.request(ctx, d, entity.Skip, as(repairing).Skip)
	case roll < 8:
		_, err = as(pruning).Prune(ctx, admin.PruneOptions{OlderThan: w.lag()})
	default:
		tx := must(w.db.DB().Begin())
		err = errors.Join(w.transition(ctx, tx, d, pick(w.scheduler, "open", "close", "knock")), tx.Commit())
		w.audit(writer{moving, newRelease})
		w.saw("a transition from outside")
	}
	if err != nil && !slices.ContainsFunc([]error{errInjected, admin.ErrNothingToDo, admin.ErrNotFound}, func(usual error) bool { return errors.Is(err, usual) }) {
		w.fail("the operator: %v", err)
	}
}

func (w *world) entities(r role) store.Entities {
	return store.Entities{Driver: w.connect(writer{r, newRelease}), Machine: must(compile.Machine(w.declare(newRelease)))}
}

// request asks for a repair: of one source, or of the one that needs it most.
func (w *world) request(ctx context.Context, d *door, action string, ask func(context.Context, admin.Request) (admin.Receipt, error)) error {
	if !w.sourced {
		_, err := ask(ctx, admin.Request{Key: d.key})
		return err
	}
	entities := w.entities(repairing)
	found, err := entities.InspectTargets(ctx, []store.Target{{Key: d.key, Source: pick(w.scheduler, d.sources...), AnySource: !w.oneIn(3)}})
	if err == nil {
		_, _, err = entities.Request(ctx, action, "", found, time.Now().UnixMicro(), false)
	}
	return err
}

// rewind has the group read everything again.
func (w *world) rewind() {
	w.tell("the group is rewound")
	w.broker.rewound = [partitions]bool{true, true, true}
	w.broker.rebalance(nil, nil)
	w.saw("a rewound group")
}

// disturb does something to a process, or to the group.
func (w *world) disturb() {
	alive := w.alive()
	if len(alive) == 0 {
		return
	}
	switch p := pick(w.scheduler, alive...); w.roll(9) {
	case 0, 1:
		w.tell("p%d crashes", p.id)
		p.link.cut = true
		p.stop()
	case 2, 3:
		w.tell("p%d is stopped", p.id)
		p.stop()
	case 4, 5:
		pause := time.Duration(w.roll(300<<w.roll(5))) * time.Millisecond
		w.tell("p%d freezes for %v", p.id, pause)
		p.runtime.thaw = time.Now().Add(pause)
		w.broker.rebalance(nil, nil)
	case 6:
		w.rewind()
	default:
		w.broker.rebalance(nil, nil)
	}
}

// backUp returns a function that takes the store back to now, under running
// consumers, as a failover to a standby that lags does.
func (w *world) backUp() (restore func()) {
	w.tell("the store is backed up")
	w.db.copy("", "backup_")
	ledgers, checkpoints := map[string]*ledger{}, w.checkpoints
	for key, l := range w.ledgers {
		ledgers[key] = l.clone()
	}
	return func() {
		w.tell("the store is restored")
		w.restoreBackup()
		w.ledgers, w.checkpoints = ledgers, checkpoints
		w.saw("a restore")
	}
}
