package admin

import (
	"context"
	"fmt"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/internal/decode"
	"github.com/inorder/inorder/internal/delay"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/internal/words"
)

// ForgetOptions says how to forget a key.
type ForgetOptions struct {
	// Reason is why, in the operator's words. It is recorded, with the key taken out.
	Reason string
	// DryRun reports what would be removed, and changes nothing.
	DryRun bool
	// Anyway forgets a key that the machine has nothing under, as after retain has removed it.
	Anyway bool
	// Hook, if set, runs here in place of the consumers' OnForget, so that none need be running.
	Hook consumer.ForgetHook
}

// Stored counts what a machine holds, in all or under one key.
type Stored struct {
	// Entities each come with their history and data.
	Entities   int64 `json:"entities"`
	Parked     int64 `json:"parked"`
	Rejected   int64 `json:"rejected"`
	Malformed  int64 `json:"malformed"`
	Violations int64 `json:"violations"`
	Repairs    int64 `json:"repairs"`
}

func storedOf(h store.Holdings) Stored {
	return Stored{h.Entities, h.Parked, h.Rejected, h.Malformed, h.Violations, h.Repairs}
}

// Forgotten is what forgetting a key removed, or would remove. It does not name the key.
type Forgotten struct {
	Machine string `json:"machine"`
	DryRun  bool   `json:"dry_run"`
	// Again says that it had been forgotten before.
	Again bool `json:"again"`
	Stored
	// Hook says that a hook erases the service's own tables in the same transaction.
	Hook bool `json:"hook"`
	// OtherMachines are those in the store that have the key too.
	OtherMachines []string `json:"other_machines"`
	// OutOfReach has a sentence for each place where the key may still be.
	OutOfReach []string `json:"out_of_reach"`
}

// Forget erases a key, with its data and payloads, from all of the machine's tables. A keyed
// hash stays, by which its later events are counted as forgotten and not stored. It can be
// repeated, and returns [ErrNotFound] for a key that the machine has nothing under.
//
// If the machine's consumers have an OnForget hook, one of them does it, and Forget waits for that.
// If ctx ends first, the request stands, and holds the key until it is carried out.
func (a *Admin) Forget(ctx context.Context, key string, opts ForgetOptions) (f Forgotten, err error) {
	f = Forgotten{Machine: a.entities.Machine.Name, DryRun: opts.DryRun}
	if key == "" || len(key) > decode.MaxKey {
		return f, fmt.Errorf("%w: a key has 1 to %d bytes, not %d", ErrInvalid, decode.MaxKey, len(key))
	}
	era, err := store.ReadEra(ctx, a.entities, f.Machine)
	if err != nil {
		return f, err
	}
	if f.Again, err = a.entities.IsForgotten(ctx, key); err != nil {
		return f, err
	}
	held, err := a.entities.Holdings(ctx, key)
	switch f.Stored, f.Hook = storedOf(held), era.Erases || opts.Hook != nil; {
	case err != nil:
		return f, err
	case f.Stored == Stored{} && !f.Again && !opts.Anyway:
		return f, a.absent(ctx, key)
	case opts.DryRun:
	case opts.Hook == nil && era.Erases:
		err = a.haveForgotten(ctx, key, opts.Reason)
	default:
		err = a.forgetHere(ctx, key, opts)
	}
	if err != nil {
		return f, err
	}
	traces, err := a.entities.Traces(ctx, key)
	f.OtherMachines, f.OutOfReach = append([]string{}, traces.Machines...), f.outOfReach(traces)
	return f, err
}

func (a *Admin) forgetHere(ctx context.Context, key string, opts ForgetOptions) (err error) {
	var ops []store.Op
	if opts.Hook != nil {
		w := new(consumer.Write)
		if ops, err = store.UnstageChecked(w, opts.Hook(ctx, key, w)); err != nil {
			return fmt.Errorf("the hook failed: %w", err)
		}
	}
	return a.entities.Forget(ctx, key, opts.Reason, now(), ops)
}

// haveForgotten waits for its request to go, as that does with the key.
func (a *Admin) haveForgotten(ctx context.Context, key, reason string) error {
	if _, _, err := a.entities.RequestChore(ctx, store.Forget, key, reason, now(), false); err != nil {
		return err
	}
	trouble := "no consumer has taken it up: is one running?"
	for delay.For(ctx, awaitEvery) {
		switch pending, err := a.entities.PendingChore(ctx, store.Forget, key); {
		case ctx.Err() != nil:
		case err != nil:
			return err
		case pending == nil: // the consumer may not have come to this yet, or ever
			return a.entities.SweepUp(ctx, key)
		case pending.Result != "":
			trouble = pending.Result
		}
	}
	return fmt.Errorf("the key is not forgotten yet, and the request stands (%w): %s", ctx.Err(), trouble)
}

func (f *Forgotten) outOfReach(t store.Traces) []string {
	places := []string{"Kafka has its records until they expire.", "Backups, replicas that lag and logs keep what they have."}
	if !f.Hook {
		places = append(places, fmt.Sprintf("Machine %q has no OnForget hook, so what its handlers wrote is not touched.", f.Machine))
	}
	if t.Unpublished > 0 {
		places = append(places, "The outbox has "+words.Count(t.Unpublished, "unpublished message")+" with this key. Forget it again once the relay has sent all.")
	}
	if t.Keyless > 0 {
		places = append(places, "The key is somewhere in "+words.Count(t.Keyless, "malformed record")+" with no readable key: `inorder prune --malformed` removes those.")
	}
	return places
}
