package sqlitestore

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	sqlite3 "modernc.org/sqlite/lib"

	"github.com/inorder/inorder/internal/delay"
	"github.com/inorder/inorder/internal/store"
)

const (
	// lockPoll paces the statements that do not wait for a lock by themselves.
	lockPoll = 20 * time.Millisecond
	// A wait for the lock is logged after firstNotice, and then every noticeEvery.
	firstNotice = 2 * time.Second
	noticeEvery = 30 * time.Second
)

// whenFree repeats write until it gets the file's lock, or ctx ends.
func (d *driver) whenFree(ctx context.Context, write func() error) error {
	began, notice := time.Now(), firstNotice
	for {
		err := write()
		if code(err) != sqlite3.SQLITE_BUSY {
			return err
		}
		if waited := time.Since(began); waited > notice {
			slog.WarnContext(ctx, "inorder is waiting: "+store.ErrLocked.Error(), "path", d.path, "waited", waited.Round(time.Second))
			notice = waited + noticeEvery
		}
		if !delay.For(ctx, lockPoll) {
			return explained(err)
		}
	}
}

// explained says what SQLITE_BUSY means.
func explained(err error) error {
	if code(err) == sqlite3.SQLITE_BUSY {
		return fmt.Errorf("%w: %w", store.ErrLocked, err)
	}
	return err
}
