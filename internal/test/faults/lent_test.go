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

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/internal/test/callertest"
)

// lent is a handler's *sql.Tx. It writes a row for each of its notes.
type lent struct {
	*sql.Tx
	ctx context.Context
	key string
}

func (l lent) run(statement string) error {
	_, err := l.ExecContext(l.ctx, statement)
	return err
}

func (l lent) note(what string) error {
	return l.run(fmt.Sprintf("INSERT INTO notes VALUES ('%s', '%s')", l.key, what))
}

// habits are what database layers do with a transaction that they take for their own.
// Each follows a note "a". An event that fails must leave no note.
var habits = map[string]struct {
	do           func(lent) error
	notes, cause string
}{
	"nothing": {do: func(lent) error { return nil }, notes: "a"},
	"commit":  {do: func(l lent) error { return l.Commit() }, notes: "a"},
	"commit, with a deferred rollback": {notes: "a", do: func(l lent) error {
		defer func() { _ = l.Rollback() }()
		return l.Commit()
	}},
	"commit elsewhere": {notes: "a", do: func(l lent) error {
		go func() { _ = l.Commit() }()
		return nil
	}},
	"nest": {notes: "a c d", do: func(l lent) error {
		return errors.Join(l.run("SAVEPOINT sp1"), l.note("b"), l.run("ROLLBACK TO SAVEPOINT sp1"), l.note("c"),
			l.run("SAVEPOINT sp2"), l.note("d"), l.run("RELEASE SAVEPOINT sp2"))
	}},
	"leave rows and a statement open": {notes: "a", do: func(l lent) error {
		stmt, err := l.PrepareContext(l.ctx, "SELECT 1 UNION SELECT 2")
		if err == nil {
			_, err = stmt.QueryContext(l.ctx)
		}
		return err
	}},
	"only a deferred rollback": {cause: "rolled its transaction back", do: func(l lent) error {
		defer func() { _ = l.Rollback() }()
		return nil
	}},
	"roll back and fail": {cause: "declined", do: func(l lent) error { return errors.Join(l.Rollback(), errors.New("declined")) }},
	"commit and fail":    {cause: "declined", do: func(l lent) error { return errors.Join(l.Commit(), errors.New("declined")) }},
	"commit and write":   {cause: "already been committed", do: func(l lent) error { return errors.Join(l.Commit(), l.note("b")) }},
	"commit and panic":   {cause: "declined", do: func(l lent) error { _ = l.Commit(); panic("declined") }},
}

// Events with every habit share commits: first those that succeed, and then all.
func TestCommitAndRollbackOnTheLentTxReachOnlyItsEvent(t *testing.T) {
	t.Parallel()
	callertest.EachSQL(t, func(t *testing.T, db callertest.SQL) {
		s := newSite(t, db.Store.Store, db.DB, "integer")
		// A feed ends once nothing is due, and on a slow machine one of so many retries always would be.
		s.tune = func(c *consumer.Config) { c.RetryMin, c.RetryMax = time.Hour, time.Hour }
		s.exec("CREATE TABLE notes (who varchar(100), what varchar(10))")
		a, err := admin.New(s.store, s.machine)
		check(t, err)
		for _, failing := range []bool{false, true} {
			var events []string
			names := map[string]string{}
			for name, habit := range habits {
				for i := 0; i < 3 && (failing || habit.cause == ""); i++ {
					key := fmt.Sprintf("%d-%s-%t", i, strings.ReplaceAll(name, " ", "-"), failing)
					names[key], events = name, append(events, key+"1 create")
				}
			}
			var started sync.WaitGroup
			var seen sync.Map
			started.Add(len(events))
			s.handlers["create"] = func(_ context.Context, e consumer.Event, w *consumer.Write) error {
				if _, again := seen.LoadOrStore(e.Key, true); !again {
					started.Done()
				}
				started.Wait()
				db.InTx(w, func(ctx context.Context, tx *sql.Tx) error {
					l := lent{tx, ctx, e.Key}
					if err := l.note("a"); err != nil {
						return err
					}
					return habits[names[e.Key]].do(l)
				})
				return nil
			}
			s.feed(events...)
			for key, name := range names {
				equal(t, "the notes of "+key, habits[name].notes, notesOf(t, db.DB, key))
				story, err := a.Explain(t.Context(), key, admin.ExplainOptions{})
				check(t, err)
				if cause := habits[name].cause; cause == "" {
					equal(t, "the state of "+key, "open", story.State)
				} else if story.State != "new" || story.Wait == nil || !strings.Contains(story.Wait.Cause, cause) {
					t.Errorf("%s is %s, and waits for %+v", key, story.State, story.Wait)
				}
			}
		}
	})
}

func notesOf(t *testing.T, db *sql.DB, key string) string {
	rows, err := db.QueryContext(t.Context(), "SELECT what FROM notes WHERE who = '"+key+"' ORDER BY what")
	check(t, err)
	defer rows.Close()
	var all []string
	for rows.Next() {
		all = append(all, "")
		check(t, rows.Scan(&all[len(all)-1]))
	}
	check(t, rows.Err())
	return strings.Join(all, " ")
}
