package faults

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/consumer"
)

// culprit is one way for an event's write to go wrong.
type culprit struct {
	handler consumer.Handler
	// ends is "applied", a kind of wait, or a reason for rejection.
	ends string
	// cause is part of what a wait gives as its cause.
	cause string
}

func (c culprit) verify(w *world, key string) {
	w.t.Helper()
	switch c.ends {
	case "applied":
		w.applied(key, "1")
	case "retry", "hold":
		w.parked(key, c.ends, c.cause)
	default:
		w.await("1 "+c.ends, rejectedOf, key)
		w.want("", effectsOf, key)
	}
}

// costsOnlyItself sends each culprit within a crowd twice, since a store meets
// the first unprepared and is prepared for the second.
func costsOnlyItself(t *testing.T, schema string, culprits map[string]culprit) {
	t.Parallel()
	for name, c := range culprits {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.exec(schema)
			w.start()
			for _, key := range []string{"A", "B"} {
				w.on(key+"1", c.handler)
				w.unharmed(w.among(key + "1")...)
				c.verify(w, key)
			}
			w.want(0, "SELECT count(*) FROM notes")
		})
	}
}

func TestFailingStatementCostsOnlyItsEvent(t *testing.T) {
	afterGood := func(sql string, args ...any) consumer.Handler {
		return stage(func(w *consumer.Write) {
			w.Exec(insertNote, "good")
			w.Exec(sql, args...)
		})
	}
	costsOnlyItself(t, "CREATE TABLE lines (item text REFERENCES stock DEFERRABLE INITIALLY DEFERRED)", map[string]culprit{
		"constraint":                   {afterGood(insertNote, "bad"), "retry", "notes_note_check"},
		"deferred constraint":          {afterGood("INSERT INTO lines VALUES ($1)", "unknown"), "retry", "lines_item_fkey"},
		"unique violation":             {afterGood("INSERT INTO stock VALUES ($1, $2)", "gone", 1), "retry", "stock_pkey"},
		"syntax error":                 {afterGood("INSRET INTO notes VALUES ($1)", "x"), "retry", "syntax error"},
		"too few arguments":            {afterGood(insertNote), "retry", "arguments"},
		"wrong type":                   {afterGood("UPDATE stock SET n = $1", struct{}{}), "retry", "encode"},
		"empty statement":              {execs(""), "retry", ""},
		"ROLLBACK":                     {afterGood("ROLLBACK"), "retry", ""},
		"COMMIT":                       {afterGood("COMMIT"), "retry", ""},
		"COMMIT after nested comments": {afterGood("/* /* */ */ COMMIT"), "retry", "end a transaction"},
		"ends its connection":          {afterGood("SELECT pg_terminate_backend(pg_backend_pid())"), "retry", ""},
	})
}

func TestExecOneMissRejectsOnlyItsEvent(t *testing.T) {
	t.Parallel()
	for name, sql := range map[string]string{
		"plain":     takeOne,
		"comment":   takeOne + " -- never below zero",
		"RETURNING": takeOne + " RETURNING n",
		"CTE":       "WITH noted AS (INSERT INTO notes VALUES ($1)) " + takeOne,
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.on("*", stage(func(w *consumer.Write) { w.ExecOne(sql, "plenty") }))
			w.on("A1", stage(func(w *consumer.Write) { w.ExecOne(sql, "gone") }))
			w.on("B1", stage(func(w *consumer.Write) { w.ExecOne("UPDATE stock SET n = -1") }))
			w.start()
			crowd := w.among("A1", "B1")
			w.journal.send("A2")
			w.unharmed(crowd...)
			w.applied("A", "2")
			w.want("1 exec_one", rejectedOf, "A")
			w.await("1 exec_one", rejectedOf, "B")
			w.want(len(crowd)+1, "SELECT 1000000 - n FROM stock WHERE item = 'plenty'")
			w.want(0, "SELECT count(*) FROM notes WHERE note = 'gone'")
		})
	}
}

func TestExecOneOnATableWithARule(t *testing.T) {
	w := newWorld(t)
	w.exec("CREATE RULE noted AS ON UPDATE TO stock DO ALSO INSERT INTO notes VALUES (NEW.item)")
	w.on("*", stage(func(w *consumer.Write) { w.ExecOne(takeOne, "plenty") }))
	w.on("A1", stage(func(w *consumer.Write) { w.ExecOne(takeOne, "gone") }))
	w.start()
	crowd := w.among("A1")
	w.unharmed(crowd...)
	w.await("1 exec_one", rejectedOf, "A")
	w.want(len(crowd), "SELECT count(*) FROM notes")
}

// runs makes a function for InTx of a script.
func runs(script string) func(context.Context, pgx.Tx) error {
	return func(ctx context.Context, tx pgx.Tx) error {
		_, err := tx.Exec(ctx, script)
		return err
	}
}

func TestFailingInTxCostsOnlyItsEvent(t *testing.T) {
	afterGood := func(fn func(context.Context, pgx.Tx) error) consumer.Handler {
		return inTx(func(ctx context.Context, tx pgx.Tx) error {
			if _, err := tx.Exec(ctx, insertNote, "good"); err != nil {
				return err
			}
			return fn(ctx, tx)
		})
	}
	returns := func(err error) consumer.Handler {
		return afterGood(func(context.Context, pgx.Tx) error { return err })
	}
	onConn := func(script string) consumer.Handler {
		return afterGood(func(ctx context.Context, tx pgx.Tx) error {
			_, _ = tx.Conn().Exec(ctx, script)
			return nil
		})
	}
	declined := errors.New("declined")
	costsOnlyItself(t, "", map[string]culprit{
		"error":  {returns(declined), "retry", "declined"},
		"Reject": {returns(consumer.Reject(declined)), "handler", ""},
		"Hold":   {returns(consumer.Hold(declined)), "hold", "declined"},
		"panic":  {afterGood(func(context.Context, pgx.Tx) error { panic("declined") }), "retry", "declined"},
		"Commit": {afterGood(func(ctx context.Context, tx pgx.Tx) error { return tx.Commit(ctx) }), "retry", "return from InTx"},
		"COMMIT as SQL": {afterGood(func(ctx context.Context, tx pgx.Tx) error {
			return tx.QueryRow(ctx, "/* done */ commit").Scan()
		}), "retry", "end a transaction"},
		"COMMIT in a script":   {afterGood(runs("SELECT ';'; COMMIT; BEGIN")), "retry", "end a transaction"},
		"ROLLBACK in a script": {afterGood(runs("SELECT 1; ROLLBACK; INSERT INTO notes VALUES ('late')")), "retry", "end a transaction"},
		"COMMIT in a nested transaction": {afterGood(func(ctx context.Context, tx pgx.Tx) error {
			return pgx.BeginFunc(ctx, tx, func(tx pgx.Tx) error { return runs("COMMIT")(ctx, tx) })
		}), "retry", "end a transaction"},
		"COMMIT on Conn":             {onConn("COMMIT"), "retry", "ended"},
		"COMMIT AND CHAIN on Conn":   {onConn("COMMIT AND CHAIN"), "retry", "ended"},
		"ROLLBACK and BEGIN on Conn": {onConn("ROLLBACK; BEGIN"), "retry", "ended"},
		"swallowed error": {afterGood(func(ctx context.Context, tx pgx.Tx) error {
			_, _ = tx.Exec(ctx, insertNote, "bad")
			return nil
		}), "retry", "transaction failed"},
		"rows left open": {afterGood(func(ctx context.Context, tx pgx.Tx) error {
			_, err := tx.Query(ctx, "SELECT generate_series(1, 10)")
			return err
		}), "retry", "rows open"},
	})
}

func TestSlowWriteCommitsAndCostsOnlyItsEvent(t *testing.T) {
	costsOnlyItself(t, "", map[string]culprit{
		"statement": {execs("SELECT pg_sleep(1)"), "applied", ""},
		"InTx in the database": {inTx(func(ctx context.Context, tx pgx.Tx) error {
			_, err := tx.Exec(ctx, "SELECT pg_sleep(1)")
			return err
		}), "applied", ""},
		"InTx in Go": {inTx(func(ctx context.Context, tx pgx.Tx) error {
			time.Sleep(time.Second)
			_, err := tx.Exec(ctx, "SELECT 1")
			return err
		}), "applied", ""},
	})
}

func TestDeferredConstraintMayBeBrokenWithinAnEvent(t *testing.T) {
	w := newWorld(t)
	w.exec("CREATE TABLE lines (item text REFERENCES stock DEFERRABLE INITIALLY DEFERRED)")
	w.on("*", func(_ context.Context, e consumer.Event, w *consumer.Write) error {
		w.Exec("INSERT INTO lines VALUES ($1)", e.Key)
		w.Exec("INSERT INTO stock VALUES ($1, 0)", e.Key)
		return nil
	})
	w.on("A1", execs("INSERT INTO lines VALUES ('unknown')"))
	w.start()
	w.unharmed(w.among("A1")...)
	w.parked("A", "retry", "lines_item_fkey")
	w.exec("INSERT INTO stock VALUES ('unknown', 0)")
	w.applied("A", "1")
}
