package store

import (
	"context"
	"errors"

	"github.com/inorder/inorder/internal/entity"
)

// The actions of requests that need a consumer's decoder or hooks, and that one consumer sees to.
const (
	RetryMalformed = "retry_malformed"
	Rebuild        = "rebuild"
	Forget         = "forget"

	choreActions = "('" + RetryMalformed + "', '" + Rebuild + "', '" + Forget + "')"
)

// RequestChore is [Entities.Request] for one of those. All but Forget have no key.
func (es Entities) RequestChore(ctx context.Context, action, key, reason string, now entity.Micros, dryRun bool) (ids []int64, pending int64, err error) {
	subject := es.snapshots([]string{key})
	subject[0].SetRow(&entity.Row{})
	return es.Request(ctx, action, reason, subject, now, dryRun)
}

// Chores returns the oldest that are pending. Their Result is what has kept them from being done.
func (es Entities) Chores(ctx context.Context) ([]Repair, error) {
	return collect(ctx, es, selectRepairs+ofMachine+"AND done_at = 0 AND action IN "+choreActions+
		" ORDER BY CASE WHEN action = $2 THEN 1 ELSE 0 END, CASE WHEN result = '' THEN 0 ELSE 1 END, id LIMIT $3", scanRepair, Forget, RepairBatch)
}

// Finish records what came of a request.
func (es Entities) Finish(ctx context.Context, id int64, result string, now entity.Micros) error {
	return es.Run(ctx, finishRequest.Set(1).Int(id, now).Text(Printable(result)))
}

// NoteTrouble records what keeps a request from being done, or with "" that nothing does.
func (es Entities) NoteTrouble(ctx context.Context, id int64, trouble string) error {
	_, err := es.Exec(ctx, "UPDATE inorder_repairs SET result = $2 WHERE id = $1 AND done_at = 0", id, Printable(trouble))
	return err
}

// errBusy is a transaction that met a lock.
var errBusy = errors.New("rows that it needs are locked")

// commitWith commits the store's own sets, and after them what a hook has staged.
func (es Entities) commitWith(ctx context.Context, era *Era, sets func() []*Set, ops []Op) error {
	c := &Change{Ref: Ref{Machine: es.Machine.Name}, Change: &entity.Change{}, Ops: ops, Era: era, upkeep: sets}
	switch err := es.Commit(ctx, []*Change{c}, func(Times) {}); {
	case err != nil, c.Result == Committed:
		return err
	case c.Result == Outdated:
		return ErrOutdated
	case c.Result == Busy:
		return errors.Join(errBusy, c.Err)
	}
	return c.Err
}
