// Package admin is the operator's view of one machine in a store: what it holds,
// why an entity is stuck, and the repairs that free it. The inorder command and
// the console are built on it. Everything is safe beside running consumers.
//
// [Admin.Skip], [Admin.Retry] and [Admin.Reset] only record a request. A running
// consumer carries it out, so that the freed events meet their handlers.
// So it is with [Admin.Rebuild], and with [Admin.Forget] if the service has a hook.
// [Admin.Import], [Admin.Prune] and [Drop] need no consumer.
//
// Results marshal to the JSON that the command prints.
package admin

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/internal/compile"
	"github.com/inorder/inorder/internal/entity"
	"github.com/inorder/inorder/internal/store"
)

var (
	// ErrNotFound reports a key that the store has no entity for.
	ErrNotFound = errors.New("no such entity")
	// ErrNothingToDo reports a repair that would change nothing. The message
	// says why.
	ErrNothingToDo = errors.New("nothing to do")
	// ErrInvalid reports a request that makes no sense, whatever the store holds.
	ErrInvalid = errors.New("invalid request")
)

// Admin operates on one machine. It is safe for concurrent use.
type Admin struct {
	entities store.Entities
	topics   []string
	// sourced says that the machine has sources.
	sourced bool
	// checkSource refuses a source that the machine cannot have.
	checkSource func(string) error
}

// New checks the machine, which needs no topics. It does no I/O.
func New(s consumer.Store, machine config.Machine) (*Admin, error) {
	if s == nil {
		return nil, errors.New("admin: the store is nil")
	}
	if err := config.Validate([]config.Machine{machine}); err != nil {
		return nil, fmt.Errorf("admin: %w", err)
	}
	m, err := compile.Machine(machine)
	if err != nil {
		return nil, fmt.Errorf("admin: %w", err)
	}
	machine.Topics, machine.Fields.Source = slices.Clone(machine.Topics), slices.Clone(machine.Fields.Source)
	return &Admin{
		entities: store.Entities{Driver: store.DriverOf(s), Machine: m}, topics: machine.Topics, sourced: len(machine.Fields.Source) > 0,
		checkSource: func(source string) error { return compile.CheckSource(&machine, source) },
	}, nil
}

// StoreID returns a short name that no other store has, not even a copy of this one.
// It reveals nothing of the store's address. It changes when a SQLite file is moved, and
// when a Postgres server restarts or another takes its place.
func (a *Admin) StoreID(ctx context.Context) (string, error) {
	identity, err := store.Identity(ctx, a.entities.Driver)
	if err != nil {
		return "", err
	}
	digest := sha256.Sum256([]byte(identity))
	return fmt.Sprintf("%x", digest[:6]), nil
}

func now() entity.Micros { return time.Now().UnixMicro() }

// convert returns what each row turns into. The result is never nil, so that JSON has a list.
func convert[From, To any](rows []From, to func(From) To) []To {
	all := make([]To, len(rows))
	for i, row := range rows {
		all[i] = to(row)
	}
	return all
}

// checkMode comes before every write, since stored numbers mean something else
// in each mode.
func (a *Admin) checkMode(ctx context.Context) error {
	m := a.entities.Machine
	mode, _, err := store.Bound(ctx, a.entities, m.Name)
	if err != nil || mode == "" || mode == m.Rules.Mode {
		return err
	}
	return fmt.Errorf("machine %q: %w: its sequence mode is %s, not %s", m.Name, consumer.ErrBound, mode, m.Rules.Mode)
}
