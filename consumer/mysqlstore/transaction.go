package mysqlstore

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"time"
)

// The server counts these in whole seconds.
const (
	commitWait, upkeepWait = 1, 5
	// idleLimit is how long a frozen process can keep rows locked.
	idleLimit = 10
)

const (
	// Batches that share rows take turns. The wait is bounded, so that one that is stuck cannot stop all.
	// A lock's name has at most 64 characters, and MySQL 9.6 has no md5.
	turn     = "concat('inorder ', crc32(database()))"
	turnWait = 3
)

// transaction is one of the store's own. It is READ COMMITTED, so it locks no gaps.
type transaction struct {
	lockWait int
	// guarded makes it an XA transaction, in which the server refuses COMMIT, ROLLBACK and
	// DDL, even in a procedure. It is still committed in one phase.
	guarded bool
	// serial has it wait for its turn, for the time queued.
	serial bool
	queued time.Duration

	conn
	sqlConn *sql.Conn
	id      string
	// began is zero until it has, and committing says that COMMIT was sent.
	began      time.Time
	committing bool
	// lost says that its connection no longer answers, and spoiled that it must not be used again.
	lost, spoiled bool
}

// settings returns the statements that change the session for a transaction, and back.
func (t *transaction) settings() (enter, leave string) {
	var set, reset []string
	for i, s := range [...]struct {
		name  string
		value any
	}{
		{t.d.isolation, "'READ-COMMITTED'"}, {"innodb_lock_wait_timeout", t.lockWait}, {"lock_wait_timeout", t.lockWait},
		{"wait_timeout", idleLimit}, {"net_read_timeout", idleLimit}, {"net_write_timeout", idleLimit},
	} {
		set = append(set, fmt.Sprintf("@inorder_%d = @@session.%s, @@session.%[2]s = %v", i, s.name, s.value))
		reset = append(reset, fmt.Sprintf("@@session.%s = @inorder_%d", s.name, i))
	}
	if t.serial {
		reset = append(reset, "@inorder_turn = release_lock("+turn+")")
	}
	return "SET " + strings.Join(set, ", "), "SET " + strings.Join(reset, ", ")
}

// transact runs fn in t, and commits unless it fails.
func (d *driver) transact(ctx context.Context, t *transaction, fn func() error) (err error) {
	if t.sqlConn, err = d.db.Conn(ctx); err != nil {
		t.lost = true
		return err
	}
	t.conn, t.id = conn{d: d, q: t.sqlConn}, "inorder "+rand.Text()
	enter, leave := t.settings()
	restored := false
	defer func() {
		if _, tooLarge := errors.AsType[tooLargeError](err); !restored || t.spoiled || readOnly(err) || tooLarge {
			discard(t.sqlConn) // a new one may lead to the primary, or have a higher limit
		}
		_ = t.sqlConn.Close() // it fails if that has happened
	}()
	if err = t.begin(ctx, enter); err != nil {
		t.lost = true
		return err
	}
	if err = fn(); err == nil {
		err = t.commit(ctx)
	}
	t.lost = err != nil && t.rollback(ctx) != nil
	restored = !t.lost && t.do(ctx, leave) == nil
	return err
}

func (t *transaction) do(ctx context.Context, statements ...string) error {
	for _, s := range statements {
		if _, err := t.sqlConn.ExecContext(ctx, s); err != nil {
			return withState(err)
		}
	}
	return nil
}

func (t *transaction) xa(command string) string { return "XA " + command + " '" + t.id + "'" }

func (t *transaction) begin(ctx context.Context, enter string) error {
	if err := t.do(ctx, enter); err != nil {
		return err
	}
	if t.began = time.Now(); t.serial {
		if err := t.do(ctx, fmt.Sprintf("DO get_lock(%s, %d)", turn, turnWait)); err != nil {
			return err
		}
		t.queued = time.Since(t.began)
	}
	if t.guarded {
		return t.do(ctx, t.xa("START"))
	}
	return t.do(ctx, "START TRANSACTION")
}

// errUndone follows a deadlock whose error a handler kept to itself.
var errUndone = errors.New("the server rolled the transaction back, and InTx returned nil")

func (t *transaction) commit(ctx context.Context) error {
	commit := "COMMIT AND NO CHAIN NO RELEASE"
	if t.guarded {
		if err := t.do(ctx, t.xa("END")); err != nil {
			return errors.Join(errUndone, err)
		}
		commit = t.xa("COMMIT") + " ONE PHASE"
	}
	t.committing = true
	return t.do(ctx, commit)
}

func (t *transaction) rollback(ctx context.Context) error {
	if !t.guarded {
		return t.do(ctx, "ROLLBACK AND NO CHAIN NO RELEASE")
	}
	_ = t.do(ctx, t.xa("END")) // it fails after a deadlock
	err := t.do(ctx, t.xa("ROLLBACK"))
	if number(err) != 0 { // the server has ended it, and answers
		t.spoiled, err = true, nil
	}
	return err
}

var errSlow = errors.New("a statement ran, or waited for a lock, for too long")

// tagged marks a handler's statement, so that it can be found while it runs.
func (t *transaction) tagged(statement string) string { return "/* " + t.id + " */ " + statement }

// within interrupts a tagged statement that is running when the time is up. MySQL has no
// limit of its own on writes, and goes on with one whose connection was closed.
func (t *transaction) within(ctx context.Context, limit time.Duration, run func() error) error {
	ctx, cancel := context.WithCancel(ctx)
	interrupted := make(chan bool, 1)
	timer := time.AfterFunc(limit, func() { interrupted <- t.interrupt(ctx) })
	err := run()
	if cancel(); !timer.Stop() && <-interrupted {
		t.spoiled = true // the interruption may be yet to come
		return errSlow
	}
	return err
}

func (t *transaction) interrupt(ctx context.Context) (tried bool) {
	_ = t.d.with(ctx, func(c conn) error { // at worst the statement runs to its end
		var session int64
		err := c.q.QueryRowContext(ctx, "SELECT id FROM information_schema.processlist WHERE info LIKE '"+t.tagged("%")+"'").Scan(&session)
		if tried = err == nil; tried {
			_, err = c.q.ExecContext(ctx, fmt.Sprint("KILL QUERY ", session))
		}
		return err
	})
	return tried
}
