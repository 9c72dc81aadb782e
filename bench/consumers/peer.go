package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/bsm/redislock"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/inorder/inorder/statemachine"
)

// peer applies one event at a time, as a service would by hand. It checks the
// number and the transition, but keeps no history, no rejected event and no
// early one: a gap stops it.
type peer struct {
	*child
	machine *statemachine.Machine
	// creates and moves have a statement for each event type: for an entity's
	// first event, and for the others.
	creates, moves map[string]string
	locks          *redislock.Client
	apply          func(ctx context.Context, conn *pgx.Conn, e *event, attempt int) error
}

func (c *child) newPeer(ctx context.Context) (runner, error) {
	if c.w.onMySQL {
		return c.newMySQLPeer(ctx)
	}
	machine, err := c.Machine.Compile()
	if err != nil {
		return runner{}, err
	}
	p := &peer{child: c, machine: machine}
	p.creates, p.moves = fusedStatements(machine, c.w.write)
	switch {
	case c.Contender == redisLock:
		p.locks = redislock.New(redis.NewClient(&redis.Options{Addr: c.Redis, PoolSize: c.Workers}))
		p.apply = p.selectForUpdate
	case c.Contender == forUpdate:
		p.apply = p.selectForUpdate
	case c.w.write == foldBalance:
		p.apply = p.compareAndFold
	default:
		p.apply = p.compareAndSet
	}
	r := runner{run: func(ctx context.Context) error { return c.runKeyed(ctx, p.handle) }}
	if c.Contender == watermillKafka {
		r.run = p.runWatermill
	}
	return r, p.warmUp(ctx)
}

func fusedStatements(m *statemachine.Machine, w write) (creates, moves map[string]string) {
	creates, moves = map[string]string{}, map[string]string{}
	for _, kind := range m.Events() {
		first, next, from := movesOf(m, kind)
		if first != "" {
			creates[kind] = w.fuse(`INSERT INTO entities VALUES ($1, $2, ` + first + `) ON CONFLICT DO NOTHING`)
		}
		moves[kind] = w.fuse(`UPDATE entities SET seq = $2, state = ` + next + ` WHERE key = $1 AND seq = $2::bigint - 1 AND state IN ` + from)
	}
	return creates, moves
}

// movesOf returns, as SQL, the state to which an event takes a new entity, if any;
// that to which it takes a stored one; and those in which it is legal.
func movesOf(m *statemachine.Machine, kind string) (first, next, from string) {
	quote := func(s string) string { return "'" + strings.ReplaceAll(s, "'", "''") + "'" }
	var legal []string
	for _, state := range m.States() {
		to, verdict := m.Next(state, kind)
		if verdict != statemachine.Legal {
			continue
		}
		if state == m.Initial() {
			first = quote(to)
		}
		legal, next = append(legal, quote(state)), next+" WHEN "+quote(state)+" THEN "+quote(to)
	}
	return first, "CASE state" + next + " END", "(" + strings.Join(legal, ", ") + ")"
}

// warmUp runs the statements on every connection until Postgres has settled on
// their plans, so that the run does not pay for that, and removes the traces.
func (p *peer) warmUp(ctx context.Context) error {
	const timesPlanned = 6
	prefix := fmt.Sprintf("warm-up-%d-", os.Getpid())
	var all errgroup.Group
	for i, conn := range p.pool.AcquireAllIdle(ctx) {
		all.Go(func() (err error) {
			defer conn.Release()
			for n := 0; n < timesPlanned && err == nil; n++ {
				err = p.walk(ctx, conn.Conn(), fmt.Sprint(prefix, i, "-", n))
			}
			return err
		})
	}
	err := all.Wait()
	for _, table := range []string{"entities", "receipts", "balances"} {
		if err == nil {
			_, err = p.pool.Exec(ctx, `DELETE FROM `+table+` WHERE starts_with(key, $1)`, prefix)
		}
	}
	return err
}

// walk takes a new entity along one path through the machine, with amounts of 0.
func (p *peer) walk(ctx context.Context, conn *pgx.Conn, key string) error {
	e, state := event{Key: key, Item: 2}, p.machine.Initial()
	for _, t := range p.machine.Transitions() {
		if to, verdict := p.machine.Next(state, t.Event); verdict == statemachine.Legal {
			e.Seq, e.Type, state = e.Seq+1, t.Event, to
			if err := p.apply(ctx, conn, &e, 1); err != nil {
				return err
			}
		}
	}
	return nil
}

// retryRefused tries again at once after a broken constraint, which is the fastest
// that a peer can do.
func retryRefused(try func(attempt int) error) error {
	err := try(1)
	if refused, ok := errors.AsType[*pgconn.PgError](err); ok && refused.Code == "23514" {
		return try(2)
	}
	return err
}

// handle returns once the record's event is committed.
func (p *peer) handle(ctx context.Context, value []byte) (err error) {
	var e event
	if err := json.Unmarshal(value, &e); err != nil {
		return err
	}
	if p.locks != nil {
		lease, err := p.locks.Obtain(ctx, p.Group+e.Key, 10*time.Second, nil)
		if err != nil {
			return err
		}
		defer func() { _ = lease.Release(ctx) }() // or it expires
	}
	time.Sleep(p.w.wait)
	err = p.pool.AcquireFunc(ctx, func(conn *pgxpool.Conn) error {
		return retryRefused(func(attempt int) error { return p.apply(ctx, conn.Conn(), &e, attempt) })
	})
	if err == nil {
		p.timeSince(e.Sent)
		p.finished(1)
	}
	return err
}

func (p *peer) statement(e *event) string {
	if e.Seq == 1 {
		return p.creates[e.Type]
	}
	return p.moves[e.Type]
}

// compareAndSet takes one statement and one round trip for a legal event.
func (p *peer) compareAndSet(ctx context.Context, conn *pgx.Conn, e *event, attempt int) error {
	if sql := p.statement(e); sql != "" {
		tag, err := conn.Exec(ctx, sql, p.w.write.args(e, attempt)...)
		if err != nil || tag.RowsAffected() == 1 {
			return err
		}
	}
	// An illegal event uses up its number.
	tag, err := conn.Exec(ctx, `UPDATE entities SET seq = $2 WHERE key = $1 AND seq = $2::bigint - 1`, e.Key, e.Seq)
	if err != nil || tag.RowsAffected() == 1 {
		return err
	}
	return p.selectForUpdate(ctx, conn, e, attempt)
}

// compareAndFold takes the two round trips that a read-modify-write needs.
func (p *peer) compareAndFold(ctx context.Context, conn *pgx.Conn, e *event, attempt int) error {
	var set bool
	var balance int64
	var read, write pgx.Batch
	read.Queue(`BEGIN`)
	read.Queue(p.statement(e), e.Key, e.Seq).Exec(func(tag pgconn.CommandTag) error {
		set = tag.RowsAffected() == 1
		return nil
	})
	read.Queue(readBalance, e.Key).QueryRow(func(row pgx.Row) error { return row.Scan(&balance) })
	if err := conn.SendBatch(ctx, &read).Close(); err != nil {
		return err
	}
	if !set {
		_, err := conn.Exec(ctx, `ROLLBACK`)
		return errors.Join(err, p.selectForUpdate(ctx, conn, e, attempt))
	}
	write.Queue(writeBalance, e.Key, fold(balance, e.Amount))
	write.Queue(`COMMIT`)
	return conn.SendBatch(ctx, &write).Close()
}

// selectForUpdate is the usual form: a transaction that locks, decides and writes.
func (p *peer) selectForUpdate(ctx context.Context, conn *pgx.Conn, e *event, attempt int) error {
	return pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) error {
		now, save := entity{State: p.machine.Initial()}, `UPDATE entities SET seq = $2, state = $3 WHERE key = $1`
		err := tx.QueryRow(ctx, `SELECT seq, state FROM entities WHERE key = $1 FOR UPDATE`, e.Key).Scan(&now.Seq, &now.State)
		if errors.Is(err, pgx.ErrNoRows) {
			save, err = `INSERT INTO entities VALUES ($1, $2, $3)`, nil
		}
		if err != nil || e.Seq <= now.Seq {
			return err
		}
		if e.Seq > now.Seq+1 {
			return fmt.Errorf("%s has a gap between %d and %d", e.Key, now.Seq, e.Seq)
		}
		exec := func(sql string, args ...any) {
			if err == nil {
				_, err = tx.Exec(ctx, sql, args...)
			}
		}
		if to, verdict := p.machine.Next(now.State, e.Type); verdict == statemachine.Legal {
			if now.State = to; p.w.write == foldBalance {
				err = foldInTx(ctx, tx, e)
			}
			p.w.write.statements(e, attempt, exec)
		}
		exec(save, e.Key, e.Seq, now.State)
		return err
	})
}
