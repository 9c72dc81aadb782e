package faults

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/internal/test/testenv"
)

// culpritsCostOnlyThemselves sends them all within a crowd, twice, since a store meets
// the first unprepared and is prepared for the second.
func culpritsCostOnlyThemselves(w *world, culprits map[string]culprit) {
	for _, round := range []string{"-first", "-second"} {
		var events []string
		for name, c := range culprits {
			w.on(name+round+"1", c.handler)
			events = append(events, name+round+"1")
		}
		w.unharmed(w.among(events...)...)
		for name, c := range culprits {
			c.verify(w, name+round)
		}
	}
	w.want(0, "SELECT count(*) FROM notes")
}

func retriesSeldom(s *setup) { s.RetryMin, s.RetryMax = time.Hour, time.Hour }

func TestMySQLFailingStatementCostsOnlyItsEvent(t *testing.T) {
	w := newWorld(t)
	w.exec(`CREATE TABLE legacy (n int) ENGINE = MyISAM; CREATE TABLE watched (n int); CREATE VIEW seen AS SELECT n FROM legacy;
		CREATE TRIGGER copy AFTER INSERT ON watched FOR EACH ROW INSERT INTO legacy VALUES (NEW.n);
		CREATE PROCEDURE commits() COMMIT; CREATE PROCEDURE archives() INSERT INTO watched VALUES (1)`)
	afterGood := func(sql string, args ...any) consumer.Handler {
		return stage(func(w *consumer.Write) {
			w.Exec(insertNote, "good")
			w.Exec(sql, args...)
		})
	}
	inTxAfterGood := func(fn func(context.Context, *sql.Tx) error) consumer.Handler {
		return inMySQLTx(func(ctx context.Context, tx *sql.Tx) error {
			return errors.Join(says("INSERT INTO notes VALUES ('good')")(ctx, tx), fn(ctx, tx))
		})
	}
	ignoring := func(statement string) consumer.Handler {
		return inTxAfterGood(func(ctx context.Context, tx *sql.Tx) error { _ = says(statement)(ctx, tx); return nil })
	}
	w.start(retriesSeldom, withSettings("multiStatements=true"))
	culpritsCostOnlyThemselves(w, map[string]culprit{
		"constraint":         {afterGood(insertNote, "bad"), "retry", "notes"},
		"duplicate":          {afterGood("INSERT INTO stock VALUES (?, ?)", "gone", 1), "retry", "Duplicate"},
		"syntax":             {afterGood("INSRET INTO notes VALUES (?)", "x"), "retry", "syntax"},
		"arguments":          {afterGood("INSERT INTO stock VALUES (?, ?)", "x"), "retry", "arguments"},
		"type":               {afterGood("UPDATE stock SET n = ?", struct{}{}), "retry", "unsupported type"},
		"truncate":           {afterGood("TRUNCATE stock"), "retry", "would commit"},
		"hidden-ddl":         {afterGood("/*!50000 DROP */ TABLE stock"), "retry", "would commit"},
		"analyze":            {afterGood("ANALYZE TABLE stock"), "retry", "XAER_RMFAIL"},
		"script":             {afterGood("SELECT ';'; COMMIT"), "retry", "end a transaction"},
		"procedure":          {afterGood("CALL commits()"), "retry", "XAER_RMFAIL"},
		"setting":            {afterGood("SET foreign_key_checks = 0"), "retry", "share a connection"},
		"myisam":             {afterGood("INSERT INTO legacy VALUES (?)", 1), "retry", `"legacy" is MyISAM`},
		"myisam-view":        {afterGood("INSERT INTO seen VALUES (1)"), "retry", "not InnoDB"},
		"myisam-trigger":     {afterGood("CALL archives()"), "retry", "not InnoDB"},
		"myisam-read":        {execs("UPDATE stock SET n = (SELECT count(*) FROM legacy) WHERE item = 'gone'"), "applied", ""},
		"intx-myisam":        {ignoring("INSERT INTO legacy VALUES (1)"), "retry", "not InnoDB"},
		"intx-commit":        {ignoring("COMMIT"), "retry", "end a transaction"},
		"intx-procedure":     {inTxAfterGood(says("CALL commits()")), "retry", "XAER_RMFAIL"},
		"intx-our-savepoint": {ignoring("ROLLBACK TO inorder"), "retry", "savepoint"},
		"intx-reject":        {inTxAfterGood(func(context.Context, *sql.Tx) error { return consumer.Reject(errDown) }), "handler", ""},
		"intx-panic":         {inTxAfterGood(func(context.Context, *sql.Tx) error { panic("declined") }), "retry", "declined"},
	})
	w.want("0 2", "SELECT (SELECT count(*) FROM legacy) || ' ' || count(*) FROM stock")
}

func TestMySQLSlowOrFatalWriteCostsOnlyItsEvent(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]culprit{
		"statement":  {execs("DO sleep(1)"), "applied", ""},
		"InTx":       {inMySQLTx(says("DO sleep(1)")), "applied", ""},
		"connection": {execs("KILL connection_id()"), "retry", ""},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.start(retriesSeldom)
			w.on("A1", c.handler)
			w.unharmed(w.among("A1")...)
			c.verify(w, "A")
		})
	}
}

// The server counts the rows that changed, unless a pool asks for those that were found.
func TestMySQLExecOneCountsMatchedRows(t *testing.T) {
	t.Parallel()
	one := func(ends, sql string, args ...any) culprit {
		return culprit{ends: ends, handler: stage(func(w *consumer.Write) { w.ExecOne(sql, args...) })}
	}
	for _, settings := range []string{"clientFoundRows=false", "clientFoundRows=true"} {
		t.Run(settings, func(t *testing.T) {
			w := newWorld(t)
			w.start(withSettings(settings))
			culpritsCostOnlyThemselves(w, map[string]culprit{
				"changed":        one("applied", takeOne+" -- never below zero", "plenty"),
				"unchanged":      one("applied", "UPDATE stock AS s SET n = ? WHERE s.item = ? AND '?' <> ''", 0, "gone"),
				"limited":        one("applied", "UPDATE stock SET n = n ORDER BY item LIMIT ?", 1),
				"joined":         one("applied", "UPDATE stock a, stock b SET a.n = a.n - 1 WHERE a.item = 'plenty'"),
				"upsert":         one("applied", "INSERT INTO stock VALUES ('plenty', 0) ON DUPLICATE KEY UPDATE n = n - 1"),
				"none":           one("exec_one", takeOne, "gone"),
				"two-one-change": one("exec_one", "UPDATE stock SET n = 0"),
				"ignored":        one("exec_one", "INSERT IGNORE INTO stock VALUES (?, ?)", "gone", 1),
				"two-upserts":    one("exec_one", "REPLACE INTO stock VALUES ('a', 1), ('b', 1)"),
				"one-unchanged":  one("exec_one", "INSERT INTO stock VALUES ('gone', 0), ('c', 1) ON DUPLICATE KEY UPDATE n = n"),
				"selected":       one("applied", "SELECT 1 FROM stock WHERE item = ? FOR UPDATE", "gone"),
				"from-a-query":   one("retry", "REPLACE INTO stock SELECT 'gone', 0"),
			})
			w.want("0 999994", "SELECT string_agg(n, ' ' ORDER BY item) FROM stock")
		})
	}
}

func TestMySQLMergedInsertsKeepTheirOrderAndLastInsertID(t *testing.T) {
	w := newWorld(t)
	w.exec("CREATE TABLE items (id serial, owner text, n int); CREATE TABLE latest (id bigint)")
	w.on("*", func(_ context.Context, e consumer.Event, write *consumer.Write) error {
		for n := range 3 {
			write.Exec("INSERT INTO items (owner, n) VALUES (?, ?)", e.Key, n)
		}
		write.Exec("INSERT INTO latest VALUES (last_insert_id())")
		return nil
	})
	w.start()
	crowd := w.among()
	w.unharmed(crowd...)
	w.want(len(crowd), "SELECT count(DISTINCT owner) FROM latest JOIN items USING (id) WHERE n = 2")
	w.want(0, "SELECT count(*) FROM items AS a JOIN items AS b USING (owner) WHERE a.id < b.id AND a.n > b.n")
}

func TestMySQLOutsideLockStopsOnlyTheEventThatNeedsIt(t *testing.T) {
	t.Parallel()
	const lockStock = "SELECT 1 FROM stock FOR UPDATE"
	for name, c := range map[string]struct {
		lock    string
		handler consumer.Handler
	}{
		"entity row":       {lock: "SELECT 1 FROM inorder_entities WHERE `key` = 'A' AND machine = 'order' FOR UPDATE"},
		"user row":         {lockStock, execs("UPDATE stock SET n = n + 1")},
		"user row in InTx": {lockStock, inMySQLTx(says("UPDATE stock SET n = n + 1"))},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.on("A2", c.handler)
			w.start()
			w.journal.send("A1")
			w.landed("A1")
			release := w.mysql.hold(says(c.lock))
			w.unharmed(w.among("A2")...)
			w.journal.send("A3")
			w.unharmed(w.among()...)
			w.applied("A", "1")
			release()
			w.applied("A", "1 2 3")
		})
	}
}

// Under REPEATABLE READ, to look for a missing row with a lock is to lock its neighbours out.
func TestMySQLOpenTransitionOfANewEntityStopsOnlyThatEntity(t *testing.T) {
	w := newWorld(t)
	machine, err := w.machine.Compile()
	check(t, err)
	w.start()
	w.journal.send("B1")
	w.landed("B1")
	release := w.mysql.hold(func(ctx context.Context, tx *sql.Tx) error {
		_, err := w.mysql.Transition(ctx, tx, machine, "C", "cancel")
		return err
	})
	w.unharmed(w.among("C1")...)
	w.applied("C", "")
	release()
	w.unharmed("C1")
}

func TestMySQLTransitionSeesPastItsTransactionsSnapshot(t *testing.T) {
	w := newWorld(t)
	machine, err := w.machine.Compile()
	check(t, err)
	w.start()
	w.mysql.hold(func(ctx context.Context, tx *sql.Tx) error {
		check(t, says("SELECT count(*) FROM stock")(ctx, tx))
		w.journal.send("A1 cancel")
		w.landed("A1")
		_, err := w.mysql.Transition(ctx, tx, machine, "A", "change")
		if strings.Contains(fmt.Sprint(err), "Error 1020") { // a MariaDB with innodb_snapshot_isolation will not look
			return nil
		}
		if refused, ok := errors.AsType[*consumer.TransitionError](err); !ok || refused.State != "cancelled" {
			t.Errorf("got %v, want a refusal in the state cancelled", err)
		}
		return nil
	})()
}

// The deadlock undoes the whole transaction, so what follows it must not commit by itself.
func TestMySQLDeadlockThatInTxIgnoresCommitsNothing(t *testing.T) {
	w := newWorld(t)
	rival, err := w.mysql.DB().BeginTx(t.Context(), nil)
	check(t, err)
	defer func() { _ = rival.Rollback() }()
	check(t, says("INSERT INTO notes VALUES ('heavier')"+strings.Repeat(", ('and heavier')", 100),
		"UPDATE stock SET n = 1 WHERE item = 'gone'")(t.Context(), rival))
	var once sync.Once
	w.on("A1", inMySQLTx(func(ctx context.Context, tx *sql.Tx) error {
		if err := says("UPDATE stock SET n = n - 1 WHERE item = 'plenty'")(ctx, tx); err != nil {
			return err
		}
		once.Do(func() {
			go func() {
				_, _ = says("UPDATE stock SET n = 0 WHERE item = 'plenty'")(t.Context(), rival), rival.Rollback()
			}()
			_ = says("UPDATE stock SET n = 1 WHERE item = 'gone'")(ctx, tx)
		})
		_ = says("INSERT INTO notes VALUES ('after')")(ctx, tx)
		return nil
	}))
	w.start()
	w.journal.send("A1")
	w.applied("A", "1")
	w.want("1 999999", "SELECT (SELECT count(*) FROM notes) || ' ' || n FROM stock WHERE item = 'plenty'")
}

func TestMySQLLostCommitReplyRepeatsNothing(t *testing.T) {
	w := newWorld(t)
	proxy, url := testenv.ProxyURL(t, w.url)
	w.start(func(s *setup) { s.url = url })
	w.on("A1", inMySQLTx(says("INSERT INTO notes VALUES ('once')")))
	dropped := proxy.DropReply("XA COMMIT")
	crowd := w.among("A1")
	receive(t, "the commit", dropped)
	w.unharmed(append(crowd, "A1")...)
	w.want(1, "SELECT count(*) FROM notes")
}

func TestMySQLConsumerFrozenMidCommitIsOvertakenAndFenced(t *testing.T) {
	w := newWorld(t)
	frozen, thawed := make(chan struct{}), make(chan struct{})
	thaw := sync.OnceFunc(func() { close(thawed) })
	defer thaw()
	w.on("A2", inMySQLTx(func(ctx context.Context, tx *sql.Tx) error {
		err := says("INSERT INTO notes VALUES ('late')")(ctx, tx)
		w.on("A2", nil)
		close(frozen)
		<-thawed
		return err
	}))
	former := w.start()
	w.journal.send("A1", "A2")
	receive(t, "the commit of A2", frozen)
	w.start()
	w.journal.send("A3")
	w.applied("A", "1 2 3")
	thaw()
	former.stop()
	w.applied("A", "1 2 3")
	w.want(0, "SELECT count(*) FROM notes")
}

// Keys that a collation would confuse, or a careless literal would break, on one connection that is set up oddly.
func TestMySQLPoolsSettingsNeitherMatterNorChange(t *testing.T) {
	w := newWorld(t)
	m := w.start(withSettings("pool_max_conns=1&charset=gbk&innodb_lock_wait_timeout=77&wait_timeout=777&sql_mode=%27ANSI,NO_BACKSLASH_ESCAPES%27"))
	session := func() (text string) {
		check(t, m.db.QueryRowContext(t.Context(), "SELECT concat_ws(' ', @@innodb_lock_wait_timeout, @@wait_timeout, @@lock_wait_timeout)").Scan(&text))
		return text
	}
	before := session()
	w.on("A1", execs(insertNote, "bad"))
	w.on("B1", inMySQLTx(says("INSERT INTO notes VALUES ('good')")))
	w.unharmed(w.among("A1", "B1")...)
	w.parked("A", "retry", "notes")
	w.applied("B", "1")
	long := strings.Repeat("k", 1023)
	keys := []string{"k", "K", "k\x00", "ḱ", "\xbf'", `\`, "'?", "\xff", long + "b", long + "a"}
	for _, key := range keys {
		w.journal.send(key + "2")
	}
	w.await(len(keys), "SELECT count(*) FROM inorder_waits WHERE kind = 'gap'")
	equal(t, "entities", fmt.Sprint(120+2+len(keys)), w.value("SELECT count(*) FROM inorder_entities"))
	equal(t, "the session's settings", before, session())
}

// So is one to a primary that has become a replica.
func TestMySQLReadOnlyConnectionIsDropped(t *testing.T) {
	w := newWorld(t)
	m := w.start(withSettings("pool_max_conns=1"))
	w.journal.send("A1")
	w.landed("A1")
	_, err := m.db.ExecContext(t.Context(), "SET SESSION TRANSACTION READ ONLY")
	check(t, err)
	w.journal.send("A2")
	w.unharmed("A2")
}
