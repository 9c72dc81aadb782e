// Package admin is the operator's view of one machine in a store: what it holds,
// why an entity is stuck, and the repairs that free it. The inorder command and
// the console are built on it. Everything is safe beside running consumers.
//
// [Admin.Skip], [Admin.Retry] and [Admin.Reset] only record a request. A running
// consumer carries it out, so that the freed events meet their handlers.
// [Admin.Import] and [Admin.Prune] need no consumer.
//
// Results marshal to the JSON that the command prints.
package admin

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/internal/repair"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/sequence"
	"github.com/inorder/inorder/statemachine"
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
	db      store.Driver
	machine config.Machine
	table   *statemachine.Machine
	rules   sequence.Rules
}

// New checks the machine, which needs no topics. It does no I/O.
func New(s consumer.Store, machine config.Machine) (*Admin, error) {
	if s == nil {
		return nil, errors.New("admin: the store is nil")
	}
	if err := config.Validate([]config.Machine{machine}); err != nil {
		return nil, fmt.Errorf("admin: %w", err)
	}
	machine = machine.WithDefaults()
	table, err := machine.Compile()
	if err != nil {
		return nil, fmt.Errorf("admin: %w", err)
	}
	rules := sequence.Rules{Mode: machine.Sequence.Mode, First: *machine.Sequence.First}
	return &Admin{db: store.DriverOf(s), machine: machine, table: table, rules: rules}, nil
}

func (a *Admin) target() repair.Target {
	return repair.Target{Store: a.db, Machine: a.machine.Name, Rules: a.rules, Now: time.Now().UnixMicro()}
}

// query runs sql with the machine's name as $1.
func (a *Admin) query(ctx context.Context, sql string, each func(store.Row) error, args ...any) error {
	return a.db.Query(ctx, sql, append([]any{a.machine.Name}, args...), each)
}

// collect is query for a result that fits in memory.
func collect[T any](ctx context.Context, a *Admin, sql string, scan func(store.Row) (T, error), args ...any) ([]T, error) {
	rows := []T{}
	err := a.query(ctx, sql, func(r store.Row) error {
		row, err := scan(r)
		rows = append(rows, row)
		return err
	}, args...)
	return rows, err
}

// checkMode comes before every write, since stored numbers mean something else
// in each mode.
func (a *Admin) checkMode(ctx context.Context) error {
	return a.query(ctx, "SELECT mode FROM inorder_machines WHERE name = $1 AND mode <> ''", func(r store.Row) error {
		var mode string
		if err := r.Scan(&mode); err != nil || mode == string(a.rules.Mode) {
			return err
		}
		return fmt.Errorf("machine %q: %w: its sequence mode is %s, not %s", a.machine.Name, consumer.ErrBound, mode, a.rules.Mode)
	})
}
