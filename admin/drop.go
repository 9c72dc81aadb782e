package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/internal/entity"
	"github.com/inorder/inorder/internal/store"
)

// ErrNoMachine reports a name that the store has nothing under.
var ErrNoMachine = errors.New("the store has no such machine")

// DropOptions says how to drop a machine.
type DropOptions struct {
	// Reason is why, in the operator's words. It is recorded.
	Reason string
	// DryRun reports what would be removed, and changes nothing.
	DryRun bool
	// Report, if set, is told now and then how many of how many entities are gone.
	Report func(removed, total int64)
}

// Dropped is what dropping a machine removed, or would remove.
type Dropped struct {
	Machine string `json:"machine"`
	DryRun  bool   `json:"dry_run"`
	// Again says that it had been dropped before.
	Again bool `json:"again"`
	Stored
}

// Drop removes all that a machine has stored, but for the hashes of its forgotten keys. It
// needs only the name, since the machine should no longer be declared. Running consumers stop
// feeding it, and one that starts with it is refused. Cut short, it can be repeated.
func Drop(ctx context.Context, s consumer.Store, machine string, opts DropOptions) (Dropped, error) {
	d := Dropped{Machine: machine, DryRun: opts.DryRun}
	if s == nil {
		return d, errors.New("admin: the store is nil")
	}
	es := store.Entities{Driver: store.DriverOf(s), Machine: &entity.Machine{Name: machine}}
	switch names, err := store.Machines(ctx, es); {
	case err != nil:
		return d, err
	case !slices.Contains(names, machine):
		return d, fmt.Errorf("%.80q: %w; it has %q", machine, ErrNoMachine, names)
	}
	era, err := store.ReadEra(ctx, es, machine)
	if d.Again = era.Stage == store.Dropped; err != nil || d.Again {
		return d, err
	}
	held, err := es.Holdings(ctx, "")
	if d.Stored = storedOf(held); err != nil || opts.DryRun {
		return d, err
	}
	return d, es.Drop(ctx, opts.Reason, now, func(removed int64) {
		if opts.Report != nil {
			opts.Report(removed, held.Entities)
		}
	})
}
