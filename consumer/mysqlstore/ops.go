package mysqlstore

import (
	"cmp"
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/inorder/inorder/internal/mysqltext"
	"github.com/inorder/inorder/internal/outgoing"
	"github.com/inorder/inorder/internal/sqltx"
	"github.com/inorder/inorder/internal/store"
)

const (
	// An event in company gets little time. One that needs more is tried alone.
	sharedLimit = 500 * time.Millisecond
	aloneLimit  = 30 * time.Second
	// A merged INSERT has at most this many arguments, which is well within the server's limit.
	mergedArgs = 10_000
)

// action is an op and whose it is.
type action struct {
	*store.Op
	owner *store.Change
}

// opError is the failure of one statement or call, which may have been several ops.
type opError struct {
	error
	of []action
}

func (e *opError) Unwrap() error { return e.error }

func (e *opError) blame() {
	for _, a := range e.of {
		a.owner.Blame(e.error, transient(e.error))
	}
}

// runOps runs them in order. Unless a call might append messages too, those go last and together.
func (b *batch) runOps(ctx context.Context, changes []*store.Change) error {
	var actions, appends []action
	for _, c := range changes {
		for i := range c.Ops {
			if a := (action{&c.Ops[i], c}); outgoing.Numbering(a.Op) != "" && !hasCall(c) {
				appends = append(appends, a)
			} else {
				actions = append(actions, a)
			}
		}
	}
	for len(actions) > 0 {
		n := b.mergeable(actions)
		if err := b.runActions(ctx, actions[:n]); err != nil {
			return err
		}
		actions = actions[n:]
	}
	for _, round := range rounds(appends) {
		if err := b.runActions(ctx, round); err != nil {
			return err
		}
	}
	return nil
}

// rounds deals appends out so that each round has a key once. Keys are in order, against deadlocks.
func rounds(appends []action) (all [][]action) {
	byKey := map[string][]action{}
	var keys []string
	for _, a := range appends {
		key := outgoing.Numbering(a.Op)
		if byKey[key] = append(byKey[key], a); len(byKey[key]) == 1 {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	for _, key := range keys {
		for i, a := range byKey[key] {
			if i == len(all) {
				all = append(all, nil)
			}
			all[i] = append(all[i], a)
		}
	}
	return all
}

// mergeable returns how many of the first actions can be one statement. MySQL runs triggers and
// checks constraints row by row, so only LAST_INSERT_ID() and ROW_COUNT() could tell: an insert
// stays by itself if its event goes on with anything else.
func (b *batch) mergeable(actions []action) int {
	first := actions[0]
	if first.Call != nil || first.Own || !b.d.strict {
		return 1
	}
	row := b.d.handlers.read(first.SQL).Row
	width, n, size := strings.Count(row, "?"), 0, 0
	for ; width > 0 && n < min(len(actions), mergedArgs/width); n++ {
		a := actions[n]
		if size += sizeOf(a.Args); a.SQL != first.SQL || a.One || len(a.Args) != width || size > statementBytes ||
			n+1 < len(actions) && actions[n+1].owner == a.owner && actions[n+1].SQL != a.SQL {
			break
		}
	}
	return max(n, 1)
}

// sizeOf measures arguments as they will be sent. One that cannot be measured fills a statement.
func sizeOf(args []any) (size int) {
	for _, arg := range args {
		value, err := encoded(arg)
		if err != nil {
			return statementBytes + 1
		}
		switch value := value.(type) {
		case string:
			size += len(value)
		case []byte:
			size += len(value)
		}
		size += 16
	}
	return size
}

func encoded(arg any) (value sqldriver.Value, err error) {
	if _, unsigned := arg.(uint64); unsigned { // of which the driver takes more than database/sql would
		return arg, nil
	}
	defer store.Recover(&err) // it may encode itself
	return sqldriver.DefaultParameterConverter.ConvertValue(arg)
}

func (b *batch) runActions(ctx context.Context, actions []action) error {
	limit := sharedLimit
	if b.alone {
		limit = aloneLimit
	}
	err := b.within(ctx, limit, func() (err error) {
		defer store.Recover(&err) // arguments may encode themselves
		first, all := actions[0], make([][]any, len(actions))
		for i, a := range actions {
			all[i] = a.Args
		}
		switch {
		case first.Call != nil:
			ctx, cancel := context.WithTimeout(ctx, limit+sharedLimit)
			defer cancel()
			return b.call(ctx, first.Call)
		case first.Own:
			_, err = b.execAll(ctx, first.SQL, all, nil)
		case len(actions) > 1:
			s := b.d.handlers.read(first.SQL)
			_, err = b.exec(ctx, s.Head+s.Row+strings.Repeat(","+s.Row, len(actions)-1), slices.Concat(all...))
		case first.One:
			err = b.execOne(ctx, first.Op)
		default:
			_, err = b.exec(ctx, first.SQL, first.Args)
		}
		return err
	})
	if err != nil {
		return &opError{err, actions}
	}
	return nil
}

// prepare spares a statement that is run again in the transaction a round trip.
func (b *batch) prepare(ctx context.Context, query string) (stmt *sql.Stmt, err error) {
	const most = 64 // the server allows all sessions 16,382
	if stmt = b.prepared[query]; stmt != nil {
		return stmt, nil
	}
	for text, other := range b.prepared {
		if len(b.prepared) < most {
			break
		}
		_ = other.Close() // its errors were those of its runs
		delete(b.prepared, text)
	}
	if stmt, err = b.sqlConn.PrepareContext(ctx, b.tagged(query)); err == nil {
		b.prepared[query] = stmt
	}
	return stmt, err
}

func (b *batch) exec(ctx context.Context, query string, args []any) (int64, error) {
	if len(args) == 0 {
		return sqltx.Affected(b.sqlConn.ExecContext(ctx, b.tagged(query)))
	}
	stmt, err := b.prepare(ctx, query)
	if err != nil {
		return 0, err
	}
	return sqltx.Affected(stmt.ExecContext(ctx, args...))
}

// execOne counts as the other databases do: the rows that were matched, changed or not.
func (b *batch) execOne(ctx context.Context, op *store.Op) error {
	s := b.d.handlers.read(op.SQL)
	var n int64
	var err error
	switch {
	case s.Returns:
		n, err = b.count(ctx, op.SQL, op.Args)
	case s.Upserts < 0:
		return errUncountable
	case s.Upserts > 0:
		_, err = b.exec(ctx, op.SQL, op.Args)
		n = int64(s.Upserts)
	case s.Count != nil && s.Count.To <= len(op.Args):
		n, err = b.update(ctx, s.Count, op)
	default:
		n, err = b.exec(ctx, op.SQL, op.Args)
	}
	if err == nil && n != 1 {
		return store.ErrMissed
	}
	return err
}

var errUncountable = errors.New("MySQL does not say how many rows an upsert from a query wrote, so ExecOne cannot take one; use VALUES, or Exec")

// update runs one only if it may match a single row, and returns how many it does.
func (b *batch) update(ctx context.Context, c *mysqltext.Count, op *store.Op) (int64, error) {
	matched, err := b.count(ctx, c.SQL, slices.Concat(op.Args[:c.From], op.Args[c.To:]))
	if err != nil || matched == 0 || matched > 1 && !c.Joins {
		return matched, err
	}
	changed, err := b.exec(ctx, op.SQL, op.Args)
	return cmp.Or(changed, matched), err
}

func (b *batch) count(ctx context.Context, query string, args []any) (n int64, err error) {
	stmt, err := b.prepare(ctx, query)
	if err != nil {
		return 0, err
	}
	rows, err := stmt.QueryContext(ctx, args...)
	if err != nil {
		return 0, err
	}
	defer rows.Close()
	for rows.Next() {
		n++
	}
	return n, rows.Err()
}
