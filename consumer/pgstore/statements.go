package pgstore

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/inorder/inorder/internal/store"
)

// maxRemembered bounds the distinct statements of handlers that are prepared.
// Further ones are parsed each time.
const maxRemembered = 256

// userStatement is what is known about one text that handlers stage.
type userStatement struct {
	sql        string
	remembered bool
	// described spares a round trip where statements cannot be prepared.
	described atomic.Pointer[pgconn.StatementDescription]
	merge     *merger
}

type userStatements struct {
	mu  sync.Mutex
	all map[string]*userStatement
}

func (d *driver) userStatement(sql string) *userStatement {
	d.users.mu.Lock()
	defer d.users.mu.Unlock()
	if u := d.users.all[sql]; u != nil {
		return u
	}
	u := &userStatement{sql: sql, remembered: len(d.users.all) < maxRemembered}
	if u.remembered {
		if d.users.all == nil {
			d.users.all = map[string]*userStatement{}
		}
		u.merge, d.users.all[sql] = newMerger(sql), u
	}
	return u
}

// action is an op made ready for one connection: a step, or else a call.
type action struct {
	step
	owner *store.Change
	reach reach
	from  *userStatement
	call  func(ctx context.Context, tx any) error
}

func (a action) isCall() bool { return a.call != nil }

// encoder turns ops into actions before their transaction begins, so that a
// statement that cannot be parsed or given its arguments spoils no batch.
type encoder struct {
	d       *driver
	conn    *pgx.Conn
	setters *knownSetters
	known   map[string]described
	builder pgx.ExtendedQueryBuilder
	bytes   []byte
	values  [][]byte
	formats []int16
	doubted []*userStatement
}

// described is a statement as one batch knows it.
type described struct {
	*userStatement
	sd    *pgconn.StatementDescription
	reach reach
	err   error
}

func (e *encoder) encode(ctx context.Context, op store.Op) (a action, err error) {
	defer store.Recover(&err) // arguments may encode themselves
	if op.Call != nil {
		return action{call: op.Call}, nil
	}
	if op.Own {
		op.SQL, op.Args = e.d.render(op.SQL), e.d.text.args(op.Args)
	}
	if len(op.Args) > 0 {
		if rewriter, ok := op.Args[0].(pgx.QueryRewriter); ok {
			if op.SQL, op.Args, err = rewriter.RewriteQuery(ctx, e.conn, op.SQL, op.Args[1:]); err != nil {
				return a, err
			}
		}
	}
	u := e.describe(ctx, op.SQL)
	if u.err != nil {
		return a, u.err
	}
	if err := e.builder.Build(e.conn.TypeMap(), u.sd, op.Args); err != nil {
		e.doubt(u.userStatement)
		return a, fmt.Errorf("%d arguments for %q: %w", len(op.Args), op.SQL, err)
	}
	a = action{from: u.userStatement, reach: u.reach, step: step{sql: u.sql, name: u.sd.Name, oids: u.sd.ParamOIDs, user: true}}
	a.values, a.formats = e.keepArguments()
	return a, nil
}

// keepArguments copies out of the builder, which the next op reuses.
func (e *encoder) keepArguments() ([][]byte, []int16) {
	first := len(e.values)
	for _, v := range e.builder.ParamValues {
		if len(v) > 0 {
			e.bytes = append(e.bytes, v...)
			v = e.bytes[len(e.bytes)-len(v):]
		}
		e.values = append(e.values, v)
	}
	e.formats = append(e.formats, e.builder.ParamFormats...)
	return slices.Clip(e.values[first:]), slices.Clip(e.formats[first:])
}

func (e *encoder) describe(ctx context.Context, sql string) described {
	u, ok := e.known[sql]
	if ok {
		return u
	}
	u.userStatement, u.reach = e.d.userStatement(sql), e.setters.reachOf(sql)
	// Parsing waits for a lock on the table, and no timeout is set yet.
	ctx, cancel := context.WithTimeout(ctx, describeLimit)
	defer cancel()
	switch {
	case sql == "": // which a pipeline would take for a point to resume at
		u.err = store.CheckStatement(sql)
	case u.reach == endsTransaction:
		u.err = errEndsTransaction
	case e.d.named && u.remembered:
		u.sd, u.err = e.conn.Prepare(ctx, u.sql, u.sql)
	default:
		if u.sd = u.described.Load(); u.sd == nil {
			u.sd, u.err = e.conn.PgConn().Prepare(ctx, "", u.sql, nil)
			u.described.Store(u.sd)
		}
	}
	e.known[sql] = u
	return u
}

// doubt drops a description that a change to the user's tables may have
// outdated, once the batch is done with it.
func (e *encoder) doubt(u *userStatement) {
	if !slices.Contains(e.doubted, u) {
		e.doubted = append(e.doubted, u)
	}
}

// forgetDoubted must be called outside a transaction.
func (e *encoder) forgetDoubted(ctx context.Context) {
	for _, u := range e.doubted {
		u.described.Store(nil)
		if e.d.named && u.remembered && !e.conn.IsClosed() {
			for _, sql := range append(u.merge.texts(), u.sql) {
				_ = e.conn.Deallocate(ctx, sql) // at worst it is doubted again
			}
		}
	}
}
