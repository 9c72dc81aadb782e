// Package fencing holds the rules and the SQL that the guards share.
package fencing

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/inorder/inorder/lock"
)

// maxName is the width of the resource and owner columns.
const maxName = 64

const serializationFailure = "40001"

// Tx is what the rules need of an open transaction.
type Tx interface {
	Exec(ctx context.Context, query string, args ...any) error
	QueryRow(ctx context.Context, query string, args ...any) Row
}

// Row is one row of a result. If there is none, Scan returns an error that
// matches [sql.ErrNoRows].
type Row interface {
	Scan(dest ...any) error
}

// Migrate creates the table if it is missing.
func (d Dialect) Migrate(ctx context.Context, tx Tx) error {
	if d.exclude != "" {
		if err := tx.Exec(ctx, d.exclude); err != nil {
			return err
		}
	}
	return tx.Exec(ctx, d.Schema)
}

// Claim records each fence unless a later one is there, and then checks it.
func (d Dialect) Claim(ctx context.Context, tx Tx, fences []lock.Fence) error {
	return each(fences, func(f lock.Fence) error {
		if err := tx.Exec(ctx, d.raise, f.Resource, []byte(f.Key), f.Token, f.Owner); err != nil {
			return err
		}
		return check(ctx, tx, d.lock, f)
	})
}

// CheckFirst locks each fence's row until tx ends, so that no later owner can
// claim it in between, and fails unless the row holds that very fence. tx must
// have done nothing yet.
func (d Dialect) CheckFirst(ctx context.Context, tx Tx, fences []lock.Fence) error {
	return each(fences, func(f lock.Fence) error {
		err := check(ctx, tx, d.lock, f)
		var state interface{ SQLState() string }
		if d.peek != "" && errors.As(err, &state) && state.SQLState() == serializationFailure {
			// The row has changed since the snapshot, and only a higher token changes it.
			return fmt.Errorf("%w: token %d, and a later one was claimed meanwhile", lock.ErrFenced, f.Token)
		}
		return err
	})
}

// Check is CheckFirst at any point of a transaction. A serialization failure that
// the earlier statements have earned comes with the first read, and is returned
// as it is.
func (d Dialect) Check(ctx context.Context, tx Tx, fences []lock.Fence) error {
	if d.peek != "" {
		if err := each(fences, func(f lock.Fence) error { return check(ctx, tx, d.peek, f) }); err != nil {
			return err
		}
	}
	return d.CheckFirst(ctx, tx, fences)
}

func check(ctx context.Context, tx Tx, query string, f lock.Fence) error {
	var token int64
	var owner string
	err := tx.QueryRow(ctx, query, f.Resource, []byte(f.Key)).Scan(&token, &owner)
	switch {
	case err != nil && !errors.Is(err, sql.ErrNoRows):
		return err
	case token < f.Token:
		// Accepting it would lose an update that a former owner made between
		// this owner's read and its write.
		return errors.New("not claimed; set lock.Config.Guard, or call Claim before reading")
	case token > f.Token || owner != f.Owner:
		return fmt.Errorf("%w: token %d, and the database has %d", lock.ErrFenced, f.Token, token)
	}
	return nil
}

// each visits the fences in one order for all callers, which rules out deadlock.
func each(fences []lock.Fence, visit func(lock.Fence) error) error {
	if len(fences) == 0 {
		return errors.New("guard: no fence given")
	}
	for _, f := range slices.SortedFunc(slices.Values(fences), byKey) {
		err := validate(f)
		if err == nil {
			err = visit(f)
		}
		if err != nil {
			return fmt.Errorf("guard %.64s %.64q: %w", f.Resource, f.Key, err)
		}
	}
	return nil
}

func byKey(a, b lock.Fence) int {
	return cmp.Or(strings.Compare(a.Resource, b.Resource), strings.Compare(a.Key, b.Key))
}

// validate refuses what a lenient MySQL would truncate into another's fence.
func validate(f lock.Fence) error {
	if f.Token <= 0 || f.Owner == "" || len(f.Owner) > maxName || len(f.Resource) > maxName || len(f.Key) > lock.MaxKeyLength {
		return errors.New("not a fence that a lease gave out")
	}
	return nil
}
