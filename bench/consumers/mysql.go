package main

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/mysqlstore"
	"github.com/inorder/inorder/internal/test/testenv"
	"github.com/inorder/inorder/statemachine"
)

var mysqlSettings = []string{"innodb-flush-log-at-trx-commit=1", "sync-binlog=1", "innodb-file-per-table=1",
	"innodb-buffer-pool-size=1G", "loose-innodb-log-file-size=1G", "loose-innodb-redo-log-capacity=1G"}

const (
	mysqlReceipts = "CREATE TABLE receipts (id bigint AUTO_INCREMENT PRIMARY KEY, `key` varbinary(100) NOT NULL, " +
		"seq bigint NOT NULL, amount bigint NOT NULL CHECK (amount >= 0))"
	mysqlEntities = "CREATE TABLE entities (`key` varbinary(100) PRIMARY KEY, seq bigint NOT NULL, state varbinary(100) NOT NULL, amount bigint)"
	mysqlReceipt  = "INSERT INTO receipts (`key`, seq, amount) VALUES (?, ?, ?)"
	// MySQL has no statement that writes to two tables in this way, so a trigger lets the
	// hand-written peer do with one all the same. That is twice as fast as a script in one round trip.
	mysqlTrigger = "CREATE TRIGGER receipt_%s AFTER %[1]s ON entities FOR EACH ROW " +
		"INSERT INTO receipts (`key`, seq, amount) VALUES (NEW.`key`, NEW.seq, NEW.amount)"
)

// startMySQL starts one unless a flag names it, and checks that it syncs its commits.
func (b *bench) startMySQL(ctx context.Context) error {
	if b.mysql == "" {
		server, err := testenv.StartMySQL(mysqlSettings...)
		if err != nil {
			return err
		}
		b.mysql, b.mysqld, b.started = server.URL, server.PID(), append(b.started, server)
	}
	db, err := mysqlstore.OpenDB(b.mysql)
	if err != nil {
		return err
	}
	defer db.Close()
	var durable bool
	err = db.QueryRowContext(ctx, "SELECT version(), @@innodb_flush_log_at_trx_commit = 1").Scan(&b.setup.MySQL, &durable)
	if err == nil && !durable {
		return errors.New("the MySQL server must have innodb_flush_log_at_trx_commit = 1")
	}
	return err
}

// measureOnMySQL is the part of measure that follows the making of a database.
func (b *bench) measureOnMySQL(ctx context.Context, t trial, database string) (r result, err error) {
	db, err := mysqlstore.OpenDB(database)
	if err != nil {
		return r, err
	}
	defer db.Close()
	statements := []string{mysqlReceipts, mysqlEntities}
	if t.contender == handWritten {
		statements = append(statements, fmt.Sprintf(mysqlTrigger, "INSERT"), fmt.Sprintf(mysqlTrigger, "UPDATE"))
	}
	for _, statement := range statements {
		if _, err := db.ExecContext(ctx, statement); err != nil {
			return r, err
		}
	}
	if err := mysqlstore.Migrate(ctx, db); err != nil {
		return r, err
	}
	if r, err = b.consume(ctx, t, database); err != nil {
		return r, err
	}
	got, err := gatherRows(t.w, t.contender, func(query string, use func(), into ...any) error {
		query, _ = testenv.ForMySQL(strings.Replace(query, "convert_from(key, 'UTF8')", "key", 1))
		return testenv.EachRow(ctx, db, query, into, func() error { use(); return nil })
	})
	return r, errors.Join(err, check(got, t.want))
}

// openMySQL returns a pool with all of its connections open.
func (c *child) openMySQL(ctx context.Context) (*sql.DB, error) {
	db, err := mysqlstore.OpenDB(fmt.Sprint(c.Database, "?pool_max_conns=", c.Pool))
	for i := 0; i < c.Pool && err == nil; i++ {
		var conn *sql.Conn
		if conn, err = db.Conn(ctx); err == nil {
			defer conn.Close()
		}
	}
	return db, err
}

func (c *child) mysqlStore(ctx context.Context) (consumer.Store, error) {
	return mysqlstore.New(ctx, c.db)
}

func stageMySQL(w *consumer.Write, _ write, e event, _ int) {
	w.Exec(mysqlReceipt, e.Key, e.Seq, e.Amount)
}

// mysqlPeer is peer on MySQL, for events that are all legal. Its statements are prepared
// once on each connection.
type mysqlPeer struct {
	*child
	machine *statemachine.Machine
	// creates and moves have a statement for each event type.
	creates, moves                map[string]*sql.Stmt
	lock, insert, update, receipt *sql.Stmt
}

func (c *child) newMySQLPeer(ctx context.Context) (r runner, err error) {
	p := &mysqlPeer{child: c, creates: map[string]*sql.Stmt{}, moves: map[string]*sql.Stmt{}}
	if p.machine, err = c.Machine.Compile(); err != nil {
		return r, err
	}
	prepare := func(query string) *sql.Stmt {
		stmt, failure := c.db.PrepareContext(ctx, query)
		err = errors.Join(err, failure)
		return stmt
	}
	for _, kind := range p.machine.Events() {
		first, next, from := movesOf(p.machine, kind)
		if first != "" {
			p.creates[kind] = prepare("INSERT IGNORE INTO entities (amount, seq, `key`, state) VALUES (?, ?, ?, " + first + ")")
		}
		p.moves[kind] = prepare("UPDATE entities SET amount = ?, seq = seq + 1, state = " + next + " WHERE seq = ? - 1 AND `key` = ? AND state IN " + from)
	}
	p.lock, p.receipt = prepare("SELECT seq, state FROM entities WHERE `key` = ? FOR UPDATE"), prepare(mysqlReceipt)
	p.insert, p.update = prepare("INSERT INTO entities (seq, state, `key`) VALUES (?, ?, ?)"), prepare("UPDATE entities SET seq = ?, state = ? WHERE `key` = ?")
	apply := p.compareAndSet
	if c.Contender == forUpdate {
		apply = p.selectForUpdate
	}
	return runner{run: func(ctx context.Context) error {
		return c.runKeyed(ctx, func(ctx context.Context, value []byte) error {
			var e event
			err := json.Unmarshal(value, &e)
			if err == nil {
				err = apply(ctx, &e)
			}
			if err == nil {
				c.finished(1)
			}
			return err
		})
	}}, err
}

// compareAndSet takes one statement and one round trip.
func (p *mysqlPeer) compareAndSet(ctx context.Context, e *event) error {
	stmt := p.moves[e.Type]
	if e.Seq == 1 {
		stmt = p.creates[e.Type]
	}
	result, err := stmt.ExecContext(ctx, e.Amount, e.Seq, e.Key)
	if err != nil {
		return err
	}
	if n, err := result.RowsAffected(); err != nil || n == 1 {
		return err
	}
	return fmt.Errorf("event %d of %s is not next, or not legal", e.Seq, e.Key)
}

// selectForUpdate is READ COMMITTED, or creators would deadlock on the gaps that they lock.
func (p *mysqlPeer) selectForUpdate(ctx context.Context, e *event) error {
	tx, err := p.db.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelReadCommitted})
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // fails only if the transaction has ended
	now, save := entity{State: p.machine.Initial()}, p.update
	if err := tx.Stmt(p.lock).QueryRowContext(ctx, e.Key).Scan(&now.Seq, &now.State); errors.Is(err, sql.ErrNoRows) {
		save = p.insert
	} else if err != nil {
		return err
	}
	to, verdict := p.machine.Next(now.State, e.Type)
	if e.Seq != now.Seq+1 || verdict != statemachine.Legal {
		return fmt.Errorf("event %d of %s is not next, or not legal", e.Seq, e.Key)
	}
	if _, err := tx.Stmt(p.receipt).ExecContext(ctx, e.Key, e.Seq, e.Amount); err != nil {
		return err
	}
	if _, err := tx.Stmt(save).ExecContext(ctx, e.Seq, to, e.Key); err != nil {
		return err
	}
	return tx.Commit()
}
