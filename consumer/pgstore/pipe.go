package pgstore

import (
	"context"
	"errors"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/inorder/inorder/internal/store"
)

// step is one statement of a pipeline, or with no SQL a point at which the
// server resumes after an error.
type step struct {
	sql     string
	name    string // of the prepared statement, if there is one
	oids    []uint32
	values  [][]byte
	formats []int16
	each    func(store.Row) error
	// group is the one whose savepoint it runs in, if any.
	group *group
	// user says that it is a handler's statement.
	user bool
	// one is the change whose ExecOne it is, if any.
	one *store.Change
}

// stepError is an error that the server gave for a step. The session goes on.
type stepError struct {
	step *step
	*pgconn.PgError
}

func (e *stepError) Unwrap() error { return e.PgError }

func (e *stepError) Is(target error) bool {
	return e.Code == codeOutdated && target == store.ErrOutdated
}

// pipe queues statements to send in one round trip.
type pipe struct {
	d     *driver
	conn  *pgx.Conn
	steps []step
	err   error // from preparing a step
	// absorb, if set, may take a step's error so that the flush goes on.
	absorb func(*stepError) bool
	// missed gathers the changes with an ExecOne that did not change one row.
	missed map[*store.Change]bool
}

// add queues a step. The result is valid until the next add.
func (p *pipe) add(s step) *step {
	if p.steps == nil {
		p.steps = make([]step, 0, 8) // as many as the smallest commit has
	}
	p.steps = append(p.steps, s)
	return &p.steps[len(p.steps)-1]
}

// own queues a statement of this module.
func (p *pipe) own(ctx context.Context, sql string) *step { return p.add(p.prepare(ctx, sql)) }

// prepare costs a round trip the first time on each connection, and must not be
// that first time while the transaction is aborted.
func (p *pipe) prepare(ctx context.Context, sql string) step {
	if !p.d.named || p.err != nil {
		return step{sql: sql}
	}
	sd, err := p.conn.Prepare(ctx, sql, sql)
	if p.err = err; err != nil {
		return step{sql: sql}
	}
	return step{sql: sql, name: sd.Name, oids: sd.ParamOIDs}
}

// flush sends the queue, reads every reply and returns the first error.
func (p *pipe) flush(ctx context.Context) error {
	steps, err := append(p.steps, step{}), p.err
	p.steps, p.err = nil, nil
	if err != nil {
		return err
	}
	pipeline := p.conn.PgConn().StartPipeline(ctx)
	if !p.conn.IsClosed() && ctx.Err() == nil {
		p.conn.PgConn().Frontend().Send(roomFor(steps))
	}
	for i := range steps {
		switch s := &steps[i]; {
		case s.sql == "":
			pipeline.SendPipelineSync()
		case s.name != "":
			pipeline.SendQueryPrepared(s.name, s.values, s.formats, allBinary)
		default:
			pipeline.SendQueryParams(s.sql, s.values, s.oids, s.formats, allBinary)
		}
	}
	if err = pipeline.Flush(); err == nil {
		err = p.readAll(pipeline, steps)
	}
	if closeErr := pipeline.Close(); err == nil && p.conn.IsClosed() {
		err = closeErr
	}
	return err
}

func (p *pipe) readAll(pipeline *pgconn.Pipeline, steps []step) error {
	skipping := false
	for i := range steps {
		s := &steps[i]
		if s.sql == "" {
			skipping = false
		} else if skipping {
			continue
		}
		err := p.read(pipeline, s)
		if err == nil {
			continue
		}
		pgErr, ok := errors.AsType[*pgconn.PgError](err)
		if !ok || pgErr.SeverityUnlocalized != "ERROR" {
			return err
		}
		if failed := (&stepError{s, pgErr}); p.absorb == nil || !p.absorb(failed) {
			return failed
		}
		skipping = true
	}
	return nil
}

func (p *pipe) read(pipeline *pgconn.Pipeline, s *step) error {
	result, err := pipeline.GetResults()
	reader, ok := result.(*pgconn.ResultReader)
	if err != nil || !ok {
		return err
	}
	if s.each != nil {
		return p.d.eachRow(pgx.RowsFromResultReader(p.conn.TypeMap(), reader), s.each)
	}
	tag, err := reader.Close()
	if err == nil && s.one != nil && tag.RowsAffected() != 1 {
		p.missed[s.one] = true
	}
	return err
}

// room is a message of no bytes that grows the driver's write buffer once. The
// driver lets go of that buffer after each large write, and regrowing it step by
// step would be a third of all that a consumer allocates.
type room int

func roomFor(steps []step) (n room) {
	for i := range steps {
		n += room(64 + len(steps[i].name) + 6*len(steps[i].values))
		for _, v := range steps[i].values {
			n += room(len(v))
		}
	}
	return n
}

func (n room) Encode(buffer []byte) ([]byte, error) { return slices.Grow(buffer, int(n)), nil }
func (room) Decode([]byte) error                    { return nil }
func (room) Frontend()                              {}
