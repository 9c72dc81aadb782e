package rowlock_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/inorder/inorder/internal/test/testenv"
	"github.com/inorder/inorder/lock"
	"github.com/inorder/inorder/lock/rowlock"
)

// On a new connection it is preparing the statement that waits.
func TestTheWaitIsBoundedWhileAMigrationLocksTheTable(t *testing.T) {
	l, pool := accounts(t, rowlock.Config{Wait: 50 * time.Millisecond})
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	migration, err := pool.Begin(ctx)
	testenv.Check(t, err)
	defer func() { _ = migration.Rollback(ctx) }()
	_, err = migration.Exec(ctx, `ALTER TABLE "my accounts" ADD note text`)
	testenv.Check(t, err)
	if err := l.Do(ctx, []int{1}, nothing); !errors.Is(err, lock.ErrTimeout) {
		t.Errorf("got %v, want lock.ErrTimeout", err)
	}
}
